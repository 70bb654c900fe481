from pathlib import Path

import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits


@pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")
def test_a_sweep_ends_in_a_saved_model_and_a_report(example, capsys):
    example("sweep").main(["out", "--trials", "2", "--epochs", "3", "--budget", "0"])
    digits, model = load_digits(), keras.saving.load_model("out/calibrated.keras")
    predicted = model.predict_on_batch(digits.images[..., None] / 16).argmax(axis=1)
    assert np.mean(predicted == digits.target) > 0.6
    assert len(list(Path("out/stores").glob("sweep-*/trial-*"))) == 2
    assert "The models that you gave" in capsys.readouterr().out
    assert "ensemble" in Path("out/report.html").read_text("utf-8")
