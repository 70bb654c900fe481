"""The kinds of candidate. A new one is a file here, and a step in `plan.py`."""
