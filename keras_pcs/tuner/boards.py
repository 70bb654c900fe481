"""Trials in TensorBoard, laid out as KerasTuner lays them out."""

import importlib.util
from collections.abc import Iterable

import keras
from keras_tuner.engine.trial import Trial

from keras_pcs.models.devices import keep_tensorflow_off_gpus


def log_folders(callbacks: Iterable[keras.callbacks.Callback] | None) -> list[str]:
    """Returns the folder of each `TensorBoard` callback, and refuses any other callback."""
    callbacks = keras.tree.flatten(callbacks or [])
    for callback in callbacks:
        if not isinstance(callback, keras.callbacks.TensorBoard):
            raise TypeError(
                "A trial does not call `fit`, so the only callback that it can serve is "
                f"`keras.callbacks.TensorBoard`. Received: {callback!r}."
            )
    if callbacks and importlib.util.find_spec("tensorboard") is None:
        raise ImportError("Logging to TensorBoard needs `pip install tensorboard`.")
    return [callback.log_dir for callback in callbacks]


def log_trial(folder: str, trial: Trial, metrics: dict[str, float]) -> None:
    """Writes a trial's epochs and figures for the HParams dashboard."""
    import tensorflow as tf
    from tensorboard.plugins.hparams import api

    keep_tensorflow_off_gpus()
    writer = tf.summary.create_file_writer(f"{folder}/{trial.trial_id}/execution0")
    with writer.as_default():
        api.hparams(trial.hyperparameters.values, trial_id=trial.trial_id)
        for name, value in metrics.items():
            tf.summary.scalar(name, value, step=0)
    writer.close()
