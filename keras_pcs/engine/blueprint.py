"""From weights and a calibration to a stock model."""

import contextlib
import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.fold.into_head import fold
from keras_pcs.calibration.maps import Calibration
from keras_pcs.models.copy.augmentation import infer_by_default
from keras_pcs.models.copy.model import copy_model, run_eagerly
from keras_pcs.models.heads.head import Head
from keras_pcs.models.preprocessors import has_preprocessor
from keras_pcs.models.weights import write_weights


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """An architecture, which is all that is read of `model`.

    Attributes:
        model: The user's model, or one like it without augmentation layers.
        heads: Its scored heads.
        sample: A few inputs, with which a subclassed model is built.
    """

    model: keras.Model
    heads: tuple[Head, ...]
    sample: Any

    def build(self, weights: Mapping[int, np.ndarray], calibration: Calibration) -> keras.Model:
        """Returns a new, stock model with these weights and this calibration, ready to export."""
        model = copy_model(self.model, self.sample)
        write_weights(model, weights)
        folded = fold(model, self.heads, calibration, self.sample)
        if has_preprocessor(model) and folded is not model:
            # Token ids are never mistaken for text, but an image fits whether it is scaled or not.
            if all(part.dtype.kind == "f" for part in keras.tree.flatten(self.sample)):
                raise ValueError(
                    "The calibration did not fit into the head's weights, and a model with added "
                    "layers would lose its preprocessor yet still accept raw inputs. Set "
                    "`model.preprocessor = None`, and pass data that it has already prepared."
                )
            warnings.warn(
                "The calibration did not fit into the head's weights, so the result is a plain "
                "model without the preprocessor. Give it `model.preprocessor(x)`.",
                stacklevel=2,
            )
        infer_by_default(folded, self.model)
        # `export` refuses a model that was never called, and any call will do: a loaded result has
        # only blank inputs, which a closed vocabulary rejects.
        with contextlib.suppress(Exception):
            run_eagerly(folded, self.sample)
        return folded
