import dataclasses

import numpy as np
import pytest

from keras_pcs.strategies.base import Space
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.memory import Memory
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS


@pytest.mark.parametrize("preset", PRESETS)
def test_the_gradient_moves_alpha_toward_the_best_weighted_sum(preset):
    # The first term prefers late epochs in both blocks. Weighted, the second overrules it in one.
    space = Space((4, 3), (1.0, 4.0))
    settings = dataclasses.replace(PRESETS[preset], warmup_steps=150, estimator_rate=1e-2)
    rng = np.random.default_rng(0)
    memory = Memory(space, settings)
    for first, second in np.ndindex(space.sizes):
        memory.add(np.eye(4)[[first, second]], (0.9 - 0.1 * first - 0.3 * second, 0.1 * first))
    estimator, selection = Estimator(space, settings, rng), Selection(space, settings, rng)
    estimator.prepare()
    selection.prepare()
    estimator.learn(memory.choices(), memory.targets(), first=True)
    fitted = estimator.get_weights()

    for _ in range(40):
        selection.descend(estimator, selection.draw_noise(1)[0])

    picks = selection.pick(selection.draw_noise(200))
    assert picks.count((0, 2)) > 120
    assert all(second < 3 for _, second in picks)
    np.testing.assert_equal(selection.frozen_estimator.get_weights(), fitted)
