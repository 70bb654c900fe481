"""What a user could do without us, and the rivals of our strategies."""
