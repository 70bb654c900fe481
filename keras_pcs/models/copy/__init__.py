"""Copies of a user's model that share no state with it."""
