import json

import numpy as np
import pytest
import statsmodels.api as sm
import yaml
from sklearn.metrics import brier_score_loss, roc_auc_score

from client.answers.regression import refits
from tests.references import cases
from tests.references.cases import WHOLE
from tests.support import ROOT, run, synthetic_table, table_of, terms_of, write_study

R = json.loads((ROOT / "tests" / "references" / "r.json").read_text())


def assert_near(found, theirs):
    for name in ("auc", "calibration_slope", "brier"):
        one = found.measures[name]
        error = one.error * (1 + one.samples / theirs["samples"]) ** 0.5
        assert abs(one.corrected - theirs[name]) < 3 * error


def test_corrected_figures_lie_within_monte_carlo_error_of_rms_on_stroke(tmp_path, shared_data):
    arguments = [*cases.arguments(tmp_path, shared_data, "stroke"), "imputation=mean"]
    results, _ = run(tmp_path, *arguments, "bootstrap=200", "distribution=iid")
    assert_near(results.bootstrap, R["validate"]["whole"])
    study = yaml.safe_load((tmp_path / "stroke.yaml").read_text())
    study["formulas"] = {"main": cases.STROKE_SMALL}
    (tmp_path / "stroke.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    assert_near(run(tmp_path, *arguments, "bootstrap=400", "sites=5")[0].bootstrap, R["validate"]["large"])


@pytest.mark.parametrize("classes", [2, 3])
def test_optimism_is_that_of_exact_fits_to_the_hospitals_secret_samples(tmp_path, monkeypatch, classes):
    table, weights, draw = synthetic_table(300, classes, missing=0), np.zeros((60, 300), int), refits.sample_weights

    def noted(cohort, rows, samples):
        weights[:, cohort.patients.ids[rows].astype(int) - 1] = (found := draw(cohort, rows, samples))
        return found

    monkeypatch.setattr(refits, "sample_weights", noted)
    found = run(tmp_path, *write_study(tmp_path, table), *WHOLE, "bootstrap=60")[0].bootstrap
    assert (weights.mean(), weights.var()) == pytest.approx((1, 1), abs=0.05)
    terms, outcome, gaps, each = terms_of(table).to_numpy(), table["y"].to_numpy(), [], []
    for own in weights:
        sample = np.repeat(np.arange(300), own)
        risks = sm.MNLogit(outcome[sample], terms[sample]).fit(disp=0).predict(terms)
        each.append(risks[:, -1])
        sides = []
        for rows in (sample, np.arange(300)):
            y, p = outcome[rows], risks[rows, 1] if classes == 2 else risks[rows]
            sides.append([roc_auc_score(y, p, multi_class="ovr"), brier_score_loss(y, p)])
            if classes == 2:
                log_odds = np.log(p / (1 - p))
                sides[-1].append(sm.Logit(y, np.ones(len(y)), offset=log_odds).fit(disp=0).params[0])
                sides[-1].append(sm.Logit(y, sm.add_constant(log_odds)).fit(disp=0).params[1])
        gaps.append(np.subtract(*sides))
    assert len(found.measures) == len(gaps[0])
    for one, expected in zip(found.measures.values(), np.mean(gaps, axis=0), strict=True):
        assert one.optimism == pytest.approx(expected, abs=0.7 * one.error) and one.samples == 60
    main = sm.MNLogit(outcome, terms).fit(disp=0).predict(terms)[:, -1]
    assert found.mean_error[str(classes - 1)] == pytest.approx(np.abs(each - main).mean(), rel=0.03)
    band = found.instability[str(classes - 1)]
    assert len(band.x) > 5 and (np.array(band.low) < band.x).all() and (np.array(band.x) < band.high).all()


@pytest.mark.parametrize("settings", [[], ["model.penalty=lasso"], ["model.penalty=firth"]], ids=" ".join)
def test_with_gaps_and_penalties_optimism_is_most_of_what_new_patients_show(tmp_path, settings):
    """Less each cohort's luck, which the true model shows too."""
    estimated, seen = [], []
    for seed in range(20):
        random = np.random.default_rng(seed)
        values = random.normal(size=(3300, 12))
        table = table_of(values, values[:, 0] + values[:, 4], seed + 100).assign(part=["train"] * 300 + ["test"] * 3000)
        table.iloc[:, :4] = np.where(random.random((3300, 4)) < 0.3, np.nan, values[:, :4])
        arguments = ["model=glm", "split.column=part", "bootstrap=20", "sites=2", "imputations=5", *settings]
        results, _ = run(tmp_path, *write_study(tmp_path, table), *arguments)
        estimated.append(results.bootstrap.measures["auc"].optimism)
        best = np.nan_to_num(table["x0"]) + table["x4"]
        luck = roc_auc_score(table["y"][:300], best[:300]) - roc_auc_score(table["y"][300:], best[300:])
        seen.append(results.metrics["train"].auc - results.metrics["test"].auc - luck)
    assert 0.5 < np.mean(estimated) / np.mean(seen) < 1.3


def test_two_hundred_samples_take_about_the_round_trips_of_twenty(tmp_path):
    study = write_study(tmp_path, synthetic_table())
    few, many = (run(tmp_path, *study, *WHOLE, f"bootstrap={count}")[0].bootstrap.round_trips for count in (20, 200))
    assert many <= min(few + 3, 20)
