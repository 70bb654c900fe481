"""What a search returns."""

from collections.abc import Mapping
from typing import Any

import keras

from keras_pcs.calibration.maps import calibration_to_dict
from keras_pcs.calibration.scaling import Calibration
from keras_pcs.data.groups import find_groups, given_groups
from keras_pcs.data.identity import overlaps
from keras_pcs.data.ids import of_rows, read_ids
from keras_pcs.data.reading import open_held_out
from keras_pcs.data.wrappers import Coding
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.models.preprocessing import preprocessing_of
from keras_pcs.predecessors.reader import Combination
from keras_pcs.report.comparison import Comparison
from keras_pcs.report.findings import strict_json
from keras_pcs.report.names import name_subgroups
from keras_pcs.report.page import render_fragment, save_page
from keras_pcs.report.subgroups import Membership
from keras_pcs.search.facts import identified
from keras_pcs.search.other_outputs import describe_moves
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.search.picturing import take_pictures
from keras_pcs.search.saving import read_outcome, write_outcome
from keras_pcs.search.tabulating import row_of, tabulate
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.study.objectives import read_objective
from keras_pcs.study.records import combination_to_json, trial_to_json


class SearchResult:
    """The outcome of `PredecessorCombinationSearch.search`. In a notebook it shows its report.

    Attributes:
        model: A stock, uncompiled Keras model with the inputs and outputs of the user's. The
            calibration is already in it, and it loads without `keras_pcs`.
        combination: Which epochs it was made from, as `PredecessorStore.load_into` takes them.
            Any training, new batch-norm statistics and calibration came after that. None where the
            user's own weights won.
        calibration: The calibration that is in `model`.
        trials: The strategy's trials, in order. The best screened trial is listed twice: as it was
            screened, and as it was scored in full. Its epochs are the centres of its windows.
    """

    def __init__(self, outcome: SearchOutcome) -> None:
        self._outcome, self._verdict = outcome, outcome.verdict
        winner = self._verdict.contenders[self._verdict.winner]
        self.model: keras.Model = self.candidate(self._verdict.winner)
        self.combination: Combination | None = winner.combination
        self.calibration: Calibration = winner.calibration
        self.trials = list(outcome.trials)

    def summary(self) -> str:
        """Returns the answer in five lines, and then the result beside the free baselines."""
        return str(self._verdict.comparison)

    def candidate(self, name: str) -> keras.Model:
        """Returns any row of the summary, such as `"plain average"`, as a calibrated model."""
        if name not in (contenders := self._verdict.contenders):
            raise ValueError(f"The summary's rows are {list(contenders)}. Received: {name!r}.")
        row = contenders[name]
        return self._outcome.blueprint.build(row.weights, row.calibration)

    def compare(self, data: Any, *, groups: Any = None, by: Any = None) -> Comparison:
        """Does what `summary` does on other data, such as a test set. Print what it returns.

        Args:
            data: In any form that `validation_data` takes.
            groups: As for the search, with one id for each of these samples.
            by: The name of each sample's subgroup, such as its site or its age band. The result is
                then also scored and tested in each subgroup.
        """
        outcome, contenders = self._outcome, self._verdict.contenders
        blueprint, size = outcome.blueprint, outcome.settings["batch_sizes"][1]
        data = Coding.from_settings(outcome.settings).encode(data, "data")
        other = open_held_out(data, "data", size, prepare=preprocessing_of(blueprint.model))
        members = None
        if by is not None:
            codes, ids = read_ids(by, "by", "data")
            codes = of_rows(codes, other.table, data, "by", "data")
            members = Membership(*name_subgroups(codes, ids, by))
        working = WorkingModel(blueprint.model, blueprint.sample, heads=blueprint.heads)
        if groups is None:
            units, note = find_groups(other, None)
        else:
            units, note = given_groups(groups, other, data, "data")
        lost = outcome.objective is None and "The search's objective was not saved, so this is NLL."
        samples, rows = working.task.samples(other.table, "data", units), []
        for name, contender in contenders.items():
            working.load(contender.weights)
            raw = working.predict_finite(samples, "data")
            rows.append(row_of(name, raw, contender.calibration))
        told, winner = self._verdict.comparison.to_dict(), contenders[self._verdict.winner]
        working.load(winner.weights)
        result = next(row.calibrated for row in rows if row.name == self._verdict.winner)
        pictures = list(take_pictures(working, samples, result, winner.calibration))
        moves = describe_moves(working, next(iter(contenders.values())), winner, samples)
        comparison = tabulate(
            rows,
            self._verdict.winner,
            read_objective(outcome.objective),
            told["baseline"],
            data_name="these data",
            independent=not any(overlaps(other.inputs, inputs) for inputs in outcome.seen),
            final=True,
            class_names=told["class_names"],
            by=members,
            notes=[*filter(None, [note, lost]), *moves],
            pictures=pictures,
            seed=outcome.settings["seed"],
        )
        return identified(comparison, outcome, these_data=other.name)

    def save_report(self, path: PathLike) -> None:
        """Writes the summary and its plots as one self-contained HTML page."""
        save_page(path, self._verdict.comparison, combination=self.combination, trials=self.trials)

    def to_dict(self) -> dict[str, Any]:
        """Returns what the summary says, and how it came about, as strict JSON.

        It has the keys of `Comparison.to_dict`, and `combination`, `calibration`, `trials`,
        `settings` and `versions`. A number that is undefined or unbounded is `None`.
        """
        fields = {
            "combination": combination_to_json(self.combination),
            "calibration": calibration_to_dict(self.calibration),
            "trials": list(map(trial_to_json, self.trials)),
            "settings": self._outcome.settings,
            "versions": self._outcome.versions,
        }
        return self._verdict.comparison.to_dict() | strict_json(fields, lambda _: None)

    def save(self, directory: PathLike) -> None:
        """Writes the whole result into a folder, in the place of any that was saved there."""
        write_outcome(local_folder(directory), self._outcome)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        comparison = self._verdict.comparison
        return render_fragment(comparison, combination=self.combination, trials=self.trials)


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
