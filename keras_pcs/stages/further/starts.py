"""The weights from which a sibling starts."""

import numpy as np

from keras_pcs.data.batches import map_arrays
from keras_pcs.models.copy.model import untrained_copy
from keras_pcs.models.weights import is_pretrained
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study


def sibling_start(study: Study, seed: int) -> tuple[Candidate, bool]:
    """Returns new weights or a pretrained run's first predecessor, and whether they are new.

    What the user's training never changed stays as it is.
    """
    network, reader = study.working.network, study.run.reader
    first = study.whole("", reader.epochs[0])
    if is_pretrained(network):
        return first, False
    sample = map_arrays(lambda array: array[:2], study.data.training.first.x)
    changing = [index for indices in study.loader.changing.values() for index in indices]
    if not study.run.has_past:  # No store shows whether the others were learned or given.
        changing = [index for index in changing if network.weights[index].trainable]
    new = ParkedWeights.of(untrained_copy(network, sample, seed), changing)
    if not study.run.has_past:
        return Candidate("", first.combination, new), True

    def is_inherited(index: int) -> bool:
        """Tells whether a weight began further from any new draw than training then took it."""
        early, late = (reader.read(reader.epochs[n], [index])[index].astype("f4") for n in (0, -1))
        unlike = np.sort(early, axis=None) - np.sort(new[index].astype("f4"), axis=None)
        return bool(np.linalg.norm(unlike) > np.linalg.norm(late - early))

    sizes = {i: np.prod(shape) for i in changing if len(shape := network.weights[i].shape) > 1}
    if 2 * sum(size for index, size in sizes.items() if is_inherited(index)) > sum(sizes.values()):
        return first, False
    return Candidate("", first.combination, new), True
