"""What the command does for every suite, shown on the cheapest."""

import pytest

from benchmarks import records
from benchmarks.command import UNFINISHED, main
from benchmarks.suites import SUITES


def calibration(folder, *options):
    """Returns the exit status, and the size and the seed of each record."""
    status = main(["calibration", "--rehearse", "--results", str(folder), *options])
    return status, [(r["size"], r["seed"]) for r in records.read(folder / "calibration.jsonl")]


def test_without_a_suite_it_lists_them(capsys):
    assert main([]) == 0
    lines = capsys.readouterr().out.splitlines()[2:]
    assert [line.split()[1] for line in lines] == list(SUITES)


def test_one_step_ends_after_a_record_and_says_whether_more_remain(tmp_path):
    assert calibration(tmp_path, "--one-step") == (UNFINISHED, [(500, 3)])
    assert calibration(tmp_path, "--one-step") == (0, [(500, 3), (3500, 3)])


def test_only_takes_any_value_of_each_field(tmp_path):
    options = ["--seeds", "1", "2", "3", "--only", "size=500", "seed=1", "seed=3"]
    assert calibration(tmp_path, *options) == (0, [(500, 1), (500, 3)])


def test_a_choice_that_matches_nothing_is_refused_with_what_would(tmp_path, capsys):
    with pytest.raises(SystemExit):
        calibration(tmp_path, "--only", "size=7")
    assert "size=3500" in capsys.readouterr().err


def test_tables_measure_nothing_and_leave_out_other_seeds(tmp_path, capsys):
    calibration(tmp_path, "--seeds", "100")
    assert calibration(tmp_path, "--tables") == (0, [(500, 100), (3500, 100)])
    assert capsys.readouterr().out.endswith("has no records.\n")


def test_a_case_is_done_only_with_its_last_step():
    steps = [{"step": "train", "done": False}, {"step": "train", "epochs": 4}]
    assert not records.is_done(steps[:1], {"step": "train"})
    assert records.is_done(steps, {"step": "train"})
