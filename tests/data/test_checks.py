"""Validation data that mislead are refused or discounted, and sound ones pass."""

import keras
import numpy as np
import pytest
from scipy import ndimage

from keras_pcs.data.checks import survey
from keras_pcs.data.checks.neighbours import nearest
from tests.data.checking import checked

SOUND = (None, None, 1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, size, columns=20, classes=3, lead=0):
    x = rng.normal(size=(size, columns)).astype("float32")
    logits = 1.5 * x[:, :classes] + lead * np.eye(classes)[0]
    return x, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def patients(rng, count, rows, columns, noise):
    (x, y), ids = draw(rng, count, columns), rng.permutation(count * rows) % count
    return x[ids] + rng.normal(0, noise, x[ids].shape).astype("float32"), y[ids]


def split(rng, x, y, size):
    return [(x[rows], y[rows]) for rows in np.split(rng.permutation(len(y)), [size])]


def categories(rng, columns, values, sharpness, size=4000, skew=0):
    shares = 1 / np.arange(1, values + 1) ** skew
    x = rng.choice(values, (size, columns), p=shares / shares.sum())
    scores = rng.normal(size=(columns, values))[np.arange(columns), x].sum(axis=1)
    scores = (scores - scores.mean()) / scores.std() - 1
    return x, (sharpness * scores > rng.logistic(size=size)).astype(int)


class Changed(keras.utils.PyDataset):
    def __init__(self, x, y, change):
        super().__init__()
        self.x, self.y, self.change, self.rng = x, y, change, np.random.default_rng(1)

    def __len__(self):
        return len(self.y) // 100

    def __getitem__(self, index):
        rows = slice(100 * index, 100 * index + 100)
        return self.change(self.x[rows], self.rng), self.y[rows]


@pytest.mark.parametrize(
    "shape", [(300, 6, 100, 0.7), (300, 6, 100, 1.5), (900, 2, 20, 0.5), (12, 150, 50, 1)], ids=str
)
def test_loose_groups_count_for_no_more_than_their_number(rng, shape):
    _, (units, note, redundancy) = checked(patients(rng, *shape), draw(rng, 3000, shape[2]))
    worth = (shape[0] * shape[1] if units is None else units.max() + 1) / redundancy
    assert shape[0] / 3 < worth < 1.7 * shape[0]
    assert "could not all be told apart" in note


def test_groups_that_can_be_told_apart_are_not_discounted_twice(rng):
    _, (units, _, redundancy) = checked(patients(rng, 300, 6, 100, 0.3), draw(rng, 3000, 100))
    assert (units.max() + 1, redundancy) == (300, 1)


def test_a_small_training_set_raises_no_alarm(rng):
    assert all(checked(draw(rng, 3000, 6), draw(rng, 80, 6))[1] == SOUND for _ in range(15))


def test_resampled_or_mislabelled_training_data_show_no_groups(rng):
    validation, (x, y) = draw(rng, 1500, 4, 2, lead=3), draw(rng, 3000, 4, 2, lead=3)
    rows = np.r_[np.flatnonzero(y == 0), rng.choice(np.flatnonzero(y), np.sum(y == 0))]
    assert checked(validation, (x[rows], y[rows]))[1] == SOUND
    assert checked(validation, (x, np.where(rng.random(3000) < 0.3, 1 - y, y)))[1] == SOUND


@pytest.mark.parametrize(
    ("times", "jitter", "table"), [(19, 0, False), (2, 0, False), (10, 0.1, False), (6, 0, True)]
)
def test_oversampling_before_the_split_is_refused(rng, times, jitter, table):
    x, y = categories(rng, 6, 8, 2) if table else draw(rng, 3000, 20, 2, lead=4.6)
    extra = rng.choice(np.flatnonzero(y), (times - 1) * y.sum())
    copies = x[extra] + rng.normal(0, jitter, x[extra].shape).astype(x.dtype)
    sides = split(rng, np.vstack([x, copies]), np.r_[y, y[extra]], 1000)
    with pytest.raises(ValueError, match=r"overlap: .*oversampled.*`allow_overlap=True`"):
        checked(*sides)
    checked(*sides, allow_overlap=True)


def test_interpolating_a_rare_class_before_the_split_is_refused_and_after_it_is_not(rng):
    x, y = draw(rng, 4000, 30, 2, lead=4.6)
    rare = x[y == 1]
    first = rng.integers(len(rare), size=3000)
    second = nearest(rare, rare, 5, np.arange(len(rare)))[0][first, rng.integers(5, size=3000)]
    new = rare[first] + rng.random((3000, 1), "float32") * (rare[second] - rare[first])
    x, y = np.vstack([x, new]), np.r_[y, np.ones(3000, int)]
    assert checked(draw(rng, 1500, 30, 2, lead=4.6), (x, y))[1] == SOUND
    with pytest.raises(ValueError, match="oversampled"):
        checked(*split(rng, x, y, 1500))


def test_patients_on_both_sides_are_refused(rng):
    with pytest.raises(ValueError, match="a patient is on both sides"):
        checked(*split(rng, *patients(rng, 600, 6, 100, 0.5), 600))


def noisy(x, rng):
    return x + rng.normal(0, 0.3, x.shape).astype("float32")


def shifted(x, rng):
    moved = np.stack([np.roll(image, rng.integers(-3, 4, 2), (0, 1)) for image in x])
    return moved[:, :, :: rng.choice([-1, 1])] * rng.uniform(0.7, 1.3, (len(x), 1, 1, 1))


def rotated(x, rng):
    return np.stack([ndimage.rotate(i, rng.uniform(-90, 90), reshape=False, order=1) for i in x])


def mostly_unknown(x, rng):
    return np.where(rng.random((len(x), 1)) < 0.97, rng.normal(size=x.shape), x).astype("float32")


def word_dropout(x, rng):
    return x * (rng.random(x.shape) > 0.2)


@pytest.mark.parametrize("change", [noisy, shifted, rotated, mostly_unknown, word_dropout])
def test_validation_rows_inside_an_augmented_stream_are_refused(rng, change):
    x, y = draw(rng, 1500)
    if change in (shifted, rotated):
        x = rng.random((1500, 6, 6, 1), "float32").repeat(4, 1).repeat(4, 2)
    if change is word_dropout:
        x = rng.integers(1, 3000, (1500, 15))
    assert checked((x[-500:], y[-500:]), Changed(x[:-500], y[:-500], change))[1] == SOUND
    with pytest.raises(ValueError, match="`validation_data` and `train_data` overlap"):
        checked((x[-500:], y[-500:]), Changed(x, y, change))


@pytest.mark.parametrize("change", [lambda x: x.astype(float).round(6), np.float16])
def test_rounded_training_rows_are_refused(rng, change):
    x, y = draw(rng, 1500)
    with pytest.raises(ValueError, match="noise, rounding or augmentation"):
        checked((change(x[:400]), y[:400]), (x, y))


@pytest.mark.parametrize("sharpness", [1, 1000], ids=["noisy", "determined"])
@pytest.mark.parametrize("shape", [(3, 5, 0), (2, 40, 0), (12, 2, 0), (10, 5, 2)], ids=str)
def test_tables_whose_rows_repeat_by_nature_pass(rng, shape, sharpness):
    x, y = categories(rng, *shape[:2], sharpness, skew=shape[2])
    for rows in (x, np.eye(shape[1], dtype="float32")[x].reshape(len(x), -1)):
        assert checked(*split(rng, rows, y, 1000))[1] == SOUND


def test_noise_in_training_makes_no_groups_of_clean_rows_and_hides_no_real_ones(rng):
    def curved(size):
        x = rng.uniform(-3, 3, (size, 4))
        waves = np.sin(x @ np.random.default_rng(1).normal(size=(4, 30)) / 3)
        return waves.astype("float32"), (np.sin(3 * x[:, 0]) > 0).astype(int)

    stream = Changed(*curved(3000), lambda x, rng: noisy(noisy(x, rng), rng))
    assert checked(curved(2000), stream)[1] == SOUND
    stream = Changed(*draw(rng, 3000, 100), noisy)
    assert checked(patients(rng, 300, 6, 100, 1), stream)[1].redundancy > 2


def timetable(rng, flights, days):
    """The same flights leave each day, and chance decides which are late."""
    x = np.tile(flights, (days, 1))
    return x, (x[:, 0] > rng.logistic(size=len(x))).astype(int)


def test_rows_that_repeat_with_other_labels_are_neither_a_leak_nor_groups(rng):
    old, new = rng.normal(size=(2, 600, 8))
    training = timetable(rng, old, 8)
    assert checked(timetable(rng, old, 1), training)[1] == SOUND
    assert checked(timetable(rng, new, 4), training)[1] == SOUND


def test_such_a_table_passes_with_fewer_training_rows_than_validation_rows(rng):
    assert checked(*split(rng, *categories(rng, 2, 4, 1, size=1200), 1000))[1] == SOUND


@pytest.mark.parametrize(("items", "sharpness"), [(40, 1000), (500, 1000), (1500, 2)])
def test_repeated_items_with_much_detail_pass(rng, items, sharpness):
    x = rng.normal(size=(items, 10))[rng.integers(items, size=4000)]
    y = (sharpness * x[:, 0] > rng.logistic(size=4000)).astype(int)
    assert checked(*split(rng, x, y, 1000))[1] == SOUND


def with_shares(rng, size, shares):
    y = rng.choice(len(shares), size, p=shares)
    return rng.normal(size=(size, 8)) + y[:, None], y


@pytest.mark.parametrize(
    ("training", "validation", "refused"),
    [
        ([0.95, 0.05], [0.5, 0.5], True),
        ([0.95, 0.05], [0.86, 0.14], True),
        ([0.8, 0.15, 0.05], [1 / 3] * 3, True),
        ([0.5, 0.45, 0.05], [0, 0.1, 0.9], True),  # Sorted by class, and then split.
        ([0.25] * 4, [0.4, 0.4, 0.2, 0], True),  # The start of a sorted file.
        ([0.94, 0.06], [0.995, 0.005], True),
        ([0.5, 0.5], [0.95, 0.05], False),
        ([0.7, 0.3], [0.95, 0.05], False),
        ([0.78, 0.22], [0.71, 0.29], False),  # Another month.
    ],
)
def test_shares_are_refused_unless_the_training_data_look_resampled(
    rng, training, validation, refused
):
    sides = with_shares(rng, 1500, validation), with_shares(rng, 3000, training)
    if refused:
        with pytest.raises(ValueError, match='`class_shares="training"`'):
            checked(*sides)
    else:
        assert checked(*sides)[1] == SOUND


def test_a_class_with_copies_was_oversampled_however_rare_it_still_is(rng):
    x, y = with_shares(rng, 6000, [0.995, 0.005])
    rows = np.r_[:6000, np.flatnonzero(y).repeat(12)]
    assert checked(with_shares(rng, 2000, [0.995, 0.005]), (x[rows], y[rows]))[1] == SOUND


def test_few_groups_excuse_other_shares_only_if_they_differ_among_themselves(rng):
    (x, y), training = with_shares(rng, 1000, [0.6, 0.4]), with_shares(rng, 3000, [0.9, 0.1])
    with pytest.raises(ValueError, match="class_shares"):
        checked((x, y), training, units=np.arange(1000) % 5)
    checked((x, y), training, units=np.where(y, np.arange(1000) % 2, 2 + np.arange(1000) % 3))


def test_weights_that_restore_the_shares_count_and_few_samples_prove_nothing(rng):
    (x, y), training = with_shares(rng, 1000, [0.5, 0.5]), with_shares(rng, 3000, [0.95, 0.05])
    checked((x, y, np.where(y, 1, 19.0)), training)
    checked((x[:20], np.arange(20) < 4), training)


@pytest.mark.parametrize(("factor", "words"), [(255, "more"), (1 / 255, "less")])
def test_inputs_that_were_scaled_otherwise_are_refused(rng, factor, words):
    (x, y), training = draw(rng, 300), draw(rng, 300)
    with pytest.raises(ValueError, match=rf"vary 2\d\d times {words}"):
        checked((x * factor, y), training)
    checked((x * factor, y), training, allow_shift=True)
    checked((x * np.where(np.arange(20) < 14, factor, 1), y), training)  # As a fortnight's dates.


@pytest.mark.parametrize(
    ("shape", "factor", "offset", "words"),
    [
        ((16, 16, 1), 2, -1, "vary 2.0 times more"),
        ((16, 16, 1), 0.25, 0, "vary 4.0 times less"),
        ((16, 16, 1), 1, -0.5, "lie far from"),
        ((256,), 2, -1, "vary 2.0 times more"),
        ((8,), 1, 273, "lie far from"),
    ],
)
def test_inputs_that_were_normalised_otherwise_are_refused(rng, shape, factor, offset, words):
    x, y = rng.random((600, *shape), "float32"), rng.integers(2, size=600)
    assert checked((x[:300], y[:300]), (x[300:], y[300:]))[1] == SOUND
    with pytest.raises(ValueError, match=f"{words}.*`allow_shift=True`"):
        checked((factor * x[:300] + offset, y[:300]), (x[300:], y[300:]))


def test_a_leak_is_found_in_more_training_data_than_are_kept(rng, monkeypatch):
    monkeypatch.setattr(survey, "_MOST_POINTS", 2500)
    monkeypatch.setattr(survey, "_VALUES_AT_ONCE", 2**14)
    x, y = draw(rng, 6000)
    with pytest.raises(ValueError, match="far nearer"):
        checked((x[:500] + 1e-3, y[:500]), (x, y))
    assert checked(draw(rng, 500), (x, y))[1] == SOUND


def test_the_nearest_points_are_those_of_a_full_sort(rng):
    points = rng.normal(size=(5000, 8)).astype("float32")
    points = points[np.argsort(points[:, 0])]
    found, distances = nearest(points, points[::100], 10, np.arange(0, 5000, 100))
    all_distances = np.linalg.norm(points[::100, None] - points, axis=2)
    np.testing.assert_array_equal(found, np.argsort(all_distances)[:, 1:11])
    np.testing.assert_allclose(distances, np.sort(all_distances)[:, 1:11], rtol=1e-5)
