"""model=none: who the patients are, how far the hospitals differ, and when the events come."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from common.analysis.evaluation.following import LifeTable, life_tables
from common.analysis.evaluation.subgroups import safe_subgroups
from common.analysis.federation import Federation
from common.analysis.overview import Overview, OwnPatients, exclusions, patients_by_hospital
from common.models.saved import SavedModel
from common.protocol.plan import Plan
from common.protocol.questions.preparation import Between, Slice
from common.protocol.questions.survival import Followed
from common.values import Array

_CELLS_A_SERIES = 4


@dataclass(frozen=True)
class Studied:
    """What every run learns of its patients. Exact, and so not yet fit to publish."""

    plan: Plan
    overview: Overview
    own_patients: dict[str, OwnPatients]
    exclusions: Array | None

    def saved_model(self) -> SavedModel | None:
        return None


class Heterogeneity(NamedTuple):
    """Each is by the series of `Between`."""

    squares: Array
    hospitals: Array
    patients: Array


@dataclass(frozen=True)
class Description(Studied):
    heterogeneity: Heterogeneity
    life_tables: dict[str | None, LifeTable]
    """For a time to an event: of everyone, and of each subgroup that is safe."""


def _heterogeneity(federation: Federation, overview: Overview) -> Heterogeneity:
    """Not of a share that few patients have or lack, which would show whether they are at one hospital."""
    study, spread, classes = federation.study, overview.spread, overview.census["train"]
    total, least = classes.sum(), _CELLS_A_SERIES * federation.settings.min_cell
    counts = np.append(total - spread.present[list(study.first_columns)], classes)
    means, patients = np.append(spread.mean, counts / total), np.append(spread.present, np.full(len(counts), total))
    variances = np.append(spread.deviation**2, counts * (total - counts) / total**2)
    is_share = np.array([*(not column.numeric for column in study.columns), *[True] * len(counts)])
    variances *= np.where(is_share, np.rint(np.minimum(means, 1 - means) * patients), patients) >= least
    variances[list(overview.omitted)] = 0
    if overview.outcome:
        own = overview.outcome.spread
        means, variances, patients = (
            np.append(means, own.mean),
            np.append(variances, own.deviation**2),
            np.append(patients, total),
        )
    return Heterogeneity(*federation.total(Between(means=means, variances=variances)), patients)


def describe(federation: Federation, overview: Overview) -> Description:
    heterogeneity, tables = _heterogeneity(federation, overview), {}
    if overview.grid:
        names = [None, *safe_subgroups(federation, "train", overview.census["train"])]
        groups = [Followed(of=Slice(predictor="", part="train", subgroup=name)) for name in names]
        tables = dict(zip(names, life_tables(federation, overview.grid, groups), strict=True))
    own = patients_by_hospital(federation, overview)
    return Description(federation.plan, overview, own, exclusions(federation), heterogeneity, tables)
