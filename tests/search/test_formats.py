"""`journal_v1/` is a store with the journals of version 1. It is never written again."""

import shutil
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.stages.trials import Trials
from keras_pcs.study.journal import Journal

FIXTURE = Path(__file__).with_name("journal_v1")
# What the searches returned when they were written. The last trial is the finalist.
TRIALS = [((3, 2), 0.8074), ((2, 1), 0.7557), ((1, 1), 0.7721), ((2, 1), 0.7557)]
NLL = 0.7141
WHOLE = {1: 0.7715, 3: 0.8505}


def samples(start, stop):
    """Needs no random generator, whose stream a later NumPy may change."""
    x = (np.arange(start, stop)[:, None] * [37, 53, 71, 89] % 211 / 64 - 1.5).astype("float32")
    return x[:, :3], (x[:, :3] + x[:, 3:] * [1, 0, -1]).argmax(axis=1)


def network():
    layers = [keras.layers.Dense(4, "tanh", name="body"), keras.layers.Dense(3, name="head")]
    model = keras.Sequential([keras.Input((3,)), *layers])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def arguments(folder):
    model, store = network(), keras_pcs.PredecessorStore(folder)
    store.load_into(model, dict.fromkeys(store.blocks, store.epochs[-1]))
    data = {"train_data": samples(0, 32), "validation_data": samples(32, 200)}
    return model, data | {"batch_size": 128}


def search_of(folder):
    model, data = arguments(folder)
    return keras_pcs.PredecessorCombinationSearch(model, folder, **data)


DRIVERS = {
    "local": lambda search, count: search.search(count, verbose=0),
    "tuner": lambda search, count: keras_pcs.tuner.PredecessorTuner(
        search, max_trials=count
    ).search(verbose=0),
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_trials_of_a_version_1_journal_count_and_the_search_goes_on(tmp_path, driver):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    search = search_of(folder)
    with mock.patch.object(Trials, "attempt", side_effect=AssertionError("a trial was repeated")):
        result = DRIVERS[driver](search, 3)
    assert [(tuple(t.combination.values()), round(t.score, 4)) for t in result.trials] == TRIALS
    x, y = samples(200, 211)
    nll = keras_pcs.metrics.negative_log_likelihood(y, result.model(x), from_logits=True)
    assert nll < NLL + 0.01  # The other stages are redone, since their settings are not known.
    (lines,) = (p for p in folder.glob("searches/*/records.jsonl") if "stamp" in p.read_text())
    written = (FIXTURE / lines.relative_to(folder)).read_text()
    assert lines.read_text().startswith(written)
    assert '"kind": "blend"' in lines.read_text().removeprefix(written)

    longer = DRIVERS[driver](search, 4).trials
    assert longer[:4] == result.trials
    assert len({str(trial.combination) for trial in longer}) == 4
    assert len(list(folder.glob("searches/*/"))) == 3


def diagnose(folder):
    model, data = arguments(folder)
    return keras_pcs.diagnosis.block_overfitting(model, folder, **data, num_epochs=2, verbose=0)


def test_a_version_1_journal_of_a_diagnosis_opens_whole(tmp_path):
    with mock.patch.object(Journal, "append", side_effect=AssertionError("work was repeated")):
        diagnosis = diagnose(shutil.copytree(FIXTURE, tmp_path / "run"))
    assert {epoch: round(trial.nll, 4) for epoch, trial in diagnosis.whole.items()} == WHOLE
