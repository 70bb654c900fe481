"""Whether `result.thresholds` keep the decisions on several labels as good as they were."""

from typing import Any

from sklearn.metrics import f1_score

from benchmarks.options import Options
from benchmarks.records import Case, Record
from benchmarks.tables import table
from benchmarks.tasks.run import trained, verdict


def cases(options: Options) -> list[Case]:
    return options.grid()


def measure(options: Options, seed: int) -> dict[str, Any]:
    run = trained(options, "toy-labels" if options.rehearse else "emotions", seed)
    result, (x, y) = run.search(), run.data.test
    own, stated = (model.predict_on_batch(x) for model in (run.model, result.model))
    decisions = own > 0.5, stated > 0.5, stated > result.thresholds
    scores = [f1_score(y, said, average="macro") for said in decisions]
    return {"winner": verdict(result)["winner"], "macro_f1": scores}


def tables(records: list[Record]) -> list[str]:
    heading = ["seed", "last epoch at 0.5", "result at 0.5", "result at `result.thresholds`"]
    return [table(heading, ([r["seed"], *(f"{f1:.1%}" for f1 in r["macro_f1"])] for r in records))]
