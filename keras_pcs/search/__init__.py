"""The stages of a search, its objectives, its journal and its result."""
