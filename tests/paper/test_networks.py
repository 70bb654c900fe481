import math

import keras
import numpy as np
import pytest

import keras_pcs
from keras_pcs import paper
from keras_pcs.models.blocks import find_blocks

TINY_IMAGENET = (200, (64, 64, 3))


def stages(count):
    return ["stem", *(f"stage{number}_1a" for number in range(2, count + 1)), "head"]


DENSE_STAGES = ["stem", *(f"stage{number}_1a_bn" for number in (2, 3, 4)), "head"]
TOKEN_STAGES = ["embedding", "layer2_norm1", "layer4_norm1", "layer6_norm1", "head"]


# The first five counts are those of the authors' networks.
@pytest.mark.parametrize(
    ("name", "shape", "parameters", "starts"),
    [
        ("resnet50", (), 23_520_842, stages(4)),
        ("resnet50", TINY_IMAGENET, 25_138_952, stages(4)),
        ("resnet110", (), 45_864_522, stages(4)),
        ("wide_resnet26", (), 36_481_434, stages(3)),
        ("densenet121", (), 6_956_298, DENSE_STAGES),
        ("vit", (), 3_721_482, TOKEN_STAGES),
        ("mixer", (), 1_979_210, TOKEN_STAGES),
        ("small_resnet", (), 308_826, stages(4)),
    ],
)
def test_parameters_and_blocks(name, shape, parameters, starts):
    model = paper.build_network(name, *shape)
    assert sum(math.prod(weight.shape) for weight in model.trainable_weights) == parameters
    assert [block.split("..")[0] for block in find_blocks(model)] == starts
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    if name.startswith(("resnet", "wide")):
        first, second = (model.get_layer(f"stage3_{n}b").kernel.numpy() for n in (2, 3))
        fan = 9 * first.shape[-1]
        normal = shape or name == "wide_resnet26"
        assert first.std() == pytest.approx(math.sqrt((2 if normal else 1 / 3) / fan), rel=0.02)
        assert normal or abs(first).max() <= 1 / math.sqrt(fan)
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.02


def test_a_strided_convolution_is_centred_on_the_first_pixel():
    model = paper.build_network("small_resnet", input_shape=(8, 8, 1))
    stem, image = model.get_layer("stem"), np.zeros((1, 8, 8, 1))
    image[0, 0, 0] = 1
    seen = keras.Model(model.input, stem.output)(image)[0, 0, 0]
    np.testing.assert_allclose(keras.ops.convert_to_numpy(seen), stem.kernel.numpy()[1, 1, 0])


def test_a_token_is_one_patch_with_its_own_position():
    model = paper.build_network("vit", input_shape=(16, 24, 2))
    embedding, image = model.get_layer("embedding"), np.arange(16 * 24 * 2.0).reshape(1, 16, 24, 2)
    tokens = keras.ops.convert_to_numpy(keras.Model(model.input, embedding.input)(image))
    np.testing.assert_array_equal(tokens[0, 8 + 2], image[0, 2:4, 6:9].ravel())
    assert tuple(embedding.bias.shape) == (64, 256)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet18"], "small_resnet"),
        (["vit", 1], "`num_classes`"),
        (["vit", 10, (32, 32)], "channels"),
        (["densenet121", 10, (3, 32, 32)], "8 pixels"),
        (["mixer", 10, (28, 28, 1)], "multiples of 8"),
    ],
)
def test_what_cannot_be_built_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        paper.build_network(*arguments)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The temperature fit reached its bound")  # The data are noise.
@pytest.mark.parametrize(
    "name", ["resnet50", "tiny", "resnet110", "wide_resnet26", "densenet121", "vit", "mixer"]
)
def test_each_network_goes_through_callback_and_search_at_full_width(name, tmp_path):
    keras.utils.set_random_seed(0)
    model = paper.build_network(*(("resnet50", *TINY_IMAGENET) if name == "tiny" else [name]))
    x = np.random.default_rng(0).normal(size=(8, *model.input_shape[1:])).astype("float32")
    y = np.arange(8)
    # Tracing the deepest takes longer than their few steps.
    model.compile(**paper.compile_arguments(), run_eagerly=name in ("resnet110", "densenet121"))
    callback = keras_pcs.PredecessorCheckpoint(tmp_path, num_predecessors=2)
    model.fit(x[:4], y[:4], batch_size=4, epochs=2, callbacks=[callback], verbose=0)
    result = keras_pcs.PredecessorCombinationSearch(
        model,
        tmp_path,
        train_data=(x[:4], y[:4]),
        validation_data=(x[4:], y[4:]),
        **paper.search_settings("cifar10") | {"batch_size": 4},
    ).search(2, verbose=0)

    assert [list(trial.combination) for trial in result.trials] == [list(find_blocks(model))] * 2
    assert not any(trial.failed for trial in result.trials)
    assert result.trials[0].nll != result.trials[1].nll
    assert result.model.count_params() == model.count_params()
    assert np.isfinite(keras.ops.convert_to_numpy(result.model(x[:1]))).all()
    keras.backend.clear_session()
