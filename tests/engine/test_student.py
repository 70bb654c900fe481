"""What a student learns from its teachers."""

import keras
import numpy as np
import pytest
from scipy import special

from keras_pcs.engine.student import Student, Teacher
from keras_pcs.engine.working import WorkingModel
from tests import toys

X = toys.problem(64, 0)[0]


def linear(seed):
    keras.utils.set_random_seed(seed)
    return keras.Sequential(
        [keras.Input((6,)), keras.layers.Dropout(0.5), keras.layers.Dense(3, "softmax")]
    )


@pytest.mark.parametrize("noisy", [False, True])
def test_a_step_is_that_towards_the_mean_of_calibrated_teachers(noisy):
    model, others, heats = linear(0), [linear(1), linear(2)], [0.5, 3.0]
    working = WorkingModel(model, X)
    teachers = [
        Teacher(dict(enumerate(m.get_weights())), [t]) for m, t in zip(others, heats, strict=True)
    ]
    student = Student(working, keras.optimizers.SGD(), teachers, [1.5], 2, seed=0)
    weights, shown = np.arange(64, dtype="float32") % 3, -X if noisy else X
    batch = student.taught(X, weights)
    student.trainer.train((b for b in [batch._replace(x=(X, shown)[: 1 + noisy])] * 2), [0.1, 0])

    def softened(network, x, heat=1):
        return special.softmax(x @ network.get_weights()[0] / (2 * heat), axis=1)

    targets = np.mean([softened(m, shown, t) for m, t in zip(others, heats, strict=True)], axis=0)
    gradient = 2 / 1.5 * X.T @ (weights[:, None] * (softened(model, X, 1.5) - targets)) / 64
    expected = model.get_weights()[0] - 0.1 * gradient
    np.testing.assert_allclose(working.network.get_weights()[0], expected, atol=1e-5)
