import keras
import numpy as np
import pytest
from matplotlib.figure import Figure

import keras_pcs
from keras_pcs.diagnosis import block_overfitting
from tests import toys


def diagnose(run, journal, **options):
    data = {"train_data": run.train, "validation_data": run.validation}
    return block_overfitting(
        run.model, run.folder, **data, journal_directory=journal, verbose=0, **options
    )


def test_each_point_is_a_fine_tuned_trial_and_the_same_call_resumes(run, tmp_path, monkeypatch):
    before, path = run.model.get_weights(), tmp_path / "new" / "blocks.png"
    result = diagnose(run, tmp_path, num_epochs=4, save_to=path)
    assert path.read_bytes().startswith(b"\x89PNG")
    assert toys.same_weights(before, run.model.get_weights())
    assert list(result.whole) == [1, 11, 20, 30]
    for criterion, field in [("loss", "nll"), ("error", "error")]:
        best = getattr(result.whole[result.anchors[criterion]], field)
        assert best == min(getattr(trial, field) for trial in result.whole.values())

    blocks, search = (
        keras_pcs.PredecessorStore(run.folder).blocks,
        run.search(tmp_path, holdout=None),
    )
    for criterion, anchor in result.anchors.items():
        assert list(result.curves[criterion]) == blocks
        trial = search.evaluate(dict.fromkeys(blocks, anchor) | {blocks[1]: 30})
        assert result.curves[criterion][blocks[1]][30].nll == pytest.approx(trial.nll)

    monkeypatch.setattr(keras.Model, "train_on_batch", None)
    assert diagnose(run, tmp_path, num_epochs=4) == result


def test_the_block_that_overfits_is_the_one_named(tmp_path):
    """The head grows ever surer, the middle drifts a little, and the first block is frozen."""
    model, store = toys.network(), keras_pcs.PredecessorStore(tmp_path / "run")
    train, validation = toys.problem(300, 1), toys.problem(600, 2)
    model.compile(keras.optimizers.Adam(0.01), toys.LOSS)
    model.fit(*train, epochs=3, verbose=0)
    second, head = model.get_layer("second"), model.get_layer("head")
    for epoch in range(1, 5):
        store.add(model, epoch)
        second.bias.assign(second.bias.numpy() + 1e-4)
        head.kernel.assign(2 * head.kernel.numpy())
    store.load_into(model, dict.fromkeys(store.blocks, 4))
    run = toys.Run(model, tmp_path / "run", train, validation)
    blocks = {"frozen": "first", "_middle": "second", r"$\top": "head"}
    result = diagnose(run, tmp_path, fine_tune=None, blocks=blocks, blend=True, holdout=0.5)

    lost = {line.split()[0]: float(line.split()[-1]) for line in str(result).splitlines()[-3:]}
    assert list(lost) == ["_middle", r"$\top", "all"]
    assert lost["_middle"] < 0.01 < 1 < lost[r"$\top"]

    figure = result.plot(Figure(layout="constrained"))
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.legends[0].texts[:2]] == ["_middle", r"$\top"]
    curve = result.curves["error"][r"$\top"]
    np.testing.assert_allclose(
        figure.axes[5].lines[1].get_xydata(), [(e, 100 * t.ece) for e, t in curve.items()]
    )


@pytest.mark.parametrize("options", [{"num_epochs": 1}, {"save_to": "blocks.txt"}])
def test_bad_arguments_are_refused_before_any_work(run, tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        diagnose(run, tmp_path, **options)
    assert not list(tmp_path.iterdir())
