"""Running a result's rows on other data, such as a test set."""

from typing import Any

from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.checks.overlap import overlaps
from keras_pcs.data.ids import of_rows, read_ids
from keras_pcs.data.reading import HeldOutData, open_held_out
from keras_pcs.data.streams import is_stream
from keras_pcs.data.validation_split import split_off
from keras_pcs.data.wrappers import Coding
from keras_pcs.engine.ensemble import joined, running
from keras_pcs.engine.held_out import read_held_out
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.comparison import Comparison, compare_rows, findings_of
from keras_pcs.report.text.names import name_subgroups
from keras_pcs.search.ensemble_row import describe_cost
from keras_pcs.search.other_outputs import describe_moves
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.search.page_facts import identified
from keras_pcs.search.pixel_examples import take_pictures
from keras_pcs.search.rivals import read_rivals, rival_rows
from keras_pcs.study.objectives import read_objective

_NO_OBJECTIVE = "The search's objective was not saved, so this is NLL."
_TAUGHT = (
    "`data` hold samples that trained some of the folds' models, so they can judge neither those "
    "nor their student. Pass samples that are in no fold."
)
_UNCHECKED = (
    "A saved result does not know the samples that made it, so it takes your word that none of "
    "these trained or chose it."
)


def compare(outcome: SearchOutcome, data: Any, groups: Any, by: Any, models: Any) -> Comparison:
    """Does what `SearchResult.compare` says."""
    verdict, contenders = outcome.verdict, outcome.verdict.contenders
    blueprint, size = outcome.blueprint, outcome.settings["batch_sizes"][1]
    data = Coding.from_settings(outcome.settings).encode(data, "data")
    rivals, given_models = read_rivals(models, outcome, data)
    other = open_held_out(data, "data", size, prepare=preprocessing_of(blueprint.model))
    if by is not None:
        codes, ids = read_ids(by, "by", "data")
        codes = of_rows(codes, other.table, data, "by", "data")
    working = WorkingModel(blueprint.model, blueprint.sample, heads=blueprint.heads)
    given = None if groups is None else given_groups(groups, other, data, "data")
    samples, note = read_held_out(other, "data", working.task, given)
    subgroups = None
    if by is not None:
        subgroups = name_subgroups(codes[other.table.locate(samples.table)], ids, by)
    is_seen, rows = _is_seen(other, outcome) or _is_uncut(data, outcome), []
    if is_seen and outcome.settings.get("folds"):
        raise ValueError(_TAUGHT)
    notes = [note] if note else []
    if outcome.objective is None:
        notes.append(_NO_OBJECTIVE)
    if not (is_seen or outcome.seen):
        notes.append(_UNCHECKED)
    for name, contender in contenders.items():
        members = contender.members
        network = running(joined(blueprint, members)) if members else working
        network.load(contender.weights)
        raw = network.predict_finite(samples, "data")
        rows.append(Row.of(name, raw, contender.calibration, eligible=not members))
        notes += [describe_cost(members)] if members else []
    told, winner = findings_of(verdict.comparison), contenders[verdict.winner]
    result = rows[list(contenders).index(verdict.winner)]
    rows += rival_rows(rivals, given_models, working, samples, result)
    lineup = Lineup(
        rows, verdict.winner, told.baseline, thresholds=verdict.thresholds, rivals=rivals
    )
    working.load(winner.weights)
    pictures = list(take_pictures(working, samples, lineup.chosen.calibrated, winner.calibration))
    moves = describe_moves(working, next(iter(contenders.values())), winner, samples)
    comparison = compare_rows(
        lineup,
        read_objective(outcome.objective),
        JudgingData(
            "these data",
            independent=not is_seen,
            final=True,
            class_names=told.class_names,
            by=subgroups,
        ),
        notes=[*notes, *moves],
        pictures=pictures,
        seed=outcome.settings["seed"],
    )
    return identified(comparison, outcome, these_data=other.name)


def _is_seen(data: HeldOutData, outcome: SearchOutcome) -> bool:
    """Returns whether any of these samples are known to have trained the model or chosen it."""
    settings = outcome.settings
    is_same = data.name in (
        settings["train_data"],
        settings["validation_data"],
        *settings.get("folds", ()),
    )
    return is_same or any(overlaps(data.inputs, inputs) for inputs in outcome.seen)


def _is_uncut(data: Any, outcome: SearchOutcome) -> bool:
    """Returns whether these are the arrays from which `validation_split` took its part."""
    if outcome.seen or not (share := outcome.settings.get("validation_split")) or is_stream(data):
        return False
    try:
        last_part = split_off(data, share, None, False).validation_data
    except ValueError:  # They are too few to be cut.
        return False
    prepare = preprocessing_of(outcome.blueprint.model)
    return _is_seen(open_held_out(last_part, "data", prepare=prepare), outcome)
