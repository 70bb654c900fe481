"""Measuring how well a classifier is calibrated, and rescaling its logits."""
