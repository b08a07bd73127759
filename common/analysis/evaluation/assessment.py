"""Judging a run's predictors on the same patients: overall, against each other, by subgroup and by hospital."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from common.analysis.evaluation import measurement
from common.analysis.evaluation.following import LifeTable, by_risk_group, follow, ranking
from common.analysis.evaluation.measurement import Difference, Measured
from common.analysis.evaluation.numbers import measure_numbers, measure_numbers_at_each
from common.analysis.evaluation.subgroups import safe_subgroups
from common.analysis.federation import Federation
from common.analysis.overview import Overview
from common.analysis.preparation import FEWEST_TO_TUNE_ON
from common.analysis.updating import BEFORE
from common.models.predictors import ClinicalScore, Model, Predictor
from common.parts import Part
from common.protocol.plan import Plan
from common.protocol.questions.preparation import Slice
from common.study.outcome_numbers import NumberOutcome

_PREFIX = "judged "  # Labels are users' text, and must not collide with the other shared names.


class Contender(NamedTuple):
    predictor: Predictor
    threshold: float | None
    """If it is not to be chosen here."""


@dataclass(frozen=True)
class Assessment:
    """By label, the main model first."""

    thresholds: dict[str, float | None]
    threshold_from: Part | None
    """Where the main model's was chosen, if it was."""
    measured: dict[str, dict[Part, Measured]]
    differences: dict[tuple[str, Part, int], Difference]
    """From the main model, by label, part and series."""
    judged_on: Part
    """The most held-out part. The rest is of the main model there."""
    subgroups: dict[str, Measured | None]
    """None for one that would give a small count away."""
    by_hospital: dict[str, Measured]
    horizons: dict[float, Measured] = field(default_factory=dict)
    life_tables: dict[str, LifeTable] = field(default_factory=dict)
    """For a time to an event: of everyone, and of each group by risk."""

    @property
    def main(self) -> dict[Part, Measured]:
        return next(iter(self.measured.values()))


def contenders_in(plan: Plan, models: Mapping[str, Model], before: Model | None = None) -> dict[str, Contender]:
    contenders = {
        label: Contender(model, plan.given_threshold) for label, model in {**models, **plan.baselines}.items()
    }
    if before and plan.saved:
        contenders[BEFORE] = Contender(before, plan.given_threshold or plan.saved.threshold)
    for name, score in plan.study.scores.items() if plan.study.kind.has_threshold else ():
        label = score.label if score.label not in contenders else f"{score.label} (score {name})"
        contenders[label] = Contender(ClinicalScore(name=name), score.high_risk_from)
    return contenders


def _slice(label: str, part: Part, subgroup: str | None = None) -> Slice:
    return Slice(predictor=_PREFIX + label, part=part, subgroup=subgroup)


def _chosen_thresholds(
    federation: Federation, labels: list[str], overview: Overview, grids: measurement.Grids
) -> dict[str, tuple[float, Part | None]]:
    """On validation patients, or on training patients where those are too few to give one. Never on test ones."""
    events = {part: counts[federation.study.kind.modelled[0]] for part, counts in overview.census.items()}
    usable: list[Part] = ["validation"] if events["validation"] >= FEWEST_TO_TUNE_ON else []
    usable += ["train"] if events.get("train") else []
    chosen: dict[str, tuple[float, Part | None]] = dict.fromkeys(labels, (0.5, None))
    for part in usable:
        slices = {label: _slice(label, part) for label in labels}
        tallied = measurement.tally(federation, {which: grids[which] for which in slices.values()})
        for label, which in slices.items():
            chosen[label] = tallied[which][0].threshold_for(federation.settings.sensitivity), part
        labels = [label for label in labels if chosen[label][0] == 0]
    return chosen


class _Judged(NamedTuple):
    measured: dict[Slice, Measured]
    differences: dict[tuple[Slice, int], Difference]
    by_hospital: dict[str, Measured]
    thresholds: dict[str, float | None]
    threshold_from: Part | None = None
    horizons: Mapping[float, Measured] = {}
    life_tables: Mapping[str, LifeTable] = {}


def _of_risks(
    federation: Federation, contenders: Mapping[str, Contender], overview: Overview, slices: Sequence[Slice]
) -> _Judged:
    study, parts, (main, *others) = federation.study, overview.parts_with_patients, contenders
    judged, horizons = _slice(main, parts[-1]), sorted(study.outcome.horizons)
    earlier = {horizon: judged.model_copy(update={"horizon": place}) for place, horizon in enumerate(horizons[:-1])}
    following = follow(federation, overview.grid, slices)
    grids = measurement.find_grids(federation, [*slices, *earlier.values()])
    in_points = {label for label, one in contenders.items() if isinstance(one.predictor, ClinicalScore)}
    unset = [label for label, one in contenders.items() if one.threshold is None and label not in in_points]
    chosen = _chosen_thresholds(federation, unset, overview, grids) if study.kind.has_threshold else {}
    thresholds = {label: chosen[label][0] if label in chosen else one.threshold for label, one in contenders.items()}
    by_name = {_PREFIX + label: value for label, value in thresholds.items()}
    measured = measurement.measure(federation, grids, by_name, {_PREFIX + label for label in in_points}, following)
    pairs = [(_slice(main, part), _slice(label, part)) for label in others for part in parts]
    differences, life_tables = measurement.compare(federation, measured, pairs), {}
    if following:
        by_risk = by_risk_group(federation, following, ranking(judged), grids[ranking(judged)][0])
        life_tables = {"everyone": following.of(judged), **by_risk}
    return _Judged(
        measured,
        differences,
        measurement.measure_each(federation, judged, measured[judged], following, grids),
        thresholds,
        chosen[main][1] if main in chosen else None,
        {horizon: measured[earlier.get(horizon, judged)] for horizon in horizons},
        life_tables,
    )


def _of_numbers(
    federation: Federation, contenders: Mapping[str, Contender], overview: Overview, slices: Sequence[Slice]
) -> _Judged:
    assert overview.outcome
    judged = _slice(next(iter(contenders)), overview.parts_with_patients[-1])
    with_intervals = {_PREFIX + label for label, one in contenders.items() if getattr(one.predictor, "interval", None)}
    measured, differences = measure_numbers(federation, slices, overview.outcome.scaling, with_intervals)
    by_hospital = measure_numbers_at_each(federation, judged, measured[judged])
    return _Judged(measured, differences, by_hospital, dict.fromkeys(contenders))


def assess(federation: Federation, contenders: Mapping[str, Contender], overview: Overview) -> Assessment:
    study, parts, main = federation.study, overview.parts_with_patients, next(iter(contenders))
    for label, contender in contenders.items():
        federation.share(_PREFIX + label, contender.predictor)
    subgroups = {
        name: _slice(main, parts[-1], name)
        for name in safe_subgroups(federation, parts[-1], overview.census[parts[-1]])
    }
    slices = [*(_slice(label, part) for label in contenders for part in parts), *subgroups.values()]
    found = (_of_numbers if isinstance(study.kind, NumberOutcome) else _of_risks)(
        federation, contenders, overview, slices
    )
    return Assessment(
        thresholds=found.thresholds,
        threshold_from=found.threshold_from,
        measured={label: {part: found.measured[_slice(label, part)] for part in parts} for label in contenders},
        differences={
            (which.predictor.removeprefix(_PREFIX), which.part, series): difference
            for (which, series), difference in found.differences.items()
        },
        judged_on=parts[-1],
        subgroups={name: found.measured[subgroups[name]] if name in subgroups else None for name in study.subgroups},
        by_hospital=found.by_hospital,
        horizons=dict(found.horizons),
        life_tables=dict(found.life_tables),
    )
