import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xgboost

from tests.support import ROOT, one_hot, run, synthetic_table, write_study


def predict(*arguments):
    command = [sys.executable, "-m", "client", "predict", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("trained"), synthetic_table(800)
    variables = {f"x{i}": {"type": "number", "unit": "mmHg"} for i in range(6)}
    variables |= {"smoker": {"type": "flag"}, "ward": {"type": "category", "levels": list("abc")}}
    study = write_study(folder, table.assign(id=table.index), id="id", variables=variables)
    _, out = run(folder, *study, "model=xgboost", "model.trees=30")
    new = synthetic_table(60, seed=3).drop(columns=["y", "hospital"]).assign(id=["=1+1", *range(99, 40, -1)])
    new.iloc[:, ::-1].to_csv(folder / "new.csv", index=False)
    return out / "model", folder / "new.csv", new


def test_each_patient_gets_stock_xgboosts_probabilities_and_their_main_reasons(trained, tmp_path):
    model, data, new = trained
    done = predict("--model", model, "--data", data, "--out", tmp_path / "p.csv", "--explain", "--waterfall", "50")
    assert done.returncode == 0, done.stderr
    found, booster = pd.read_csv(tmp_path / "p.csv"), xgboost.Booster(model_file=model / "xgboost.json")
    assert list(found["id"]) == ["'=1+1", *map(str, range(99, 40, -1))]
    np.testing.assert_allclose(found["p_1"], booster.inplace_predict(one_hot(new)), atol=1e-6)
    np.testing.assert_allclose(found["p_0"] + found["p_1"], 1, atol=1e-6)
    assert (found["predicted"] == (found["p_1"] >= json.loads((model / "model.json").read_text())["threshold"])).all()
    shap = booster.predict(xgboost.DMatrix(one_hot(new)), pred_contribs=True)
    shap = np.column_stack([shap[:, :7], shap[:, 7:10].sum(axis=1)])
    assert list(found["reason_1"].str.split().str[0]) == list(new.columns[np.abs(shap).argmax(axis=1)])
    reason = r"(x\d = \S+ mmHg|x\d missing|smoker = (yes|no)|ward = [abc]) \([+-]\d\.\d\d\)"
    assert all(re.fullmatch(reason, text) for text in found.filter(like="reason").to_numpy().ravel())
    assert (tmp_path / "p.waterfall.png").stat().st_size > 5000


def test_mistakes_get_a_message_and_lose_nothing(trained, tmp_path):
    model, data, _ = trained
    before, later = data.read_bytes(), tmp_path / "later"
    later.mkdir()
    (tmp_path / "old.csv").touch()
    (later / "model.json").write_text(json.dumps(json.loads((model / "model.json").read_text()) | {"format": 99}))
    for folder, out, message in (
        (model, later / "model.json", "as CSV"),
        (model, tmp_path / "old.csv", "exists"),
        (model.parent, tmp_path / "p.csv", "Did you mean"),
        (later, tmp_path / "p.csv", "format 99"),
    ):
        done = predict("--model", folder, "--data", data, "--out", out)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert data.read_bytes() == before


def test_impossible_values_are_reported_and_counted_on_their_rows(tmp_path):
    table = synthetic_table(300, missing=0)
    _, out = run(tmp_path, *write_study(tmp_path, table), "model=glm")
    table[:3].assign(x0=[1, 3000, 8000], x1=[1, 1, None]).to_csv(tmp_path / "new.csv", index=False)
    done = predict("--model", out / "model", "--data", tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    assert "taken as missing: x0 (2 of 3)" in done.stderr
    assert list(pd.read_csv(tmp_path / "p.csv")["missing_inputs"]) == [0, 1, 2]


def test_not_even_overwrite_replaces_the_patients_and_a_wrong_place_leaves_nothing(trained, tmp_path):
    model, data, _ = trained
    before = data.read_bytes()
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "folder").mkdir()
    for out, message in (
        (data, "would be lost"),
        (tmp_path / "link.csv", "would be lost"),
        (tmp_path / "folder", "not a file"),
        (tmp_path / "r.xlsx", "r.csv"),
    ):
        done = predict("--model", model, "--data", data, "--out", out, "--overwrite")
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert data.read_bytes() == before and {path.name for path in tmp_path.rglob("*")} == {"link.csv", "folder"}
