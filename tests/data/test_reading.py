import tracemalloc

import h5py
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_pcs.data.checks.overlap import Used, check_equal_rows
from keras_pcs.data.identity import hash_rows
from keras_pcs.data.reading import open_held_out, open_training
from tests import toys
from tests.data.checking import surveyed

X, Y = toys.problem(50, 0)


class Slices(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return X[16 * index :][:16], Y[16 * index :][:16]


def loader(tmp_path):
    torch = pytest.importorskip("torch")
    samples = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    return torch.utils.data.DataLoader(samples, 16, shuffle=True)


def hdf5(tmp_path):
    return h5py.File(tmp_path / "x.h5", "w").create_dataset("x", data=X), Y


FORMS = {
    "float64": lambda _: (X.astype("float64"), Y),
    "lists": lambda _: [X.tolist(), Y.tolist()],
    "pandas": lambda _: (pd.DataFrame(X, index=range(50, 0, -1)), pd.Series(Y)),
    "tensors": lambda _: (tf.constant(X), tf.constant(Y)),
    "hdf5": hdf5,
    "tf.data": lambda _: tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(50).batch(16),
    "PyDataset": lambda _: Slices(),
    "DataLoader": loader,
}


def contents(held_out):
    return held_out.table.read(np.arange(len(held_out.table)))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(form, tmp_path):
    data = FORMS[form](tmp_path)
    clean, other = open_held_out((X, Y), "data"), open_held_out(data, "data")
    assert other.name == clean.name
    np.testing.assert_array_equal(contents(other).x, contents(clean).x)
    np.testing.assert_array_equal(contents(other).y, contents(clean).y)
    assert surveyed(data).name == clean.name


def test_several_inputs_and_weights_stay_with_their_samples():
    columns = ({"row": np.arange(50), "text": np.arange(50).astype(str)}, Y, np.arange(50) / 2)
    x, y, weights = contents(
        open_held_out(tf.data.Dataset.from_tensor_slices(columns).batch(7), "data")
    )
    assert list(map(int, x["text"])) == x["row"].tolist() == (2 * weights).tolist()
    np.testing.assert_array_equal(y, Y[x["row"]])


def test_batches_of_different_lengths_are_never_mixed():
    data = tf.data.Dataset.range(1, 4).map(lambda n: (tf.fill((5, n), n), tf.fill((5,), n)))
    table = open_held_out(data, "data").table
    batches = [table.read(filled) for _, filled in table.full_batches()]
    assert [(batch.x.shape[1], set(batch.y)) for batch in batches] == [(n, {n}) for n in (1, 2, 3)]


def test_data_are_streamed(tmp_path):
    class Large(keras.utils.PyDataset):
        def __len__(self):
            return 100

        def __getitem__(self, index):
            return np.full((10, 10_000), index, "float32"), np.zeros(10)

    on_disk = np.memmap(tmp_path / "x", "float32", "w+", shape=(1000, 10_000)), np.zeros(1000)
    tracemalloc.start()
    for data in (Large(), on_disk):
        surveyed(data, 10)
        assert sum(len(b.y) for b in open_held_out(data, "data", 10).table.epoch(0)) == 1000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < on_disk[0].nbytes / 5


def test_augmented_data_keep_one_name():
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(16)
    data = data.map(lambda x, y: (x + tf.random.normal(tf.shape(x)), y))
    assert len({surveyed(data).name for _ in range(2)}) == 1


@pytest.mark.parametrize(("steps", "size"), [(4, 16), (5, 10), (None, 32), (1000, 32)])
def test_arrays_are_batched_as_in_training(steps, size):
    assert open_training((X, Y), None, None, steps).batch_size == size


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: X, "needs labels"),
        (lambda: (X, Y[:-1]), "unequal lengths"),
        (lambda: (X[:0], Y[:0]), "no samples"),
        (lambda: iter([(X, Y)]), "only once"),
        (lambda: tf.data.Dataset.from_tensor_slices((X, Y)), "Batch it"),
        (lambda: tf.data.Dataset.from_tensors((X, Y)).repeat(), "endless"),
        (lambda: (tf.ragged.constant([[1], [1, 2]]), [0, 1]), "ragged"),
    ],
)
def test_bad_data_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        open_held_out(data(), "validation_data")


def test_steps_bound_an_endless_dataset():
    data = tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(8)
    assert len(open_held_out(data, "data", steps=3).table) == 24


@pytest.mark.parametrize("categories", [3, 8, 30])
def test_natural_duplicates_are_no_overlap_but_a_leak_among_them_is(categories):
    rows = hash_rows(np.random.default_rng(0).integers(categories, size=(2500, 4)))
    check_equal_rows(rows[2000:], Used(rows[:2000]), "a", "b")
    if categories > 3:  # With fewer, every possible row is in the training data anyway.
        with pytest.raises(ValueError, match="500 of the 500"):
            check_equal_rows(rows[2000:], Used(rows), "a", "b")


def test_a_small_leak_warns():
    with pytest.warns(UserWarning, match="20 of the 1000"):
        check_equal_rows(np.arange(1000), Used(np.arange(980, 3000)), "a", "b")


@pytest.mark.parametrize("known", [True, False], ids=["known to be endless", "of unknown length"])
def test_endless_training_data_are_read_for_as_long_as_in_training(known):
    data = tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(8)
    data = data if known else data.filter(lambda x, y: True)
    assert len(surveyed(data, steps=3).samples) == 24


def test_a_generator_that_seems_endless_warns():
    def endless():
        while True:
            yield np.zeros((1, 2), "float32"), np.zeros(1, "int32")

    spec = tf.TensorSpec((1, 2)), tf.TensorSpec((1,), "int32")
    data = tf.data.Dataset.from_generator(endless, output_signature=spec).take(2001)
    with pytest.warns(UserWarning, match="no known length.*`validation_steps`"):
        assert len(open_held_out(data, "validation_data").table) == 2001


def test_an_overlap_is_refused_from_a_twentieth_on():
    with pytest.warns(UserWarning, match=r"60 of the 1200 .* matter little"):
        check_equal_rows(np.arange(1200), Used(np.arange(1140, 3000)), "a", "b")
    with pytest.raises(ValueError, match=r"61 of the 1200 .* calibrated wrongly"):
        check_equal_rows(np.arange(1200), Used(np.arange(1139, 3000)), "a", "b")


@pytest.mark.parametrize("columns", [["age", "city"], ["city", "age"]])
def test_a_table_of_strings_and_numbers_is_told_to_be_a_dict(columns):
    frame = pd.DataFrame({"age": X[:, 0], "city": Y.astype(str)})[columns]
    for table in (frame, frame.to_numpy()):
        with pytest.raises(ValueError, match=r"`validation_data`.*`dict\(frame\)`"):
            open_held_out((table, Y), "validation_data")
        with pytest.raises(ValueError, match=r"`train_data`.*`dict\(frame\)`"):
            open_training((table, Y), None, None, None)
    assert len(open_held_out((dict(frame), Y), "validation_data").table) == 50


@pytest.mark.parametrize("form", [list, pd.Series])
def test_a_missing_string_is_named_by_its_row(form):
    with pytest.raises(ValueError, match=r"missing value.*row 2\b"):
        open_held_out(({"city": form(["Oslo", "Rome", None])}, Y[:3]), "validation_data")


def test_preprocessed_samples_keep_their_row_numbers():
    table = open_held_out((X, Y), "data", prepare=np.negative).table
    np.testing.assert_array_equal(table.inputs(np.arange(50)), -X[table.rows])


@pytest.mark.parametrize(
    ("in_epoch", "in_all", "size"),
    [(176, 0, 256), (175, 0, 256), (None, 175 * 23, 256), (173, 0, 32), (0, 0, 32), (None, 0, 32)],
)
def test_the_batch_size_is_found_whether_or_not_fit_dropped_the_short_batch(in_epoch, in_all, size):
    data = np.zeros((45_000, 1), "float32"), np.zeros(45_000, int)
    training = open_training(data, None, None, in_epoch, steps_in_all=in_all)
    assert training.batch_size == size
