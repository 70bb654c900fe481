"""The lines with which a summary opens, in words that need no manual."""

from keras_pcs.report.compare.calibration_tests import Assessment, main_event
from keras_pcs.report.compare.measurements import Measurements
from keras_pcs.report.compare.rows import Lineup
from keras_pcs.report.compare.subgroups import is_off
from keras_pcs.report.text.calibration import describe_fault, describe_means
from keras_pcs.report.text.changes import amount, how_sure, reach, score_name, than
from keras_pcs.report.text.names import listed, quoted
from keras_pcs.report.text.rows import MEANINGS, meaning
from keras_pcs.scoring.predictions import Predictions


def baseline_of(lineup: Lineup) -> str:
    """Returns what sentences call the first row."""
    return "your model after calibration alone" if lineup.own.is_calibrated else "your model"


def identify(measured: Measurements) -> str:
    """Says what the user got."""
    lineup = measured.lineup
    calibrated = ", after calibration" * lineup.chosen.is_calibrated
    if lineup.position:
        named = f" It is called {quoted(lineup.result)} below." * (lineup.result in MEANINGS)
        return f"Result: {meaning(lineup.result)}{calibrated}.{named}"
    tried = any(row.eligible for row in lineup.rows[1:])
    why = " The search found nothing that was reliably better." * tried
    return f"Result: your own model{calibrated}.{why}"


def weigh(measured: Measurements) -> str:
    """Says how much better the result is than calibration alone, or how unsure that is."""
    judgement, baseline = measured.judgement, baseline_of(measured.lineup)
    change, score, outcome = judgement.change, judgement.baseline_score, judgement.outcome
    if change is None:
        if judgement.better_rows:
            rest = f"but {quoted(judgement.better_rows[0])} clearly does better here"
        elif outcome == "undecided":
            rest = "and there are too few samples to tell whether another variant would gain"
        else:
            rest = "and no other variant gains over 1%"
        return f"Gain: none over {baseline}, {rest}.{_from_calibration(measured)}"
    name = score_name(judgement.objective_name)
    size = f"{name} is {than(change.estimate, score, f'that of {baseline}')}"
    if outcome == "same":
        text = f"none that matters. Its {size}, and the true figure may be {reach(change, score)}."
    elif outcome == "undecided" and not judgement.independent:
        text = f"its {size}, but these samples made or chose it, so that is optimistic."
    else:
        opening = {
            "better": "its",
            "worse": "none. Its",
            "undecided": "too few samples to tell. Its",
        }
        text = f"{opening[outcome]} {size}. {how_sure(change, score)}"
    return f"Gain: {text}{_from_calibration(measured)}"


def _from_calibration(measured: Measurements) -> str:
    if not (own := measured.lineup.own).is_calibrated:
        return ""
    before, after = (measured.figures[own.name][key] for key in ("nll", "calibrated_nll"))
    if (change := amount(after - before, before, ("better", "worse"))) == "the same":
        return " Calibration alone left the log loss as it was."
    return f" Calibration alone had made the log loss {change} than it was as trained."


def against_free(measured: Measurements) -> list[str]:
    """Sets the result beside the best of the rows that need no search, if there are any."""
    judgement, lineup = measured.judgement, measured.lineup
    if not (lineup.position and any(row.is_free for row in lineup.rows[1:])):
        return []
    opening = "Free alternatives:"
    if lineup.chosen.is_free:
        return [f"{opening} the result is one of them, so the rest of the search added nothing."]
    if judgement.over_free is None:
        free = listed([row.name for row in lineup.rows if row.is_free])
        return [f"{opening} none does better here than {baseline_of(lineup)}. They are {free}."]
    name, change = judgement.over_free
    score, baseline = measured.figures[name]["objective"], judgement.baseline_score
    sure = f" {how_sure(change, score)}" * judgement.independent
    return [
        f"{opening} the best is {quoted(name)}, whose {score_name(judgement.objective_name)} is "
        f"{amount(score - baseline, baseline)}. The result's is "
        f"{than(change.estimate, score, 'that')}.{sure}"
    ]


def rate(measured: Measurements) -> str:
    """Says how far off the result's confidence is, and whether that matters."""
    result, names = measured.lineup.chosen.calibrated, measured.data.class_names
    text = describe_confidence(result, measured.assessment, names)
    every = measured.subgroups or ()
    if flagged := [subgroup.name for subgroup in every if is_off(subgroup)]:
        things = "periods" if measured.in_time else "subgroups"
        text += f" It is clearly off in {len(flagged)} of {len(every)} {things}: {listed(flagged)}."
        error, worst = max((fault.error, own.name) for own in every for fault in own.faults)
        text += f" In {quoted(worst)} it is off by {100 * error:.1f} points."
    return text


def describe_confidence(p: Predictions, found: Assessment, names: list[str] | None) -> str:
    """Returns two sentences on one model's calibration. The first has no capital."""
    size = f"{100 * found.size:.{1 if found.size >= 0.00095 else 2}f} points"
    little = ", which is too little to matter for most uses"
    if found.faults:
        rare = " for something so rare" * found.is_small
        text = f"clearly off, by {size} on average, which is enough to matter{rare}"
        worst = describe_fault(next(f for f in found.faults if f.error == found.size), names)
        text = text if found.matters else f"off by {size} on average{little}"
        return f"{text}. {worst[0].upper()}{worst[1:]}."
    event = main_event(p)
    if found.matters:
        text = f"too few samples to check it. It could be off by {size} on average"
    else:
        text = f"no fault is clear, and on average it is off by at most {size}"
        text += little * (found.size <= event.tolerance)
    return f"{text}. {describe_means(event, names)}"
