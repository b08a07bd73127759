"""SHAP values: how far each feature moves each patient's margins."""

import warnings
from typing import NamedTuple

import numpy as np
import shap

from common.models.predictors import LinearModel, Model, NetworkModel
from common.study import Study
from common.values import Array


class Contributions(NamedTuple):
    """`base` plus the sum of `values` over the features is the model's margin."""

    values: Array
    """[rows, study's features, margins], with one-hot columns folded back into their feature"""
    base: Array
    """[margins]"""


def _linear(weights: Array, table: Array) -> Array:
    explainer = shap.LinearExplainer((weights[:, 1:], weights[:, 0]), np.zeros((1, table.shape[1])))
    return np.asarray(explainer.shap_values(table)).reshape(*table.shape, -1)


def _by_column(model: Model, study: Study, table: Array) -> Array:
    """Trees weigh branches by their covers. The others' background is the pooled mean, which is 0 once scaled."""
    if isinstance(model, LinearModel):
        return _linear(model.weights, table)
    if isinstance(model, NetworkModel):
        import torch

        background = torch.zeros(1, table.shape[1], dtype=torch.float64)
        deep = shap.DeepExplainer(model.network(study.kind).module.double(), background)
        with warnings.catch_warnings():
            # Layers that it does not know are treated as linear, and reshaping is.
            warnings.filterwarnings("ignore", "unrecognized nn.Module: (Unflatten|Flatten)")
            values = np.asarray(deep.shap_values(torch.from_numpy(np.ascontiguousarray(table))))
        return values if model.linear is None else values.reshape(*table.shape, -1) + _linear(model.linear, table)
    from xgboost import Booster, config_context

    # On a busy machine, starting threads for a small table takes far longer than the work.
    with config_context(nthread=1):
        booster = Booster(model_file=bytearray(model.forest.to_xgboost(study.kind).encode()))
    booster.set_param({"nthread": 0 if len(table) > 2000 else 1})
    trees = shap.TreeExplainer(booster, feature_perturbation="tree_path_dependent")
    return np.asarray(trees.shap_values(table.astype(np.float32), check_additivity=False))


def contributions(model: Model, study: Study, values: Array, rows: Array) -> Contributions:
    margins = study.kind.margins
    folded = np.zeros((len(rows), len(study.features), margins))
    if not len(rows):
        return Contributions(folded, np.zeros(margins))
    by_column = _by_column(model, study, model.design.matrix(values, rows)).reshape(len(rows), -1, margins)
    for place, term in enumerate(model.design.terms):
        folded[:, term.feature] += by_column[:, place]
    return Contributions(folded, model.margins(study.kind, values, rows[:1])[0] - folded[0].sum(axis=0))
