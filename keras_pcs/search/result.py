"""What a search returns."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from keras_pcs.calibration.scaling import Calibration
from keras_pcs.predecessors.files import PathLike, local_folder
from keras_pcs.predecessors.reader import Combination
from keras_pcs.report.comparison import Comparison
from keras_pcs.report.page import render_fragment, render_page
from keras_pcs.search.trial import Trial
from keras_pcs.search.verdict import Verdict


class SearchResult:
    """The outcome of `PredecessorCombinationSearch.search`. In a notebook it shows its report.

    Attributes:
        model: A stock, uncompiled Keras model with the inputs and outputs of the user's. The
            calibration is already in it, and it loads without `keras_pcs`.
        combination: Which epochs it was made from, as `PredecessorStore.load_into` takes them.
            Fine-tuning, new batch-norm statistics and calibration came after that. None where the
            user's own weights won.
        calibration: The temperature and bias that are in `model`.
        trials: The strategy's trials, in order, and any screened one again that was then run in
            full.
    """

    def __init__(
        self, verdict: Verdict, trials: list[Trial], compare: Callable[[Any], Comparison]
    ) -> None:
        self.model: keras.Model = verdict.export()
        self.combination: Combination | None = verdict.combination
        self.calibration: Calibration = verdict.calibration
        self.trials = trials
        self._comparison, self._compare = verdict.comparison, compare

    def summary(self) -> str:
        """Returns a table of the result beside the free baselines, and a one-sentence verdict."""
        return str(self._comparison)

    def compare(self, data: Any) -> Comparison:
        """Does what `summary` does on other data, such as a test set. Print what it returns."""
        return self._compare(data)

    def save_report(self, path: PathLike) -> None:
        """Writes the summary and its plots as one self-contained HTML page."""
        folder = local_folder(Path(path).parent)
        folder.mkdir(parents=True, exist_ok=True)
        page = render_page(self._comparison, combination=self.combination, trials=self.trials)
        (folder / Path(path).name).write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return render_fragment(self._comparison, combination=self.combination, trials=self.trials)
