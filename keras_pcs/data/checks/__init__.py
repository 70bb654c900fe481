"""What held-out data must pass before they are believed. `validation.py` runs it all."""
