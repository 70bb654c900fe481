import json
import tracemalloc

import numpy as np
import pytest

import keras_pcs
from keras_pcs.calibration.calibrators import calibrator_for
from keras_pcs.calibration.fit import classwise, temperature
from keras_pcs.calibration.maps import rescale
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.comparison import compare_rows, to_state
from keras_pcs.scoring import nll, parked, scores
from keras_pcs.scoring.parked import ParkedPredictions
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.search import leaders
from keras_pcs.storage.disk_array import DiskArray
from keras_pcs.study.objectives import read_objective
from tests import toys


@pytest.mark.parametrize(
    "rows", [np.s_[:], np.s_[3:7], np.s_[::-3], [9, 0, 9, -1], [], np.arange(10) % 3 > 0]
)
def test_a_disk_array_gives_the_rows_that_an_array_gives(rows):
    array = np.arange(30.0).reshape(10, 3)
    array[8] = 0.1, 1e300, np.nan  # Single precision would change these.
    stored = DiskArray(np.split(array, [3, 7]))
    np.testing.assert_array_equal(stored[rows], array[rows], strict=True)
    p = ParkedPredictions(stored, np.zeros(10, int), np.ones(10))
    summed = p.mapped(lambda a, b: a.logits + 2 * b.logits, p)
    np.testing.assert_array_equal(summed.stored[rows], (array + 2 * array)[rows], strict=True)


def test_one_reading_gives_each_rows_figures():
    logits = np.array([[0, 1, 1], [900, 0, -1e30], [0, -np.inf, 1], [np.nan, 0, 1], [np.inf, 0, 1]])
    found, expected = (
        kind(logits, np.array([2, 1, 0, 0, 0]), np.ones(5))
        for kind in (ParkedPredictions, Predictions)
    )
    assert found.finite.tolist() == [True, True, False, False, False]
    np.testing.assert_array_equal(found.predicted, expected.predicted)
    np.testing.assert_allclose(found.by_row[:2], expected.take(np.s_[:2]).by_row)


def rows_of(kind, count, n, k):
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=(n, k)) - 3 * (np.arange(k) < 5)
    labels = (truth + rng.gumbel(size=(n, k))).argmax(axis=1)
    for number in range(count):
        raw = kind(2 * truth + rng.normal(size=(n, k)) + rng.normal(size=k), labels, np.ones(n))
        yield Row(str(number), raw, calibrator_for("auto").cross_fit(raw)[1])


def compared(rows):
    lineup = Lineup(rows, rows[-1].name, "scaling")
    state = to_state(compare_rows(lineup, read_objective(None), JudgingData("these", True)))
    return json.loads(json.dumps(state), parse_float=lambda text: round(float(text), 7))


def test_a_comparison_is_the_same_and_keeps_no_logits_in_memory(monkeypatch):
    monkeypatch.setattr(nll, "_CELLS_AT_ONCE", 2**14)
    monkeypatch.setattr(parked, "_LOGITS_OF_A_PASS", 2**16)
    n, k = 1200, 200
    expected = compared(list(rows_of(Predictions, 2, n, k)))
    tracemalloc.start()
    try:
        found = compared(rows := list(rows_of(ParkedPredictions, 2, n, k)))
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert found == expected
    assert kept < 8 * n * k < sum(row.raw.logits.nbytes for row in rows)


def test_a_search_returns_the_same_model(run, tmp_path, monkeypatch):
    toys.replan(monkeypatch, blend=None)
    expected = run.search(tmp_path / "a").search(2, verbose=0)
    monkeypatch.setattr(nll, "HUGE_LOGITS", 1)
    found = run.search(tmp_path / "b").search(2, verbose=0)
    assert found.summary() == expected.summary()
    assert toys.same_weights(found.model.get_weights(), expected.model.get_weights())
    test = toys.problem(200, 7)
    assert found.compare(test, models={"new": run.model}).to_metrics()["num_samples"] == 200


def test_the_quicker_fits_of_many_logits_lose_next_to_nothing(monkeypatch):
    (raw,) = (row.raw for row in rows_of(Predictions, 1, 3000, 200))

    def nlls():
        fits = (calibrator_for(method).fit(raw) for method in ("auto", "temperature_and_bias"))
        return [scores.nll(rescale(raw, fitted)) for fitted in fits]

    exact = nlls()
    for module in (classwise, temperature):
        monkeypatch.setattr(module, "HUGE_LOGITS", 1)
    assert exact != nlls() == pytest.approx(exact, rel=2e-4)


def test_only_a_row_that_has_clearly_lost_goes_without_the_full_calibration(tmp_path, monkeypatch):
    model, rng = toys.oracle(), np.random.default_rng(0)
    *body, kernel, _ = model.get_weights()
    store = keras_pcs.PredecessorStore(tmp_path)
    for epoch, noise in enumerate([3, 3, 3, 0], 1):
        model.set_weights([*body, kernel + noise * rng.normal(size=kernel.shape), np.eye(3)[0]])
        store.add(model, epoch)
    run = toys.Run(model, tmp_path, toys.problem(200, 1), toys.problem(1000, 2))
    monkeypatch.setattr(leaders, "HUGE_LOGITS", 1)
    result = run.search(tmp_path / "journal", fine_tune=None, blend=False).search(0, verbose=0)
    assert 'may look worse: "plain average".' in " ".join(result.summary().split())
    assert result.calibration.bias is not None
