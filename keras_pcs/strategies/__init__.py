"""Strategies, which choose the combinations that a search tries."""

from keras_pcs.strategies.gumbel import GumbelSearch
from keras_pcs.strategies.random import RandomSearch

__all__ = ["GumbelSearch", "RandomSearch"]
