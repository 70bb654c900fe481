"""The head of a model that has one scored output."""

from keras_pcs.models.heads.detect import Hints, read_heads


def read_head(model, sample, *, loss=None, **hints):
    (head,) = read_heads(model, sample, Hints(**hints), loss=loss)
    return head
