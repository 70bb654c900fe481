"""From a combination to its predictions."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.data.reading import TrainingData
from keras_pcs.evaluation.cache import DeviceCache
from keras_pcs.evaluation.fetching import BlockFetcher, Picks
from keras_pcs.evaluation.fine_tuning import FineTuner
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import REFRESH_SAMPLES, WorkingModel
from keras_pcs.models.blocks import Blocks
from keras_pcs.predecessors.reader import Combination, StoreReader

_SCREENING_SAMPLES = 512


class Evaluator:
    """Puts candidates into the working model. What it held before never affects the outcome.

    Attributes:
        choices: For each block that changed in training, the epochs at which it differs.
        cache: Holds the trials' inputs and their most recent blocks.
    """

    def __init__(
        self,
        working: WorkingModel,
        reader: StoreReader,
        blocks: Blocks,
        training: TrainingData,
        samples: Samples,
        tuner: FineTuner | None,
        cache_bytes: int,
        seed: int,
    ) -> None:
        self.working, self.reader, self.blocks, self.samples = working, reader, blocks, samples
        self.seed = seed
        self._training, self._tuner = training, tuner
        self._holds_constants = False
        choices = {name: reader.distinct_epochs(indices) for name, indices in blocks.items()}
        self.choices = {name: epochs for name, epochs in choices.items() if len(epochs) > 1}
        self._changing = {
            name: [index for index in blocks[name] if index not in reader.constants]
            for name in self.choices
        }
        self.cache = DeviceCache(cache_bytes)
        self._fetcher = BlockFetcher(reader, self._changing, self.cache)

    def load_weights(self, weights: Mapping[int, np.ndarray]) -> None:
        """Loads a whole set of weights from elsewhere than the store."""
        self._holds_constants = False
        self.working.load(weights)

    def load(self, combination: Combination) -> None:
        """Loads a combination as stored. What it leaves out takes the last epoch."""
        reader = self.reader
        parts = reader.parts(self.working.original, combination, self.blocks)
        shares, last = reader.shares(parts, combination), {reader.epochs[-1]: 1.0}
        changing = [index for indices in self._changing.values() for index in indices]
        self._load_constants()
        self.working.load(dict(reader.mix({index: shares.get(index, last) for index in changing})))

    def in_store_terms(self, combination: Combination) -> Combination:
        """Restates a combination so that `PredecessorStore.load_into` loads what `load` does."""
        manifest = self.reader.manifest
        parts = self.reader.parts(self.working.original, combination, self.blocks)
        kept = {n: c for n, c in combination.items() if manifest.blocks.get(n) == parts[n]}
        covered = self.reader.constants.union(*(parts[name] for name in kept))
        choices = {index: combination[name] for name in combination for index in parts[name]}
        return kept | {
            spec.label: choices.get(index, self.reader.epochs[-1])
            for index, spec in enumerate(manifest.weights)
            if index not in covered
        }

    def refresh(self, size: int = REFRESH_SAMPLES) -> None:
        """Re-estimates the batch-norm statistics of what is loaded, on `size` training samples."""
        self.working.refresh(self._training, self.seed, size)

    def predict(self) -> Predictions:
        """Predicts the samples that rank candidates, with what is loaded."""
        return self.working.predict(self.samples)

    def run(self, combination: Combination) -> Predictions:
        """A full trial: loads, fine-tunes or else refreshes batch norm, and predicts."""
        self._swap(combination)
        if self._tuner is None:
            self.refresh()
        else:
            self._tuner.run()
        return self.working.predict(self.samples, cache=self.cache)

    def screen(
        self,
        combination: Combination,
        following: Picks | None = None,
        size: int = _SCREENING_SAMPLES,
    ) -> Predictions:
        """A cheap estimate of a trial: one forward pass over a part of the samples.

        Args:
            combination: What to estimate.
            following: The next combination, whose blocks are read meanwhile.
            size: How many samples.
        """
        self._swap(combination)
        self._fetcher.expect(following or {})
        samples = self.samples.take(np.s_[:size])
        return self.working.predict(samples, batchwise=True, cache=self.cache)

    def _swap(self, combination: Combination) -> None:
        """Loads a combination, through the cache if it is one that a strategy could propose."""
        if (
            not combination
            or combination.keys() != self.choices.keys()
            or any(combination[name] not in epochs for name, epochs in self.choices.items())
        ):
            self.load(combination)
            return
        self._load_constants()
        self.working.load(self._fetcher.fetch(cast(Picks, combination)))

    def _load_constants(self) -> None:
        if not self._holds_constants:
            self.working.load(self.reader.read_constants())
            self._holds_constants = True
