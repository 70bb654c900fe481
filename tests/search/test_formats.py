"""Files of released formats, which are never written again.

`journal_v1/` is a store with its journals. `journal_v2/` and `result_v1/` come from the same store.
"""

import functools
import json
import math
import shutil
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.search.search import study_of
from keras_pcs.stages.trials import Trials
from keras_pcs.study.journal import Journal
from tests import toys
from tests.predecessors.stores import add_to_run

FIXTURE = Path(__file__).with_name("journal_v1")
# What the searches returned when they were written, but for the finalist, which is redone.
TRIALS = [((3, 2), 0.8074), ((2, 1), 0.7557), ((1, 1), 0.7721)]
NLL = 0.7141
WHOLE = {1: 0.7715, 3: 0.8505}
# Likewise for the later two: the trials' scores, and each row's NLL on other samples.
SCORES = [0.8092, 0.7725, 0.7881, 0.7725]
ROWS = {
    "your model": 0.67954,
    "early stopping": 0.78622,
    "plain average": 0.66508,
    "greedy average": 0.76021,
    "best trial": 0.75307,
    "cool-down": 0.78613,
    "blend": 0.72396,
}
VERDICT_END = "n matrix scaling on the validation data."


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
    assert [(tuple(t.combination.values()), round(t.score, 4)) for t in result.trials[:3]] == TRIALS
    assert "best trial" in result.to_dict()["rows"]
    x, y = samples(200, 211)
    nll = keras_pcs.metrics.negative_log_likelihood(y, result.model(x), from_logits=True)
    assert nll < NLL + 0.01  # The other stages are redone, since their settings are not known.
    (lines,) = (p for p in folder.glob("searches/*/records.jsonl") if "stamp" in p.read_text())
    written = (FIXTURE / lines.relative_to(folder)).read_text()
    assert lines.read_text().startswith(written)
    assert '"kind": "blend"' in lines.read_text().removeprefix(written)

    longer = DRIVERS[driver](search, 4).trials
    assert longer[:3] == result.trials[:3]
    assert len({str(trial.combination) for trial in longer}) == 4
    assert len(list(folder.glob("searches/*/"))) == 3


def test_an_old_journal_opens_where_the_rate_differs_in_its_last_digits(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    model, data = arguments(folder)
    model.optimizer.learning_rate = 1e-3 * (1 + 2e-7)
    search = keras_pcs.PredecessorCombinationSearch(model, folder, **data)
    with toys.opened(study := study_of(search)):
        assert len(study.records("trial")) == len(TRIALS)


def diagnose(folder):
    model, data = arguments(folder)
    return keras_pcs.diagnosis.block_overfitting(model, folder, **data, num_epochs=2, verbose=0)


def test_a_version_1_journal_of_a_diagnosis_opens_whole(tmp_path):
    with mock.patch.object(Journal, "append", side_effect=AssertionError("work was repeated")):
        diagnosis = diagnose(shutil.copytree(FIXTURE, tmp_path / "run"))
    assert {epoch: round(trial.nll, 4) for epoch, trial in diagnosis.whole.items()} == WHOLE


def test_a_version_2_journal_is_resumed_and_its_trials_count(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run", ignore=lambda *_: ["searches"])
    shutil.copytree(FIXTURE.with_name("journal_v2"), folder / "searches")
    # A stage whose settings have changed since may be redone. The trials never are.
    with mock.patch.object(Trials, "attempt", side_effect=AssertionError("a trial was repeated")):
        result = search_of(folder).search(3, verbose=0)
    (lines,) = folder.glob("searches/*/records.jsonl")
    assert lines.read_text().startswith(
        next(FIXTURE.parent.glob("journal_v2/*/*.jsonl")).read_text()
    )
    assert [round(trial.score, 4) for trial in result.trials] == SCORES


def test_an_old_journal_is_taken_up_by_its_own_search_alone(tmp_path):
    """Its settings say that a fifth was held out, though its search had `holdout="auto"`."""
    folder = shutil.copytree(FIXTURE, tmp_path / "run", ignore=lambda *_: ["searches"])
    shutil.copytree(FIXTURE.with_name("journal_v2"), folder / "searches")
    (header,), (model, data) = folder.glob("searches/*/settings.json"), arguments(folder)
    for holdout, trials, stated in [(0.2, 0, [2, 0.2]), *[("auto", 3, [3, "auto"])] * 2]:
        search = keras_pcs.PredecessorCombinationSearch(model, folder, holdout=holdout, **data)
        with toys.opened(study := study_of(search)):
            assert len(study.records("trial")) == trials
        fields = json.loads(header.read_bytes())
        assert [fields["format_version"], fields["settings"]["holdout"]] == stated


def test_a_store_that_has_become_version_2_keeps_its_journals(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    store = keras_pcs.PredecessorStore(folder)
    store.prune(store.epochs)
    add_to_run(folder, network(), (1, 1))
    assert json.loads((folder / "predecessors.json").read_text())["format_version"] == 2
    with toys.opened(study := study_of(search_of(folder))):
        assert len(study.records("trial")) == len(TRIALS)


def test_a_version_1_result_keeps_a_failed_trial_and_numpys_flags(tmp_path):
    folder = shutil.copytree(FIXTURE.with_name("result_v1"), tmp_path / "result")
    index = json.loads((folder / "result.json").read_text())
    index["trials"][0] |= {"score": math.inf, "nll": math.nan, "calibrated": [math.nan] * 3}
    index["heads"][0]["from_logits"] = 1.0
    index["heads"][0]["kind"] |= {"multi_label": 0.0, "ignore_label": 255.0}
    (folder / "result.json").write_text(json.dumps(index))
    for _ in range(2):  # The second time, it is version 2.
        result = keras_pcs.load_result(folder)
        assert [trial.score for trial in result.trials if trial.failed] == [math.inf]
        assert math.isnan(result.trials[0].calibrated.nll)
        result.save(folder)


def test_a_version_1_result_opens_whole(tmp_path):
    result = keras_pcs.load_result(FIXTURE.with_name("result_v1"))
    x, y = samples(200, 211)
    nll = functools.partial(keras_pcs.metrics.negative_log_likelihood, y, from_logits=True)
    assert {name: nll(result.candidate(name)(x)) for name in ROWS} == pytest.approx(ROWS, abs=1e-4)
    assert list(result.compare((x, y)).rows) == list(result.to_dict()["rows"]) == list(ROWS)
    assert [round(trial.score, 4) for trial in result.trials] == SCORES
    assert result.summary().endswith(VERDICT_END)
    result.save_report(tmp_path / "report.html")
    assert "greedy average" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_version_2_result_opens_whole():
    result, (x, y) = keras_pcs.load_result(FIXTURE.with_name("result_v2")), samples(200, 211)
    nll = keras_pcs.metrics.negative_log_likelihood(y, result.model(x), from_logits=True)
    assert nll == pytest.approx(ROWS["greedy average"], abs=1e-4)
    assert result.thresholds == pytest.approx([0.2875, 0.4626, 0.25], abs=1e-4)
    assert list(result.compare((x, y)).rows) == list(result.to_dict()["rows"])
