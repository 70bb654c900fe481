"""Each stage's best candidate, calibrated once for both its line of progress and the summary."""

from typing import NamedTuple

from keras_pcs.calibration.calibrators import calibrator_for
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring.nll import HUGE_LOGITS
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.search.outcome import Contender
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study

_LOST = 3  # Standard errors.


class Leader(NamedTuple):
    """A stage's best candidate, calibrated.

    Attributes:
        candidate: Where its weights are.
        contender: What the result keeps of it.
        ranked: Its predictions of the samples that choose. Nothing was fitted to the sample itself.
        held: Those of the holdout, if there is one.
        is_rough: Whether it had already lost, and so got only a temperature.
    """

    candidate: Candidate
    contender: Contender
    ranked: Row
    held: Row | None
    is_rough: bool = False

    @property
    def crossed(self) -> bool:
        """Whether its weights learned from the labels of the samples that choose."""
        return self.candidate.logits is not None

    @property
    def shown(self) -> Row:
        """Its row in the summary."""
        return self.held or self.ranked


class Leaders:
    """The leaders of a study whose journal is open.

    Attributes:
        calibrator: The full calibration, which every row gets that may still win.
    """

    def __init__(self, study: Study) -> None:
        study.loader.load(study.own)
        self.calibrator = study.working.calibrator(study.settings.method)
        self._study = study
        self._known: dict[str, tuple[Record, Leader]] = {}

    def of(self, record: Record) -> Leader:
        """Returns the leader whose record that is."""
        if record.kind not in self._known or self._known[record.kind][0] is not record:
            self._known[record.kind] = record, self._calibrate(record)
        return self._known[record.kind][1]

    def _calibrate(self, record: Record) -> Leader:
        study, earlier = self._study, (leader for _, leader in self._known.values())
        name, candidate = study.recipes[record.kind].title, study.candidate(record)
        raw, holdout = study.evidence(candidate, record), study.data.split.holdout
        # Several stages often end at the last epoch, and with many classes a fit takes seconds.
        twin = next((e for e in earlier if e.ranked.raw.has_logits_of(raw)), None)
        is_rough = twin.is_rough if twin else self._has_lost(record, raw)
        if twin is None:
            calibrator = calibrator_for("temperature") if is_rough else self.calibrator
            calibration, calibrated = calibrator.cross_fit(raw)
        else:
            raw, calibrated = twin.ranked.raw, twin.ranked.calibrated
            calibration = twin.contender.calibration
        ranked = Row(name, raw, calibrated, max(record.tried, len(study.records(record.kind))))
        held = Row.of(name, study.predict(candidate, holdout), calibration) if holdout else None
        mix = candidate.combination
        mix = None if mix is None else study.loader.in_store_terms(mix)
        contender = Contender(study.loader.weights(candidate), calibration, mix)
        return Leader(candidate, contender, ranked, held, is_rough)

    def _has_lost(self, record: Record, raw: Predictions) -> bool:
        """Tells whether a fit is dear, and the row clearly trails the user's model as it is."""
        study = self._study
        settings, own = study.settings, study.own_record
        is_dear = raw.stored.size >= HUGE_LOGITS and settings.method in ("auto", "matrix")
        if not is_dear or record.standing <= own.standing:
            return False
        rival = Row.of("", study.evidence(study.own), own.calibration)
        row = Row.of("", raw, record.calibration)
        return settings.objective.lead(rival, row, settings.seed) >= _LOST
