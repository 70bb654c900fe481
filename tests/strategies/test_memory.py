import numpy as np
import pytest

from keras_pcs.strategies.base import Space
from keras_pcs.strategies.memory import Memory
from keras_pcs.strategies.settings import PRESETS


@pytest.mark.parametrize(
    ("preset", "term_weights", "trials", "expected"),
    [
        ("default", (1, 10), [(5, 0), None, (0, 1)], [[-1], [1], [0]]),
        ("default", (1,), [(3,), (3,)], [[0], [0]]),
        ("default", (1,), [(3,)], [[0]]),
        ("published", (1, 25), [(0.3, 0), None, (0.1, 0.2)], [[0.3, 0], [0.3, 0.2], [0.1, 0.2]]),
        ("published", (1,), [(-2,), (6,), (0,)], [[0], [1], [0.25]]),
        ("published", (-1,), [(0.9,), (0.4,), None], [[0.9], [0.4], [0.4]]),
    ],
    ids=["ranks", "ties", "one trial", "error and ECE", "out of range", "higher is better"],
)
def test_targets(preset, term_weights, trials, expected):
    memory = Memory(Space((1,), term_weights), PRESETS[preset])
    for terms in trials:
        memory.add(np.ones((1, 1)), terms)
    np.testing.assert_allclose(memory.targets(), expected, rtol=1e-6)
