"""The sample of positions that stands for all, and intervals that move whole images."""

import dataclasses

import numpy as np
import pytest

from keras_pcs.data.batches import Batch
from keras_pcs.data.tables import Table
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.kinds import Kind
from keras_pcs.models.heads.outputs import Output
from keras_pcs.report.compare.intervals import Bootstrap
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.arrays import read_predictions
from keras_pcs.scoring.tasks import positions
from keras_pcs.scoring.tasks.many_labels import ManyLabels
from tests.kinds.runs import flags, pick


def sampled(y, logits, kind):
    head = Head(Output(), logits.shape[-1], True, kind=kind)
    task = ManyLabels((head,), (logits.shape,), lambda head, table: None)
    samples = task.samples(Table.from_arrays(Batch(logits, y, None), 16), "data")
    found = np.empty((len(samples.owners), task.num_classes))
    for part in samples.table.batch_positions():
        task.write_logits(found, samples, part, logits[part])
    return samples, samples.predictions(found)


@pytest.fixture(params=["pixels", "labels"])
def thinned(request, monkeypatch):
    monkeypatch.setattr(positions, "MOST_LOGITS", 40_000)
    rng = np.random.default_rng(0)
    if request.param == "pixels":
        logits = rng.normal(size=(40, 64, 64, 4)) + np.array([3, 0, -2, -5])
        y, kind = pick(logits, rng), Kind(rank=2)
    else:
        logits = rng.normal(size=(30_000, 4)) + np.array([0, -2, -4, -7])
        y, kind = flags(logits, rng), Kind(multi_label=True)
    return *sampled(y, 1.5 * logits, kind), read_predictions(y, 1.5 * logits, True)


def test_a_sample_of_positions_is_small_and_scores_as_all_do(thinned):
    _, some, whole = thinned
    assert some.logits.size < 42_000 < whole.logits.size / 5
    assert some.origin.parts[0].thinned
    for score in (scores.nll, scores.error, scores.brier):
        assert score(some) == pytest.approx(score(whole), rel=0.04)


def test_the_rarest_class_keeps_every_position(thinned):
    def count(p):
        return np.count_nonzero((p.origin.columns == 3) & (p.labels == 1) | (p.labels == 3))

    assert 0 < count(thinned[1]) == count(thinned[2]) < 200


def test_taking_samples_takes_all_their_rows_and_no_others(thinned):
    samples, p, _ = thinned
    wanted = np.array([7, 2, 7])
    rows = np.concatenate([np.flatnonzero(samples.owners == sample) for sample in wanted])
    taken = samples.take(wanted)
    np.testing.assert_array_equal(taken.rows.places, samples.rows.places[rows])
    np.testing.assert_array_equal(wanted[taken.owners], p.units[rows])


def test_equally_good_models_seldom_differ_although_neighbouring_pixels_err_together():
    claims = {"by image": 0, "by pixel": 0}
    for seed in range(60):
        rng = np.random.default_rng(seed)
        true = 1.5 * rng.normal(size=(30, 2, 3))
        y = pick(true, rng).repeat(20, axis=1)
        models = ((true + rng.normal(0, 0.5, true.shape)).repeat(20, axis=1) for _ in "ab")
        pair = [read_predictions(y, logits, True) for logits in models]
        naive = [dataclasses.replace(p, units=None, origin=None) for p in pair]
        for name, both in zip(claims, (pair, naive), strict=True):
            if name == "by image" or seed < 12:
                rows = [Row(str(n), p, p) for n, p in enumerate(both)]
                claims[name] += Bootstrap(rows, None, seed).differences(1, 0)["nll"].high < 0
    assert claims["by image"] <= 3 <= claims["by pixel"]
