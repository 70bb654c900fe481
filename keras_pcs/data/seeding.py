"""Borrowing the global random generators."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the generators that users' loaders and PyTorch's dropout draw from, for a while."""
    generators: list[tuple[Any, Any, Any]] = [
        (random.getstate(), random.seed, random.setstate),
        (np.random.get_state(), np.random.seed, np.random.set_state),  # noqa: NPY002
    ]
    if torch := sys.modules.get("torch"):
        generators += [
            (generator.get_state(), generator.manual_seed, generator.set_state)
            for generator in (torch.default_generator, *torch.cuda.default_generators)
        ]
    for _, reseed, _ in generators:
        reseed(seed % 2**32)
    try:
        yield
    finally:
        for state, _, restore in generators:
            restore(state)
