"""Telling whether a model comes from the run that filled a store."""

import math
from typing import NoReturn

from keras_pcs.data.reading import TrainingData
from keras_pcs.evaluation.samples import Samples
from keras_pcs.evaluation.working import WorkingModel
from keras_pcs.predecessors.kinship import (
    Corners,
    corners_of,
    headway,
    related,
    stored_corners,
    unlearned,
)
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.study.exposure import compare_fits

_ONWARD = 0.8  # The least headway of weights that trained on.
_EARLY = 0.1  # The most of weights that never trained.
_LIKELY, _CLEAR = 2.0, 3.0  # Standard errors.
_UNINFORMED = 0.2  # The correlation of a model's predictions with those of a trained one.

_UNTRAINED = (
    "The model is untrained, so to it {folder} is the store of another run. Most likely it was "
    "built again and never loaded. Load its trained weights, with `load_weights` or "
    "`PredecessorStore.load_into`."
)
_UNRELATED = (
    "{folder} is the store of another run: its epochs grew from other initial weights than the "
    "model, as those of another seed or fold do. Pass the folder that this model's training "
    "filled. If it filled none, use `keras_pcs.calibrate`."
)
_EXPOSED = (
    "{folder} holds epochs of another run, such as another fold's: epoch {epoch} fits "
    "`validation_data` as if it had been trained on them, and the model does not. Any gain would "
    "be an illusion. Give each run its own folder, and pass the one that this model's training "
    "filled. If it filled none, use `keras_pcs.calibrate`."
)


def require_same_run(
    state: str, reader: StoreReader, working: WorkingModel, training: TrainingData, samples: Samples
) -> None:
    """Refuses the store of another run, and leaves the model's weights in `working`.

    Args:
        state: The fingerprint of the model's weights.
        reader: The store.
        working: Holds the model's weights.
        training: The training data.
        samples: The validation data.
    """

    def stored(epoch: float) -> Corners:
        return stored_corners(reader.folder, reader.manifest, reader.entry(epoch))

    def refuse(message: str) -> NoReturn:
        raise ValueError(message.format(folder=repr(str(reader.folder)), epoch=suspect))

    progress, epochs, suspect = reader.manifest.progress, reader.epochs, reader.epochs[-1]
    known = state in progress.states
    if known and progress.end:  # The callback, which alone sets `end`, lets no other run in.
        return
    own, first, last = corners_of(working.original), stored(epochs[0]), stored(epochs[-1])
    blank, blank_at_first = unlearned(own, last), unlearned(first, last)
    if blank > blank_at_first or (blank and blank == blank_at_first and epochs[0] == 0):
        refuse(_UNTRAINED)
    if known:
        # Runs from one start may have been added in turn. The model owes least to the others.
        ways = ((headway(first, stored(epoch), own), epoch) for epoch in epochs[1:-1])
        way, suspect = min(ways, default=(1, suspect))
        if way >= _ONWARD:
            return
    elif any(related(own, stored(epoch)) for epoch in epochs[:: -math.ceil(len(epochs) / 4)]):
        # Runs from one start differ most in their second halves. A few last epochs show only noise.
        early = [epoch for epoch in epochs if epoch <= suspect / 2]
        way = headway(stored(early[-1]), last, own) if early else 1
    else:
        refuse(_UNRELATED)

    fit = compare_fits(working, reader, suspect, training, samples)
    if fit is None:
        return
    if not known and fit.agreement < _UNINFORMED and headway(first, last, own) < _EARLY:
        refuse(_UNTRAINED)
    bar = _LIKELY if fit.lead > 0 and not known else _CLEAR
    if fit.prove_exposure() or (way < _ONWARD and fit.suggest_exposure(bar)):
        refuse(_EXPOSED)
