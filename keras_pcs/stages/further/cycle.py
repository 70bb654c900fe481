"""One cycle of further training, as it is planned and as it ended."""

import dataclasses
from typing import Literal, NamedTuple

from keras_pcs.engine.training import TRAINING_COST

Role = Literal["probe", "training on", "sibling", "student"]


@dataclasses.dataclass(frozen=True)
class Ending:
    """How a cycle's network did on the validation data. Training that diverged has infinite NLLs.

    Attributes:
        nll: After calibration.
        paired: The same for it and its partner together.
        temperatures: Those that calibrate its heads, for when it teaches.
    """

    nll: float
    paired: float
    temperatures: tuple[float, ...]


class Team(NamedTuple):
    """The teachers of a student, where the user gave several models.

    Attributes:
        runs: As `Cycle.teachers`.
        shares: As for a `Cycle`.
        sizes: Likewise.
        gain: By what share their mean's NLL is below that of the user's run, as far as trained on.
    """

    runs: tuple[int, ...]
    shares: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()
    gain: float = 0


@dataclasses.dataclass(frozen=True)
class Cycle:
    """Training at a rate that rises and then falls to zero. It makes one run of predecessors.

    Runs are numbered from 1 in the order in which they were planned. Run 0 is the user's model,
    and any other that they gave has a negative number.

    Attributes:
        role: What it is for.
        epochs: Its steps, in those of the user's epochs.
        start: The run from whose end it starts, or None to start as the user's run did.
        perturbation: The position of one among those for labels. A student has its own.
        teachers: The runs that label its inputs. Without any, it learns the user's labels.
        shares: The teachers' weights in their mean. By default they are equal.
        sizes: The teachers', as multiples of the student's. By default they are the same.
        rate: Its highest, as a multiple of that of the user's run.
        partner: The run with which it is also scored as a pair.
        ending: None until it has ended.
    """

    role: Role
    epochs: float
    start: int | None
    perturbation: int | None = None
    teachers: tuple[int, ...] = ()
    rate: float = 1
    partner: int = 0
    ending: Ending | None = None
    shares: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()

    @property
    def title(self) -> str:
        """What the summary calls it."""
        count = len(self.teachers)
        return self.role + f" of {count} teacher{'s' * (count > 1)}" * bool(count)

    @property
    def training(self) -> float:
        """The work of its steps, in training epochs."""
        return self.epochs * pace_of(sum(self.sizes) or len(self.teachers))


def pace_of(teachers: float) -> float:
    """Returns the cost of a step with so many teachers of the student's size, in plain steps."""
    return 1 + teachers / TRAINING_COST
