"""Fitting a calibration to predictions, and folding it into a model."""
