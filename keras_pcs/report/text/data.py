"""The sentence that says what a comparison was measured on."""

from keras_pcs.report.compare import units
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.scoring.predictions import Predictions


def describe_data(p: Predictions, data: JudgingData) -> str:
    """Says what the figures were measured on, and whether they can be trusted."""
    size = f"{p.num_samples:,} {'weighted ' * p.is_weighted}samples"
    if p.has_groups:
        groups = units.count(p)
        size += f" in {groups:,} group{'s' * (groups > 1)}"
    text = f"Measured on {data.name}: {size}, {_describe_outputs(p)}."
    if not data.independent:
        text += " These samples made or chose the winner, so the figures are optimistic."
    elif data.chosen_here:
        text += (
            " No sample was predicted by weights trained on it, but the result was picked on these "
            "samples, so the intervals are widened to allow for that choice."
        )
    elif data.final:
        text += " They were given as fresh samples, which neither trained nor chose the result."
    return text


def _describe_outputs(p: Predictions) -> str:
    """Says what a sample holds, and how it was scored."""
    parts = p.parts
    text = f"{len(parts)} outputs, which count equally" if parts[1:] else parts[0].contents
    if any(part.thinned for part in parts):
        text += (
            f". The figures are estimates from {len(p):,} of their predictions, which were drawn "
            "with more of the rare classes and weighted to match"
        )
    return text
