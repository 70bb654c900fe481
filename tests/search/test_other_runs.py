"""A candidate that takes weights from another run in the store."""

import dataclasses

import pytest

import keras_pcs
from keras_pcs.search.result_folder import read_outcome, write_outcome
from keras_pcs.search.search import study_of
from keras_pcs.study.candidate import Candidate
from tests import toys
from tests.predecessors.stores import add_to_run, moved

QUICK = {"fine_tune": None, "blend": False, "strategy": keras_pcs.strategies.RandomSearch()}
COMBINATION = {"first": (1, 2), "second": {3: 0.5, (1, 2): 0.5}, "head": 4}


@pytest.fixture
def beside(tmp_path):
    """A run whose first layer was frozen, and another in which it was not."""
    model, store = toys.oracle(), keras_pcs.PredecessorStore(tmp_path / "run")
    first = model.get_layer("first").get_weights()
    for epoch in range(1, 5):
        moved(model, epoch, 0.02).get_layer("first").set_weights(first)
        store.add(model, epoch)
    add_to_run(tmp_path / "run", moved(toys.oracle(), 9, 0.02), (1, 2))
    return toys.Run(model, tmp_path / "run", toys.problem(32, 0), toys.problem(300, 1))


def expected(run, combination):
    keras_pcs.PredecessorStore(run.folder).load_into(model := toys.network(), combination)
    return model.get_weights()


@pytest.mark.parametrize("cached", [False, True])
def test_the_loader_loads_what_the_store_does_and_then_leaves_no_trace(beside, cached):
    study = study_of(beside.search(None, **QUICK))
    for combination in (COMBINATION, dict.fromkeys(COMBINATION, 1)):
        study.loader.load(Candidate("trial", combination), cached=cached)
        assert toys.same_weights(study.working.network.get_weights(), expected(beside, combination))


def test_it_survives_the_journal(beside):
    study = study_of(beside.search(None, **QUICK))
    with toys.opened(study):
        written = study.record(Candidate("plain average", COMBINATION))
    study = study_of(beside.search(None, **QUICK))
    with toys.opened(study):
        (record,) = study.records("plain average")
        study.loader.load(study.candidate(record))
    assert (record, record.trial.combination) == (written, COMBINATION)
    assert toys.same_weights(study.working.network.get_weights(), expected(beside, COMBINATION))


def test_it_survives_a_saved_result(beside, tmp_path):
    beside.search(None, **QUICK).search(1, verbose=0).save(folder := tmp_path / "result")
    outcome = read_outcome(folder, None)
    contenders = {
        name: dataclasses.replace(contender, combination=COMBINATION)
        for name, contender in outcome.verdict.contenders.items()
    }
    verdict = dataclasses.replace(outcome.verdict, contenders=contenders)
    trials = [dataclasses.replace(outcome.trials[0], combination=COMBINATION)]
    write_outcome(folder, dataclasses.replace(outcome, verdict=verdict, trials=trials), {})
    result = keras_pcs.load_result(folder)
    assert result.combination == result.trials[0].combination == COMBINATION
    assert result.to_dict()["combination"]["first"] == {"run": 1, "epoch": 2}
