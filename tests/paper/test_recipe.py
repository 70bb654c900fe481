import keras
import numpy as np
import pytest
import scipy.special

import keras_pcs
from keras_pcs import paper
from tests import toys
from tests.scoring.test_losses import CROSS_ENTROPY, LABELS, LOGITS

X, Y = toys.problem(300, 0)
# The last batch is short. The small ones' gradients are below the clip, and the others' above.
BATCHES = [np.s_[:128], np.s_[128:256], np.s_[256:257], np.s_[257:259], np.s_[259:]] * 2
RATES = [0.1] * 4 + [0.01] * 3 + [0.001] * 3


def linear_model():
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((toys.FEATURES,)), keras.layers.Dense(3)])


def by_formula(weights, batches, rates, l2):
    """PyTorch's SGD on summed cross-entropy. Returns the weights and each gradient's norm."""
    w, velocity, norms = np.vstack(weights).astype("float64"), 0, []
    for rows, rate in zip(batches, rates, strict=True):
        x = np.c_[X[rows], np.ones(len(Y[rows]))]
        gradient = x.T @ (scipy.special.softmax(x @ w, 1) - np.eye(3)[Y[rows]])
        norms.append(np.linalg.norm(gradient))
        velocity = 0.9 * velocity + gradient * min(1, 2 / norms[-1]) + l2 * w
        w = w - rate * velocity
    return w, norms


def train(model):
    for rows, rate in zip(BATCHES, RATES, strict=True):
        model.optimizer.learning_rate = rate
        model.train_on_batch(X[rows], Y[rows])


def test_training_follows_pytorchs_formula_and_the_model_reloads(tmp_path):
    model = linear_model()
    expected, norms = by_formula(model.get_weights(), BATCHES, RATES, 5e-4)
    assert min(norms) < 2 < max(norms)
    model.compile(**paper.compile_arguments())
    train(model)
    np.testing.assert_allclose(np.vstack(model.get_weights()), expected, atol=1e-6)

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.train_on_batch(X, Y)
    assert toys.same_weights(model.get_weights(), loaded.get_weights())


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["cross_entropy", "label_smoothing", "brier"])
def test_training_equals_pytorch(loss):
    torch = pytest.importorskip("torch")
    model = toys.network(activation=None, norm=True)
    model.get_layer("norm").epsilon = 1e-5
    nn = torch.nn
    twin = nn.Sequential(
        *(nn.Linear(toys.FEATURES, 32), nn.BatchNorm1d(32), nn.ReLU()),
        *(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)),
    )
    for theirs, ours in zip(twin.parameters(), model.trainable_weights, strict=True):
        theirs.data = torch.tensor(ours.numpy().T.copy())
    model.compile(**paper.compile_arguments(loss))
    optimizer = torch.optim.SGD(twin.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    smoothing = 0.05 * (loss == "label_smoothing")
    for step, rate in enumerate(np.repeat([0.1, 0.01, 0.001], 9)):
        rows = slice(step % 3 * 128, step % 3 * 128 + 128)
        model.optimizer.learning_rate = optimizer.param_groups[0]["lr"] = float(rate)
        model.train_on_batch(X[rows], Y[rows])
        optimizer.zero_grad()
        logits, labels = twin(torch.tensor(X[rows])), torch.tensor(Y[rows])
        if loss == "brier":
            ((logits.softmax(1) - torch.eye(3)[labels]) ** 2).sum(1).mean().backward()
        else:
            nn.CrossEntropyLoss(reduction="sum", label_smoothing=smoothing)(
                logits, labels
            ).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 2)
        optimizer.step()
    for theirs, ours in zip(twin.parameters(), model.trainable_weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy().T, atol=2e-6)


SMOOTHED = 0.95 * CROSS_ENTROPY - 0.05 * scipy.special.log_softmax(LOGITS, 1).mean()
SUMS = {
    "cross_entropy": 6 * CROSS_ENTROPY,
    "brier": 0.49579,
    "mmce": 6 * (CROSS_ENTROPY + 2 * 0.41015),
    "label_smoothing": 6 * SMOOTHED,
    "fl3": 6 * 0.46234,
    "flsd53": 6 * 0.41447,
    "dual_focal": 6 * 0.52104,
}


@pytest.mark.parametrize("name", SUMS)
def test_every_loss_but_brier_is_summed(name):
    loss = paper.compile_arguments(name)["loss"]
    assert 128 * float(loss(LABELS, LOGITS)) == pytest.approx(SUMS[name], abs=1e-4)


def test_an_unknown_loss_is_refused():
    with pytest.raises(ValueError, match="flsd53"):
        paper.compile_arguments("focal")


@pytest.mark.parametrize(
    ("loss", "size"),
    [
        (paper.compile_arguments()["loss"], 1),
        (keras.losses.SparseCategoricalCrossentropy(from_logits=True), 128),
    ],
)
def test_the_published_fine_tuning_follows_pytorchs_formula(loss, size, tmp_path):
    model = linear_model()
    model.compile("adam", loss)
    toys.drifted_store(model, tmp_path, 2)
    x, y = toys.problem(200, 1)
    settings = paper.search_settings("tiny_imagenet")
    settings["fine_tune"] = keras_pcs.FineTuning(
        optimizer=settings["fine_tune"].optimizer, epochs=40
    )
    settings["batch_size"] = size
    trial = keras_pcs.PredecessorCombinationSearch(
        model, tmp_path, train_data=(X[:size], Y[:size]), validation_data=(x, y), **settings
    ).evaluate({})
    w, _ = by_formula(model.get_weights(), [np.s_[:size]] * 40, [1e-3] * 40, 1e-4)
    nll = keras_pcs.metrics.negative_log_likelihood(y, x @ w[:-1] + w[-1], from_logits=True)
    assert trial.nll == pytest.approx(nll, abs=2e-6)
