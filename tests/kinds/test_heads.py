"""Reading a model's kind, and putting a calibration into each kind of head."""

import keras
import numpy as np
import pytest
from keras import layers, losses, ops

import keras_pcs
from keras_pcs import Calibration
from keras_pcs.calibration.fold.into_head import fold
from keras_pcs.models.copy.model import run_eagerly
from keras_pcs.models.heads.detect import Hints, read_heads
from keras_pcs.models.heads.kinds import Kind
from tests import toys
from tests.kinds.runs import CASES, several_data, several_network, stack
from tests.one_head import read_head

RNG = np.random.default_rng(0)
TABLE, TOKENS, IMAGE, VOLUME = (6,), (5, 6), (4, 5, 6), (2, 4, 5, 6)
LABELS, PIXELS, FIRST = Kind(multi_label=True), Kind(rank=2), Kind(rank=2, axis=1)


def dense(units=3, activation=None, **options):
    return layers.Dense(units, activation, **options)


def up(kind="bilinear"):
    return layers.UpSampling2D(interpolation=kind)


def to_first():
    return layers.Permute((3, 1, 2))


# The input's shape, the layers, the kind, and whether the head's weights can hold a calibration.
HEADS = {
    "sigmoids": (TABLE, lambda: [dense(3, "sigmoid")], LABELS, True),
    "without a bias": (TABLE, lambda: [dense(3, "sigmoid", use_bias=False)], LABELS, False),
    "pooled sigmoids": (
        IMAGE,
        lambda: [dense(), layers.GlobalMaxPooling2D(), layers.Activation("sigmoid")],
        LABELS,
        True,
    ),
    "pooled after the sigmoids": (
        IMAGE,
        lambda: [dense(3, "sigmoid"), layers.GlobalAveragePooling2D()],
        LABELS,
        False,
    ),
    "tokens": (TOKENS, lambda: [layers.TimeDistributed(dense(3, "softmax"))], Kind(rank=1), True),
    "a sigmoid for each token": (
        TOKENS,
        lambda: [dense(1, "sigmoid"), layers.Flatten()],
        Kind(rank=1, axis=None),
        True,
    ),
    "upsampled logits": (IMAGE, lambda: [layers.Conv2D(3, 1), up()], PIXELS, True),
    "upsampled probabilities": (
        IMAGE,
        lambda: [layers.Conv2D(3, 1, activation="softmax"), up()],
        PIXELS,
        False,
    ),
    "transposed": (
        IMAGE,
        lambda: [layers.Conv2DTranspose(3, 2, 2, activation="softmax")],
        PIXELS,
        False,
    ),
    "flattened": (
        IMAGE,
        lambda: [dense(), layers.Reshape((20, 3)), layers.Softmax()],
        Kind(rank=1),
        True,
    ),
    "one sigmoid": (
        IMAGE,
        lambda: [layers.Conv2DTranspose(1, 2, 2, activation="sigmoid")],
        PIXELS,
        False,
    ),
    "overlapping masks": (
        IMAGE,
        lambda: [layers.Conv2D(3, 1, activation="sigmoid")],
        Kind(True, 2),
        True,
    ),
    "voxels": (VOLUME, lambda: [layers.Conv3D(3, 1, activation="softmax")], Kind(rank=3), True),
    "first": (IMAGE, lambda: [layers.Conv2D(3, 1, data_format="channels_first")], FIRST, True),
    "first, normalised": (
        IMAGE,
        lambda: [dense(), layers.LayerNormalization(), to_first(), layers.Softmax(1)],
        FIRST,
        False,
    ),
    "first, one sigmoid": (IMAGE, lambda: [dense(1, "sigmoid"), to_first()], FIRST, True),
    "first, overlapping": (
        IMAGE,
        lambda: [dense(3, "sigmoid", use_bias=False), to_first()],
        Kind(True, 2, 1),
        False,
    ),
}


def calibrations(head):
    size = head.width
    if head.kind.multi_label:
        lines = np.column_stack([np.linspace(0.5, 2, size), np.arange(size)])
        return [Calibration(2, by_label=lines, coupling=c) for c in (None, (1.1, 0.3, -0.5, -1))]
    linear = {"temperature": 2, "bias": np.arange(size)}
    if size > 2:
        linear["matrix"] = RNG.normal(0, 0.2, (size, size))
    return [Calibration(**linear), Calibration(**linear, bend=(1.1, 0.1, -0.1), floor=0.01)]


@pytest.mark.parametrize("name", HEADS)
def test_a_head_is_read_and_then_gives_its_calibrated_probabilities(name, tmp_path):
    shape, parts, kind, holds = HEADS[name]
    x = RNG.normal(size=(4, *shape)).astype("float32")
    told = (
        {"multi_label": True, "from_logits": False} if name == "pooled after the sigmoids" else {}
    )
    for number in (0, 1):
        model = stack(shape, *parts())
        model = keras.Model(model.inputs[0], model.outputs[0]) if number else model
        loss = None if name != "upsampled probabilities" else "categorical_crossentropy"
        head = read_head(model, x, loss=loss, **told)
        assert head.kind == kind
        calibration, options = calibrations(head)[number], {"axis": kind.axis}
        before = ops.convert_to_numpy(model(x))
        expected = calibration.apply(before, from_logits=head.from_logits, **options)
        folded = fold(model, [head], calibration, x)
        appended = "calibration" in [layer.name for layer in folded.layers]
        if not number:
            assert appended != holds
        if appended:
            folded.save(tmp_path / "model.keras")
            folded = keras.saving.load_model(tmp_path / "model.keras")
        after = ops.convert_to_numpy(folded(x))
        after = keras.activations.softmax(after, kind.axis) if head.from_logits else after
        np.testing.assert_allclose(ops.convert_to_numpy(after), expected, atol=1e-4)


def bce_and_dice(y, logits):
    shares = ops.sigmoid(logits)
    dice = 1 - 2 * ops.sum(y * shares) / ops.sum(y + shares)
    return ops.mean(losses.binary_crossentropy(y, logits, from_logits=True)) + dice


def own_entropy(y, logits):
    penalty = 1e-4 * ops.square(ops.logsumexp(logits, axis=-1))
    return penalty - ops.sum(y * ops.log_softmax(logits), axis=-1)


@pytest.mark.parametrize(
    ("loss", "labels", "hints", "multi_label"),
    [
        (losses.BinaryFocalCrossentropy(from_logits=True), None, {}, True),
        (losses.CategoricalCrossentropy(from_logits=True), None, {}, False),
        (None, np.array([[1, 1, 0], [0, 0, 1]]), {}, True),
        (None, np.array([[1, 0, 0], [0, 0, 1]]), {}, False),
        (None, np.array([[1, 0, 0], [0, 0, 1]]), {"multi_label": True}, True),
        (None, np.array([[0.4, 0.3, 0.3], [0, 0.9, 0.1]]), {}, False),
        (None, np.array([[0.9, 0.9, 0.1], [0.1, 0.1, 0.9]]), {}, True),
        (bce_and_dice, np.array([[1, 0, 0], [0, 0, 0]]), {}, True),
        (own_entropy, np.array([[1, 0, 0], [0, 0, 0]]), {}, False),
        ("squared_hinge", np.array([[1, 0, 0], [0, 0, 1]]), {}, False),
    ],
)
def test_logits_are_of_several_labels_if_the_loss_the_labels_or_the_user_say_so(
    loss, labels, hints, multi_label
):
    model, x = stack(TABLE, dense()), toys.problem(2, 0)[0]
    (head,) = read_heads(model, x, Hints(**hints), loss=loss, labels=labels)
    assert head.kind.multi_label == multi_label


@pytest.mark.parametrize(
    ("shape", "top", "loss", "y", "options", "message"),
    [
        (TABLE, (3, "sigmoid"), "categorical_crossentropy", np.eye(3), {}, "`multi_label=True`"),
        (TABLE, (3, "softmax"), None, np.eye(3), {"multi_label": True}, "ends in a softmax"),
        (TABLE, (3, "sigmoid"), None, np.arange(3), {}, "multi-label, with 3 labels"),
        (TABLE, (3,), None, np.eye(3) * [1, 1, 0], {}, "`multi_label=True`"),
        (TABLE, (3,), bce_and_dice, np.eye(3), {}, "for one softmax or .*`multi_label=True`"),
        (IMAGE, (2,), None, np.eye(3, 2)[np.arange(60).reshape(3, 4, 5) % 3], {}, "`multi_label="),
        (TOKENS, (3, "softmax"), None, np.full((3, 5), -100), {}, "`ignore_label=-100`"),
        (TOKENS, (3, "softmax"), None, np.zeros((3, 4)), {}, "5 positions.*labels have 4"),
        (TOKENS, (3, "softmax"), None, np.zeros(3), {}, r"\(samples, tokens\)"),
        (TOKENS, (3, "softmax"), None, np.zeros((3, 5)), {"ignore_label": 0}, "Every label"),
        (IMAGE, (1,), "mse", np.zeros((3, 4, 5)), {}, "regression"),
    ],
)
def test_what_is_unclear_is_refused_with_its_remedy(shape, top, loss, y, options, message):
    model = stack(shape, dense(*top))
    model.compile(loss=loss)
    with pytest.raises(ValueError, match=message):
        keras_pcs.calibrate(model, (RNG.normal(size=(3, *shape)), y), **options)


def test_masks_that_never_overlap_and_have_no_background_each_keep_their_sigmoid():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(32, *IMAGE)).astype("float32")
    y = np.eye(3, 2)[(2 * x[..., :3] + rng.gumbel(size=(32, 4, 5, 3))).argmax(axis=-1)]
    model = stack(IMAGE, layers.Conv2D(2, 1))
    model.set_weights([(6 * np.eye(6, 2) - 4 * np.eye(6, 1, -2))[None, None], np.zeros(2)])
    model.compile(loss=bce_and_dice)
    found, told = (
        keras_pcs.calibrate(model, (x, y), **options) for options in ({}, {"multi_label": True})
    )
    assert toys.same_weights(found.get_weights(), told.get_weights())
    before, after = (
        np.mean(np.logaddexp(0, (1 - 2 * y) * run_eagerly(m, x))) for m in (model, found)
    )
    assert after < 0.6 * before


def test_calibrating_some_outputs_leaves_every_other_exactly_as_it_is():
    inputs = keras.Input(TABLE)
    first = dense(3, "softmax", name="first")(inputs)
    second, third = dense(4, "sigmoid", name="second")(first), dense(1, name="third")(first)
    model, x = keras.Model(inputs, [first, second, third]), toys.problem(4, 0)[0]
    before = model.predict_on_batch(x)
    heads = read_heads(model, x, Hints(["second", 0]))
    both = Calibration(outputs=[calibrations(head)[1] for head in heads])
    after = fold(model, heads, both, x).predict_on_batch(x)
    for own, position in zip(both.outputs, (1, 0), strict=True):
        np.testing.assert_allclose(after[position], own.apply(before[position]), atol=1e-5)
    np.testing.assert_array_equal(after[2], before[2])
    with pytest.raises(ValueError, match="several outputs"):
        both.apply(before[0])


def test_the_summary_says_how_far_an_output_that_was_not_scored_has_moved(tmp_path):
    case = CASES["several outputs"]
    run = case.train(tmp_path)
    names = {"kind": ["x", "y", "z"]}
    options = {"output": ["kind", "tags"], "class_names": names, "fine_tune": None, "blend": False}
    result = run.search(None, **options, batch_size=100).search(0, verbose=0)
    (x, y), text = run.validation, " ".join(result.summary().split())
    before, after = (m.predict_on_batch(x)["size"] for m in (run.model, result.model))
    assert f"has moved by {np.sqrt(np.mean((after - before) ** 2)):.3g}," in text
    first, second = (np.mean((values - y["size"]) ** 2) for values in (before, after))
    assert f"loss {'rose' if second > first else 'fell'} from {first:.4g} to {second:.4g}" in text
    assert result.to_dict()["class_names"] == [*"xyz", *"0123"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "or a list"), ({"output": ["kind", 0]}, "each output once"), ({"output": []}, "once")],
)
def test_the_outputs_must_be_named(options, message):
    with pytest.raises(ValueError, match=message):
        keras_pcs.calibrate(several_network(), several_data(4, RNG), **options)


@pytest.mark.parametrize("name", ["labels", "tokens", "channels first", "several outputs"])
def test_a_model_that_was_never_compiled_is_fine_tuned_on_the_loss_that_suits_it(name, tmp_path):
    case = CASES[name]
    model, data = case.network(), [case.samples(120, seed) for seed in (0, 1)]
    store = toys.drifted_store(model, tmp_path, 2)
    weights = {0: 0.9} if name in ("tokens", "channels first") else None
    tuning = keras_pcs.FineTuning(learning_rate=0.03, epochs=4, class_weight=weights)
    search = toys.Run(model, store, *data).search(None, fine_tune=tuning, **case.options)
    assert search.evaluate(dict.fromkeys(store.blocks, 2)).nll < 0.97 * case.nll(model, data[1])


@pytest.mark.parametrize(
    ("kind", "shape"),
    [(PIXELS, (2, 4, 5, 3)), (FIRST, (2, 3, 4, 5)), (Kind(rank=2, axis=None), (2, 4, 5))],
)
def test_the_positions_are_found_wherever_the_units_are(kind, shape):
    assert kind.places(shape) == (4, 5)
