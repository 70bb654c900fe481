"""Reading a `PyDataset` with as many workers as it asks for."""

import collections
import concurrent.futures
from collections.abc import Generator, Iterable
from typing import Any

import keras

from keras_pcs.data.seeding import seeded

_dataset: Any = None  # That of a worker process.


def read_items(
    data: keras.utils.PyDataset, indices: Iterable[int], seed: int
) -> Generator[Any, None, None]:
    """Yields the items in the order of `indices`. Several workers read ahead."""
    workers = int(getattr(data, "_workers", 1))  # The property warns if `__init__` was not called.
    if workers < 2:
        yield from (data[index] for index in indices)
        return
    pool: concurrent.futures.Executor
    if data.use_multiprocessing:
        pool = concurrent.futures.ProcessPoolExecutor(workers, None, _adopt, (data,))
    else:
        pool = concurrent.futures.ThreadPoolExecutor(workers)
    pending = collections.deque[concurrent.futures.Future]()
    try:
        for number, index in enumerate(indices):
            if data.use_multiprocessing:
                pending.append(pool.submit(_read, index, hash((seed, number))))
            else:
                pending.append(pool.submit(data.__getitem__, index))
            if len(pending) > max(data.max_queue_size, workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(data: keras.utils.PyDataset) -> None:
    global _dataset
    _dataset = data


def _read(index: int, seed: int) -> Any:
    """Each process has its own global generators, which would otherwise all draw the same."""
    with seeded(seed):
        return _dataset[index]
