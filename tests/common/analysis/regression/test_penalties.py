import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

from client.answers.regression import refits
from common.errors import ConsiliumError
from tests.references.cases import WHOLE
from tests.server.report.pages import text_of
from tests.support import run, synthetic_table, table_of, terms_of, write_study


def standardised(table):
    terms = terms_of(table).drop(columns="intercept")
    return (terms - terms.mean()) / terms.std(ddof=0), terms.std(ddof=0)


@pytest.mark.parametrize(("penalty", "share"), [("lasso", 1), ("elastic_net", 0.3), ("ridge", 0)])
@pytest.mark.parametrize("strength", [0.5, 12])
def test_a_given_strength_matches_scikit_learn(tmp_path, penalty, share, strength):
    table = synthetic_table(800, missing=0).assign(x3=lambda table: table["x0"] + 0.2 * table["x3"])
    settings = [f"model.penalty={penalty}", f"model.strength={strength}", "model.l1_ratio=0.3"]
    results, _ = run(tmp_path, *write_study(tmp_path, table), *WHOLE, *settings)
    terms, scales = standardised(table)
    reference = LogisticRegression(C=1 / strength, l1_ratio=share, solver="saga", tol=1e-12, max_iter=10**5)
    expected = reference.fit(terms, table["y"]).coef_[0] / scales
    found = [results.coefficients[name].estimate for name in terms]
    assert found == pytest.approx(list(expected), abs=1e-6)
    assert [value == 0 for value in found] == list(expected == 0)
    assert share == 0 or strength < 1 or 0 in found


def test_a_lasso_fits_more_variables_than_patients(tmp_path):
    values = np.random.default_rng(0).normal(size=(120, 150))
    table = table_of(values, 2 * values[:, 0] - 2 * values[:, 1])
    results, _ = run(tmp_path, *write_study(tmp_path, table), *WHOLE, "model.penalty=lasso", "model.strength=6")
    reference = LogisticRegression(C=1 / 6, l1_ratio=1, solver="saga", tol=1e-11, max_iter=10**5)
    expected = reference.fit((values - values.mean(axis=0)) / values.std(axis=0), table["y"]).coef_[0] / values.std(
        axis=0
    )
    assert [results.coefficients[f"x{place}"].estimate for place in range(150)] == pytest.approx(
        list(expected), abs=1e-5
    )


@pytest.mark.parametrize(("penalty", "share"), [("lasso", 1), ("ridge", 0)])
def test_tuning_is_cross_validation_on_the_hospitals_secret_folds(tmp_path, monkeypatch, penalty, share):
    values = np.random.default_rng(1).normal(size=(500, 20))
    table, folds, in_fold = table_of(values, values[:, :3].sum(axis=1) - 1), np.zeros(500, int), refits.in_fold

    def noted(cohort, rows, count):
        found = in_fold(cohort, rows, count)
        folds[cohort.patients.ids[rows].astype(int) - 1] = found.argmax(axis=0)
        return found

    monkeypatch.setattr(refits, "in_fold", noted)
    results, _ = run(tmp_path, *write_study(tmp_path, table), *WHOLE, f"model.penalty={penalty}")
    strengths, losses = np.transpose(results.regression.penalty.tuning)
    reference = LogisticRegressionCV(
        Cs=1 / strengths,
        l1_ratios=[share],
        cv=[(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(10)],
        scoring="neg_log_loss",
        solver="saga",
        tol=1e-6,
        max_iter=5000,
        use_legacy_attributes=False,
    ).fit((values - values.mean(axis=0)) / values.std(axis=0), table["y"])
    expected = -np.bincount(folds) @ reference.scores_[:, 0] / 500
    np.testing.assert_allclose(losses, expected, atol=0.004)
    assert 0 < expected.argmin() < len(strengths) - 1
    assert expected[strengths == results.regression.penalty.strength] < expected.min() + 1 / 500  # One patient's worth.


def firth_by_its_definition(terms, outcome, later):
    def objective(beta):
        logs = log_softmax(np.column_stack([np.zeros(len(terms)), terms @ beta.reshape(later, -1).T]), axis=1)
        risks = np.exp(logs[:, 1:])
        weights = np.einsum("ia,ab->iab", risks, np.eye(later)) - np.einsum("ia,ib->iab", risks, risks)
        information = np.einsum("iab,ij,ik->ajbk", weights, terms, terms, optimize=True).reshape(beta.size, -1)
        return -logs[np.arange(len(terms)), outcome].sum() - np.linalg.slogdet(information)[1] / 2

    return minimize(objective, np.zeros(later * terms.shape[1]), method="BFGS", jac="3-point", options={"gtol": 1e-7}).x


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("separates", [False, True])
def test_firth_maximises_the_likelihood_times_jeffreys_prior(tmp_path, classes, separates):
    table = synthetic_table(300, classes, missing=0).drop(columns=["x2", "x3", "x4", "x5"])
    if separates:
        table["smoker"] *= table["y"] == 1
    study = write_study(tmp_path, table)
    results, _ = run(tmp_path, *study, *WHOLE, "model.penalty=firth")
    terms = terms_of(table)
    expected = firth_by_its_definition(terms.to_numpy(), table["y"], classes - 1)
    found = [results.coefficients[prefix + name] for prefix in results.study.kind.term_prefixes() for name in terms]
    assert max(abs(one.estimate - value) / one.se for one, value in zip(found, expected, strict=True)) < 0.003
    assert all(one.p is not None for one in found)
    if separates:
        with pytest.raises(ConsiliumError, match="Separation: some values of smoker"):
            run(tmp_path, *study, *WHOLE)


@pytest.mark.parametrize("penalty", ["model.ridge=5", "model.penalty=lasso"])
def test_a_shrunken_coefficient_gets_no_interval_and_no_test(tmp_path, penalty):
    results, out = run(tmp_path, *write_study(tmp_path, synthetic_table(800)), "model=glm", penalty, report=True)
    effects = [*results.coefficients.values(), *(one.effect for one in results.regression.contrasts)]
    assert all(one.interval == (None, None) and one.p is None for one in effects) and not results.regression.tests
    assert not any(band.low for lines in results.regression.effects.values() for band in lines.values())
    assert not any(
        "lower" in (out / "tables" / f"{name}.csv").read_text() for name in ("odds-ratios", "equation", "contrasts")
    )
    assert "no interval or test of them is valid" in text_of(out / "report.html")


@pytest.mark.parametrize("settings", [["model.ridge=1", "model.penalty=lasso"], ["model.strength=1"]])
def test_settings_that_contradict_each_other_are_refused(tmp_path, settings):
    with pytest.raises(ConsiliumError, match=r"model\.penalty=ridge"):
        run(tmp_path, "model=glm", *settings)
