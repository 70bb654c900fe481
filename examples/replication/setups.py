"""Sorting finished rows into those that can be compared, and those that only repeat a seed."""

import collections
from collections.abc import Callable, Hashable, Iterable

from replication import published
from replication.records import SEARCHES, Row

_VARIED = ("loss", "sampling", "seed")


class Setup:
    """The rows of one network on one set of data with one length of training.

    Attributes:
        rows: In the order of the paper's tables.
        training: The settings that they share.
        sampling: The way of sampling that most PCS runs used.
        search: The λ and budgets that most of those used. Other rows are variants of these two.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = sorted(rows, key=_order)
        self.training = self.rows[0].training
        searched = [row for row in self.rows if row.search and row.search["kind"] == "pcs"]
        samplings = collections.Counter(row.training["sampling"] for row in searched or self.rows)
        # The paper's values break a tie. No score has a say.
        self.sampling = max(samplings, key=lambda name: (samplings[name], name == "random"))
        searches = collections.Counter(
            (row.search["weight"], *budget(row))
            for row in searched
            if row.training["sampling"] == self.sampling
        )
        self.search = max(
            searches, key=lambda s: (searches[s], s[0] == 25, s[1] == s[2]), default=(None,)
        )

    def usual(self, row: Row, *, but: str = "") -> bool:
        """Tells whether a row is PCS as most runs did it, but for its "sampling" or "budget"."""
        return (
            bool(row.search and row.search["kind"] == "pcs")
            and row.search["weight"] == self.search[0]
            and (but == "sampling" or row.training["sampling"] == self.sampling)
            and (but == "budget" or budget(row) == self.search[1:])
        )

    def label(self, row: Row) -> str:
        """Names a row's method, with what sets it apart from the usual search."""
        notes = [row.method]
        if row.search and row.search["kind"] == "random" and row.search["weight"] != self.search[0]:
            notes.append(f"lambda {row.search['weight']:g}")
        if budget(row) not in ((), self.search[1:]):
            notes.append("{} + {} trials".format(*budget(row)))
        if row.search and row.training["sampling"] != self.sampling:
            notes.append(f"{row.training['sampling']} sampling")
        return ", ".join(notes)


def setups(rows: Iterable[Row]) -> list[Setup]:
    """Returns the setups that the rows belong to."""
    groups = collections.defaultdict(list)
    for row in rows:
        groups[tuple(item for item in row.training.items() if item[0] not in _VARIED)].append(row)
    return [Setup(group) for group in groups.values()]


def by(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Hashable, list[Row]]:
    """Groups rows, with each seed once: sampling does not change what a seed trains."""
    groups = collections.defaultdict(dict)
    for row in rows:
        groups[key(row)].setdefault(row.training["seed"], row)
    return {name: list(seeds.values()) for name, seeds in groups.items()}


def budget(row: Row) -> tuple[int, ...]:
    """Returns the numbers of random and of guided trials, where flags set them."""
    return tuple(row.search[name] for name in ("warmup", "steps") if name in (row.search or {}))


def _order(row: Row) -> tuple:
    loss, sampling = list(published.LOSSES).index(row.training["loss"]), row.training["sampling"]
    kind = list(SEARCHES).index(row.search["kind"]) if row.search else -1
    return (
        loss,
        kind,
        sampling != "random",
        sampling,
        budget(row),
        (row.search or {}).get("weight") or 0,
    )
