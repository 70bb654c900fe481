"""What a careful user would do with spare compute, in plain Keras.

Each way takes a run and some epochs' worth of work, and returns one network. All further training
warms up, and follows a cosine from the run's highest rate.
"""

from collections.abc import Callable, Iterator

import keras
import numpy as np

from benchmarks.alternatives.ensembles import siblings
from benchmarks.tasks.run import Run
from benchmarks.tasks.splits import Pair

_SIBLINGS = 2  # Whole runs. With the user's own, a student's step then costs two of training.
_DROPPED, _REPLACED = 0.25, 0.15


def training_on(run: Run, epochs: float) -> keras.Model:
    """Trains on with the user's own data."""
    return _fitted(run, run.reloaded(), epochs, _batches(run))


def training_on_perturbed(run: Run, epochs: float) -> keras.Model:
    """Trains on with images that are shifted by up to a pixel, or with texts that lose tokens."""
    return _fitted(run, run.reloaded(), epochs, _perturbed(_batches(run), 0))


def afresh(run: Run, epochs: float) -> keras.Model:
    """Starts again, and also spends the time of the user's own run."""
    model = run.task.new_model(run.data, run.seed + 1000)
    return _fitted(run, model, epochs + run.task.epochs, _batches(run))


def student(run: Run, epochs: float) -> keras.Model:
    """Trains two siblings, and teaches the user's model on perturbed inputs, without dropout."""
    model = run.reloaded()
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    batches = _perturbed(_batches(run), _REPLACED)
    loss = keras.distillation.LogitsDistillation(temperature=2.0)
    return _distilled(run, model, epochs, batches, loss, student_loss_weight=0.0)


def keras_distillation(run: Run, epochs: float) -> keras.Model:
    """The same teachers, with every default of `keras.distillation`."""
    loss = keras.distillation.LogitsDistillation()
    return _distilled(run, run.reloaded(), epochs, _batches(run), loss)


WAYS: dict[str, Callable[[Run, float], keras.Model]] = {
    "training on": training_on,
    "training on, perturbed": training_on_perturbed,
    "training afresh": afresh,
    "siblings and a student": student,
    "`keras.distillation`": keras_distillation,
}


def _distilled(
    run: Run,
    model: keras.Model,
    epochs: float,
    batches: Iterator[Pair],
    loss: object,
    **options: float,
) -> keras.Model:
    teachers, inputs = (
        [run.reloaded(), *(own.model for own in siblings(run, _SIBLINGS))],
        keras.Input(model.input_shape[1:], dtype=model.inputs[0].dtype),
    )
    for number, network in enumerate([model, *teachers]):
        network.name, network.layers[-1].activation = f"network_{number}", keras.activations.linear
    mean = keras.Model(inputs, keras.layers.Average()([teacher(inputs) for teacher in teachers]))
    distiller = keras.distillation.Distiller(mean, model, loss, **options)
    left = (epochs - _SIBLINGS * run.task.epochs) / 2
    _fitted(run, distiller, left, batches, keras.losses.SparseCategoricalCrossentropy(True))
    model.layers[-1].activation = keras.activations.softmax
    return model


def _fitted(
    run: Run, model: keras.Model, epochs: float, batches: Iterator[Pair], loss: object = None
) -> keras.Model:
    own, steps = run.task.new_optimizer(run.data), round(epochs * run.task.steps(run.data))
    warmup = steps // 20 + 1
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, warmup_target=float(own.learning_rate), warmup_steps=warmup
    )
    optimizer = type(own).from_config(own.get_config() | {"learning_rate": rate})
    # XLA only saves time, and does so on images alone.
    model.compile(optimizer, loss or model.loss, jit_compile=run.data.train[0].ndim == 4)
    keras.utils.set_random_seed(run.seed + 1)
    model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


def _batches(run: Run) -> Iterator[Pair]:
    if run.task.stream:
        yield from run.task.train_data(run.data).for_ever()
    (x, y), rng, size = run.data.train, np.random.default_rng(run.seed), run.task.batch_size
    while True:
        for rows in rng.permutation(len(y))[: len(y) // size * size].reshape(-1, size):
            yield x[rows], y[rows]


def _perturbed(batches: Iterator[Pair], replaced: float) -> Iterator[Pair]:
    rng = np.random.default_rng(0)
    for x, y in batches:
        if x.ndim == 4:
            padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
            crops = np.lib.stride_tricks.sliding_window_view(padded, x.shape[1:3], (1, 2))
            yield (
                np.moveaxis(crops[np.arange(len(x)), *rng.integers(3, size=(2, len(x)))], 1, -1),
                y,
            )
            continue
        swapped = (x != 0) & (rng.random(x.shape) < replaced)
        kept = np.where(swapped, rng.choice(x[x != 0], x.shape), x) * (
            rng.random(x.shape) >= _DROPPED
        )
        yield np.take_along_axis(kept, np.argsort(kept == 0, axis=1, kind="stable"), axis=1), y
