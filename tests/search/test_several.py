"""A search of several models: a list, and the folds of a cross-validation."""

import gc
import weakref

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.engine import member_checks
from keras_pcs.engine.members import out_of_fold
from keras_pcs.search.search import study_of
from keras_pcs.stages.further.cycle import Cycle
from keras_pcs.stages.further.race import Race
from keras_pcs.study.study import Study
from tests import several, toys
from tests.several import TEST, VALIDATION, nll, words


@pytest.fixture(scope="module")
def taught():
    def student(race, so_far, left):
        return [] if so_far.cycles else race._student(so_far, left)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Race, "next_cycles", student)
        return several.search(several.seeds()).search(verbose=0)


def test_models_of_other_architectures_teach_the_first_without_a_budget(taught):
    (cycle,) = taught.to_dict()["budget"]["cycles"]
    assert (cycle["role"], cycle["teachers"] > 1) == ("student", True)
    student, own = taught.candidate("further training"), taught.candidate("your model")
    assert toys.true_nll(student) < toys.true_nll(own)
    shapes = [[w.shape for w in m.trainable_weights] for m in (student, several.seeds()[0])]
    assert shapes[0][:6] == shapes[1]
    assert "model[2] ('net')" in taught.summary()
    assert "No other can be averaged with the first" in words(taught)


def test_the_ensemble_is_that_of_calibrate_and_is_saved_whole(taught, tmp_path):
    expected = keras_pcs.calibrate(several.seeds(), VALIDATION).predict_on_batch(TEST[0])
    taught.save(tmp_path / "first")
    keras_pcs.load_result(tmp_path / "first").save(tmp_path / "second")
    loaded = keras_pcs.load_result(tmp_path / "second")
    model = loaded.candidate("ensemble")
    np.testing.assert_allclose(model.predict_on_batch(TEST[0]), expected, atol=1e-3)
    row = loaded.compare(TEST).rows["ensemble"]
    assert row["calibrated_nll"] == pytest.approx(nll(model), abs=1e-5)


def test_the_other_models_are_copied_one_at_a_time(monkeypatch):
    copies, alive, make = [], [], member_checks.WorkingModel

    def counted(*args, **options):
        gc.collect()
        alive.append(sum(copy() is not None for copy in copies))
        copies.append(weakref.ref(made := make(*args, **options)))
        return made

    monkeypatch.setattr(member_checks, "WorkingModel", counted)
    search = several.search(several.seeds())
    gc.collect()
    assert alive == [0, 0]
    assert [copy() for copy in copies] == [None, None]
    assert len(study_of(search).others.members) == 3


def test_other_models_make_another_journal():
    first, second, third = several.seeds()
    lists = [first], [first, second], [first, third]
    assert len({study_of(several.search(models)).identity.key for models in lists}) == 3


def test_stores_must_match_their_models(run):
    models = [several.seeds()[0], run.model]
    with pytest.raises(ValueError, match="`directory` lists 1 stores for 2 models"):
        several.search(models, [None])
    with pytest.raises(ValueError, match=r"Cannot use model\[1\].* is from another network"):
        several.search(several.seeds()[:2], [None, run.folder])
    stranger = several.fit(toys.network(norm=True, dropout=0.1, seed=5), epochs=3)
    with pytest.raises(ValueError, match=r"Cannot use model\[1\].* is the store of another run"):
        several.search([models[0], stranger], [None, run.folder])


def test_a_model_that_was_refitted_on_the_validation_data_is_refused():
    train = toys.problem(1500, 5)
    both = tuple(map(np.concatenate, zip(train, VALIDATION, strict=True)))
    first, refitted = (
        several.fit(toys.network(seed=seed), data, 15) for seed, data in enumerate([train, both])
    )
    with pytest.raises(ValueError, match=r"model\[1\].* as if it had been trained on them"):
        several.search([first, refitted], train_data=train)
    careful = several.fit(toys.network(seed=2), train, 2)
    assert len(study_of(several.search([first, careful], train_data=train)).others.members) == 2


def test_the_folds_student_is_calibrated_for_what_its_teachers_share():
    """All have the bias of class weights, and the first has another of its own."""
    x, y = toys.problem(1500, 3)
    masks = [np.arange(len(y)) % 2 == number for number in range(2)]
    models = [toys.oracle(), toys.oracle()]
    for model, quirk in zip(models, [1, -1], strict=True):
        model.get_layer("head").bias.assign([0, 1.5, quirk])
    search = several.search(
        models, train_data=(x, y), validation_data=[(x[m], y[m]) for m in masks]
    )
    pooled = out_of_fold(list(study_of(search).others.members.values()))
    fitted = fit_scaling(pooled, "temperature_and_bias")
    assert len(pooled) == 1500
    assert fitted.bias * fitted.temperature == pytest.approx([0, -1.5, 0], abs=0.3)


def folded(**options):
    models, folds, everything = several.folds()
    return several.search(models, **{"train_data": everything, "validation_data": folds} | options)


def test_folds_with_one_validation_set_are_refused():
    _, folds, _ = several.folds()
    rest = tuple(map(np.concatenate, zip(*folds[1:], strict=True)))
    with pytest.raises(ValueError, match=r"model\[1\].* as if it had been trained on them"):
        folded(train_data=rest, validation_data=folds[0])
    assert study_of(folded(train_data=rest)).identity.key == study_of(folded()).identity.key


def test_the_folds_student_is_never_scored_and_the_summary_says_so(tmp_path, monkeypatch):
    scored, score = [], Study.score

    def noted(study, candidate, *args, **options):
        scored.append(candidate.kind)
        return score(study, candidate, *args, **options)

    monkeypatch.setattr(Study, "score", noted)
    result = folded().search(verbose=0)
    told = result.to_dict()
    assert set(scored) == {"cool-down"}
    assert (told["result"], told["outcome"]) == ("student", "undecided")
    assert list(told["rows"]) == ["your model", "cool-down"]
    assert "Gain: it is not measured" in words(result)
    assert "with `result.compare`" in words(result)
    assert toys.true_nll(result.model) < toys.true_nll(result.candidate("your model"))

    result.save(tmp_path)
    loaded = keras_pcs.load_result(tmp_path)
    assert loaded.summary() == result.summary()
    loaded.save_report(tmp_path / "page.html")
    assert "Reliability" not in (tmp_path / "page.html").read_text()
    for own in (result, loaded):
        with pytest.raises(ValueError, match="trained some of the folds' models"):
            own.compare(several.folds()[1][1])
    rows = loaded.compare(TEST).rows
    assert rows["student"]["calibrated_nll"] == pytest.approx(nll(result.model), abs=1e-5)
    joined = keras_pcs.calibrate(*several.folds()[:2])
    assert rows["ensemble"]["calibrated_nll"] == pytest.approx(nll(joined), abs=1e-4)


def test_a_holdout_measures_the_student_and_the_ensemble():
    result = folded(holdout=TEST).search(verbose=0)
    rows = result.to_dict()["rows"]
    assert result.to_dict()["result"] == "student"
    for name in ("student", "ensemble"):
        assert rows[name]["calibrated_nll"] == pytest.approx(nll(result.candidate(name)), abs=1e-5)
    assert "not measured" not in words(result)


def test_a_student_whose_training_failed_is_not_returned(monkeypatch):
    wild = Cycle("student", 2, 0, teachers=(0, -1), rate=1e4)
    monkeypatch.setattr(Race, "_student", lambda *_: [wild])
    result = folded().search(verbose=0)
    assert result.to_dict()["result"] in ("your model", "cool-down")
    assert "but its training failed" in words(result)
    assert 'The gain of `result.candidate("ensemble")` is not measured' in words(result)
    assert isinstance(result.candidate("ensemble"), keras.Model)
