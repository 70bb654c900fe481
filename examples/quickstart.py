"""Trains a small network on handwritten digits, searches with a budget, and tests the result.

The images are the UCI digits (Alpaydin and Kaynak) that scikit-learn ships.
"""

import tempfile

import keras
import numpy as np
from keras import layers
from sklearn.datasets import load_digits

import keras_pcs

keras.utils.set_random_seed(0)
digits = load_digits()
x, y = digits.images[..., None] / 16, digits.target
# Few training images make it overfit, and leave enough validation data to tell models apart.
rows = np.split(np.random.default_rng(0).permutation(len(y)), [200, 1100])
train, validation, test = ((x[part], y[part]) for part in rows)

model = keras.Sequential([keras.Input((8, 8, 1))])
for width, stride in [(32, 1), (64, 2), (128, 2)]:
    model.add(layers.Conv2D(width, 3, stride, padding="same", use_bias=False))
    model.add(layers.BatchNormalization(momentum=0.9))
    model.add(layers.ReLU())
model.add(layers.Flatten())
model.add(layers.Dense(10, activation="softmax"))
model.compile("adam", "sparse_categorical_crossentropy")

with tempfile.TemporaryDirectory() as folder:
    print("Training for 100 epochs.")
    model.fit(*train, epochs=100, callbacks=[keras_pcs.PredecessorCheckpoint(folder)], verbose=0)
    result = keras_pcs.PredecessorCombinationSearch(
        model, folder, train_data=train, validation_data=validation
    ).search(budget=400)  # Four times the training. Without a budget, it takes less and gains less.
print(f"\n{result.summary()}\n\nOn {len(test[1])} test images, which chose nothing:")
print(f"{'':20}{'error':>8}{'ECE':>8}{'NLL':>8}")
calibrated = result.candidate("your model")
for name, network in {
    "as trained": model,
    "only calibrated": calibrated,
    "searched": result.model,
}.items():
    probabilities = network.predict(test[0], verbose=0)
    error = np.mean(probabilities.argmax(axis=1) != test[1])
    ece = keras_pcs.metrics.expected_calibration_error(test[1], probabilities)
    nll = keras_pcs.metrics.negative_log_likelihood(test[1], probabilities)
    print(f"{name:20}{error:8.2%}{ece:8.2%}{nll:8.4f}")
