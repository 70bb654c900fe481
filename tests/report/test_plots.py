from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from keras_pcs import plots


@pytest.fixture
def ax():
    return Figure(figsize=(8, 9.2), layout="constrained").subplots()


def trial(score, screened=False):
    return SimpleNamespace(score=score, failed=score == np.inf, screened=screened)


def test_two_classes_plot_the_positive_probability(ax):
    drawn = plots.reliability_diagram(
        [0, 1, 1], [0.1, 0.1, 0.9], sample_weight=[3, 1, 1], num_bins=2, ax=ax
    )
    assert drawn is ax
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), [[0.1, 0.25], [0.9, 1]])


def test_without_axes_a_new_figure_is_made():
    pyplot.switch_backend("agg")
    ax = plots.reliability_diagram([0], [[2.0, 0, 0]], from_logits=True)
    assert ax is pyplot.gca()
    assert ax.get_ylabel() == "accuracy"
    pyplot.close(ax.figure)


def test_cells_sit_at_their_epochs_and_do_not_overlap(ax):
    plots.combination({"stem": {80: 0.5, 2.25: 0.25, 2.75: 0.25, 9: 0}, "head": 40}, ax=ax)
    cells, means = ax.collections
    spans = [path.get_extents().intervalx for path in cells.get_paths()]
    np.testing.assert_allclose(spans, [[1.25, 2.5], [2.5, 3.75], [79, 81], [39, 41]])
    assert cells.get_array().tolist() == [0.25, 0.25, 0.5, 1]
    np.testing.assert_allclose(means.get_offsets(), [[41.25, 0], [40, 1]])


def test_names_are_not_mathtext(ax):
    plots.combination({r"$\bad$": 1, "head": 2}, ax=ax).figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\bad$", "head"]


def test_hundreds_of_long_names_stay_legible(ax):
    plots.combination({f"{'net/' * 20}{i}/{'x' * 90}/kernel": i for i in range(300)}, ax=ax)
    ax.figure.draw_without_rendering()
    labels = ax.get_yticklabels()
    assert len({label.get_text() for label in labels}) == len(labels) > 30
    assert not any(a.overlaps(b) for a, b in pairwise(t.get_window_extent() for t in labels))
    assert ax.get_position().width > 0.4


@pytest.mark.parametrize(
    ("combination", "message"),
    [(None, "own weights won"), ({}, "Expected"), ({"head": {3: 0}}, "positive share")],
)
def test_an_empty_combination_is_refused(combination, message):
    with pytest.raises(ValueError, match=message):
        plots.combination(combination)


def test_screened_scores_never_count_as_the_best_full_one(ax):
    screened = [trial(score, True) for score in (0.3, 0.1, 0.2, 87.0)]
    plots.search_progress([*screened, trial(0.6), trial(np.inf), trial(0.5), trial(0.7)], ax=ax)
    bests = [line.get_ydata().tolist() for line in ax.lines if line.get_drawstyle() != "default"]
    assert bests == [[0.3, 0.1, 0.1], [0.6, 0.5, 0.5]]
    marks = {line.get_label(): line.get_xdata().tolist() for line in ax.lines}
    assert (marks["off the scale"], marks["failed"]) == ([4], [6])
    assert ax.get_ylim()[1] < 1


def test_progress_without_any_score(ax):
    assert plots.search_progress([], ax=ax).texts[0].get_text() == "no trials"
    ax.clear()
    plots.search_progress([trial(np.inf)], ax=ax).figure.draw_without_rendering()
    assert [line.get_label() for line in ax.lines] == ["failed"]
