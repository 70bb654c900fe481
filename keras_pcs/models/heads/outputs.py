"""Choosing the outputs that are calibrated."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras


@dataclasses.dataclass(frozen=True)
class Output:
    """One output of a model, and how to find its part in labels, weights and losses."""

    name: str | None = None
    position: int = 0

    @property
    def title(self) -> str:
        """What messages and tables call it."""
        return str(self.position if self.name is None else self.name)

    def pick(self, structure: Any) -> Any:
        """Returns this output's entry. A value that is no structure serves every output."""
        if isinstance(structure, Mapping):
            if len(structure) == 1 and self.name is None:
                return next(iter(structure.values()))
            if self.name not in structure:
                raise ValueError(
                    f"Expected an entry for output {self.name!r}. Received: {list(structure)}."
                )
            return structure[self.name]
        return structure[self.position] if isinstance(structure, list | tuple) else structure

    def replace(self, structure: Any, value: Any) -> Any:
        """Returns the model's outputs with `value` in the place of this one."""
        old = self.pick(structure)
        return keras.tree.map_structure(lambda leaf: value if leaf is old else leaf, structure)


def find_output(model: keras.Model, outputs: Any, choice: str | int | None) -> Output:
    """Resolves the user's `output` argument against what the model returned for a batch."""
    count, names = len(keras.tree.flatten(outputs)), _names(model, outputs)
    if count == 1 and (choice in (None, 0) or choice in names):
        return Output()
    if isinstance(choice, str) and choice in names:
        return Output(choice, names.index(choice))
    if isinstance(choice, int) and 0 <= choice < count:
        return Output(names[choice] if names else None, choice)
    raise ValueError(
        f"The model has {'several outputs' if count > 1 else 'one output'}. Say which to calibrate "
        f"with `output=`: one of {names or list(range(count))}, or a list of them. "
        f"Received: output={choice!r}."
    )


def all_outputs(model: keras.Model, outputs: Any) -> list[Output]:
    """Lists the outputs in what the model returned for a batch."""
    count = len(outputs) if keras.tree.is_nested(outputs) else 1
    return [find_output(model, outputs, position) for position in range(count)]


def _names(model: keras.Model, outputs: Any) -> list[str]:
    return list(outputs if isinstance(outputs, Mapping) else getattr(model, "output_names", []))
