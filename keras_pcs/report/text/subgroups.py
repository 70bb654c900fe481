"""The table of subgroups, and the sentences under it."""

from collections.abc import Sequence
from typing import Any

from keras_pcs.report.compare.calibration_tests import Fault, Subject
from keras_pcs.report.compare.subgroups import Estimate, Subgroup
from keras_pcs.report.text.calibration import describe_fault, describe_subject
from keras_pcs.report.text.layout import Section, TextTable
from keras_pcs.report.text.names import quoted


def in_words(subgroup: Subgroup[Fault], names: Sequence[str] | None) -> Subgroup[str]:
    """Returns a subgroup with a clause in the place of each fault."""
    fields: dict[str, Any] = {"faults": [describe_fault(fault, names) for fault in subgroup.faults]}
    return Subgroup(**vars(subgroup) | fields)


def sections(
    subgroups: Sequence[Subgroup[Fault]], subject: Subject, names: Sequence[str] | None
) -> list[Section]:
    """Returns the table, and a sentence for each subgroup that is miscalibrated."""
    if not subgroups:
        return ["No subgroup has five samples. Cut a number such as age into bands."]
    columns = [
        ("samples", [f"{s.num_samples:,}" for s in subgroups]),
        ("predicted %", [f"{100 * s.predicted:.1f}" for s in subgroups]),
        ("observed %", [_cell(s.observed, 100, 1) for s in subgroups]),
        ("ECE %", [_cell(s.calibration_error, 100, 1) for s in subgroups]),
        ("NLL", [_cell(s.nll, 1, 3) for s in subgroups]),
        ("baseline's NLL", [f"{s.baseline_nll:.3f}" for s in subgroups]),
    ]
    caption = (
        "The result by subgroup, with 95% intervals. The rates and ECE are of "
        f"{describe_subject(subject, names)}. Any subgroup of under five samples is left out."
    )
    said = [
        f"The result is miscalibrated in subgroup {quoted(s.name)}: "
        f"{describe_fault(s.faults[0], names)}."
        for s in subgroups
        if s.faults
    ]
    said.append(
        f"No {'other ' * bool(said)}subgroup is clearly miscalibrated, allowing for their number "
        f"({len(subgroups)}). A small subgroup can hide a large fault, so read its intervals."
    )
    everyone = len(said) > len(subgroups)
    table = TextTable(caption, [s.name for s in subgroups], columns, None)
    return [table, *(said[:-1] if everyone else said)]


def _cell(estimate: Estimate, scale: float, digits: int) -> str:
    value, *ends = ("" if x is None else f"{scale * x:.{digits}f}" for x in estimate)
    return f"{value} [{', '.join(ends) if all(ends) else 'too few'}]"
