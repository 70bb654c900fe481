"""Each suite, rehearsed through the command, and its published records beside the manual."""

import sys
from pathlib import Path

import pytest

from benchmarks import records, suites
from benchmarks.command import main
from benchmarks.suites import SUITES
from tests.manual import TEXTS

_NEED_LINUX = {"pixels", "scale", "gpu"}
_PUBLISHED = sorted(path.stem for path in records.PUBLISHED.glob("*.jsonl"))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The suites share their trained toys."""
    return tmp_path_factory.mktemp("runs")


@pytest.mark.parametrize("suite", SUITES)
def test_a_suite_measures_resumes_and_prints_its_tables(suite, runs, capsys):
    if suite in _NEED_LINUX and sys.platform != "linux":
        pytest.skip("needs /proc or GNU's `timeout`")
    command, path = [suite, "--rehearse", "--runs", str(runs)], runs / f"rehearsal/{suite}.jsonl"
    assert main(command) == 0
    first, written = capsys.readouterr().out, records.read(path)
    assert len(written) == first.count("Measuring") > 0

    assert main(command) == 0
    second = capsys.readouterr().out
    assert records.read(path) == written
    assert "Measuring" not in second
    assert first.endswith(second)
    for table in second.strip().split("\n\n"):
        heading, _, *lines = table.splitlines()
        assert lines
        assert {line.count("|") for line in lines} == {heading.count("|")}
        assert not {"nan", "inf"} & set(table.replace("+", " ").replace("%", " ").split())
    if suite == "cost":  # It reads the stages' names from the progress lines.
        assert {"cool-down", "blend", "trial", "finalist"} < written[0]["seconds"].keys()


@pytest.mark.parametrize("suite", _PUBLISHED)
def test_the_manual_has_the_tables_of_the_published_records(suite, capsys):
    manual = TEXTS["benchmarks.md"] + TEXTS["benchmarks-tables.md"]
    assert main([suite, "--tables"]) == 0
    for table in capsys.readouterr().out.strip().split("\n\n"):
        assert f"\n\n{table}\n" in manual, f"Paste `python -m benchmarks {suite} --tables`."


def test_every_suite_is_listed_and_has_its_command_in_the_manual():
    modules = {path.stem for path in Path(suites.__file__).parent.glob("[a-z]*.py")}
    assert modules == {name.replace("-", "_") for name in SUITES}
    words = TEXTS["benchmarks-method.md"].split("python -m benchmarks ")
    assert {rest.split()[0] for rest in words[1:]} >= SUITES.keys()
