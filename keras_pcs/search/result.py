"""What a search returns."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.maps import Calibration, calibration_to_dict
from keras_pcs.data.batches import map_arrays
from keras_pcs.data.checks.groups import given_groups
from keras_pcs.data.checks.overlap import overlaps
from keras_pcs.data.ids import of_rows, read_ids
from keras_pcs.data.reading import HeldOutData, open_held_out
from keras_pcs.data.wrappers import Coding
from keras_pcs.engine.ensemble import joined, running, warn_if_unprepared
from keras_pcs.engine.held_out import read_held_out
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.head import Head
from keras_pcs.models.preprocessors import preprocessing_of
from keras_pcs.predecessors.combination import Combination
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.compare.subgroups import Membership
from keras_pcs.report.comparison import Comparison, compare_rows, findings_of, with_examples
from keras_pcs.report.findings import strict_json
from keras_pcs.report.page.illustrations import SearchHistory
from keras_pcs.report.page.render import render_fragment, save_page
from keras_pcs.report.text.names import name_subgroups
from keras_pcs.search.ensemble_row import describe_cost
from keras_pcs.search.other_outputs import describe_moves
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.search.page_facts import identified
from keras_pcs.search.pixel_examples import take_pictures
from keras_pcs.search.result_folder import read_outcome, write_outcome
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.study.objectives import read_objective
from keras_pcs.study.records import combination_to_json, trial_to_json

_NO_OBJECTIVE = "The search's objective was not saved, so this is NLL."
_TAUGHT = (
    "`data` hold samples that trained some of the folds' models, so they can judge neither those "
    "nor their student. Pass samples that are in no fold."
)
_UNCHECKED = (
    "A saved result keeps nothing of single samples, so it takes your word that none of these "
    "trained or chose it."
)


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
        if by is not None:
            codes, ids = read_ids(by, "by", "data")
            codes = of_rows(codes, other.table, data, "by", "data")
        working = WorkingModel(blueprint.model, blueprint.sample, heads=blueprint.heads)
        given = None if groups is None else given_groups(groups, other, data, "data")
        samples, note = read_held_out(other, "data", working.task, given)
        subgroups = None
        if by is not None:
            subgroups = Membership(
                *name_subgroups(codes[other.table.locate(samples.table)], ids, by)
            )
        is_seen, rows = _is_seen(other, outcome), []
        if is_seen and outcome.settings.get("folds"):
            raise ValueError(_TAUGHT)
        notes = [note] if note else []
        if outcome.objective is None:
            notes.append(_NO_OBJECTIVE)
        if not (is_seen or outcome.seen):
            notes.append(_UNCHECKED)
        for name, contender in contenders.items():
            members = contender.members
            network = running(joined(blueprint, members)) if members else working
            network.load(contender.weights)
            raw = network.predict_finite(samples, "data")
            rows.append(Row.of(name, raw, contender.calibration, eligible=not members))
            notes += [describe_cost(members)] if members else []
        told, winner = findings_of(self._verdict.comparison), contenders[self._verdict.winner]
        lineup = Lineup(
            rows, self._verdict.winner, told.baseline, thresholds=self._verdict.thresholds
        )
        working.load(winner.weights)
        pictures = list(
            take_pictures(working, samples, lineup.chosen.calibrated, winner.calibration)
        )
        moves = describe_moves(working, next(iter(contenders.values())), winner, samples)
        comparison = compare_rows(
            lineup,
            read_objective(outcome.objective),
            JudgingData(
                "these data",
                independent=not is_seen,
                final=True,
                class_names=told.class_names,
                by=subgroups,
            ),
            notes=[*notes, *moves],
            pictures=pictures,
            seed=outcome.settings["seed"],
        )
        return identified(comparison, outcome, these_data=other.name)

    def save_report(self, path: PathLike, *, examples: int = 0) -> None:
        """Writes the summary and its plots as one self-contained HTML page.

        Args:
            path: The file.
            examples: How many of your images it may show, of a model that labels pixels. At most
                three are kept for that.
        """
        comparison = with_examples(self._verdict.comparison, examples)
        save_page(path, findings_of(comparison), SearchHistory(self.combination, self.trials))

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

    def save(self, directory: PathLike, *, examples: int = 0) -> None:
        """Writes the whole result into a folder, in the place of any that was saved there.

        Args:
            directory: The folder.
            examples: How many of your images it may keep for `save_report`.
        """
        comparison = with_examples(self._verdict.comparison, examples)
        verdict = dataclasses.replace(self._verdict, comparison=comparison)
        write_outcome(local_folder(directory), dataclasses.replace(self._outcome, verdict=verdict))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        comparison = with_examples(self._verdict.comparison, 0)  # Notebooks get passed on too.
        return render_fragment(
            findings_of(comparison), SearchHistory(self.combination, self.trials)
        )


def _is_seen(data: HeldOutData, outcome: SearchOutcome) -> bool:
    """Returns whether any of these samples are known to have trained the model or chosen it."""
    settings = outcome.settings
    is_same = data.name in (
        settings["train_data"],
        settings["validation_data"],
        *settings.get("folds", ()),
    )
    return is_same or any(overlaps(data.inputs, inputs) for inputs in outcome.seen)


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
