"""A comparison in words and tables."""
