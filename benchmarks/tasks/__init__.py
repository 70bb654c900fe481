"""What is trained: data, networks and recipes. `registry.py` names every task."""
