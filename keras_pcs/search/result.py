"""What a search returns."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.maps import Calibration, calibration_to_dict
from keras_pcs.data.batches import map_arrays
from keras_pcs.engine.ensemble import joined, warn_if_unprepared
from keras_pcs.models.heads.head import Head
from keras_pcs.predecessors.combination import Combination
from keras_pcs.report.comparison import Comparison, findings_of, for_page
from keras_pcs.report.findings import strict_json
from keras_pcs.report.page.illustrations import SearchHistory
from keras_pcs.report.page.render import render_fragment, save_page
from keras_pcs.search.comparing import compare
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.search.result_folder import read_outcome, write_outcome
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.study.records import combination_to_json, trial_to_json


class SearchResult:
    """The outcome of `PredecessorCombinationSearch.search`. In a notebook it shows its report.

    Attributes:
        model: A stock, uncompiled Keras model with the inputs and outputs of the user's. The
            calibration is already in it, and it loads without `keras_pcs`.
        combination: Which epochs it was made from, as `PredecessorStore.load_into` takes them.
            Any training, new batch-norm statistics and calibration came after that. None where the
            user's own weights won, or a soup of several runs, or further training.
        calibration: The calibration that is in `model`.
        thresholds: One for each class or label, at which `model` predicts each as often as the
            user's model did. A sigmoid says yes where its probability is above its threshold, and a
            softmax picks the largest probability divided by its threshold. For several outputs it
            is a dict by name. None for a result that was saved without them.
        trials: The strategy's trials, in order. The best screened trial is listed twice: as it was
            screened, and as it was scored in full. Its epochs are the centres of its windows.
    """

    def __init__(self, outcome: SearchOutcome) -> None:
        self._outcome, self._verdict = outcome, outcome.verdict
        winner = self._verdict.contenders[self._verdict.winner]
        self.model: keras.Model = self.candidate(self._verdict.winner)
        self.combination: Combination | None = winner.combination
        heads, thresholds = outcome.blueprint.heads, self._verdict.thresholds
        self.calibration: Calibration = _with_axes(winner.calibration, heads)
        self.thresholds: Any = None
        if thresholds:
            named = {
                h.output.title: t[-h.units :].copy() for h, t in zip(heads, thresholds, strict=True)
            }
            self.thresholds = named if heads[1:] else named.popitem()[1]
        self.trials = list(outcome.trials)

    def summary(self) -> str:
        """Returns the answer in a few lines, and then the result beside the free baselines."""
        return str(self._verdict.comparison)

    def candidate(self, name: str) -> keras.Model:
        """Returns any row of the summary, such as `"plain average"`, as a calibrated model.

        Of several models, or after a budget that trained siblings, `"ensemble"` gives their mean as
        one stock model.
        """
        if name not in (contenders := self._verdict.contenders):
            raise ValueError(f"The summary's rows are {list(contenders)}. Received: {name!r}.")
        row = contenders[name]
        blueprint = self._outcome.blueprint
        if row.members:
            warn_if_unprepared(blueprint)
            blueprint = joined(blueprint, row.members)
        return blueprint.build(row.weights, row.calibration)

    def compare(
        self,
        data: Any,
        *,
        models: Mapping[str, Any] | None = None,
        groups: Any = None,
        by: Any = None,
    ) -> Comparison:
        """Does what `summary` does on other data, such as a test set. Print what it returns.

        Args:
            data: In any form that `validation_data` takes.
            models: Other models by name, such as `{"retrained": model}`. Each is scored as it is,
                and set against `model`, which is taken to be the deployed one.
            groups: As for the search, with one id for each of these samples.
            by: The name of each sample's subgroup, such as its site, its age band or its month. The
                result is then also scored and tested in each subgroup.
        """
        return compare(self._outcome, data, groups, by, models)

    def save_report(self, path: PathLike, *, title: str | None = None, examples: int = 0) -> None:
        """Writes one self-contained HTML page, for a reader who has not read the manual.

        Args:
            path: The file.
            title: Its heading, such as what the model predicts.
            examples: How many of your images it may show, of a model that labels pixels. At most
                three are kept for that.
        """
        comparison = for_page(self._verdict.comparison, title, examples)
        save_page(path, findings_of(comparison), self._history)

    def to_metrics(self, prefix: str = "") -> dict[str, float]:
        """Returns the summary's figures of `model`, as `Comparison.to_metrics` does."""
        return self._verdict.comparison.to_metrics(prefix)

    def to_dict(self) -> dict[str, Any]:
        """Returns what the summary says, and how it came about, as strict JSON.

        It has the keys of `Comparison.to_dict`, and `combination`, `calibration`, `thresholds`,
        `trials`, `budget`, `settings` and `versions`. A number that is undefined or unbounded is
        `None`.
        """
        fields = {
            "combination": combination_to_json(self.combination),
            "calibration": calibration_to_dict(self.calibration),
            "thresholds": map_arrays(np.ndarray.tolist, self.thresholds),
            "trials": list(map(trial_to_json, self.trials)),
            "budget": self._outcome.spending,
            "settings": self._outcome.settings,
            "versions": self._outcome.versions,
        }
        return self._verdict.comparison.to_dict() | strict_json(fields, lambda _: None)

    def save(self, directory: PathLike, *, title: str | None = None, examples: int = 0) -> None:
        """Writes the whole result into a folder, in the place of any that was saved there.

        The folder also gets `model.keras`, which loads with Keras alone, and `report.html`.

        Args:
            directory: The folder.
            title: The report's heading.
            examples: How many of your images the report may show, and the result may keep.
        """
        comparison = for_page(self._verdict.comparison, title, examples)
        verdict = dataclasses.replace(self._verdict, comparison=comparison)
        copies = {
            # Built anew, since the user may have changed `self.model`.
            "model.keras": lambda path: self.candidate(verdict.winner).save(path),
            "report.html": lambda path: save_page(path, findings_of(comparison), self._history),
        }
        outcome = dataclasses.replace(self._outcome, verdict=verdict)
        write_outcome(local_folder(directory), outcome, copies)

    @property
    def _history(self) -> SearchHistory:
        return SearchHistory(self.combination, self.trials)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        comparison = for_page(self._verdict.comparison, None, 0)  # Notebooks get passed on too.
        return render_fragment(findings_of(comparison), self._history)


def _with_axes(calibration: Calibration, heads: Sequence[Head]) -> Calibration:
    if calibration.outputs is None:
        return dataclasses.replace(calibration, axis=heads[0].kind.axis)
    pairs = zip(calibration.outputs, heads, strict=True)
    return Calibration(outputs=tuple(_with_axes(own, [head]) for own, head in pairs))


def load_result(
    directory: PathLike, *, custom_objects: Mapping[str, Any] | None = None
) -> SearchResult:
    """Opens what `SearchResult.save` wrote. It needs neither the store nor the data.

    Example:

    ```python
    result.save("result")
    keras_pcs.load_result("result").candidate("plain average")
    ```

    Args:
        directory: The folder.
        custom_objects: Your own layers and functions, as for `keras.saving.load_model`.
    """
    with keras.saving.custom_object_scope(dict(custom_objects or {})):
        return SearchResult(read_outcome(local_folder(directory), custom_objects))
