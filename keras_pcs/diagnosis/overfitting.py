"""Moving one block through training while the others stand still."""

import dataclasses
import numbers
from pathlib import Path
from typing import Any, Literal

import keras
import numpy as np
from tqdm.auto import tqdm

from keras_pcs.diagnosis.curves import FIGURE_OPTIONS, BlockOverfitting, Curve, best_epoch
from keras_pcs.engine.fine_tuning import FineTuning
from keras_pcs.predecessors.manifest import best_epochs
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.search.runner import plan_of
from keras_pcs.search.search import PredecessorCombinationSearch, study_of
from keras_pcs.storage.files import PathLike, local_folder
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.journal import Journal
from keras_pcs.study.records import Trial
from keras_pcs.study.study import Study

_ONE_EPOCH = FineTuning()
# Every sample scores the points, and nothing is chosen or calibrated.
_FIXED = {"objective": None, "strategy": None, "blend": False, "calibration": None, "holdout": None}


def block_overfitting(
    model: keras.Model,
    directory: PathLike,
    *,
    train_data: Any,
    validation_data: Any,
    fine_tune: FineTuning | Literal["auto"] | None = _ONE_EPOCH,
    num_epochs: int = 10,
    save_to: PathLike | None = None,
    verbose: int = 1,
    **options: Any,
) -> BlockOverfitting:
    """Shows when each block starts to overfit: the first figure of the paper.

    It finds the epochs at which the whole network has the least validation NLL and error. With the
    other blocks held at each of those, it takes one block at a time through training. Every point
    is journalled, so the same call resumes.

    Example:

    ```python
    print(
        keras_pcs.diagnosis.block_overfitting(
            model, "run", train_data=(x, y), validation_data=(x_val, y_val), save_to="blocks.png"
        )
    )
    ```

    Args:
        model: The trained classifier, which is not changed.
        directory: The folder of its predecessors.
        train_data: As for `PredecessorCombinationSearch`.
        validation_data: Likewise.
        fine_tune: By default each point is fine-tuned for an epoch. None only re-estimates batch
            norm, and `"auto"` screens each point with one short forward pass.
        num_epochs: How many of the stored epochs to try. The best that `fit` logged are added.
        save_to: An image file for the figure, such as `"blocks.png"`.
        verbose: 0 is silent.
        **options: Other arguments of the search, such as `blocks`, `output` and `seed`. Those that
            only choose or calibrate a winner have no effect.

    Returns:
        The curves, which print as a table and have a `plot` method.
    """
    if not isinstance(num_epochs, numbers.Integral) or num_epochs < 2:
        raise ValueError(f"`num_epochs` must be an integer, 2 or more. Received: {num_epochs!r}.")
    path = None if save_to is None else _image_path(save_to)
    data = {"train_data": train_data, "validation_data": validation_data}
    options |= _FIXED | data
    search = PredecessorCombinationSearch(model, directory, fine_tune=fine_tune, **options)
    study_of(search).run.require_past("`block_overfitting`")
    result = _sweep(study_of(search), num_epochs, verbose)
    if path is not None:
        from matplotlib.figure import Figure

        result.plot(Figure(**FIGURE_OPTIONS)).savefig(path)
    return result


def _sweep(study: Study, num_epochs: int, verbose: int) -> BlockOverfitting:
    """Runs the search's trials, on combinations that are planned and not proposed."""
    plan = plan_of(study)
    trials = dataclasses.replace(plan.require_trials(), width=0)  # A point is no window.
    choices, epochs = study.choices, _epochs(study.run.reader, num_epochs)
    total = len(epochs) * (1 + 2 * len(choices))
    with (
        study.opened(
            plan.recipes, Journal(study.journals, study.identity.extended(diagnosis=True))
        ),
        tqdm(desc="Blocks", total=total, disable=not verbose) as bar,
    ):
        known = {
            frozenset(r.trial.combination.items()): r.trial for r in study.records(trials.kind)
        }

        def trial(wanted: dict[str, float]) -> Trial:
            if (key := frozenset(wanted.items())) not in known:
                _, record = trials.attempt(study, wanted)
                # Without its weights, which nobody will want.
                known[key] = study.record(Candidate(trials.kind, wanted), record).trial
            bar.update()
            return known[key]

        def curve(block: str, anchor: float) -> Curve:
            return {e: trial({**dict.fromkeys(choices, anchor), block: e}) for e in epochs}

        whole = {epoch: trial(dict.fromkeys(choices, epoch)) for epoch in epochs}
        if all(point.failed for point in whole.values()):
            raise ValueError(
                "No epoch has finite predictions on `validation_data`. Check the inputs for "
                "NaN, or lower the rate with `fine_tune=FineTuning(learning_rate=...)`."
            )
        anchors = {"loss": best_epoch(whole, "nll"), "error": best_epoch(whole, "error")}
        curves = {
            criterion: {block: curve(block, anchor) for block in choices}
            for criterion, anchor in anchors.items()
        }
    return BlockOverfitting(whole, anchors, curves)


def _epochs(reader: StoreReader, count: int) -> list[float]:
    stored = reader.epochs
    spread = np.linspace(0, len(stored) - 1, min(count, len(stored))).round().astype(int)
    logged = set(best_epochs(reader.manifest.entries).values()).intersection(stored)
    return sorted(logged.union(stored[position] for position in spread))


def _image_path(save_to: PathLike) -> Path:
    """Refuses a file that cannot be written now, and not after the long job."""
    from matplotlib.backend_bases import FigureCanvasBase

    path, kinds = Path(save_to), FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in kinds:
        raise ValueError(f"`save_to` must end in one of {sorted(kinds)}. Received: {save_to!r}.")
    folder = local_folder(path.parent)
    folder.mkdir(parents=True, exist_ok=True)
    return folder / path.name
