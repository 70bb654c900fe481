import re

import numpy as np
import pytest

from keras_pcs.report.comparison import from_state, to_state


def test_the_figures_are_those_of_the_model_that_is_shipped(make_rows, compare):
    comparison = compare(make_rows({"own": 1, "blend": 0}, k=2))
    flat, (own, row) = comparison.to_metrics(), comparison.rows.values()
    for name in ("error", "nll", "brier", "ece", "classwise_ece"):
        assert flat[name] == row[f"calibrated_{name}"]
    assert (flat["baseline_nll"], flat["original_nll"]) == (own["calibrated_nll"], own["nll"])
    assert flat["gain"] == pytest.approx(1 - flat["nll"] / flat["baseline_nll"])
    assert 0 < flat["gain_low"] < flat["gain"] < flat["gain_high"]
    assert comparison.to_metrics("test_") == {f"test_{k}": value for k, value in flat.items()}
    assert {type(value) for value in flat.values()} == {float}
    assert compare(make_rows({"own": 1, "blend": 0}), result=0).to_metrics()["gain"] == 0


def test_names_are_identifiers_and_values_are_finite(make_rows, compare):
    state = to_state(compare(make_rows({"own": 1, "blend": 0}, n=3, k=2, prior=np.array([50, 0]))))
    outputs = ["größe", "gr??e", "1st (a)", "x" * 300]
    state["rows"][1]["figures"] |= {f"{name}/nll": n for n, name in enumerate(outputs, 7)}
    flat = from_state(state).to_metrics()
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,249}", name) for name in flat)
    assert [value for value in flat.values() if value >= 7] == [7, 8, 9, 10]
    assert not {"auroc", "gain_low"} & flat.keys()
    with pytest.raises(ValueError, match="`prefix` must be"):
        from_state(state).to_metrics("test set")
