"""A comparison in words and tables. `summary.py` says which come, and in what order."""
