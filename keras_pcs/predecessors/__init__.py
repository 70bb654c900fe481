"""The callback, the store, and which epochs to keep."""
