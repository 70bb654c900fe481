"""The method as published: Tao, Dong, Liu, Sun and Xu, IJCAI 2023."""

from keras_pcs.paper.datasets import load_dataset
from keras_pcs.paper.networks import build_network
from keras_pcs.paper.procedure import search_settings
from keras_pcs.paper.recipe import compile_arguments

__all__ = ["build_network", "compile_arguments", "load_dataset", "search_settings"]
