"""Networks small enough to train on one core."""

from typing import Any

import keras
from keras import layers


def small_resnet() -> keras.Model:
    """A ResNet-10 of widths 16 to 128, whose stem halves the image."""
    inputs = keras.Input((32, 32, 3))
    x = layers.ReLU()(_conv_bn(inputs, 16, 3, 2, "stem", "stem_bn"))
    for stage, width in enumerate([16, 32, 64, 128], 1):
        x = _basic_block(x, width, 1 if stage == 1 else 2, f"stage{stage}")
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, layers.Dense(10, activation="softmax", name="head")(x))


def plain_convnet() -> keras.Model:
    """Three convolutions and two dense layers, without batch norm."""
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(16, 3, 2, activation="relu"),
            layers.Conv2D(32, 3, 2, activation="relu"),
            layers.Conv2D(64, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dense(10, activation="softmax"),
        ]
    )


def mixer() -> keras.Model:
    """An MLP-Mixer of four layers of width 64, on 16 patches."""
    inputs = keras.Input((32, 32, 3))
    x = layers.Reshape((16, 64))(layers.Conv2D(64, 8, 8)(inputs))
    for _ in range(4):
        tokens = layers.Permute((2, 1))(layers.LayerNormalization()(x))
        tokens = layers.Dense(16)(layers.Dense(32, activation="relu")(tokens))
        x = x + layers.Permute((2, 1))(tokens)
        x = x + layers.Dense(64)(
            layers.Dense(128, activation="relu")(layers.LayerNormalization()(x))
        )
    x = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))
    return keras.Model(inputs, layers.Dense(10, activation="softmax")(x))


def table_mlp(features: int) -> keras.Model:
    """Three hidden layers with dropout, and one sigmoid."""
    hidden = [
        layer
        for width in (128, 64, 32)
        for layer in (layers.Dense(width, activation="relu"), layers.Dropout(0.2))
    ]
    return keras.Sequential([keras.Input((features,)), *hidden, layers.Dense(1, "sigmoid")])


def normalised_convnet() -> keras.Model:
    """Two convolutions with batch norm, and two dense layers with dropout."""
    x = inputs = keras.Input((28, 28, 1))
    for width, size, stride in [(24, 4, 3), (48, 3, 2)]:
        x = layers.Conv2D(width, size, stride, use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.Dropout(0.2)(layers.Dense(128, activation="relu")(layers.Flatten()(x)))
    return keras.Model(inputs, layers.Dense(10, activation="softmax")(x))


def text_convnet(vocabulary: int, tokens: int) -> keras.Model:
    """An embedding, a convolution and a maximum over the tokens, with dropout."""
    return keras.Sequential(
        [
            keras.Input((tokens,), dtype="int32"),
            layers.Embedding(vocabulary, 32),
            layers.Dropout(0.3),
            layers.Conv1D(96, 3, activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dropout(0.4),
            layers.Dense(28, activation="softmax"),
        ]
    )


def embedding_mlp(codes: int, columns: int) -> keras.Model:
    """An embedding of categorical columns, two hidden layers with dropout, and one sigmoid."""
    return keras.Sequential(
        [
            keras.Input((columns,), dtype="int32"),
            layers.Embedding(codes, 16),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dropout(0.15),
            layers.Dense(64, activation="relu"),
            layers.Dropout(0.15),
            layers.Dense(1, "sigmoid"),
        ]
    )


def pretrained_resnet18() -> keras.Model:
    """timm's `resnet18.a1_in1k`, trained on ImageNet, with a new head."""
    import huggingface_hub
    import safetensors.numpy

    inputs = keras.Input((32, 32, 3))
    x = layers.ReLU()(_conv_bn(inputs, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, width in enumerate([64, 128, 256, 512], 1):
        x = _basic_block(x, width, 1 if stage == 1 else 2, f"layer{stage}-0")
        x = _basic_block(x, width, 1, f"layer{stage}-1")
    x = layers.GlobalAveragePooling2D()(x)
    model = keras.Model(inputs, layers.Dense(10, activation="softmax", name="head")(x))

    path = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    stored = safetensors.numpy.load_file(path)
    for layer in model.layers:
        name = layer.name.replace("-", ".")  # On PyTorch, a layer's name may have no dot.
        if isinstance(layer, layers.Conv2D):
            layer.set_weights([stored[f"{name}.weight"].transpose(2, 3, 1, 0)])
        elif isinstance(layer, layers.BatchNormalization):
            parts = ("weight", "bias", "running_mean", "running_var")
            layer.set_weights([stored[f"{name}.{part}"] for part in parts])
    return model


def _conv_bn(x: Any, width: int, size: int, stride: int, conv: str, norm: str) -> Any:
    # At stride 2, "same" pads one side only, which is not what pretrained weights expect.
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    padding = "same" if stride == 1 else "valid"
    x = layers.Conv2D(width, size, stride, padding, use_bias=False, name=conv)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)


def _basic_block(x: Any, width: int, stride: int, name: str) -> Any:
    y = layers.ReLU()(_conv_bn(x, width, 3, stride, f"{name}-conv1", f"{name}-bn1"))
    y = _conv_bn(y, width, 3, 1, f"{name}-conv2", f"{name}-bn2")
    if stride > 1:
        x = _conv_bn(x, width, 1, stride, f"{name}-downsample-0", f"{name}-downsample-1")
    return layers.ReLU()(layers.Add()([x, y]))
