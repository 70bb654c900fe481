"""Telling how far the outputs that a search does not score have moved."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.maps import Calibration
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.heads.outputs import Output
from keras_pcs.report.text.names import quoted
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.search.outcome import Contender

_SAMPLES = 2048


def describe_moves(
    working: WorkingModel, own: Contender, winner: Contender, samples: Samples
) -> list[str]:
    """Returns a sentence for each such output. It runs the models that the user would get."""
    if not (others := working.other_outputs):
        return []
    build = working.detached_blueprint().build
    models = build(own.weights, Calibration()), build(winner.weights, winner.calibration)
    table = working.evened(samples.table.take(slice(working.task.fewer(_SAMPLES))))
    moves, losses = np.zeros((len(others), 4)), np.zeros((len(others), 2))
    for positions, filled in table.full_batches():
        batch, count = table.read(filled), len(positions)
        outputs = [model.predict_on_batch(batch.x) for model in models]
        for number, output in enumerate(others):
            before, after = (_flat(output.pick(values), count) for values in outputs)
            moves[number] += (
                before.size,
                before.sum(),
                before @ before,
                np.square(after - before).sum(),
            )
            losses[number] += _losses(working.original, output, batch.y, outputs, count)
    return [_sentence(*found, len(table)) for found in zip(others, moves, losses, strict=True)]


def _flat(values: Any, count: int) -> np.ndarray:
    leaves = keras.tree.flatten(values)
    return np.concatenate([np.asarray(leaf, float)[:count].ravel() for leaf in leaves])


def _losses(
    model: keras.Model, output: Output, y: Any, outputs: Sequence, count: int
) -> list[float]:
    """Returns the summed loss of each model, or NaN where the output has no loss or no labels."""
    try:
        loss: Callable = keras.losses.get(output.pick(getattr(model, "loss", None)))
        labels = output.pick(y) if keras.tree.is_nested(y) else None
    except (IndexError, ValueError):
        loss = labels = None  # type: ignore[assignment]
    if loss is None or not isinstance(labels, np.ndarray):
        return [np.nan, np.nan]

    def summed(values: np.ndarray) -> float:
        own = (
            labels[..., None]
            if labels.ndim == values.ndim - 1 and values.shape[-1] == 1
            else labels
        )
        tensors = (keras.ops.convert_to_tensor(array[:count], "float32") for array in (own, values))
        return count * float(np.mean(keras.ops.convert_to_numpy(loss(*tensors))))

    return [summed(np.asarray(output.pick(values))) for values in outputs]


def _sentence(output: Output, sums: np.ndarray, losses: np.ndarray, count: int) -> str:
    opening = f"Output {quoted(output.title)} was not scored"
    mean, square, move = sums[1:] / sums[0]
    if move == 0:
        return f"{opening}, and has not changed."
    spread = np.sqrt(max(square - mean**2, 0))
    size = f"{np.sqrt(move):.3g}" + (
        f", or {np.sqrt(move) / spread:.1%} of its spread" if spread else ""
    )
    text = f"{opening}, and has moved by {size} (root mean square, on {count:,} samples)."
    if np.isfinite(losses).all():
        before, after = losses / count
        text += (
            f" Its loss {'rose' if after > before else 'fell'} from {before:.4g} to {after:.4g}."
        )
    return text + ' If it must stay as it was, take `result.candidate("your model")`.'
