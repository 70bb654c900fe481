"""From a combination to its predictions."""

import numpy as np

from keras_pcs.calibration.predictions import Predictions
from keras_pcs.data.reading import TrainingData
from keras_pcs.evaluation.fine_tuning import FineTuner
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.models.blocks import Blocks
from keras_pcs.models.weights import Weights
from keras_pcs.predecessors.reader import Combination, StoreReader

_SCREENING_SAMPLES = 512


class Evaluator:
    """Puts candidates into the working model. What it held before never affects the outcome.

    Attributes:
        choices: For each block that changed in training, the epochs at which it differs.
    """

    def __init__(
        self,
        working: WorkingModel,
        reader: StoreReader,
        blocks: Blocks,
        training: TrainingData,
        samples: Samples,
        tuner: FineTuner | None,
        seed: int,
    ) -> None:
        self.working, self.reader, self.blocks, self.samples = working, reader, blocks, samples
        self.seed = seed
        self._training, self._tuner = training, tuner
        self._holds_constants = False
        choices = {name: reader.distinct_epochs(indices) for name, indices in blocks.items()}
        self.choices = {name: epochs for name, epochs in choices.items() if len(epochs) > 1}

    def load_weights(self, weights: Weights) -> None:
        """Loads a whole set of weights from elsewhere than the store."""
        self._holds_constants = False
        self.working.load(weights)

    def load(self, combination: Combination) -> None:
        """Loads a combination as stored. What it leaves out takes the last epoch."""
        if not self._holds_constants:
            self.working.load(self.reader.read_constants())
            self._holds_constants = True
        parts = self.reader.parts(self.working.original, combination, self.blocks)
        changing = set(range(len(self.reader.manifest.weights))) - self.reader.constants
        weights = self.reader.assemble(
            {name: [i for i in indices if i in changing] for name, indices in parts.items()},
            combination,
        )
        if rest := changing - weights.keys():
            weights |= self.reader.read(self.reader.epochs[-1], rest)
        self.working.load(weights)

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

    def refresh(self) -> None:
        """Re-estimates the batch-norm statistics of what is loaded."""
        self.working.refresh(self._training, self.seed)

    def predict(self) -> Predictions:
        """Predicts the samples that rank candidates, with what is loaded."""
        return self.working.predict(self.samples)

    def run(self, combination: Combination) -> Predictions:
        """A full trial: loads, fine-tunes or else refreshes batch norm, and predicts."""
        self.load(combination)
        if self._tuner is None:
            self.refresh()
        else:
            self._tuner.run()
        return self.predict()

    def screen(self, combination: Combination) -> Predictions:
        """A cheap estimate of a trial: one forward pass over a part of the samples."""
        self.load(combination)
        return self.working.predict(self.samples.take(np.s_[:_SCREENING_SAMPLES]), batchwise=True)
