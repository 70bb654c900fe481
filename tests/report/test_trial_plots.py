from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

from keras_pcs import plots


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def trial(nll, stem=1, head=1, *, screened=False):
    return SimpleNamespace(
        combination={"stem": stem, "head": head},
        nll=nll,
        error=nll / 10,
        ece=nll / 100,
        failed=np.isnan(nll),
        screened=screened,
    )


def test_good_epochs_counts_only_the_good_trials(ax):
    trials = [trial(0.1, 2, 5), trial(0.1, 2, 6), trial(0.2, 2, 6), trial(0.2, 4, 6)]
    plots.good_epochs([*trials, trial(0.3, 80), trial(np.nan)], max_nll=0.2, ax=ax)
    cells, means = ax.collections
    assert cells.get_array().tolist() == [0.75, 0.25, 0.25, 0.75]
    np.testing.assert_allclose(means.get_offsets(), [[2.5, 0], [5.75, 1]])
    assert ax.get_title("left").startswith("4 of 5 trials")
    assert ax.get_xlim()[1] > 80


def test_by_default_the_best_fifth_are_good_and_a_finalist_is_not_counted_twice(ax):
    screened = [trial(nll, screened=True) for nll in range(10, 0, -1)]
    plots.good_epochs([*screened, trial(0.5)], ax=ax)
    assert ax.get_title("left") == "2 of 10 trials have an NLL of at most 2"


def test_each_search_has_its_points_and_its_label_stays_text(ax):
    searches = {"_random": [trial(1), trial(np.nan)], r"$\bad$": [trial(2), trial(3)]}
    plots.error_against_ece(searches, ax=ax).figure.draw_without_rendering()
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[1, 10]])
    np.testing.assert_allclose(ax.collections[1].get_offsets(), [[2, 20], [3, 30]])
    assert [text.get_text() for text in ax.get_legend().texts] == list(searches)
    ax.clear()
    assert plots.error_against_ece([trial(1)], ax=ax).get_legend() is None


def test_nothing_to_draw_is_refused():
    with pytest.raises(ValueError, match=r"the lowest is 0\.3"):
        plots.good_epochs([trial(0.3)], max_nll=0.2)
    with pytest.raises(ValueError, match="no trial that succeeded"):
        plots.good_epochs([])
    with pytest.raises(ValueError, match=r"trials\['b'\]"):
        plots.error_against_ece({"a": [trial(1)], "b": [trial(np.nan)]})
