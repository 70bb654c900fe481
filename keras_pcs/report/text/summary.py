"""Which lines and sections a summary has, and in what order."""

from collections.abc import Iterator, Sequence

from keras_pcs.report.compare.calibration_tests import main_subject
from keras_pcs.report.compare.measurements import Measurements
from keras_pcs.report.text import calibration, decisions, opening, rivals, subgroups, tables
from keras_pcs.report.text.data import describe_data
from keras_pcs.report.text.layout import Section
from keras_pcs.report.text.names import names_by_output
from keras_pcs.report.text.outputs import output_tables


def answer(measured: Measurements, remarks: Sequence[str], step: str) -> list[str]:
    """Returns the opening lines. The search's `remarks` come before the next `step`."""
    if measured.rivals:
        return [*rivals.answer(measured), f"Next: {step}."]
    own, figures = measured.lineup.own, measured.figures
    errors = figures[own.name]["error"], figures[measured.lineup.result]["calibrated_error"]
    names = measured.data.class_names
    changes = decisions.clauses(measured.changes, own.raw, names, "your model as trained", *errors)
    return [
        opening.identify(measured),
        opening.weigh(measured),
        *opening.against_free(measured),
        f"Confidence: {opening.rate(measured)}",
        *(f"Decisions: {text}" for text in changes),
        *remarks,
        f"Next: {step}.",
    ]


def sections(measured: Measurements) -> Iterator[Section]:
    """Yields the paragraphs and tables that follow them: one or more for all that was measured."""
    lineup, data, judgement = measured.lineup, measured.data, measured.judgement
    result, names, found = lineup.chosen.calibrated, data.class_names, measured.assessment
    yield describe_data(lineup.own.raw, data)
    yield tables.figures_table(measured.figures, lineup.position, judgement.objective_name)
    if judgement.differences:
        yield tables.differences_table(judgement, lineup, data.chosen_here)
    if measured.recalls:
        yield tables.ranking_table(measured.figures, lineup.position, names)
        yield tables.recall_table(measured.recalls, lineup, names)
    if measured.outputs:
        each = names_by_output(result, names)
        for output in measured.outputs:
            yield from output_tables(output, lineup.position, each[output.number])
    elif not measured.rivals and (measured.recalls or measured.changes[0].share):
        yield from decisions.describe(measured.changes[0], names)
    yield calibration.describe_calibration(result, found, names)
    yield calibration.describe_noise_floor(result, measured.noise_floor, bool(found.faults))
    if measured.subgroups is not None:
        yield from subgroups.sections(measured.subgroups, main_subject(result), names)
    if measured.rivals:
        yield rivals.UNCHECKED
