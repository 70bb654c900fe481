"""The one seam between a search's stages, its drivers and the network."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from keras_pcs.calibration.fit.likelihood import MANY_LOGITS
from keras_pcs.data.reading import TrainingData
from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.samples import Samples
from keras_pcs.engine.working import REFRESH_SAMPLES, WorkingModel
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.journal import Identity, Journal
from keras_pcs.study.loader import Loader
from keras_pcs.study.objectives import Objective
from keras_pcs.study.records import Record, assess
from keras_pcs.study.splits import Split
from keras_pcs.study.stage import Stage

_LOGITS = -1  # Where a candidate's cross-fitted logits stand among its weights, in the journal.


@dataclasses.dataclass(eq=False)
class Study:
    """The data, the one working copy of the model, and the journal.

    Attributes:
        own: The user's model.
        baseline: Its predictions of all the validation samples.
        own_epoch: The last predecessor, if that has its weights.
        stages: In the order in which they run.
        method: How each candidate is calibrated.
        identity: What the journal is known by.
        journals: The folder that holds it.
        class_names: For the summary. They change no figure, so they are no part of `identity`.
        frames: The training data's columns, by which a result reads other data.
        choices: For each block that changed in training, the epochs at which it differs.
        heat_scores: Whole epochs' scores on a part of the samples.
    """

    own: Candidate
    baseline: Predictions
    own_epoch: float | None
    stages: tuple[Stage, ...]
    working: WorkingModel
    reader: StoreReader
    loader: Loader
    fine_tuner: FineTuner | None
    training: TrainingData
    split: Split
    objective: Objective
    method: str | None
    seed: int
    identity: Identity
    journals: Path
    class_names: list[str] | None = None
    frames: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        changing = self.loader.changing
        self.choices = {block: self.reader.distinct_epochs(changing[block]) for block in changing}
        self.samples = self.split.ranking
        self._epoch_scores: dict[float, float] = {}
        self.heat_scores: dict[float, float] = {}
        # The latest record, and the best of each kind, with their predictions.
        self._latest: tuple[Record, Predictions] | None = None
        self._kept: dict[str, tuple[Record, Predictions]] = {}

    @functools.cached_property
    def own_record(self) -> Record:
        """The figures of the user's model."""
        return assess(self.own, self._own_predictions, self.objective, self.method, False)

    @functools.cached_property
    def scaling(self) -> str | None:
        """How candidates are calibrated to be ranked.

        Among many logits a bias takes long to fit, so the user's model decides whether to try one.
        """
        many = self._own_predictions.logits.size >= MANY_LOGITS and not self.samples.rows
        plain = many and self.method in ("auto", "matrix")
        return "temperature" if plain and self.own_record.calibration.bias is None else self.method

    @functools.cached_property
    def _own_predictions(self) -> Predictions:
        return self.baseline if self.samples is self.split.validation else self.predict(self.own)

    @contextlib.contextmanager
    def opened(self, journal: AbstractContextManager[Journal] | None = None) -> Iterator[Journal]:
        """Enters a journal, by default the study's own, and keeps its records there meanwhile."""
        with journal or Journal(self.journals, self.identity) as self._journal:
            yield self._journal

    def predict(self, candidate: Candidate, samples: Samples | None = None) -> Predictions:
        """Predicts some samples, by default those that rank candidates."""
        self.loader.load(candidate)
        return self.working.predict(samples or self.samples)

    def screen(self, candidate: Candidate, size: int, *, cached: bool = False) -> Predictions:
        """Estimates `predict` on some samples, with batch norm on each batch's statistics."""
        self.loader.load(candidate, cached=cached, spoil=bool(self.working.norms))
        samples, cache = self.samples.some(size), self.loader.cache if cached else None
        return self.working.predict(samples, batchwise=True, cache=cache)

    def train(self, start: Candidate, steps: Callable[[], object]) -> Candidate:
        """Returns what `steps`, which act on the working model, make of a candidate."""
        self.loader.load(start, spoil=True)
        try:
            steps()
        except BaseException:
            self.loader.mend()
            raise
        return self.loader.keep(start)

    def refresh(self, start: Candidate, size: int = REFRESH_SAMPLES) -> Candidate:
        """Returns a candidate with batch norm re-estimated on `size` training samples."""
        if not self.working.norms:
            return start
        return self.train(start, lambda: self.working.refresh(self.training, self.seed, size))

    def score(self, candidate: Candidate, raw: Predictions, *, screened: bool = False) -> Record:
        """Calibrates and scores a candidate's predictions."""
        self._latest = assess(candidate, raw, self.objective, self.scaling, screened), raw
        return self._latest[0]

    def score_epoch(self, epoch: float) -> float:
        """Returns the score of one whole predecessor."""
        if epoch == self.own_epoch:
            return self.own_record.standing
        if epoch not in self._epoch_scores:
            candidate = Candidate("", dict.fromkeys(self.choices, epoch))
            self._epoch_scores[epoch] = self.score(candidate, self.predict(candidate)).standing
        return self._epoch_scores[epoch]

    def record(self, candidate: Candidate, record: Record | None = None, **changes: Any) -> Record:
        """Journals a candidate. Without a `record`, it is first predicted and scored."""
        record = record or self.score(candidate, self.evidence(candidate))
        raw = self._latest[1] if self._latest and self._latest[0] is record else None
        record = dataclasses.replace(record, stamp=self._stamp(candidate.kind), **changes)
        weights: Any = {} if candidate is self.own else candidate.weights
        logits = {} if candidate.logits is None else {_LOGITS: candidate.logits.astype("float32")}
        self._journal.append(record, collections.ChainMap(logits, weights))
        if raw and not logits and self._journal.leader(self.records(record.kind)) is record:
            self._kept[record.kind] = record, raw.with_logits(raw.logits)  # Without its softmax.
        return record

    def records(self, *kinds: str) -> list[Record]:
        """Returns the records of some kinds of candidate that are not stale, in order."""
        wanted = [stage.kind for stage in self.stages if stage.kind in kinds]
        return self._journal.current({kind: self._stamp(kind) for kind in wanted})

    def leaders(self, before: Stage | None = None) -> list[Record]:
        """Returns the best fully scored record of each stage, or of those before one."""
        stages = self.stages[: self.stages.index(before) if before else None]
        found = (self._journal.leader(self.records(stage.kind)) for stage in stages)
        return [record for record in found if record]

    def candidate(self, leader: Record) -> Candidate:
        """Returns the candidate of a record from `leaders`."""
        if leader.kind == self.own.kind:
            return self.own
        weights = self._journal.arrays(leader)
        logits = weights.pop(_LOGITS).astype(float) if _LOGITS in weights else None
        return Candidate(leader.kind, leader.mix or leader.trial.combination, weights, logits)

    def evidence(self, candidate: Candidate, record: Record | None = None) -> Predictions:
        """Returns predictions of the ranking samples, none by weights that were fitted to it.

        Those that made its `record` are used again, if this process made them.
        """
        if candidate is self.own:
            return self._own_predictions
        if (kept := self._kept.get(candidate.kind)) and kept[0] is record:
            return kept[1]
        logits = candidate.logits
        return self.predict(candidate) if logits is None else self.samples.predictions(logits)

    def stage(self, kind: str) -> Stage:
        """Returns the stage that makes a kind of candidate."""
        return next(stage for stage in self.stages if stage.kind == kind)

    def _stamp(self, kind: str) -> dict[str, Any]:
        return self.stage(kind).stamp(self)
