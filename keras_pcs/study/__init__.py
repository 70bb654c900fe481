"""What every stage works on: candidates, the samples that judge them, and their records."""
