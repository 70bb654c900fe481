"""The published search, as arguments to ours."""

from typing import Any

import keras

from keras_pcs.evaluation.fine_tuning import FineTuning
from keras_pcs.search.objectives import ErrorPlusECE
from keras_pcs.strategies import GumbelSearch

_RATES = {"cifar10": 1e-4, "cifar100": 5e-4, "tiny_imagenet": 1e-3}
_BATCH_SIZE = 128
_MOMENTUM = 0.9
_CLIP_NORM = 2.0
_L2 = 1e-4


def search_settings(dataset: str) -> dict[str, Any]:
    """Returns the keyword arguments that make the search the published one, at 200 trials.

    The free baselines still enter as candidates.

    Example:

    ```python
    PredecessorCombinationSearch(
        model, "run", train_data=train, validation_data=val, **paper.search_settings("cifar10")
    ).search(200)
    ```

    Args:
        dataset: `"cifar10"`, `"cifar100"` or `"tiny_imagenet"`. It sets the fine-tuning rate.
    """
    if dataset not in _RATES:
        raise ValueError(f"`dataset` must be one of {list(_RATES)}. Received: {dataset!r}.")
    # The paper sums its loss over the batch, where Keras takes the mean. Its L2 term passes through
    # the momentum, whose steady effect is given here to Keras's decoupled decay.
    optimizer = keras.optimizers.SGD(
        _RATES[dataset] * _BATCH_SIZE,
        momentum=_MOMENTUM,
        global_clipnorm=_CLIP_NORM / _BATCH_SIZE,
        weight_decay=_L2 / (1 - _MOMENTUM) / _BATCH_SIZE,
    )
    return {
        "objective": ErrorPlusECE(),
        "strategy": GumbelSearch.published(),
        "fine_tune": FineTuning(optimizer=optimizer),
        "blend": False,
        "calibration": "grid",
        "holdout": None,
        "batch_size": _BATCH_SIZE,
    }
