"""Each weight as a learned mean of its predecessors."""
