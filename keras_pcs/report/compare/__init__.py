"""The figures by which models are compared. `measurements.py` gathers them; none is worded here."""
