"""Leaving the GPUs to the backend that runs the model, and asking how much room they have."""

import contextlib

import keras

from keras_pcs.models import cgroups


def keep_tensorflow_off_gpus() -> None:
    """Hides the GPUs from TensorFlow, unless it is the backend. Call it before any of its ops.

    Its first op, even one that only reads data or writes a log, reserves nearly all their memory.
    """
    if keras.backend.backend() != "tensorflow":
        import tensorflow as tf

        with contextlib.suppress(RuntimeError):  # The user's program has already started it.
            tf.config.set_visible_devices([], "GPU")


def host_bytes() -> tuple[int, int]:
    """Returns the unused and the whole memory of the machine, or of a container on it."""
    import psutil

    memory = psutil.virtual_memory()
    unused, whole = zip((memory.available, memory.total), *cgroups.limits(), strict=True)
    return min(unused), min(whole)


def free_bytes() -> int:
    """Returns the unused memory of the device that runs the model."""
    return (accelerator_bytes() or host_bytes())[0]


def accelerator_bytes() -> tuple[int, int] | None:
    """Returns the unused and the whole memory of the first accelerator, if the backend has one."""
    if keras.backend.backend() == "torch":
        import torch

        if not torch.cuda.is_available():
            return None
        unused = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        free, total = torch.cuda.mem_get_info()
        return free + unused, total
    if keras.backend.backend() == "jax":
        import jax

        stats = jax.local_devices()[0].memory_stats() or {}
        limit = stats.get("bytes_limit")
        return (limit - stats["bytes_in_use"], limit) if limit else None
    import tensorflow as tf

    if not tf.config.list_logical_devices("GPU"):
        return None
    # Only a session tells a GPU's limit. It keeps to the devices that the user has left visible.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        limit = next(d.memory_limit_bytes for d in session.list_devices() if d.device_type == "GPU")
    return (
        (limit - tf.config.experimental.get_memory_info("GPU:0")["current"], limit)
        if limit
        else None
    )
