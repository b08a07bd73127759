"""Inputs that training never saw, in `predict` and in external validation."""

import numpy as np
import pandas as pd
import pytest
import xgboost

from client.commands.predict import predict
from client.data.load import load_example
from common.models.saved import SavedModel
from tests.support import run, table_of, write_study

RANDOM = np.random.default_rng(0)
AGE, LAB, WARD = RANDOM.normal(65, 12, 3000).round(), RANDOM.lognormal(0, 1, 3000), RANDOM.choice(list("abb"), 3000)
TABLE = table_of(np.column_stack([AGE, LAB]), (AGE - 65) / 10 + np.log(LAB) / 2 + 2 * (WARD == "b") - 3).assign(
    ward=WARD
)
VARIABLES = {"x0": {"type": "number"}, "x1": {"type": "number"}, "ward": {"type": "category", "levels": list("abc")}}
NEW = {
    "usual": (65, 1, "b"),
    "oldest": (110, 1, "b"),
    "no age": (None, 1, "b"),
    "no ward": (65, 1, None),
    "new ward": (65, 1, "c"),
    "age code": (-999, 1, "b"),
    "no lab": (65, None, "b"),
    "lab code": (65, -9, "b"),
    "far": (5000, 1, "b"),
    "nothing": (None, None, None),
}


@pytest.fixture(scope="module", params=["glm", "logistic", "mlp", "xgboost"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    study = write_study(folder, TABLE, variables=VARIABLES)
    results, out = run(folder, *study, f"model={request.param}", *["model.rounds=20"] * (request.param == "mlp"))
    assert not any("did not see" in text for text in results.warnings)
    return out / "model"


def test_predict_takes_each_soundly_and_flags_it(model, tmp_path):
    new = pd.DataFrame(NEW.values(), columns=list(VARIABLES))
    new.assign(name=list(NEW)).to_csv(tmp_path / "new.csv", index=False)
    saved = SavedModel.read(model)
    patients = load_example(saved.study, tmp_path / "new.csv", for_prediction=True)
    predict(saved, patients, tmp_path / "p.csv", explain=True, waterfall=None)
    found = pd.read_csv(tmp_path / "p.csv").set_axis(list(NEW))
    risk, caution = found["p_1"], found["caution"].fillna("")
    assert risk["no age"] == risk["age code"] == pytest.approx(risk["usual"], abs=0.06)
    assert risk["new ward"] == risk["no ward"] > risk["usual"] / 2 and risk["lab code"] == risk["no lab"]
    assert risk["far"] >= risk["oldest"] > risk["usual"] and found.loc["nothing"].iloc[1:4].isna().all()
    assert caution["usual"] == caution["oldest"] == "" and caution["nothing"] == "no input at all"
    for name, words in (
        ("no age", "x0 missing"),
        ("new ward", "ward = c"),
        ("age code", "a code"),
        ("far", "far outside"),
    ):
        assert words in caution[name]
    assert found["missing_inputs"].tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0, 3]
    if (model / "xgboost.json").exists():
        stock = xgboost.Booster(model_file=model / "xgboost.json").inplace_predict(np.array([[np.nan, 1, 0, 1, 0]]))
        assert stock[0] == pytest.approx(risk["no age"], abs=1e-6)


def validated(model, folder, table):
    table.to_csv(folder / "other.csv", index=False)
    return run(folder, f"saved_model={model}", f"data={folder / 'other.csv'}", "sites=3")


def test_external_validation_treats_them_alike_says_so_and_lists_them_at_the_hospital(model, tmp_path):
    odd = TABLE.index < 300
    coded = TABLE.assign(x0=np.where(odd, -999, AGE), ward=np.where(odd, "c", WARD))
    (results, out), (blank, _) = (
        validated(model, tmp_path, table)
        for table in (coded, TABLE.assign(x0=TABLE["x0"].mask(odd), ward=TABLE["ward"].mask(odd)))
    )
    assert results.metrics["test"].brier == pytest.approx(blank.metrics["test"].brier)
    assert any("did not see: x0 far outside its values; ward = c." in text for text in results.warnings)
    assert any("did not see: x0 missing; ward missing." in text for text in blank.warnings)
    assert sorted(pd.concat(map(pd.read_csv, out.glob("hospitals/*/results/*/cautions.csv")))["id"]) == [*range(1, 301)]


def test_a_variable_that_nobody_has_leads_the_report(model, tmp_path):
    assert "no patient has a value: x0." in validated(model, tmp_path, TABLE.assign(x0=np.nan))[0].alarms[-1]


def test_a_variable_that_one_hospital_or_all_lack_is_named_in_training(tmp_path):
    table = TABLE.assign(hospital=np.tile(list("ABC"), 1000), x1=np.nan)
    table["x0"] = table["x0"].mask(table["hospital"] == "B")
    results, _ = run(tmp_path, *write_study(tmp_path, table, variables=VARIABLES))
    assert "no patient has a value: x1." in results.alarms[0] and "no value at all for: x0." in results.warnings[1]


def test_trees_send_a_gap_with_the_median_where_most_patients_share_one_value(tmp_path):
    coma_score = np.where(RANDOM.random(3000) < 0.8, 15, RANDOM.integers(3, 15, 3000))
    _, out = run(tmp_path, *write_study(tmp_path, table_of(coma_score, 4 - coma_score / 2)), "model=xgboost")
    gap, median = xgboost.Booster(model_file=out / "model" / "xgboost.json").inplace_predict(np.array([[np.nan], [15]]))
    assert gap == median


def test_a_value_within_the_studys_range_is_never_taken_for_a_code(tmp_path):
    _, out = run(tmp_path, *write_study(tmp_path, table_of(LAB.clip(0, 5), LAB.clip(0, 5) - 2)), "model=glm")
    (familiar,) = SavedModel.read(out / "model").model.design.familiar
    assert familiar.as_taken(np.array([99.0, -2.0])).tolist() == [familiar.bounds[1], 0]
