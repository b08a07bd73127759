"""Measures of a time to an event, against published figures and against their definitions on the pooled rows."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from tests.references.survival_cases import WHOLE
from tests.support import (
    OUTCOMES,
    SURVIVAL,
    harrell,
    model_and_rows,
    run,
    study_of,
    synthetic_table,
    terms_of,
    with_follow_up,
    write_study,
)


def test_rotterdams_model_gives_the_published_figures_on_gbsg(tmp_path, shared_data):
    """McLernon et al. (2023). The tolerances are their rounding, and a little for the bands."""
    data = f"data={shared_data / 'survival'}"
    trained, out = run(tmp_path, "study=rotterdam", data, *WHOLE)
    published = [0.34184, 0.57355, 0.30397, -0.81117, 0.36171]
    assert [one.estimate for one in trained.coefficients.values()] == pytest.approx(published, abs=0.001)
    results, _ = run(tmp_path, "study=gbsg", data, f"saved_model={out / 'model'}")
    found = results.metrics[results.judged_on]
    assert found.n == 686
    assert (found.c_index, found.uno_c, found.brier) == pytest.approx((0.65, 0.64, 0.22), abs=0.007)
    assert (found.auc, found.observed_expected, found.hazard_slope) == pytest.approx((0.68, 1.017, 1.056), abs=0.007)
    assert found.ici == pytest.approx(0.030, abs=0.01)


@pytest.mark.parametrize("model", [["model=cox", "model.penalty=ridge"], ["model=logistic"]], ids=["cox", "fedavg"])
def test_flambys_split_of_tcga_reaches_the_c_of_pooled_ridge_cox(tmp_path, shared_data, model):
    results, _ = run(tmp_path, "study=tcga_brca", f"data={shared_data / 'survival'}", "split.column=split", *model)
    assert len(results.hospitals) == 6 and results.metrics["test"].n == 222
    assert results.metrics["test"].c_index == pytest.approx(0.839, abs=0.01)


def at_horizon(time, ending, horizon):
    """Whether each had the event by then, and Graf's weights."""
    censoring = SurvfuncRight(time + 0.5 * (ending == 0), ending == 0)
    uncensored = np.append(1, censoring.surv_prob)[np.searchsorted(censoring.surv_times, np.minimum(time, horizon))]
    return (ending == 1) & (time <= horizon), ((ending > 0) | (time >= horizon)) / uncensored


@pytest.mark.parametrize("kind", ["survival", "competing"])
def test_each_horizon_subgroup_and_hospital_has_the_measures_of_the_pooled_rows(tmp_path, kind):
    study = study_of(tmp_path, kind, synthetic_table(5000), subgroups={"smokers": "smoker"})
    results, out = run(tmp_path, *study, *WHOLE, "distribution=real", "min_cell=1")
    saved, patients = model_and_rows(out, study[1])
    everyone, time, ending = np.arange(len(patients)), patients.response[:, 0], patients.outcome
    risks = saved.model.risks_by(saved.study.kind, patients.values, everyone)
    hazards = saved.model.margins(saved.study.kind, patients.values, everyone)[:, 0]
    for found, place, rows in (
        (results.over_time.horizons["100"], 0, everyone),
        (results.metrics["train"], 1, everyone),
        (results.subgroups["smokers"], 1, patients.values[:, 6] == 1),
        (results.by_hospital.hospitals["B"], 1, patients.sites == "B"),
    ):
        (event, weights), risk = at_horizon(time[rows], ending[rows], (100, 365)[place]), risks[place, rows]
        assert found.auc == pytest.approx(roc_auc_score(event, risk, sample_weight=weights), abs=0.003)
        assert found.observed_expected == pytest.approx(np.average(event, weights=weights) / risk.mean(), abs=0.015)
        if found.brier is not None:
            assert found.brier == pytest.approx(np.average((event - risk) ** 2, weights=weights), abs=0.001)
        if place:
            assert found.c_index == pytest.approx(harrell(time[rows], ending[rows] == 1, hazards[rows]), abs=0.002)

    cuts, benefit, _ = results.metrics["train"].by_class[results.study.classes[1]].curve.net_benefit()
    (event, weights), middle = at_horizon(time, ending, 365), len(cuts) // 2
    gain = np.where(event, 1, -cuts[middle] / (1 - cuts[middle])) * (risks[1] >= cuts[middle])
    assert benefit[middle] == pytest.approx(np.average(gain, weights=weights), abs=0.003)


@pytest.mark.parametrize("update", ["intercept", "slope", "refit"])
def test_an_update_calibrates_a_model_where_events_come_sooner(tmp_path, update):
    _, out = run(tmp_path, *study_of(tmp_path, "survival", synthetic_table(2000)), *WHOLE)
    table = with_follow_up(synthetic_table(6000, seed=1), seed=1)
    study = write_study(tmp_path, table.assign(days=table["days"] // 2), **OUTCOMES["survival"])
    results, _ = run(tmp_path, *study, f"saved_model={out / 'model'}", f"update={update}", "split.test=0.5")
    assert results.comparisons["before updating"].metrics["test"].observed_expected > 1.3
    assert results.metrics["test"].observed_expected == pytest.approx(1, abs=0.05)


def on_the_scale_of_age(table):
    start = np.random.default_rng(2).uniform(50, 70, len(table))
    return table.assign(start=start, days=start + table["days"] / 30 + 0.01), {"entry": "start", "horizons": [60, 75]}


def in_whole_years_of_age(table):
    table, outcome = on_the_scale_of_age(table)
    return table.assign(start=np.floor(table["start"]), days=np.ceil(table["days"])), outcome


def in_steps(first, unit):
    return lambda table: (
        table.assign(start=-1, days=(table["days"] // 120 + first) * unit),
        {"horizons": [unit, 3 * unit]},
    )


@pytest.mark.parametrize(
    "change",
    [on_the_scale_of_age, in_whole_years_of_age, in_steps(0, 1), in_steps(1, 1), in_steps(1, 91), in_steps(1, 0.25)],
    ids=["age", "whole years of age", "0, 1, 2", "1, 2, 3", "visits in days", "visits in years"],
)
def test_a_late_start_and_coarse_times_give_the_curve_the_risks_and_the_c_of_the_pooled_rows(tmp_path, change):
    table, outcome = change(with_follow_up(synthetic_table(3000, missing=0)))
    study = write_study(tmp_path, table, outcome=SURVIVAL | outcome)
    results, out = run(tmp_path, *study, *WHOLE)
    (saved, patients), judged = model_and_rows(out, study[1]), results.metrics["train"]
    rows, curve = (
        (saved.study.kind, patients.values, np.arange(len(table))),
        results.over_time.by_risk["everyone"].curve,
    )
    time, entry, is_event = table["days"].to_numpy(), table["start"].to_numpy(), table["ended"].to_numpy() == 1
    moments, events = np.unique(time[is_event, None], return_counts=True)
    factors = 1 - events / ((entry < moments[:, None]) & (moments[:, None] <= time)).sum(axis=1)
    for at, (found, low, high) in list(
        dict(zip(curve.x, zip(curve.y, curve.low, curve.high, strict=True), strict=True)).items()
    )[1:]:
        assert found == pytest.approx(1 - factors[moments <= at].prod(), abs=0.002 + 0.1 * (high - low))
    assert judged.c_index == pytest.approx(harrell(time, is_event, saved.model.margins(*rows)[:, 0], entry), abs=0.002)
    terms = terms_of(table).drop(columns="intercept")
    pooled = PHReg(time, terms, is_event, entry=entry.clip(-1e-9) + 1e-9, ties="efron").fit()
    assert results.coefficients["x0"].estimate == pytest.approx(pooled.params[0], abs=0.5 * pooled.bse[0])
    ratios, hazards = np.exp(terms.to_numpy() @ pooled.params), []
    for at, count in zip(moments, events, strict=True):  # Efron's baseline
        at_risk, tied = ratios[(entry < at) & (at <= time)].sum(), ratios[is_event & (time == at)].sum()
        hazards.append((1 / (at_risk - tied * np.arange(count) / count)).sum())
    theirs = -np.expm1(-np.outer([np.sum(hazards, where=moments <= one) for one in outcome["horizons"]], ratios))
    assert np.abs(saved.model.risks_by(*rows) - theirs).mean(axis=1).max() < 0.01


def test_the_cox_slope_of_a_fit_is_1_though_some_risks_are_next_to_1(tmp_path):
    table = synthetic_table(4000, missing=0).assign(x0=lambda table: 1.5 * np.exp(0.7 * table["x0"]))
    study = study_of(tmp_path, "survival", table, outcome=SURVIVAL | {"horizons": [400], "until": 400})
    assert run(tmp_path, *study, *WHOLE)[0].metrics["train"].hazard_slope == pytest.approx(1, abs=0.03)


def test_a_stratum_whose_follow_up_ends_early_is_named_and_its_risk_stops_rising(tmp_path):
    table = with_follow_up(synthetic_table(1500, missing=0))
    cut = (table["ward"] == "b") & (table["days"] > 120)
    table = table.assign(days=table["days"].mask(cut, 120), ended=table["ended"].mask(cut, 0))
    results, _ = run(
        tmp_path, *write_study(tmp_path, table, outcome=SURVIVAL, formulas={"f": "x0 + strata(ward)"}), *WHOLE
    )
    (warning,) = (one for one in results.warnings if "stratum" in one)
    early, late = next(risks for name, risks in results.regression.baseline_risks.items() if name in warning)
    assert "b," in warning and early < late < 1.5 * early
