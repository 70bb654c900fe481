"""What follows a search: prediction sets through MAPIE, and a move to another prevalence.

python -m benchmarks.decisions   # Measures what is missing, then prints the tables.
"""

import argparse
import collections
import csv
import dataclasses
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers
from mapie.classification import SplitConformalClassifier

import keras_pcs
from benchmarks import full_datasets, tasks
from benchmarks.datasets import FIRST_TUNING_SEED, Pair, Splits
from benchmarks.quality import read

RESULTS = Path(__file__).parent / "results" / "decisions.jsonl"
LEVEL, OLD, NEW = 0.9, 0.1, 0.4
_WORDS, _TOKENS, _INTENTS = 2000, 32, 77


def banking77(seed: int) -> Splits:
    """PolyAI's Banking77, from `train.csv` and `test.csv` in `$BANKING77_DIR`."""
    if "BANKING77_DIR" not in os.environ:
        raise SystemExit("Set BANKING77_DIR to a folder with train.csv and test.csv.")

    def requests(name: str) -> list[tuple[tuple[str, ...], str]]:
        with Path(os.environ["BANKING77_DIR"], name).open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))[1:]
        return [(tuple(re.findall(r"\w+", text.lower())), intent) for text, intent in rows]

    distinct = list(dict(requests("train.csv")).items())
    pool = [distinct[row] for row in np.random.default_rng(seed).permutation(len(distinct))]
    validation, train = pool[:2000], pool[2000:]
    if seed >= FIRST_TUNING_SEED:
        test, train = train[:1500], train[1500:]
    else:
        test = requests("test.csv")
    common = collections.Counter(word for words, _ in train for word in words)
    codes = {word: code for code, (word, _) in enumerate(common.most_common(_WORDS - 2), 2)}
    intents = sorted({intent for _, intent in pool}, key=str.lower)

    def encode(part: list[tuple[tuple[str, ...], str]]) -> Pair:
        rows = [[codes.get(word, 1) for word in words] for words, _ in part]
        x = keras.utils.pad_sequences(rows, _TOKENS, padding="post", truncating="post")
        return x, np.array([intents.index(intent) for _, intent in part])

    return Splits(*map(encode, (train, validation, test)))


def bag_of_words() -> keras.Model:
    """A maximum over word embeddings, and one dense layer."""
    pooled = [layers.Embedding(_WORDS, 128), layers.GlobalMaxPooling1D(), layers.Dropout(0.2)]
    head = layers.Dense(_INTENTS, "softmax")
    return keras.Sequential([keras.Input((_TOKENS,), dtype="int32"), *pooled, head])


def thinned(data: Pair, marked: np.ndarray, share: float, seed: int) -> Pair:
    """Drops random samples of one kind, until the marked classes have this share."""
    inside = np.isin(data[1], marked)
    total = min(inside.sum() / share, (~inside).sum() / (1 - share))
    order = np.random.default_rng(seed).permutation(len(inside))
    kinds = [(inside, share), (~inside, 1 - share)]
    rows = np.sort(np.hstack([order[kind[order]][: round(total * part)] for kind, part in kinds]))
    return data[0][rows], data[1][rows]


def rarely_late(seed: int) -> Splits:
    """The flights, with so few late ones to train and validate on that they are a tenth."""
    data = full_datasets.flights(seed)
    train, validation = (thinned(part, [1], OLD, 0) for part in (data.train, data.validation))
    return Splits(train, validation, data.test)


def sets(model: keras.Model, run: tasks.Run) -> dict[str, float]:
    """A third of the test samples set MAPIE's threshold, and the others are scored."""
    x, y = run.data.test
    spare, scored = np.split(np.random.default_rng(run.seed).permutation(len(y)), [len(y) // 3])
    conformal = SplitConformalClassifier(keras_pcs.as_sklearn(model), LEVEL, prefit=True)
    members = conformal.conformalize(x[spare], y[spare]).predict_set(x[scored])[1][:, :, 0]
    return {
        "coverage": members[np.arange(len(scored)), y[scored]].mean(),
        "margin": 1.96 * np.sqrt(LEVEL * (1 - LEVEL) * (1 / len(spare) + 1 / len(scored))),
        "size": members.sum(axis=1).mean(),
    }


def prevalence(model: keras.Model, run: tasks.Run) -> dict[str, float]:
    """The late flights, or every tenth intent, are made 40% of the test samples."""
    old = np.bincount(run.data.validation[1])
    marked = np.arange(len(old))[1::10]
    x, y = thinned(run.data.test, marked, NEW, run.seed)
    models = {
        "unshifted": model,
        "estimated": keras_pcs.shift_prior(model, old, inputs=x),
        "told": keras_pcs.shift_prior(model, old, np.bincount(y, minlength=len(old))),
    }
    figures = {"samples": len(y), "old": old[marked].sum() / old.sum()}
    for name, each in models.items():
        predicted = keras_pcs.as_sklearn(each).predict_proba(x)
        figures[name] = predicted[:, marked].sum(axis=1).mean()
        figures[f"{name}_nll"] = keras_pcs.metrics.negative_log_likelihood(y, predicted)
    return figures | {"truth": np.isin(y, marked).mean()}


class Case(NamedTuple):
    """A training run, and what is measured on it."""

    task: tasks.Task
    measures: list[Callable[[keras.Model, tasks.Run], dict[str, float]]]


_FLIGHTS = tasks.WELL_TRAINED["table-constant"]
_BANKING = tasks.Task("Banking77", banking77, bag_of_words, lambda: keras.optimizers.Adam(1e-2), 20)
CASES = {
    "flights": Case(_FLIGHTS, [sets]),
    "flights-thinned": Case(dataclasses.replace(_FLIGHTS, data=rarely_late), [prevalence]),
    "banking77": Case(_BANKING, [sets, prevalence]),
}


def measure(case: Case, seed: int, store: Path) -> dict[str, Any]:
    """Measures the default search's result, and the calibrated last epoch."""
    run = tasks.train(case.task, seed, store)
    result = run.search().search(verbose=0)
    models = {"result": result.model, "last": keras_pcs.calibrate(run.model, run.data.validation)}
    return {"winner": result.to_dict()["result"]} | {
        each.__name__: {name: each(model, run) for name, model in models.items()}
        for each in case.measures
    }


def tables(results: list[dict[str, Any]]) -> str:
    """Returns both tables as Markdown."""
    covering = [
        "| task | seed | coverage %, last → ours | 95% sampling margin | mean size, last → ours |",
        "|---" * 5 + "|",
    ]
    shifting = [
        "| task | seed | inputs | old % | true % | mean prediction %, unshifted → shifted "
        "| last epoch, shifted | NLL: unshifted, estimated, told |",
        "|---" * 8 + "|",
    ]
    for result in sorted(results, key=lambda result: (result["case"], result["seed"])):
        start = f"| {result['case']} | {result['seed']}"
        if "sets" in result:
            last, ours = result["sets"]["last"], result["sets"]["result"]
            covering.append(
                f"{start} | {100 * last['coverage']:.1f} → {100 * ours['coverage']:.1f} "
                f"| ±{100 * ours['margin']:.1f} | {last['size']:.3f} → {ours['size']:.3f} |"
            )
        if "prevalence" in result:
            last, ours = result["prevalence"]["last"], result["prevalence"]["result"]
            nlls = (f"{ours[f'{name}_nll']:.3f}" for name in ("unshifted", "estimated", "told"))
            shifting.append(
                f"{start} | {ours['samples']:,} | {100 * ours['old']:.1f} "
                f"| {100 * ours['truth']:.1f} "
                f"| {100 * ours['unshifted']:.1f} → {100 * ours['estimated']:.1f} "
                f"| {100 * last['estimated']:.1f} | {', '.join(nlls)} |"
            )
    return "\n".join([*covering, "", *shifting])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[3, 4, 5], help="tune on 100")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    for seed in options.seeds:
        for name in options.cases:
            key = {"case": name, "seed": seed}
            if not any(key.items() <= result.items() for result in read(options.results)):
                figures = measure(CASES[name], seed, options.runs / f"{name}-{seed}")
                with options.results.open("a") as file:
                    print(json.dumps(key | figures), file=file)
    print(tables(read(options.results)))


if __name__ == "__main__":
    main()
