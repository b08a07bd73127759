"""What the benchmarks share: child processes, repeated trials, and a line of the table."""

import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Verdict(NamedTuple):
    work: str
    ours: str
    reference: str
    result: str
    target: str
    met: bool


def faster(work: str, ours: float, peer: float, target: float, unit: str = "s") -> Verdict:
    return Verdict(
        work,
        f"{ours:.2f} {unit}",
        f"{peer:.2f} {unit}",
        f"{peer / ours:.2f}x as fast",
        f"{target:g}x",
        peer >= target * ours,
    )


def within(work: str, ours: float, reference: float, most: float, unit: str = "s") -> Verdict:
    result = f"{ours / reference:.2f} of it"
    return Verdict(
        work, f"{ours:.2f} {unit}", f"{reference:.2f} {unit}", result, f"{most:g} at most", ours <= most * reference
    )


def under(work: str, ours: float, most: float, unit: str = "s") -> Verdict:
    return Verdict(work, f"{ours:.2f} {unit}", "", "", f"{most:g} {unit}", ours <= most)


def medians(repeats: int, *trials: Callable[[], tuple[float, ...]]) -> list[list[float]]:
    """The sides take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[trial() for trial in trials] for _ in range(repeats)]
    return [[statistics.median(values) for values in zip(*side, strict=True)] for side in zip(*rounds, strict=True)]


@contextmanager
def child(*arguments: object, environment: Mapping[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def reported_seconds(process: subprocess.Popen[str]) -> float:
    return float(process.communicate(timeout=900)[0].rpartition("seconds ")[2].split()[0])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for_port(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port}")
