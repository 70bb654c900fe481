"""What is known of the samples on which rows are compared."""

from dataclasses import dataclass

from keras_pcs.report.compare.subgroups import Membership


@dataclass(frozen=True)
class JudgingData:
    """What the samples are called, how far they can be trusted, and how the user divides them.

    Attributes:
        name: Such as "the holdout".
        independent: Whether no row's prediction of a sample was fitted to that sample and, unless
            `chosen_here`, the samples played no part in choosing. If not, no gain is claimed.
        chosen_here: Whether the result was picked among these rows on these samples. Each interval
            is then widened for the number of rows and its row's `tried`.
        final: Whether these are the user's test data, so that no other check is advised.
        class_names: What the classes of all outputs are called, in one list.
        by: The subgroup of each sample.
    """

    name: str
    independent: bool
    chosen_here: bool = False
    final: bool = False
    class_names: list[str] | None = None
    by: Membership | None = None
