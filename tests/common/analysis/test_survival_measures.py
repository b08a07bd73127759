"""Measures of a time to an event, against published figures and against their definitions on the pooled rows."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.duration.survfunc import SurvfuncRight

from tests.references.survival_cases import WHOLE
from tests.support import OUTCOMES, harrell, model_and_rows, run, study_of, synthetic_table, with_follow_up, write_study


def test_rotterdams_model_gives_the_published_figures_on_gbsg(tmp_path, shared_data):
    """McLernon et al. (2023). The tolerances are their rounding, and a little for the bands."""
    data = f"data={shared_data / 'survival'}"
    trained, out = run(tmp_path, "study=rotterdam", data, *WHOLE)
    published = [0.34184, 0.57355, 0.30397, -0.81117, 0.36171]
    assert [one.estimate for one in trained.coefficients.values()] == pytest.approx(published, abs=0.001)
    results, _ = run(tmp_path, "study=gbsg", data, f"saved_model={out / 'model'}")
    found = results.metrics[results.judged_on]
    assert found.n == 686
    print(
        "FIG",
        found.c_index,
        found.uno_c,
        found.brier,
        found.auc,
        found.observed_expected,
        found.hazard_slope,
        found.ici,
    )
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
