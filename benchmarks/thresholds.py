"""Whether `result.thresholds` keep the decisions on several labels as good as they were.

python -m benchmarks.thresholds   # Measures what is missing, then prints the table.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from sklearn.metrics import f1_score

import keras_pcs
from benchmarks.kind_tasks import trained
from benchmarks.quality import read

RESULTS = Path(__file__).parent / "results" / "thresholds.jsonl"
_COLUMNS = ("last epoch at 0.5", "result at 0.5", "result at `result.thresholds`")


def measure(seed: int, runs: Path) -> dict[str, Any]:
    """Returns macro F1 on the test data of the emotions task."""
    run = trained("emotions", seed, runs)
    with tempfile.TemporaryDirectory() as journal:
        result = keras_pcs.PredecessorCombinationSearch(
            run.model,
            run.store,
            train_data=run.train_data,
            validation_data=run.data.validation,
            journal_directory=journal,
            seed=seed,
        ).search(verbose=0)
    x, y = run.data.test
    own, stated = (model.predict_on_batch(x) for model in (run.model, result.model))
    decisions = own > 0.5, stated > 0.5, stated > result.thresholds
    scores = [f1_score(y, said, average="macro") for said in decisions]
    return {"winner": result.to_dict()["result"], "macro_f1": scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", nargs="+", type=int, default=(3, 4, 5))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    for seed in options.seeds:
        if seed not in [result["seed"] for result in read(options.results)]:
            line = json.dumps({"seed": seed} | measure(seed, options.runs))
            with options.results.open("a") as file:
                print(line, file=file)
    print(f"| seed | {' | '.join(_COLUMNS)} |\n{'|---' * 4}|")
    for result in read(options.results):
        print(f"| {result['seed']} | {' | '.join(f'{f1:.1%}' for f1 in result['macro_f1'])} |")


if __name__ == "__main__":
    main()
