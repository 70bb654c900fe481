import dataclasses
import json

import keras
import numpy as np
import pytest

from keras_pcs.strategies import GumbelSearch
from keras_pcs.strategies.base import Space
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS


@pytest.mark.parametrize(
    "arguments",
    [{"warmup_trials": 0}, {"warmup_trials": 2.5}, {"warmup_trials": True}, {"preset": "paper"}],
    ids=str,
)
def test_refuses_bad_arguments(arguments):
    with pytest.raises(ValueError, match=f"`{next(iter(arguments))}` must be"):
        GumbelSearch(**arguments)


def test_equal_settings_have_equal_fields():
    explicit = GumbelSearch(warmup_trials=np.int64(100), preset="published")
    assert json.dumps(dataclasses.asdict(explicit)) == json.dumps(
        dataclasses.asdict(GumbelSearch(preset="published"))
    )


def test_a_short_search_nears_the_optimum_and_avoids_failures():
    sizes, optimum = np.array([40, 25, 30]), np.array([0.2, 0.8, 0.3])
    proposer = GumbelSearch().start(Space(tuple(sizes), (1.0,)), seed=0)
    scores, failed = [], []
    for _ in range(60):
        indices = proposer.ask()
        positions = np.array(indices) / (sizes - 1)
        scores.append(np.sum((positions[:2] - optimum[:2]) ** 2))
        # The last block affects nothing but whether the trial fails.
        failed.append(positions[2] > 0.6)
        proposer.tell(indices, None if failed[-1] else [scores[-1]])
    # At random, the median score would be about 0.3 and 40% of the trials would fail.
    assert np.median(scores[-25:]) < 0.1
    assert np.mean(failed[-25:]) <= 0.12


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="Torch runs its steps eagerly.")
@pytest.mark.parametrize("preset", PRESETS)
def test_nothing_is_traced_after_the_first_trial(preset, monkeypatch):
    traces = []

    def count_traces(model_class):
        compute_loss = model_class.compute_loss

        def counted(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            traces.append(model_class)
            return compute_loss(self, x, y, y_pred, sample_weight, training)

        monkeypatch.setattr(model_class, "compute_loss", counted)

    count_traces(Estimator)
    count_traces(Selection)
    short = dataclasses.replace(PRESETS[preset], warmup_steps=2, refit_steps=1)
    monkeypatch.setitem(PRESETS, preset, short)
    proposer = GumbelSearch(preset=preset, warmup_trials=5).start(Space((30, 9), (1.0,)), seed=0)

    proposer.tell(proposer.ask(), None)
    assert set(traces) == {Estimator, Selection}
    traces.clear()
    # The memory outgrows a batch on the way.
    for _ in range(70):
        indices = proposer.ask()
        proposer.tell(indices, [sum(indices)])
    assert traces == []


def test_a_budget_within_the_warm_up_spares_the_tracing_and_changes_no_proposal(monkeypatch):
    prepared, prepare = [], Estimator.prepare
    monkeypatch.setattr(Estimator, "prepare", lambda self: prepared.append(1) or prepare(self))

    def proposals(budget):
        prepared.clear()
        proposer = GumbelSearch(warmup_trials=4).start(Space((30, 9), (1.0,), budget), seed=0)
        for _ in range(6):
            proposer.tell(indices := proposer.ask(), [sum(indices)])
            yield indices, len(prepared)

    (short, late), (long, early) = (zip(*proposals(budget), strict=True) for budget in (4, 5))
    assert short == long
    assert (late, early) == ((0, 0, 0, 1, 1, 1), (1,) * 6)


def test_published_settings_learn_from_each_trials_own_noise(monkeypatch):
    steps, memories = [], []
    monkeypatch.setattr(Estimator, "prepare", lambda self: None)
    monkeypatch.setattr(
        Estimator, "learn", lambda self, choices, *_, **__: memories.append(choices)
    )
    monkeypatch.setattr(Selection, "prepare", lambda self: None)
    monkeypatch.setattr(Selection, "train_on_batch", lambda self, x: steps.append(self.pick(x)))
    proposer = GumbelSearch(preset="published").start(Space((20, 20, 20), (1.0, 25.0)), seed=0)

    for _ in range(100):
        proposer.tell(proposer.ask(), (0.1, 0.01))
    assert (len(memories), steps) == (1, [])
    assert set(np.unique(memories[0])) == {0, 1}

    first, second = proposer.ask(), proposer.ask()
    proposer.tell(second, (0.1, 0.01))
    proposer.tell(first, (0.1, 0.01))
    assert steps == [[second], [first]]
    assert len(memories[-1]) == 100
    relaxed = memories[-1][-1]
    assert tuple(relaxed.argmax(axis=1)) == first
    assert relaxed.min() > 0
    np.testing.assert_allclose(relaxed.sum(axis=1), 1, rtol=1e-5)
