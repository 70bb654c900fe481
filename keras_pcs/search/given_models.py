"""What the summary says of the models that the user gave."""

from collections.abc import Iterator

from keras_pcs.predecessors.combination import OWN_RUN
from keras_pcs.report.text.layout import Section, TextTable
from keras_pcs.report.text.tables import number
from keras_pcs.stages.facts import Facts
from keras_pcs.stages.rates import RateProbe
from keras_pcs.study.study import Study


def describe(study: Study, facts: Facts, may_probe: bool) -> Iterator[Section]:
    """Yields what became of each model, and what had to be guessed of the first."""
    if study.others.members:
        yield _table(study, facts)
    if facts.given_bytes and not study.settings.screened:
        yield 'There was no student: it needs `fine_tune="auto"`.'
    yield from study.others.notes
    if not study.run.has_past:
        guess = (
            f" Its training is taken to be {facts.last_epoch:g} epochs in batches of "
            f"{study.data.training.batch_size}. For arrays, `batch_size` sets that size."
        )
        unused = "Your model has no store, so the stages that combine its epochs did not run."
        yield unused + guess * study.settings.screened
    if may_probe and (rates := RateProbe().rates(study)).is_found:
        yield f"Its learning rate was unknown, so a short probe chose {rates.peak:.2g}."


def _table(study: Study, facts: Facts) -> TextTable:
    members, shares = study.others.members, study.others.shares
    held_out = "its own fold" if facts.folds else "the validation data"
    columns = [
        ("NLL", [number(m.likelihoods.nll) for m in members.values()]),
        ("share of the ensemble", [f"{shares.get(run, 0):.0%}" for run in members]),
    ]
    caption = (
        f'The models that you gave. The first is the row "{study.own.kind}". Each NLL is on '
        f"{held_out}, after temperature scaling."
    )
    if facts.ingredients:
        runs = {ingredient.run for ingredient in facts.ingredients} | {OWN_RUN}
        columns.append(("in the soups", ["yes" if run in runs else "no" for run in members]))
        caption += " A soup is an average of their weights."
    elif not facts.folds:
        caption += " No other can be averaged with the first, so they can only teach a student."
    return TextTable(caption, [member.given.name for member in members.values()], columns, None)
