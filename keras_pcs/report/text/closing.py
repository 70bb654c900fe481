"""The one sentence that a user should take away."""

from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.outcome import Judgement
from keras_pcs.report.text.changes import amount, reach, score_name

_CLAIMS = {"better": "better", "worse": "worse", "same": "no better"}


def verdict(judgement: Judgement, baseline: str, data_name: str) -> str:
    """Says how the result stands against `baseline`, and whether another row beats it."""
    if judgement.outcome in _CLAIMS:
        text = f"The result is {_CLAIMS[judgement.outcome]} than {baseline} on {data_name}"
        text += ": it is your own model" * (judgement.change is None)
    elif judgement.change is None:
        text = _own_model_undecided(judgement, baseline, data_name)
    elif judgement.independent:
        text = (
            f"There are too few samples to tell whether the result improves on {baseline} on "
            f"{data_name}: {_size(judgement.change, judgement)}"
        )
    else:
        text = (
            f"The result was chosen on {data_name}, so its figures are optimistic and only fresh "
            f"data can show a gain over {baseline}: {_size(judgement.change, judgement)}"
        )
    if better := judgement.better_rows:
        names = " and ".join(f'"{name}"' for name in better)
        conjunction = "but" if judgement.outcome == "better" else "and"
        text += f", {conjunction} {names} clearly {'beat' if better[1:] else 'beats'} it"
    return f"{text}."


def _own_model_undecided(judgement: Judgement, baseline: str, data_name: str) -> str:
    if not judgement.independent:
        return (
            f"The result is your own model. It was chosen on {data_name}, where the figures are "
            "optimistic, so only fresh data can show what could be gained"
        )
    if judgement.better_rows:
        return f"The result is your own model, measured on {data_name}"
    # The open question is the row that may gain the most.
    name, change = min(judgement.changes.items(), key=lambda pair: pair[1].low)
    return (
        f'The result is your own model, and there are too few samples to tell whether "{name}" '
        f"would improve on {baseline} on {data_name}: {_size(change, judgement)}"
    )


def _size(change: Interval, judgement: Judgement) -> str:
    name, score = score_name(judgement.objective_name), judgement.baseline_score
    return f"its {name} is {amount(change.estimate, score)} here, and may be {reach(change, score)}"
