"""Finding the calibration that makes labels most likely."""
