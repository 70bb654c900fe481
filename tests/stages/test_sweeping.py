"""The blend of a model whose predecessors do not fit on the device."""

import numpy as np
import pytest

import keras_pcs
from keras_pcs.search.search import study_of
from keras_pcs.stages.blend import stage
from tests import toys


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = toys.problem(150, 1), toys.problem(600, 2)
    return toys.train(toys.network(), tmp_path_factory.mktemp("store"), *data, epochs=30)


@pytest.fixture(scope="module")
def swept(run, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stage, "Mixer", None)
        patch.setattr(stage, "Polisher", None)
        options = {"fine_tune": None, "cache_bytes": 0, "batch_size": 128}
        search = run.search(tmp_path_factory.mktemp("journal"), **options)
        return search, search.search(0, verbose=0)


def test_it_learns_shares_that_beat_the_plain_average(swept):
    rows = swept[1].compare(toys.problem(4000, 3)).rows
    assert rows["blend"]["calibrated_nll"] < 0.99 * rows["plain average"]["calibrated_nll"]


def test_its_shares_describe_its_weights(run, swept):
    study, model = study_of(swept[0]), toys.network()
    with toys.opened(study):
        blend = study.candidate(study.leaders()[-1])
    keras_pcs.PredecessorStore(run.folder).load_into(model, blend.combination)
    for index, weight in enumerate(model.get_weights()):
        np.testing.assert_allclose(blend.weights[index], weight, atol=1e-4)
