"""FedAvg on Flower's deprecated `start_server`, with idle clients, no TLS and no masks."""

import sys
import time
from typing import Any

import numpy as np

import common  # noqa: F401  (turns telemetry off before Flower is imported)

WEIGHTS = 20


def serve(address: str, clients: int, rounds: int) -> None:
    from flwr.common import ndarrays_to_parameters
    from flwr.server import ServerConfig, start_server
    from flwr.server.strategy import FedAvg

    times: list[float] = []
    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=clients,
        min_available_clients=clients,
        initial_parameters=ndarrays_to_parameters([np.zeros(WEIGHTS, np.float32)]),
        evaluate_fn=lambda *_: times.append(time.perf_counter()),
    )
    start_server(server_address=address, config=ServerConfig(num_rounds=rounds + 1), strategy=strategy)
    print(f"seconds {times[-1] - times[1]}")  # The first round waits for the clients.


def idle(address: str) -> None:
    from flwr.client import NumPyClient, start_client

    class Idle(NumPyClient):
        def fit(self, parameters: Any, config: Any) -> Any:
            return parameters, 1, {}

    start_client(server_address=address, client=Idle().to_client(), insecure=True)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    else:
        idle(sys.argv[1])
