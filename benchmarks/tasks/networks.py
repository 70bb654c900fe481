"""The tasks' networks."""

from typing import Any

import keras
from keras import layers

from benchmarks.tasks import texts
from benchmarks.tasks.images import VOID
from benchmarks.tasks.on_device import Augment
from benchmarks.tasks.simulated import SCENE_CLASSES


def mlp(inputs: int, widths: list[int], outputs: int, head: str = "softmax") -> keras.Model:
    """Hidden layers of these widths, and a head with this activation."""
    hidden = [layers.Dense(width, "relu") for width in widths]
    return keras.Sequential([keras.Input((inputs,)), *hidden, layers.Dense(outputs, head)])


def same_start() -> keras.Model:
    """A small MLP whose weights are the same at every seed, as a pretrained network's are."""
    start = keras.initializers.GlorotUniform(seed=1)
    stack = [layers.Dense(8, "relu", True, start), layers.Dense(4, "softmax", True, start)]
    return keras.Sequential([keras.Input((20,)), *stack])


def table_mlp(features: int) -> keras.Model:
    """Three hidden layers with dropout, and one sigmoid."""
    hidden = [
        layer
        for width in (128, 64, 32)
        for layer in (layers.Dense(width, activation="relu"), layers.Dropout(0.2))
    ]
    return keras.Sequential([keras.Input((features,)), *hidden, layers.Dense(1, "sigmoid")])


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


def deep_mlp(tensors: int) -> keras.Model:
    """Small residual layers, with so many tensors in all."""
    inputs = keras.Input((32,))
    x = layers.Dense(32)(inputs)
    for _ in range(tensors // 2 - 2):
        x = x + 0.1 * layers.Dense(32, "tanh")(x)
    return keras.Model(inputs, layers.Dense(10, "softmax")(x))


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


def normalised_convnet() -> keras.Model:
    """Two convolutions with batch norm, and two dense layers with dropout."""
    x = inputs = keras.Input((28, 28, 1))
    for width, size, stride in [(24, 4, 3), (48, 3, 2)]:
        x = layers.Conv2D(width, size, stride, use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.Dropout(0.2)(layers.Dense(128, activation="relu")(layers.Flatten()(x)))
    return keras.Model(inputs, layers.Dense(10, activation="softmax")(x))


def digits_convnet() -> keras.Model:
    """The quickstart's."""
    model = keras.Sequential([keras.Input((8, 8, 1))])
    for width, stride in [(32, 1), (64, 2), (128, 2)]:
        model.add(layers.Conv2D(width, 3, stride, padding="same", use_bias=False))
        model.add(layers.BatchNormalization(momentum=0.9))
        model.add(layers.ReLU())
    model.add(layers.Flatten())
    model.add(layers.Dense(10, activation="softmax"))
    return model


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


def small_resnet() -> keras.Model:
    """A ResNet-10 of widths 16 to 128, whose stem halves the image."""
    inputs = keras.Input((32, 32, 3))
    x = layers.ReLU()(_conv_bn(inputs, 16, 3, 2, "stem", "stem_bn"))
    for stage, width in enumerate([16, 32, 64, 128], 1):
        x = _basic_block(x, width, 1 if stage == 1 else 2, f"stage{stage}")
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, layers.Dense(10, activation="softmax", name="head")(x))


def cifar_resnet(width: int = 64, blocks: int = 8, dtype: str = "mixed_bfloat16") -> keras.Model:
    """By default the usual ResNet-18 for 32×32 images. It takes bytes, and returns logits."""

    def convolve(x: Any, filters: int, size: int, stride: int = 1) -> Any:
        x = layers.Conv2D(filters, size, stride, "same", use_bias=False, dtype=dtype)(x)
        return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, dtype=dtype)(x)

    inputs = keras.Input((32, 32, 3))
    x = Augment()(layers.Rescaling(1 / 64, -1.9)(inputs))
    x = layers.ReLU(dtype=dtype)(convolve(x, width, 3))
    for block in range(blocks):
        filters, stride = width * 2 ** (block // 2), 2 if block in (2, 4, 6) else 1
        path = convolve(layers.ReLU(dtype=dtype)(convolve(x, filters, 3, stride)), filters, 3)
        x = layers.ReLU(dtype=dtype)(path + (x if stride == 1 else convolve(x, filters, 1, stride)))
    return keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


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


def resnet50() -> keras.Model:
    """That of `keras.applications`, for 32×32 images and ten classes."""
    return keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10)


def unet() -> keras.Model:
    """A U-Net of three levels, whose logits are upsampled to the image's size."""

    def block(x: Any, width: int, stride: int = 1) -> Any:
        x = layers.Conv2D(width, 3, stride, "same", use_bias=False)(x)
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))

    inputs = keras.Input((72, 96, 3))
    x, skips = inputs, []
    for width in (16, 32, 64):
        skips.append(x := block(block(x, width, 2), width))
    x = layers.SpatialDropout2D(0.1)(x)
    for skip in skips[-2::-1]:
        x = block(layers.Concatenate()([layers.UpSampling2D()(x), skip]), skip.shape[-1])
    logits = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(VOID, 1)(x))
    return keras.Model(inputs, layers.Softmax()(logits))


def scene_labeller(side: int) -> keras.Model:
    """Two convolutions, whose logits are upsampled to the image's size."""
    return keras.Sequential(
        [
            keras.Input((side, side, 3)),
            layers.Rescaling(1 / 64, -2),
            layers.Conv2D(16, 4, 8, activation="relu"),
            layers.Conv2D(SCENE_CLASSES, 1),
            layers.UpSampling2D(8),
            layers.Softmax(),
        ]
    )


def text_convnet() -> keras.Model:
    """An embedding, a convolution and a maximum over the tokens, with dropout."""
    return keras.Sequential(
        [
            keras.Input((texts.COMMENT_LENGTH,), dtype="int32"),
            layers.Embedding(texts.COMMENT_WORDS, 32),
            layers.Dropout(0.3),
            layers.Conv1D(96, 3, activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dropout(0.4),
            layers.Dense(texts.EMOTIONS, activation="softmax"),
        ]
    )


def emotions_convnet() -> keras.Model:
    """An embedding and a convolution, with a sigmoid for each emotion."""
    return keras.Sequential(
        [
            keras.Input((texts.COMMENT_LENGTH,), dtype="int32"),
            layers.Embedding(texts.WORDS, 48),
            layers.Dropout(0.3),
            layers.Conv1D(96, 3, padding="same", activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dropout(0.3),
            layers.Dense(
                texts.EMOTIONS, "sigmoid", bias_initializer=keras.initializers.Constant(-3)
            ),
        ]
    )


def tagger() -> keras.Model:
    """Embeddings of each word, its ending and its shape, and a bidirectional GRU."""
    inputs = keras.Input((texts.SENTENCE_LENGTH, 3), dtype="int32")
    sizes = [(texts.WORDS, 48), (texts.AFFIXES, 24), (texts.AFFIXES, 8)]
    parts = [
        layers.Embedding(*size, mask_zero=True)(inputs[..., n]) for n, size in enumerate(sizes)
    ]
    x = layers.Dropout(0.3)(layers.Concatenate()(parts))
    x = layers.Bidirectional(layers.GRU(48, return_sequences=True))(x)
    return keras.Model(inputs, layers.Dense(texts.TAGS, "softmax")(layers.Dropout(0.3)(x)))


def bag_of_words() -> keras.Model:
    """A maximum over word embeddings, and one dense layer."""
    pooled = [
        layers.Embedding(texts.REQUEST_WORDS, 128),
        layers.GlobalMaxPooling1D(),
        layers.Dropout(0.2),
    ]
    head = layers.Dense(texts.INTENTS, "softmax")
    return keras.Sequential([keras.Input((texts.REQUEST_LENGTH,), dtype="int32"), *pooled, head])


def minilm(lora: bool) -> keras.Model:
    """`all-MiniLM-L6-v2` with a new head, through KerasHub. It takes text, and returns logits."""
    import keras_hub

    model = keras_hub.models.BertTextClassifier(
        keras_hub.models.BertBackbone.from_preset(texts.minilm_preset()),
        num_classes=texts.INTENTS,
        preprocessor=texts.minilm_preprocessor(),
    )
    if lora:
        model.backbone.enable_lora(8)
    return model


def pooled_minilm() -> keras.Model:
    """The same encoder on token ids, with the mean over its tokens and a head of zeros."""
    import keras_hub

    ids = keras.Input((texts.PIECES,), dtype="int32")
    mask = keras.ops.cast(keras.ops.not_equal(ids, 0), "int32")
    inputs = {"token_ids": ids, "padding_mask": mask, "segment_ids": keras.ops.zeros_like(ids)}
    tokens = keras_hub.models.BertBackbone.from_preset(texts.minilm_preset())(inputs)
    mean = layers.GlobalAveragePooling1D()(tokens["sequence_output"], mask=mask)
    # At a rate that suits the encoder, the head would otherwise learn too slowly.
    head = layers.Dense(texts.INTENTS, "softmax", kernel_initializer="zeros")
    return keras.Model(ids, head(layers.Rescaling(16)(mean)))


def large_embedding() -> keras.Model:
    """One table of 150 million weights."""
    return keras.Sequential(
        [
            keras.Input((8,), dtype="int32"),
            layers.Embedding(1_172_000, 128),
            layers.GlobalAveragePooling1D(),
            layers.Dense(4, "softmax"),
        ]
    )


def frozen_embeddings() -> keras.Model:
    """Nearly all its weights are in tables, so that a step takes little time and little memory."""
    inputs = keras.Input((8,), dtype="int32")
    tables = [layers.Embedding(500_000, 128, trainable=False) for _ in range(16)]
    x = layers.Concatenate()([layers.GlobalAveragePooling1D()(table(inputs)) for table in tables])
    hidden = [layers.Dense(512, "relu") for _ in range(2)]
    for layer in hidden:
        x = layer(x)
        layer.enable_lora(4)
    return keras.Model(inputs, layers.Dense(4, "softmax")(x))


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
