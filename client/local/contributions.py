"""SHAP values, computed where the patients are. Only the masked sum of their sizes leaves (Nan et al., 3.3)."""

import warnings
from typing import NamedTuple

import numpy as np
import shap

from client.answers import scoring
from client.cohort import Cohort, draw
from common.files import write_csv
from common.models.columns import by_importance, columns_of
from common.models.predictors import LinearModel, Model, NetworkModel, margin_count
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.evaluation import Importance, ImportanceSums
from common.study import Study
from common.values import Array, Value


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
        deep = shap.DeepExplainer(scoring.network_of(model, study).module.double(), background)
        with warnings.catch_warnings():
            # Layers that it does not know are treated as linear, and reshaping is.
            warnings.filterwarnings("ignore", "unrecognized nn.Module: (Unflatten|Flatten)")
            values = np.asarray(deep.shap_values(torch.from_numpy(np.ascontiguousarray(table))))
        return values if model.linear is None else values.reshape(*table.shape, -1) + _linear(model.linear, table)
    from xgboost import Booster, config_context

    # On a busy machine, starting threads for a small table takes far longer than the work.
    with config_context(nthread=1):
        booster = Booster(model_file=bytearray(model.forest.to_xgboost().encode()))
    booster.set_param({"nthread": 0 if len(table) > 2000 else 1})
    trees = shap.TreeExplainer(booster, feature_perturbation="tree_path_dependent")
    return np.asarray(trees.shap_values(table, check_additivity=False))


def contributions(model: Model, study: Study, values: Array, rows: Array) -> Contributions:
    margins, every = margin_count(len(study.classes)), columns_of(study.features)
    folded = np.zeros((len(rows), len(study.features), margins))
    if not len(rows):
        return Contributions(folded, np.zeros(margins))
    by_column = _by_column(model, study, scoring.inputs(model, study, values, rows)).reshape(len(rows), -1, margins)
    for place, column in enumerate(model.columns):
        folded[:, every[column].feature] += by_column[:, place]
    return Contributions(folded, scoring.margins(model, study, values, rows[:1])[0] - folded[0].sum(axis=0))


def importance(cohort: Cohort, question: Importance) -> ImportanceSums:
    model, study, patients = cohort.shared(question.predictor, Value), cohort.study, cohort.patients
    if not isinstance(model, Model):
        raise Refusal(Reason.OUT_OF_SCOPE)
    rows = cohort.rows(question.part)
    rows = rows[draw(patients.keys[rows], "explain", cohort.settings.seed) < question.sample]
    key = (Contributions, question.predictor, question.part, question.sample)
    explained = cohort.cached(key, lambda: contributions(model, study, patients.values, rows))
    absolute = np.abs(explained.values).sum(axis=0)
    if question.keep and len(rows):
        classes = study.classes[-absolute.shape[1] :]
        ranking = by_importance(cohort.select(model.columns), absolute / len(rows))
        lines = [(study.features[feature].name, *(absolute[feature] / len(rows)).tolist()) for feature in ranking]
        write_csv(cohort.folder / "ranking.csv", ("feature", *(f"mean_abs_shap_{name}" for name in classes)), lines)
        if cohort.site.draws_figures:
            from client.local.figures import draw_explanations

            draw_explanations(cohort.folder, study, patients.take(rows), explained, ranking)
    return ImportanceSums(absolute, np.array(len(rows)))
