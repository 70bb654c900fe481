"""Setting a search's result beside its baselines, as text, plots and a page.

Each of these imports only from those after it:

- `comparison.py`: `compare_rows`, and the `Comparison` that a user gets.
- `flat_metrics.py`: its figures, for experiment trackers.
- `page/`: the HTML.
- `plots/`: a file for each plot.
- `findings.py`: all that a comparison keeps, which is also its saved form.
- `text/`: the summary's sentences and tables.
- `compare/`: the figures, intervals and tests.
"""
