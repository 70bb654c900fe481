"""Losses that aim at calibration during training."""

from keras_pcs.scoring.losses import MMCE, Brier, DualFocal, Focal, SampleDependentFocal

__all__ = ["MMCE", "Brier", "DualFocal", "Focal", "SampleDependentFocal"]
