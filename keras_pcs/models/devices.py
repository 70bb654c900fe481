"""Leaving the GPUs to the backend that runs the model."""

import contextlib

import keras


def keep_tensorflow_off_gpus() -> None:
    """Hides the GPUs from TensorFlow, unless it is the backend. Call it before any of its ops.

    Its first op, even one that only reads data or writes a log, reserves nearly all their memory.
    """
    if keras.backend.backend() != "tensorflow":
        import tensorflow as tf

        with contextlib.suppress(RuntimeError):  # The user's program has already started it.
            tf.config.set_visible_devices([], "GPU")
