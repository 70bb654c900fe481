"""Running one trial on all the devices that the user's model was built for."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, cast

import keras

from keras_pcs.data.batches import Batch, count_rows, map_arrays


class Replicas:
    """The replicas of a `tf.distribute.MirroredStrategy` or of a `keras.distribution`, or just one.

    Attributes:
        mirrored: Whether they are a `MirroredStrategy`'s.
        count: How many share each batch.
    """

    def __init__(self, model: keras.Model) -> None:
        self._strategy = cast(Any, getattr(model, "distribute_strategy", None))
        # Any other strategy spans processes, of which only this one is searching.
        self.mirrored = any(c.__name__ == "MirroredStrategy" for c in type(self._strategy).__mro__)
        self.count = self._strategy.num_replicas_in_sync if self.mirrored else 1
        if distribution := keras.distribution.distribution():
            mesh = distribution.device_mesh  # Keras 3.13 lacks `num_model_replicas`.
            self.count = mesh.shape[mesh.axis_names.index(distribution.batch_dim_name)]

    def scope(self) -> contextlib.AbstractContextManager:
        """Returns the scope in which to make models and optimizers."""
        return self._strategy.scope() if self.mirrored else contextlib.nullcontext()

    def batch_size(self, wanted: int) -> int:
        """Rounds a batch size up to one that the replicas can share evenly."""
        return math.ceil(wanted / self.count) * self.count

    def even(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Fills each batch up with its own first samples, until it can be shared evenly."""
        for batch in batches:
            size = count_rows(batch)
            rows = [row % size for row in range(self.batch_size(size))]
            yield batch if len(rows) == size else map_arrays(lambda a, rows=rows: a[rows], batch)

    def own_part(self, structure: Any) -> Any:
        """Inside a step, returns this replica's samples.

        Keras divides a batch for JAX. On TensorFlow, only `fit` and `predict` do.
        """
        if not self.mirrored:
            return structure
        import tensorflow as tf

        context = tf.distribute.get_replica_context()
        if context is None:
            return structure

        def part(tensor: Any) -> Any:
            size = tf.shape(tensor)[0] // context.num_replicas_in_sync
            return tensor[size * context.replica_id_in_sync_group :][:size]

        return map_arrays(part, structure)


@contextlib.contextmanager
def one_device() -> Iterator[None]:
    """Suspends a `keras.distribution`, for models too small to share."""
    distribution = keras.distribution.distribution()
    keras.distribution.set_distribution(None)
    try:
        yield
    finally:
        keras.distribution.set_distribution(distribution)
