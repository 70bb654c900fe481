import keras
import numpy as np
import pytest

from keras_pcs import FineTuning
from keras_pcs.data.reading import open_training
from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.working import WorkingModel
from tests import toys

X, Y = toys.problem(320, 0)


def fine_tuner_for(model, data=(X, Y), constants=None, **settings):
    training = open_training(data, 32, None, None)
    working = WorkingModel(model, training.first.x, constants=constants)
    return FineTuner(working, FineTuning(**settings), training, seed=0), working, training


class WithoutConfig(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return keras.ops.convert_to_tensor(0.2)


def finished_cosine():
    optimizer = keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.5, 100))
    optimizer.iterations.assign(100)
    return optimizer


@pytest.mark.parametrize(
    ("own", "settings", "kind", "rate"),
    [
        (lambda: keras.optimizers.SGD(0.1, momentum=0.9), {}, "SGD", 0.01),
        (lambda: keras.optimizers.Adam(2e-5), {}, "Adam", 2e-6),
        (lambda: keras.optimizers.SGD(WithoutConfig()), {}, "SGD", 0.02),
        (finished_cosine, {}, "SGD", 5e-4),
        (None, {}, "Adam", 1e-4),
        (lambda: keras.optimizers.SGD(0.1), {"optimizer": "adam"}, "Adam", 1e-4),
        (None, {"optimizer": keras.optimizers.RMSprop(0.02)}, "RMSprop", 0.02),
        (lambda: keras.optimizers.SGD(0.1), {"learning_rate": 0.3}, "SGD", 0.3),
    ],
)
def test_the_rate_suits_the_optimizer(own, settings, kind, rate):
    model = toys.network()
    if own:
        model.compile(own(), toys.LOSS)
    optimizer = fine_tuner_for(model, **settings)[0].optimizer
    assert type(optimizer).__name__ == kind
    assert float(optimizer.learning_rate) == pytest.approx(rate)


@pytest.mark.parametrize("how", ["fine-tune", "refresh"])
def test_ten_steps_at_momentum_099_leave_no_stale_statistics(how):
    model = toys.network(norm=True)
    model.get_layer("norm").moving_mean.assign(np.full(32, 100.0))
    model.get_layer("norm").moving_variance.assign(np.full(32, 100.0))
    fine_tuner, working, training = fine_tuner_for(model, learning_rate=0.0)
    fine_tuner.run() if how == "fine-tune" else working.refresh(training, 0)
    activations = keras.ops.convert_to_numpy(model.get_layer("first")(X))
    mean, variance = working.network.get_layer("norm").get_weights()[2:]
    np.testing.assert_allclose(mean, activations.mean(0), atol=0.05)
    np.testing.assert_allclose(variance, activations.var(0), rtol=0.15)


@pytest.mark.parametrize("how", ["flag", "store", "training=False"])
def test_frozen_batch_norm_stays_frozen(how):
    model = toys.network(norm=True)
    model.get_layer("norm").trainable = how != "flag"
    if how == "training=False":
        inputs = keras.Input((6,))
        model = keras.Model(inputs, model(inputs, training=False))
    constants = {"flag": set(), "store": {2, 3, 4, 5}, "training=False": {4, 5}}[how]
    fine_tuner, working, training = fine_tuner_for(model, constants=constants)
    fine_tuner.run()
    working.refresh(training, 0)
    before, after = model.get_weights(), working.network.get_weights()
    assert toys.same_weights(before[4:6], after[4:6])
    assert not np.array_equal(before[0], after[0])


def test_the_users_loss_is_the_default():
    model = toys.network()
    model.compile("adam", lambda y, p: 0 * keras.ops.sum(p, axis=1))
    fine_tuner, working, _ = fine_tuner_for(model)
    fine_tuner.run()
    assert toys.same_weights(model.get_weights(), working.network.get_weights())


def test_class_weights_equal_the_same_sample_weights():
    outcomes = []
    for data, settings in [
        ((X, Y), {"class_weight": {0: 5}}),
        ((X, Y, np.where(Y == 0, 5.0, 1.0)), {}),
        ((X, Y), {}),
    ]:
        fine_tuner, working, _ = fine_tuner_for(toys.network(), data, **settings)
        fine_tuner.run()
        outcomes.append(working.network.get_weights())
    assert toys.same_weights(outcomes[0], outcomes[1])
    assert not toys.same_weights(outcomes[0], outcomes[2])


@pytest.mark.parametrize(
    "settings", [{"epochs": 0}, {"steps_per_epoch": 1.5}, {"learning_rate": -1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        FineTuning(**settings)


@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
def test_several_steps_for_each_call_train_as_single_ones_do(class_weight, monkeypatch):
    weights, singles = [], []
    for steps in (1, 4):
        model = toys.network(norm=True)
        model.compile(keras.optimizers.SGD(0.5), toys.LOSS, steps_per_execution=steps)
        fine_tuner, working, _ = fine_tuner_for(
            model, (X[:300], Y[:300]), class_weight=class_weight
        )
        if steps > 1:
            monkeypatch.setattr(working.network, "train_on_batch", singles.append)
        fine_tuner.run()
        weights.append(working.network.get_weights())
    assert not singles
    for single, grouped in zip(*weights, strict=True):
        np.testing.assert_allclose(grouped, single, atol=1e-4)
