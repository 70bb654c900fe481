import tracemalloc

import numpy as np
import pytest

from keras_pcs.calibration.calibrators import calibrator_for
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.comparison import compare_rows, to_state
from keras_pcs.scoring import nll, parked
from keras_pcs.scoring.parked import ParkedPredictions
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.storage.disk_array import DiskArray
from keras_pcs.study.objectives import read_objective
from tests import toys


@pytest.mark.parametrize(
    "rows", [np.s_[:], np.s_[3:7], np.s_[::-3], [9, 0, 9, -1], [], np.arange(10) % 3 > 0]
)
def test_a_disk_array_gives_the_rows_that_an_array_gives(rows):
    array = np.arange(30.0).reshape(10, 3)
    np.testing.assert_array_equal(DiskArray(np.split(array, [3, 7]))[rows], array[rows])


def rows_of(kind, count, n, k):
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=(n, k)) - 3 * (np.arange(k) < 5)
    labels = (truth + rng.gumbel(size=(n, k))).argmax(axis=1)
    for number in range(count):
        raw = kind(2 * truth + rng.normal(size=(n, k)) + rng.normal(size=k), labels, np.ones(n))
        yield Row(str(number), raw, calibrator_for("auto").cross_fit(raw)[1])


def compared(rows):
    lineup = Lineup(rows, rows[-1].name, "scaling")
    return to_state(compare_rows(lineup, read_objective(None), JudgingData("these", True)))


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
    monkeypatch.setattr(parked, "FEWEST_LOGITS", 1)
    found = run.search(tmp_path / "b").search(2, verbose=0)
    assert found.summary() == expected.summary()
    assert toys.same_weights(found.model.get_weights(), expected.model.get_weights())
    test = toys.problem(200, 7)
    assert found.compare(test, models={"new": run.model}).to_metrics()["num_samples"] == 200
