"""What the summary says of the models that a user sets against the result."""

from collections.abc import Iterator

from keras_pcs.report.compare.measurements import Measurements
from keras_pcs.report.text import decisions
from keras_pcs.report.text.changes import how_sure, score_name, than
from keras_pcs.report.text.names import quoted
from keras_pcs.report.text.opening import describe_confidence, rate
from keras_pcs.report.text.rows import meaning

DEPLOYED = "the deployed model"
UNCHECKED = (
    "The models that you added are scored as they are. Nothing shows what trained or calibrated "
    "them, so this takes your word that none of these samples did."
)


def answer(measured: Measurements) -> Iterator[str]:
    """Yields a line on the result, and three on each rival."""
    lineup, judgement, names = measured.lineup, measured.judgement, measured.data.class_names
    what = meaning(lineup.result) + ", after calibration" * lineup.chosen.is_calibrated
    yield (
        f"Deployed: the result of the search, which is {what}. It is called "
        f'{quoted(lineup.result)}, or "the result", below.'
    )
    yield f"Confidence of the deployed model: {rate(measured)}"
    score, reference = score_name(judgement.objective_name), judgement.result_score
    for rival in measured.rivals:
        name = quoted(rival.name)
        size = than(rival.change.estimate, reference, f"that of {DEPLOYED}")
        sure = f" {how_sure(rival.change, reference)}" * judgement.independent
        yield f"Other model: {name}. Its {score} is {size}.{sure}"
        own = lineup.rows[lineup.names.index(rival.name)].calibrated
        yield f"Confidence of {name}: {describe_confidence(own, rival.assessment, names)}"
        errors = (measured.figures[row]["calibrated_error"] for row in (lineup.result, rival.name))
        for text in decisions.clauses(rival.changes, own, names, DEPLOYED, *errors):
            yield f"Decisions of {name}: {text}"
