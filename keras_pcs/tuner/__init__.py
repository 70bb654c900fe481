"""The search on KerasTuner, in one process or on a chief and its workers."""

from keras_pcs.tuner.tuner import PredecessorTuner

__all__ = ["PredecessorTuner"]
