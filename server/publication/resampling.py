"""The bootstrap's results, and an update's."""

import numpy as np

from common.analysis.analyse import Analysis
from common.analysis.intervals import around
from common.models.log_odds import risk_of
from common.models.numbers import Scaling
from common.values import Array
from server.results import Cost, Performance
from server.results.regression import Band, Bootstrap, Optimism, Updating


def _optimism(apparent: float | None, values: Array) -> Optimism | None:
    gaps = values[:, 0] - values[:, 1]
    if apparent is None or 2 * len(gaps := gaps[np.isfinite(gaps)]) < len(values):
        return None
    error = gaps.std(ddof=1) / np.sqrt(len(gaps))
    return Optimism(
        apparent=apparent, optimism=gaps.mean(), corrected=apparent - gaps.mean(), error=error, samples=len(gaps)
    )


def _instability(bands: Array, standard: Scaling | None) -> Band:
    shown = standard.centre + standard.unit * bands.T if standard else risk_of(bands.T)
    risks, low, high = ([float(f"{risk:.{5 if standard else 3}g}") for risk in some] for some in shown)
    return Band(x=risks, y=risks, low=low, high=high)


def bootstrap_results(analysis: Analysis, apparent: Performance, cost: Cost) -> Bootstrap | None:
    if (found := analysis.bootstrapped) is None:
        return None
    kind, errors = analysis.plan.study.kind, analysis.assessment.main["train"].errors
    standard, names = errors.scaling if errors else None, analysis.assessment.main["train"].kind.modelled_names
    measures = {
        name: _optimism(getattr(apparent, name), found.measures[name])
        for name in kind.measures
        if name in found.measures
    }
    return Bootstrap(
        samples=analysis.plan.settings.bootstrap,
        measures={name: one for name, one in measures.items() if one},
        instability=dict(zip(names, (_instability(one, standard) for one in found.bands), strict=True)),
        mean_error=dict(zip(names, (found.errors * (standard.unit if standard else 1)).tolist(), strict=True)),
        seconds=cost.seconds,
        round_trips=cost.traffic.round_trips,
    )


def updating(analysis: Analysis) -> Updating | None:
    if (method := analysis.plan.settings.update) is None or analysis.plan.saved is None:
        return None
    intercepts, slope = analysis.development.recalibration or ([], None)
    pairs = zip(analysis.plan.study.classes[-len(intercepts) :], intercepts, strict=False)
    return Updating(
        of=analysis.plan.saved.label,
        method=method,
        intercepts={name: (one.value, around(*one)) for name, one in pairs},
        slope=slope and (slope.value, around(*slope)),
    )
