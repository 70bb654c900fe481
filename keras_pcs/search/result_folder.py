"""A result's folder. `docs/formats.md` describes it."""

import dataclasses
import functools
import re
import tempfile
import warnings
from collections import ChainMap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import keras
import msgspec
import numpy as np

from keras_pcs.calibration.fold import into_head
from keras_pcs.calibration.maps import Calibration, calibration_from_dict, calibration_to_dict
from keras_pcs.data.checks.overlap import Used
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.student import Teacher
from keras_pcs.models.copy.model import custom_classes, has_no_config
from keras_pcs.models.heads.head import Head
from keras_pcs.models.weights import all_layers
from keras_pcs.report.comparison import from_state, to_state
from keras_pcs.search.outcome import Contender, SearchOutcome, Verdict
from keras_pcs.search.result_copies import Writers, digest, earlier_copies, stage_copies
from keras_pcs.search.result_migration import from_version_1
from keras_pcs.search.spending import Spending
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import FolderLock, remove, replacing, require_plain
from keras_pcs.storage.json_files import read_versioned, to_text
from keras_pcs.storage.tensor_files import park_tensors, write_tensors
from keras_pcs.study.objectives import NLL, ErrorPlusECE
from keras_pcs.study.records import (
    SavedCombination,
    SavedTrial,
    restore_combination,
    save_combination,
)

FORMAT_VERSION = 2
_FORMAT = "keras_pcs_result"
_INDEX = "result.json"
_SCRATCH = ".partial-result-"
# A file is named by its contents, so saving again never touches what the old index lists.
_OWN_FILE = re.compile(r"result-([0-9a-f]{16})\.(keras|safetensors)")
_OBJECTIVES = {kind.__name__: kind for kind in (NLL, ErrorPlusECE)}


class _Inputs(msgspec.Struct, omit_defaults=True):
    """The form of a model's inputs, and none of their values: one array's, or its parts'."""

    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    named: "dict[str, _Inputs] | None" = None
    several: "list[_Inputs] | None" = None

    @classmethod
    def of(cls, sample: Any) -> Self:
        if isinstance(sample, Mapping):
            return cls(named={name: cls.of(part) for name, part in sample.items()})
        if isinstance(sample, list | tuple):
            return cls(several=list(map(cls.of, sample)))
        return cls(sample.shape[1:], sample.dtype.name)

    def blank(self) -> Any:
        if self.named is not None:
            return {name: part.blank() for name, part in self.named.items()}
        if self.several is not None:
            return tuple(part.blank() for part in self.several)
        if self.shape is None or self.dtype is None:
            raise ValueError("an input has no shape or no type")
        blank = np.zeros((1, *self.shape), self.dtype)
        return np.full_like(blank, "a") if blank.dtype == object else blank


class _Network(msgspec.Struct):
    model: str
    layers: int
    heads: tuple[Head, ...]


class _Member(msgspec.Struct):
    weights: str | _Network  # Its changes to the user's model, or else a model of its own.
    temperatures: list[float]
    share: float = 1.0
    calibration: dict[str, Any] | None = None


class _Row(msgspec.Struct):
    name: str
    weights: str
    calibration: dict[str, Any]
    combination: SavedCombination | None
    members: list[_Member] = msgspec.field(default_factory=list)


class _Index(msgspec.Struct):
    format: str
    format_version: int
    model: str
    layers: int
    heads: tuple[Head, ...]
    inputs: _Inputs
    rows: list[_Row]
    winner: str
    comparison: dict[str, Any]
    trials: list[SavedTrial]
    objective: tuple[str, dict[str, Any]] | None
    thresholds: list[list[float]] | None
    settings: dict[str, Any]
    versions: dict[str, str]
    budget: Spending | None = None
    copies: list[str] = msgspec.field(default_factory=list)


class _UnloadableModelError(Exception):
    """The files are sound, but Keras cannot rebuild the model here."""


def write_outcome(folder: Path, outcome: SearchOutcome, copies: Writers) -> None:
    """Writes the files and then their index, so that a crash leaves any earlier result whole."""
    index, verdict, blueprint = folder / _INDEX, outcome.verdict, outcome.blueprint
    if index.exists() and f'"{_FORMAT}"'.encode() not in index.read_bytes():
        raise FileExistsError(f"{str(index)!r} is not a saved result. Choose another folder.")
    own = next(iter(verdict.contenders.values())).weights
    names = set()

    def add(suffix: str, write: Callable[[Path], object]) -> str:
        with tempfile.TemporaryDirectory(dir=folder, prefix=_SCRATCH) as scratch:
            write(partial := Path(scratch, f"file{suffix}"))
            names.add(name := f"result-{digest(partial)}{suffix}")
            partial.replace(folder / name)
        return name

    def changes(weights: Mapping[int, np.ndarray]) -> str:
        changed = {str(i): w for i, w in weights.items() if not np.array_equal(w, own[i])}
        return add(".safetensors", lambda path: write_tensors(path, changed))

    def network(blueprint: Blueprint, weights: Mapping[int, np.ndarray]) -> _Network:
        model = blueprint.build(weights, Calibration())
        # The inputs that could test this later are the user's, and are not saved.
        heads = tuple(
            dataclasses.replace(head, mixable=into_head.commutes(model, head, blueprint.sample))
            for head in blueprint.heads
        )
        file = add(".keras", functools.partial(_save_model, model))
        return _Network(file, len(all_layers(model)), heads)

    def member(teacher: Teacher) -> _Member:
        weights, temperatures, share, other, calibration = teacher
        return _Member(
            network(other, weights) if other else changes(weights),
            list(temperatures),
            share,
            None if calibration is None else calibration_to_dict(calibration),
        )

    def row(name: str, contender: Contender) -> _Row:
        combination = contender.combination
        return _Row(
            name,
            changes(contender.weights),
            calibration_to_dict(contender.calibration),
            None if combination is None else save_combination(combination),
            list(map(member, contender.members)),
        )

    objective: Any = outcome.objective
    known = type(objective) in _OBJECTIVES.values()
    with FolderLock(folder), tempfile.TemporaryDirectory("", _SCRATCH, folder) as staging:
        ours = earlier_copies(index)
        staged = list(stage_copies(copies, Path(staging), folder, ours))
        fields = _Index(
            format=_FORMAT,
            format_version=FORMAT_VERSION,
            **msgspec.structs.asdict(network(blueprint, own)),
            inputs=_Inputs.of(blueprint.sample),
            rows=[row(*item) for item in verdict.contenders.items()],
            winner=verdict.winner,
            comparison=to_state(verdict.comparison),
            trials=list(map(SavedTrial.of, outcome.trials)),
            objective=(type(objective).__name__, vars(objective)) if known else None,
            thresholds=[t.tolist() for t in verdict.thresholds] if verdict.thresholds else None,
            settings=outcome.settings,
            versions=outcome.versions,
            budget=outcome.spending,
            # Those that are about to be replaced stay listed, in case of a crash before they are.
            copies=[digest(path) for pair in staged for path in pair if path.exists()],
        )
        with replacing(index) as path:
            path.write_text(to_text(fields, indent=1), encoding="utf-8")
        for partial, place in staged:
            partial.replace(place)
        for path in folder.iterdir():
            stale = _OWN_FILE.fullmatch(path.name) and path.name not in names
            if stale or (path.name.startswith(_SCRATCH) and path != Path(staging)):
                remove(path)


def _save_model(model: keras.Model, path: Path) -> None:
    with replacing(path) as partial:
        model.save(partial)
    _warn_if_unloadable(model, path)


def _warn_if_unloadable(model: keras.Model, path: Path) -> None:
    """A search copies a model without a `get_config`, but Keras may be unable to load it."""
    if names := [type(layer).__name__ for layer in all_layers(model) if has_no_config(layer)]:
        try:
            keras.saving.load_model(path, custom_classes(model), compile=False, safe_mode=False)
        except Exception:
            warnings.warn(
                f"Keras cannot load this model again, so neither will `load_result`. Give "
                f"{names[0]!r} a `get_config` that returns its constructor's arguments, and keep "
                "the store until then: the same search resumes from its journal.",
                stacklevel=7,
            )


def read_outcome(folder: Path, custom_objects: Mapping[str, Any] | None) -> SearchOutcome:
    """Reads a folder, and trusts nothing in it."""
    index = folder / _INDEX
    require_plain(index)
    if not index.exists():
        raise FileNotFoundError(
            f"{str(folder)!r} holds no saved result. Pass the folder that `result.save` was given."
        )

    def parse(fields: dict[str, Any], version: int) -> SearchOutcome:
        seen: list[Used] = []
        if version == 1:
            fields, seen = from_version_1(fields, functools.partial(_checked, folder))
        # Not strictly, since a head has the user's own arguments, such as `from_logits=1`.
        return _outcome(folder, msgspec.convert(fields, _Index, strict=False), custom_objects, seen)

    try:
        return read_versioned(index, FORMAT_VERSION, parse, f"The result in {str(folder)!r}")
    except _UnloadableModelError as error:
        raise ValueError(*error.args) from error.__cause__


def _outcome(folder: Path, index: _Index, custom: Any, seen: list[Used]) -> SearchOutcome:
    model = _load_model(_checked(folder, index.model), index.layers, custom)
    own, contenders = ParkedWeights.of(model), {}

    def weights(name: str) -> Mapping[int, np.ndarray]:
        return ChainMap(park_tensors(_checked(folder, name)), own)  # type: ignore[arg-type]

    def teacher(member: _Member) -> Teacher:
        saved, fitted = member.weights, member.calibration
        calibration = None if fitted is None else calibration_from_dict(fitted)
        if isinstance(saved, str):
            return Teacher(weights(saved), member.temperatures, member.share, None, calibration)
        other = _load_model(_checked(folder, saved.model), saved.layers, custom)
        blueprint = Blueprint(other, saved.heads, index.inputs.blank())
        return Teacher({}, member.temperatures, member.share, blueprint, calibration)

    def is_sound(member: Teacher) -> bool:
        heads = member.blueprint.heads if member.blueprint else index.heads
        return len(member.temperatures) == len(heads) == len(index.heads) and 0 < member.share <= 1

    for row in index.rows:
        members = list(map(teacher, row.members))
        if not all(map(is_sound, members)) or (
            members and row.name in (index.winner, index.rows[0].name)
        ):
            raise ValueError("the ensemble does not match the other rows")
        contenders[row.name] = Contender(
            {} if members else weights(row.weights),
            calibration_from_dict(row.calibration),
            None if row.combination is None else restore_combination(row.combination),
            members,
        )
    comparison = from_state(index.comparison)
    # Those that no sample could measure come last, and have no row.
    shown = list(contenders)[: max(len(comparison.rows), 1)]
    if list(comparison.rows) != shown or index.winner not in contenders:
        raise ValueError("the rows do not match the summary")
    if not index.heads:
        raise ValueError("no output is scored")
    thresholds = None if index.thresholds is None else list(map(np.array, index.thresholds))
    if thresholds is not None:
        pairs = zip(thresholds, index.heads, strict=True)
        if not all(t.shape == (h.width,) and ((t > 0) & (t <= 1)).all() for t, h in pairs):
            raise ValueError("the thresholds do not match the outputs")
    objective = index.objective
    return SearchOutcome(
        Verdict(contenders, index.winner, comparison, thresholds),
        Blueprint(model, index.heads, index.inputs.blank()),
        [trial.restore() for trial in index.trials],
        None if objective is None else _OBJECTIVES[objective[0]](**objective[1]),
        index.settings,
        index.versions,
        seen,
        index.budget,
    )


def _load_model(file: Path, layers: int, custom: Any) -> keras.Model:
    try:
        model = keras.saving.load_model(file, custom, compile=False, safe_mode=True)
    except Exception as error:
        raise _UnloadableModelError(
            f"Keras cannot load {str(file)!r}. Pass your own layers and functions as "
            "`custom_objects`; a class needs a `get_config`. "
            "A `Lambda` layer with a `lambda` is code: if you trust the folder, "
            f"first call `keras.config.enable_unsafe_deserialization()`. The cause: {error}"
        ) from error
    if len(all_layers(model)) != layers:
        raise _UnloadableModelError(
            f"The model in {str(file)!r} had {layers} layers, and now has "
            f"{len(all_layers(model))}. Load it with the code of its classes as it was then."
        )
    return model


def _checked(folder: Path, name: str) -> Path:
    if not (match := _OWN_FILE.fullmatch(name)):
        raise ValueError(f"{name!r} is not one of a result's files")
    require_plain(folder / name)
    if not (folder / name).exists() or digest(folder / name) != match[1]:
        raise ValueError(f"{name} is missing, or not what was written")
    return folder / name
