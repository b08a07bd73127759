"""python -m simulation -m: Hydra expands and launches the jobs, and this gathers what they leave."""

import os
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra.core.hydra_config import HydraConfig

from common.errors import ConsiliumError
from common.files import write_atomically
from server.commands.command_line import compose, launch
from simulation.sweep.jobs import Record, failures, fresh, key_of, run_job

_DIED = "Its worker process ended early. Is memory short? hydra.launcher.n_jobs=1 needs the least."


def _with_sweep_defaults(values: dict[str, Any], typed: set[str]) -> dict[str, Any]:
    if values["model"]["name"] == "none":
        raise ConsiliumError("A sweep compares models, and model=none has none. Run it without -m.")
    if values["runtime"] is None and not values["rtt_ms"]:
        values["runtime"] = "inline"
    if "baselines" not in typed and not values["saved_model"]:
        values["baselines"] = ["centralised"]
    if not typed & {"explain", "explain.patients"}:
        values["explain"] = {"patients": 0}
    return values


def _run_jobs(out: Path) -> tuple[list[Record], bool]:
    """Also whether every job got its turn. Records hide nothing, so they pass through a private, passing folder."""
    parent, complete = os.getpid(), True
    with TemporaryDirectory(prefix="consilium-") as scratch:

        def job(given: dict[str, Any]) -> None:
            hydra = HydraConfig.get()
            number, overrides = int(hydra.job.num), [one for one in hydra.overrides.task if key_of(one) != "out"]
            path = Path(scratch, f"{number}.json")
            write_atomically(path, Record(number=number, overrides=tuple(overrides), error=_DIED).model_dump_json())
            values = _with_sweep_defaults(given, set(map(key_of, overrides))) | {"out": out / str(number)}
            write_atomically(path, run_job(number, overrides, values, parent, report=True).model_dump_json())

        # Hydra's own files go there too. Its parser wants every override in one run of arguments.
        place = next((place for place, one in enumerate(sys.argv) if "=" in one and one[0] != "-"), len(sys.argv))
        sys.argv.insert(place, f"hydra.sweep.dir={scratch}")
        try:
            launch("simulation", job)
        except BrokenExecutor:
            complete = False
        records = [Record.model_validate_json(path.read_bytes()) for path in Path(scratch).glob("[0-9]*.json")]
    return sorted(records, key=lambda record: record.number), complete


def sweep() -> None:
    out = Path(str(compose("simulation", [one for one in sys.argv[1:] if key_of(one) == "out"])["out"]))
    with fresh(out):
        records, complete = _run_jobs(out.absolute())
        if any(record.results for record in records):
            from simulation.sweep.groups import groups_of
            from simulation.sweep.summary import write_summary
            from simulation.sweep.terminal import print_summary

            groups = groups_of(records)
            write_summary(records, groups, out)
            print_summary(groups, out)
    if (failed := failures(records)) or not complete:
        rest = [] if complete else ["A worker process died, so any job that had not begun was not run."]
        raise ConsiliumError("\n".join([f"{len(failed)} of {len(records)} jobs failed.", *failed, *rest]))
