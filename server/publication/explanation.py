"""SHAP importance as it may be shown, and how far the hospitals' own rankings agree (Nan et al., 4.2.2)."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from common.analysis.analyse import Analysis
from common.analysis.explanation import Ranking
from common.values import Array
from server.publication.by_products import features_with_hidden_cells
from server.publication.population import features_with_small_cells
from server.results import Agreement, Explanation, Population

_TOP = 10


def _ranks(values: Array) -> Array:
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return np.asarray(np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def agreement(pairs: list[tuple[Ranking, Ranking]], top: int) -> Agreement:
    """The means, over the pairs, of Spearman's correlation and of the share of the top features in common."""
    correlations, overlaps = [], []
    for pair in pairs:
        ranks = [_ranks(np.array([one.by_feature[key].sum() for key in sorted(one.by_feature)])) for one in pair]
        if all(np.ptp(some) for some in ranks):
            correlations.append(np.corrcoef(ranks)[0, 1])
        overlaps.append(len(set.intersection(*(set(list(one.by_feature)[:top]) for one in pair))) / top)
    return Agreement(correlation=np.mean(correlations) if correlations else None, overlap=np.mean(overlaps))


def withheld_importance(analysis: Analysis, pooled: Population) -> set[str]:
    """Flags and categories whose importance in a regression would give away a small count."""
    study, explained = analysis.plan.study, analysis.explained
    if explained is None or explained.spread is None:
        return set()
    patients = int(analysis.overview.census[explained.part].sum())
    small = features_with_small_cells(study, explained.spread, patients, analysis.plan.settings.min_cell)
    return (features_with_hidden_cells(pooled) | small) & {one.name for one in study.features if one.kind != "number"}


def explanation(analysis: Analysis, withheld: Collection[str]) -> Explanation | None:
    study, settings = analysis.plan.study, analysis.plan.settings
    if analysis.explained is None:
        return None

    def named(ranking: Ranking) -> dict[str, tuple[float, ...]]:
        return {study.features[key].name: tuple(means) for key, means in ranking.by_feature.items()}

    part, pooled, by_hospital, _, sampled = analysis.explained
    importance = {name: means for name, means in named(pooled).items() if name not in withheld}
    if pooled.patients < settings.min_cell or not importance:
        return None
    own = {name: ranking for name, ranking in by_hospital.items() if ranking.patients >= settings.min_cell}
    patients, top = int(analysis.overview.census[part].sum()), min(_TOP, max(len(pooled.by_feature) // 2, 1))
    return Explanation(
        part=part,
        sampled=sampled,
        patients=pooled.patients if patients - pooled.patients >= settings.min_cell else patients,
        classes=study.kind.modelled_names,
        importance=importance,
        top=top,
        by_hospital={name: tuple(named(ranking)) for name, ranking in own.items()},
        with_pooled={name: agreement([(ranking, pooled)], top) for name, ranking in own.items()},
        between_hospitals=agreement(list(combinations(list(own.values())[:50], 2)), top) if len(own) > 1 else None,
    )
