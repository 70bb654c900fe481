import io
import math
import re
import types

import pytest

from keras_pcs.search import progress
from keras_pcs.search.leaders import Leaders
from keras_pcs.search.progress import Reporter
from tests import toys


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def test_a_log_gets_one_line_for_each_stage_and_says_why_one_is_skipped(tmp_path, capsys):
    run = toys.train(toys.network(), tmp_path, toys.problem(60, 1), toys.problem(50, 2), epochs=3)
    search = run.search(None, fine_tune=None, holdout=None)
    capsys.readouterr()
    result = search.search(0)
    printed = capsys.readouterr()
    lines = printed.out.splitlines()
    assert not printed.err
    assert [line[:5] for line in lines] == [f"[{number}/7]" for number in range(1, 8)]
    assert re.search(
        r"plain average: NLL \d\.\d{4}, .* your model's \(00:\d\d, about \d\d:\d\d left\)", lines[2]
    )
    assert "greedy average: skipped, because with `holdout=None`" in lines[3]
    assert "best trial: skipped, because none was asked for" in lines[4]
    assert "blend: skipped, because it needs 64 validation samples" in lines[5]
    assert f"result: {result.to_dict()['result']}" in lines[6]
    search.search(0, verbose=0)
    assert capsys.readouterr() == ("", "")


def test_the_lines_have_the_summarys_names_and_figures(run, tmp_path, capsys, monkeypatch):
    toys.replan(monkeypatch, **{"cool-down": None})
    result = run.search(tmp_path, blend=False).search(3)
    printed, rows = capsys.readouterr().out, result.to_dict()["rows"]
    shown = dict(re.findall(r"\] ([\w ]+): NLL ([\d.]+\d)", printed))
    assert shown == {name: f"{row['calibrated_nll']:.4f}" for name, row in rows.items()}
    assert "best trial" in shown
    assert "] trials: 3 screened (" in printed


def test_a_slow_calibration_counts_once_for_each_stage_to_come_and_not_for_each_sample(clock):
    shown = Reporter({"first": 10, "skipped": 0, "second": 1000, "third": 1000}, math.inf, 0)
    with shown.stage("first"):
        clock.now = 0.1
        shown.advance(10)
        with shown.calibrating():
            clock.now += 20
    assert shown.left == pytest.approx(2 * (10 + 20))


def test_a_search_does_not_take_its_calibrations_for_the_pace_of_the_network(
    run, tmp_path, capsys, clock, monkeypatch
):
    def slow(self, record, calibrate=Leaders._calibrate):
        clock.now += 60
        return calibrate(self, record)

    monkeypatch.setattr(Leaders, "_calibrate", slow)
    run.search(tmp_path, fine_tune=None, blend=False).search(0)
    told = re.findall(r"about (\d\d):(\d\d) left", capsys.readouterr().out)
    first, *later = (60 * int(minutes) + int(seconds) for minutes, seconds in told)
    assert (clock.now, first) == (240, 180)  # Two more rows, and the verdict.
    assert later == sorted(later, reverse=True)


def test_the_time_left_covers_the_later_stages(clock):
    shown = Reporter({"first": 100, "second": 300}, math.inf, 0)
    with shown.stage("first"):
        clock.now = 5
        shown.advance(50)
        assert shown.left == 35
        clock.now = 20
        shown.advance(150)  # More than was expected.
        assert shown.left == 30


def test_trials_without_a_count_last_until_the_deadline(clock):
    shown = Reporter({"trial": math.inf, "blend": 100}, 60, 0)
    with shown.stage("trial"):
        clock.now = 10
        shown.advance(100)
        assert shown.left == 50 + 10


def test_a_terminal_also_gets_a_bar(clock, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("sys.stderr", terminal)
    shown = Reporter({"first": 100, "second": 300}, math.inf, 1)
    with shown.stage("first"):
        clock.now = 30
        shown.advance(100)
    shown.close()
    assert re.search(r"first:  25%.*about 01:30 left", terminal.getvalue())
