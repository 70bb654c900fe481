"""Which candidate comes back, and what is claimed of it."""

import numpy as np
import pytest

import keras_pcs
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.search.choice import Entrant, preferences
from keras_pcs.search.search import study_of
from keras_pcs.study.objectives import read_objective
from tests import toys

QUICK = {"fine_tune": None, "blend": False, "batch_size": 500}


def entrant(name, lead, tried=1, spread=0.1, **fields):
    """Its losses differ from those of `lead=0` by noise of its own, and by so many errors."""
    noise = np.random.default_rng(list(name.encode())).normal(size=400)
    losses = 5 + spread * bool(lead) * ((noise - noise.mean()) / noise.std(ddof=1) - lead / 20)
    logits = np.log(np.column_stack([np.exp(-losses), -np.expm1(-losses)]))
    p = Predictions(logits, np.zeros(400, int), np.ones(400))
    return Entrant(Row(name, p, p, tried), **fields)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([entrant("a", 1.4)], []),
        ([entrant("a", 1.6)], ["a"]),
        ([entrant("a", 1.8, tried=30)], []),
        ([entrant("a", 1.3, crossed=True)], ["a"]),
        ([entrant("fitted", 4.9, crossed=True), entrant("plain", 5)], ["fitted", "plain"]),
        ([entrant("lucky", 5.3, tried=30), entrant("plain", 5)], ["plain", "lucky"]),
        ([entrant("large and unsure", 1.4, spread=1.3)], ["large and unsure"]),
        ([entrant("sure and next to nothing", 9, spread=0.001)], []),
        ([entrant("a", -3), entrant("b", 3)], ["b"]),
    ],
)
def test_a_lead_is_shrunk_by_its_noise_and_its_luck(others, expected):
    order = preferences([entrant("own", 0), *others], read_objective(None), seed=0)
    assert order == [*expected, "own"]


def leaning(tmp_path, *amounts):
    """At each epoch the model also reads a feature that is noise, by so much."""
    store, model = keras_pcs.PredecessorStore(tmp_path), toys.oracle()
    head = model.get_weights()[4]
    for epoch, amount in enumerate(amounts, 1):
        head[3, 0], head[9, 0] = amount, -amount
        model.get_layer("head").kernel.assign(head)
        store.add(model, epoch)
    return toys.Run(model, store, toys.problem(50, 0), toys.problem(300, 1))


@pytest.mark.parametrize(("amount", "returned"), [(2, "plain average"), (8, "your model")])
def test_a_winner_that_loses_on_the_holdout_gives_way_to_the_next_best(tmp_path, amount, returned):
    run, options = leaning(tmp_path, -1, 4), QUICK | {"calibration": "temperature"}
    assert run.search(None, **options).search(0, verbose=0).combination == {"head": 1}
    x, rng = toys.problem(2000, 2)[0], np.random.default_rng(0)
    logits = 2 * x[:, :3] + amount * x[:, 3:4] * [1, 0, 0]  # Only here is the feature no noise.
    holdout = x, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    result = run.search(None, holdout=holdout, **options).search(0, verbose=0)
    assert result.to_dict()["result"] == returned
    assert "(early stopping) lost on the holdout" in " ".join(result.summary().split())


@pytest.mark.parametrize("holdout", ["auto", 0.3])
def test_the_users_own_model_is_calibrated_on_all_the_validation_data(tmp_path, holdout):
    run = leaning(tmp_path, 9, 0)
    result = run.search(None, holdout=holdout, **QUICK).search(0, verbose=0)
    assert (result.combination, result.to_dict()["num_samples"]) == (
        None,
        90 if holdout == 0.3 else 300,
    )
    free = keras_pcs.calibrate(run.model, run.validation)
    assert toys.same_weights(result.model.get_weights(), free.get_weights())


def test_pure_noise_between_candidates_is_rarely_called_a_gain(tmp_path, monkeypatch):
    model, store = toys.oracle(), keras_pcs.PredecessorStore(tmp_path)
    head, angles = model.get_weights()[4], np.random.default_rng(0).uniform(0, 2 * np.pi, 12)
    # Each epoch leans on two useless features, equally hard but in a direction of its own.
    for epoch, angle in enumerate([*angles, *[0] * 12], 1):
        head[3:5, 0] = np.cos(angle), np.sin(angle)
        head[9:11] = -head[3:5]
        model.get_layer("head").kernel.assign(head)
        store.add(model, epoch)
    options = QUICK | {
        "strategy": keras_pcs.strategies.RandomSearch(),
        "calibration": "temperature",
    }
    # A mean of different directions would really be better.
    toys.replan(monkeypatch, **{"greedy average": None})
    told = []
    for seed in range(20):
        run = toys.Run(model, store, toys.problem(9, 0), toys.problem(500, 100 + seed))
        search = run.search(None, **options)
        told.append(search.search(verbose=0).to_dict())
    leads = [min(d["nll"]["estimate"] for d in one["differences"].values()) for one in told]
    assert sum(lead < 0 for lead in leads) > 10
    assert sum(one["outcome"] == "better" for one in told) <= 1


@pytest.mark.parametrize("named", [False, True])
def test_copies_of_a_sample_teach_nothing_and_prove_nothing(tmp_path, named):
    """Memorising each patient's label would look like a large gain."""
    model, rng = toys.oracle(), np.random.default_rng(0)
    store, true = keras_pcs.PredecessorStore(tmp_path), model.get_weights()
    for epoch, deviation in enumerate([0.3, 0.2, 0.1, 0], 1):
        model.set_weights([w + rng.normal(0, deviation, w.shape) for w in true])
        store.add(model, epoch)
    (x, y), ids = toys.problem(100, 1), rng.permutation(1000) % 100
    validation = x[ids] + rng.normal(0, 0.3 if named else 0.02, (1000, 6)), y[ids]
    run = toys.Run(model, store, toys.problem(1000, 0), validation)
    search = run.search(None, groups=ids if named else None, batch_size=128)
    result = search.search(0, verbose=0)
    summary = " ".join(result.summary().split())
    assert "1,000 samples in 100 groups" in summary
    assert ("near copies" in summary) != named
    assert result.to_dict()["outcome"] != "better"
    assert toys.true_nll(result.model) < 1.01 * toys.true_nll(
        keras_pcs.calibrate(model, validation)
    )
    assert result.compare(validation, groups=ids // 2).to_dict()["num_units"] == 50


def test_a_few_groups_teach_nothing_and_stay_on_one_side_of_the_holdout(run, tmp_path):
    groups = np.arange(600) // 60
    search = run.search(tmp_path, groups=groups, holdout=0.3, fine_tune=None)
    split = study_of(search).data.split
    sides = [set(groups[samples.table.rows]) for samples in (split.ranking, split.holdout)]
    assert (len(sides[0]), len(sides[1]), sides[0] & sides[1]) == (7, 3, set())
    assert "no blend: it needs 64 groups" in " ".join(search.search(0, verbose=0).summary().split())
    with pytest.raises(ValueError, match="leaves some of the 10 validation groups"):
        run.search(tmp_path, groups=groups, holdout=0.01)
