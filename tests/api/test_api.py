"""`import consilium`, against the commands."""

import asyncio
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shap
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score

import consilium
from client.commands.predict import predict
from common.study import bundled_studies, load_study
from consilium.estimators import _for_one_table
from tests.network.deployment import Deployment, model_in
from tests.support import ROOT, model_and_rows, study_of, synthetic_table, write_study

QUICK = {"explain": {"patients": 0}}


def value_of(argument):
    return argument.partition("=")[2]


def test_the_manuals_example_gives_the_commands_results_and_leaves_no_trace(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    exec(example, names := {})
    assert len(example.splitlines()) < 15 and not list(tmp_path.iterdir())

    run = names["run"]
    names["frame"].to_csv("frame.csv", index=False)
    (tmp_path / "study.yaml").write_text(json.dumps(names["study"]))
    words = "study=study.yaml data=frame.csv model=glm compare=[xgboost] sites=5 runtime=inline out=command"
    subprocess.run(
        [sys.executable, "-m", "simulation", *words.split()], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    run.save("saved")
    assert model_in(tmp_path / "saved") == model_in(tmp_path / "command")
    pd.testing.assert_frame_equal(names["performance"], consilium.Run.read("command").table("performance"))
    assert (
        run.results.metrics["test"].auc > 0.7
        and "<svg" in run.figure(run.figures[0]).svg
        and "srcdoc" in run._repr_html_()
    )
    with pytest.raises(consilium.ConsiliumError, match="already holds a finished run"):
        run.save("command")


def test_importing_it_loads_nothing_heavy():
    code = "import sys, consilium; print(*{'numpy', 'pandas', 'flwr', 'hydra', 'pydantic'} & set(sys.modules))"
    assert not subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True).stdout.strip()


def test_a_frames_types_and_index_mean_what_they_would_in_a_file():
    variables = {
        "n": {"type": "number"},
        "mixed": {"type": "number"},
        "flag": {"type": "flag"},
        "age": {"type": "number"},
    }
    variables |= {"grade": {"type": "category", "levels": [1, 2, 3]}}
    example = {"admitted": "on", "missing": ["?"], "columns": {"age": {"name": "born", "before_admission": "years"}}}
    study = {
        "name": "t",
        "id": "id",
        "outcome": {"column": "y", "classes": np.arange(2)},
        "variables": variables,
        "example": example,
    }
    columns = {
        "n": pd.array([1, None, 3], "Int64"),
        "mixed": [np.float64(1.5), "?", pd.NA],
        "flag": pd.array([True, False, None], "boolean"),
        "born": pd.to_datetime(["1950-06-02", None, "1950-06-01"]),
        "on": pd.Timestamp("2020-06-01 10:00"),
        "grade": pd.Categorical([3, None, 1], [3, 2, 1]),
        "y": [True, False, True],
    }
    found = consilium.check(pd.DataFrame(columns, pd.Index(["007", "7", "8"], name="id")), study)
    assert found.index.tolist() == ["007", "7", "8"] and found["grade"].tolist()[::2] == ["3", "1"]
    expected = [[1, 1.5, 1, 69], [np.nan, np.nan, 0, np.nan], [3, np.nan, np.nan, 70]]
    assert found.drop(columns="grade").to_numpy() == pytest.approx(np.array(expected), nan_ok=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modle": "glm"}, "Did you mean 'model'"),
        ({"model": "glm,xgboost ${x}"}, "There is no model"),
        ({"study": {"name": "t"}}, "The study.*outcome"),
        ({"data": pd.DataFrame({"a": [1]})}, "Say which study"),
        ({"data": pd.DataFrame({"a": [1]}), "study": "heart"}, "the DataFrame: no column 'age'"),
    ],
)
def test_a_fault_is_an_exception_with_the_commands_message(settings, message):
    with pytest.raises(consilium.ConsiliumError, match=f"(?s){message}"):
        consilium.simulate(**settings)


@pytest.mark.parametrize("kind", ["classes", "three", "survival", "competing", "number"])
@pytest.mark.parametrize("model", ["regression", "xgboost", "mlp"])
def test_the_estimator_gives_the_numbers_of_predict(tmp_path, kind, model):
    table = synthetic_table(600, 3 if kind == "three" else 2)
    study, data = write_study(tmp_path, table) if kind in ("classes", "three") else study_of(tmp_path, kind, table)
    name = "cox" if kind in ("survival", "competing") else "glm"
    settings = {
        "regression": {"name": name},
        "xgboost": {"name": "xgboost", "trees": 5},
        "mlp": {"name": "mlp", "rounds": 3},
    }
    frame, more = pd.read_csv(value_of(data)), {"imputations": 2} if model == "regression" else {}
    consilium.simulate(frame, value_of(study), model=settings[model], out=tmp_path / "out", **QUICK, **more)
    predict(*model_and_rows(tmp_path / "out", data), tmp_path / "p.csv", explain=False, waterfall=None)
    estimator, written = consilium.load_model(tmp_path / "out"), pd.read_csv(tmp_path / "p.csv")
    found = estimator.predictions(frame.iloc[:, ::-1]).drop(columns="caution")
    assert found.to_numpy() == pytest.approx(written[found.columns].to_numpy(), abs=1e-6)
    array = frame[estimator.feature_names_in_].to_numpy()
    last = estimator.predict(array) if kind == "number" else estimator.predict_proba(array)[:, -1]
    assert last == pytest.approx(found["predicted" if kind == "number" else found.columns[-1]].to_numpy())


def test_scikit_learn_and_shap_accept_it_even_where_the_event_sorts_first(tmp_path):
    table = synthetic_table(900, missing=0).drop(columns=["hospital", "ward"])
    study = load_study(value_of(write_study(tmp_path, table)[0])).model_dump(mode="json", exclude_defaults=True)
    study["outcome"]["classes"], labels = ["well", "relapsed"], table["y"].map({0: "well", 1: "relapsed"})
    model = consilium.simulate(table.assign(y=labels), study, model="glm", **QUICK).model
    inputs = table[model.feature_names_in_].astype(float)
    auc = roc_auc_score(table["y"], model.predictions(inputs)["p_relapsed"])
    assert auc > 0.7 and get_scorer("roc_auc")(model, inputs, labels) == pytest.approx(auc, abs=1e-4)
    importance = permutation_importance(model, inputs, labels, scoring="roc_auc", n_repeats=2, random_state=0)
    assert inputs.columns[importance.importances_mean.argmax()] == "x0"
    assert (np.diff(partial_dependence(model, inputs, ["x0"], grid_resolution=4)["average"]) < 0).all()
    calibrated = CalibratedClassifierCV(FrozenEstimator(model)).fit(inputs, labels)
    assert calibrated.predict_proba(inputs)[:, 0].mean() == pytest.approx(table["y"].mean(), abs=0.01)
    explained = shap.Explainer(model.predict_proba, inputs[:20])(inputs[:2])
    assert explained.values.sum(axis=1) + explained.base_values == pytest.approx(
        model.predict_proba(inputs[:2]), abs=1e-6
    )


def test_a_model_of_series_and_coded_events_takes_their_values(shared_data):
    for study, data in (("gibleed", shared_data / "omop" / "gibleed"), ("covid", None)):
        model = consilium.simulate(data, study, model={"name": "xgboost", "trees": 3}, **QUICK).model
        typical = {
            one.name: [one.levels[0] if one.levels else np.mean(one.range or 0)]
            for one in model._study.all_features.values()
        }
        names = {one.column or name: name for name, one in model._study.all_variables.items()}
        frame = pd.DataFrame({column: typical[names[column]] for column in model.feature_names_in_})
        assert model.predict_proba(frame).sum() == pytest.approx(1)


def test_it_coordinates_from_a_running_event_loop_and_restores_torch(tmp_path):
    threads, environment = torch.get_num_threads(), dict(os.environ)
    torch.set_num_threads(2)
    try:
        with Deployment(tmp_path) as deployment:
            for name in deployment.names:
                deployment.hospital(name)

            async def cell():
                run = consilium.coordinate(
                    value_of(deployment.study),
                    network=deployment.network,
                    model="glm",
                    out=tmp_path / "it's ${here}",
                    **QUICK,
                )
                await asyncio.sleep(0)
                return run

            assert list(asyncio.run(cell()).results.hospitals) == list(deployment.names)
            assert model_in(tmp_path / "it's ${here}") == model_in(deployment.inline())
            assert len(consilium.check(site=deployment.network / "north")) == 200
        assert torch.get_num_threads() == 2 and dict(os.environ) == environment
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("name", bundled_studies())
def test_any_studys_features_can_come_from_one_table(name):
    study = load_study(name)
    features = [
        [(one.name, one.kind, one.levels, one.range) for one in own.features] for own in (study, _for_one_table(study))
    ]
    assert features[0] == features[1]
