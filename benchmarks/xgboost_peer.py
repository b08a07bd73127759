"""The processes of XGBoost's own federated mode, with no TLS and no masks. They run on the full 3.2 wheel."""

import sys
import time
from typing import Any

import numpy as np
import xgboost
from xgboost import collective, federated


def train(values: Any, outcome: Any, classes: int, trees: int, threads: int) -> float:
    """Seconds, binning included. Depth, bins, learning rate and regularisation are XGBoost's defaults."""
    objective = (
        {"objective": "binary:logistic"} if classes == 2 else {"objective": "multi:softprob", "num_class": classes}
    )
    start = time.perf_counter()
    matrix = xgboost.QuantileDMatrix(values, outcome, nthread=threads)
    xgboost.train({"tree_method": "hist", "nthread": threads, **objective}, matrix, trees)
    return time.perf_counter() - start


def work(path: str, port: int, workers: int, rank: int, classes: int, trees: int, threads: int) -> None:
    share = np.load(path)
    values, outcome = np.ascontiguousarray(share["values"][rank::workers]), share["outcome"][rank::workers]
    with collective.CommunicatorContext(
        dmlc_communicator="federated",
        federated_server_address=f"127.0.0.1:{port}",
        federated_world_size=workers,
        federated_rank=rank,
    ):
        collective.allreduce(np.zeros(1), collective.Op.SUM)  # The clock starts when all are ready.
        print(f"seconds {train(values, outcome, classes, trees, threads)}")


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        federated.run_federated_server(n_workers=int(sys.argv[2]), port=int(sys.argv[3]))
    else:
        work(sys.argv[1], *map(int, sys.argv[2:]))
