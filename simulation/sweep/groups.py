"""Jobs that differ only by their seed, and the statistics over them."""

import statistics
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scipy import stats

from common.parts import PARTS, Part
from server.results import Performance, Results
from simulation.sweep.jobs import Record, key_of

CENTRALISED = "centralised"
_FEWEST_TO_BLEND = 3


class Finished(NamedTuple):
    results: Results
    exact: dict[str, dict[Part, Performance]]

    def published(self, predictor: str) -> dict[Part, Performance]:
        results = self.results
        return results.metrics if predictor == results.model else results.comparisons[predictor].metrics


def _any_hides(runs: Iterable[Performance], measure: str) -> bool:
    return any(getattr(one, measure) is None and one.hides(measure) for one in runs)


@dataclass(frozen=True)
class Arm:
    """One predictor, over the jobs of one setting."""

    label: str
    predictor: str
    jobs: Sequence[Finished]

    def runs(self, part: Part, measure: str) -> list[Performance]:
        """Unhidden only where a mean blends runs that differ: otherwise it would be one run's hidden value."""
        exact = [job.exact[self.predictor][part] for job in self.jobs]
        known = [value for one in exact if (value := getattr(one, measure)) is not None]
        if len(known) >= _FEWEST_TO_BLEND and len(set(known)) > 1:
            return exact
        return [job.published(self.predictor)[part] for job in self.jobs]

    def values(self, part: Part, measure: str) -> list[float | None]:
        return [getattr(one, measure) for one in self.runs(part, measure)]

    def any_job_hides(self, part: Part, measure: str) -> bool:
        return _any_hides((job.published(self.predictor)[part] for job in self.jobs), measure)

    def spread(self, part: Part, measure: str) -> MeanAndSd:
        runs = self.runs(part, measure)
        known = [value for one in runs if (value := getattr(one, measure)) is not None]
        hidden = _any_hides(runs, measure)
        if hidden or not known:
            return MeanAndSd(0, None, None, hidden)
        return MeanAndSd(
            len(known), statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None, False
        )


class MeanAndSd(NamedTuple):
    jobs: int
    mean: float | None
    sd: float | None
    hidden: bool


class Contrast(NamedTuple):
    """The main model less centralised training, with two-tailed t-tests."""

    difference: float
    paired_p: float | None
    welch_p: float | None


@dataclass(frozen=True)
class Group:
    label: str
    jobs: Sequence[Finished]

    @property
    def main(self) -> Arm:
        return Arm(self.label, self.jobs[0].results.model, self.jobs)

    def others(self) -> dict[str, Arm]:
        """The predictors that every job of the group has."""
        shared = [name for name in self.jobs[0].results.comparisons if all(name in job.exact for job in self.jobs)]
        return {name: Arm(f"{self.label}: {name}", name, self.jobs) for name in shared}

    def best(self) -> Finished:
        """By the validation AUC, C or R2, never by the test patients. With no validation patients, the first."""
        lead = self.jobs[0].results.study.fitted.headline[0]
        return max(self.jobs, key=lambda job: getattr(job.exact[job.results.model]["validation"], lead) or 0)

    def contrast(self, part: Part, measure: str) -> Contrast | None:
        if not (baseline := self.others().get(CENTRALISED)):
            return None
        both = zip(self.main.values(part, measure), baseline.values(part, measure), strict=True)
        pairs = [(ours, theirs) for ours, theirs in both if ours is not None and theirs is not None]
        if not pairs or self.main.spread(part, measure).hidden or baseline.spread(part, measure).hidden:
            return None
        if len(pairs) < _FEWEST_TO_BLEND and any(arm.any_job_hides(part, measure) for arm in (self.main, baseline)):
            return None
        ours, theirs = zip(*pairs, strict=True)
        differences = [one - other for one, other in pairs]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # scipy warns of a sample that hardly varies.
            paired = stats.ttest_rel(ours, theirs).pvalue if _varies(differences) else None
            welch = stats.ttest_ind(ours, theirs, equal_var=False).pvalue if _varies(ours) or _varies(theirs) else None
        return Contrast(statistics.fmean(differences), *(None if p is None else float(p) for p in (paired, welch)))


def _varies(values: Sequence[float]) -> bool:
    return max(values) - min(values) > 1e-12


def groups_of(records: Sequence[Record]) -> list[Group]:
    """Each is named by the overrides that not every job has, less the seed."""
    common = set.intersection(*(set(record.overrides) for record in records))
    settings: dict[tuple[str, ...], list[Finished]] = {}
    for record in records:
        if record.results and record.exact:
            own = tuple(one for one in record.overrides if one not in common and key_of(one) != "seed")
            settings.setdefault(own, []).append(Finished(record.results, record.exact))
    return [Group(" ".join(own) or jobs[0].results.model, jobs) for own, jobs in settings.items()]


def headline_of(groups: Sequence[Group]) -> list[str]:
    """A sweep may cover several studies, with several kinds of outcome."""
    return list(dict.fromkeys(name for group in groups for name in group.jobs[0].results.study.fitted.headline))


def arms_of(groups: Sequence[Group]) -> list[Arm]:
    """Every group's main model, then centralised training: once, if it came out the same in every group."""
    baselines = [arm for group in groups if (arm := group.others().get(CENTRALISED))]
    measured = [
        [value and round(value, 9) for part in PARTS for key in headline_of(groups) for value in arm.values(part, key)]
        for arm in baselines
    ]
    if len(baselines) == len(groups) and all(one == measured[0] for one in measured):
        baselines = [Arm(CENTRALISED, CENTRALISED, baselines[0].jobs)]
    return [*(group.main for group in groups), *baselines]
