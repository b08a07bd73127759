"""What both papers' pages need: the command line, the patients, runs over seeds, and the page's frame."""

import os
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from common.errors import ConsiliumError
from server.commands.command_line import compose
from server.commands.configuration import validated
from server.commands.terminal import plain_console
from server.report.methods import versions
from server.report.page import Block, Caution, Page, Section
from server.results import Results
from simulation.simulate import SimulationConfig, load_pooled
from simulation.sweep.groups import Group, groups_of
from simulation.sweep.jobs import Record, failures, key_of, run_job

PAGE_FILE = "index.html"
_RUNS = 10
_SET_BY_THE_PAGE = ("min_cell", "compare", "baselines", "saved_model", "folds")


def _last_of_each(overrides: Sequence[str]) -> list[str]:
    return list({key_of(one): one for one in overrides}.values())


def _values(overrides: Sequence[str]) -> dict[str, Any]:
    return compose("simulation", _last_of_each(overrides))


class Experiments:
    def __init__(self, typed: Sequence[str], study: str, preset: Sequence[str], varied: Collection[str] = ()) -> None:
        """`varied` names the settings that the paper's experiments vary, and so cannot be typed."""
        self.keys = {key_of(one) for one in typed}
        if fixed := sorted(self.keys & {*_SET_BY_THE_PAGE, *varied}):
            raise ConsiliumError(f"The paper's experiments set {' and '.join(fixed)} themselves. Leave that out.")
        if "data" in self.keys and "study" not in self.keys:
            raise ConsiliumError("Say which study the data is for: study=NAME, or study=FILE (docs/study-file.md).")
        runs = next((one.partition("=")[2] for one in reversed(typed) if key_of(one) == "runs"), str(_RUNS))
        if not runs.isdecimal() or not int(runs):
            raise ConsiliumError(f"runs is a number of seeds, 1 or more, not {runs!r}.")
        self.defaults = [f"study={study}", *preset, "min_cell=1"]
        self.typed = [one for one in typed if key_of(one) != "runs"]
        # Which distribution a setting such as distribution.alpha belongs to is not known yet.
        general = [one for one in self.typed if not key_of(one).startswith("distribution.")]
        config = validated(SimulationConfig, _values([*self.defaults, *general]))
        self.settings = config.settings(test_hospitals=False)
        if self.settings.private:
            raise ConsiliumError("The page compares many models, which private_trees forbids. Use a sweep instead.")
        self.out, (self.study, _) = config.out, config.study_and_model()
        self.seeds = range(self.settings.seed, self.settings.seed + int(runs))
        self.patients = load_pooled(self.study, config.data, self.settings.split.column)
        self.hospitals = 0 if self.patients.sites is None else len(set(self.patients.sites))
        self.records: list[Record] = []

    def values(self, folder: Path, overrides: Sequence[str]) -> dict[str, Any]:
        return _values([*self.defaults, *self.typed, *overrides]) | {"out": folder.absolute()}

    def run(self, jobs: Sequence[Sequence[str]]) -> list[Record]:
        """In parallel, each in a numbered folder. A job that fails is kept in `records`, and the others go on."""
        quick = ("runtime=inline", "rtt_ms=0", "explain.patients=0")
        calls = [
            delayed(run_job)(
                number, own, self.values(self.out / "jobs" / str(number), [*quick, *own]), os.getpid(), report=False
            )
            for number, own in enumerate(jobs, start=len(self.records))
        ]
        try:
            records: list[Record] = Parallel(n_jobs=-1)(calls)
        except BrokenExecutor:
            raise ConsiliumError("A worker process died. Is memory short? LOKY_MAX_CPU_COUNT=1 needs least.") from None
        self.records += records
        return records

    def over_seeds(self, settings: Sequence[Sequence[str]]) -> list[Group]:
        records = self.run([[*own, f"seed={seed}"] for own in settings for seed in self.seeds])
        if not (groups := groups_of(records)):
            raise ConsiliumError(f"No job finished. {failures(records)[0]}")
        return groups

    def publish(self, paper: str, results: Results, opening: Sequence[Block], sections: Sequence[Section]) -> None:
        view = (
            "This page is a simulation's view, for whoever holds all the rows: it hides no small count (min_cell=1). "
            "Share it only as you would share the data. The paper's main cohort is private, so these are "
            "counterparts of its tables and figures on other patients, and not its numbers."
        )
        failed = failures(self.records)
        command = " ".join(
            one for one in _last_of_each(self.defaults + self.typed) if key_of(one) not in ("data", "out")
        )
        record = f"Settings: {command}. Study hash: {results.study.digest}. Versions: {versions(results)}."
        first = Section("About this page", [*opening, view, *map(Caution, [*results.warnings, *failed])])
        page = Page(f"{paper}, on {results.study.name}", results.study, [first, *sections, Section("Record", [record])])
        page.write(self.out / PAGE_FILE)
        plain_console().print(f"The page is {self.out / PAGE_FILE}", soft_wrap=True)
        if failed:
            raise ConsiliumError("\n".join([f"{len(failed)} of {len(self.records)} jobs failed.", *failed]))


def announce(step: str) -> None:
    print(step, file=sys.stderr)
