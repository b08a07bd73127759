"""How long an export takes to become features, beside `pandas.read_csv` on the same file.

    python -m benchmarks.reading [--icu FOLDER] [--patients N]

Each measurement runs in a fresh process, with its imports done before the clock starts.
"""

import argparse
import gzip
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from client.data.load import load_example
from common.study import Study, load_study


@dataclass(frozen=True)
class BestRun:
    """The best of several runs, and the most memory that the process held."""

    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.peak_mb:,.0f} MB"


@dataclass(frozen=True)
class ReadingTimes:
    name: str
    ours: BestRun
    pandas: BestRun

    def __str__(self) -> str:
        ratio = self.ours.seconds / self.pandas.seconds
        return f"{self.name}: {self.ours}; pandas.read_csv {self.pandas}; {ratio:.2f} times as long"


def wide_table(patients: int = 1_000_000, variables: int = 50, runs: int = 3) -> ReadingTimes:
    """A synthetic patient table with ids: numbers, flags and categories, with a twentieth of the cells blank."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "patients.csv"
        study = apart(_write_wide_table, path, patients, variables)
        return _compare(f"{patients:,} patients x {variables}", study, path, path, runs)


def icu_measurements(folder: Path, copies: int = 1, runs: int = 3) -> ReadingTimes:
    """The `icu` study from its files, repeated under new ids if there is more than one copy."""
    with tempfile.TemporaryDirectory() as scratch:
        data = folder if copies == 1 else apart(_write_copies, folder, Path(scratch), copies)
        return _compare(f"icu x {copies}", load_study("icu"), data, data / "measurements.csv.gz", runs)


def _compare(name: str, study: Study, data: Path, file: Path, runs: int) -> ReadingTimes:
    return ReadingTimes(name, *best_runs((load_example, study, data), (pd.read_csv, file), runs=runs))


def best_runs(*calls: tuple[Any, ...], runs: int = 3) -> list[BestRun]:
    """Each call is a function and its arguments. They take turns."""
    turns = [[apart(_timed, *call) for call in calls] for _ in range(runs)]
    return [min(timings, key=lambda timing: timing.seconds) for timings in zip(*turns, strict=True)]


def apart[T](function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _timed(function: Callable[..., object], *arguments: Any) -> BestRun:
    start, cpu_start = time.perf_counter(), time.process_time()
    function(*arguments)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return BestRun(seconds, cpu_seconds, peak / 1e6)


def _write_wide_table(path: Path, patients: int, variables: int) -> Study:
    random, levels = np.random.default_rng(0), ["low", "middle", "high"]
    columns = {"id": pa.array(np.arange(patients) + 10_000_000), "died": pa.array(random.integers(0, 2, patients))}
    declared: dict[str, dict[str, Any]] = {}
    for index in range(variables):
        name, blank = f"x{index}", random.random(patients) < 0.05
        if index % 10 == 0:
            declared[name] = {"type": "category", "levels": levels}
            columns[name] = pa.array(levels).take(pa.array(random.integers(0, 3, patients), mask=blank))
        elif index % 10 < 4:
            declared[name] = {"type": "flag"}
            columns[name] = pa.array(random.integers(0, 2, patients), mask=blank)
        else:
            declared[name] = {"type": "number", "range": [0, 200]}
            columns[name] = pa.array(random.normal(100, 25, patients).round(index % 4), mask=blank)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    outcome = {"column": "died", "classes": [0, 1]}
    return Study.model_validate({"name": "wide", "id": "id", "outcome": outcome, "variables": declared})


def _write_copies(source: Path, target: Path, copies: int) -> Path:
    for name in ("patients.csv", "measurements.csv.gz"):
        zipped = name.endswith(".gz")
        content = (source / name).read_bytes()
        header, *lines = (gzip.decompress(content) if zipped else content).splitlines(keepends=True)
        content = header + b"".join((b"%d" % copy).join([b"", *lines]) for copy in range(1, copies + 1))
        (target / name).write_bytes(gzip.compress(content, 6) if zipped else content)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--icu", type=Path, help="the folder of the icu data set")
    parser.add_argument("--patients", type=int, default=1_000_000)
    options = parser.parse_args()
    print(wide_table(options.patients))
    for copies in (1, 10) if options.icu else ():
        print(icu_measurements(options.icu, copies))


if __name__ == "__main__":
    main()
