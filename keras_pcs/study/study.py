"""The one seam between a search's stages, its drivers and the network."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.data.reading import TrainingData
from keras_pcs.evaluation.fine_tuning import FineTuner
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import REFRESH_SAMPLES, WorkingModel
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.journal import Identity, Journal
from keras_pcs.study.loading import Loader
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
        stages: In the order in which they run.
        method: How each candidate is calibrated.
        identity: What the journal is known by.
        journals: The folder that holds it.
        class_names: For the summary. They change no figure, so they are no part of `identity`.
        choices: For each block that changed in training, the epochs at which it differs.
    """

    own: Candidate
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

    def __post_init__(self) -> None:
        changing = self.loader.changing
        self.choices = {block: self.reader.distinct_epochs(changing[block]) for block in changing}
        self.samples = self.split.ranking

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
        """Estimates `predict` on the first samples, with batch norm on each batch's statistics."""
        self.loader.load(candidate, cached=cached, spoil=bool(self.working.norms))
        samples, cache = self.samples.take(np.s_[:size]), self.loader.cache if cached else None
        return self.working.predict(samples, batchwise=True, cache=cache)

    def train(self, start: Candidate, steps: Callable[[], object]) -> Candidate:
        """Returns what `steps`, which act on the working model, make of a candidate."""
        self.loader.load(start, spoil=True)
        steps()
        return self.loader.keep(start)

    def refresh(self, start: Candidate, size: int = REFRESH_SAMPLES) -> Candidate:
        """Returns a candidate with batch norm re-estimated on `size` training samples."""
        if not self.working.norms:
            return start
        return self.train(start, lambda: self.working.refresh(self.training, self.seed, size))

    def score(self, candidate: Candidate, raw: Predictions, *, screened: bool = False) -> Record:
        """Calibrates and scores a candidate's predictions."""
        return assess(candidate, raw, self.objective, self.method, screened)

    def record(self, candidate: Candidate, record: Record | None = None, **changes: Any) -> Record:
        """Journals a candidate. Without a `record`, it is first predicted and scored."""
        record = record or self.score(candidate, self.evidence(candidate))
        record = dataclasses.replace(record, stamp=self._stamp(candidate.kind), **changes)
        weights: Any = {} if candidate is self.own else candidate.weights
        logits = {} if candidate.logits is None else {_LOGITS: candidate.logits.astype("float32")}
        self._journal.append(record, collections.ChainMap(logits, weights))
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

    def evidence(self, candidate: Candidate) -> Predictions:
        """Returns predictions of the ranking samples, none by weights that were fitted to it."""
        logits = candidate.logits
        return self.predict(candidate) if logits is None else self.samples.predictions(logits)

    def stage(self, kind: str) -> Stage:
        """Returns the stage that makes a kind of candidate."""
        return next(stage for stage in self.stages if stage.kind == kind)

    def _stamp(self, kind: str) -> dict[str, Any]:
        return self.stage(kind).stamp(self)
