"""Plots of predictions and of searches. Each draws on an `ax`."""

from keras_pcs.report.plots import (
    combination,
    error_against_ece,
    good_epochs,
    reliability_diagram,
    search_progress,
)

__all__ = [
    "combination",
    "error_against_ece",
    "good_epochs",
    "reliability_diagram",
    "search_progress",
]
