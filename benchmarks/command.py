"""Measures what a suite's records lack, and prints its tables. The same command resumes."""

import argparse
import importlib
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from benchmarks import records
from benchmarks.options import Options
from benchmarks.records import Case
from benchmarks.suites import SUITES
from benchmarks.tables import table

UNFINISHED = 3  # The exit status of `--one-step` while more is to be measured.


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    parser = _parser()
    given = parser.parse_args(arguments)
    if given.suite is None:
        print(table(["suite", "measures"], SUITES.items()))
        return 0
    # Only this suite is imported, so that none needs another's packages.
    suite = importlib.import_module(f"benchmarks.suites.{given.suite.replace('-', '_')}")
    runs = given.runs / "rehearsal" if given.rehearse else given.runs
    folder = given.results or (runs if given.rehearse else records.PUBLISHED)
    options = Options(folder / f"{given.suite}.jsonl", runs, given.seeds, given.rehearse)

    cases = suite.cases(options)
    if not (chosen := [case for case in cases if _is_chosen(case, given.only)]):
        known = dict.fromkeys(pair for case in cases for pair in _pairs(case))
        parser.error(f"--only matches no case. This suite has: {'; '.join(known)}")
    if not given.tables and not _measure(suite, options, chosen, given.one_step):
        return UNFINISHED
    found = records.of_cases(records.read(options.results), cases)
    print(*suite.tables(found) if found else [f"{options.results} has no records."], sep="\n\n")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, help="without one, the suites are listed")
    add("--tables", action="store_true", help="print the tables, and measure nothing")
    add("--only", nargs="+", default=[], metavar="FIELD=VALUE", help="such as task=resnet")
    add("--seeds", nargs="+", type=int, help="in place of the reported ones; tune from 100 up")
    add("--rehearse", action="store_true", help="at a tiny size, on simulated data")
    add("--one-step", action="store_true", help=f"end with status {UNFINISHED} after one record")
    add("--runs", type=Path, default=Path("runs"), help="the folder that keeps trained runs")
    add("--results", type=Path, help="a folder of records, in place of benchmarks/results")
    return parser


def _pairs(case: Case) -> list[str]:
    return [f"{field}={value}" for field, value in case.items()]


def _is_chosen(case: Case, only: list[str]) -> bool:
    """Tells whether the case has one of the given values for each field that is named."""
    matched = {pair.partition("=")[0] for pair in only if pair in _pairs(case)}
    return matched == {pair.partition("=")[0] for pair in only}


def _measure(suite: ModuleType, options: Options, cases: list[Case], one_step: bool) -> bool:
    """Appends records until every case is done, and tells whether it got that far."""
    import keras

    known, may_start = records.read(options.results), True
    for case in cases:
        while not records.is_done(known, case):
            if not may_start:
                return False
            print("Measuring", *_pairs(case), flush=True)
            records.append(options.results, case | suite.measure(options, **case))
            known, may_start = records.read(options.results), not one_step
            if not options.rehearse:  # Toys hold no memory that is worth the time.
                keras.backend.clear_session()
    return True
