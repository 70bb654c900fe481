"""What has been measured: a file for each suite, with a line of JSON for each record."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Case = dict[str, Any]  # What to measure, such as a task and a seed.
Record = dict[str, Any]  # A case and its figures. With `"done": False`, the case needs more steps.

PUBLISHED = Path(__file__).parent / "results"


def read(path: Path) -> list[Record]:
    """Returns a file's records."""
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [json.loads(line) for line in lines]


def append(path: Path, record: Record) -> None:
    """Adds a record to a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


def of_cases(records: list[Record], cases: Iterable[Case]) -> list[Record]:
    """Returns the records of these cases, in the cases' order."""
    return [record for case in cases for record in records if case.items() <= record.items()]


def is_done(records: list[Record], case: Case) -> bool:
    """Tells whether a case needs no more measuring."""
    return any(record.get("done", True) for record in of_cases(records, [case]))


def grouped(records: Iterable[Record], field: str) -> dict[Any, list[Record]]:
    """Returns the records by their value of a field."""
    groups: dict[Any, list[Record]] = {}
    for record in records:
        groups.setdefault(record[field], []).append(record)
    return groups
