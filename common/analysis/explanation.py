"""SHAP importance, pooled and by hospital (Nan et al., 4.2.2)."""

from typing import NamedTuple

from common.analysis.federation import Federation
from common.analysis.fitting import Fitted
from common.analysis.moments import Spread, level_spread
from common.analysis.overview import Overview
from common.models.predictors import Model
from common.parts import Part
from common.protocol.questions.evaluation import Importance, ImportanceSums
from common.values import Array

_EXPLAINED = "explained"
_FEWEST_CELLS = 10
"""Times `min_cell`, for a sample. A linear model's SHAP values, over a sample of one, are that patient's row."""


class Ranking(NamedTuple):
    by_feature: dict[int, Array]
    """Mean absolute SHAP [margins] of each feature that the model uses, the largest first."""
    patients: int


def _ranking(model: Model, sums: ImportanceSums) -> Ranking:
    means = sums.absolute / max(int(sums.patients), 1)
    order = model.design.by_importance(means)
    return Ranking({feature: means[feature] for feature in order}, int(sums.patients))


def _question(part: Part, share: float, *, keep: bool) -> Importance:
    return Importance(predictor=_EXPLAINED, part=part, sample=min(share, 1), keep=keep)


def pooled_importance(federation: Federation, model: Model, part: Part, share: float, *, keep: bool) -> Ranking:
    federation.share(_EXPLAINED, model)
    return _ranking(model, federation.total(_question(part, share, keep=keep)))


class Explained(NamedTuple):
    part: Part
    pooled: Ranking
    by_hospital: dict[str, Ranking]
    spread: Spread | None
    """Of the part, for a regression: a flag's importance, over its coefficient, is a function of its count."""
    sampled: bool


def explain(everyone: Federation, overview: Overview, fitted: Fitted) -> Explained:
    """On the least held-out patients that may be asked about."""
    part, settings = overview.parts_with_patients[0], everyone.settings
    holders = everyone if part == "test" else everyone.trainers
    spread = level_spread(holders, part) if fitted.estimates else None
    share = max(settings.explain.patients, _FEWEST_CELLS * settings.min_cell) / int(overview.census[part].sum())
    pooled = pooled_importance(holders, fitted.model, part, share, keep=True)
    own = holders.each(_question(part, share, keep=False)) if pooled.patients >= settings.min_cell else {}
    return Explained(
        part, pooled, {name: _ranking(fitted.model, sums) for name, sums in own.items()}, spread, share < 1
    )
