"""Boosted trees against XGBoost's own federated mode, one process for each hospital on both sides."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks import xgboost_peer
from benchmarks.cohort import generate, study_for
from benchmarks.harness import ROOT, Verdict, child, faster, free_port, medians, reported_seconds, wait_for_port, within
from client.data.patients import Patients
from common.analysis.development import train_candidates, training_stage
from common.analysis.federation import Federation
from common.analysis.overview import overview_of
from common.study import Study
from common.values import Array
from server.job import Job
from server.run import open_run
from simulation import runtimes
from simulation.partition import Partition
from simulation.relay import Relay
from simulation.simulate import SimulationConfig, granted

XGBOOST_DEFAULTS = (
    *("model=xgboost", "model.max_depth=6", "model.eta=0.3", "model.min_child_weight=1", "model.reg_lambda=1"),
    *("model.subsample=1", "model.colsample_bytree=1", "model.early_stopping=0", "split.validation=0", "split.test=0"),
)
CORES = os.cpu_count() or 1


class Case(NamedTuple):
    hospitals: int
    patients: int
    variables: int
    classes: int = 2
    trees: int = 100
    rtt_ms: float = 0
    target: float = 2

    def __str__(self) -> str:
        extras = [f"{self.classes} classes"] * (self.classes > 2) + [f"{self.rtt_ms:g} ms round trip"] * bool(
            self.rtt_ms
        )
        return ", ".join(
            [f"{self.hospitals} hospitals", f"{self.patients:,} x {self.variables}", f"{self.trees} rounds", *extras]
        )


CASES = {
    "small": Case(5, 4_000, 19),
    "medium": Case(5, 40_000, 30),
    "classes": Case(2, 2_654, 50, classes=3, target=3),
    "large": Case(5, 1_000_000, 50),
    "distant": Case(5, 40_000, 30, trees=30, rtt_ms=20, target=1.8),
    "distant-classes": Case(5, 40_000, 30, classes=3, trees=30, rtt_ms=20, target=4),
}


def train_ours(case: Case, values: Array, outcome: Array, arguments: Sequence[str]) -> tuple[float, int]:
    """With masks, mutual TLS, policy and audit. Returns the seconds, and the bytes if a relay counted them."""
    keys = np.arange(len(outcome), dtype=np.uint64)
    pooled = Patients(keys, keys, values.astype(np.float64, order="F"), outcome)
    hospitals = {f"hospital{k}": pooled.take(keys[k :: case.hospitals]) for k in range(case.hospitals)}
    spread = Partition(hospitals, dict.fromkeys(hospitals, "train"), "even")
    settings = SimulationConfig.of(arguments).settings(test_hospitals=False)
    study = Study.model_validate(study_for(case.variables, case.classes))
    with (
        TemporaryDirectory() as out,
        runtimes.processes(spread, Path(out), granted(settings), case.rtt_ms) as (grid, roster),
    ):
        exchange = open_run(grid, Job(study, settings, roster, Path(out), 600))
        if exchange.roster.is_checked:  # Hospitals then allow no step to be skipped.
            overview_of(Federation(exchange))
        (label,) = train_candidates(Federation(exchange)).fitted
        return exchange.costs[training_stage(label)].seconds, grid.relay.carried if grid.relay else 0


def ours(case: Case, values: Array, outcome: Array) -> tuple[float, float]:
    return train_ours(case, values, outcome, [*XGBOOST_DEFAULTS, f"model.trees={case.trees}"])


def peer(case: Case, values: Array, outcome: Array) -> tuple[float, float]:
    start = partial(child, "benchmarks.xgboost_peer", environment={"PYTHONPATH": str(ROOT / ".venv" / "peer")})
    with ExitStack() as stack:
        path, port = Path(stack.enter_context(TemporaryDirectory())) / "patients.npz", free_port()
        np.savez(path, values=values, outcome=outcome)
        stack.enter_context(start("serve", case.hospitals, port))
        wait_for_port(port)
        relay = stack.enter_context(Relay(port, case.rtt_ms)) if case.rtt_ms else None
        port, threads = relay.port if relay else port, max(CORES // case.hospitals, 1)
        workers = [
            stack.enter_context(start(path, port, case.hospitals, rank, case.classes, case.trees, threads))
            for rank in range(case.hospitals)
        ]
        return max(map(reported_seconds, workers)), relay.carried if relay else 0


def against_peer(name: str, repeats: int) -> Iterator[Verdict]:
    case = CASES[name]
    data = generate(case.patients, case.variables, case.classes)
    (our_s, our_bytes), (peer_s, peer_bytes) = medians(repeats, partial(ours, case, *data), partial(peer, case, *data))
    yield faster(f"{case}; federated XGBoost", our_s, peer_s, case.target)
    if name == "distant":
        yield within("The same: bytes, both ways", our_bytes / 1e6, peer_bytes / 1e6, 0.3, "MB")
    if name == "large":
        rows = np.ascontiguousarray(data[0])
        ((pooled_s,),) = medians(repeats, lambda: (xgboost_peer.train(rows, data[1], 2, case.trees, CORES),))
        yield faster("The same; stock XGBoost on the pooled rows", our_s, pooled_s, 1)


def scaling(repeats: int) -> Iterator[Verdict]:
    cases = Case(5, 40_000, 30), Case(5, 400_000, 30), Case(20, 40_000, 30)
    trials = [partial(ours, case, *generate(case.patients, case.variables)) for case in cases]
    (base, _), (more_patients, _), (more_hospitals, _) = medians(repeats, *trials)
    yield within("400,000 patients; 40,000", more_patients, base, 10)
    yield within("20 hospitals; 5", more_hospitals, base, 5)
