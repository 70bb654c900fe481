"""Labels, weights and masks as they are read, and the scores of predictions."""
