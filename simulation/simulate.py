"""One run of a whole network on this machine, through the same two apps as a real one."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from client.data.load import load_example
from client.data.patients import Patients
from common.analysis.development import train_candidates
from common.analysis.federation import Federation
from common.errors import ConsiliumError
from common.models.limits import check_run_size
from common.models.predictors import Model
from common.protocol.policy import Policy
from common.settings import Settings
from common.study import Study
from server.app import coordinate
from server.commands.command_line import compose
from server.commands.configuration import RunConfig, validated
from server.federation.exchange import Progress
from server.job import FinishedRun, Job, claimed
from server.run import open_run
from simulation import runtimes
from simulation.cohorts import COHORTS
from simulation.partition import Distribution, Partition, partition

_MOST_PROCESSES = 32


class SimulationConfig(RunConfig):
    """conf/simulation.yaml"""

    data: Path | None
    distribution: Distribution
    sites: PositiveInt | None
    test_sites: NonNegativeInt
    runtime: Literal["processes", "inline"] | None
    rtt_ms: NonNegativeFloat

    @classmethod
    def of(cls, overrides: Sequence[str]) -> SimulationConfig:
        """As if these arguments had been typed after `python -m simulation`."""
        return validated(cls, compose("simulation", overrides))


def load_pooled(study: Study, data: Path | None, split_column: str | None = None) -> Patients:
    if data is not None:
        return load_example(study, data, split_column=split_column)
    if not study.synthetic or study.name not in COHORTS:
        raise ConsiliumError(f"The study {study.name} comes with no patients. Give data=FILE (docs/data-sets.md).")
    with TemporaryDirectory() as folder:
        return load_example(study, COHORTS[study.name](Path(folder)), split_column=split_column)


def granted(settings: Settings) -> Policy:
    """The rows are in one place already, so simulated hospitals consent to all."""
    return Policy(
        min_sites=1, min_cell=settings.min_cell, own_results=True, tree_histograms=True, max_epsilon=sys.float_info.max
    )


def _centralised(job: Job, spread: Partition) -> Model:
    """The main model, trained by the same code at one hospital that holds every training hospital's patients."""
    parts = [patients for name, patients in spread.hospitals.items() if spread.roles[name] == "train"]
    arrays: dict[str, Any] = {
        name: np.concatenate([part.arrays()[name] for part in parts]) for name in parts[0].arrays()
    }
    # In the order of the keys, so that the baseline is the same however the patients were dealt.
    pooled = Patients(**arrays).take(np.argsort(arrays["keys"], kind="stable"))
    label, main = next(iter(job.settings.candidates.items()))
    settings = job.settings.model_copy(update={"candidates": {label: main}})
    alone = Partition({"pooled": pooled}, {"pooled": "train"}, "pooled")
    with TemporaryDirectory() as folder, runtimes.inline(alone, Path(folder), granted(settings)) as (grid, roster):
        exchange = open_run(grid, replace(job, settings=settings, roster=roster))
        return train_candidates(Federation(exchange)).fitted[label].model


def simulate(
    config: SimulationConfig,
    progress: Progress = lambda *_: None,
    *,
    patients: Patients | None = None,
    settings: Settings | None = None,
    report: bool = True,
) -> FinishedRun:
    """`patients` spares reading the data again, and `settings` replaces the configuration's."""
    study, saved = config.study_and_model()
    if config.data is not None and config.study is None and saved is None:
        raise ConsiliumError("Say which study the data is for: study=NAME, or study=FILE (docs/study-file.md).")
    settings = settings or config.settings(test_hospitals=config.test_sites > 0)
    check_run_size(study, settings)
    with claimed(config.out):
        progress("reading the data", 0, 0)
        patients = load_pooled(study, config.data, settings.split.column) if patients is None else patients
        spread = partition(patients, config.distribution, config.sites, config.test_sites, settings.seed)
        del patients
        if saved and not settings.update:
            spread = replace(spread, roles=dict.fromkeys(spread.roles, "test"))
        runtime = config.runtime or ("processes" if config.rtt_ms or len(spread.roles) <= _MOST_PROCESSES else "inline")
        if runtime == "inline" and config.rtt_ms:
            raise ConsiliumError("rtt_ms delays real links, so it needs runtime=processes.")
        if runtime == "processes" and len(spread.roles) > _MOST_PROCESSES:
            raise ConsiliumError(f"One machine runs at most {_MOST_PROCESSES} hospital processes. Use runtime=inline.")
        policy = granted(settings)
        network = (
            runtimes.inline(spread, config.out, policy)
            if runtime == "inline"
            else runtimes.processes(spread, config.out, policy, config.rtt_ms)
        )
        with network as (grid, roster):
            job = Job(
                study,
                settings,
                roster,
                config.out,
                config.wait_s,
                saved,
                {},
                spread.description,
                report,
                progress=progress,
            )
            if "centralised" in config.baselines:
                job = replace(job, baselines={"centralised": _centralised(job, spread)})
            return coordinate(grid, job)
