"""Small random changes to a batch, which give a network more to learn from."""
