"""What a budget buys: cycles of further training, and a search of the best one's predecessors."""
