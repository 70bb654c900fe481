"""Taking training steps, several for each call where the model was compiled for that."""

import itertools
import warnings
from collections.abc import Iterable

import keras

from keras_pcs.data.batches import Batch


def train_on_batches(model: keras.Model, batches: Iterable[Batch]) -> None:
    """Takes one step on each batch, in order."""
    if model.steps_per_execution == 1:
        for batch in batches:
            model.train_on_batch(*batch)
        return
    # Only `fit` takes several steps for each call, and it expects every batch to be like the first.
    for _, alike in itertools.groupby(batches, _shapes):
        stream = (tuple(batch[:2] if batch.weights is None else batch) for batch in alike)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Your input ran out of data")
            # A subclass's own `fit` may take other arguments.
            keras.Model.fit(model, stream, shuffle=False, verbose=0)


def _shapes(batch: Batch) -> list[tuple[int, ...]]:
    return [array.shape[1:] for array in keras.tree.flatten(batch) if array is not None]
