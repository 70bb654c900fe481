import os
import threading

import keras
import numpy as np
import pytest

from keras_pcs.data.reading import open_held_out
from keras_pcs.data.streams import Stream
from tests import toys


class Numbered(keras.utils.PyDataset):
    def __init__(self, visit=lambda: 0, **named):
        super().__init__(**named)
        self.visit = visit

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return np.full((2, 1), float(self.visit())), np.full(2, index)


def read(data, seed=0, steps=None):
    return [(b.x[0, 0], b.y[0]) for b in Stream(data, "train_data", steps, "").epoch(seed)]


def test_four_threads_read_at_once_and_keep_the_order():
    barrier = threading.Barrier(4, timeout=30)  # Fewer would wait in vain.
    found = read(Numbered(lambda: barrier.wait() * 0, workers=4))
    assert found == read(Numbered())
    assert len(read(Numbered(workers=4), steps=3)) == 3


def test_a_pass_that_is_left_ends_its_workers_and_an_error_is_raised():
    before = threading.active_count()
    next(Stream(Numbered(workers=4), "train_data", None, "").epoch(0))
    assert threading.active_count() == before
    with pytest.raises(ZeroDivisionError):
        read(Numbered(lambda: 1 / 0, workers=4))


@pytest.mark.filterwarnings("ignore:os.fork")
def test_processes_draw_other_numbers_for_each_batch_and_the_same_for_a_seed():
    several = {"workers": 2, "use_multiprocessing": True}
    assert os.getpid() not in {x for x, _ in read(Numbered(os.getpid, **several))}
    data = Numbered(np.random.random, **several)
    assert read(data) == read(data) != read(data, seed=1)
    assert len({x for x, _ in read(data)}) == 8


def test_a_huge_batch_size_costs_no_more_than_the_samples_do():
    table = open_held_out(toys.problem(300, 0), "validation_data", 10**6).table
    assert [len(filled) for _, filled in table.full_batches()] == [1024]
