"""`calibrate` on several models."""

import keras
import numpy as np
import pytest
from keras import layers
from scipy import special

import keras_pcs
from keras_pcs.data.folds import read_folds
from keras_pcs.engine.selection import Likelihoods, select
from keras_pcs.models.weights import all_layers
from keras_pcs.scoring.predictions import Predictions
from tests import several, toys
from tests.several import TEST, VALIDATION


def members(model):
    return [layer for layer in all_layers(model) if layer.name.startswith("member_")]


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_models_whose_names_clash_become_one_stock_model(suffix, tmp_path):
    models = several.seeds()
    before = [model.get_weights() for model in models]
    keras_pcs.calibrate(models, VALIDATION).save(tmp_path / f"all{suffix}")
    loaded = keras.saving.load_model(tmp_path / f"all{suffix}", compile=False)
    assert len(members(loaded)) > 1
    assert loaded.output_names == ["head"]
    assert toys.true_nll(loaded) < toys.true_nll(keras_pcs.calibrate(models[0], VALIDATION))
    assert all(map(toys.same_weights, before, (model.get_weights() for model in models)))


def test_the_result_has_the_first_models_form_and_the_same_probabilities():
    models = several.seeds()
    shares, logits = (
        keras_pcs.calibrate(own, VALIDATION, method="temperature").predict_on_batch(TEST[0])
        for own in (models, models[::-1])
    )
    np.testing.assert_allclose(special.softmax(logits, axis=1), shares, atol=0.01)
    assert logits.min() < 0


def test_one_sigmoid_and_a_softmax_of_two_are_the_same_classes():
    train, validation, test = (toys.problem(size, n, 2) for n, size in enumerate([200, 600, 600]))
    one = several.fit(toys.network(1, "sigmoid"), train, loss="binary_crossentropy")
    two = several.fit(several.other_network(1, units=2), train)
    first, second = (
        keras_pcs.calibrate(pair, validation, method="temperature")
        for pair in ([one, two], [two, one])
    )
    assert len(members(first)) == 2
    yes, both = first.predict_on_batch(test[0]), second.predict_on_batch(test[0])
    np.testing.assert_allclose(yes[:, 0], both[:, 1], atol=0.01)


def test_selection_weighs_by_what_a_model_adds():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(4000, 3)) * 2
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)

    def noisy(noise):
        logits = (truth + noise * rng.normal(size=truth.shape)) / (1 + noise**2 / 3)
        return Likelihoods(Predictions(logits, labels, np.ones(len(labels))))

    each = [noisy(1), noisy(1), noisy(1.3), noisy(30)]
    shares = select(each)
    assert shares.sum() == pytest.approx(1)
    assert min(shares[:2]) > shares[2] >= shares[3] == 0
    assert np.count_nonzero(select(each, most=1)) == 1


def with_nan():
    model = several.other_network(0)
    model.layers[1].kernel.assign(np.full(model.layers[1].kernel.shape, np.nan))
    return model


def reordered():
    model, weights = several.other_network(0), several.seeds()[1].get_weights()
    model.set_weights([*weights[:-2], weights[-2][:, [1, 2, 0]], weights[-1][[1, 2, 0]]])
    return model


BAD = {
    "NaN or infinity": with_nan,
    r"the shape \(4,\) for each sample": lambda: several.other_network(0, units=4),
    "cannot take the first model's inputs": lambda: several.other_network(0, features=5),
    "classes are in another order": reordered,
    "has no weights yet": lambda: keras.Sequential([layers.Dense(3)], name="net"),
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.parametrize("call", [lambda m: keras_pcs.calibrate(m, VALIDATION), several.search])
def test_a_model_that_does_not_go_with_the_first_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=rf"Cannot use model\[1\] \('net'\)\. .*{message}"):
        call([several.seeds()[0], BAD[message]()])


def test_a_list_of_no_models_is_refused():
    with pytest.raises(ValueError, match="`model` is an empty list"):
        keras_pcs.calibrate([], VALIDATION)
    with pytest.raises(TypeError, match=r"Cannot use model\[0\]\. Expected a Keras 3"):
        keras_pcs.calibrate(["seed_1.keras"], VALIDATION)


def test_each_folds_model_is_calibrated_on_its_own_fold():
    models, folds, _ = several.folds()
    alone = [keras_pcs.calibrate(*pair) for pair in zip(models, folds, strict=True)]
    mean = special.softmax(np.mean([np.log(m.predict_on_batch(TEST[0])) for m in alone], 0), 1)
    together = keras_pcs.calibrate(models, folds)
    np.testing.assert_allclose(together.predict_on_batch(TEST[0]), mean, atol=1e-5)


def test_folds_that_do_not_match_their_models_are_refused():
    models, folds, _ = several.folds()
    with pytest.raises(
        ValueError, match=r"model\[0\].* seem to be the held-out data of model\[1\]"
    ):
        keras_pcs.calibrate(models, folds[1:] + folds[:1])
    with pytest.raises(ValueError, match="have the same weights"):
        keras_pcs.calibrate([models[0]] * 2, folds[:2])
    with pytest.raises(ValueError, match="a list of 2 sets of data, for 3 models"):
        keras_pcs.calibrate(models, folds[:2])
    with pytest.raises(ValueError, match=r"`validation_data\[1\]` repeats an earlier set"):
        keras_pcs.calibrate(models, [VALIDATION] * 3)
    with pytest.raises(ValueError, match=r"Every model but model\[2\].* as if it had been trained"):
        keras_pcs.calibrate(models, folds[2])


def test_one_set_of_data_in_a_list_is_not_taken_for_folds():
    x, y = VALIDATION
    inputs = [keras.Input((6,)), keras.Input((6,))]
    two = keras.Model(inputs, inputs)
    for data, model in [([x, y], toys.network()), ([(x, x), (y, y)], two), ([[x, x], y], two)]:
        assert read_folds(data, 2, model) == {"validation_data": data}
    assert len(read_folds([((x, x), (y, y))] * 2, 2, two)) == 2
