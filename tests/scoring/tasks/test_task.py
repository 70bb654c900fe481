import keras
import numpy as np
import pytest

from keras_pcs.data.batches import Batch
from keras_pcs.data.tables import Table
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.kinds import Kind
from keras_pcs.models.heads.outputs import Output
from keras_pcs.scoring.tasks.factory import task_for

CLASSES = np.arange(120) % 3
KINDS = {
    "classes": (Kind(), (3,), CLASSES),
    "soft": (Kind(), (3,), np.eye(3)[CLASSES] / 2 + np.eye(3)[CLASSES - 1] / 2),
    "labels": (Kind(multi_label=True), (3,), np.eye(3)[CLASSES]),
    "pixels": (Kind(rank=2), (2, 2, 3), np.tile(CLASSES[:, None, None], (1, 2, 2))),
}


def read(kind, shape, y):
    head = Head(Output(), 3, True, kind=kind)
    task = task_for((head,), lambda: ((1, *shape),), lambda head, table: None)
    logits = np.random.default_rng(0).normal(size=(len(y), *shape)).astype("float32")
    return task, task.samples(Table.from_arrays(Batch(logits, y, None), 32), "data"), logits


@pytest.mark.parametrize("name", KINDS)
def test_a_descent_minimises_the_nll_that_is_scored(name):
    task, samples, outputs = read(*KINDS[name])
    (head,), every = task.heads, np.arange(len(samples))
    logits = np.empty((len(samples.owners), task.num_classes))
    task.write_logits(logits, samples, every, outputs)
    p = samples.predictions(logits)
    (shares,), (weights,) = task.descent_targets(samples, every, len(every))
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    found = loss(shares, task.descent_logits(head, head.tensor_logits(outputs)), weights)
    assert float(found) == pytest.approx(np.average(p.losses, weights=p.weights), rel=1e-5)
    assert samples.one_class_each == (name == "classes")
    assert task.in_small_batches(samples.table).batch_size == (4 if name == "pixels" else 32)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("classes", "18 in all, and 6 of class 0. Aim for at least 100 in all and 10 of each"),
        ("soft", "18 in all, and 6 of class 0."),
        ("labels", "18. Aim for at least 100."),
        ("pixels", "18. Aim for at least 20."),
    ],
)
def test_too_few_samples_are_counted(name, said):
    task, samples, _ = read(*KINDS[name])
    assert task.shortage(samples) is None
    assert task.shortage(samples.take(np.s_[:18])).startswith(said)


@pytest.mark.parametrize("name", ["classes", "soft"])
def test_samples_take_other_class_shares(name):
    _, samples, _ = read(*KINDS[name])
    shares = np.array([0.1, 0.3, 0.6])
    np.testing.assert_allclose(samples.with_class_shares(shares).class_shares(3), shares)


def test_only_the_scored_classes_of_whole_samples_have_shares():
    task, _, _ = read(Kind(ignore_label=1), (3,), CLASSES)
    assert task.share_classes().tolist() == [True, False, True]
    with pytest.raises(ValueError, match="one class for each sample"):
        read(*KINDS["pixels"])[0].share_classes()
