"""A worker behind a proxy. The proxy and the chief are both stand-ins on loopback."""

import socket
from concurrent import futures

import grpc
import pytest
from keras_tuner.src.distribute import oracle_client

from keras_pcs.tuner import PredecessorTuner


class Greeting(grpc.GenericRpcHandler):
    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(
            lambda request, context: context.abort(grpc.StatusCode.ABORTED, "You reached me")
        )


@pytest.fixture
def chief(monkeypatch):
    server = grpc.server(futures.ThreadPoolExecutor(1), [Greeting()])
    monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
    monkeypatch.setenv("KERASTUNER_ORACLE_PORT", str(server.add_insecure_port("127.0.0.1:0")))
    monkeypatch.setenv("KERASTUNER_TUNER_ID", "tuner0")
    server.start()
    yield
    server.stop(None).wait()


@pytest.fixture
def dead_proxy(monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # Nothing listens on it.
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.usefixtures("chief")
@pytest.mark.parametrize(
    ("variable", "patience", "answer"),
    [
        ("https_proxy", 10, "You reached me"),
        ("http_proxy", 10, "You reached me"),
        ("grpc_proxy", 0.5, "Deadline Exceeded"),
    ],
)
def test_a_worker_follows_only_a_proxy_meant_for_grpc(
    run, tmp_path, monkeypatch, dead_proxy, variable, patience, answer
):
    monkeypatch.setenv(variable, dead_proxy)
    monkeypatch.setattr(oracle_client, "TIMEOUT", patience)
    with pytest.raises(RuntimeError, match=answer):
        PredecessorTuner(run.search(tmp_path), max_trials=2).search()
