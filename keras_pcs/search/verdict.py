"""What the user gets: each stage's best candidate is calibrated, and one of them is chosen."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_pcs.calibration.calibrators import calibrator_for_model
from keras_pcs.calibration.maps import describe, rescale
from keras_pcs.decisions.thresholds import fit_thresholds
from keras_pcs.report.compare.rows import Row
from keras_pcs.search.choice import Entrant, preferences
from keras_pcs.search.other_outputs import describe_moves
from keras_pcs.search.outcome import Contender, Verdict
from keras_pcs.search.pixel_examples import take_pictures
from keras_pcs.search.tabulating import row_of, tabulate
from keras_pcs.study.study import Study

_LEARNED = (
    "The result learned from validation labels, and does better on those samples than it will on "
    "new ones. Use other data to score it yourself or to tune a threshold."
)


def decide(study: Study, notes: Sequence[str]) -> Verdict:
    """Chooses on predictions that nothing was fitted to. A holdout then checks the choice."""
    working, split, own = study.working, study.data.split, study.own.kind
    study.loader.load(study.own)
    calibrator = calibrator_for_model(
        study.settings.method, working.network, working.heads, working.blueprint.sample
    )
    rows: dict[str, Row] = {}
    contenders: dict[str, Contender] = {}
    held, candidates, entries = {}, {}, []
    for record in study.leaders():
        stage, candidate = study.recipes[record.kind], study.candidate(record)
        name, raw = stage.title, study.evidence(candidate, record)
        # Several stages often end at the last epoch, and with many classes a fit takes seconds.
        twin = next((n for n in rows if np.array_equal(rows[n].raw.logits, raw.logits)), None)
        if twin is None:
            calibration, calibrated = calibrator.cross_fit(raw)
        else:
            raw, calibrated = rows[twin].raw, rows[twin].calibrated
            calibration = contenders[twin].calibration
        candidates[name] = candidate
        rows[name] = Row(name, raw, calibrated, max(record.tried, len(study.records(record.kind))))
        entries.append(Entrant(rows[name], candidate.logits is not None))
        if split.holdout:
            held[name] = row_of(name, study.predict(candidate, split.holdout), calibration)
        mix = candidate.combination
        mix = None if mix is None else study.loader.in_store_terms(mix)
        contenders[name] = Contender(study.loader.weights(candidate), calibration, mix)

    def score(row: Row) -> float:
        return study.settings.objective(row.raw, row.calibrated)

    order = preferences(entries, study.settings.objective, study.settings.seed)
    best = study.recipes[min(study.leaders(), key=lambda record: record.standing).kind].title
    winner = first = best if split.kind is None else order[0]
    if held:
        winner = next(name for name in order if name == own or score(held[name]) < score(held[own]))
    if winner != first:
        instead = "your own model" if winner == own else f"the next best ({winner})"
        notes = [*notes, f"The winner ({first}) lost on the holdout, so you get {instead}."]
    if any(entry.crossed and entry.row.name == winner for entry in entries):
        notes = [*notes, _LEARNED]
    baseline = describe(contenders[own].calibration)
    if split.ranking is not split.validation:
        # Without a search, the user would calibrate on the holdout too. That is what they get if
        # their model wins, and what the result is set against from here on.
        free = calibrator.fit(study.data.baseline)
        contenders[own] = dataclasses.replace(contenders[own], calibration=free)
        if describe(free) != baseline:  # One name must hold for both.
            baseline = "your calibrated model"
    chosen, shown = contenders[winner], split.holdout or study.samples
    returned = row_of(winner, (held or rows)[winner].raw, chosen.calibration)
    unflattered = rescale(rows[winner].raw, chosen.calibration)
    thresholds = list(map(fit_thresholds, rows[own].raw.by_output(), unflattered.by_output()))
    study.loader.load(candidates[winner])
    pictures = list(take_pictures(working, shown, returned.calibrated, chosen.calibration))
    notes = [*notes, *describe_moves(working, contenders[own], chosen, shown)]
    comparison = tabulate(
        list((held or rows).values()),
        winner,
        study.settings.objective,
        baseline,
        data_name="the holdout" if held else "the validation data",
        independent=split.kind is not None,
        chosen_here=split.kind == "auto" or winner not in (first, own),
        returned=returned,
        thresholds=thresholds,
        pictures=pictures,
        class_names=study.data.class_names,
        notes=notes,
        seed=study.settings.seed,
    )
    return Verdict(contenders, winner, comparison, thresholds)
