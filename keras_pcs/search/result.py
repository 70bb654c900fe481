"""What a search returns."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.scaling import Calibration
from keras_pcs.data.identity import overlaps
from keras_pcs.data.reading import open_held_out
from keras_pcs.evaluation.blueprint import Blueprint
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.models.preprocessing import preprocessing_of
from keras_pcs.predecessors.reader import Combination
from keras_pcs.report.comparison import Comparison
from keras_pcs.report.page import render_fragment, render_page
from keras_pcs.search.tabulating import row_of, tabulate
from keras_pcs.search.verdict import Verdict
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.study.objectives import Objective
from keras_pcs.study.records import Trial


@dataclasses.dataclass(frozen=True)
class Findings:
    """All that a result is made of. It refers to neither the search, the store nor the data.

    Attributes:
        settings: The search's, as in its journal.
        seen: The hashes of the inputs that trained the model, and of those that chose the winner.
    """

    verdict: Verdict
    blueprint: Blueprint
    trials: Sequence[Trial]
    objective: Objective
    settings: dict[str, Any]
    seen: Sequence[np.ndarray]


class SearchResult:
    """The outcome of `PredecessorCombinationSearch.search`. In a notebook it shows its report.

    Attributes:
        model: A stock, uncompiled Keras model with the inputs and outputs of the user's. The
            calibration is already in it, and it loads without `keras_pcs`.
        combination: Which epochs it was made from, as `PredecessorStore.load_into` takes them.
            Fine-tuning, new batch-norm statistics and calibration came after that. None where the
            user's own weights won.
        calibration: The calibration that is in `model`.
        trials: The strategy's trials, in order, and any screened one again that was then run in
            full.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings, self._verdict = findings, findings.verdict
        winner = self._verdict.contenders[self._verdict.winner]
        self.model: keras.Model = self.candidate(self._verdict.winner)
        self.combination: Combination | None = winner.combination
        self.calibration: Calibration = winner.calibration
        self.trials = list(findings.trials)

    def summary(self) -> str:
        """Returns a table of the result beside the free baselines, and a one-sentence verdict."""
        return str(self._verdict.comparison)

    def candidate(self, name: str) -> keras.Model:
        """Returns any row of the summary, such as `"plain average"`, as a calibrated model."""
        if name not in (contenders := self._verdict.contenders):
            raise ValueError(f"The summary's rows are {list(contenders)}. Received: {name!r}.")
        row = contenders[name]
        return self._findings.blueprint.build(row.weights, row.calibration)

    def compare(self, data: Any) -> Comparison:
        """Does what `summary` does on other data, such as a test set. Print what it returns."""
        findings, contenders = self._findings, self._verdict.contenders
        blueprint, size = findings.blueprint, findings.settings["batch_sizes"][1]
        other = open_held_out(data, "data", size, prepare=preprocessing_of(blueprint.model))
        working = WorkingModel(blueprint.model, blueprint.sample, head=blueprint.head)
        samples, rows = working.task.samples(other.table, "data"), []
        for name, contender in contenders.items():
            working.load(contender.weights)
            rows.append(row_of(name, working.predict(samples), contender.calibration))
        return tabulate(
            rows,
            self._verdict.winner,
            findings.objective,
            contenders[rows[0].name].calibration,
            data_name="these data",
            independent=not any(overlaps(other.inputs, inputs) for inputs in findings.seen),
            seed=findings.settings["seed"],
        )

    def save_report(self, path: PathLike) -> None:
        """Writes the summary and its plots as one self-contained HTML page."""
        folder = local_folder(Path(path).parent)
        folder.mkdir(parents=True, exist_ok=True)
        comparison = self._verdict.comparison
        page = render_page(comparison, combination=self.combination, trials=self.trials)
        (folder / Path(path).name).write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        comparison = self._verdict.comparison
        return render_fragment(comparison, combination=self.combination, trials=self.trials)
