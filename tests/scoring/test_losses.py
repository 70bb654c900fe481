import json

import keras
import numpy as np
import pytest
import scipy.special
from keras import ops

from keras_pcs import losses

LOGITS = np.array(
    [[2, 0, -1], [0.5, 0.2, 0.1], [-1, 3, 0], [0, 0.3, 2.5], [1, 1.2, 0], [4, 0, 0]], "float32"
)
LABELS = np.array([0, 1, 1, 0, 0, 0])
CROSS_ENTROPY = 0.84659
KINDS = [losses.Brier, losses.MMCE, losses.Focal, losses.SampleDependentFocal, losses.DualFocal]


def value(loss, *arguments):
    return ops.convert_to_numpy(loss(*arguments))


def gradient(loss, labels, logits, policy="float32"):
    """The gradient for logits that a model computes in `policy`'s type, by one step of SGD."""
    layer = keras.layers.Dense(logits.shape[1], use_bias=False, dtype=policy)
    model = keras.Sequential([keras.Input((len(logits),)), layer])
    layer.kernel.assign(logits)
    model.compile(keras.optimizers.SGD(1.0), loss, run_eagerly=True, auto_scale_loss=False)
    assert np.isfinite(model.train_on_batch(np.eye(len(logits)), labels))
    return logits - layer.kernel.numpy()


# MMCE's values follow its definition. The others are from the code of the paper's authors.
@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (losses.Brier, {}, 0.49579),
        (losses.Focal, {}, 0.46234),
        (losses.Focal, {"gamma": 0}, CROSS_ENTROPY),
        (losses.SampleDependentFocal, {}, 0.41447),
        (losses.DualFocal, {}, 0.52104),
        (losses.MMCE, {"weight": 1, "weighted": False}, CROSS_ENTROPY + 0.20507),
        (losses.MMCE, {"weight": 1}, CROSS_ENTROPY + 0.41015),
        (losses.MMCE, {}, CROSS_ENTROPY + 2 * 0.41015),
    ],
)
def test_reference_values_in_every_form_and_after_serialising(kind, options, expected):
    for from_logits, outputs in [(True, LOGITS), (False, scipy.special.softmax(LOGITS, 1))]:
        config = keras.losses.serialize(kind(from_logits=from_logits, **options))
        loss = keras.losses.deserialize(json.loads(json.dumps(config)))
        for labels in (LABELS, LABELS[:, None], np.eye(3)[LABELS]):
            assert value(loss, labels, outputs) == pytest.approx(expected, abs=2e-5)


def test_weighted_mmce_divides_by_each_groups_own_size():
    # Two correct samples and a wrong one, all with confidence 0.8: 2 * 0.2 / 2 - 0.8 / 1.
    arguments = [0, 0, 1], np.array([[0.8, 0.2]] * 3)
    extra = value(losses.MMCE(1), *map(np.array, arguments))
    assert extra - value(losses.MMCE(0), *map(np.array, arguments)) == pytest.approx(0.6)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_match_finite_differences(kind):
    loss, direction = kind(from_logits=True), np.random.default_rng(0).normal(size=LOGITS.shape)
    up, down = (value(loss, LABELS, LOGITS + step * direction) for step in (1e-3, -1e-3))
    slope = np.vdot(gradient(loss, LABELS, LOGITS), direction)
    assert slope == pytest.approx((up - down) / 2e-3, abs=2e-3)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("kind", [*KINDS, lambda **options: losses.Focal(0.5, **options)])
def test_extreme_logits_have_finite_gradients(kind, policy):
    logits = np.array([[6e4, -6e4, 0], [6e4, -6e4, 0], [0, 0, 0]], "float32")
    loss = kind(from_logits=True)
    assert np.isfinite(gradient(loss, np.array([0, 1, 2]), logits, policy)).all()
    # All are right and certain, so MMCE's root is at zero and one of its groups is empty.
    assert not gradient(loss, np.array([0, 0]), logits[:2], policy).any()


@pytest.mark.parametrize("kind", KINDS)
def test_overflowed_and_saturated_outputs_have_finite_losses(kind):
    labels, logits = np.array([0, 1]), np.array([[np.inf, -np.inf]] * 2, "float16")
    for loss, outputs in [(kind(from_logits=True), logits), (kind(), np.array([[1.0, 0]] * 2))]:
        assert 0.9 < value(loss, labels, outputs) < np.inf


def test_a_confident_mistake_keeps_its_gradient():
    logits = np.array([[500, 0]], "float32")
    found = gradient(losses.Focal(from_logits=True), np.array([1]), logits)
    np.testing.assert_allclose(found, [[1, -1]], atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_one_sigmoid_is_two_classes(kind):
    z, labels = LOGITS[:, 1], np.array([0, 1, 1, 0, 0, 1])
    expected = value(kind(from_logits=True), labels, np.stack([0 * z, z], 1))
    assert value(kind(from_logits=True), labels, z[:, None]) == pytest.approx(expected)
    assert value(kind(), labels, scipy.special.expit(z)) == pytest.approx(expected, abs=1e-5)


def test_soft_labels_and_sample_weights_count():
    soft, weights = 0.7 * np.eye(3)[LABELS] + 0.1, np.arange(6.0)
    stock = keras.losses.CategoricalCrossentropy(from_logits=True, reduction="sum")
    ours = losses.Focal(0, from_logits=True, reduction="sum")
    assert value(ours, soft, LOGITS, weights) == pytest.approx(value(stock, soft, LOGITS, weights))


def test_bad_input_is_refused_or_gives_nan():
    assert np.isnan(value(losses.Brier(), LABELS, LOGITS))
    for labels in (LABELS + 2, LABELS - 1, LABELS + 0.5, np.ones((6, 3))):
        assert np.isnan(value(losses.Brier(from_logits=True), labels, LOGITS))
    with pytest.raises(ValueError, match="3 classes"):
        losses.Brier()(np.eye(4)[LABELS], LOGITS)
    with pytest.raises(ValueError, match=r"Expected \(batch, classes\)"):
        losses.Brier()(LABELS[None], LOGITS[None])
    with pytest.raises(ValueError, match="`gamma` must be"):
        losses.DualFocal(-1)


def test_a_mixed_precision_model_learns_and_reloads(tmp_path):
    keras.utils.set_random_seed(0)
    head = keras.layers.Dense(3, "softmax", dtype="mixed_float16")
    model = keras.Sequential([keras.Input((6,)), head])
    model.compile(keras.optimizers.Adam(0.1), losses.MMCE(3, weighted=False))
    history = [model.train_on_batch(np.eye(6), LABELS) for _ in range(30)]
    assert history[-1] < 0.6 * history[0]
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").loss.get_config() == (
        model.loss.get_config()
    )
