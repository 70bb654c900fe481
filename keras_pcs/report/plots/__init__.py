"""A file for each plot. `keras_pcs.plots` has the public ones.

A public function takes a user's arrays or records, draws on `ax` or on a new pyplot figure, and
returns the Axes. A `draw_` function takes figures that are already computed, as the page has them.
"""
