"""How well the search picks its result from few validation samples.

Regret is the result's test NLL above that of the summary's best row.
"""

from typing import Any

import numpy as np

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import registry
from benchmarks.tasks.run import trained, verdict

_SIZES = (300, 500, 1000)  # Of the validation data. The seeds take them in turn.


def cases(options: Options) -> list[Case]:
    return options.grid(range(3, 9), task=["toy"] if options.rehearse else registry.QUICK)


def measure(options: Options, task: str, seed: int) -> dict[str, Any]:
    """Returns the test NLL of each row of a default search, and which of them was returned."""
    run, size = trained(options, task, seed), _SIZES[seed % len(_SIZES)]
    result = run.search(validation_data=tuple(part[:size] for part in run.data.validation))
    told, (x, y) = result.to_dict(), run.data.test
    nlls = {
        row: keras_pcs.metrics.negative_log_likelihood(y, result.candidate(row).predict_on_batch(x))
        for row in told["rows"]
    }
    return {"samples": told["num_samples"], **verdict(result), "nll": nlls}


def tables(records: list[Record]) -> list[str]:
    def line(name: str, runs: list[Record]) -> list[Any]:
        got = np.array([run["nll"][run["winner"]] for run in runs])
        regret = got / [min(run["nll"].values()) for run in runs] - 1
        change = got / [run["nll"]["your model"] for run in runs] - 1
        regrets = f"{regret.mean():.2%}", f"{regret.max():.2%}"
        return [name, len(runs), *regrets, f"{change.mean():+.2%}", f"{change.max():+.2%}"]

    heading = ["task", "runs", "regret: mean", "worst", "NLL against `calibrate`: mean", "worst"]
    groups = grouped(records, "task") | {"all": records}
    return [table(heading, (line(*group) for group in groups.items()))]
