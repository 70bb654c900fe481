import numpy as np
import pytest
from matplotlib.figure import Figure

from keras_pcs import plots


@pytest.fixture
def ax():
    return Figure().subplots()


def test_risk_is_the_error_among_the_most_confident_and_ties_stay_together(ax):
    y, stated = [1, 0, 1, 1, 0], [0.9, 0.75, 0.75, 0.4, 0.99]
    plots.risk_coverage(y, stated, sample_weight=[2, 1, 1, 1, 0], ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.4, 0], [0.8, 0.25], [1, 0.4]])


def test_net_benefit_follows_its_definition_at_every_threshold(ax):
    rng = np.random.default_rng(0)
    stated, weights = rng.random(300).round(2), rng.random(300)
    y = rng.random(300) < stated
    plots.net_benefit(y, stated, sample_weight=weights, ax=ax)
    for line, scores in zip(ax.lines, [stated, np.ones(300)], strict=False):
        for t, benefit in line.get_xydata():
            gains = (scores >= t) * np.where(y, 1, -t / (1 - t))
            assert benefit == pytest.approx(np.average(gains, weights=weights))


def test_models_share_axes_and_their_labels_stay_text(ax):
    for label in (r"$\bad$", "_second"):
        plots.net_benefit([0, 1], [0.2, 0.7], label=label, ax=ax)
    ax.figure.draw_without_rendering()
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == [r"$\bad$", "act on all", "act on none", "_second"]


def test_what_cannot_be_drawn_is_refused(make_rows, compare):
    with pytest.raises(ValueError, match="needs two classes"):
        plots.net_benefit([0], [[0.2, 0.3, 0.5]])
    with pytest.raises(ValueError, match="no subgroups"):
        plots.subgroups(compare(make_rows({"own": 0})))
