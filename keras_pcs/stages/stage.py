"""One kind of candidate, and the way to make it."""

import abc
import dataclasses
from typing import Any, ClassVar

from keras_pcs.study.identity import as_json
from keras_pcs.study.study import Recipe, Study


@dataclasses.dataclass(frozen=True)
class Stage(abc.ABC):
    """Frozen settings that make candidates of one kind. `plan` decides whether it runs.

    Every constant that shapes the candidates is a field. Records are stamped with the fields and
    the version, so changing either makes a resumed search redo this stage and keep the others. A
    field that only says how far to go has `compare=False`.

    Attributes:
        kind: Names its records. Journals hold this text.
        version: Raise it when the code changes what `run` makes.
        builds_on: The kinds of candidate that it reads. It is redone when those change.
        unrecorded: What its line of progress says if it has run and recorded nothing.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    builds_on: ClassVar[tuple[str, ...]] = ()
    unrecorded: ClassVar[str] = "no candidate"

    @property
    def title(self) -> str:
        """What the summary calls its best candidate."""
        return self.kind

    @property
    def recipe(self) -> Recipe:
        """What a study needs to know of it."""
        return Recipe(self.kind, self.title, self.version, as_json(_shaping(self)), self.builds_on)

    @abc.abstractmethod
    def run(self, study: Study) -> None:
        """Records whichever of its candidates the study does not have yet."""


def _shaping(value: Any) -> Any:
    if not dataclasses.is_dataclass(value):
        return value
    return {
        f.name: _shaping(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare
    }
