"""The one training step."""

import keras
import numpy as np
import pytest

from keras_pcs.data.batches import Batch
from keras_pcs.engine.training import Trainer, falling_rates
from keras_pcs.engine.working import WorkingModel
from tests import toys

X, Y = toys.problem(96, 0)
RATES = [0.01, 0.03, 0.02]


def batches(x=X, y=Y):
    return (Batch(x[start : start + 32], y[start : start + 32], None) for start in (0, 32, 64))


def trainer_of(model):
    working = WorkingModel(model, X)
    working.network.compile(keras.optimizers.Adam(), toys.LOSS)
    trainer = Trainer(working.network, working, seed=0)

    def trained(*arguments, **options):
        working.network.set_weights(model.get_weights())
        trainer.train(*arguments, **options)
        return working.network.get_weights()

    return trained, working


def test_its_steps_are_those_of_keras_at_the_given_rates():
    model, counts = toys.network(), []
    trained, working = trainer_of(model)
    working.meter = counts.append
    ours = trained(batches(), RATES)
    model.compile(keras.optimizers.Adam(), toys.LOSS)
    for rate, batch in zip(RATES, batches(), strict=True):
        model.optimizer.learning_rate = rate
        model.train_on_batch(batch.x, batch.y)
    for own, expected in zip(ours, model.get_weights(), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-6)
    assert counts == [3 * 32] * 3


def test_a_perturbation_changes_each_batch_before_its_step():
    trained, _ = trainer_of(toys.network(dropout=0.3))
    expected = trained(batches(-X, (-X[:, :3]).argmax(axis=1)), RATES)
    assert not toys.same_weights(trained(batches(), RATES), expected)
    found = trained(
        batches(),
        RATES,
        perturb=lambda batch: Batch(-batch.x, (-batch.x[:, :3]).argmax(axis=1), None),
    )
    assert toys.same_weights(found, expected)  # So nothing is left of the training in between.


def test_the_rates_warm_up_and_fall():
    assert falling_rates(1, 4, 2) == pytest.approx([0.5, 0.75, 0.5, 0.25])
