"""Reading a Keras model: its weights, its blocks, its head, a safe copy."""
