"""SHAP values: how far each feature moves each patient's margins."""

import math
import warnings
from itertools import combinations
from typing import NamedTuple

import numpy as np

from common.models.predictors import LinearModel, Model, NetworkModel, TreeModel
from common.study import Study
from common.values import Array


class Contributions(NamedTuple):
    """`base` plus the sum of `values` over the features is the model's margin."""

    values: Array
    """[rows, study's features, margins], with one-hot columns folded back into their feature"""
    base: Array
    """[margins]"""
    scale: str = "log-odds"


def _linear(model: LinearModel, study: Study, values: Array, rows: Array) -> Array:
    """Exact Shapley values against the patient whose every variable is the pooled mean. A product is shared out."""
    design, folded = model.design, np.zeros((len(rows), len(study.features), len(model.weights)))
    of_factor = design.factor_values(values, rows)
    for term, weights in zip(design.terms, model.weights.T[1:], strict=True):
        usual = [term.centre if factor.fill is None else factor.fill for factor in term.factors]
        gaps = [np.nan_to_num(of_factor(factor) - base) for factor, base in zip(term.factors, usual, strict=True)]
        for size in range(1, len(gaps) + 1):
            for some in combinations(range(len(gaps)), size):
                joint = math.prod(gaps[place] if place in some else usual[place] for place in range(len(gaps)))
                for place in some:
                    folded[:, term.factors[place].feature] += np.outer(joint, weights / term.scale / size)
    return folded


def _by_column(model: NetworkModel | TreeModel, study: Study, table: Array) -> Array:
    """Trees weigh branches by their covers. A network's background is the pooled mean, which is 0 once scaled."""
    import shap

    if isinstance(model, NetworkModel):
        import torch

        background = torch.zeros(1, table.shape[1], dtype=torch.float64)
        deep = shap.DeepExplainer(model.network(study.kind).module.double(), background)
        with warnings.catch_warnings():
            # Layers that it does not know are treated as linear, and reshaping is.
            warnings.filterwarnings("ignore", "unrecognized nn.Module: (Unflatten|Flatten)")
            values = np.asarray(deep.shap_values(torch.from_numpy(np.ascontiguousarray(table))))
        return (
            values if model.linear is None else values.reshape(*table.shape, -1) + table[..., None] * model.linear.T[1:]
        )
    from xgboost import Booster, config_context

    # On a busy machine, starting threads for a small table takes far longer than the work.
    with config_context(nthread=1):
        booster = Booster(model_file=bytearray(model.forest.to_xgboost(study.kind).encode()))
    booster.set_param({"nthread": 0 if len(table) > 2000 else 1})
    trees = shap.TreeExplainer(booster, feature_perturbation="tree_path_dependent")
    return np.asarray(trees.shap_values(table.astype(np.float32), check_additivity=False))


def contributions(model: Model, study: Study, values: Array, rows: Array) -> Contributions:
    kind = model.kind_for(study)
    margins = kind.margins
    folded = np.zeros((len(rows), len(study.features), margins))
    if not len(rows):
        return Contributions(folded, np.zeros(margins))
    if isinstance(model, LinearModel):
        folded = _linear(model, study, values, rows)
    else:
        by_column = _by_column(model, study, model.design.matrix(values, rows)).reshape(len(rows), -1, margins)
        for place, term in enumerate(model.design.terms):
            folded[:, term.feature] += by_column[:, place]
    return Contributions(folded, model.margins(study.kind, values, rows[:1])[0] - folded[0].sum(axis=0), kind.scale)
