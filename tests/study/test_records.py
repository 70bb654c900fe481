"""A record's line in a journal."""

import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest

from keras_pcs.calibration.maps import Calibration
from keras_pcs.study.records import Figures, Record, Trial, decode_line, encode_line

JOURNALS = Path(__file__).parents[1] / "search"
TRIAL = Trial({"body": 2, "head": 2.5}, 0.5, 0.1, 0.2, 0.6, Figures(0.1, 0.05, 0.5))
RECORD = Record("trial", TRIAL, (0.5,), Calibration(2, np.array([0, 1])), stamp={"version": 1})
# As release 54366dc writes a trial that diverged.
FAILED = (
    '{"kind": "trial", "trial": {"combination": {"body": 1}, "score": Infinity, "error": NaN, '
    '"ece": NaN, "nll": NaN, "calibrated": [NaN, NaN, NaN], "screened": true}, "terms": null, '
    '"temperature": 1.0, "bias": null, "tried": 1, "mix": null, "stamp": {"version": 1}}'
)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mix": {"body": {1: 0.25, 2.5: 0.5, (1, 2): 0.25}, "head": (2, 0.5)}},
        {"tried": np.int64(3), "terms": (np.float64(0.5), np.float32(0.25))},
        {"calibration": Calibration(by_label=np.array([[1, 0], [2, 1]]))},
        {"calibration": Calibration(outputs=(Calibration(2), Calibration(3)))},
    ],
)
def test_a_record_comes_back_as_it_was(changes):
    record = dataclasses.replace(RECORD, **changes)
    restored = decode_line(encode_line(record))
    assert restored == record
    assert repr(restored.trial.combination) == "{'body': 2, 'head': 2.5}"


def test_only_another_runs_predecessor_is_written_with_its_run():
    record = dataclasses.replace(RECORD, mix={"body": (0, 3), "head": {(0, 1): 0.5, (1, 2): 0.5}})
    mix = json.loads(encode_line(record))["mix"]
    assert mix == {"body": 3, "head": [[1, 0.5], [{"run": 1, "epoch": 2}, 0.5]]}


def test_a_failed_trial_keeps_its_infinity_and_nan():
    record = decode_line(FAILED)
    assert record.trial.failed
    assert math.isnan(record.trial.calibrated.nll)
    assert encode_line(record) == FAILED


def test_the_lines_of_a_release_are_written_again_as_they_were():
    lines = next(JOURNALS.glob("journal_v2/*/records.jsonl")).read_text().splitlines()
    assert len(lines) > 10
    assert [encode_line(decode_line(line)) for line in lines] == lines


@pytest.mark.parametrize(
    "text",
    ["", "[]", FAILED.replace("Infinity", '"low"'), FAILED.replace('"body": 1', '"body": {}')],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"Expect|missing"):
        decode_line(text)
