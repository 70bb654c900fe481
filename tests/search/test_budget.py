"""A budget from end to end: what it buys, what it counts, and how it resumes."""

import dataclasses
import itertools
import json
import random
import threading
import types

import keras
import numpy as np
import pandas as pd
import pytest

import keras_pcs
from keras_pcs.engine import training
from keras_pcs.models.weights import all_layers
from keras_pcs.search.runner import plan_of
from keras_pcs.search.search import study_of
from keras_pcs.stages.further.cycle import Cycle
from keras_pcs.stages.further.cycling import Cycling
from keras_pcs.stages.plan import Budget
from keras_pcs.tuner import PredecessorTuner
from tests import toys

TEST = toys.problem(3000, 9)
QUICK = {"blend": False, "strategy": keras_pcs.strategies.RandomSearch()}


def nll(model):
    return keras_pcs.metrics.negative_log_likelihood(TEST[1], model.predict_on_batch(TEST[0]))


@pytest.fixture(scope="module")
def bought(tmp_path_factory):
    """A run that stopped long before it had learned what it can."""
    model, train, store = toys.network(), toys.problem(600, 1), tmp_path_factory.mktemp("store")
    model.compile(keras.optimizers.Adam(3e-4), toys.LOSS)
    model.fit(
        *train,
        epochs=4,
        callbacks=[keras_pcs.PredecessorCheckpoint(store, save_freq="epoch")],
        verbose=0,
    )
    run, folder = toys.Run(model, store, train, toys.problem(600, 2)), store / "journals"
    search = run.search(folder, unlabelled_data=toys.problem(3000, 5)[0], **QUICK)
    default, counted = search.search(verbose=0), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_pcs.search.progress.Reporter.advance", lambda _, n: counted.append(n))
        result = search.search(budget=80, verbose=0)
    return types.SimpleNamespace(**locals(), spent=result.to_dict()["budget"])


def test_a_budget_buys_a_better_network_of_the_same_architecture(bought):
    assert bought.result.to_dict()["result"].endswith(("further training", "further trial"))
    assert toys.true_nll(bought.result.model) < 0.98 * toys.true_nll(bought.default.model)
    shapes = [[w.shape for w in m.trainable_weights] for m in (bought.result.model, bought.model)]
    assert shapes[0][:6] == shapes[1]
    assert bought.result.combination is None
    assert "student of" in bought.result.summary()


def test_the_work_that_is_counted_is_the_work_that_was_done(bought):
    before = bought.default.to_dict()["budget"]["spent"]
    assert 64 < bought.spent["spent"] <= 80 + 1e-6
    assert sum(bought.counted) / (3 * 600) == pytest.approx(bought.spent["spent"] - before, rel=0.1)


def test_only_a_search_without_a_budget_says_how_to_give_one(bought):
    first, second = (" ".join(r.summary().split()) for r in (bought.default, bought.result))
    assert "`search(budget=" in first
    assert "`unlabelled_data` went unused" in first
    assert "`search(budget=" not in second
    assert "went unused" not in second


def test_the_further_training_is_stored_and_searched_by_block(bought):
    (folder,) = bought.folder.glob("*/further-*")
    runs = json.loads((folder / "predecessors.json").read_text())["runs"]
    counts = [len(runs[str(n + 1)]["entries"]) for n in range(len(bought.spent["cycles"]))]
    assert counts == [1 if cycle["role"] == "probe" else 6 for cycle in bought.spent["cycles"]]
    lines = map(json.loads, (folder.parent / "records.jsonl").read_text().splitlines())
    tried = [line["trial"]["combination"] for line in lines if line["kind"] == "further trial"]
    assert len(tried) == 14
    assert any(len(set(combination.values())) > 1 for combination in tried)


@pytest.mark.parametrize("budget", [80, 82, 30, None])
def test_a_later_call_keeps_what_was_bought_and_trains_nothing(bought, monkeypatch, budget):
    monkeypatch.setattr(training.Trainer, "session", None)
    again = bought.search.search(budget=budget, verbose=0)
    assert toys.same_weights(again.model.get_weights(), bought.result.model.get_weights())


def test_the_ensemble_is_a_stock_model_that_was_scored_and_is_saved(bought, tmp_path):
    bought.result.save(tmp_path)
    loaded = keras_pcs.load_result(tmp_path)
    comparison = loaded.compare(TEST)
    loaded.candidate("ensemble").save(tmp_path / "ensemble.keras")
    model = keras.saving.load_model(tmp_path / "ensemble.keras")
    assert comparison.rows["ensemble"]["calibrated_nll"] == pytest.approx(nll(model), abs=1e-5)
    assert nll(model) == pytest.approx(nll(bought.result.candidate("ensemble")), abs=1e-6)
    members = len({layer.name for layer in all_layers(model) if layer.name.startswith("member")})
    assert f"costs {members} times as much to serve" in " ".join(str(comparison).split())
    assert loaded.to_dict()["budget"] == bought.spent


def test_a_small_budget_leaves_stages_out_and_a_larger_one_adds_them(run, tmp_path):
    search = run.search(tmp_path, **QUICK)
    least = search.search(budget=0, verbose=0)
    assert list(least.to_dict()["rows"]) == ["your model"]
    assert "There was no cool-down: the budget does not cover it" in least.summary()
    some = search.search(budget=15, verbose=0).to_dict()
    assert "cool-down" in some["rows"]
    assert "greedy average" not in some["rows"]
    assert some["budget"]["spent"] <= 15


def test_where_nothing_pays_it_says_so(tmp_path):
    model = toys.oracle()
    model.compile(keras.optimizers.SGD(1e-4), toys.LOSS)
    store, true = keras_pcs.PredecessorStore(tmp_path), model.get_weights()
    for epoch in (1, 2, 3):
        model.set_weights([weight * (1 + 1e-3 * (3 - epoch)) for weight in true])
        store.add(model, epoch)
    run = toys.Run(model, store, toys.problem(800, 0), toys.problem(1000, 1))
    result = run.search(None, perturb=None, batch_size=100, **QUICK).search(
        0, budget=100, verbose=0
    )
    assert "No further training paid here, so the search stopped early" in result.summary()
    assert result.to_dict()["budget"]["spent"] < 50


SCRIPT = [
    [Cycle("probe", 2, 0, 0), Cycle("sibling", 6, None, 1)],
    [Cycle("student", 6, 1, teachers=(0, 2))],
]


def further_of(study, **changes):
    stage = plan_of(study, Budget(0, 1000)).further
    return dataclasses.replace(stage, cycling=dataclasses.replace(stage.cycling, **changes))


def endings(study, stage):
    return [cycle.ending.nll for cycle in stage.ledger(study).read().cycles]


@pytest.fixture(scope="module")
def unbroken(run, tmp_path_factory):
    study = study_of(run.search(tmp_path_factory.mktemp("unbroken")))
    with pytest.MonkeyPatch.context() as patch, toys.opened(study):
        toys.script_race(patch, SCRIPT)
        (stage := further_of(study)).run(study)
    return endings(study, stage)


def test_an_interrupted_cycle_goes_on_from_its_last_step(run, unbroken, tmp_path, monkeypatch):
    toys.script_race(monkeypatch, SCRIPT)
    study, steps = study_of(run.search(tmp_path)), itertools.count(1)

    def meter(count):
        if count > 32 and next(steps) % 25 == 0:  # In the sibling, and then in the student.
            raise KeyboardInterrupt

    stage, study.working.meter = further_of(study, saving_seconds=0), meter
    with toys.opened(study):
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                stage.run(study)
        stage.run(study)
    assert next(steps) - 1 == 10 + 29 + 29 + 2
    assert not list(tmp_path.rglob("state-*"))
    if keras.backend.backend() != "torch":  # Its dropout draws from a generator that is not saved.
        assert endings(study, stage) == pytest.approx(unbroken, rel=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")
def test_a_tuners_workers_share_the_cycles(run, unbroken, tmp_path, monkeypatch):
    toys.script_race(monkeypatch, SCRIPT)
    tuners = [PredecessorTuner(run.search(tmp_path, **QUICK), max_trials=1) for _ in range(2)]
    train, taken, both, turn = Cycling.train, [], threading.Barrier(2), threading.Lock()

    def noted(cycling, study, ledger, cycles, number, deadline):
        taken.append((number, id(study)))
        if number < 3:
            both.wait(60)  # Each has claimed one of the first two.
        with turn:  # Threads, unlike processes, share the random generators.
            return train(cycling, study, ledger, cycles, number, deadline)

    monkeypatch.setattr(Cycling, "train", noted)
    worker = threading.Thread(target=tuners[1]._train_further, args=[1000])
    worker.start()
    tuners[0]._train_further(1000)
    worker.join()
    assert sorted(number for number, _ in taken) == [1, 2, 3]
    assert taken[0][1] != taken[1][1]
    assert endings(tuners[0]._study, further_of(tuners[0]._study)) == pytest.approx(
        unbroken, rel=1e-5
    )
    assert "ensemble" in tuners[0].search(budget=1000, verbose=0).to_dict()["rows"]


def test_seconds_become_a_budget_once_and_the_deadline_holds(run, tmp_path, monkeypatch):
    """The clock moves with the samples, and in the first call it then becomes much slower."""
    clock = types.SimpleNamespace(now=0, pace=1e-3, slows=True, monotonic=lambda: clock.now)

    def advance(_, count):
        is_planned = any(tmp_path.rglob("cycles.json"))
        clock.now += count * clock.pace * (30 if clock.slows and is_planned else 1)

    for module in (
        "search.clock",
        "stages.trials",
        "stages.further.stage",
        "stages.further.cycling",
    ):
        monkeypatch.setattr(f"keras_pcs.{module}.time", clock)
    monkeypatch.setattr("keras_pcs.search.progress.Reporter.advance", advance)
    search = run.search(tmp_path, perturb=None, **QUICK)
    assert list(search.search(max_seconds=0, verbose=0).to_dict()["rows"]) == ["your model"]
    cut = search.search(1, max_seconds=80, verbose=0)
    assert "Some further training is unfinished" in cut.summary()
    assert clock.now < 80 + 0.03 * 4 * 600  # A step, and the verdict's passes.
    (file,) = tmp_path.rglob("cycles.json")
    seconds, epochs = json.loads(file.read_text())["clock"]
    assert 100 < epochs < 80 / 0.45

    clock.slows, clock.pace = False, 1e-4
    whole = search.search(1, max_seconds=80, verbose=0)
    assert "unfinished" not in whole.summary()
    assert json.loads(file.read_text())["clock"] == [seconds, epochs]

    # More trials outdate the cool-down, and no time is left to redo it.
    clock.pace, began = 1e-2, clock.now
    late = search.search(2, max_seconds=20, verbose=0)
    assert "There was no cool-down: `max_seconds` left no time for it" in " ".join(
        late.summary().split()
    )
    assert clock.now - began < 20 + 1e-2 * 600 * len(
        late.to_dict()["rows"]
    )  # The verdict's passes.


def test_a_budget_leaves_the_users_random_state_alone(run, tmp_path, monkeypatch):
    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            return tuple(part[index::5] for part in run.train)

    toys.script_race(monkeypatch, [[Cycle("probe", 1.5, 0)]])
    study, before = study_of(run.search(tmp_path, train_data=Batches())), random.getstate()
    with toys.opened(study):
        further_of(study).run(study)
    assert random.getstate() == before


def with_nan():
    x = toys.problem(100, 0)[0]
    x[77, 2] = np.nan
    return x


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"unlabelled_data": toys.problem(50, 0)}, ValueError, "and no labels"),
        ({"unlabelled_data": np.zeros((9, 5))}, ValueError, "cannot predict `unlabelled_data`"),
        ({"unlabelled_data": np.zeros((0, 6))}, ValueError, "`unlabelled_data` has no samples"),
        ({"unlabelled_data": with_nan()}, ValueError, "first in row 77"),
        ({"unlabelled_data": TEST[0], "fine_tune": None}, ValueError, 'with `fine_tune="auto"`'),
        ({"perturb": np.negative, "fine_tune": None}, ValueError, 'with `fine_tune="auto"`'),
        ({"perturb": "shifts"}, TypeError, '`perturb` must be "auto", None, or a function'),
    ],
)
def test_bad_arguments_are_refused_by_the_constructor(run, options, error, message):
    with pytest.raises(error, match=message):
        run.search(None, **options)


@pytest.mark.parametrize("budget", [-1, np.nan, np.inf, "4x", True])
def test_a_bad_budget_is_refused(bought, budget):
    with pytest.raises(ValueError, match="`budget` must be zero or more"):
        bought.search.search(budget=budget)


def test_unlabelled_columns_are_matched_by_name(run):
    def frame(x):
        return pd.DataFrame(x, columns=list("abcdef"))

    data = {"train_data": (frame(run.train[0]), run.train[1])}
    names = {
        study_of(run.search(None, unlabelled_data=inputs, **data)).data.unlabelled.name
        for inputs in (TEST[0], frame(TEST[0]).iloc[:, ::-1])
    }
    assert len(names) == 1
