"""Searches a digits classifier with KerasTuner, alone or as a chief and its workers.

python examples/tune.py run                                  # Trains once, then searches.
python examples/launch.py --workers 2 examples/tune.py run   # The same on two workers.

The images are the UCI digits (Alpaydin and Kaynak) that scikit-learn ships.
"""

import argparse
from pathlib import Path

import filelock
import keras
import numpy as np
from keras import layers
from sklearn.datasets import load_digits

import keras_pcs

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path, help="for the predecessors and the trials")
parser.add_argument("--trials", type=int, default=30)
options = parser.parse_args()

# Every process must see the same data, so the split is seeded.
x, y = load_digits(return_X_y=True)
rows = np.split(np.random.default_rng(0).permutation(len(y)), [200])
train, validation = ((x[part] / 16, y[part]) for part in rows)

# They need the same weights too. Whichever comes first trains, and the others wait and load.
saved = options.folder / "trained.keras"
options.folder.mkdir(parents=True, exist_ok=True)
with filelock.FileLock(options.folder / "training.lock"):
    if not saved.exists():
        keras.utils.set_random_seed(0)
        hidden = [layers.Dense(128, activation="relu") for _ in range(3)]
        model = keras.Sequential([keras.Input((64,)), *hidden, layers.Dense(10, "softmax")])
        model.compile("adam", "sparse_categorical_crossentropy")
        callback = keras_pcs.PredecessorCheckpoint(options.folder, overwrite=True)
        model.fit(*train, epochs=40, callbacks=[callback], verbose=0)
        model.save(saved)

search = keras_pcs.PredecessorCombinationSearch(
    keras.saving.load_model(saved),
    options.folder,
    train_data=train,
    validation_data=validation,
    fine_tune=keras_pcs.FineTuning(),
)
tuner = keras_pcs.tuner.PredecessorTuner(search, max_trials=options.trials)
result = tuner.search()
if result is not None:  # Workers get none.
    tuner.results_summary(3)
    print(f"\n{result.summary()}")
    result.model.save(options.folder / "calibrated.keras")
