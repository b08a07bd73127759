import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import yaml
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from common.errors import ConsiliumError
from tests.support import ROOT, run, synthetic_table, terms_of, write_study

GLM = ["model=glm", "imputation=mean", "split.validation=0", "split.test=0"]


def assert_matches(coefficients, reference):
    assert set(coefficients) == set(reference.params.index)
    for name, found in coefficients.items():
        assert found.estimate == pytest.approx(reference.params[name], rel=1e-6)
        assert found.se == pytest.approx(reference.bse[name], rel=0.01)
        assert found.p == pytest.approx(2 * norm.sf(abs(found.estimate / found.se)))


def test_coefficients_match_statsmodels_for_variables_of_very_different_scale(tmp_path):
    table = synthetic_table()
    table = table.assign(x0=table["x0"] * 1e6, x1=table["x1"] * 1e-6, x2=table["x2"] + 1e3)
    variables = {f"x{i}": {"type": "number"} for i in range(6)} | {
        "smoker": {"type": "flag"},
        "ward": {"type": "category", "levels": list("abc")},
    }
    results, _ = run(tmp_path, *write_study(tmp_path, table, variables=variables), *GLM)
    reference = sm.Logit(table["y"], terms_of(table)).fit(disp=0, ridge_factor=0)
    assert_matches(results.coefficients, reference)
    smoker = results.coefficients["smoker"]
    assert (smoker.odds_ratio, *smoker.interval) == pytest.approx(
        np.exp([reference.params["smoker"], *reference.conf_int().loc["smoker"]]), rel=0.003
    )


def test_three_classes_match_multinomial_regression(tmp_path):
    table = synthetic_table(classes=3)
    results, _ = run(tmp_path, *write_study(tmp_path, table), *GLM)
    reference = sm.MNLogit(table["y"], terms_of(table)).fit(disp=0, tol=1e-12)
    for column in (0, 1):
        for name in reference.params.index:
            found = results.coefficients[f"{column + 1}: {name}"]
            assert found.estimate == pytest.approx(reference.params[column][name], abs=1e-8)
            assert found.se == pytest.approx(reference.bse[column][name], rel=0.01)


def test_ridge_matches_scikit_learn_on_standardised_columns(tmp_path):
    table = synthetic_table(500, missing=0)
    results, _ = run(tmp_path, *write_study(tmp_path, table), *GLM, "model.ridge=20")
    terms = terms_of(table).drop(columns="intercept")
    reference = LogisticRegression(C=1 / 20, tol=1e-12, solver="newton-cholesky").fit(
        terms / terms.std(ddof=0), table["y"]
    )
    assert [results.coefficients[name].estimate for name in terms] == pytest.approx(
        list(reference.coef_[0] / terms.std(ddof=0)), abs=1e-7
    )


def test_collinear_variables_are_named_and_a_constant_one_is_left_out(tmp_path):
    table = synthetic_table(missing=0).assign(x3=7.0)
    results, _ = run(tmp_path, *write_study(tmp_path, table), *GLM)
    assert "x3" not in results.coefficients and "do not vary: x3" in results.notes[0]
    with pytest.raises(ConsiliumError, match="collinear") as error:
        run(tmp_path, *write_study(tmp_path, table.assign(x5=table["x1"] - 2 * table["x2"])), *GLM)
    assert {name for name in table if f"{name}," in str(error.value) or f"{name}." in str(error.value)} == {
        "x1",
        "x2",
        "x5",
    }


@pytest.mark.parametrize("name", ["smoker", "x3"])
def test_separation_names_the_variable(tmp_path, name):
    table = synthetic_table(missing=0)
    table[name] = table["smoker"] * table["y"] if name == "smoker" else table["y"] * 3 + table["x3"].clip(-1, 1)
    with pytest.raises(ConsiliumError, match=f"Separation: some values of {name}"):
        run(tmp_path, *write_study(tmp_path, table), *GLM)


@pytest.mark.parametrize("sites", [1, 5, 12])
def test_all_of_stroke_matches_statsmodels_in_fifteen_exchanges(tmp_path, shared_data, sites):
    study = yaml.load((ROOT / "conf" / "studies" / "stroke.yaml").read_text(), yaml.BaseLoader)
    del study["variables"]["STYPE"]
    study.pop("subgroups")
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    path = shared_data / "stroke" / "IST.csv.gz"
    results, _ = run(
        tmp_path, f"study={tmp_path / 'study.yaml'}", f"data={path}", *GLM, "distribution=iid", f"sites={sites}"
    )

    table = pd.read_csv(path, low_memory=False).query("TD.notna() and (DIED == 1 or TD >= 30)")
    terms = pd.DataFrame({"intercept": 1.0}, index=table.index)
    for name, variable in study["variables"].items():
        column = table[name].map(lambda value, v=variable: v.get("values", {}).get(value, value))
        if variable["type"] == "category":
            terms = terms.assign(**{f"{name}={level}": (column == level) * 1.0 for level in variable["levels"][1:]})
        else:
            column = column.map({"Y": 1, "N": 0}) if variable["type"] == "flag" else column
            terms[name] = column.fillna(column.mean())
    assert results.metrics["train"].n == len(table) == 19_389 and results.traffic.round_trips <= 15
    assert_matches(
        results.coefficients, sm.Logit((table["DIED"] == 1) & (table["TD"] <= 30), terms).fit(disp=0, tol=1e-12)
    )


def test_stroke_with_stype_separates_and_ridge_converges(tmp_path, shared_data):
    study = ["study=stroke", f"data={shared_data / 'stroke' / 'IST.csv.gz'}", *GLM, "distribution=iid", "sites=5"]
    with pytest.raises(ConsiliumError, match=r"Separation: some values of (STYPE, RDEF7|RDEF7, STYPE) predict"):
        run(tmp_path, *study)
    assert run(tmp_path, *study, "model.ridge=1")[0].metrics["train"].auc > 0.8
