"""The method as published: Tao, Dong, Liu, Sun and Xu, IJCAI 2023."""

from keras_pcs.paper.settings import search_settings

__all__ = ["search_settings"]
