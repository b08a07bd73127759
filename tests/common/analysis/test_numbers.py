"""An outcome that is a number, against statsmodels and scikit-learn on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from common.errors import ConsiliumError
from tests.references.cases import WHOLE
from tests.support import (
    OUTCOMES,
    model_and_rows,
    run,
    study_of,
    synthetic_table,
    terms_of,
    with_follow_up,
    write_study,
)


def assert_matches(results, reference):
    found = [results.coefficients[name] for name in reference.params.index]
    assert np.abs(([one.estimate for one in found] - reference.params) / reference.bse).max() < 1e-4
    assert [one.se for one in found] == pytest.approx(list(reference.bse), rel=0.01)


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("sites", [1, 5, 17])
def test_length_of_stay_matches_statsmodels(tmp_path, shared_data, link, sites):
    table = pd.read_csv(shared_data / "survival" / "azpro.csv")
    terms = table[["procedure", "sex", "age75", "admit"]].assign(intercept=1)
    family = sm.families.Poisson() if link == "log" else sm.families.Gaussian()
    where = [f"data={shared_data / 'survival'}", f"sites={sites}", "distribution=iid"]
    results, _ = run(tmp_path, "study=azpro", *where, *WHOLE, f"model.link={link}")
    assert_matches(results, reference := sm.GLM(table["los"], terms, family).fit(scale="X2", tol=1e-12))
    judged, both = results.metrics["train"], (table["los"], reference.fittedvalues)
    expected = r2_score(*both), root_mean_squared_error(*both), mean_absolute_error(*both)
    assert (judged.r2, judged.rmse, judged.mae) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("shift", "factor"), [(0, 1e6), (-1e5, 1), (0, 1e-6)])
def test_the_outcome_may_have_any_origin_and_unit(tmp_path, shift, factor):
    table = with_follow_up(synthetic_table(800))
    table["stay"] = shift + factor * table["stay"]
    study = write_study(tmp_path, table, outcome={"type": "number", "column": "stay"})
    assert_matches(run(tmp_path, *study, *WHOLE, "imputation=mean")[0], sm.OLS(table["stay"], terms_of(table)).fit())


@pytest.mark.parametrize("model", [["model=glm"], ["model=glm", "model.link=log"], ["model=xgboost"], ["model=mlp"]])
def test_prediction_intervals_hold_19_in_20_new_patients_at_low_and_high_predictions(tmp_path, model):
    results, out = run(tmp_path, *study_of(tmp_path, "number", synthetic_table(4000)), *model)
    saved, new = model_and_rows(out, study_of(tmp_path, "number", synthetic_table(20_000, seed=5))[1])
    predicted = saved.model.means(saved.study.kind, new.values, np.arange(len(new)))
    low, high = saved.model.interval.about(predicted, None)
    holds, is_high = (low <= new.response[:, 0]) & (new.response[:, 0] <= high), predicted > np.median(predicted)
    assert (holds[is_high].mean(), holds[~is_high].mean()) == pytest.approx((0.95, 0.95), abs=0.025)
    assert results.metrics["test"].coverage == pytest.approx(holds.mean(), abs=0.025)


def test_the_bootstrap_finds_the_optimism_that_theory_gives(tmp_path):
    """The mean squared error is too low by about twice the share of coefficients among the patients."""
    results, _ = run(tmp_path, *study_of(tmp_path, "number", synthetic_table(300, missing=0)), *WHOLE, "bootstrap=1000")
    rmse = results.bootstrap.measures["rmse"]
    assert (rmse.corrected / rmse.apparent) ** 2 - 1 == pytest.approx(2 * 10 / 300, abs=0.025)


@pytest.mark.parametrize(
    ("change", "outcome", "arguments", "message"),
    [
        (lambda stay: stay * 0 + 3, {}, [], "the same for all"),
        (lambda stay: stay.mask(stay.index == 3, 99999), {"range": None}, [], "nine tenths of the outcome's variance"),
        (lambda stay: stay.mask(stay.index == 3, 999), {}, [], "stay is outside its range"),
        (lambda stay: stay - 5, {"range": None}, ["model.link=log"], "never negative"),
    ],
)
def test_an_outcome_that_cannot_be_fitted_says_why(tmp_path, change, outcome, arguments, message):
    table = with_follow_up(synthetic_table(400))
    outcome = {key: value for key, value in (OUTCOMES["number"]["outcome"] | outcome).items() if value}
    with pytest.raises(ConsiliumError, match=message):
        run(
            tmp_path,
            *write_study(tmp_path, table.assign(stay=change(table["stay"])), outcome=outcome),
            *WHOLE,
            *arguments,
        )


def test_intervals_hold_at_every_level_of_a_very_skewed_cost_and_are_never_negative(tmp_path):
    table = synthetic_table(3000, missing=0)
    table["stay"] = np.exp(6 + table["x0"] + np.random.default_rng(1).normal(0, 1.2, len(table)))
    study = write_study(tmp_path, table, outcome={"type": "number", "column": "stay"})
    saved, patients = model_and_rows(run(tmp_path, *study, *WHOLE, "model.link=log")[1], study[1])
    predicted = saved.model.means(saved.study.kind, patients.values, np.arange(len(table)))
    low, high = saved.model.interval.about(predicted, None)
    assert table["stay"].between(low, high).groupby(pd.qcut(predicted, 5).codes).mean().min() > 0.93 and low.min() >= 0
