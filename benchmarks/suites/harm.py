"""The default search where it can only lose, since the network is as good as it can be.

The data are simulated, so the true NLL is known. Some cases repeat each validation sample with its
label, as several scans of one patient would.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import simulated
from benchmarks.tasks.run import trained, verdict

_FIRST_SEED = 8


class _Validation(NamedTuple):
    """Validation data of `units` samples, each seen `copies` times with this much noise."""

    units: int
    copies: int = 1
    noise: float = 0
    told: bool = False  # Whether the search is given `groups`.
    seeds: int = 5
    passed: int | None = None  # How many training samples the search is given.


_CASES = {
    "1,000 independent samples": _Validation(1000, seeds=20),
    "the same, with so few training samples that the blend runs": _Validation(
        1000, seeds=20, passed=8000
    ),
    "200 samples, 10 near copies of each": _Validation(200, 10, 0.05),
    "400 samples, 5 exact copies of each": _Validation(400, 5),
    "500 samples, 4 loose copies of each": _Validation(500, 4, 0.3),
    "the same, with `groups`": _Validation(500, 4, 0.3, told=True),
}
_REHEARSED = {"50 samples, 2 loose copies of each": _Validation(50, 2, 0.3, told=True)}


def cases(options: Options) -> list[Case]:
    return [
        case
        for name, kind in (_REHEARSED if options.rehearse else _CASES).items()
        for case in options.grid(range(_FIRST_SEED, _FIRST_SEED + kind.seeds), case=[name])
    ]


def measure(options: Options, case: str, seed: int) -> dict[str, Any]:
    """Returns the true NLL of the search's result and of `calibrate`'s, and what was claimed."""
    run = trained(options, "toy" if options.rehearse else "unbeatable", 0)
    kind, rng = (_CASES | _REHEARSED)[case], np.random.default_rng([seed, 1])
    x, y = simulated.bent(kind.units, rng)
    ids = rng.permutation(kind.units * kind.copies) % kind.units
    validation = x[ids] + rng.normal(0, kind.noise, x[ids].shape).astype("float32"), y[ids]
    result = run.search(
        train_data=tuple(part[: kind.passed] for part in run.data.train),
        validation_data=validation,
        groups=ids if kind.told else None,
        seed=seed,
    )
    truth = simulated.bent_truth(fresh := run.data.test[0])
    models = {"result": result.model, "calibrate": keras_pcs.calibrate(run.model, validation)}
    return verdict(result) | {
        name: float(-special.xlogy(truth, model.predict_on_batch(fresh)).sum(axis=1).mean())
        for name, model in models.items()
    }


def tables(records: list[Record]) -> list[str]:
    def line(name: str, runs: list[Record]) -> list[Any]:
        change = [run["result"] / run["calibrate"] - 1 for run in runs]
        kept = sum(run["winner"] == "your model" for run in runs)
        claimed = sum(run["outcome"] == "better" for run in runs)
        return [name, len(runs), f"{np.mean(change):+.3%}", f"{max(change):+.2%}", kept, claimed]

    heading = [
        "validation data",
        "seeds",
        "true NLL against `calibrate`: mean",
        "worst",
        "your model came back",
        "a gain was claimed",
    ]
    return [table(heading, (line(*group) for group in grouped(records, "case").items()))]
