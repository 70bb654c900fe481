"""Averages across runs that shared a start."""
