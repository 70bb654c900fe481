"""The default search on validation data with an ordinary mistake: does it refuse, or do harm?"""

import functools
import tempfile
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks.options import Options
from benchmarks.records import Case, Record, grouped
from benchmarks.tables import table
from benchmarks.tasks import networks
from benchmarks.tasks.mistakes import BATCH_SIZE, MISTAKES, Noisy
from benchmarks.tasks.run import verdict

_ADVICE = ("`class_shares", "`allow_overlap", "`allow_shift", "another run")  # Of a refusal.
_REHEARSED = ["training rows, rounded to 6 decimals", "3 votes for each label"]


def cases(options: Options) -> list[Case]:
    return options.grid(range(8, 13), case=_REHEARSED if options.rehearse else MISTAKES)


def measure(options: Options, case: str, seed: int) -> dict[str, Any]:
    """Returns that the search refused, or else what it claimed and each model's true NLL."""
    setting = MISTAKES[case](np.random.default_rng([seed, 5]))
    (x, y), classes = setting.fresh, int(setting.fresh[1].max()) + 1
    train = functools.partial(_train, classes=classes, epochs=2 if options.rehearse else 30)
    with tempfile.TemporaryDirectory() as own, tempfile.TemporaryDirectory() as other:
        model = train(setting.train, 2 * seed, own)
        if setting.other:
            train(setting.other[0], 2 * seed + setting.other[1], other)
        try:
            search = keras_pcs.PredecessorCombinationSearch(
                model,
                other if setting.other else own,
                train_data=setting.train,
                validation_data=setting.validation,
                seed=seed,
                **setting.options | options.search_settings,
            )
        except ValueError as error:
            if not any(words in str(error) for words in _ADVICE):
                raise
            return {"outcome": "refused"}
        result = search.search(options.num_trials, verbose=0)
    models = {
        "result": result.model,
        "baseline": result.candidate("your model"),
        "calibrate": keras_pcs.calibrate(model, setting.validation),
        "untouched": model,
    }
    nlls = {
        key: keras_pcs.metrics.negative_log_likelihood(y, each.predict_on_batch(x))
        for key, each in models.items()
    }
    return verdict(result) | nlls


def _train(data: Any, seed: int, store: str, classes: int, epochs: int) -> keras.Model:
    """Trains two hidden layers until they overfit."""
    keras.utils.set_random_seed(seed)
    columns = (data[0][0] if isinstance(data, Noisy) else data[0]).shape[1]
    model = networks.mlp(columns, [64, 64], classes)
    model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy")
    given = [data] if isinstance(data, Noisy) else [*data, BATCH_SIZE]
    model.fit(*given, epochs=epochs, verbose=0, callbacks=[keras_pcs.PredecessorCheckpoint(store)])
    return model


def tables(records: list[Record]) -> list[str]:
    def line(name: str, runs: list[Record]) -> list[Any]:
        done = [run for run in runs if run["outcome"] != "refused"]
        change = [run["result"] / min(run["calibrate"], run["untouched"]) - 1 for run in done]
        cells = [f"{np.mean(change):+.1%}", f"{max(change):+.1%}"] if done else ["", ""]
        false = sum(run["outcome"] == "better" and run["result"] >= run["baseline"] for run in done)
        return [name, len(runs), len(runs) - len(done), *cells, false]

    heading = [
        "validation data",
        "runs",
        "refused",
        "true NLL otherwise: mean",
        "worst",
        "false claims",
    ]
    return [table(heading, (line(*group) for group in grouped(records, "case").items()))]
