"""The end of a calibrated model's name, which says what its logits are for.

Logits of one class and of several labels look alike, and an uncompiled model has no loss to tell
them apart. A name survives saving, and costs the model neither its class nor a layer.
"""

import keras

from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.outputs import Output

_SIGMOID, _SOFTMAX = "_sigmoid_logits", "_softmax_logits"


def tag_name(model: keras.Model, head: Head) -> None:
    """Renames a model whose only output is logits."""
    if head.from_logits and not head.logs and head.output == Output():
        model.name = untagged_name(model) + (_SIGMOID if head.is_sigmoid else _SOFTMAX)


def untagged_name(model: keras.Model) -> str:
    """Returns the name as the user gave it."""
    return model.name.removesuffix(_SIGMOID).removesuffix(_SOFTMAX)


def tagged_sigmoid(model: keras.Model) -> bool | None:
    """Tells whether the logits are for sigmoids, or None if the name does not speak of logits."""
    return model.name.endswith(_SIGMOID) if model.name.endswith((_SIGMOID, _SOFTMAX)) else None
