"""Groups that the user names, and groups that the inputs show."""

import keras
import numpy as np
import pytest

from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.reading import open_held_out
from tests.data.checking import checked

NOTHING = (None, None)
X, Y, IDS = np.arange(24.0)[:, None], np.arange(24) % 5, np.arange(24) // 3


class Batches(keras.utils.PyDataset):
    def __init__(self, batches):
        super().__init__()
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


class DataLoader:
    """What the library takes for torch's loader. `change` makes each pass's samples."""

    def __init__(self, change):
        self.change = change

    def __iter__(self):
        return iter(batched(*self.change(), 5))


def batched(x, y, size):
    return [(x[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]


def same_sets(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def given(groups, data=(X, Y), **options):
    """Returns the units, and the true ids as the inputs tell them."""
    held_out = open_held_out(data, "validation_data", **options)
    places = held_out.table.column(held_out.table.columns.x)[:, 0].round().astype(int)
    return given_groups(groups, held_out, data).units, IDS[places]


def find(x, training=None, y=None):
    """Returns the units in the order of `x`, and the note."""
    y = np.zeros(len(keras.tree.flatten(x)[0]), int) if y is None else y
    if training is not None:
        training = training, np.resize(y, len(keras.tree.flatten(training)[0]))
    table, (units, note, _) = checked((x, y), training, allow_overlap=True)
    return None if units is None else units[np.argsort(table.rows)], note


def copies(rng, groups, size, features, noise):
    ids = rng.permutation(np.arange(groups * size) // size)
    return rng.normal(size=(groups, features))[ids] + rng.normal(
        0, noise, (len(ids), features)
    ), ids


def share_kept_whole(units, ids):
    return np.mean([len(set(units[ids == group])) == 1 for group in set(ids)])


@pytest.fixture
def rng():
    return np.random.default_rng(100)


@pytest.mark.parametrize(
    "groups",
    [
        list(-IDS),
        IDS[:, None],
        [f"patient {i}" for i in IDS],
        [(i // 2, "ab"[i % 2]) for i in IDS],
        np.column_stack([IDS // 2, IDS % 2]),
        [[1, "1", (1,), b"1", 1.5, 2, "2", ""][i] for i in IDS],
    ],
)
def test_units_do_not_depend_on_the_spelling_of_ids(groups):
    units, ids = given(groups)
    assert same_sets(units, ids)
    assert units.dtype == "int64"
    assert list(units) == list(given(IDS)[0])


def test_units_do_not_depend_on_the_order_of_rows(rng):
    order = rng.permutation(24)
    assert list(given(IDS[order], (X[order], Y[order]))[0]) == list(given(IDS)[0])


def test_a_series_is_read_by_position():
    pd = pytest.importorskip("pandas")
    for dtype in ["category", "string", "Int64"]:
        series = pd.Series(IDS, index=np.roll(np.arange(24), 1)).astype(dtype)
        assert same_sets(*given(series))
        with pytest.raises(ValueError, match="missing id"):
            given(series.where(IDS != 2))


def test_distinct_ids_make_no_units():
    assert given(range(24))[0] is None


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (IDS[1:], "23 ids, but `validation_data` has 24 samples"),
        ([*IDS, 9], "25 ids, but `validation_data` has 24 samples"),
        ([*IDS[1:], None], "missing id at position 23"),
        (np.where(IDS == 1, np.nan, IDS), "missing id at position 3"),
        ([(1, None)] * 24, "missing id"),
        ("patient", "is a str"),
        ([{}] * 24, "cannot be an id"),
        ([7] * 24, "in one group"),
    ],
)
def test_bad_ids_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        given(groups)


def augmented():
    return X + np.random.uniform(-0.1, 0.1, X.shape), Y  # noqa: NPY002


@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.parametrize("data", [(X, Y), Batches(batched(X, Y, 5)), DataLoader(augmented)])
def test_ids_for_the_whole_follow_their_samples(data, steps):
    units, ids = given(IDS, data, batch_size=5, steps=steps)
    assert len(units) == (15 if steps else 24)
    assert same_sets(units, ids)
    with pytest.raises(ValueError, match="27 ids"):
        given([*IDS, 9, 9, 9], data, batch_size=5, steps=steps)


@pytest.mark.parametrize("y", [Y, 0 * Y])
def test_a_stream_that_shuffles_is_refused(y):
    def shuffled():
        order = np.random.permutation(24)  # noqa: NPY002
        return X[order], y[order]

    with pytest.raises(ValueError, match="another order on each pass"):
        given(IDS, DataLoader(shuffled))


@pytest.mark.parametrize("with_training", [True, False])
@pytest.mark.parametrize(
    ("shape", "whole"),
    [
        ((60, 10, 6, 0.05), 1),
        ((120, 10, 20, 0.05), 1),
        ((100, 5, 2, 0), 1),
        ((150, 4, 20, 0.3), 0.9),
    ],
)
def test_copies_are_found_on_any_scales(rng, shape, whole, with_training):
    x, ids = copies(rng, *shape)
    scales = np.logspace(-4, 4, shape[2])
    training = rng.normal(size=(1000, shape[2])) * scales if with_training else None
    units, note = find(x * scales, training)
    assert share_kept_whole(units, ids) >= whole
    assert len(set(units)) >= 0.95 * shape[0]
    assert "near copies" in note


def test_copies_are_numbered_alike_in_any_order(rng):
    x, ids = copies(rng, 60, 5, 6, 0.05)
    order = np.argsort(ids)
    assert list(find(x[order])[0]) == list(find(x)[0][order])


@pytest.mark.parametrize("as_text", [False, True])
def test_texts_that_differ_in_one_word_are_copies(rng, as_text):
    ids = rng.permutation(300) // 5
    x = rng.integers(1, 5000, (60, 24))[ids]
    x[np.arange(300), rng.integers(24, size=300)] = rng.integers(1, 5000, 300)
    x = (
        np.array([" ".join(map(str, row)) for row in x])
        if as_text
        else np.pad(x, [(0, 0), (0, 40)])
    )
    assert same_sets(find(x)[0], ids)


def test_inputs_of_every_kind_are_read(rng, tmp_path):
    x, ids = copies(rng, 40, 5, 12, 0.01)
    x[ids % 4 == 0, 0], x[ids == 1, 1] = np.nan, np.inf
    np.save(tmp_path / "x.npy", x)
    inputs = {
        "mapped": np.load(tmp_path / "x.npy", mmap_mode="r"),
        "others": (ids % 2 == 0, np.where(ids % 3, "né", ""), np.full(200, np.nan)),
        "empty": np.zeros((200, 0)),
        "image": rng.integers(255, size=(40, 20, 20, 3), dtype="uint8")[ids],
    }
    assert same_sets(find(inputs)[0], ids)


def test_copies_are_found_across_padded_lengths(rng):
    ids = rng.permutation(200) // 4
    x = rng.integers(1, 5000, (50, 12))[ids]
    batches = [
        (np.pad(part, [(0, 0), (0, 1 + number % 3)]), y)
        for number, (part, y) in enumerate(batched(x, ids, 20))
    ]
    table, grouping = checked(Batches(batches))
    assert same_sets(grouping.units, table.column(table.columns.y))


def test_no_global_generator_moves(rng):
    x, ids = copies(rng, 40, 5, 6, 0.05)
    stream = Batches(batched(rng.normal(size=(1000, 6)), np.zeros(1000, int), 50))
    before = np.random.get_state()  # noqa: NPY002
    assert checked((x, 0 * ids), stream)[1].note
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("kind", ["windows", "frames"])
def test_a_sequence_is_cut_into_blocks_longer_than_its_memory(rng, kind):
    windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(1207, 8)), 8, axis=0)
    units, note = find(windows if kind == "windows" else windows.mean(axis=-1))
    assert np.count_nonzero(np.diff(units)) + 1 == len(set(units)) >= 10
    assert np.median(np.bincount(units)) > 16
    assert "Successive" in note


@pytest.mark.parametrize("features", [1, 2, 6, 100])
@pytest.mark.parametrize("rows", [5, 40, 600])
def test_independent_rows_are_left_alone(rng, rows, features):
    x = rng.normal(size=(rows, features))
    assert find(x) == find(x, rng.normal(1, size=(500, features))) == NOTHING


@pytest.mark.parametrize("classes", [3, 30])
def test_tight_classes_in_sorted_order_are_left_alone(rng, classes):
    y = np.arange(600) * classes // 600
    x = 20 * rng.normal(size=(classes, 10))[y] + rng.normal(size=(600, 10))
    assert find(x, y=y) == find(x, y=np.eye(classes)[y]) == NOTHING


def test_rows_sorted_by_a_column_are_no_sequence(rng):
    x = rng.normal(size=(600, 2))
    assert find(x[np.argsort(x[:, 0])]) == NOTHING


@pytest.mark.parametrize(("columns", "values"), [(3, 5), (8, 2), (2, 40)])
def test_categories_repeat_by_nature(rng, columns, values):
    x, training = rng.integers(values, size=(2, 900, columns))
    for rows in (x, x[np.lexsort(x.T)]):
        assert find(rows) == find(rows, training) == NOTHING


def test_clusters_that_the_training_data_share_are_natural(rng):
    x, _ = copies(rng, 60, 20, 10, 0.05)
    assert find(x[:400])[1]
    assert find(x[:400], x[400:]) == NOTHING


def test_training_data_show_that_plain_rows_are_copies(rng):
    x, training = rng.integers(6, size=(2, 1000, 6))
    ids = rng.permutation(500) // 5
    assert share_kept_whole(find(x[ids], training)[0], ids) == 1
