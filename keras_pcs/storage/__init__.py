"""Atomic files, locks, JSON with a format version, and weights on disk."""
