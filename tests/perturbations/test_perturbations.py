"""What is chosen for each kind of input, and what each change leaves alone."""

import functools
import types

import keras
import numpy as np
import pytest
from keras import layers

from keras_pcs.data.batches import Batch, map_arrays
from keras_pcs.models.heads.kinds import Kind
from keras_pcs.perturbations.given import GivenChanges
from keras_pcs.perturbations.menu import find_menu

START, END = 101, 102


def menu_of(batch, *parts, perturb="auto", **kind):
    heads = [types.SimpleNamespace(kind=Kind(**kind))]
    return find_menu(perturb, keras.Sequential([*parts, layers.Dense(2)]), heads, [batch], batch.x)


def changed(change, batch, seed=0):
    before = map_arrays(np.copy, batch)
    made = change(batch, np.random.default_rng(seed))
    keras.tree.map_structure(np.testing.assert_array_equal, batch, before)
    made = map_arrays(
        lambda a: a if isinstance(a, np.ndarray) else keras.ops.convert_to_numpy(a), made
    )
    assert map_arrays(np.shape, made) == map_arrays(np.shape, batch)
    return made


def labels(count):
    return np.zeros(count, "int32")


def sentences(left=False, padding=0, seed=0):
    rng = np.random.default_rng(seed)
    ids, lengths = rng.integers(3, 90, (200, 12), "int32"), rng.integers(3, 13, 200)
    ids[:, 0], ids[np.arange(200), lengths - 1] = START, END
    ids[np.arange(12) >= lengths[:, None]] = padding
    return ids[:, ::-1].copy() if left else ids


@pytest.mark.parametrize(
    ("shape", "dtype"), [((32, 20, 3), "uint8"), ((3, 32, 20), "float32"), ((20, 20), "float32")]
)
def test_an_image_is_shifted_by_whole_pixels_up_to_a_sixteenth(shape, dtype):
    x = np.random.default_rng(0).integers(256, size=(200, *shape)).astype(dtype)
    menu = menu_of(batch := Batch(x, labels(200), None))
    assert [change.name for change in menu.for_labels] == ["shifts", "shifts and erasing"]
    made = changed(menu.for_labels[0], batch).x
    assert made.dtype == dtype
    old, new = (np.moveaxis(a, 1, -1) if shape[0] == 3 else a for a in (x, made))
    most, found = old.shape[1] // 16, set()
    for before, after in zip(old, new, strict=True):
        (shift,) = [
            (down, across)
            for down in range(-3, 4)
            for across in range(-3, 4)
            if np.array_equal(
                np.roll(before, (down, across), (0, 1))[3:-3, 3:-3], after[3:-3, 3:-3]
            )
        ]
        found.add(shift)
    assert found == {(d, a) for d in range(-most, most + 1) for a in (-1, 0, 1)}


def test_half_of_the_images_get_a_box_and_a_students_are_mixed():
    x = np.random.default_rng(0).integers(2, size=(200, 20, 20, 1)).astype("float32")
    menu = menu_of(batch := Batch(x, labels(200), None))
    grey = (changed(menu.for_labels[1], batch).x % 1 > 0).mean(axis=(1, 2, 3))
    assert 0.4 < (grey > 0).mean() < 0.6
    assert grey.max() == pytest.approx(0.35**2, abs=0.04)
    assert (changed(menu.for_students, batch).x % 1 > 0).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("first", [False, True])
def test_a_pixels_label_and_weight_move_with_it(first):
    x = np.random.default_rng(0).integers(3, size=(8, 16, 18, 1)).astype("float32")
    classes = x[..., 0].astype("int32")
    y = np.moveaxis(np.eye(3, dtype="float32")[classes], -1, 1) if first else classes
    batch = Batch(x, y, x[..., 0] + 1)
    made = changed(menu_of(batch, rank=2, axis=1 if first else -1).for_labels[0], batch)
    assert (made.x != x).mean() > 0.3
    np.testing.assert_array_equal(made.y.argmax(axis=1) if first else made.y, made.x[..., 0])
    np.testing.assert_array_equal(made.weights, made.x[..., 0] + 1)


def test_labels_that_could_not_follow_rule_out_a_shift():
    batch = Batch(np.zeros((4, 16, 16, 3), "float32"), np.zeros((4, 8, 8), "int32"), None)
    assert menu_of(batch, rank=2) == ((), None, "images")


@pytest.mark.parametrize(("left", "padding"), [(False, 0), (True, 0), (False, 1)])
def test_padding_and_special_tokens_stay_and_a_tokens_label_moves(left, padding):
    ids = sentences(left, padding)
    real = ids != padding
    batch = Batch({"ids": ids, "mask": real}, np.where(real, ids % 5, -1).astype("int32"), None)
    menu = menu_of(batch, layers.Embedding(103, 2), rank=1)
    for change in menu.for_labels:
        (x, y, _), kept = changed(change, batch), []
        np.testing.assert_array_equal(x["mask"], x["ids"] != padding)
        np.testing.assert_array_equal(y, np.where(x["mask"], x["ids"] % 5, -1))
        for row in x["ids"][:, :: -1 if left else 1].tolist():
            end = row.index(END)
            assert (row[0], set(row[end + 1 :]) - {padding}) == (START, set())
            assert row[1:end]
            assert not {START, END, padding} & set(row[1:end])
            kept += row[1:end]
        assert len(kept) / (real.sum() - 400) == pytest.approx(1 - change.dropped, abs=0.04)
    mild = changed(menu.for_labels[0], batch).x["ids"]
    for before, after in zip(map(iter, ids.tolist()), mild, strict=True):
        assert all(token in before for token in after[after != padding])  # In their order.


def test_a_text_without_padding_only_has_tokens_replaced():
    ids = np.random.default_rng(0).zipf(1.5, (200, 12)).clip(max=99).astype("int32")
    batch = Batch(ids, labels(200), None)
    change = menu_of(batch, layers.Embedding(100, 2)).for_students
    assert change.name == "replaced tokens"
    assert 0.1 < (changed(change, batch).x != ids).mean() < 0.2


def test_a_second_text_of_the_same_length_is_left_alone():
    batch = Batch((sentences(), sentences(seed=1)), labels(200), None)
    made = changed(menu_of(batch, layers.Embedding(103, 2)).for_students, batch)
    assert sorted(map(np.array_equal, made.x, batch.x)) == [False, True]


@pytest.mark.parametrize("encode", [str, str.encode])
def test_strings_lose_words_and_keep_their_markers(encode):
    texts = [f"[start] {' '.join(f'w{n}' for n in row[row > 0][1:-1])}" for row in sentences()]
    batch = Batch(np.array(list(map(encode, texts)), object)[:, None], labels(200), None)
    reader = type("TextVectorization", (keras.Layer,), {})()
    change = menu_of(batch, reader).for_labels[0]
    rows = [text.split() for text in changed(change, batch).x.flat]
    assert all(row[0] == encode("[start]") and row[1:] for row in rows)
    total = sum(len(text.split()) - 1 for text in texts)
    assert sum(len(row) - 1 for row in rows) / total == pytest.approx(0.85, abs=0.04)


def test_a_series_keeps_its_padding_and_its_categories():
    rng = np.random.default_rng(0)
    x = np.stack([rng.normal(size=(100, 32)), rng.integers(1, 4, (100, 32))], -1).astype("float32")
    padded = np.arange(32) >= rng.integers(10, 33, (100, 1))
    x[padded] = 0
    menu = menu_of(batch := Batch(x, labels(100), None), layers.GRU(2))
    for change in (*menu.for_labels, menu.for_students):
        made = changed(change, batch).x
        np.testing.assert_array_equal((made == 0).all(axis=2), padded)
        assert set(made[~padded, 1]) == {1, 2, 3}
        is_old = np.isin(made[~padded, 0], x[..., 0])
        assert is_old.all() if change.name == "shifts" else is_old.mean() < 0.01
        assert (made != x).mean() > 0.3


def test_a_tables_cells_stay_within_their_columns_and_one_hot_rows_stay_whole():
    rng = np.random.default_rng(0)
    hot = np.eye(4)[rng.integers(4, size=500)]
    table = np.hstack([rng.normal(size=(500, 2)), (hot - 0.25) / 0.43]).astype("float32")
    codes = (rng.integers(7, size=(500, 9)) + 10 * np.arange(9)).astype("int32")
    x = {"table": table, "codes": codes, "name": np.array(["a"] * 500, object)}
    menu = menu_of(batch := Batch(x, labels(500), None), layers.Embedding(90, 2))
    made = changed(menu.for_students, batch).x
    assert menu.inputs == "a table"
    assert ((made["table"][:, 2:] > 0).sum(axis=1) == 1).all()
    assert (made["codes"] // 10 == np.arange(9)).all()
    assert all(np.isin(made["table"][:, n], table[:, n]).all() for n in range(6))
    assert (made["table"][:, :2] != table[:, :2]).mean() == pytest.approx(0.25, abs=0.04)


def test_a_seed_decides_the_change():
    batch = Batch(sentences(), labels(200), None)
    change = menu_of(batch, layers.Embedding(103, 2)).for_students
    first, again, other = (changed(change, batch, seed).x for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


IMAGES = Batch(np.random.default_rng(0).random((8, 6, 6, 3), "float32"), labels(8), None)


def noisy(x, scale):
    x += np.random.default_rng().normal(0, scale, x.shape)
    return x


@pytest.mark.parametrize(
    "make",
    [
        lambda size: lambda x: x * np.random.uniform(1, 1 + size),  # noqa: NPY002
        lambda size: functools.partial(noisy, scale=size),
        lambda size: lambda x: noisy(x, size),
        lambda size: layers.GaussianNoise(size),
        lambda size: (lambda layer: lambda x: layer(x, training=True))(layers.GaussianNoise(size)),
    ],
)
def test_the_users_function_changes_a_copy_and_is_told_from_another(make):
    first, same, other = (
        menu_of(IMAGES, perturb=make(size)).for_students for size in (0.1, 0.1, 0.2)
    )
    assert first.stamp == same.stamp != other.stamp
    made = changed(first, IMAGES).x
    assert made.dtype == "float32"
    assert (made != IMAGES.x).all()


@pytest.mark.parametrize("function", [lambda x: (x, x), lambda x: x[0], lambda x: x[:4], print])
def test_a_function_that_returns_something_else_is_refused(function):
    with pytest.raises(ValueError, match="`perturb` must return the inputs alone"):
        GivenChanges.checked(function, IMAGES, IMAGES.x)


def test_a_stamp_depends_on_no_training_batch_and_on_every_setting():
    def stamp(function, batch=IMAGES):
        return GivenChanges.checked(function, batch, IMAGES.x).stamp

    assert stamp(np.negative) == stamp(np.negative, IMAGES._replace(x=IMAGES.x + 1))
    assert stamp(layers.RandomFlip("horizontal")) != stamp(layers.RandomFlip("vertical"))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bool"])
def test_one_hot_steps_are_shifted_and_a_table_beside_them_is_not(dtype):
    rng = np.random.default_rng(0)
    real = np.arange(32) < rng.integers(10, 33, (100, 1))
    steps = (np.eye(4)[rng.integers(4, size=(100, 32))] * real[..., None]).astype(dtype)
    batch = Batch({"a": rng.random((100, 10), "float32"), "b": steps}, labels(100), None)
    made = changed(menu_of(batch, layers.Conv1D(2, 2)).for_students, batch).x
    np.testing.assert_array_equal(made["a"], batch.x["a"])
    np.testing.assert_array_equal(made["b"].sum(axis=2), real)
    assert (made["b"] != steps).any()


def test_many_bands_come_first_if_the_convolution_says_so():
    x = np.zeros((4, 13, 16, 16), "float32") + np.arange(13, dtype="float32")[:, None, None]
    menu = menu_of(
        batch := Batch(x, labels(4), None), layers.Conv2D(2, 2, data_format="channels_first")
    )
    np.testing.assert_array_equal(changed(menu.for_labels[0], batch).x, x)


def test_none_changes_nothing():
    assert menu_of(IMAGES, perturb=None) == ((), None, "images")
