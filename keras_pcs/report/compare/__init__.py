"""The figures by which models are compared."""
