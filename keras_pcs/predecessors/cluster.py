"""Training in several processes, of which only the chief writes predecessors."""

from typing import Any

import keras

from keras_pcs.models.weights import Weights, copy_weights


def is_chief(model: keras.Model) -> bool:
    """Returns whether this process writes. One that trains alone always does."""
    if strategy := _cluster_strategy(model):
        return bool(strategy.extended.should_checkpoint)
    if keras.backend.backend() == "jax" and keras.distribution.distribution() is not None:
        import jax

        return jax.process_index() == 0
    return True


def weights_for_chief(model: keras.Model) -> Weights | None:
    """Returns a copy of the weights to the chief, and None to the rest, who must call it too."""
    if is_chief(model):
        return copy_weights(model)
    for weight in _read_together(model):
        weight.numpy()
    return None


def agree(model: keras.Model, counts: list[int]) -> list[int]:
    """Returns the chief's counts where workers must read with it, and otherwise the caller's."""
    if not _read_together(model):
        return counts
    strategy = _cluster_strategy(model)

    def contribution(context: Any) -> Any:
        own = keras.ops.convert_to_tensor(counts, "int64")
        return own if context.replica_id_in_sync_group == 0 else keras.ops.zeros_like(own)

    parts = strategy.experimental_distribute_values_from_function(contribution)
    return strategy.reduce("SUM", parts, axis=None).numpy().tolist()


def _cluster_strategy(model: keras.Model) -> Any:
    strategy = getattr(model, "distribute_strategy", None)  # TensorFlow's models have one.
    return strategy if strategy and strategy.cluster_resolver else None


def _read_together(model: keras.Model) -> list[keras.Variable]:
    """Returns the weights whose value is a reduction over workers, which waits for them all."""
    if not _cluster_strategy(model):
        return []
    return [weight for weight in model.weights if weight.value.synchronization.name == "ON_READ"]
