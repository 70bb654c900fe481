"""Atomic files, locks and temporary files."""
