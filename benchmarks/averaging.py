"""The cost of a FedAvg round itself, against the fastest way to run one in stock Flower."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.boosting import Case, train_ours
from benchmarks.cohort import generate
from benchmarks.flower_peer import WEIGHTS
from benchmarks.harness import Verdict, child, faster, free_port, medians, reported_seconds, wait_for_port

_HOSPITALS, _ROUNDS = 5, 500


def _ours() -> tuple[float]:
    """Our hospitals cannot be wholly idle: each takes one step on its ten patients, and measures its loss."""
    case = Case(_HOSPITALS, 10 * _HOSPITALS, WEIGHTS - 1)
    arguments = [
        f"model.rounds={_ROUNDS}",
        "averaging=plain",
        "model.steps=1",
        "model.early_stopping=0",
        "split.validation=0",
        "split.test=0",
    ]
    seconds, _ = train_ours(case, *generate(case.patients, case.variables), arguments)
    return (seconds,)


def _flower() -> tuple[float]:
    port = free_port()
    with ExitStack() as stack:
        server = stack.enter_context(child("benchmarks.flower_peer", f"127.0.0.1:{port}", _HOSPITALS, _ROUNDS))
        wait_for_port(port)
        for _ in range(_HOSPITALS):
            stack.enter_context(child("benchmarks.flower_peer", f"127.0.0.1:{port}"))
        return (reported_seconds(server),)


def against_flower(repeats: int) -> Iterator[Verdict]:
    (ours,), (flower,) = medians(repeats, _ours, _flower)
    yield faster(
        "A FedAvg round, 5 hospitals; Flower's start_server", 1000 * ours / _ROUNDS, 1000 * flower / _ROUNDS, 2, "ms"
    )
