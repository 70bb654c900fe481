"""Telling whether a model comes from the run that filled a store."""

import warnings

from keras_pcs.data.reading import TrainingData
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.predecessors.reader import StoreReader


def require_same_run(
    state: str, reader: StoreReader, working: WorkingModel, training: TrainingData, samples: Samples
) -> None:
    """Checks the model against the store, and leaves its weights in `working`.

    Args:
        state: The fingerprint of the model's weights.
        reader: The store.
        working: Holds the model's weights.
        training: The training data.
        samples: The validation data.
    """
    if state not in reader.manifest.progress.states:
        warnings.warn(
            f"The model's weights are none of those stored in {str(reader.folder)!r}: it was "
            "trained on without the callback, or never loaded. The search goes on, and compares "
            "its result with the model as it is.",
            stacklevel=3,
        )
