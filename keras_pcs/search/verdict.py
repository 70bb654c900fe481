"""The last stage: the winner against the user's own model, on samples that did not choose it."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_pcs.calibration.scaling import rescale
from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.evaluation.samples import Samples
from keras_pcs.models.parking import ParkedWeights
from keras_pcs.report.comparison import Comparison, compare_rows
from keras_pcs.report.rows import Row
from keras_pcs.search.baselines import BASELINES, load_baseline
from keras_pcs.search.journal import Journal
from keras_pcs.search.trial import Kind, Record, Scorer


class Verdict:
    """Decides what the user gets, and compares it with the baselines on any samples.

    Attributes:
        combination: That of the candidate which the user gets, or None for their own model.
        calibration: That candidate's.
        comparison: On the holdout, or without one on the samples that ranked the candidates.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        scorer: Scorer,
        journal: Journal,
        before: ParkedWeights,
        holdout: Samples | None,
        validation: Samples,
        notes: Sequence[str],
    ) -> None:
        objective = scorer.objective
        self._evaluator, self._objective, self._before = evaluator, objective, before
        own, winner = journal.of_kind(Kind.BEFORE)[0], journal.best
        if winner is None or own.trial.failed:
            raise ValueError(
                "The model as passed in has no finite score on `validation_data`. Check the inputs "
                "for NaN, and the objective if it is your own."
            )
        self._winner, self._winner_weights = winner, ParkedWeights(journal.best_weights().items())
        best = [min(journal.of_kind(kind), key=lambda r: r.trial.score) for kind in BASELINES]
        self._contenders = [record for record in best if not record.trial.failed]
        if winner.kind not in BASELINES:
            self._contenders.append(winner)

        rows = self._predict(evaluator.samples if holdout is None else holdout)
        scores = [objective(row.raw, row.calibrated) for row in rows]
        chosen = winner
        if holdout is None:
            # With nothing to check it, the blend gets no allowance against the user's own model.
            chosen = winner if winner.trial.score < own.trial.score else own
            if winner.kind is Kind.BLEND:
                notes = [*notes, "The blend was fitted to these samples."]
        elif winner is not own and not scores[self._row(winner)] < scores[0]:
            chosen = own
            name = rows[self._row(winner)].name
            notes = [*notes, f"The winner ({name}) lost on the holdout, so you get your own model."]
        self.combination = (
            None if chosen is own else evaluator.in_store_terms(chosen.trial.combination)
        )
        self._result = self._row(chosen)
        data_name = "the validation data" if holdout is None else "the holdout"
        self.comparison = self._tabulate(rows, data_name, holdout is not None, notes)

        if len(validation) > len(evaluator.samples):
            # Without a search, the user would calibrate on the holdout too. That is what they get
            # if their model wins, and what the result is set against from here on.
            evaluator.load_weights(before)
            self._contenders[0] = scorer(Kind.BEFORE, {}, evaluator.working.predict(validation))
        self.calibration = self._contenders[self._result].calibration

    def export(self) -> keras.Model:
        """Returns the chosen candidate as a calibrated, stock model."""
        weights = self._winner_weights if self._result else self._before
        return self._evaluator.working.export(weights, self.calibration)

    def compare(self, samples: Samples, *, independent: bool) -> Comparison:
        """Sets the result beside the baselines on other samples. The choice stands."""
        return self._tabulate(self._predict(samples), "these data", independent, [])

    def _row(self, record: Record) -> int:
        return next(index for index, other in enumerate(self._contenders) if other is record)

    def _predict(self, samples: Samples) -> list[Row]:
        rows = []
        for record in self._contenders:
            if record is self._winner:
                self._evaluator.load_weights(self._winner_weights)
            else:
                load_baseline(self._evaluator, record.kind, record.trial.combination, self._before)
            raw = self._evaluator.working.predict(samples)
            name = "best trial" if record.kind in (Kind.TRIAL, Kind.FINALIST) else str(record.kind)
            if not np.isfinite(raw.logits).all():
                raise ValueError(f"NaN or infinity in the predictions ({name}). Check the inputs.")
            rows.append(Row(name, raw, rescale(raw, record.calibration)))
        return rows

    def _tabulate(
        self, rows: list[Row], data_name: str, independent: bool, notes: Sequence[str]
    ) -> Comparison:
        free = self._contenders[0].calibration
        if free.bias is not None:
            calibration_name = "temperature and bias scaling"
        else:
            calibration_name = (
                "the model as it was" if free.temperature == 1 else "temperature scaling"
            )
        return compare_rows(
            rows,
            result=self._result,
            objective_name=self._objective.name,
            objective=self._objective,
            data_name=data_name,
            independent=independent,
            calibration_name=calibration_name,
            notes=notes,
            seed=self._evaluator.seed,
        )
