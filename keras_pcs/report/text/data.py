"""The sentence that says what a comparison was measured on."""

import numpy as np

from keras_pcs.report.compare import units
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.scoring.predictions import Predictions


def describe_data(p: Predictions, data: JudgingData) -> str:
    """Says what the figures were measured on, and whether they can be trusted."""
    count, groups = units.count_samples(p), units.count(p)
    weighted = "" if p.origin or np.allclose(p.weights, p.weights[0]) else "weighted "
    size = f"{count:,} {weighted}samples"
    if units.are_groups(p):
        size += f" in {groups:,} group{'s' * (groups > 1)}"
    holds = _describe_outputs(p) if not p.is_plain else f"{p.logits.shape[1]:,} classes"
    text = f"Measured on {data.name}: {size}, {holds}."
    if not data.independent:
        text += " These samples made or chose the winner, so the figures are optimistic."
    elif data.chosen_here:
        text += (
            " No sample was predicted by weights trained on it, but the result was picked on these "
            "samples, so the intervals are widened to allow for that choice."
        )
    return text


def _describe_outputs(p: Predictions) -> str:
    """Says what a sample holds, and how it was scored."""
    assert p.origin
    parts = p.origin.parts
    if p.has_several_outputs:
        text = f"{len(parts)} outputs, which count equally"
    else:
        text = f"{parts[0].width:,} {'labels' if parts[0].multi_label else 'classes'}"
        text += " at each position" * parts[0].dense
    if any(part.thinned for part in parts):
        text += (
            f". The figures are estimates from {len(p):,} of their predictions, which were drawn "
            "with more of the rare classes and weighted to match"
        )
    return text
