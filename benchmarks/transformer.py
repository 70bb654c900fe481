"""A fine-tuned transformer: MiniLM on Banking77 through KerasHub, in full and with LoRA.

python -m benchmarks.transformer   # It needs `pip install keras-hub "keras<3.16"`, and resumes.
"""

import argparse
import csv
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import keras_hub
import numpy as np

import keras_pcs
from benchmarks.datasets import Pair, Splits

RESULTS = Path(__file__).parent / "results" / "transformer.json"
_TRAIN, _VALIDATION, _INTENTS, _TOKENS, _BATCH, _EPOCHS = 2048, 768, 77, 24, 32, 4
_RATES = {"full": 2e-4, "LoRA": 5e-3}


def _banking77(seed: int) -> tuple[Splits, Pair]:
    """Some of PolyAI's training requests, as text, and all the test requests.

    The test file has the intents in equal shares, and the training file does not. So as many spare
    training requests come second. They are like the validation data, and nothing else sees them.
    """

    def requests(name: str) -> tuple[np.ndarray, np.ndarray]:
        with Path(os.environ["BANKING77_DIR"], name).open(encoding="utf-8", newline="") as file:
            rows = dict(list(csv.reader(file))[1:])
        return np.array(list(rows), object), np.unique(list(rows.values()), return_inverse=True)[1]

    (x, y), test = requests("train.csv"), requests("test.csv")
    order = np.random.default_rng(seed).permutation(len(y))
    train, validation = order[:_TRAIN], order[-_VALIDATION:]
    spare = order[_TRAIN : _TRAIN + len(test[1])]
    return Splits((x[train], y[train]), (x[validation], y[validation]), test), (x[spare], y[spare])


def _trained(kind: str, data: Splits, store: Path) -> tuple[keras.Model, float]:
    """Returns the classifier and the CPU seconds of a warm epoch. A finished run is reused."""
    preset = huggingface_hub.snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2",
        allow_patterns=["*.json", "*.txt", "model.safetensors"],
    )
    model = keras_hub.models.BertTextClassifier(
        keras_hub.models.BertBackbone.from_preset(preset),
        num_classes=_INTENTS,
        preprocessor=keras_hub.models.BertTextClassifierPreprocessor(
            keras_hub.models.BertTokenizer.from_preset(preset), sequence_length=_TOKENS
        ),
    )
    if kind == "LoRA":
        model.backbone.enable_lora(8)
    steps = _EPOCHS * _TRAIN // _BATCH
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 10, warmup_target=_RATES[kind], warmup_steps=steps // 10
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(rate, 0.01), loss, jit_compile=False)
    if not (timed := store / "epoch.json").exists():
        ends: list[float] = []
        timer = keras.callbacks.LambdaCallback(lambda *_: ends.append(time.process_time()))
        checkpoint = keras_pcs.PredecessorCheckpoint(store, num_predecessors=16, overwrite=True)
        model.fit(*data.train, _BATCH, epochs=_EPOCHS, callbacks=[checkpoint, timer], verbose=2)
        timed.write_text(json.dumps(np.median(np.diff(ends[1:]))))
    else:
        stored = keras_pcs.PredecessorStore(store)
        stored.load_into(model, dict.fromkeys(stored.blocks, _EPOCHS))
        model.optimizer.iterations.assign(steps)
    return model, json.loads(timed.read_text())


def _figures(y: np.ndarray, logits: np.ndarray, weights: Any = None) -> dict[str, float]:
    options = {"from_logits": True, "sample_weight": weights}
    return {
        "nll": keras_pcs.metrics.negative_log_likelihood(y, logits, **options),
        "ece": keras_pcs.metrics.expected_calibration_error(y, logits, **options),
        "error": float(np.average(logits.argmax(axis=1) != y, weights=weights)),
    }


def measure(kind: str, seed: int, runs: Path) -> dict[str, Any]:
    """Searches one run, and scores the result and the calibrated last epoch on the test data."""
    keras.utils.set_random_seed(seed)
    (data, spare), store = _banking77(seed), runs / f"minilm-{kind}-{seed}"
    model, epoch = _trained(kind, data, store)
    with tempfile.TemporaryDirectory() as journal:
        start = time.process_time()
        result = keras_pcs.PredecessorCombinationSearch(
            model,
            store,
            train_data=data.train,
            validation_data=data.validation,
            batch_size=_BATCH,
            journal_directory=journal,
            seed=seed,
        ).search()
        seconds = time.process_time() - start
    print(result.summary(), flush=True)

    shares = np.bincount(np.concatenate([data.train[1], spare[1]])) / np.bincount(data.test[1])

    def scored(scoring: keras.Model) -> dict[str, Any]:
        test, like = (
            scoring.predict(list(x), batch_size=4 * _BATCH, verbose=0)
            for x, _ in (data.test, spare)
        )
        return {
            "spare": _figures(spare[1], like),
            "test": _figures(data.test[1], test),
            "test, in the training file's shares": _figures(
                data.test[1], test, shares[data.test[1]]
            ),
        }

    told = result.to_dict()
    rows = {"`calibrate`": result.candidate("your model"), "our default": result.model}
    return {
        "seed": seed,
        "winner": told["result"],
        "outcome": told["outcome"],
        "seconds": {"all": seconds, "epoch": epoch},
        "rows": {name: scored(row) for name, row in rows.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kinds", nargs="+", choices=_RATES, default=list(_RATES))
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    if "BANKING77_DIR" not in os.environ:
        parser.error("Set BANKING77_DIR to a folder with train.csv and test.csv.")
    results = json.loads(options.results.read_bytes()) if options.results.exists() else {}
    for kind in options.kinds:
        if kind not in results:
            results[kind] = measure(kind, options.seed, options.runs)
            options.results.write_text(json.dumps(results, indent=1) + "\n")
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
