"""Images in memory as `tf.data` batches. Importing this module imports TensorFlow."""

from typing import Any

import numpy as np
import tensorflow as tf

_PADDING = 4


def batches(
    images: np.ndarray, labels: np.ndarray, scale: np.ndarray, batch_size: int, seed: int | None
) -> Any:
    """Returns normalised batches. Given a seed, each pass is shuffled and augmented anew.

    Args:
        images: uint8 squares.
        labels: Their classes.
        scale: The mean and the deviation of each channel, for pixels from 0 to 1.
        batch_size: The last batch may be smaller.
        seed: None for held-out data.
    """
    pixels, classes = tf.constant(images), tf.constant(labels, tf.int32)
    mean, deviation = tf.constant(255 * scale, tf.float32)

    def batch(rows: Any, draws: Any = None) -> tuple[Any, Any]:
        x = tf.gather(pixels, rows)
        x = x if draws is None else _augment(x, draws)
        return (tf.cast(x, tf.float32) - mean) / deviation, tf.gather(classes, rows)

    data = tf.data.Dataset.range(len(labels))
    if seed is not None:
        draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        data = tf.data.Dataset.zip(data.shuffle(len(labels), seed + 1), draws)
    options = tf.data.Options()
    options.autotune.enabled = False  # Each pass would end by waiting for the tuner's thread.
    return data.batch(batch_size).map(batch).prefetch(2).with_options(options)


def _augment(images: Any, draws: Any) -> Any:
    """Pads with black, crops and flips a whole batch, by one random integer for each image."""
    side, shifts = images.shape[1], 2 * _PADDING + 1
    top, left, flip = draws % shifts, draws // shifts % shifts, draws // shifts**2 % 2
    steps = tf.range(side, dtype=tf.int64)
    rows = top[:, None] + steps
    columns = left[:, None] + tf.where(flip[:, None] > 0, steps[::-1], steps)
    padded = tf.pad(images, [[0, 0], [_PADDING] * 2, [_PADDING] * 2, [0, 0]])
    return tf.gather(tf.gather(padded, rows, axis=1, batch_dims=1), columns, axis=2, batch_dims=1)
