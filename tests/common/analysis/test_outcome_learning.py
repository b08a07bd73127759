"""Trees and FedAvg learn times and numbers as well as peers do on the pooled rows."""

import numpy as np
import pytest
import xgboost
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.hazard_regression import PHReg

from client.split import split_patients
from common.models.design import Design
from common.parts import TEST, TRAIN
from common.study import load_study
from simulation.simulate import load_pooled
from tests.support import harrell, run

TREES = {"max_depth": 3, "eta": 0.1, "min_child_weight": 1, "subsample": 1, "colsample_bytree": 1}
MODELS = {
    "xgboost": ["model.trees=100", "model.early_stopping=0", *(f"model.{key}={one}" for key, one in TREES.items())],
    "logistic": [],
    "mlp": [],
}


def judged_beside_a_peer(folder, study, data, model):
    """Our test measures, the test patients, and a pooled peer's predictions for them."""
    where = [f"study={study}", f"data={data}", "distribution=iid", "sites=5"]
    results, _ = run(folder, *where, f"model={model}", *MODELS[model])
    patients = load_pooled(definition := load_study(study), data)
    parts, is_number = split_patients(patients, 0, 0.1, 0.2), definition.outcome.type == "number"
    table = Design.unscaled(definition.columns).matrix(patients.values, np.arange(len(patients))).astype(float)
    train, test, y, is_event = parts == TRAIN, parts == TEST, patients.response[:, 0], patients.outcome == 1
    assert results.metrics["test"].n == test.sum()
    if model == "xgboost":
        rows = xgboost.DMatrix(table[train], (y if is_number else np.where(is_event, y + 1, -y - 1.5))[train])
        objective = "reg:squarederror" if is_number else "survival:cox"
        peer = xgboost.train(TREES | {"objective": objective, "nthread": 1}, rows, 100).inplace_predict(table[test])
    elif is_number:
        peer = LinearRegression().fit(table[train], y[train]).predict(table[test])
    else:
        # Some columns add up to others, and statsmodels needs them apart.
        table = make_pipeline(SimpleImputer(), StandardScaler(), PCA(0.9999)).fit(table[train]).transform(table)
        peer = table[test] @ PHReg(y[train] + 1, table[train], is_event[train]).fit(method="lbfgs", maxiter=200).params
    return results.metrics["test"], patients.take(test), peer


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("study", "data"), [("rotterdam", "survival"), ("stroke_survival", "stroke")])
def test_c_is_no_more_than_a_hundredth_below_the_peers(tmp_path, shared_data, study, data, model):
    found, patients, peer = judged_beside_a_peer(tmp_path, study, shared_data / data, model)
    theirs = harrell(patients.response[:, 0], patients.outcome == 1, peer)
    assert found.c_index > theirs - 0.01 and theirs > 0.65


@pytest.mark.parametrize("model", MODELS)
def test_the_error_in_length_of_stay_is_within_two_percent_of_the_peers(tmp_path, shared_data, model):
    found, patients, peer = judged_beside_a_peer(tmp_path, "azpro", shared_data / "survival", model)
    assert found.rmse == pytest.approx(root_mean_squared_error(patients.response[:, 0], peer), rel=0.02)
