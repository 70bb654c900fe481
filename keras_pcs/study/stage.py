"""One kind of candidate, and the way to make it."""

import abc
import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar

from keras_pcs.study.identity import as_json

if TYPE_CHECKING:
    from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class Stage(abc.ABC):
    """Frozen settings that make candidates of one kind.

    Every constant that shapes the candidates is a field. Records are stamped with the fields and
    the version, so changing either makes a resumed search redo this stage and keep the others. A
    field that only says how far to go has `compare=False`.

    Attributes:
        kind: Names its records. Journals hold this text.
        version: Raise it when the code changes what `run` makes.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1

    @property
    def title(self) -> str:
        """What the summary calls its best candidate."""
        return self.kind

    @abc.abstractmethod
    def run(self, study: "Study") -> None:
        """Records whichever of its candidates the study does not have yet."""

    def obstacle(self, study: "Study") -> str | None:
        """Says why the stage cannot run, if the user should know."""
        return None

    def skip(self, study: "Study") -> str | None:
        """Says why the user's own settings leave it nothing to do. Only the progress shows it."""
        return None

    def work(self, study: "Study") -> float:
        """Guesses how many samples it has yet to predict. One that it trains on counts as three."""
        return len(study.samples)

    def basis(self, study: "Study") -> Any:
        """Describes what it takes from earlier stages, so that it is redone when that changes."""
        return None

    def stamp(self, study: "Study") -> dict[str, Any]:
        """Returns what its records must carry in order to count."""
        settings = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.compare}
        return as_json({"version": self.version, "settings": settings, "basis": self.basis(study)})
