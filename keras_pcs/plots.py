"""Plots of predictions and of searches. Each draws on an `ax`."""

from keras_pcs.report.plots import (
    combination,
    error_against_ece,
    good_epochs,
    net_benefit,
    reliability_diagram,
    risk_coverage,
    search_progress,
    subgroups,
)

__all__ = [
    "combination",
    "error_against_ece",
    "good_epochs",
    "net_benefit",
    "reliability_diagram",
    "risk_coverage",
    "search_progress",
    "subgroups",
]
