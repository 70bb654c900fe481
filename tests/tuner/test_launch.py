import subprocess
import sys

import pytest

from examples import launch


@pytest.mark.parametrize(
    ("listed", "expected"),
    [("3,5", ["3", "5", "3"]), ("0,1,2", ["0", "1", "2"]), ("", [""] * 3), ("-1", ["-1"] * 3)],
)
def test_each_worker_gets_one_gpu_and_the_chief_a_spare_one(monkeypatch, listed, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    settings = launch.environments(2, 1234, launch.visible_gpus())
    assert [each["CUDA_VISIBLE_DEVICES"] for each in settings] == expected
    assert [each["KERASTUNER_TUNER_ID"] for each in settings] == ["tuner0", "tuner1", "chief"]
    assert {each["KERASTUNER_ORACLE_IP"] for each in settings} == {"127.0.0.1"}


SLEEP, FAIL, END = "import time; time.sleep(600)", "raise SystemExit(3)", "pass"


@pytest.mark.parametrize(
    ("programs", "status"),
    [([FAIL, FAIL, SLEEP], 1), ([SLEEP, SLEEP, FAIL], 3), ([FAIL, END, END], 0)],
    ids=["no worker left", "no chief", "one worker lost"],
)
def test_no_process_is_left_waiting(programs, status):
    processes = [subprocess.Popen([sys.executable, "-c", program]) for program in programs]
    assert launch.wait(processes) == status
    assert all(process.poll() is not None for process in processes)
