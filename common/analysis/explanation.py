"""Pooled SHAP importance, and how far the hospitals' own rankings agree (Nan et al., 4.2.2)."""

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.models.columns import by_importance, columns_of
from common.models.predictors import Model
from common.parts import Part
from common.protocol.questions.evaluation import Importance, ImportanceSums
from common.study import Study
from common.values import Array
from server import results

_EXPLAINED = "explained"
_TOP = 10


class Ranking(NamedTuple):
    by_feature: dict[int, Array]
    """Mean absolute SHAP [margins] of each feature that the model uses, the largest first."""
    patients: int


def _ranking(study: Study, model: Model, sums: ImportanceSums) -> Ranking:
    every, means = columns_of(study.features), sums.absolute / max(int(sums.patients), 1)
    order = by_importance((every[place] for place in model.columns), means)
    return Ranking({feature: means[feature] for feature in order}, int(sums.patients))


def _question(part: Part, share: float, *, keep: bool) -> Importance:
    return Importance(predictor=_EXPLAINED, part=part, sample=min(share, 1), keep=keep)


def pooled_importance(federation: Federation, model: Model, part: Part, share: float, *, keep: bool) -> Ranking:
    federation.share(_EXPLAINED, model)
    return _ranking(federation.plan.study, model, federation.total(_question(part, share, keep=keep)))


def _ranks(values: Array) -> Array:
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return np.asarray(np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def agreement(pairs: list[tuple[Ranking, Ranking]], top: int) -> results.Agreement:
    """The means, over the pairs, of Spearman's correlation and of the share of the top features in common."""
    correlations, overlaps = [], []
    for pair in pairs:
        ranks = [_ranks(np.array([one.by_feature[key].sum() for key in sorted(one.by_feature)])) for one in pair]
        if all(np.ptp(some) for some in ranks):
            correlations.append(np.corrcoef(ranks)[0, 1])
        overlaps.append(len(set.intersection(*(set(list(one.by_feature)[:top]) for one in pair))) / top)
    return results.Agreement(correlation=np.mean(correlations) if correlations else None, overlap=np.mean(overlaps))


def explain(
    federation: Federation, model: Model, part: Part, patients: int, withheld: Collection[str]
) -> results.Explanation | None:
    plan = federation.plan
    share = plan.settings.explain.patients / patients
    pooled = pooled_importance(federation, model, part, share, keep=True)
    if pooled.patients < plan.settings.min_cell or all(
        plan.study.features[key].name in withheld for key in pooled.by_feature
    ):
        return None

    def named(ranking: Ranking) -> dict[str, tuple[float, ...]]:
        return {plan.study.features[key].name: tuple(means) for key, means in ranking.by_feature.items()}

    own: dict[str, Ranking] = {}
    if plan.own_results and len(federation.hospitals) > 1:
        answers = federation.each(_question(part, share, keep=False)).items()
        own = {
            name: _ranking(plan.study, model, sums) for name, sums in answers if sums.patients >= plan.settings.min_cell
        }
    top = min(_TOP, max(len(pooled.by_feature) // 2, 1))
    return results.Explanation(
        part=part,
        sampled=share < 1,
        patients=pooled.patients if share > 1 or patients - pooled.patients >= plan.settings.min_cell else patients,
        classes=plan.study.classes[-len(next(iter(pooled.by_feature.values()))) :],
        importance={name: means for name, means in named(pooled).items() if name not in withheld},
        top=top,
        by_hospital={name: tuple(named(ranking)) for name, ranking in own.items()},
        with_pooled={name: agreement([(ranking, pooled)], top) for name, ranking in own.items()},
        between_hospitals=agreement(list(combinations(list(own.values())[:50], 2)), top) if len(own) > 1 else None,
    )
