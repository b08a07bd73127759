import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
import yaml
from sklearn.metrics import roc_auc_score

from common.errors import ConsiliumError
from common.models.saved import SavedModel
from tests.server.report.pages import read_csv, text_of
from tests.support import ROOT, one_hot, risks, run, synthetic_table, write_study

EVERYONE = ["split.validation=0", "split.test=0"]
PAPER = {
    "name": "Smith & co",
    "formula": "rcs(x1, [-1, 0, 2]) + I((x0 - 1) / 2) * smoker + ward",
    "intercept": 0.5,
    "coefficients": {"x1": 1.5, "x1'": -2.0, "(x0-1)/2": 3.0, "smoker": 1.0, "smoker:(x0 - 1)/2": 0.25, "ward=c": 1.2},
    "missing": {"x1": 0.3, "ward": "c"},
}


def by_hand(table):
    x0, x1 = (table["x0"].fillna(table["x0"].mean()) - 1) / 2, table["x1"].fillna(0.3)
    piece = ((x1 + 1).clip(0) ** 3 - 1.5 * x1.clip(0) ** 3 + 0.5 * (x1 - 2).clip(0) ** 3) / 9
    terms = table.assign(a=x1, b=piece, c=x0, d=x0 * table["smoker"], e=(table["ward"] == "c") * 1)
    return terms, (0.5 + terms[["a", "b", "c", "smoker", "d", "e"]] @ [1.5, -2, 3, 1, 0.25, 1.2]).to_numpy()


def published(folder, **changes):
    (folder / "paper.yaml").write_text(yaml.safe_dump(PAPER | changes))
    return f"saved_model={folder / 'paper.yaml'}"


def log_odds(out, study):
    found = risks(out, study[1])
    return np.log(found[:, 1:] / found[:, :1])


def test_a_published_model_is_judged_as_typed_and_saved_for_prediction(tmp_path):
    table = synthetic_table()
    study, (_, expected) = write_study(tmp_path, table), by_hand(table)
    results, out = run(tmp_path, *study, published(tmp_path), "explain.patients=100", report=True)
    np.testing.assert_allclose(log_odds(out, study)[:, 0], expected, atol=1e-8)
    assert results.metrics["test"].auc == pytest.approx(roc_auc_score(table["y"], expected), abs=0.001)
    assert any("the mean stands in for: x0." in warning for warning in results.warnings)
    assert "external validation of Smith & co" in text_of(out / "report.html")


@pytest.mark.parametrize("update", ["intercept", "slope", "refit"])
def test_an_update_of_a_published_model_matches_statsmodels(tmp_path, update):
    table = synthetic_table(missing=0)
    study, (terms, before) = write_study(tmp_path, table), by_hand(table)
    results, out = run(tmp_path, *study, published(tmp_path), f"update={update}", *EVERYONE, report=True)
    formula = {"intercept": "1", "slope": "before", "refit": "a + b + c + smoker + d + e"}[update]
    offset = before * (update == "intercept")
    reference = smf.glm(
        f"y ~ {formula}", terms.assign(before=before), family=sm.families.Binomial(), offset=offset
    ).fit()
    np.testing.assert_allclose(risks(out, study[1])[:, 1], reference.fittedvalues, atol=1e-4)
    if update == "slope":
        assert results.updating.slope[1] == pytest.approx(tuple(reference.conf_int().loc["before"]), abs=1e-3)
    assert results.comparisons["before updating"].metrics["train"].observed_expected < 0.95
    assert results.metrics["train"].observed_expected == pytest.approx(1, abs=1e-3)
    assert (
        "A saved model was updated" in text_of(out / "report.html")
        and (out / "figures" / "before-and-after.svg").exists()
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", ["glm", "logistic", "mlp", "xgboost"])
def test_any_saved_model_is_recalibrated_or_fitted_again(tmp_path, model, classes):
    short = {"mlp": ["model.rounds=5"], "xgboost": ["model.trees=10"]}.get(model, [])
    _, first = run(tmp_path, *write_study(tmp_path, synthetic_table(800, classes)), f"model={model}", *short)
    table = synthetic_table(1500, classes, seed=1)
    table = table[(table["y"] > 0) | (table.index % 3 == 0)]
    study, saved = write_study(tmp_path, table), f"saved_model={first / 'model'}"
    _, out = run(tmp_path, *study, saved, "update=slope", *EVERYONE)
    before, after = log_odds(first, study), risks(out, study[1])
    residuals = (table["y"].to_numpy()[:, None] == np.arange(classes))[:, 1:] - after[:, 1:]
    assert np.abs([*residuals.mean(axis=0), (residuals * before).mean()]).max() < 1e-4  # The likelihood's equations.
    assert np.corrcoef(before[:, 0], log_odds(out, study)[:, 0])[0, 1] == pytest.approx(1, abs=1e-6)
    if model == "xgboost":
        stock = xgboost.Booster(model_file=out / "model" / "xgboost.json").inplace_predict(one_hot(table))
        np.testing.assert_allclose(stock.reshape(len(table), -1)[:, -1], after[:, -1], atol=1e-5)
    results, out = run(tmp_path, *study, saved, "update=refit", *[f"model={model}", *short] * bool(short))
    assert results.metrics["test"].brier < results.comparisons["before updating"].metrics["test"].brier
    assert SavedModel.read(out / "model").model.kind == SavedModel.read(first / "model").model.kind


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formula": "rcs(x1, 3)"}, "give the paper's own knots"),
        ({"formula": "x1 + x9"}, "formula: at character 6"),
        ({"coefficients": PAPER["coefficients"] | {"ward=d": 1}}, "ward=d is not a term of this model"),
        ({"coefficients": {"x1": 1, "ward=c": 1}}, "x1' is in the formula, and has no coefficient"),
        ({"coefficients": PAPER["coefficients"] | {"(x0 - 1)/2:smoker": 1}}, "is there twice"),
        ({"formula": None}, "needs a `formula`"),
        ({"missing": {"ward": "z"}}, "'z' is not a level of 'ward'"),
        ({"missing": {"x5": 1}}, "'x5' is not a variable of this model"),
        ({"intercept": "1,5"}, "intercept"),
        ({"format": 2}, "later release"),
    ],
)
def test_a_mistake_in_a_published_model_is_named(tmp_path, changes, message):
    with pytest.raises(ConsiliumError, match=message):
        run(tmp_path, *write_study(tmp_path, synthetic_table(100)), published(tmp_path, **changes))


@pytest.mark.parametrize("update", ["intercept", "slope"])
def test_an_update_does_not_depend_on_how_far_off_the_intercept_was(tmp_path, update):
    study = write_study(tmp_path, synthetic_table(missing=0))
    near, far = (
        run(tmp_path, *study, published(tmp_path, intercept=start), f"update={update}", *EVERYONE)[
            0
        ].regression.equation
        for start in (0, 40)
    )
    assert far == pytest.approx(near, abs=1e-3)


def test_a_model_pasted_from_a_paper_is_read_and_predicts_from_its_own_variables_alone(tmp_path):
    terms = {"I(x0 ^ 2)": "\N{MINUS SIGN}0.5", "smoker=yes": 1}
    paper = published(tmp_path, formula="I(x0^2) + smoker", coefficients=terms, missing={})
    _, out = run(tmp_path, *write_study(tmp_path, synthetic_table()), paper)
    (tmp_path / "new.csv").write_text("x0,smoker\n2,1\n")
    command = ["predict", "--model", out / "model", "--data", tmp_path / "new.csv", "--out", tmp_path / "risks.csv"]
    subprocess.run([sys.executable, "-m", "client", *command], check=True, cwd=ROOT)
    assert float(read_csv(tmp_path / "risks.csv")[0]["p_1"]) == pytest.approx(1 / (1 + np.exp(0.5)))
