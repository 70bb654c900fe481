"""The paper's networks, as functional models of stock layers that return logits."""

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers

from keras_pcs.paper import token_networks

_TINY_IMAGENET_SIZE = (64, 64)


def build_network(
    name: str, num_classes: int = 10, input_shape: Sequence[int] = (32, 32, 3)
) -> keras.Model:
    """Returns one of the paper's networks, untrained and uncompiled. Its outputs are logits.

    Example:

    ```python
    model = paper.build_network("resnet50", num_classes=100)
    ```

    Args:
        name: `"resnet50"`, `"resnet110"`, `"wide_resnet26"`, `"densenet121"`, `"vit"`, `"mixer"`,
            or `"small_resnet"` for a CPU. On 64×64 images, `"resnet50"` is the paper's variant for
            Tiny-ImageNet.
        num_classes: The number of outputs.
        input_shape: Height, width and channels.
    """
    if name not in _BODIES:
        raise ValueError(f"`name` must be one of {list(_BODIES)}. Received: {name!r}.")
    if not isinstance(num_classes, numbers.Integral) or num_classes < 2:
        raise ValueError(f"`num_classes` must be an integer, 2 or more. Received: {num_classes!r}.")
    shape = tuple(input_shape)
    if (
        len(shape) != 3
        or not all(isinstance(n, numbers.Integral) for n in shape)
        or (min(shape[:2]) < 8)
    ):
        raise ValueError(
            "`input_shape` must be (height, width, channels), with 8 pixels or more each way. "
            f"Received: {input_shape!r}."
        )
    if keras.config.image_data_format() != "channels_last":
        raise ValueError("These networks need Keras's image data format to be 'channels_last'.")
    inputs = keras.Input(tuple(map(int, shape)), name="image")
    features = _BODIES[name](inputs)
    bound = 1 / math.sqrt(features.shape[-1])
    head = layers.Dense(
        int(num_classes),
        kernel_initializer=_uniform(),
        bias_initializer=keras.initializers.RandomUniform(-bound, bound),
        name="head",
    )
    return keras.Model(inputs, head(features), name=name)


# Each layer needs an initializer of its own: one instance gives equal shapes equal weights.
def _uniform() -> keras.Initializer:
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def _normal() -> keras.Initializer:
    return keras.initializers.VarianceScaling(2.0, "fan_out", "untruncated_normal")


def _conv(
    x: Any, width: int, size: int, name: str, stride: int = 1, start: Callable = _uniform
) -> Any:
    if stride > 1 and size > 1:  # Here "same" would pad two of the four sides.
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    padding = "same" if stride == 1 else "valid"
    return layers.Conv2D(
        width, size, stride, padding, use_bias=False, kernel_initializer=start(), name=name
    )(x)


def _norm(x: Any, name: str) -> Any:
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_bn")(x)


def _residual_stages(
    x: Any,
    depths: Sequence[int],
    widths: Sequence[int],
    *,
    stem: int,
    stem_stride: int = 1,
    bottleneck: bool = False,
    start: Callable = _uniform,
) -> Any:
    def unit(x: Any, width: int, size: int, name: str, stride: int = 1) -> Any:
        return _norm(_conv(x, width, size, name, stride, start), name)

    x = layers.ReLU()(unit(x, stem, 3, "stem", stem_stride))
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), 1):
        for block in range(1, depth + 1):
            name, stride = f"stage{stage}_{block}", 2 if stage > 1 and block == 1 else 1
            if bottleneck:
                y = layers.ReLU()(unit(x, width, 1, f"{name}a"))
                y = layers.ReLU()(unit(y, width, 3, f"{name}b", stride))
                y = unit(y, 4 * width, 1, f"{name}c")
            else:
                y = layers.ReLU()(unit(x, width, 3, f"{name}a", stride))
                y = unit(y, width, 3, f"{name}b")
            if x.shape != y.shape:
                x = unit(x, y.shape[-1], 1, f"{name}_skip", stride)
            x = layers.ReLU()(layers.Add()([y, x]))
    return x


def _bottlenecks(x: Any, depths: Sequence[int], start: Callable = _uniform) -> Any:
    return _residual_stages(x, depths, (64, 128, 256, 512), stem=64, bottleneck=True, start=start)


def _resnet50(x: Any) -> Any:
    depths = (3, 4, 6, 3)
    if x.shape[1:3] == _TINY_IMAGENET_SIZE:
        return layers.Flatten()(layers.AveragePooling2D(4)(_bottlenecks(x, depths, _normal)))
    return layers.GlobalAveragePooling2D()(_bottlenecks(x, depths))


def _resnet110(x: Any) -> Any:
    return layers.GlobalAveragePooling2D()(_bottlenecks(x, (3, 4, 26, 3)))


def _basic_resnet(x: Any, **shape: Any) -> Any:
    return layers.GlobalAveragePooling2D()(_residual_stages(x, **shape))


def _densenet121(x: Any) -> Any:
    growth, depths = 32, (6, 12, 24, 16)

    def unit(x: Any, width: int, size: int, name: str) -> Any:
        return _conv(layers.ReLU()(_norm(x, name)), width, size, name)

    x = _conv(x, 2 * growth, 3, "stem")
    for stage, depth in enumerate(depths, 1):
        for block in range(1, depth + 1):
            name = f"stage{stage}_{block}"
            y = unit(unit(x, 4 * growth, 1, f"{name}a"), growth, 3, f"{name}b")
            x = layers.Concatenate()([y, x])
        if stage < len(depths):
            x = layers.AveragePooling2D(2)(unit(x, x.shape[-1] // 2, 1, f"stage{stage}_end"))
    return layers.GlobalAveragePooling2D()(layers.ReLU()(_norm(x, "final")))


_BODIES: dict[str, Callable[[Any], Any]] = {
    "resnet50": _resnet50,
    "resnet110": _resnet110,
    "wide_resnet26": functools.partial(
        _basic_resnet, depths=(4, 4, 4), widths=(160, 320, 640), stem=16, start=_normal
    ),
    "densenet121": _densenet121,
    "vit": token_networks.vit,
    "mixer": token_networks.mixer,
    "small_resnet": functools.partial(
        _basic_resnet, depths=(1, 1, 1, 1), widths=(16, 32, 64, 128), stem=16, stem_stride=2
    ),
}
