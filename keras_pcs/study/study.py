"""The one seam between a search's stages, its drivers and the network."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from keras_pcs.engine.fine_tuning import FineTuner
from keras_pcs.engine.working import WorkingModel
from keras_pcs.predecessors.combination import Reference
from keras_pcs.scoring.nll import HUGE_LOGITS, MANY_LOGITS
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import TemporaryFolder
from keras_pcs.study.candidate import OWN_KIND, Candidate
from keras_pcs.study.data import Data
from keras_pcs.study.identity import Identity, Probes, describe_search, probe_search
from keras_pcs.study.journal import Journal
from keras_pcs.study.journal_migration import earlier_identity
from keras_pcs.study.loader import Loader
from keras_pcs.study.others import Others
from keras_pcs.study.records import Record, assess
from keras_pcs.study.run import Run
from keras_pcs.study.settings import SearchSettings

_T = TypeVar("_T")
_LOGITS = -1  # Where a candidate's cross-fitted logits stand among its weights, in the journal.


class Recipe(NamedTuple):
    """How candidates of one kind are made, as far as the journal has to know. See `Stage`."""

    kind: str
    title: str
    version: int
    settings: dict[str, Any]
    builds_on: tuple[str, ...]


class Study:
    """The data, the one working copy of the model, and the journal.

    Args:
        settings: How to search.
        run: The user's model and its store.
        data: What to train and score on.
        working: The copy, which holds the user's weights.
        journals: The folder that holds the journal. Without one, it lasts as long as the study.
        others: The user's other models.

    Attributes:
        own: The user's model.
        samples: Those that rank the candidates.
        choices: For each block that changed in training, the epochs at which it differs.
        identity: What the journal is known by.
        recipes: Those of the open journal, by kind, in the order in which their stages run.
        scratch: The temporary folder of the journals, if they have no other.
        journal_folder: That of the journal that was last opened.
        tell: Prints a line of a long stage's progress.
    """

    def __init__(
        self,
        settings: SearchSettings,
        run: Run,
        data: Data,
        working: WorkingModel,
        journals: Path | None,
        others: Others,
    ) -> None:
        self.settings, self.run, self.data = settings, run, data
        self.working, self.others = working, others
        self.scratch = None if journals else TemporaryFolder()
        self.journals = journals or cast(TemporaryFolder, self.scratch).path
        self.own = Candidate(OWN_KIND, None, ParkedWeights.of(run.model, working.loose))
        self.samples = data.split.ranking
        self.loader = Loader(working, run.reader, run.blocks, settings.cache_bytes)
        changing, tuning = self.loader.changing, settings.fine_tuning
        self.choices = {block: run.reader.distinct_epochs(changing[block]) for block in changing}
        self.fine_tuner = (
            FineTuner(working, tuning, data.training, settings.seed) if tuning else None
        )
        self.identity = Identity(
            describe_search(settings, run, data, working, self.fine_tuner) | others.to_settings(),
            probe_search(settings.objective, data, working, self.fine_tuner, self.samples),
            functools.partial(earlier_identity, data.split, settings.seed, self._probe),
        )
        self.tell: Callable[[str], None] = lambda line: None
        self._remembered: dict[Hashable, Any] = {}
        self._epoch_scores: dict[tuple[float, int], float] = {}
        # The latest record, and the best of each kind, with their predictions.
        self._latest: tuple[Record, Predictions] | None = None
        self._kept: dict[str, tuple[Record, Predictions]] = {}

    @functools.cached_property
    def own_record(self) -> Record:
        """The figures of the user's model."""
        settings = self.settings
        return assess(self.own, self._own_predictions, settings.objective, settings.method, False)

    @property
    def has_fresh_holdout(self) -> bool:
        """Whether the holdout is data of its own, which no fold's model has seen either."""
        return self.data.split.kind == "data"

    def remembered(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """Returns what `compute` returned when it was first called under this key."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    @functools.cached_property
    def scaling(self) -> str | None:
        """How candidates are calibrated to be ranked.

        Among many logits a bias takes long to fit, so the user's model decides whether to try one.
        """
        many = self._own_predictions.stored.size >= MANY_LOGITS and self.samples.one_class_each
        method = self.settings.method
        plain = many and method in ("auto", "matrix")
        return "temperature" if plain and self.own_record.calibration.bias is None else method

    @functools.cached_property
    def _own_predictions(self) -> Predictions:
        is_all = self.samples is self.data.split.validation
        return self.data.baseline if is_all else self.predict(self.own)

    @contextlib.contextmanager
    def opened(
        self, recipes: Sequence[Recipe], journal: AbstractContextManager[Journal] | None = None
    ) -> Iterator[Journal]:
        """Enters a journal, by default the study's own, and keeps its records there meanwhile."""
        self.recipes = {recipe.kind: recipe for recipe in recipes}
        with journal or Journal(self.journals, self.identity) as self._journal:
            self.journal_folder = self._journal.folder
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

    def refresh(self, start: Candidate, size: int) -> Candidate:
        """Returns a candidate with batch norm re-estimated on `size` training samples."""
        if not self.working.norms:
            return start
        training, seed = self.data.training, self.settings.seed
        return self.train(start, lambda: self.working.refresh(training, seed, size))

    def score(self, candidate: Candidate, raw: Predictions, *, screened: bool = False) -> Record:
        """Calibrates and scores a candidate's predictions."""
        objective, own = self.settings.objective, self._own_predictions
        # Several stages often end at the user's own weights, and with many classes a fit is dear.
        is_own = raw.stored.size >= HUGE_LOGITS and len(raw) == len(own) and raw.has_logits_of(own)
        fitted = self.own_record.calibration if is_own else None
        self._latest = assess(candidate, raw, objective, self.scaling, screened, fitted), raw
        return self._latest[0]

    def whole(self, kind: str, epoch: Reference) -> Candidate:
        """Returns the candidate that takes every block from one epoch."""
        return Candidate(kind, dict.fromkeys(self.choices, epoch))

    def mean_of(self, kind: str, predecessors: Sequence[Reference]) -> Candidate:
        """Returns the candidate in which every block is the mean of some predecessors."""
        shares = dict.fromkeys(predecessors, 1 / len(predecessors))
        return Candidate(kind, {block: dict(shares) for block in self.choices})

    def try_epoch(self, epoch: float, samples: Samples) -> tuple[Record, Predictions]:
        """Scores one whole predecessor on `samples`, which are all or `some` of the study's."""
        candidate = self.whole("", epoch)
        record = self.score(candidate, raw := self.predict(candidate, samples))
        self._epoch_scores[epoch, len(samples)] = record.standing
        return record, raw

    def score_epoch(self, epoch: float, samples: Samples | None = None) -> float:
        """Returns the score of `try_epoch`, by default on all the samples, and remembers it."""
        if samples is None and epoch == self.run.own_epoch:
            return self.own_record.standing
        samples = samples or self.samples
        if (epoch, len(samples)) not in self._epoch_scores:
            self.try_epoch(epoch, samples)
        return self._epoch_scores[epoch, len(samples)]

    def record(self, candidate: Candidate, record: Record | None = None, **changes: Any) -> Record:
        """Journals a candidate. Without a `record`, it is first predicted and scored."""
        record = record or self.score(candidate, self.evidence(candidate))
        raw = self._latest[1] if self._latest and self._latest[0] is record else None
        record = dataclasses.replace(record, stamp=self._stamp(candidate.kind), **changes)
        weights: Any = {} if candidate is self.own else candidate.weights
        logits = (
            {} if candidate.logits is None else {_LOGITS: candidate.logits[:].astype("float32")}
        )
        self._journal.append(record, collections.ChainMap(logits, weights))
        if raw and not logits and self._journal.leader(self.records(record.kind)) is record:
            self._kept[record.kind] = record, raw.with_logits(raw.stored)  # Without its softmax.
        return record

    def records(self, *kinds: str) -> list[Record]:
        """Returns the records of some kinds of candidate that are not stale, in order."""
        return self._journal.current({k: self._stamp(k) for k in kinds if k in self.recipes})

    def leaders(self, *kinds: str) -> list[Record]:
        """Returns the best fully scored record of some kinds of candidate, or else of each."""
        found = (self._journal.leader(self.records(kind)) for kind in kinds or self.recipes)
        return [record for record in found if record]

    def candidate(self, leader: Record) -> Candidate:
        """Returns the candidate of a record from `leaders`."""
        if leader.kind == self.own.kind:
            return self.own
        weights = self._journal.arrays(leader)
        logits = None
        if _LOGITS in weights:
            logits = self.samples.predictions(weights.pop(_LOGITS).astype(float)).stored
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

    def _stamp(self, kind: str) -> dict[str, Any]:
        """Returns what the records of a kind must carry in order to count."""
        recipe = self.recipes[kind]
        counts = {earlier: len(self.records(earlier)) for earlier in recipe.builds_on}
        basis = {k: [count, self._stamp(k)] for k, count in counts.items() if count}
        return {"version": recipe.version, "settings": recipe.settings, "basis": basis or None}

    def _probe(self, samples: Samples) -> Probes:
        self.loader.load(self.own)
        objective = self.settings.objective
        return probe_search(objective, self.data, self.working, self.fine_tuner, samples)
