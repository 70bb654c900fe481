"""The paper's tables in Markdown, with its own figures beside ours."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from replication import published
from replication.records import Row
from replication.setups import Setup, budget, by, setups

_ERRORS = {"ece": "ECE", "mce": "MCE", "adaptive_ece": "adaptive", "classwise_ece": "classwise"}
_BASELINE_WON = "^ A free baseline beat every trial on the validation data, and this row is that."


def report(rows: Iterable[Row], good_nll: float | None = None) -> str:
    """Returns every table that the rows can fill, for each setup."""
    sections = []
    for setup in setups(rows):
        sections += [*_heading(setup), *_losses(setup), *_variants(setup), *_auroc(setup)]
        sections += _cost(setup, good_nll)
        if any(row.search and row.search["baseline_won"] for row in setup.rows):
            sections.append(_BASELINE_WON)
    return "\n\n".join(sections)


def good_threshold(rows: Sequence[Row], given: float | None) -> float:
    """Returns `given`, or the paper's if a trial meets it, or else that of the best fifth."""
    nlls = sorted(trial["nll"] for row in rows for trial in row.search["trials"])
    if given is not None:
        return given
    if not nlls or (rows[0].training["dataset"] == "cifar10" and nlls[0] <= published.GOOD_NLL):
        return published.GOOD_NLL
    return nlls[(len(nlls) - 1) // 5]


def _heading(setup: Setup) -> list[str]:
    training = setup.training
    text = (
        "{train_size:,} training, {validation_size:,} validation and {test_size:,} test images of "
        "{image_size} pixels a side; {epochs} epochs; {predecessors} predecessors".format(
            **training
        )
    )
    if setup.search[1:]:
        text += "; {} sampling; {} + {} trials".format(setup.sampling, *setup.search[1:])
    return [
        f"## {_plain(training['name'])}, {training['network']}",
        f"{text}. Test figures in %, before temperature (and after). Several seeds give their mean "
        "+- standard deviation.",
    ]


def _main_rows(setup: Setup) -> dict[str, list[Row]]:
    """Returns each loss alone, with the usual PCS, and with the default search."""

    def label(row: Row) -> str:
        loss = published.LOSSES[row.training["loss"]]
        return f"{loss} + {setup.label(row)}" if row.search else loss

    plain = ("last epoch", "default search")
    return by((row for row in setup.rows if row.method in plain or setup.usual(row)), label)


def _losses(setup: Setup) -> list[str]:
    source, eces = published.ece(setup.training["dataset"], setup.training["network"])
    lines = []
    for label, seeds in _main_rows(setup).items():
        row, method = seeds[0], seeds[0].training["loss"]
        if row.search:
            method = row.search["kind"] if method == "cross_entropy" else None
        theirs = "{:.2f} ({:.2f})".format(*eces[method]) if method in eces else ""
        errors = [_both(seeds, name) for name in _ERRORS]
        temperature = _mean([row.figures["temperature"] for row in seeds], 1)
        lines.append([*_start(label, seeds), *errors, temperature, theirs])
    headings = ["method", "seeds", "error", *_ERRORS.values(), "T", "paper's ECE"]
    return [f"### Losses\n\nThe paper's figures are for {source}.", _table(headings, lines)]


def _variants(setup: Setup) -> Iterator[str]:
    main = [row for seeds in _main_rows(setup).values() for row in seeds]
    for loss, name in published.LOSSES.items():
        rows = [row for row in setup.rows if row.training["loss"] == loss]
        alone = len(rows) == len(setup.rows)
        if not rows or not (
            alone or loss == "cross_entropy" or any(r.search and r not in main for r in rows)
        ):
            continue
        comparable = loss == "cross_entropy" and setup.training["dataset"] == "cifar10"
        lines = []
        for label, seeds in by(rows, setup.label).items():
            theirs = published.VARIANTS.get(label) if comparable else None
            cells = (
                ["{:.2f}".format(*theirs), "{1:.2f} ({2:.2f})".format(*theirs)] if theirs else []
            )
            lines.append([*_start(label, seeds), _both(seeds, "ece"), *cells])
        headings = ["method", "seeds", "error", "ECE"]
        yield f"### Early stopping and searches, with {name}"
        if comparable:
            yield "The paper's figures are for CIFAR-10, resnet50."
        yield _table(headings + ["paper's error", "paper's ECE"] * comparable, lines)


def _auroc(setup: Setup) -> list[str]:
    lines = []
    for label, rows in _main_rows(setup).items():
        for name in dict.fromkeys(name for row in rows for name in row.figures["before"]["auroc"]):
            seeds = [row for row in rows if name in row.figures["before"]["auroc"]]
            scores = [_both(seeds, "auroc", name, score) for score in ("entropy", "confidence")]
            lines.append([*_start(label, seeds)[:2], _plain(name), *scores])
    theirs = "; ".join(f"{name} {a} and {b}" for name, (a, b) in published.AUROC.items())
    caption = (
        "### Out-of-distribution AUROC\n\nHigher is better. "
        f"The paper's, on CIFAR-10 for PCS and for weight decay: {theirs}."
    )
    headings = ["method", "seeds", "against", "entropy", "confidence"]
    return [caption, _table(headings, lines)] if lines else []


def _cost(setup: Setup, good_nll: float | None) -> list[str]:
    searches = [row for row in setup.rows if setup.usual(row, but="budget")]
    if not searches:
        return []
    loss = searches[0].training["loss"]
    searches = [row for row in searches if row.training["loss"] == loss]
    threshold, lines = good_threshold(searches, good_nll), []
    for (warmup, steps), seeds in by(searches, budget).items():
        clocks = [row.search["seconds"] for row in seeds if row.search["seconds"]["wall"]]
        minutes = [_mean([clock[name] for clock in clocks], 1 / 60) for name in ("wall", "cpu")]
        good = [sum(t["nll"] <= threshold for t in row.search["trials"]) for row in seeds]
        lines.append([str(warmup), str(steps), str(len(seeds)), *minutes, _mean(good, 1, 1)])
    theirs = "; ".join(f"{s}: {hours} h and {n}" for s, (hours, n) in published.COST.items())
    caption = (
        f"### Cost, with {published.LOSSES[loss]}\n\nA good combination has a validation NLL of at "
        f"most {threshold:.3g}. The paper's time on one V100 and count, by warm-up: {theirs}."
    )
    headings = ["warm-up", "steps", "seeds", "minutes", "CPU minutes", "good combinations"]
    return [caption, _table(headings, lines)]


def _start(label: str, seeds: Sequence[Row]) -> list[str]:
    mark = " ^" * any(row.search and row.search["baseline_won"] for row in seeds)
    return [label + mark, str(len(seeds)), _mean([row.figures["error"] for row in seeds])]


def _both(seeds: Sequence[Row], *keys: str) -> str:
    cells = []
    for moment in ("before", "after"):
        values = [row.figures[moment] for row in seeds]
        for key in keys:
            values = [value[key] for value in values]
        cells.append(_mean(values))
    return "{} ({})".format(*cells)


def _mean(values: Sequence[float], unit: float = 100, digits: int = 2) -> str:
    if not values:
        return "unknown"
    text = f"{unit * statistics.fmean(values):.{digits}f}"
    return f"{text} +- {unit * statistics.stdev(values):.{digits}f}" if values[1:] else text


def _plain(name: str) -> str:
    """Keeps a user's name from being read as Markdown."""
    return re.sub(r"([\\`*_\[\]<>|#&$~])", r"\\\1", " ".join(name.split()))


def _table(headings: list[str], lines: list[list[str]]) -> str:
    lines = [headings, *(line + [""] * (len(headings) - len(line)) for line in lines)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
