"""What the chief and the workers of `test_workers.py` all run.

A worker shows each trial that it starts as a file `<id>-<count>`, and waits in mid-trial until
there is a file `<id>-<count>.go` or `<id>.go`.
"""

import itertools
import json
import os
import sys
import time
from pathlib import Path

import keras

import keras_pcs
from keras_pcs.stages.trials import Trials
from keras_pcs.tuner import PredecessorTuner
from tests import toys

TRIALS = 14


def make_search(store, folder):
    return keras_pcs.PredecessorCombinationSearch(
        keras.saving.load_model(folder / "model.keras"),
        store,
        train_data=toys.problem(150, 1),
        validation_data=toys.problem(600, 2),
        fine_tune=keras_pcs.FineTuning(),
        blend=False,
        journal_directory=folder / "searches",
    )


def main(store, folder):
    search, name = make_search(store, folder), os.environ["KERASTUNER_TUNER_ID"]
    attempt, counter = Trials.attempt, itertools.count(1)

    def gated(trials, study, combination):
        outcome, mark = attempt(trials, study, combination), f"{name}-{next(counter)}"
        (folder / mark).write_text(json.dumps(combination))
        while not any((folder / f"{gate}.go").exists() for gate in (name, mark)):
            time.sleep(0.05)
        return outcome

    Trials.attempt = gated
    tuner = PredecessorTuner(search, max_trials=TRIALS)
    result = tuner.search()
    outcome = {
        "trials": result and [repr(trial) for trial in result.trials],
        "best": tuner.get_best_hyperparameters()[0].values,
    }
    (folder / f"{name}.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
