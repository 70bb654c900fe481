"""The independent pieces of evidence in some predictions: groups, or else single samples."""

import numpy as np

from keras_pcs.data.splitting import number_units
from keras_pcs.scoring.predictions import Predictions

# With this many blocks, pooling moves a standard error by about 1.6%.
_MAX_BLOCKS = 2000
_FEWEST_TO_RESAMPLE = 5


def numbers(p: Predictions) -> np.ndarray:
    """Returns each sample's unit, numbered from 0."""
    return number_units(p.units, len(p))


def count(p: Predictions) -> int:
    """Returns the number of units that have weight."""
    return int(np.count_nonzero(np.bincount(numbers(p), p.weights)))


def effective_count(p: Predictions) -> float:
    """Returns (Σw)² / Σw² over the units' weights, less their redundancy."""
    weights = np.bincount(numbers(p), p.weights)
    return float(weights.sum() ** 2 / (weights**2).sum() / p.redundancy)


def too_few(p: Predictions) -> bool:
    """Returns whether the effective units are so few that resampling says nothing."""
    return effective_count(p) < _FEWEST_TO_RESAMPLE - 1e-9


def blocks(p: Predictions, seed: int) -> np.ndarray:
    """Returns the block, numbered from 0, in which each sample is resampled.

    A block is one unit or, if there are very many, several at random. Sums over random blocks
    are independent too, so resampling them gives the same spread for less work.
    """
    units = numbers(p)
    counted = np.flatnonzero(np.bincount(units, p.weights))
    # A unit without weight is no evidence, and a resample of such units would have no score. So
    # they join block 0.
    block_of = np.zeros(units.max() + 1, int)
    block_of[counted] = np.random.default_rng([seed, 3]).permutation(len(counted)) % _MAX_BLOCKS
    return block_of[units]
