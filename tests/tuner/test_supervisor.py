"""The chief's decisions, with workers played by their locks."""

import functools
import itertools
from pathlib import Path
from unittest import mock

import keras_tuner
import pytest

from keras_pcs.strategies import GumbelSearch, RandomSearch
from keras_pcs.study.identity import Identity
from keras_pcs.study.proposals import Proposals
from keras_pcs.tuner import space
from keras_pcs.tuner.oracle import StrategyOracle
from keras_pcs.tuner.project import Project
from keras_pcs.tuner.supervisor import Supervisor

CHOICES = {"body": [1, 2, 3, 4, 5], "head": [0.3333, 0.5, 1, 2]}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, Identity({}, {}))


def chief(project, max_trials, oracle=None, strategy=None):
    start = functools.partial(Proposals, strategy or RandomSearch(), CHOICES, (1.0,), 0, 0)
    oracle = oracle or StrategyOracle(start, 1, max_trials)
    space.tolerate_failures(oracle)
    space.declare(CHOICES, oracle)
    oracle._set_project_dir(project.folder.parent, project.folder.name)
    project.adopt(oracle)
    project.restore(oracle)
    return Supervisor(oracle, project)


def finish(supervisor, trial):
    trial = type(trial).from_proto(trial.to_proto())  # As a worker gets it.
    supervisor.update_trial(trial.trial_id, {"score": sum(trial.hyperparameters.values.values())})
    trial.status = "COMPLETED"
    supervisor.end_trial(trial)


def test_the_lstm_proposes_while_trials_are_pending_and_repeats_none(project):
    supervisor, seen = chief(project, 99, strategy=GumbelSearch(warmup_trials=3)), []
    with project.working("a"), project.working("b"), project.working("c"):
        while running := [
            trial for trial in map(supervisor.create_trial, "abc") if trial.status == "RUNNING"
        ]:
            for trial in reversed(running):
                seen.append(tuple(map(trial.hyperparameters.get, CHOICES)))
                finish(supervisor, trial)
    assert sorted(seen) == list(itertools.product(*CHOICES.values()))
    assert project.is_finished(99)
    assert not project.is_finished(100)


def test_a_trial_that_kills_two_workers_is_given_up(project):
    supervisor = chief(project, 1)
    for name in "ab":
        with project.working(name):
            assert supervisor.create_trial(name).trial_id == "0"
    with project.working("c"):
        assert supervisor.create_trial("c").status == "STOPPED"
    assert supervisor.get_trial("0").status == "FAILED"
    assert supervisor.get_trial("0").message == "Worker 'b' died."


def test_an_oracle_that_raises_stops_every_worker(project):
    oracle = keras_tuner.oracles.RandomSearchOracle()
    supervisor = chief(project, None, oracle)
    oracle.populate_space = mock.Mock(side_effect=RuntimeError("singular"))
    with project.working("a"), project.working("b"):
        assert [supervisor.create_trial(name).status for name in "ab"] == ["STOPPED"] * 2
    assert "singular" in str(supervisor.error)
    assert not project.is_finished(oracle.max_trials)


def test_a_worker_from_another_folder_or_with_a_taken_name_is_refused(project, tmp_path):
    supervisor = chief(project, 3)
    with Project(tmp_path, Identity({"seed": 1}, {})).working("a"):
        with pytest.raises(ValueError, match="same model, data and settings, and one shared"):
            supervisor.create_trial("a")
        assert not supervisor.trials
    with project.working("a"), pytest.raises(RuntimeError, match="KERASTUNER_TUNER_ID"):
        project.working("a")


@pytest.mark.parametrize("writes", range(1, 9))
def test_a_chief_that_dies_in_any_write_resumes(project, monkeypatch, writes):
    def run_to_the_end(supervisor):
        while (trial := supervisor.create_trial("a")).status == "RUNNING":
            finish(supervisor, trial)

    write_text, left = Path.write_text, iter(range(writes, -1, -1))

    def cut_short(path, text, **options):
        if next(left):
            return write_text(path, text, **options)
        write_text(path, text[:20], **options)
        raise KeyboardInterrupt

    with project.working("a"):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_text", cut_short)
            with pytest.raises(KeyboardInterrupt):
                run_to_the_end(chief(project, 3))
        run_to_the_end(second := chief(project, 3))
    assert [trial.status for trial in second.trials.values()] == ["COMPLETED"] * 3
    assert len({str(trial.hyperparameters.values) for trial in second.trials.values()}) == 3
