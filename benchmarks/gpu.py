"""The search on a GPU, on all of CIFAR-10. It needs JAX or PyTorch, and no TensorFlow.

KERAS_BACKEND=jax python -m benchmarks.gpu              # Or torch. The same command resumes.
KERAS_BACKEND=jax python -m benchmarks.gpu --one-step   # Stops after a step, with status 3.
KERAS_BACKEND=jax python -m benchmarks.gpu --rehearse   # At a small size, on any device.
"""

import argparse
import dataclasses
import functools
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import keras_pcs
from benchmarks import datasets
from keras_pcs.strategies.base import Space
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS

RESULTS = Path(__file__).parent / "results"
_BATCH, _SHIFT, _HOLE = 128, 4, 8


@dataclasses.dataclass(frozen=True)
class Size:
    """How much is done. No epoch or trial starts later than `step_seconds` into a step."""

    train: int = 45_000
    validation: int = 5000
    test: int = 10_000
    width: int = 64
    epochs: int = 60
    trials: int = 200
    step_seconds: float = 300


_REHEARSAL = Size(512, 256, 256, width=4, epochs=4, trials=3, step_seconds=0.5)


class Augmented(keras.utils.PyDataset):
    """Images that are shifted, mirrored half the time, and have a square cut out."""

    def __init__(self, data: datasets.Pair, workers: int = 1) -> None:
        super().__init__(workers=workers)
        padded = np.pad(data[0], [(0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)], "reflect")
        self._crops = np.lib.stride_tricks.sliding_window_view(padded, (32, 32), (1, 2))
        self._labels, self._order = data[1], np.arange(len(data[1]))

    def __len__(self) -> int:
        return len(self._labels) // _BATCH

    def __getitem__(self, index: int) -> datasets.Pair:
        # The global generator is the one that Keras and the search seed.
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        rows = self._order[index * _BATCH :][:_BATCH]
        down, across = rng.integers(2 * _SHIFT + 1, size=(2, _BATCH))
        x = np.moveaxis(self._crops[rows, down, across], 1, -1)
        x = np.where(rng.random((_BATCH, 1, 1, 1)) < 0.5, x[:, :, ::-1], x)
        offsets = np.arange(32) - rng.integers(33 - _HOLE, size=(2, _BATCH, 1))
        tall, wide = (offsets >= 0) & (offsets < _HOLE)
        return x * ~(tall[:, :, None, None] & wide[:, None, :, None]), self._labels[rows]

    def on_epoch_end(self) -> None:
        self._order = np.random.permutation(len(self._order))  # noqa: NPY002


def resnet18(width: int) -> keras.Model:
    """The usual variant for 32×32 images. It returns logits."""

    def convolve(x: Any, filters: int, size: int, stride: int = 1) -> Any:
        x = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)

    inputs = keras.Input((32, 32, 3))
    x = layers.ReLU()(convolve(inputs, width, 3))
    for block in range(8):
        filters, stride = width * 2 ** (block // 2), 2 if block in (2, 4, 6) else 1
        path = convolve(layers.ReLU()(convolve(x, filters, 3, stride)), filters, 3)
        x = layers.ReLU()(path + (x if stride == 1 else convolve(x, filters, 1, stride)))
    return keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def devices() -> dict[str, str]:
    """Takes a step on the estimator and on the selection variables, and says where they are."""
    arguments = Space((8, 8, 8), (1.0,)), PRESETS["default"], np.random.default_rng(0)
    estimator, selection = Estimator(*arguments), Selection(*arguments)
    estimator.prepare()
    selection.prepare()
    selection.descend(estimator, None)
    return {
        model.name: ", ".join(sorted({str(v.value.device) for v in model.trainable_variables}))
        for model in (estimator, selection)
    }


class Benchmark:
    """Each method is a step, which adds to `found` and may have to be taken several times."""

    def __init__(self, size: Size, folder: Path, found: dict[str, Any]) -> None:
        self.size, self.folder, self.found = size, folder, found

    @functools.cached_property
    def data(self) -> datasets.Splits:
        """CIFAR-10, with validation images from the training set."""
        size = self.size
        data = datasets.cifar10(
            max(size.train + size.validation - datasets.VALIDATION_SIZE, 1000), 3
        )
        pool = [np.concatenate(pair) for pair in zip(data.validation, data.train, strict=True)]
        test = np.random.default_rng(0).permutation(len(data.test[1]))[: size.test]
        parts = (pool, np.s_[-size.train :]), (pool, np.s_[: size.validation]), (data.test, test)
        return datasets.Splits(*((x[rows], y[rows]) for (x, y), rows in parts))

    def steps(self) -> Iterator[Any]:
        """Yields the steps that remain."""
        for step in (self.train, self.epoch, self.default, self.published):
            while not self.found.setdefault(step.__name__, {}).get("done"):
                yield step

    def train(self) -> None:
        """Trains on for some minutes."""
        found, saved, size = self.found["train"], self.folder / "last.keras", self.size
        keras.utils.set_random_seed(3 + found.get("epochs", 0))
        model = keras.saving.load_model(saved) if saved.exists() else self._new_model()
        data, deadline = Augmented(self.data.train, 4), time.monotonic() + size.step_seconds

        def stop_if_late(*_: Any) -> None:
            model.stop_training = time.monotonic() > deadline

        store = keras_pcs.PredecessorCheckpoint(self.folder, overwrite=not saved.exists())
        model.fit(
            data,
            initial_epoch=int(model.optimizer.iterations) // len(data),
            epochs=size.epochs,
            validation_data=self.data.validation,
            validation_batch_size=_BATCH,
            callbacks=[store, keras.callbacks.LambdaCallback(on_epoch_end=stop_if_late)],
            verbose=2,
        )
        model.save(self.folder / "partial.keras")
        (self.folder / "partial.keras").replace(saved)
        found["epochs"] = int(model.optimizer.iterations) // len(data)
        if found["epochs"] == size.epochs:
            found |= self._scores(model) | {"done": True}

    def epoch(self) -> None:
        """Times bare epochs, after a first one."""
        ends: list[float] = []
        timer = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: ends.append(time.monotonic())
        )
        self._model().fit(Augmented(self.data.train, 4), epochs=4, callbacks=[timer], verbose=0)
        self.found["epoch"] = {"seconds": float(np.median(np.diff(ends))), "done": True}

    def default(self) -> None:
        """Times the default search. One that was cut off starts again, in a new journal."""
        found, began = self.found["default"], time.monotonic()
        result = self._search(f"default-{time.time_ns()}").search()
        print(result.summary(), flush=True)
        found |= {"seconds": time.monotonic() - began, "winner": result.to_dict()["result"]}
        found["calibrate"] = self._scores(result.candidate("your model"))
        found |= self._scores(result.model) | {"done": True}

    def published(self) -> None:
        """Runs more of the published search. Each step pays again for set-up and a verdict."""
        found, began = self.found["published"], time.monotonic()
        search = self._search("published", **keras_pcs.paper.search_settings("cifar10"))
        result = search.search(self.size.trials, max_seconds=self.size.step_seconds)
        if len(result.trials) == found.get("trials", 0):  # The time ran out before the first.
            result = search.search(min(len(result.trials) + 1, self.size.trials))
        found["seconds"] = found.get("seconds", 0) + time.monotonic() - began
        found["trials"], found["steps"] = len(result.trials), found.get("steps", 0) + 1
        if found["trials"] == self.size.trials:
            found |= self._scores(result.candidate("best trial")) | {"done": True}

    def _new_model(self) -> keras.Model:
        model, steps = resnet18(self.size.width), self.size.epochs * (self.size.train // _BATCH)
        warmup = math.ceil(steps / 20)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warmup, warmup_target=0.1, warmup_steps=warmup
        )
        # The decay is decoupled: with this momentum, it is about an L2 penalty of 5e-4.
        optimizer = keras.optimizers.SGD(rate, 0.9, nesterov=True, weight_decay=5e-3)
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    def _model(self) -> keras.Model:
        return keras.saving.load_model(self.folder / "last.keras")

    def _search(self, journal: str, **settings: Any) -> keras_pcs.PredecessorCombinationSearch:
        return keras_pcs.PredecessorCombinationSearch(
            self._model(),
            self.folder,
            train_data=Augmented(self.data.train),
            validation_data=self.data.validation,
            journal_directory=self.folder / journal,
            **settings,
        )

    def _scores(self, model: keras.Model) -> dict[str, float]:
        (x, y), metrics = self.data.test, keras_pcs.metrics
        logits = model.predict(x, _BATCH, verbose=0)
        return {
            "accuracy": float(np.mean(logits.argmax(axis=1) == y)),
            "nll": metrics.negative_log_likelihood(y, logits, from_logits=True),
            "ece": metrics.expected_calibration_error(y, logits, from_logits=True),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rehearse", action="store_true", help="at a small size, on any device")
    parser.add_argument("--one-step", action="store_true", help="for a machine with a time limit")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the run is kept")
    options = parser.parse_args()
    if (backend := keras.backend.backend()) not in ("jax", "torch"):
        parser.error("Set KERAS_BACKEND to jax or torch.")
    places = devices()
    print(places, flush=True)
    if not options.rehearse and any("cpu" in place.lower() for place in places.values()):
        parser.error(f"These are not on a GPU: {places}. To try the command, pass --rehearse.")

    name = f"gpu-{backend}" + "-rehearsal" * options.rehearse
    (folder := options.runs / name).mkdir(parents=True, exist_ok=True)
    state = folder / "figures.json"
    found = json.loads(state.read_bytes()) if state.exists() else {"devices": places}
    benchmark = Benchmark(_REHEARSAL if options.rehearse else Size(), folder, found)
    for number, step in enumerate(benchmark.steps()):
        if number and options.one_step:
            raise SystemExit(3)
        step()
        state.with_suffix(".partial").write_text(json.dumps(found, indent=1) + "\n")
        state.with_suffix(".partial").replace(state)
    if not options.rehearse:
        (RESULTS / f"{name}.json").write_bytes(state.read_bytes())
    print(json.dumps(found, indent=1))
    for search in ("default", "published"):
        cost = found[search]["seconds"] / found["epoch"]["seconds"]
        print(f"The {search} search took as long as {cost:.1f} epochs.")


if __name__ == "__main__":
    main()
