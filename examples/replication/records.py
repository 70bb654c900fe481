"""A run's JSON files, and the rows of figures in them."""

import dataclasses
import json
from pathlib import Path
from typing import Any

SEARCHES = {
    "pcs": "PCS, lambda {weight:g}",
    "random": "random search",
    "loss": "search on loss",
    "default": "default search",
}


@dataclasses.dataclass(frozen=True)
class Row:
    """One model's test figures.

    Attributes:
        training: The contents of the run's `settings.json`.
        method: "last epoch", "early stopping on ...", or the name of a search.
        figures: As `scoring.Scorer` returns them.
        search: The contents of the search's file, if a search made the model.
    """

    training: dict[str, Any]
    method: str
    figures: dict[str, Any]
    search: dict[str, Any] | None = None


def write(path: Path, contents: dict[str, Any]) -> None:
    """Writes a file whole or not at all."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(contents, indent=1), encoding="utf-8")
    partial.replace(path)


def read(path: Path) -> dict[str, Any]:
    """Returns a file's contents, or nothing if it is not there yet."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise SystemExit(f"{path} is damaged ({error}). Delete it, and repeat its run.") from None


def rows(folder: Path) -> list[Row]:
    """Returns the rows that one run has finished."""
    training = read(folder / "settings.json")
    trained = read(folder / "trained.json").get("rows", {})
    searches = [read(path) for path in sorted(folder.glob("search-*.json"))]
    return [Row(training, method, figures) for method, figures in trained.items()] + [
        Row(training, SEARCHES[s["kind"]].format(**s), s["figures"], s) for s in searches
    ]
