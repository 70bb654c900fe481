"""From a calibrated model to decisions: scikit-learn's interface, and another prevalence."""
