"""Putting a calibration into a stock Keras model."""
