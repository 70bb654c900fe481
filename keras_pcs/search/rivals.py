"""The argument `models` of a comparison: the user's other models, run as they are."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras

from keras_pcs.data.wrappers import Coding
from keras_pcs.engine.given import Given, Models, open_sound
from keras_pcs.engine.member_checks import (
    require_same_classes,
    require_same_preprocessing,
    runnable_copy,
)
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.detect import Hints
from keras_pcs.models.heads.head import Head
from keras_pcs.models.heads.outputs import Output
from keras_pcs.report.compare.rows import Row
from keras_pcs.report.text.names import as_name
from keras_pcs.report.text.rows import MEANINGS
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.search.outcome import SearchOutcome


def read_rivals(given: Any, outcome: SearchOutcome, data: Any) -> tuple[list[str], Models]:
    """Returns their names, and the models behind the result's network. It runs none of them."""
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise TypeError(
            '`models` must be a dict from a name to a model, such as `{"retrained": model}`. '
            f"Received a {type(given).__name__}."
        )
    names, first = list(map(as_name, given)), outcome.blueprint.model
    for name in names:
        if name in MEANINGS or names.count(name) > 1 or not name.strip():
            raise ValueError(
                f"`models` has the name {name!r}, which is blank or is that of another row. Choose "
                'another, such as "retrained".'
            )
    each = [_given(f"models[{key!r}]", model) for key, model in given.items()]
    coding = Coding.from_settings(outcome.settings)
    models = Models(first, coding, [_given("the result", first), *each])
    for own in each:
        with models.blaming(own):
            open_sound(own)
    require_same_preprocessing(models, data)
    return names, models


def rival_rows(
    names: list[str], models: Models, first: WorkingModel, samples: Samples, result: Row
) -> Iterator[Row]:
    """Runs each model, and refuses by name any that has other inputs or classes than the result."""
    heads = first.heads
    hints = Hints(
        from_logits=None if heads[1:] else heads[0].from_logits or None,
        multi_label=None if heads[1:] else heads[0].kind.multi_label,
        ignore_label=heads[0].kind.ignore_label,
    )
    for name, given in zip(names, models.each[1:], strict=True):
        with models.blaming(given):
            network, coding = open_sound(given)
            # A plain model, such as one that `calibrate` returned, knows no wrapper's labels.
            coding = models.coding if coding.classes is None else coding
            own = dataclasses.replace(hints, output=_outputs_of(network, heads))
            working = runnable_copy(network, coding, models, first, own, samples)
            raw = working.predict_finite(samples, "data")
            require_same_classes(raw, result.calibrated)
        raw = result.raw.with_logits(raw.stored)
        yield Row(name, raw, raw, eligible=False)


def _outputs_of(network: keras.Model, heads: Sequence[Head]) -> list[Any] | None:
    """Matches outputs by name, unless a list of them has other names, as a rebuilt model's has."""
    if heads[0].output == Output():
        return None
    names = [head.output.name for head in heads]
    is_listed = isinstance(getattr(network, "output", None), list | tuple)
    by_name = None not in names and (not is_listed or set(names) <= set(network.output_names))
    return names if by_name else [head.output.position for head in heads]


def _given(name: str, model: Any) -> Given:
    return Given(name, lambda: model)
