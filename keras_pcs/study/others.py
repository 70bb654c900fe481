"""The models that the user gave beside the first: checked, calibrated, and given run numbers."""

import dataclasses
import functools

import numpy as np

from keras_pcs.data.folds import require_new_fold
from keras_pcs.data.reading import TrainingData, open_held_out
from keras_pcs.engine.given import Given, Models
from keras_pcs.engine.held_out import read_held_out
from keras_pcs.engine.members import Member, read_members, shares_of
from keras_pcs.engine.student import Teacher
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.detect import Hints
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.models.weights import transfer_weights
from keras_pcs.predecessors.fingerprints import fingerprint, state_of
from keras_pcs.predecessors.kinship import corners_of, related, stored_corners
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.study.data import Data, GivenData
from keras_pcs.study.run import Run
from keras_pcs.study.split_check import require_fits_split
from keras_pcs.study.store_check import fits_of, some_training_samples
from keras_pcs.study.stores import Stores

_EXPOSED = (
    "It fits `validation_data` as if it had been trained on them, and the first model does not, so "
    "any gain would be an illusion. For the models of a cross-validation, pass a list with each "
    "one's own held-out data. If it has never seen these samples, pass `allow_overlap=True`."
)
_UNRELATED = (
    "{folder} is the store of another run. List the stores in the models' order, with None for a "
    "model that has none."
)


@dataclasses.dataclass(frozen=True)
class Others:
    """Without several models, all of this is empty.

    Attributes:
        members: By run, with the first model as 0 and the others from -1 down.
        shares: Those of the runs that are in the ensemble.
        kin: The runs that may have had the first one's start, with the store of each that has one.
        folds: A name for the contents of each further fold.
        taught: With folds, the training data that still hold the first one.
        notes: Which of a sweep's trials were left out.
    """

    members: dict[int, Member] = dataclasses.field(default_factory=dict)
    shares: dict[int, float] = dataclasses.field(default_factory=dict)
    kin: dict[int, StoreReader | None] = dataclasses.field(default_factory=dict)
    folds: list[str] = dataclasses.field(default_factory=list)
    taught: TrainingData | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    def ensemble(self) -> list[Teacher]:
        """Returns the networks that `calibrate` would join."""
        return [self.members[run].teacher(share) for run, share in self.shares.items()]

    def to_settings(self) -> dict[str, object]:
        """Returns what tells this search from one with other models, stores or folds."""
        states = [fingerprint(member.checksums) for member in self.members.values()][1:]
        stores = [
            [run, fingerprint(entry.checksums for entry in reader.manifest.entries)]
            for run, reader in self.kin.items()
            if reader
        ]
        return {"others": [states, stores], "folds": self.folds} if states else {}


@dataclasses.dataclass
class OthersReader:
    """Reads the other models. `working` must hold the first one's weights."""

    models: Models
    stores: Stores
    given: GivenData
    run: Run
    working: WorkingModel
    data: Data

    def read(self, hints: Hints, method: str | None) -> Others:
        """Returns them, and refuses by name any that does not go with the first."""
        models, split = self.models, self.data.split
        if not models.each[1:]:
            return Others(notes=models.notes)
        self._kin: dict[str, StoreReader | None] = {}
        folds = self._folds()
        held_out = [split.validation, *folds.values()] if folds else [split.ranking]
        members = read_members(models, self.working, hints, held_out, method, self._inspect)
        by_run = {-number: member for number, member in enumerate(members)}
        shares = zip(by_run, shares_of(members, self.working), strict=True)
        names = {run: member.given.name for run, member in by_run.items()}
        return Others(
            by_run,
            {run: share for run, share in shares if share},
            {run: self._kin[name] for run, name in names.items() if name in self._kin},
            list(folds),
            self.given.with_first_fold(self.data.training, self.run.model) if folds else None,
            models.notes,
        )

    def _folds(self) -> dict[str, Samples]:
        first, task, found = self.data.split.validation, self.working.task, dict[str, Samples]()
        size, prepare = first.table.batch_size, preprocessing_of(self.run.model)
        for name, data in self.given.other_folds.items():
            opened = open_held_out(data, name, size, self.given.validation_steps, prepare)
            require_new_fold(name, opened.name, [self.data.validation_name, *found])
            samples = read_held_out(opened, name, task)[0]
            if self.given.class_shares is not None and task.is_plain:
                samples = samples.with_class_shares(first.class_shares(task.num_classes))
            found[opened.name] = samples
        return found

    def _inspect(self, given: Given, other: WorkingModel, raw: Predictions) -> None:
        reader = self._store(given, other)
        if self.given.validation_split and not self.models.is_sweep:  # Its trials were all alike.
            size = self.data.training.batch_size
            require_fits_split(other.original, reader, self.given.validation_data, size)
        if self.given.other_folds:
            return  # Each has seen the first fold, which could therefore judge no soup.
        is_trusted = self.models.is_sweep or self.given.allow_overlap
        if not is_trusted and self._is_exposed(other, raw):
            raise ValueError(_EXPOSED)
        network, first = other.original, self.run.reader
        is_alike = not first.manifest.mismatch(network)
        is_kin = is_alike and related(corners_of(network), corners_of(self.run.model))
        if is_kin and self._computes_alike(other):
            self._kin[given.name] = reader

    def _computes_alike(self, other: WorkingModel) -> bool:
        """Tells whether its weights mean the same in the first network. A vocabulary may not."""
        first, some = self.working, self.data.split.validation.some(other.task.fewer(64))
        transfer_weights(other.network, first.network, first.loose)
        try:
            found = first.predict(some).probabilities
        finally:
            transfer_weights(first.original, first.network, first.loose)
        return np.allclose(found, other.predict(some).probabilities, atol=0.01)

    def _store(self, given: Given, other: WorkingModel) -> StoreReader | None:
        if (folder := self.stores.of(given, other.original)) is None:
            return None
        try:
            reader = StoreReader(folder, other.original)
        except FileNotFoundError as error:
            raise ValueError(str(error)) from None
        if state_of(other.original) in reader.manifest.progress.states:
            return reader
        last = stored_corners(folder, reader.manifest, reader.entry(reader.epochs[-1]))
        if not related(corners_of(other.original), last):
            raise ValueError(_UNRELATED.format(folder=repr(str(folder))))
        return None  # It may be another fine-tune's, so only the model itself is used.

    def _is_exposed(self, other: WorkingModel, raw: Predictions) -> bool:
        ranking = self.data.split.ranking
        if raw.briers @ raw.weights >= self._own_fit.briers @ raw.weights or not self._known:
            return False
        known, own = self._known
        fits = fits_of([ranking, known], [self._own_fit, own], [raw, other.predict(known)])
        return fits.prove_exposure(leeway=2)

    @functools.cached_property
    def _own_fit(self) -> Predictions:
        split = self.data.split
        is_all = split.ranking is split.validation
        return self.data.baseline if is_all else self.working.predict(split.ranking)

    @functools.cached_property
    def _known(self) -> tuple[Samples, Predictions] | None:
        """Some training samples, and the first model's predictions of them."""
        try:
            known = some_training_samples(self.working, self.data.training, self.data.split.ranking)
            return known, self.working.predict(known)
        except ValueError:  # Training labels may have a form that only the user's loss reads.
            return None
