"""A small classifier around each of Keras's own layers."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from tests.sweep import checks

SHAPES = {0: (6,), 1: (6, 3), 2: (8, 8, 3), 3: (4, 4, 4, 3), 4: (2, 3, 3, 3, 2)}
# These take no batch of inputs, wrap another framework or a file, or are only base classes.
LEFT_OUT = {
    *("FlaxLayer", "InputLayer", "InputSpec", "JaxLayer", "Layer", "MaxNumBoundingBoxes"),
    *("TFSMLayer", "TorchModuleWrapper", "Wrapper"),
}
BODIES = {}


def floats(rank):
    return lambda rng: rng.normal(size=(checks.SIZE, *SHAPES[rank])).astype("float32")


def images(rng):
    return rng.integers(0, 256, (checks.SIZE, *SHAPES[2])).astype("float32")


def integers(rng):
    return rng.integers(0, 9, (checks.SIZE, 5)).astype("int32")


def audio(rng):
    return rng.normal(size=(checks.SIZE, 64)).astype("float32")


def words(rng):
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Only TensorFlow has string tensors")
    return np.char.add("w", integers(rng).astype(str)).astype(object)


def sentences(rng):
    return np.array([" ".join(row) for row in words(rng)], object)


def pair(data):
    return lambda rng: [data(rng), data(rng)]


def add(name, data, *arguments, wire=None, then=None, **options):
    """Adds a case. Its name is a layer's class, and after a colon what is special about it.

    Args:
        name: The case.
        data: Draws the inputs.
        *arguments: The layer's. A function among them is called to make one.
        wire: Calls the layer on the symbolic inputs, if that takes more than `layer(inputs)`.
        then: Changes the layer once the model is built.
        **options: The layer's.
    """

    def build(rng):
        kind = getattr(layers, name.split(":")[0], None)
        if kind is None:
            pytest.skip(f"Keras {keras.__version__} lacks it")
        layer = kind(*(each() if callable(each) else each for each in arguments), **options)
        x = data(rng)
        if hasattr(layer, "adapt") and not {"vocabulary", "mean", "bin_boundaries"} & set(options):
            layer.adapt(x)
        inputs = checks.inputs_for(x)
        features = layers.Flatten()(
            ops.cast(wire(layer, inputs) if wire else layer(inputs), "float32")
        )
        head = layers.Dense(3)
        logits = head(features)
        if then:
            then(layer)
        checks.spread(head, checks.run(keras.Model(inputs, logits), x))
        return keras.Model(inputs, layers.Softmax()(logits)), x

    BODIES[name] = build


def twice(layer, x):
    return layer(x, x)


def recurrent(cell, x):
    return layers.RNN(cell)(x)


def pooled(layer, x):
    return ops.copy(layers.GlobalAveragePooling1D()(layer(x)))


def trained(layer):
    """Gives the weights that start at a constant other values."""
    layer.set_weights(
        [
            w + keras.ops.convert_to_numpy(keras.random.uniform(w.shape, 0.1, 1))
            for w in layer.get_weights()
        ]
    )


def with_lora(layer):
    layer.enable_lora(2)
    trained(layer)


for rank in (1, 2, 3):
    for family in ("AdaptiveAveragePooling", "AdaptiveMaxPooling", "AveragePooling", "MaxPooling"):
        add(f"{family}{rank}D", floats(rank), 2)
    for family in ("Cropping", "ZeroPadding"):
        add(f"{family}{rank}D", floats(rank), 1)
    for family in ("GlobalAveragePooling", "GlobalMaxPooling", "UpSampling"):
        add(f"{family}{rank}D", floats(rank))
    add(f"Conv{rank}D", floats(rank), 2, 2)
    add(f"Conv{rank}DTranspose", floats(rank), 2, 2)
    add(f"ConvLSTM{rank}D", floats(rank + 1), 2, 2)
    add(f"SpatialDropout{rank}D", floats(rank), 0.3)
for rank in (1, 2):
    add(f"DepthwiseConv{rank}D", floats(rank), 2)
    add(f"SeparableConv{rank}D", floats(rank), 2, 2)

for name in ("ELU", "Flatten", "Identity", "LeakyReLU", "Normalization", "ReLU", "Softmax"):
    add(name, floats(0))
for name in ("BatchNormalization", "LayerNormalization", "PReLU", "RMSNormalization"):
    add(name, floats(0), then=trained)
for name in ("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise", "Rescaling"):
    add(name, floats(0), 0.3)
for name in ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract"):
    add(name, pair(floats(0)))
for name in ("GRU", "LSTM", "SimpleRNN"):
    add(name, floats(1), 4, dropout=0.2, recurrent_dropout=0.2)
    add(f"{name}Cell", floats(1), 4, wire=recurrent)
for name in (
    *("AugMix", "AutoContrast", "CutMix", "Equalization", "MixUp", "Mosaic", "RandAugment"),
    *("RandomColorJitter", "RandomElasticTransform", "RandomErasing", "RandomFlip"),
    *("RandomGaussianBlur", "RandomGrayscale", "RandomInvert", "RandomPerspective"),
    *("Solarization", "ContrastLimitedAdaptiveHistogramEqualization"),
):
    add(name, images)
for name in (
    *("RandomBrightness", "RandomColorDegeneration", "RandomContrast", "RandomHue"),
    *("RandomRotation", "RandomSaturation", "RandomSharpness", "RandomShear", "RandomZoom"),
):
    add(name, images, 0.3)
for name in ("CenterCrop", "Resizing"):
    add(name, images, 5, 5)
add("RandomCrop", images, 5, 5, wire=lambda layer, x: layers.GlobalMaxPooling2D()(layer(x)))
add("RandomPosterization", images, 4)
add("RandomTranslation", images, 0.2, 0.2)
add("Pipeline", images, lambda: [layers.RandomFlip(), layers.Rescaling(1 / 255)])

add("Activation", floats(0), "gelu")
add("ActivityRegularization", floats(0), 0.01)
add("AdditiveAttention", pair(floats(1)))
add("Attention", pair(floats(1)), use_scale=True)
add("BatchNormalization: frozen", floats(0), trainable=False, then=trained)
add("Bidirectional", floats(1), lambda: layers.GRU(4))
add(
    "Bidirectional: two kinds",
    floats(1),
    lambda: layers.GRU(4),
    "sum",
    None,
    lambda: layers.SimpleRNN(4, go_backwards=True),
)
add("Dense", floats(0), 8, "relu")
add("Dense: softmax inside", floats(0), 3, "softmax")
add("Dense: float64", floats(0), 8, dtype="float64")
add("Dot", pair(floats(1)), 1)
add("EinsumDense", floats(1), "abc,cd->abd", (6, 4), bias_axes="d")
add("Embedding", integers, 9, 4)
add("Embedding: masking", integers, 9, 4, mask_zero=True, wire=pooled)
add("Embedding: given weights", integers, 9, 4, weights=[np.arange(36.0).reshape(9, 4) % 5])
add("GroupNormalization", floats(0), 2, then=trained)
add("GroupQueryAttention", floats(1), 4, 2, 1, wire=twice)
add("Lambda", floats(0), lambda: lambda x: x * x, output_shape=(6,))
add("Masking", floats(1), wire=pooled)
add("MelSpectrogram", audio, 16, 8, num_mel_bins=4)
add("MultiHeadAttention", floats(1), 2, 4, wire=twice)
add(
    "MultiHeadAttention: scores",
    floats(1),
    2,
    4,
    wire=lambda layer, x: layer(x, x, return_attention_scores=True)[1],
)
add("Permute", floats(1), (2, 1))
add("RNN", floats(1), lambda: [layers.GRUCell(4), layers.LSTMCell(4)])
add(
    "LSTM: states",
    floats(1),
    4,
    return_state=True,
    wire=lambda layer, x: layer(x, initial_state=layer(x)[1:])[0],
)
add("RepeatVector", floats(0), 2)
add("Reshape", floats(0), (-1, 2))
add("ReversibleEmbedding", integers, 9, 4, wire=lambda layer, x: layer(layer(x), reverse=True))
add(
    "ReversibleEmbedding: untied",
    integers,
    9,
    4,
    tie_weights=False,
    wire=lambda layer, x: layer(layer(x), reverse=True),
)
add("STFTSpectrogram", lambda rng: audio(rng)[..., None], "magnitude", 16, 8)
add("SpectralNormalization", floats(0), lambda: layers.Dense(8))
add("StackedRNNCells", floats(1), lambda: [layers.GRUCell(4), layers.GRUCell(4)], wire=recurrent)
add("TernaryDense", floats(0), 8)
add("TimeDistributed", floats(1), lambda: layers.Dense(4))
add(
    "TimeDistributed: a model",
    floats(1),
    lambda: keras.Sequential([layers.Dense(4), layers.BatchNormalization()]),
)
add("UnitNormalization", floats(0))

# Layers whose weights are not those that their constructor makes.
for name, data, arguments in [
    ("Dense", floats(0), (8,)),
    ("EinsumDense", floats(1), ("abc,cd->abd", (6, 4))),
    ("Embedding", integers, (9, 4)),
]:
    add(f"{name}: LoRA", data, *arguments, then=with_lora)
    for mode in ("int8", "int4", "float8")[: 2 if name == "Embedding" else 3]:
        add(f"{name}: {mode}", data, *arguments, then=lambda layer, mode=mode: layer.quantize(mode))
add("Conv2D: LoRA", floats(2), 2, 2, then=with_lora)

# Layers that keep state outside their weights.
add("CategoryEncoding", integers, 9, "count")
add("Discretization", floats(0), num_bins=4)
add("Discretization: one-hot", floats(0), num_bins=4, output_mode="one_hot")
add("Discretization: given", floats(0), bin_boundaries=[-1.0, 0.5])
add("HashedCrossing", pair(lambda rng: integers(rng)[:, :1]), 7, "one_hot")
add("Hashing", words, 7, salt=3, output_mode="count")
add("Normalization: given", floats(0), mean=np.arange(6.0), variance=np.arange(1.0, 7))
add("Normalization: inverted", images, invert=True)
add("Normalization: no axis", images, axis=None)
for mode in ("int", "one_hot", "multi_hot", "count", "tf_idf"):
    add(f"IntegerLookup: {mode}", integers, output_mode=mode)
    add(f"StringLookup: {mode}", words, output_mode=mode)
for mode in ("multi_hot", "count", "tf_idf"):
    add(f"TextVectorization: {mode}", sentences, output_mode=mode, ngrams=2)
add("IntegerLookup: given", integers, vocabulary=[7, 2, 5], num_oov_indices=2, mask_token=0)
add("IntegerLookup: inverted", integers, vocabulary=[7, 2, 5], invert=True)
add("IntegerLookup: tf_idf, two unknowns", integers, 6, num_oov_indices=2, output_mode="tf_idf")
add("StringLookup: closed", words, num_oov_indices=0)
add("StringLookup: closed tf_idf", words, num_oov_indices=0, output_mode="tf_idf")
add("TextVectorization: int", sentences, 6, output_sequence_length=5)
add("TextVectorization: characters", sentences, split="character", output_mode="count")
