"""Compiling a function of arrays, which Keras offers only for a model's own steps."""

from collections.abc import Callable
from typing import Any

import keras


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function` as the backend runs it fastest. Its tensors stay on the device."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    if keras.backend.backend() != "tensorflow":
        return function
    import tensorflow as tf

    graph, traces = tf.function(function, autograph=False, reduce_retracing=True), {}

    def run(*arrays: Any) -> Any:
        # TensorFlow's own search for the right trace takes longer than a small function does.
        key, tensors = tuple((a.shape, a.dtype) for a in arrays), map(tf.constant, arrays)
        if key not in traces:
            traces[key] = graph.get_concrete_function(*arrays)
        return traces[key](*tensors)

    return run
