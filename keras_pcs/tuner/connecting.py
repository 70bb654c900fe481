"""A worker's way to its chief."""

import os
from typing import Any

import grpc


def connect_directly(client: Any) -> None:
    """Makes KerasTuner's client ignore `https_proxy` and `http_proxy`.

    Those name the way out of a network. A chief is inside it, and a worker that asks a proxy for it
    waits an hour in silence. `grpc_proxy` can only be meant for this, and is still followed.
    """
    if not os.environ.get("grpc_proxy"):  # noqa: SIM112
        address = f"{os.environ['KERASTUNER_ORACLE_IP']}:{os.environ['KERASTUNER_ORACLE_PORT']}"
        channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
        client.stub = type(client.stub)(channel)
