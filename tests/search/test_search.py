import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_pcs
from keras_pcs import FineTuning, metrics, objectives, strategies
from keras_pcs.search.search import study_of
from keras_pcs.study.study import Study
from tests import toys

PLAIN = {"blend": False, "holdout": None, "strategy": strategies.RandomSearch()}


def test_the_result_loads_alone_and_is_what_its_trial_recorded(run, tmp_path):
    state = [v.numpy().copy() for v in run.model.variables + run.model.optimizer.variables]
    tuning = FineTuning(learning_rate=0.003)
    result = run.search(tmp_path, fine_tune=tuning, calibration="temperature", **PLAIN).search(
        25, verbose=0
    )
    best = min(result.trials, key=lambda trial: trial.score)
    assert (result.combination, result.model.compiled) == (best.combination, False)
    assert toys.same_weights(
        state, [v.numpy() for v in run.model.variables + run.model.optimizer.variables]
    )

    x, y = run.validation
    result.model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", x)
    script = (
        "import sys; sys.modules['keras_pcs'] = None; import keras, numpy as np;"
        "model = keras.saving.load_model('model.keras');"
        "np.save('p.npy', model.predict_on_batch(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    p = np.load(tmp_path / "p.npy")
    assert np.mean(p.argmax(1) != y) == pytest.approx(best.calibrated.error)
    assert metrics.expected_calibration_error(y, p) == pytest.approx(best.calibrated.ece, abs=1e-5)
    assert metrics.negative_log_likelihood(y, p) == pytest.approx(best.score, abs=1e-5)


def test_a_trial_does_not_depend_on_what_ran_before(run, tmp_path):
    search, (a, b) = run.search(tmp_path), ({"second": 3, "head": 9}, {"second": 20})
    first, other, again = map(search.evaluate, (a, b, a))
    assert first == again != other
    assert run.search(tmp_path).evaluate(a) == first
    assert run.search(tmp_path, seed=1, holdout=None).evaluate(a) != run.search(
        tmp_path, holdout=None
    ).evaluate(a)


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch does not trace")
@pytest.mark.parametrize("fine_tune", [FineTuning(), None])
def test_nothing_is_traced_after_the_first_trial(run, tmp_path, monkeypatch, fine_tune):
    calls, at_each_trial, record = [], [], Study.record
    call = keras.Layer.__call__  # Python runs it only while a step is traced.
    monkeypatch.setattr(keras.Layer, "__call__", lambda *a, **k: calls.append(1) or call(*a, **k))

    def noted(study, candidate, *args, **kwargs):
        at_each_trial.extend([len(calls)] * (candidate.kind == "trial"))
        return record(study, candidate, *args, **kwargs)

    monkeypatch.setattr(Study, "record", noted)
    options = {"strategy": strategies.GumbelSearch(warmup_trials=3), "fine_tune": fine_tune}
    run.search(tmp_path, **PLAIN | options).search(8, verbose=0)
    assert at_each_trial[0] > 0
    assert at_each_trial[1:] == [at_each_trial[1]] * 7


def records(journals):
    (path,) = journals.glob("*/records.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_ctrl_c_keeps_everything_and_the_same_call_resumes(run, tmp_path, monkeypatch):
    options = {"strategy": strategies.GumbelSearch(warmup_trials=4)}
    whole = run.search(tmp_path / "whole", **options).search(12, verbose=0)

    search, screened = run.search(tmp_path / "broken", **options), []
    screen = Study.screen

    def interrupting(study, candidate, *others, **options):
        screened.extend([candidate] * (candidate.kind == "trial"))
        if len(screened) == 8:
            raise KeyboardInterrupt
        return screen(study, candidate, *others, **options)

    monkeypatch.setattr(Study, "screen", interrupting)
    with pytest.raises(KeyboardInterrupt):
        search.search(12, verbose=0)
    with next(tmp_path.glob("broken/*/records.jsonl")).open("a") as file:
        file.write('{"kind": "tri')
    resumed = run.search(tmp_path / "broken", **options).search(12, verbose=0)
    assert len(screened) == 12 + 1  # The broken trial ran twice.
    assert resumed.trials == whole.trials
    assert toys.same_weights(resumed.model.get_weights(), whole.model.get_weights())
    kinds = {record["kind"] for record in records(tmp_path / "broken")} - {"trial"}
    assert len(list(tmp_path.glob("broken/*/best-*"))) == len(kinds)

    finished = records(tmp_path / "broken")
    assert search.search(12, verbose=0).combination == whole.combination
    assert records(tmp_path / "broken") == finished


def test_other_settings_or_data_get_their_own_journal(run, tmp_path):
    def brier(power):
        return lambda y, p, weights: metrics.brier_score(y, p) ** power

    variants = [
        {},
        {"seed": 1},
        {"groups": np.arange(600) // 2},
        {"holdout": "auto"},
        {"holdout": 0.2},
        {"validation_data": toys.problem(600, 3)},
        {"train_data": toys.problem(150, 4)},
        {"objective": brier(1)},
        {"objective": brier(2)},
        {"fine_tune": FineTuning()},
        {"fine_tune": FineTuning(learning_rate=0.5)},
        {"fine_tune": FineTuning(loss=lambda y, p: -keras.ops.max(p, axis=1))},
    ]
    for options in [*variants, {"objective": brier(2)}]:
        run.search(tmp_path, **PLAIN | {"fine_tune": None} | options).search(0, verbose=0)
    assert len(list(tmp_path.iterdir())) == len(variants)


def test_a_model_that_differs_only_in_code_gets_its_own_journal(tmp_path):
    def network(scale):
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Rescaling(scale), keras.layers.Dense(3, "softmax")]
        return keras.Sequential([keras.Input((6,)), *layers])

    run = toys.train(network(1), tmp_path, toys.problem(99, 0), toys.problem(300, 1))
    weights, temperatures = run.model.get_weights(), []
    for scale in (10, 1, 1.0001):
        run.model = network(scale)
        run.model.set_weights(weights)
        search = run.search(None, blend=False, fine_tune=None, calibration="temperature")
        temperatures.append(search.search(0, verbose=0).calibration.temperature)
    assert temperatures[0] > 3 * temperatures[1]
    assert len(list(tmp_path.glob("searches/*"))) == 2


def test_another_cache_size_repeats_only_the_blend(run, tmp_path):
    for copies in (0, 1, 20, 30):
        options = {"fine_tune": None, "cache_bytes": copies * 8 * run.model.count_params()}
        run.search(tmp_path, strategy=keras_pcs.strategies.RandomSearch(), **options).search(2)
    (lines,) = tmp_path.glob("*/records.jsonl")
    kinds = [json.loads(line)["kind"] for line in lines.read_text().splitlines()]
    assert (kinds.count("trial"), kinds.count("blend")) == (2, 2)


def test_half_the_cache_gives_the_same_model_or_the_summary_says_what_was_left_out(tmp_path):
    data = toys.problem(150, 1), toys.problem(200, 2)
    run = toys.train(toys.network(), tmp_path / "run", *data, epochs=12)
    needed, found = 12 * 2 * 4 * 32 * 32, []  # Twelve sets of the largest weight, and their copy.
    for room in (2 * needed, needed, needed // 2):
        search = run.search(tmp_path / str(room), cache_bytes=room, fine_tune=None, batch_size=100)
        result = search.search(0, verbose=0)
        found.append((result.candidate("blend").get_weights(), " ".join(result.summary().split())))
    (ample, _), (enough, silent), (less, told) = found
    assert toys.same_weights(ample, enough)
    assert "cache_bytes" not in silent
    assert not toys.same_weights(enough, less)
    assert "the blend mixed 6 sets of weights in the place of 12" in told
    assert f"needs `cache_bytes={needed:_}`" in told


def test_a_weight_that_training_never_changed_is_never_fine_tuned(tmp_path):
    model = toys.network()
    kernel = model.get_layer("first").kernel
    kernel.trainable = False
    run = toys.train(model, tmp_path, toys.problem(99, 0), toys.problem(300, 1))
    kernel.trainable = True  # As after saving and loading.
    search = run.search(None, fine_tune=FineTuning(learning_rate=0.01))
    assert search.evaluate({"head": 2}) == search.evaluate({"head": 2})


def test_tiny_validation_batches_do_not_spoil_screening(run, tmp_path):
    import tensorflow as tf

    singly = tf.data.Dataset.from_tensor_slices(run.validation).batch(1)
    options = {"blend": False, "fine_tune": "auto", "batch_size": 32}
    searches = [
        run.search(tmp_path, validation_data=d, **options) for d in (singly, run.validation)
    ]
    first, second = (
        toys.stage_of(study, "trial").attempt(study, dict.fromkeys(study.choices, 9))[1].trial.nll
        for study in map(study_of, searches)
    )
    assert first == pytest.approx(second, rel=1e-5)


def test_none_for_a_seed_or_a_combination_is_named(run, tmp_path):
    with pytest.raises(ValueError, match="`seed` must be an integer"):
        run.search(tmp_path, seed=None)
    with pytest.raises(ValueError, match="where your own model won"):
        run.search(tmp_path).evaluate(None)


def test_a_small_space_ends_early_without_repeats(tmp_path):
    model = toys.network()
    store = toys.drifted_store(model, tmp_path, epochs=1)
    model.get_layer("second").kernel.assign(model.get_layer("second").kernel * 0.9)
    store.add(model, 2)
    model.get_layer("head").kernel.assign(model.get_layer("head").kernel * 0.9)
    store.add(model, 3)
    run = toys.Run(model, store, toys.problem(40, 0), toys.problem(99, 1))
    trials = run.search(None, fine_tune=None, calibration=None).search(50, verbose=0).trials
    # The first block never changed, and each of the others has two distinct states.
    assert sorted((t.combination["second"], t.combination["head"]) for t in trials) == [
        (1, 2),
        (1, 3),
        (3, 2),
        (3, 3),
    ]
    assert all("first" not in trial.combination for trial in trials)


def test_a_budget_of_seconds(run, tmp_path, capsys, monkeypatch):
    search = run.search(tmp_path, fine_tune=None, **PLAIN)
    assert search.search(max_seconds=0).trials == []

    class Clock:  # One second for each record.
        monotonic = staticmethod(lambda: len(records(tmp_path)))

    monkeypatch.setattr("keras_pcs.search.clock.time", Clock)
    monkeypatch.setattr("keras_pcs.stages.trials.time", Clock)
    result = search.search(max_seconds=70)
    assert len(result.trials) == 61  # The other stages have the other seconds.
    line = capsys.readouterr().out.splitlines()[-2]
    assert f"best trial: NLL {result.to_dict()['rows']['best trial']['objective']:.4f}," in line
    assert "and the best of 61" in line


def test_diverged_predecessors_are_left_out_and_spoil_nothing(tmp_path):
    model = toys.network(norm=True)
    run = toys.train(model, tmp_path, toys.problem(100, 0), toys.problem(300, 1), epochs=4)
    expected = run.search(None).evaluate({"head": 3})
    broken, store = toys.network(norm=True), keras_pcs.PredecessorStore(tmp_path)
    broken.set_weights([np.full(w.shape, np.nan) for w in broken.weights])
    store.add(broken, 5)
    search = run.search(None, strategy=strategies.RandomSearch())
    assert search.evaluate(dict.fromkeys(store.blocks, 5)).failed
    assert search.evaluate({"head": 3}) == expected
    result = search.search(12, verbose=0)
    assert not any(5 in trial.combination.values() or trial.failed for trial in result.trials)
    assert "plain average" in result.summary()


def test_trials_that_diverge_are_recorded_and_the_search_goes_on(run, tmp_path):
    tuning = FineTuning(loss=lambda y, p: keras.ops.sum(p * p, axis=1) * np.nan)
    result = run.search(tmp_path, fine_tune=tuning, **PLAIN).search(3, verbose=0)
    assert [trial.failed for trial in result.trials] == [True] * 3
    assert np.isfinite(result.model.predict_on_batch(run.validation[0])).all()


@pytest.mark.parametrize("blend", [False, True])
def test_load_into_takes_the_results_combination_whatever_the_blocks(run, tmp_path, blend):
    blocks = {"body": ["first", "norm"], "head": ["second", "head"]}
    options = {**PLAIN, "blocks": blocks, "blend": blend, "fine_tune": None}
    result = run.search(tmp_path, **options).search(8, verbose=0)
    first, second = toys.network(norm=True, seed=1), toys.network(norm=True, seed=2)
    second.get_layer("norm").moving_mean.assign(np.ones(32))
    for model in (first, second):
        keras_pcs.PredecessorStore(run.folder).load_into(model, result.combination)
    assert toys.same_weights(first.get_weights(), second.get_weights())
    np.testing.assert_allclose(first.get_weights()[6], result.model.get_weights()[6], atol=1e-6)


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (objectives.NLL(), lambda trial: trial.calibrated.nll),
        (objectives.NLL(calibrated=False), lambda trial: trial.nll),
        (objectives.ErrorPlusECE(10), lambda trial: trial.error + 10 * trial.ece),
        (lambda y, p, w: np.average(p.argmax(1) != y, weights=w), lambda t: t.calibrated.error),
    ],
)
def test_objectives(run, tmp_path, objective, expected):
    trial = run.search(tmp_path, objective=objective, fine_tune=None).evaluate({})
    assert trial.score == pytest.approx(expected(trial))


def test_validation_weights_count_as_repeats(run, tmp_path):
    (x, y), counts = run.validation, np.arange(600) % 3
    scores = [
        run.search(tmp_path, validation_data=data, fine_tune=None, **PLAIN).evaluate({})
        for data in [(x, y, counts), (x.repeat(counts, 0), y.repeat(counts)), (x, y)]
    ]
    assert scores[0].calibrated == pytest.approx(scores[1].calibrated, abs=1e-5)
    assert scores[0].nll != pytest.approx(scores[2].nll)


def test_the_published_settings_run(run, tmp_path):
    result = run.search(tmp_path, **keras_pcs.paper.search_settings("cifar10")).search(3, verbose=0)
    assert [t.score for t in result.trials] == [
        pytest.approx(t.error + 25 * t.ece) for t in result.trials
    ]
    assert [t.screened for t in result.trials] == [False] * 3


def test_what_cannot_work_is_refused_by_the_constructor(run, tmp_path):
    x, y = run.train
    with pytest.raises(ValueError, match="overlap: 30 of the 30"):
        run.search(tmp_path, validation_data=(x[-30:], y[-30:]))
    with pytest.raises(ValueError, match="`holdout` and `validation_data` overlap"):
        run.search(tmp_path, holdout=run.validation)
    with pytest.raises(FileNotFoundError, match="holds no predecessors"):
        toys.Run(run.model, tmp_path, run.train, run.validation).search(None)
    with pytest.raises(ValueError, match="gs://"):
        toys.Run(run.model, "gs://bucket/run", run.train, run.validation).search(None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("head", "loss", "message"),
    [((1, None), "mse", "regression"), ((3, "sigmoid"), "binary_crossentropy", "multi-label")],
)
def test_other_kinds_of_model_are_refused_by_the_constructor(tmp_path, head, loss, message):
    model = toys.network(*head)
    model.compile("adam", loss)
    store = toys.drifted_store(model, tmp_path)
    with pytest.raises(ValueError, match=message):
        toys.Run(model, store, toys.problem(9, 0), toys.problem(9, 1)).search(None)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "nll"},
        {"strategy": strategies.RandomSearch},
        {"fine_tune": 3},
        {"calibration": "platt"},
        {"holdout": 1.0},
        {"batch_size": 0},
        {"output": "other"},
    ],
)
def test_bad_arguments_are_named(run, tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        run.search(tmp_path, **options)


@pytest.mark.filterwarnings("error:`validation_data` has too few")
def test_few_validation_samples_warn_by_the_rarest_class(run, tmp_path):
    x, y = run.validation
    kept = (y != 2) | (np.cumsum(y == 2) <= 9)
    for data, told in [
        ((x[kept], y[kept]), "9 of class 2"),
        ((x, y, kept), "9 of class 2"),
        ((x[y > 0], y[y > 0]), "0 of class 0"),
        ((x[:99], y[:99]), "99 in all"),
    ]:
        with pytest.warns(UserWarning, match=f"too few samples.* {told}"):
            run.search(tmp_path, validation_data=data, class_shares="validation")
    run.search(tmp_path)


def test_endless_data_without_a_step_count_are_refused(run, tmp_path):
    endless = tf.data.Dataset.from_tensor_slices(run.validation).batch(32).repeat()
    with pytest.raises(ValueError, match=r"endless.*validation_steps"):
        run.search(tmp_path, validation_data=endless)
