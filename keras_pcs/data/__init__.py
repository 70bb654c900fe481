"""Whatever `fit` takes, as batches of NumPy arrays."""
