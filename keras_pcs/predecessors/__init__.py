"""The callback, the store of predecessors, and which moments of training it keeps."""
