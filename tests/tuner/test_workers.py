"""A real chief and real workers, as processes on loopback."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from examples import launch
from keras_pcs.tuner import PredecessorTuner
from tests.tuner import script

ROOT = Path(__file__).parents[2]
PATIENCE = 300


class Cluster:
    def __init__(self, store, folder):
        self.store, self.folder, self.processes = store, folder, []
        self.command = [script.__file__, store, folder]
        settings = launch.environments(2, launch.free_port(), [])
        self._settings = {each["KERASTUNER_TUNER_ID"]: each for each in settings}

    def start(self, name):
        return self.run(*self.command, env=self._settings[name])

    def run(self, *arguments, env=None):
        self.processes.append(subprocess.Popen([sys.executable, *arguments], env=env))
        return self.processes[-1]

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            assert all(process.poll() != 1 for process in self.processes)
            time.sleep(0.05)

    def await_trials(self, *marks):
        self.wait_until(lambda: all((self.folder / mark).exists() for mark in marks))

    def allow(self, *gates):
        for gate in gates:
            (self.folder / f"{gate}.go").touch()

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def started(self):
        return [path.read_text() for path in self.folder.glob("tuner?-*") if not path.suffix]

    def completed(self):
        texts = map(Path.read_text, self.folder.glob("searches/*/trial_*/trial.json"))
        return {text for text in texts if "COMPLETED" in text}

    def check_against_the_local_search(self):
        search = script.make_search(self.store, self.folder)
        tuner = PredecessorTuner(search, max_trials=script.TRIALS)
        trials = tuner.oracle.get_best_trials(script.TRIALS + 1)
        assert [trial.status for trial in trials] == ["COMPLETED"] * script.TRIALS
        blocks = list(search._study.choices)
        local = [search.evaluate({b: t.hyperparameters[b] for b in blocks}) for t in trials]
        assert len({repr(trial.combination) for trial in local}) == script.TRIALS
        assert sorted(self.read("chief.json")["trials"]) == sorted(map(repr, local))
        # KerasTuner's own copy crosses the network in single precision.
        assert [t.score for t in trials] == pytest.approx([t.score for t in local], rel=1e-6)
        assert self.read("tuner0.json") == {"trials": None, "best": local[0].combination}
        # Only each stage's best candidate keeps its weights.
        (lines,) = self.folder.rglob("records.jsonl")
        kinds = {json.loads(line)["kind"] for line in lines.read_text().splitlines()}
        assert len(list(self.folder.rglob("*.safetensors"))) == len(kinds)


@pytest.fixture
def cluster(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    run.model.save(tmp_path / "model.keras")
    cluster = Cluster(run.folder, tmp_path)
    yield cluster
    for process in cluster.processes:
        process.terminate()
        process.wait()


@pytest.mark.slow
def test_the_launcher_runs_a_chief_and_two_workers(cluster):
    launcher = cluster.run(launch.__file__, "--workers=2", *cluster.command)
    cluster.await_trials("tuner0-1", "tuner1-1")
    cluster.allow("tuner0", "tuner1")
    assert launcher.wait(PATIENCE) == 0
    assert len(cluster.started()) == script.TRIALS
    cluster.check_against_the_local_search()


def test_a_search_outlives_its_chief_and_then_a_worker(cluster):
    chief, survivor, victim = map(cluster.start, ["chief", "tuner0", "tuner1"])
    cluster.allow("tuner0-1", "tuner0-2", "tuner1-1")
    cluster.await_trials("tuner0-3", "tuner1-2")
    finished = cluster.completed()
    assert len(finished) == 3

    chief.kill()
    chief.wait()
    chief = cluster.start("chief")
    cluster.allow("tuner0-3", "tuner1-2")
    cluster.await_trials("tuner0-4", "tuner1-3")

    # The survivor runs all the other trials first, so it has to stay for the lost one.
    cluster.allow("tuner0")
    cluster.wait_until(lambda: len(cluster.completed()) == script.TRIALS - 1)
    victim.kill()
    assert (chief.wait(PATIENCE), survivor.wait(PATIENCE)) == (0, 0)

    assert finished < cluster.completed()
    assert cluster.started().count((cluster.folder / "tuner1-3").read_text()) == 2
    cluster.check_against_the_local_search()
