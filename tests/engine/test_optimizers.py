"""Our steps are those of `fit`, with every optimizer and each of its options."""

import contextlib
import inspect

import keras
import numpy as np
import pytest
from keras import layers, optimizers

import keras_pcs
from keras_pcs import FineTuning
from keras_pcs.data.batches import Batch
from keras_pcs.data.reading import open_training
from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.optimizers import OptimizerRecipe, rates_of, steps_taken
from keras_pcs.engine.working import WorkingModel
from keras_pcs.stages.further.cycle import Cycle
from keras_pcs.stages.further.race import Race
from tests import toys

RATE, STEPS, SIZE = 0.02, 4, 8
X, Y = toys.problem(STEPS * SIZE, 0)
EXPORTED = {
    name: kind
    for name, kind in vars(optimizers).items()
    if inspect.isclass(kind) and issubclass(kind, keras.Optimizer) and name != "Optimizer"
}


class Net(keras.Model):
    """Its layers get other names in a copy."""

    def __init__(self, **named):
        super().__init__(**named)
        self.first, self.head = layers.Dense(5, "tanh"), layers.Dense(3, "softmax", dtype="float32")

    def call(self, x):
        return self.head(self.first(x))


def undecayed(model, **named):
    optimizer = optimizers.AdamW(RATE, weight_decay=5.0)
    optimizer.exclude_from_weight_decay(**named)
    return optimizer


def several(model):
    slow = optimizers.SGD(RATE / 4, momentum=0.9)
    owners = optimizers.OptimizerMap(optimizers.Adam(RATE), {f".*/{model.first.name}/.*": slow})
    return optimizers.MultiOptimizer(owners)


CASES = {
    **{name: lambda _, kind=kind: kind(RATE) for name, kind in EXPORTED.items()},
    "LossScaleOptimizer": lambda _: optimizers.LossScaleOptimizer(optimizers.SGD(RATE), 64.0, 2),
    "accumulation": lambda _: optimizers.Adam(RATE, gradient_accumulation_steps=2),
    "EMA": lambda _: optimizers.SGD(RATE, use_ema=True, ema_momentum=0.5),
    "EMA written back": lambda _: optimizers.SGD(
        RATE, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=2
    ),
    "clipnorm": lambda _: optimizers.SGD(RATE, clipnorm=0.05),
    "global_clipnorm": lambda _: optimizers.SGD(RATE, global_clipnorm=0.05),
    "clipvalue": lambda _: optimizers.SGD(RATE, clipvalue=0.01),
    "undecayed by name": lambda model: undecayed(model, var_names=["kernel"]),
    "undecayed by variable": lambda model: undecayed(model, var_list=[model.head.kernel]),
    "Muon without a layer": lambda model: optimizers.Muon(RATE, exclude_layers=[model.head.name]),
    "mixed_float16": lambda _: optimizers.SGD(RATE),
    "mixed_bfloat16": lambda _: optimizers.SGD(RATE),
}
if "MultiOptimizer" in EXPORTED:
    CASES["MultiOptimizer"] = several
    CASES["several, with loss scaling"] = lambda m: optimizers.LossScaleOptimizer(several(m), 8.0)


@contextlib.contextmanager
def policy(case):
    keras.config.set_dtype_policy(case if case.startswith("mixed_") else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")


def compiled(case):
    keras.utils.set_random_seed(0)
    with policy(case):
        model = Net()
        model(X)
        model.compile(CASES[case](model), toys.LOSS)
    return model


def tuner_of(model):
    working = WorkingModel(model, X, labels=Y)
    return working, FineTuner(working, FineTuning(), open_training((X, Y), SIZE, None, None), 0)


class LastWeights(keras.callbacks.Callback):
    """Before `fit` ends by putting any moving average in their place."""

    def on_epoch_end(self, epoch, logs=None):
        self.weights = self.model.get_weights()


@pytest.mark.parametrize("case", CASES)
def test_our_steps_are_those_of_fit_whatever_was_trained_before(case):
    model = compiled(case)
    a = model.get_weights()
    b = [weight + 0.3 for weight in a]
    working, tuner = tuner_of(model)

    def ours(start):
        working.network.set_weights(start)
        pairs = zip(np.split(X, STEPS), np.split(Y, STEPS), strict=True)
        tuner.trainer.train((Batch(x, y, None) for x, y in pairs), [RATE] * STEPS)
        return working.network.get_weights()

    first, other, again = ours(a), ours(b), ours(a)
    assert toys.same_weights(first, again)
    assert type(tuner.optimizer) is type(model.optimizer)
    state = sum(np.prod(variable.shape) for variable in tuner.optimizer.variables)
    assert tuner.recipe.copies() * model.count_params() <= state

    model.set_weights(b)
    # On TensorFlow, `fit` would build it in a trace, and lose any copies of the weights.
    model.optimizer.build(model.trainable_variables)
    model.fit(X, Y, SIZE, shuffle=False, verbose=0, callbacks=[last := LastWeights()])
    assert not toys.same_weights(last.weights, b)
    for own, theirs in zip(other, last.weights, strict=True):
        np.testing.assert_allclose(own, theirs, atol=1e-6)


def test_loss_scaling_goes_on_from_the_scale_that_training_ended_at():
    model = compiled("mixed_float16")
    model.optimizer.build(model.trainable_variables)
    model.optimizer.dynamic_scale.assign(32.0)
    assert tuner_of(model)[1].optimizer.initial_scale == 32


def test_a_schedule_is_read_at_batches_and_not_at_updates():
    schedule = optimizers.schedules.PolynomialDecay(0.0, 40, end_learning_rate=0.01)
    model = toys.network()
    model.compile(optimizers.SGD(schedule, gradient_accumulation_steps=2), toys.LOSS)
    model.optimizer.variables[0].assign(40)
    assert rates_of(model.optimizer) == pytest.approx((0.01, 0.01))
    assert steps_taken(model) == 40


@pytest.mark.skipif(keras.backend.backend() != "jax", reason="only JAX compiles each operation")
def test_a_schedule_is_traced_once_to_be_read():
    calls = []

    class Counted(optimizers.schedules.CosineDecay):
        def __call__(self, step):
            calls.append(step)
            return super().__call__(step)

    optimizer = optimizers.SGD(Counted(0.01, 40))
    optimizer.variables[0].assign(40)
    calls.clear()
    assert rates_of(optimizer) == pytest.approx((0, 0.01), abs=1e-8)
    assert len(calls) == 1


@pytest.mark.parametrize("case", sorted({"ScheduleFreeAdamW", "MultiOptimizer"} & CASES.keys()))
def test_a_search_with_a_budget_improves_on_such_a_run(case, tmp_path, monkeypatch):
    model, train = compiled(case), toys.problem(256, 1)
    model.fit(*train, epochs=6, callbacks=[keras_pcs.PredecessorCheckpoint(tmp_path)], verbose=0)
    toys.script_race(monkeypatch, [[Cycle("student", 6, 0, teachers=(0,))]])
    monkeypatch.setattr(Race, "has_paid", lambda *_: False)
    search = toys.Run(model, tmp_path, train, toys.problem(300, 2)).search(None, blend=False)
    rows = search.search(0, budget=50, verbose=0).to_dict()["rows"]
    assert rows["cool-down"]["nll"] < rows["your model"]["nll"]
    assert rows["further training"]["objective"] < 1.05 * rows["your model"]["objective"]


@pytest.mark.parametrize(
    ("optimizer", "copies"),
    [
        (optimizers.SGD(), 0),
        (optimizers.SGD(momentum=0.9, use_ema=True), 1),
        (optimizers.Adam(amsgrad=True, gradient_accumulation_steps=2), 4),
        (optimizers.LossScaleOptimizer(optimizers.AdamW()), 2),
    ],
)
def test_the_size_of_an_optimizers_state_is_known_before_it_is_built(optimizer, copies):
    assert OptimizerRecipe(optimizer, 0.1, toys.network()).copies() == copies
    assert not optimizer.built


@pytest.mark.skipif("MultiOptimizer" not in EXPORTED, reason="This Keras has none")
def test_the_map_of_several_optimizers_need_not_know_the_untrained_weights():
    model = toys.network(norm=True)
    owners = dict.fromkeys((w.path for w in model.trainable_weights), optimizers.SGD(RATE))
    model.compile(optimizers.MultiOptimizer(lambda weight: owners[weight.path]), toys.LOSS)
    model.fit(X, Y, SIZE, verbose=0)
    working, tuner = tuner_of(model)
    tuner.trainer.train((Batch(X, Y, None) for _ in range(1)), [RATE])
    assert not toys.same_weights(working.network.get_weights(), model.get_weights())


def test_steps_in_groups_do_not_end_in_the_moving_average():
    def trained(group):
        model = toys.network()
        optimizer = optimizers.SGD(RATE, use_ema=True, ema_overwrite_frequency=100)
        model.compile(optimizer, toys.LOSS, steps_per_execution=group)
        working, tuner = tuner_of(model)
        tuner.trainer.reset()
        tuner.trainer.go_on([Batch(X, Y, None)] * 4)
        return working.network.get_weights()

    for grouped, single in zip(trained(2), trained(1), strict=True):
        np.testing.assert_allclose(grouped, single, atol=1e-6)
