"""Setting a search's result beside its baselines, as text, plots and a page."""
