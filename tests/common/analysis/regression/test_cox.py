"""Cox's regression against R's coxph and against statsmodels, on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.regression.linear_model import OLS

from common.errors import ConsiliumError
from common.models.saved import SavedModel
from tests.references import survival_cases as cases
from tests.support import OUTCOMES, ROOT, SURVIVAL, run, synthetic_table, terms_of, with_follow_up, write_study

R = json.loads((ROOT / "tests" / "references" / "survival.json").read_text())


def fitted(folder, table, *arguments, **study):
    return run(folder, *write_study(folder, table, **OUTCOMES["survival"] | study), *cases.WHOLE, *arguments)[0]


def in_errors(results, reference, names):
    """How far the coefficients lie from the reference's in its standard errors, and the ratios of the errors."""
    found = [results.coefficients[name] for name in names]
    return ([one.estimate for one in found] - reference.params) / reference.bse, [
        one.se for one in found
    ] / reference.bse


def pooled_cox(table, **options):
    terms = terms_of(table).drop(columns="intercept")
    return PHReg(table["days"], terms, table["ended"], ties="efron", **options), list(terms)


@pytest.mark.parametrize("sites", [1, 5, 12])
@pytest.mark.parametrize("case", cases.CASES)
def test_it_matches_coxph(tmp_path, shared_data, case, sites):
    results, out = run(tmp_path, *cases.arguments(tmp_path, shared_data, case), f"sites={sites}")
    theirs, found, judged = R[case], results.coefficients.values(), results.metrics["train"]
    assert (np.abs(np.subtract([one.estimate for one in found], theirs["estimate"])) / theirs["se"]).max() < 0.15
    assert [one.se for one in found] == pytest.approx(theirs["se"], rel=0.02)
    assert (judged.c_index, judged.uno_c) == pytest.approx((theirs["c_index"], theirs["uno_c"]), abs=0.002)
    assert np.ptp(judged.intervals["c_index"]) / 3.92 == pytest.approx(theirs["c_se"], rel=0.03)

    saved, rows = SavedModel.read(out / "model"), cases.pooled_rows(shared_data, case)
    risks = saved.model.risks_by(saved.study.kind, rows.iloc[:, :-3].to_numpy(float), np.flatnonzero(rows["shown"]))
    assert np.abs(risks[-1] - theirs["risks"]).mean() < 0.005

    curve = results.over_time.by_risk["everyone"].curve
    assert curve.y[-1] == pytest.approx(theirs["incidence"], abs=0.002)
    assert (curve.high[-1] - curve.low[-1]) / 3.92 == pytest.approx(theirs["incidence_se"], rel=0.1)
    assert results.regression.proportionality[-1].chi_square == pytest.approx(theirs["trend"], rel=0.1)


@pytest.mark.parametrize("unit", [1, 365.25, 1 / 86400], ids=["days", "years", "seconds"])
def test_delayed_entry_matches_statsmodels_in_any_unit_of_time(tmp_path, unit):
    table = with_follow_up(synthetic_table(4000, missing=0))
    table["start"] = np.random.default_rng(1).uniform(-100, 300, len(table)).clip(0).round() * (table["x1"] > -1)
    table = table[table["days"] > table["start"]]
    model, names = pooled_cox(table, entry=table["start"] + 0.5)
    outcome = SURVIVAL | {"entry": "start", "horizons": [365 / unit]}
    results = fitted(tmp_path, table.assign(days=table["days"] / unit, start=table["start"] / unit), outcome=outcome)
    gaps, ratios = in_errors(results, reference := model.fit(), names)
    assert np.abs(gaps).max() < 0.1 and ratios == pytest.approx(1, abs=0.01)
    assert np.abs((pooled_cox(table)[0].fit().params - reference.params) / reference.bse).max() > 1, "entry matters"
    assert results.metrics["train"].observed_expected == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_penalty_matches_statsmodels(tmp_path, penalty):
    table = with_follow_up(synthetic_table(600, missing=0))
    results = fitted(tmp_path, table, f"model.penalty={penalty}", "model.strength=25")
    terms = terms_of(table).drop(columns="intercept")
    model = PHReg(table["days"], terms / terms.std(ddof=0), table["ended"], ties="efron")
    theirs = model.fit_regularized(alpha=25 / len(table), L1_wt=float(penalty == "lasso")).params
    ours = np.array([results.regression.equation.get(name, 0) for name in terms]) * terms.std(ddof=0).to_numpy()
    assert ours == pytest.approx(theirs, abs=0.004) and (ours == 0).any() == (penalty == "lasso")


def test_a_level_with_no_event_is_named_and_firths_penalty_gives_it_a_finite_ratio(tmp_path):
    table = with_follow_up(synthetic_table(500, missing=0))
    table["lung"] = ((table["ended"] == 0) & (table.index % 8 == 0)) * 1
    with pytest.raises(ConsiliumError, match=r"Separation.*lung"):
        fitted(tmp_path, table)
    assert 1e-3 < fitted(tmp_path, table, "model.penalty=firth").coefficients["lung"].hazard_ratio < 0.2


def by_white_and_royston(gaps, random):
    """The coefficients after one imputation of x0, from the event, Nelson and Aalen's hazard and the other terms."""
    curve = SurvfuncRight(gaps["days"], gaps["ended"])
    hazard = np.append(0, np.cumsum(curve.n_events / curve.n_risk))[
        np.searchsorted(curve.surv_times, gaps["days"], "right")
    ]
    known = terms_of(gaps).drop(columns="x0").assign(event=gaps["ended"], hazard=hazard)
    fit = OLS(gaps["x0"], known, missing="drop").fit()
    drawn = fit.predict(known) + random.normal(0, np.sqrt(fit.scale), len(gaps))
    return pooled_cox(gaps.fillna({"x0": drawn}))[0].fit().params


def test_imputation_is_white_and_roystons_and_undoes_most_of_the_bias_of_the_mean(tmp_path):
    random, table = np.random.default_rng(3), synthetic_table(3000, missing=0)
    table = with_follow_up(table.assign(x0=0.7 * table["x0"] + 0.7 * table["x4"]))
    model, names = pooled_cox(table)
    gaps = table.assign(x0=table["x0"].mask(random.random(len(table)) < 0.25 + 0.4 * (table["x4"] > 0)))
    reference, theirs = model.fit(), np.mean([by_white_and_royston(gaps, random) for _ in range(10)], axis=0)
    (multiple, ratios), (mean, _) = (
        in_errors(fitted(tmp_path, gaps, f"imputation={how}"), reference, names) for how in ("multiple", "mean")
    )
    assert multiple == pytest.approx((theirs - reference.params) / reference.bse, abs=0.8) and ratios[0] > 1.15
    assert np.linalg.norm(multiple) < np.linalg.norm(mean) / 2


def test_the_optimism_of_c_and_of_the_slope_matches_rms(tmp_path, shared_data):
    tenth = pd.read_csv(shared_data / "survival" / "rotterdam.csv")[9::10]
    tenth.to_csv(data := tmp_path / "tenth.csv", index=False)
    results, _ = run(tmp_path, "study=rotterdam", f"data={data}", *cases.WHOLE, "formula=all", "bootstrap=1000")
    found = results.bootstrap.measures
    assert found["c_index"].optimism == pytest.approx(R["optimism"]["c_index"], abs=0.004)
    assert found["calibration_slope"].optimism == pytest.approx(R["optimism"]["slope"], abs=0.05)


def test_hazards_that_are_not_proportional_are_named_and_others_are_not(tmp_path):
    table = with_follow_up(synthetic_table(3000, missing=0))
    assert not any("change with time" in warning for warning in fitted(tmp_path, table).warnings)
    crossing = table.assign(days=np.where(table["smoker"], table["days"] ** 2 / 250, table["days"]).round())
    (warning,) = (one for one in fitted(tmp_path, crossing).warnings if "change with time" in one)
    assert "follow-up: smoker." in warning


def test_a_lasso_may_keep_nothing_and_collinear_variables_are_named(tmp_path):
    table = with_follow_up(synthetic_table(500, missing=0))
    results = fitted(tmp_path, table, "model.penalty=lasso", "model.strength=1000")
    assert not any(results.regression.equation.values())
    with pytest.raises(ConsiliumError, match=r"collinear.*x5"):
        fitted(tmp_path, table.assign(x5=table["x0"] - 2 * table["x1"]))
