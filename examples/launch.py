"""Runs a script as a KerasTuner chief and several workers, all on this machine.

python examples/launch.py --workers 2 examples/tune.py run

Each worker gets one GPU, where there are some. The chief listens on loopback only.
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import time


def free_port() -> int:
    """Returns a loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def visible_gpus() -> list[str]:
    """Returns the GPUs that this process may use."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu not in ("", "-1")]
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


def environments(workers: int, port: int, gpus: list[str]) -> list[dict[str, str]]:
    """Returns the environment of each worker, and last the chief's."""
    shared = {
        # The chief needs a GPU for the blend, and shares one unless one is spare. So no process
        # may reserve all of a GPU's memory.
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **os.environ,
        "KERASTUNER_ORACLE_IP": "127.0.0.1",
        "KERASTUNER_ORACLE_PORT": str(port),
        "no_grpc_proxy": "127.0.0.1",
    }
    names = [*(f"tuner{number}" for number in range(workers)), "chief"]
    return [
        shared
        | {"KERASTUNER_TUNER_ID": name}
        | ({"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {})
        for number, name in enumerate(names)
    ]


def wait(processes: list[subprocess.Popen]) -> int:
    """Waits for the workers and the chief, which is last. Ends them all if one side is lost."""
    *workers, chief = processes
    try:
        while chief.poll() is None:
            if all(worker.poll() for worker in workers):
                print("Every worker failed. The same command resumes.", file=sys.stderr)
                return 1
            time.sleep(0.1)
        if chief.returncode == 0:
            for worker in workers:
                worker.wait()
        return chief.returncode
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def main() -> int:
    gpus = visible_gpus()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--workers", type=int, default=len(gpus) or 2, help="one for each GPU, or 2"
    )
    parser.add_argument("script", help="a script that calls `PredecessorTuner.search`")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be 1 or more")

    # Without this, a scheduler's SIGTERM would leave the chief and the workers behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    command = [sys.executable, options.script, *options.arguments]
    settings = environments(options.workers, free_port(), gpus)
    return wait([subprocess.Popen(command, env=environment) for environment in settings])


if __name__ == "__main__":
    sys.exit(main())
