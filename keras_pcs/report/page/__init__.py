"""The report as HTML that runs no script and fetches nothing."""
