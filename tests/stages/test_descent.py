"""What the blend's steps are compiled with."""

import keras
import numpy as np
import pytest
from keras import layers

from keras_pcs.engine.working import WorkingModel
from keras_pcs.stages.blend.mixing import Mixer, Mixing
from tests import toys

X, Y = toys.problem(8, 0)


def mixer_of(model):
    working = WorkingModel(model, X, labels=Y)
    last = len(model.weights) - 1
    return working, Mixer(working, Mixing(), [(last, np.ones((2, 3), "float32"))], {last: 0})


def test_the_weights_that_are_not_mixed_are_arguments_of_the_step():
    working, mixer = mixer_of(toys.network())
    fixed = [variable.value for variable in mixer.non_trainable_variables]
    kernel = working.network.get_layer("head").kernel
    (place,) = (n for n, own in enumerate(mixer.non_trainable_variables) if own is kernel)
    fixed[place] = keras.ops.zeros(kernel.shape)
    own = [variable.value for variable in mixer.trainable_variables]
    (logits,), _ = mixer.stateless_call(own, fixed, keras.ops.convert_to_tensor(X))
    assert np.ptp(keras.ops.convert_to_numpy(logits)) == 0


class NotForXLA(layers.Identity):
    def __init__(self, **named):
        super().__init__(**named)
        self.supports_jit = False


@pytest.mark.parametrize(("kind", "expected"), [(layers.Identity, True), (NotForXLA, False)])
def test_xla_stays_off_for_a_layer_that_cannot_take_it(kind, expected, monkeypatch):
    # As on a machine with a GPU, where Keras turns it on if the layers that it sees allow.
    monkeypatch.setattr(keras.Model, "_resolve_auto_jit_compile", lambda _: True)
    model = keras.Sequential([keras.Input((6,)), kind(), layers.Dense(3, "softmax")])
    assert mixer_of(model)[1].jit_compile == expected
