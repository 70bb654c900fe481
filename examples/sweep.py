"""Goes from a KerasTuner sweep to one calibrated model, and tests it.

python examples/sweep.py out   # Leaves out/calibrated.keras and out/report.html.

The images are the UCI digits (Alpaydin and Kaynak) that scikit-learn ships.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras
import keras_tuner
import numpy as np
from keras import layers
from sklearn.datasets import load_digits

import keras_pcs


def build(hp: keras_tuner.HyperParameters) -> keras.Model:
    """Returns a small network of some width, dropout and learning rate."""
    width = hp.Choice("width", [16, 32, 48])
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(width, 3, activation="relu"),
            layers.Conv2D(width, 3, activation="relu"),
            layers.Flatten(),
            layers.Dropout(hp.Float("dropout", 0, 0.5, 0.1)),
            layers.Dense(10, activation="softmax"),
        ]
    )
    rate = hp.Float("rate", 1e-3, 1e-2, sampling="log")
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    return model


def main(arguments: Sequence[str] | None = None) -> None:
    """Sweeps, searches, and saves the result. The same command resumes."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the trials, their stores and the result")
    parser.add_argument("--trials", type=int, default=6)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--budget", type=float, help="the search's, in epochs")
    options = parser.parse_args(arguments)

    keras.utils.set_random_seed(0)
    digits = load_digits()
    x, y = digits.images[..., None] / 16, digits.target
    rows = np.split(np.random.default_rng(0).permutation(len(y)), [400, 1100])
    train, validation, test = ((x[part], y[part]) for part in rows)

    stores = options.folder / "stores"
    tuner = keras_tuner.RandomSearch(
        build, "val_loss", options.trials, seed=1, directory=options.folder, project_name="trials"
    )
    print(f"Sweeping {options.trials} trials of {options.epochs} epochs.")
    tuner.search(
        *train,
        epochs=options.epochs,
        validation_data=validation,
        callbacks=[keras_pcs.PredecessorCheckpoint(stores)],
        verbose=0,
    )

    result = keras_pcs.PredecessorCombinationSearch(
        tuner, stores, train_data=train, validation_data=validation
    ).search(budget=options.budget)
    print(f"\n{result.summary()}")
    result.model.save(options.folder / "calibrated.keras")  # It loads with Keras alone.

    tested = result.compare(test)
    tested.save_report(options.folder / "report.html")
    print(f"\nOn {len(test[1])} test images, which chose nothing:\n{tested.verdict}")


if __name__ == "__main__":
    main()
