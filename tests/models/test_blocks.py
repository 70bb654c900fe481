import keras
import numpy as np
import pytest
from keras import layers

from keras_pcs.models.blocks import find_blocks
from tests import toys


def layers_of(model, spec=None):
    """Each block's layers by name, having checked that every weight is in exactly one block."""
    blocks, weights = find_blocks(model, spec), model.weights
    assert sorted(i for block in blocks.values() for i in block) == list(range(len(weights)))
    return [{weights[i].path.split("/")[-2] for i in block} for block in blocks.values()]


def test_resnet50_gives_the_papers_five():
    model = keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10)
    stages = [{name.split("_")[0] for name in block} for block in layers_of(model)]
    assert stages == [{"conv1", "conv2"}, {"conv3"}, {"conv4"}, {"conv5"}, {"predictions"}]


@pytest.mark.parametrize(
    ("name", "inside"),
    [
        (
            "DenseNet121",
            [
                "conv2_block6_1_conv",
                "conv3_block1_1_conv",
                "conv4_block24_2_conv",
                "conv5_block1_1_conv",
                "predictions",
            ],
        ),
        (
            "EfficientNetB0",
            ["stem_conv", "block3b_dwconv", "block5c_dwconv", "top_conv", "predictions"],
        ),
        (
            "MobileNetV2",
            ["Conv1", "block_4_depthwise", "block_9_depthwise", "Conv_1", "predictions"],
        ),
        (
            "ConvNeXtTiny",
            [
                *(f"convnext_tiny_stage_{i}_block_1_depthwise_conv" for i in range(4)),
                "convnext_tiny_head_dense",
            ],
        ),
    ],
)
def test_applications_are_cut_by_stage(name, inside):
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=10)
    for layer, block in zip(inside, layers_of(model), strict=True):
        assert layer in block


def test_batch_norm_stays_with_its_layer():
    assert layers_of(toys.network(norm=True)) == [{"first", "norm"}, {"second"}, {"head"}]


def test_a_skip_by_a_bare_operation_is_not_cut():
    inputs = keras.Input((4,))
    x = layers.Dense(4, name="a")(inputs)
    x = x + layers.Dense(4, name="c")(layers.Dense(4, name="b")(x))
    model = keras.Model(inputs, layers.Dense(2, name="d")(x))
    assert layers_of(model) == [{"a"}, {"b", "c"}, {"d"}]


def test_a_shared_layer_ties_what_lies_between_its_calls():
    inputs, shared = keras.Input((4,)), layers.Dense(4, name="shared")
    x = shared(layers.Dense(4, name="between")(shared(layers.Dense(4, name="a")(inputs))))
    blocks = layers_of(keras.Model(inputs, layers.Dense(2, name="d")(x)))
    assert any({"shared", "between"} <= block for block in blocks)
    assert blocks[-1] == {"d"}


def test_a_raw_input_that_joins_late_prevents_no_cut():
    first, late = keras.Input((4,)), keras.Input((4,))
    x = layers.Dense(4, name="b")(layers.Dense(4, name="a")(first) * late) * late
    assert layers_of(keras.Model([first, late], layers.Dense(2, name="c")(x))) == [
        {"a"},
        {"b"},
        {"c"},
    ]


def test_nested_models_are_opened():
    model = keras.Sequential([keras.Input((6,)), toys.network(), layers.Dense(2, name="top")])
    assert layers_of(model) == [{"first"}, {"second"}, {"head"}, {"top"}]


def test_a_subclassed_model_is_split_by_its_layers():
    class Net(keras.Model):
        def __init__(self):
            super().__init__(name="net")
            self.gain = self.add_weight(shape=(), initializer="ones")
            self.body, self.top = layers.Dense(4, name="body"), layers.Dense(2, name="top")

        def call(self, x):
            return self.top(self.body(x * self.gain))

    model = Net()
    model(np.ones((1, 3)))
    assert list(find_blocks(model).items()) == [("body", [0, 1, 2]), ("top", [3, 4])]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (1, [{"first", "second", "head"}]),
        (2, [{"first", "second"}, {"head"}]),
        (["second"], [{"first"}, {"second", "head"}]),
        ({"body": ["f*", "second"], "top": "head"}, [{"first", "second"}, {"head"}]),
    ],
)
def test_the_user_can_name_the_blocks(spec, expected):
    assert layers_of(toys.network(), spec) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (0, "positive count"),
        ("first", "a list"),
        (9, "at most 3"),
        (["third"], "'third'"),
        ({"a": "nothing*"}, "no layer matches"),
        ({"a": "first"}, "second/kernel"),
        ({"a": "*", "b": "head"}, "both 'a' and 'b'"),
    ],
)
def test_bad_blocks_are_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        find_blocks(toys.network(), spec)
