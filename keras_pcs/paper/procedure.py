"""The published search, as arguments to ours."""

from typing import Any

from keras_pcs.engine.fine_tuning import FineTuning
from keras_pcs.paper.recipe import BATCH_SIZE, RecipeSGD
from keras_pcs.strategies import GumbelSearch
from keras_pcs.study.objectives import ErrorPlusECE

_RATES = {"cifar10": 1e-4, "cifar100": 5e-4, "tiny_imagenet": 1e-3}
_L2 = 1e-4


def search_settings(dataset: str) -> dict[str, Any]:
    """Returns the keyword arguments that make the search the published one, at 200 trials.

    The free baselines still enter as candidates. Fine-tuning uses the model's own loss: that of
    `compile_arguments`, or any that takes the mean over a batch.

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
    return {
        "objective": ErrorPlusECE(),
        "strategy": GumbelSearch(preset="published"),
        "fine_tune": FineTuning(optimizer=RecipeSGD(_RATES[dataset], l2=_L2)),
        "blend": False,
        "calibration": "grid",
        "holdout": None,
        "batch_size": BATCH_SIZE,
    }
