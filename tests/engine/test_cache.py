"""What is kept between trials, and what is read ahead of them."""

import threading

import keras
import numpy as np
import pytest

from keras_pcs import strategies
from keras_pcs.engine.cache import DeviceCache
from keras_pcs.predecessors.reader import StoreReader


def test_the_least_recently_used_leave_first_and_the_limit_holds():
    cache = DeviceCache(limit=100)
    for key, size in [("a", 10), ("b", 10), ("a", None), ("c", 10), ("huge", 26)]:
        value = cache.get(key, lambda size=size: np.ones(size, "float32"))
        assert keras.ops.is_tensor(value) == (key != "huge")
    assert [key in cache for key in ("a", "b", "c", "huge")] == [True, False, True, False]


@pytest.mark.parametrize("fine_tune", ["auto", None])
def test_the_cache_spares_reading_and_changes_no_trial(run, tmp_path, monkeypatch, fine_tune):
    reads, read = [], StoreReader.read

    def noting(*arguments):
        reads.append(threading.current_thread() is threading.main_thread())
        return read(*arguments)

    monkeypatch.setattr(StoreReader, "read", noting)
    options = {"strategy": strategies.RandomSearch(), "blend": False, "fine_tune": fine_tune}
    trials, counts = [], []
    for size in (0, 8000, 10**6):
        reads.clear()
        search = run.search(tmp_path / str(size), cache_bytes=size, **options)
        trials.append(search.search(40, verbose=0).trials)
        counts.append(len(reads))
        if size == 0 and fine_tune:
            assert reads.count(False) >= 40 * 2  # A trial's new blocks are read ahead of it.
    assert trials[0] == trials[1] == trials[2]
    assert counts[0] >= counts[1] > counts[2]
