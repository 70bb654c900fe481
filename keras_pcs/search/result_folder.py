"""A result's folder. `docs/formats.md` describes it."""

import dataclasses
import hashlib
import json
import re
import tempfile
import warnings
from collections import ChainMap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors.numpy

from keras_pcs.calibration.fold import into_head
from keras_pcs.calibration.maps import Calibration, calibration_from_dict, calibration_to_dict
from keras_pcs.data.checks.overlap import Used
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.models.copy.model import custom_classes, has_no_config
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.kinds import Kind
from keras_pcs.models.heads.outputs import Output
from keras_pcs.models.weights import all_layers
from keras_pcs.predecessors.tensors import park_tensors, write_tensors
from keras_pcs.report.comparison import from_state, to_state
from keras_pcs.search.outcome import Contender, SearchOutcome, Verdict
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.storage.files import FolderLock, remove, replacing, require_plain
from keras_pcs.study import records
from keras_pcs.study.objectives import NLL, ErrorPlusECE

FORMAT_VERSION = 2
_INDEX = "result.json"
# A file is named by its contents, so saving again never touches what the old index lists.
_OWN_FILE = re.compile(r"result-([0-9a-f]{16})\.(keras|safetensors)")
_OBJECTIVES = {kind.__name__: kind for kind in (NLL, ErrorPlusECE)}
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


def write_outcome(folder: Path, outcome: SearchOutcome) -> None:
    """Writes the files and then their index, so that a crash leaves any earlier result whole."""
    index, verdict, blueprint = folder / _INDEX, outcome.verdict, outcome.blueprint
    if index.exists() and b'"keras_pcs_result"' not in index.read_bytes():
        raise FileExistsError(f"{str(index)!r} is not a saved result. Choose another folder.")
    own = next(iter(verdict.contenders.values())).weights
    model, names = blueprint.build(own, Calibration()), set()
    # The inputs that could test this later are the user's, and are not saved.
    heads = [
        dataclasses.replace(head, mixable=into_head.commutes(model, head, blueprint.sample))
        for head in blueprint.heads
    ]

    def add(suffix: str, write: Callable[[Path], object]) -> str:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-result-") as scratch:
            write(partial := Path(scratch, f"file{suffix}"))
            names.add(name := f"result-{_digest(partial)}{suffix}")
            partial.replace(folder / name)
        return name

    def add_tensors(arrays: Mapping[int, np.ndarray]) -> str:
        tensors = {str(position): array for position, array in arrays.items()}
        return add(".safetensors", lambda path: write_tensors(path, tensors))

    def row(name: str, contender: Contender) -> dict[str, Any]:
        changed = {i: w for i, w in contender.weights.items() if not np.array_equal(w, own[i])}
        return {
            "name": name,
            "weights": add_tensors(changed),
            "calibration": calibration_to_dict(contender.calibration),
            "combination": records.combination_to_json(contender.combination),
        }

    def save_model(path: Path) -> None:
        with replacing(path) as partial:
            model.save(partial)
        _warn_if_unloadable(model, path)

    objective: Any = outcome.objective
    known = type(objective) in _OBJECTIVES.values()
    with FolderLock(folder):
        fields = {
            "format": "keras_pcs_result",
            "format_version": FORMAT_VERSION,
            "model": add(".keras", save_model),
            "layers": len(all_layers(model)),
            "heads": list(map(dataclasses.asdict, heads)),
            "inputs": _describe_inputs(blueprint.sample),
            "rows": [row(*item) for item in verdict.contenders.items()],
            "winner": verdict.winner,
            "comparison": to_state(verdict.comparison),
            "trials": list(map(records.trial_to_json, outcome.trials)),
            "objective": [type(objective).__name__, vars(objective)] if known else None,
            "thresholds": verdict.thresholds and [own.tolist() for own in verdict.thresholds],
            "settings": outcome.settings,
            "versions": outcome.versions,
        }
        with replacing(index) as path:
            path.write_text(json.dumps(fields, indent=1, default=float), encoding="utf-8")
        for path in folder.iterdir():
            stale = _OWN_FILE.fullmatch(path.name) and path.name not in names
            if stale or path.name.startswith(".partial-result-"):
                remove(path)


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
                stacklevel=6,
            )


def read_outcome(folder: Path, custom_objects: Mapping[str, Any] | None) -> SearchOutcome:
    """Reads a folder, and trusts nothing in it."""
    index = folder / _INDEX
    require_plain(index)
    if not index.exists():
        raise FileNotFoundError(
            f"{str(folder)!r} holds no saved result. Pass the folder that `result.save` was given."
        )
    try:
        fields = json.loads(index.read_bytes())
        if (version := fields["format_version"]) <= FORMAT_VERSION:
            return _outcome(fields, lambda name: _checked(folder, name), custom_objects)
    except _UnloadableModelError as error:
        raise ValueError(*error.args) from error.__cause__
    except _MALFORMED as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ValueError(
            f"The result in {str(folder)!r} is damaged ({cause!r}). Restore it from a copy."
        ) from None
    raise ValueError(
        f"{str(index)!r} has format version {version}, and this keras-pcs reads up to version "
        f"{FORMAT_VERSION}. Upgrade keras-pcs."
    )


class _UnloadableModelError(Exception):
    """The files are sound, but Keras cannot rebuild the model here."""


def _outcome(fields: dict[str, Any], path: Callable[[str], Path], custom: Any) -> SearchOutcome:
    file = path(fields["model"])
    try:
        model = keras.saving.load_model(file, custom, compile=False, safe_mode=True)
    except Exception as error:
        raise _UnloadableModelError(
            f"Keras cannot load {str(file)!r}. Pass your own layers and functions as "
            "`custom_objects`; a class needs a `get_config`. "
            "A `Lambda` layer with a `lambda` is code: if you trust the folder, "
            f"first call `keras.config.enable_unsafe_deserialization()`. The cause: {error}"
        ) from error
    if len(all_layers(model)) != fields["layers"]:
        raise _UnloadableModelError(
            f"The model in {str(file)!r} had {fields['layers']} layers, and now has "
            f"{len(all_layers(model))}. Load it with the code of its classes as it was then."
        )
    own, contenders = ParkedWeights.of(model), {}
    for row in fields["rows"]:
        contenders[row["name"]] = Contender(
            ChainMap(park_tensors(path(row["weights"])), own),  # type: ignore[arg-type]
            calibration_from_dict(row["calibration"]),
            records.combination_from_json(row["combination"]),
        )
    comparison = from_state(fields["comparison"])
    if list(comparison.rows) != list(contenders) or fields["winner"] not in contenders:
        raise ValueError("the rows do not match the summary")
    heads = tuple(
        Head(**head | {"output": Output(**head["output"]), "kind": Kind(**head["kind"])})
        for head in fields["heads"]
    )
    if not heads:
        raise ValueError("no output is scored")
    objective, seen = fields["objective"], []
    if fields["format_version"] == 1:
        hashes = safetensors.numpy.load_file(path(fields["seen"])).values()
        thresholds, seen = None, list(map(Used, hashes))
    elif (thresholds := fields["thresholds"]) is not None:
        thresholds = [np.array(own, float) for own in thresholds]
        pairs = zip(thresholds, heads, strict=True)
        if not all(t.shape == (h.width,) and ((t > 0) & (t <= 1)).all() for t, h in pairs):
            raise ValueError("the thresholds do not match the outputs")
    return SearchOutcome(
        Verdict(contenders, fields["winner"], comparison, thresholds),
        Blueprint(model, heads, _blank_inputs(fields["inputs"])),
        list(map(records.trial_from_json, fields["trials"])),
        objective and _OBJECTIVES[objective[0]](**objective[1]),
        fields["settings"],
        fields["versions"],
        seen,
    )


def _checked(folder: Path, name: str) -> Path:
    if not (match := _OWN_FILE.fullmatch(name)):
        raise ValueError(f"{name!r} is not one of a result's files")
    require_plain(folder / name)
    if not (folder / name).exists() or _digest(folder / name) != match[1]:
        raise ValueError(f"{name} is missing, or not what was written")
    return folder / name


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _describe_inputs(sample: Any) -> dict[str, Any]:
    if isinstance(sample, Mapping):
        return {"named": {name: _describe_inputs(part) for name, part in sample.items()}}
    if isinstance(sample, list | tuple):
        return {"several": list(map(_describe_inputs, sample))}
    return {"shape": sample.shape[1:], "dtype": sample.dtype.name}


def _blank_inputs(fields: dict[str, Any]) -> Any:
    if "named" in fields:
        return {name: _blank_inputs(part) for name, part in fields["named"].items()}
    if "several" in fields:
        return tuple(map(_blank_inputs, fields["several"]))
    blank = np.zeros((1, *fields["shape"]), fields["dtype"])
    return np.full_like(blank, "a") if blank.dtype == object else blank
