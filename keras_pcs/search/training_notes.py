"""What the summary says of how the user's training ended."""

import math
from collections.abc import Iterator

from keras_pcs.engine.optimizers import has_schedule
from keras_pcs.stages.rates import stated_rates
from keras_pcs.study.study import Study

_LAST_SHARE, _FEWEST_EPOCHS = 0.25, 2  # The end of a training.
_STILL_FALLING = 0.02  # Of the validation loss, in that end.
_LOWERED = 10  # Times.


def still_learning(study: Study) -> list[str]:
    """Returns a line for the summary's opening, if the validation loss was falling to the end."""
    known = [epoch for epoch in study.run.reader.history if epoch.val_loss is not None]
    losses = [epoch.val_loss or 0 for epoch in known]
    end = max(math.ceil(_LAST_SHARE * len(known)), _FEWEST_EPOCHS)
    if len(known) <= end or (before := min(losses[:-end])) <= 0:
        return []
    if (fall := 1 - losses[-1] / before) < _STILL_FALLING:
        return []
    last, earlier = known[-1].epoch, known[-end - 1].epoch
    return [
        f"Training: the model was still learning when it stopped, after {last} epochs. Its "
        f"validation loss fell by {fall:.0%} in the last {last - earlier}. Training it for longer, "
        "or giving the search a budget, is likely to gain more."
    ]


def describe(study: Study, has_trained: bool) -> Iterator[str]:
    """Yields what callbacks had already done, which leaves the search less to gain."""
    run = study.run
    own = run.own_entry
    if own and own.epoch in run.logged_stops and run.own_epoch is None:
        yield (
            f"Your model has the weights of epoch {own.epoch:g} of {run.reader.epochs[-1]:g}, so "
            "it already has what early stopping can gain."
        )
    if has_trained and run.reader.history:
        last, peak, _ = stated_rates(study)
        if 0 < _LOWERED * last < peak and not has_schedule(getattr(run.model, "optimizer", None)):
            yield (
                f"The learning rate had been lowered from {peak:.2g} to {last:.2g} by the end of "
                "training. The search's own training went by the higher one."
            )
