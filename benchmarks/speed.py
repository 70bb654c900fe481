"""What a search costs: a loop written from the paper, our published procedure, and our default.

python -m benchmarks.speed                   # A timing: run nothing beside it.
python -m benchmarks.speed --tasks resnet50  # For a GPU.
python -m benchmarks.speed --tables          # Prints and plots what was measured.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_pcs
from benchmarks import speed_tables
from benchmarks.meters import alone, metered, warm_epoch, watching
from benchmarks.methods import predictions_of
from benchmarks.tasks import ALL_TASKS, Run, trained
from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import rescale
from keras_pcs.data.reading import open_held_out
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.scoring import scores
from keras_pcs.search.search import study_of
from keras_pcs.stages.trials import Trials
from keras_pcs.strategies.base import Proposer
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.records import Record
from keras_pcs.study.study import Study

RESULTS = Path(__file__).parent / "results" / "speed.json"
_LOOP_TRIALS = 10  # The loop's cost is extrapolated from these.


def own_loop(run: Run, trials: int) -> dict[str, Any]:
    """Builds, loads, compiles, fits and predicts for each candidate. It has no estimator."""
    reader, rng = StoreReader(run.store), np.random.default_rng(run.seed)
    blocks, tuning = reader.manifest.blocks, _published()["fine_tune"]
    candidates = rng.choice(reader.epochs, (min(trials, _LOOP_TRIALS), len(blocks)))
    with tempfile.TemporaryDirectory() as folder:
        files = {epoch: Path(folder, f"{epoch}.weights.h5") for epoch in np.unique(candidates)}
        bare = run.task.network()  # The checkpoints hold no optimizer.
        for epoch, path in files.items():
            keras_pcs.PredecessorStore(run.store).load_into(bare, dict.fromkeys(blocks, epoch))
            bare.save_weights(path)
        with metered() as figures:
            for epochs in candidates:
                model, weights = run.task.network(), {}
                for indices, epoch in zip(blocks.values(), epochs, strict=True):
                    model.load_weights(files[epoch])
                    stored = model.get_weights()
                    weights |= {index: stored[index] for index in indices}
                model.set_weights([weights[index] for index in sorted(weights)])
                optimizer = type(tuning.optimizer).from_config(tuning.optimizer.get_config())
                model.compile(optimizer, run.model.loss)
                model.fit(*run.data.train, batch_size=run.task.batch_size, verbose=0)
                x, y = run.data.validation
                predicted = model.predict(x, run.task.batch_size, verbose=0)
                keras_pcs.metrics.expected_calibration_error(y, predicted)
        read = sum(files[epoch].stat().st_size for epoch in candidates.flat)
    scale = trials / len(candidates)
    return figures | {"seconds": scale * figures["seconds"], "bytes_read": scale * read}


def search(run: Run, trials: int | None) -> dict[str, Any]:
    """Runs the published procedure for `trials`, or with None the default."""
    settings = {} if trials is None else _published()
    totals: Counter = Counter()
    devices: dict[str, str] = {}
    leaders: list[tuple[float, Record, Candidate]] = []

    def note_record(_: float, record: Record, __: Study, candidate: Candidate, *___: Any) -> None:
        # The paper returns its best trial, even where a free baseline is better.
        counts = trials is None or record.kind == Trials.kind
        if counts and record.standing < (leaders[-1][1].standing if leaders else np.inf):
            leaders.append((time.perf_counter() - began, record, candidate))

    def note_read(_: float, weights: dict[int, np.ndarray], *__: Any) -> None:
        totals["bytes_read"] += sum(value.nbytes for value in weights.values())

    def note_strategy(seconds: float, *_: Any) -> None:
        totals["strategy_seconds"] += seconds

    def note_step(_: float, __: Any, model: keras.Model, *___: Any) -> None:
        if model.name in ("estimator", "selection") and model.name not in devices:
            devices[model.name] = str(model.trainable_variables[0].value.device)

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for watch in [
            (Study, "record", note_record),
            (StoreReader, "read", note_read),
            (Proposer, "ask", note_strategy),
            (Proposer, "tell", note_strategy),
            (keras.Model, "train_on_batch", note_step),
        ]:
            stack.enter_context(watching(*watch))
        with metered() as figures:
            began = time.perf_counter()
            searcher = run.search(journal_directory=folder, **settings)
            result = searcher.search(trials, verbose=0)

    study, _ = study_of(searcher)
    test, validation = (
        study.working.task.samples(open_held_out(data, "data", run.task.batch_size).table, "data")
        for data in (run.data.test, run.data.validation)
    )
    curve = []
    for seconds, record, candidate in leaders:
        calibration = record.calibration
        if trials is not None:  # As the quality benchmark calibrates every method.
            calibration = fit_scaling(study.predict(candidate, validation), "auto")
        predictions = rescale(study.predict(candidate, test), calibration)
        curve.append([seconds, scores.nll(predictions), scores.error(predictions)])
    if trials is None:
        predictions = predictions_of(result.model, run.data.test)
    curve.append([figures["seconds"], scores.nll(predictions), scores.error(predictions)])
    count = sum(trial.screened for trial in result.trials) or len(result.trials)
    return figures | totals | {"trials": count, "devices": devices, "curve": curve}


def _published() -> dict[str, Any]:
    return keras_pcs.paper.search_settings("cifar10")


def _job(method: Any, task: str, options: argparse.Namespace, *arguments: Any) -> dict[str, Any]:
    return method(trained(task, options.seed, options.runs), *arguments)


def _median_pair(task: str, options: argparse.Namespace) -> dict[str, Any]:
    """Times an epoch and the default search in turn, since a shared machine's pace drifts."""
    pairs = [
        (alone(_job, warm_epoch, task, options, 5), alone(_job, search, task, options, None))
        for _ in range(options.pairs)
    ]
    costs = [default["seconds"] / epoch["seconds"] for epoch, default in pairs]
    epoch, default = pairs[np.argsort(costs)[len(costs) // 2]]
    return {"costs": costs, "epoch": epoch, "default": default}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=ALL_TASKS, default=["resnet", "convnet"])
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--trials", type=int, default=200, help="of the published procedure")
    parser.add_argument("--pairs", type=int, default=7, help="of an epoch and a default search")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where stores are kept")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--plot", type=Path, default=Path("docs/speed.png"))
    parser.add_argument("--tables", action="store_true", help="measure nothing")
    options = parser.parse_args()

    results = json.loads(options.results.read_bytes()) if options.results.exists() else {}
    # A task's figures are ratios of each other, so it is measured whole or not at all.
    for task in [] if options.tables else options.tasks:
        results[task] = {
            "seed": options.seed,
            "backend": keras.backend.backend(),
            **_median_pair(task, options),
            "loop": alone(_job, own_loop, task, options, options.trials),
            "published": alone(_job, search, task, options, options.trials),
        }
        options.results.write_text(json.dumps(results, indent=1) + "\n")
    print(speed_tables.render(results))
    speed_tables.plot(results, options.plot)


if __name__ == "__main__":
    main()
