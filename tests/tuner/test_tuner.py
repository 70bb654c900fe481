import dataclasses
import math
from unittest import mock

import keras
import keras_tuner
import numpy as np
import pytest
from keras_tuner.oracles import BayesianOptimizationOracle, RandomSearchOracle
from safetensors.numpy import load_file

import keras_pcs
from keras_pcs.stages.trials import Trials
from keras_pcs.strategies import GumbelSearch, RandomSearch
from keras_pcs.tuner import PredecessorTuner
from tests import toys


@pytest.fixture(scope="module")
def search(run, tmp_path_factory):
    """One search serves many tuners, so that its steps are compiled once."""
    return run.search(
        tmp_path_factory.mktemp("journals"),
        fine_tune=keras_pcs.FineTuning(),
        strategy=RandomSearch(),
        blend=False,
        holdout=None,
    )


ATTEMPT = Trials.attempt


def counting_trials(side_effect=ATTEMPT):
    return mock.patch.object(Trials, "attempt", autospec=True, side_effect=side_effect)


def diverging(*arguments):
    candidate, record = ATTEMPT(*arguments)
    failed = dataclasses.replace(record.trial, score=math.inf)
    return candidate, dataclasses.replace(record, trial=failed, terms=None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fine_tune": None, "blend": False, "objective": keras_pcs.objectives.ErrorPlusECE()},
    ],
    ids=["default", "two terms"],
)
def test_an_interrupted_tuner_gives_the_local_searchs_result(run, tmp_path, options):
    search = run.search(tmp_path, strategy=GumbelSearch(warmup_trials=3), **options)
    local, left = search.search(9, verbose=0), iter(range(6, -1, -1))

    def interrupted(*arguments):
        if not next(left):
            raise KeyboardInterrupt
        return ATTEMPT(*arguments)

    with counting_trials(side_effect=interrupted), pytest.raises(KeyboardInterrupt):
        PredecessorTuner(search, max_trials=9).search(verbose=0)
    with counting_trials() as trials:
        result = PredecessorTuner(search, max_trials=9).search()
    assert trials.call_count == 3
    assert result.trials == local.trials
    assert (result.summary(), result.combination) == (local.summary(), local.combination)
    assert toys.same_weights(result.model.get_weights(), local.model.get_weights())


def test_reports_as_keras_tuner_does(search, run, tmp_path, capsys):
    def make():
        return PredecessorTuner(search, max_trials=5, directory=tmp_path, project_name="mine")

    ranked = sorted(make().search(verbose=0).trials, key=lambda trial: trial.score)
    assert capsys.readouterr().out == ""
    kept = [path for path in tmp_path.rglob("*.safetensors") if "0" in load_file(path)]
    assert len(kept) <= 3  # Two averages with new batch norm, and one trial of the five.

    tuner = make()
    assert tuner.remaining_trials == 0
    assert tuner.project_dir.startswith(str(tmp_path / "mine"))
    store = keras_pcs.PredecessorStore(run.folder)
    space = tuner.oracle.get_space().space
    assert {each.name: each.values for each in space} == dict.fromkeys(store.blocks, store.epochs)
    assert [each.values for each in tuner.get_best_hyperparameters(9)] == [
        trial.combination for trial in ranked
    ]
    tuner.results_summary(1)
    assert f"Score: {ranked[0].score}" in capsys.readouterr().out

    x, y = run.validation
    for model, trial in zip(tuner.get_best_models(2), ranked[:2], strict=True):
        nll = keras_pcs.metrics.negative_log_likelihood(y, model(x))
        assert nll == pytest.approx(trial.score, rel=1e-5)


def test_the_best_model_comes_from_disk_where_its_weights_were_kept(search, tmp_path):
    tuner = PredecessorTuner(search, max_trials=2, directory=tmp_path)
    tuner.search(verbose=0)
    best = tuner.oracle.get_best_trials()[0]
    with mock.patch.object(search._study.fine_tuner, "run", side_effect=AssertionError):
        (kept,) = tuner.get_best_models()
    rerun = PredecessorTuner(search, directory=tmp_path / "empty").load_model(best)
    np.testing.assert_equal(kept.get_weights(), rerun.get_weights())


def test_resumes_only_the_same_search(search, run, tmp_path):
    def trials_run(**options):
        with counting_trials() as trials:
            PredecessorTuner(search, directory=tmp_path, **options).search(verbose=0)
        return trials.call_count

    assert trials_run(max_trials=2) == 2
    assert trials_run(max_trials=3) == 1
    assert trials_run(oracle=RandomSearchOracle(max_trials=2)) == 2
    assert trials_run(max_trials=2, overwrite=True) == 2
    assert trials_run(oracle=RandomSearchOracle(max_trials=2)) == 0
    assert PredecessorTuner(run.search(tmp_path), max_trials=2).remaining_trials == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomSearchOracle(max_trials=4, seed=1),
        lambda: BayesianOptimizationOracle(
            keras_tuner.Objective("score", "min"), max_trials=4, num_initial_points=3, seed=1
        ),
    ],
    ids=["random", "Bayesian"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_keras_tuners_own_oracles_drive_it(search, tmp_path, make):
    tuner = PredecessorTuner(search, oracle=make(), directory=tmp_path)
    result = tuner.search(verbose=0)
    assert len(tuner.oracle.trials) == 4
    for trial in tuner.oracle.trials.values():
        local = search.evaluate(trial.hyperparameters.values)
        assert local in result.trials
        assert trial.score == local.score


def test_the_user_can_narrow_a_block(search, tmp_path):
    space = keras_tuner.HyperParameters()
    space.Choice("head", [3, 7])
    oracle = RandomSearchOracle(hyperparameters=space, tune_new_entries=False, seed=1)
    trials = PredecessorTuner(search, oracle=oracle, directory=tmp_path).search(verbose=0).trials
    assert sorted(tuple(t.combination.values()) for t in trials) == [(30, 30, 3), (30, 30, 7)]


def test_diverged_trials_fail_and_the_search_goes_on(search, tmp_path):
    outcomes = iter([diverging] * 4 + [ATTEMPT])
    tuner = PredecessorTuner(search, max_trials=5, directory=tmp_path)
    with counting_trials(lambda *arguments: next(outcomes)(*arguments)):
        trials = tuner.search(verbose=0).trials
    assert [trial.failed for trial in trials] == [True] * 4 + [False]
    assert [each.values for each in tuner.get_best_hyperparameters(3)] == [trials[-1].combination]


def test_another_oracle_outlasts_diverged_trials_and_resumes_in_any_path(search, tmp_path):
    def tuner(count):
        oracle = RandomSearchOracle(max_trials=count, seed=1)
        return PredecessorTuner(search, oracle=oracle, directory=tmp_path / "run[lr=0.1]")

    with counting_trials(side_effect=diverging):
        tuner(4).search(verbose=0)
    assert [trial.failed for trial in tuner(5).search(verbose=0).trials] == [True] * 4 + [False]


def test_any_other_error_ends_the_search_as_itself_and_costs_no_trial(search, tmp_path):
    tuner = PredecessorTuner(search, max_trials=2, directory=tmp_path)
    with counting_trials(side_effect=OSError("full")), pytest.raises(OSError, match="full"):
        tuner.search(verbose=0)
    assert [trial.failed for trial in tuner.search().trials] == [False, False]


def test_tensorboard_gets_each_trials_epochs_and_figures(search, tmp_path):
    pytest.importorskip("tensorboard")
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams import metadata
    from tensorboard.util.tensor_util import make_ndarray

    board = keras.callbacks.TensorBoard(tmp_path / "logs")
    tuner = PredecessorTuner(search, max_trials=2, directory=tmp_path)
    for number, trial in enumerate(tuner.search(callbacks=[board], verbose=0).trials):
        events = EventAccumulator(str(tmp_path / "logs" / str(number) / "execution0")).Reload()
        for name, value in [("score", trial.score), ("calibrated_ece", trial.calibrated.ece)]:
            assert make_ndarray(events.Tensors(name)[0].tensor_proto) == pytest.approx(value)
        content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        logged = metadata.parse_session_start_info_plugin_data(content).hparams
        assert {block: logged[block].number_value for block in logged} == trial.combination


def oracle_over(name, values):
    space = keras_tuner.HyperParameters()
    space.Choice(name, values)
    return RandomSearchOracle(hyperparameters=space)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_trials": 0}, "`max_trials` must be"),
        ({"max_trials": 2.5}, "`max_trials` must be"),
        ({"oracle": RandomSearch()}, "A strategy goes to"),
        ({"oracle": RandomSearchOracle(), "max_trials": 5}, "has `max_trials=10`"),
        ({"oracle": RandomSearchOracle("val_loss")}, "leave its own `objective` unset"),
        ({"oracle": oracle_over("units", [8, 16])}, "'units' is none of the blocks"),
        ({"oracle": oracle_over("head", [1, 99])}, "'head' can take the epochs"),
        ({"directory": "gs://bucket/run"}, "remote location"),
    ],
)
def test_refuses_what_cannot_work(search, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PredecessorTuner(search, **options)


def test_refuses_keras_tuner_habits_that_do_not_apply(search, run, tmp_path, monkeypatch):
    with pytest.raises(TypeError, match="must be a `PredecessorCombinationSearch`"):
        PredecessorTuner(run.model)
    tuner = PredecessorTuner(search, directory=tmp_path)
    with pytest.raises(TypeError, match="Give the data to"):
        tuner.search(*run.train, epochs=2)
    with pytest.raises(TypeError, match="only callback"):
        tuner.search(callbacks=[keras.callbacks.EarlyStopping()])
    with tuner._project.leading(), pytest.raises(RuntimeError, match="Another tuner or chief"):
        PredecessorTuner(search, directory=tmp_path).search()
    monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
    with pytest.raises(ValueError, match="erase the others' trials"):
        PredecessorTuner(search, overwrite=True)
