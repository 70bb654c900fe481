"""What a classifier's outputs mean, and which layers produce them."""
