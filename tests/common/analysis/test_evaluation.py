"""Every pooled statistic, against a calculation on the pooled patients' own predictions."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import proportion_confint

from client.commands.predict import predict
from client.data.load import load_example
from client.split import split_patients
from common.analysis.evaluation.bands import Bands
from common.draws import draw
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.parts import TEST
from tests.support import run, synthetic_table, terms_of, write_study

EXTRAS = {
    "scores": {
        "rule": {
            "label": "Rule",
            "items": [{"when": "x0 > 0", "points": 2}, {"when": "smoker == 1"}, {"when": "x1 > 0"}],
            "high_risk_from": 2,
        }
    },
    "subgroups": {"smokers": "smoker == 1"},
}


def predictions(out, arguments):
    saved = SavedModel.read(out / "model")
    patients = load_example(saved.study, Path(arguments[1].partition("=")[2]), for_prediction=True)
    predict(saved, patients, out / "p.csv", explain=False, waterfall=None)
    return pd.read_csv(out / "p.csv").filter(like="p_").to_numpy(np.float32)


def placements(y, score):
    wins = (np.sign(score[y == 1][:, None] - score[y == 0][None, :]).astype(float) + 1) / 2
    return wins.mean(axis=1), wins.mean(axis=0)


def delong(y, first, second=None):
    """The AUC, or the difference of two, and its standard error, from every pair of patients."""
    events, others = placements(y, first)
    if second is not None:
        events, others = (own - other for own, other in zip((events, others), placements(y, second), strict=True))
    return events.mean(), (events.var(ddof=1) / len(events) + others.var(ddof=1) / len(others)) ** 0.5


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Hospitals with very different event rates, and one with no event."""
    folder, table = tmp_path_factory.mktemp("judged"), synthetic_table(3000)
    table["part"] = np.array(["train", "test", "validation", "test", "train"])[table.index % 5]
    table.loc[(table["y"] == 1) & (table.index % 3 == 0), "hospital"] = "A"
    table.loc[(table["y"] == 0) & (table.index % 21 == 0), "hospital"] = "E"
    arguments = write_study(folder, table, **EXTRAS)
    results, out = run(folder, *arguments, "model=glm", "split.column=part", "compare=[glm/discrete]")
    table["p"] = predictions(out, arguments)[:, 1]
    table["points"] = 2 * (table["x0"] > 0) + table["smoker"] + (table["x1"] > 0)
    return results, table, table[table["part"] == "test"]


@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_rates_at_the_threshold_are_exact_and_auc_is_close(judged, part):
    results, table, _ = judged
    found, rows = results.metrics[part], table[table["part"] == part]
    y, called = rows["y"], rows["p"] >= np.float32(results.threshold)
    assert found.n == len(rows) and np.array_equal(found.confusion, metrics.confusion_matrix(y, called))
    for name in ("accuracy", "precision", "recall", "f1"):
        assert getattr(found, name) == pytest.approx(getattr(metrics, f"{name}_score")(y, called), abs=1e-14)
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, rows["p"]), abs=0.0005)
    assert found.auprc == pytest.approx(metrics.average_precision_score(y, rows["p"]), abs=0.013)
    for name, (right, among) in {
        "recall": (called, y == 1),
        "specificity": (~called, y == 0),
        "precision": (y, called),
        "npv": (1 - y, ~called),
    }.items():
        assert getattr(found, name) == pytest.approx(right[among].mean())
        assert found.intervals[name] == pytest.approx(
            proportion_confint(right[among].sum(), among.sum(), method="wilson")
        )


def test_the_threshold_is_about_the_highest_that_reaches_the_sensitivity_on_validation_patients(judged):
    assert judged[0].threshold_from == "validation" and 0.9 <= judged[0].metrics["validation"].recall < 0.92


def assert_calibration(found, rows):
    y, p = rows["y"].to_numpy(), rows["p"].to_numpy(float)
    log_odds = np.log(p / (1 - p))
    intercept = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=log_odds).fit(tol=1e-12)
    slope = sm.Logit(y, sm.add_constant(log_odds)).fit(disp=0)
    assert (found.calibration_intercept, found.calibration_slope) == pytest.approx(
        (intercept.params[0], slope.params[1]), abs=1e-5
    )
    assert found.intervals["calibration_intercept"] == pytest.approx(intercept.conf_int()[0], abs=1e-5)
    assert found.intervals["calibration_slope"] == pytest.approx(slope.conf_int()[1], abs=1e-5)
    assert (found.brier, found.observed_expected) == pytest.approx((metrics.brier_score_loss(y, p), y.sum() / p.sum()))
    low, high = np.log(found.intervals["observed_expected"])
    assert (high - low) / 2 == pytest.approx(stats.norm.ppf(0.975) * stats.sem(y, ddof=0) / y.mean())


def test_calibration_matches_statsmodels_overall_and_in_a_subgroup(judged):
    results, _, test = judged
    assert_calibration(results.metrics["test"], test)
    smokers = test[test["smoker"] == 1]
    assert_calibration(results.subgroups["smokers"], smokers)
    assert results.subgroups["smokers"].auc == pytest.approx(
        metrics.roc_auc_score(smokers["y"], smokers["p"]), abs=0.003
    )


def test_every_point_of_every_curve_is_exact(judged):
    results, _, test = judged
    curve, y, p = results.metrics["test"].by_class["1"].curve, test["y"].to_numpy(), test["p"].to_numpy()
    called = p >= np.array([*curve.cuts[::-1], 0], np.float32)[:, None]
    assert len(called) > 40
    np.testing.assert_allclose(
        np.array(curve.roc())[:, 1:], [called[:, y == 0].mean(axis=1), called[:, y == 1].mean(axis=1)]
    )
    np.testing.assert_allclose(curve.precision_recall()[1], [y[row].mean() for row in called])
    for threshold, model, everyone in zip(*curve.net_benefit(), strict=True):
        gain = np.where(y, 1, -threshold / (1 - threshold))
        assert (model, everyone) == pytest.approx(((gain * (p >= threshold)).mean(), gain.mean()))
    predicted, events, patients = curve.calibration()
    groups = np.split(np.argsort(p), np.cumsum(patients).astype(int)[:-1])
    assert len(groups) == 10 and events.tolist() == [y[group].sum() for group in groups]
    np.testing.assert_allclose(predicted, [p[group].mean() for group in groups], atol=5e-5)


def test_delong_is_exact_on_gridded_scores(judged):
    """Both predictors take few values, so their grids lose nothing."""
    results, _, test = judged
    y, points = test["y"].to_numpy(), test["points"].to_numpy()
    auc, error = delong(y, points)
    assert results.comparisons["Rule"].metrics["test"].intervals["auc"] == pytest.approx(
        stats.norm.interval(0.95, auc, error), abs=1e-12
    )
    assert results.comparisons["Rule"].metrics["test"].recall == (points >= 2)[y == 1].mean()


def test_the_paired_test_is_exact_on_gridded_scores(tmp_path):
    table = synthetic_table(1500)
    arguments = write_study(tmp_path, table, **EXTRAS)
    results, out = run(tmp_path, *arguments, "model=glm", "features=discrete", "split.validation=0", "split.test=0")
    points = 2 * (table["x0"] > 0) + table["smoker"] + (table["x1"] > 0)
    gap, error = delong(table["y"].to_numpy(), predictions(out, arguments)[:, 1], points.to_numpy())
    found = results.comparisons["Rule"].versus["train"]["1"]
    assert (found.auc, *found.interval) == pytest.approx((gap, *stats.norm.interval(0.95, gap, error)), abs=1e-12)
    assert found.p == pytest.approx(2 * stats.norm.sf(abs(gap / error)), rel=1e-8)


def test_delong_is_within_a_thousandth_on_raw_scores(judged):
    results, _, test = judged
    y, p = test["y"].to_numpy(), test["p"].to_numpy()
    assert results.metrics["test"].intervals["auc"] == pytest.approx(
        stats.norm.interval(0.95, *delong(y, p)), abs=0.001
    )
    expected = stats.norm.interval(0.95, *delong(y, p, test["points"].to_numpy()))
    assert results.comparisons["Rule"].versus["test"]["1"].interval == pytest.approx(expected, abs=0.001)


def test_specificity_at_the_scores_sensitivity(judged):
    results, _, test = judged
    matched, y, flagged = results.comparisons["Rule"].matched, test["y"], test["points"] >= 2
    false, true, _ = metrics.roc_curve(y, test["p"], drop_intermediate=False)
    assert 0 <= (~flagged)[y == 0].mean() - matched.score_specificity < 5 / (y == 0).sum()
    assert 0 <= 1 - false[true >= flagged[y == 1].mean()][0] - matched.model_specificity < 15 / (y == 0).sum()


def test_hospitals_and_their_random_effects_summary(judged):
    results, _, test = judged
    own, logs = results.by_hospital.hospitals, {"auc": [], "observed_expected": []}
    assert (own["E"].auc, own["E"].hidden, own["E"].classes[1]) == (None, False, 0)
    for name in "ABCD":
        y, p = test.loc[test["hospital"] == name, ["y", "p"]].to_numpy().T
        auc, error = delong(y, p)
        assert (own[name].auc, own[name].observed_expected) == pytest.approx((auc, y.sum() / p.sum()), abs=0.002)
        auc, error = own[name].auc, np.ptp(own[name].intervals["auc"]) / 2 / stats.norm.ppf(0.975)
        logs["auc"].append((np.log(auc / (1 - auc)), (error / auc / (1 - auc)) ** 2))
        logs["observed_expected"].append((np.log(y.sum() / p.sum()), (1 - y.mean()) / y.sum()))
    for name, back in (("auc", stats.logistic.cdf), ("observed_expected", np.exp)):
        reference, found = (
            combine_effects(*np.array(logs[name]).T, method_re="dl"),
            getattr(results.by_hospital, name)["1"],
        )
        mean, sd = (
            (reference.mean_effect_re, reference.sd_eff_w_re)
            if reference.tau2 > 0
            else (reference.mean_effect_fe, reference.sd_eff_w_fe)
        )
        assert (found.estimate, *found.interval) == pytest.approx(
            back([mean, *stats.norm.interval(0.95, mean, sd)]), abs=1e-5
        )
        assert (found.tau2, found.i2) == pytest.approx((max(reference.tau2, 0), max(reference.i2, 0)), abs=1e-5)
    assert results.by_hospital.observed_expected["1"].tau2 > 0


def test_table_one_and_the_flow(judged):
    results, table, _ = judged
    for found, rows in (
        (results.patients, table),
        (results.patients_by_hospital["B"], table[table["hospital"] == "B"]),
    ):
        x = found.variables["x1"]
        assert (found.n, found.outcome["1"], x.missing) == (len(rows), rows["y"].sum(), rows["x1"].isna().sum())
        assert (x.mean, x.sd) == pytest.approx((rows["x1"].mean(), rows["x1"].std()), rel=1e-3)
        assert found.variables["ward"].counts == rows["ward"].value_counts().to_dict()
        assert found.variables["smoker"].counts["yes"] == rows["smoker"].sum()
    assert results.patients.variables["x1"].quartiles == pytest.approx(
        list(table["x1"].quantile([0.25, 0.5, 0.75])), abs=0.01
    )
    assert results.flow.read == len(table)


def test_several_classes_match_scikit_learn(tmp_path):
    table = synthetic_table(2400, classes=3).assign(part=lambda t: np.where(t.index % 2, "train", "test"))
    arguments = write_study(tmp_path, table)
    results, out = run(tmp_path, *arguments, "model=xgboost", "model.trees=30", "split.column=part")
    found, y, p = results.metrics["test"], table["y"][::2], predictions(out, arguments)[::2]
    assert np.array_equal(found.confusion, metrics.confusion_matrix(y, p.argmax(axis=1)))
    expected = metrics.classification_report(y, p.argmax(axis=1), output_dict=True)
    for name, rates in {**found.by_class, "macro avg": found, "weighted avg": found.weighted}.items():
        assert (rates.precision, rates.recall, rates.f1) == pytest.approx(
            [expected[name][key] for key in ("precision", "recall", "f1-score")]
        )
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"), abs=0.001)
    assert found.by_class["2"].auc == pytest.approx(metrics.roc_auc_score(y == 2, p[:, 2]), abs=0.001)
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, p), abs=1e-6)


@pytest.mark.parametrize("folds", [3, "hospitals"])
def test_cross_validation_refits_everything_inside_each_fold(tmp_path, folds):
    table = synthetic_table(missing=0.3)
    table["x0"] += 2 * (table["hospital"] == "A")  # so that the imputed mean depends on the fold
    arguments = [*write_study(tmp_path, table), "imputation=mean"]
    results, out = run(tmp_path, *arguments, "model=glm", f"folds={folds}", "split.validation=0")
    patients = load_example(SavedModel.read(out / "model").study, Path(arguments[1].partition("=")[2]))
    table["fold"] = (
        table["hospital"] if folds == "hospitals" else (1 + 3 * draw(patients.keys, "fold", 0)).astype(int).astype(str)
    )
    table = table[split_patients(patients, 0, 0, 0.2) != TEST]
    assert set(results.cross_validation.folds) == set(table["fold"])
    for name, found in results.cross_validation.folds.items():
        train, test = table[table["fold"] != name], table[table["fold"] == name]
        p = (
            sm.Logit(train["y"], terms_of(train))
            .fit(disp=0)
            .predict(terms_of(test.fillna(train.mean(numeric_only=True))))
        )
        assert (found.brier, found.observed_expected) == pytest.approx(
            (metrics.brier_score_loss(test["y"], p), test["y"].sum() / p.sum()), abs=1e-4
        )
        assert found.auc == pytest.approx(metrics.roc_auc_score(test["y"], p), abs=0.005)
    assert results.cross_validation.mean.auc == pytest.approx(
        np.mean([fold.auc for fold in results.cross_validation.folds.values()])
    )
    assert results.coefficients == run(tmp_path, *arguments, "model=glm", "split.validation=0")[0].coefficients


def test_a_saved_model_is_judged_on_other_hospitals_without_training(tmp_path):
    developed, out = run(tmp_path, *write_study(tmp_path, synthetic_table()), "model=xgboost", "model.trees=20")
    others = synthetic_table(1100, seed=5)
    arguments = write_study(tmp_path, others)
    results, _ = run(tmp_path, arguments[1], f"saved_model={out / 'model'}")
    p = predictions(out, arguments)[:, 1]
    assert (results.threshold, results.traffic.round_trips, results.metrics["train"].n) == (developed.threshold, 0, 0)
    assert results.metrics["test"].recall == metrics.recall_score(others["y"], p >= np.float32(results.threshold))
    assert results.metrics["test"].auc == pytest.approx(metrics.roc_auc_score(others["y"], p), abs=0.001)
    with pytest.raises(ConsiliumError, match="other variables"):
        run(tmp_path, "study=pte", f"saved_model={out / 'model'}")


def test_each_hospital_keeps_its_own_tables(tmp_path):
    table = synthetic_table(800).assign(part=lambda t: np.where(t.index % 2, "train", "test"))
    arguments = write_study(tmp_path, table)
    results, out = run(tmp_path, *arguments, "model=xgboost", "model.trees=3", "split.column=part")
    own, folder = (
        table.assign(p=predictions(out, arguments)[:, 1]).query("hospital == 'C'"),
        out / "hospitals/C/results" / results.run,
    )
    assert pd.read_csv(folder / "patients.csv", index_col=0).loc["x2", "mean"] == pytest.approx(own["x2"].mean())
    (line,), test = pd.read_csv(folder / "performance.csv").itertuples(), own.query("part == 'test'")
    assert (line.observed, line.expected, line.auc) == pytest.approx(
        (test["y"].sum(), test["p"].sum(), metrics.roc_auc_score(test["y"], test["p"]))
    )
    assert (folder / "model" / "xgboost.json").read_bytes() == (out / "model" / "xgboost.json").read_bytes()


def test_average_precision_within_a_band_is_the_mean_over_its_orders():
    bands = Bands(np.array([0.3, 0.6]), np.array([[3, 1], [1, 0], [2, 2]]), np.zeros(3))
    orders = [[*low, 0, *high] for low in set(permutations([0, 0, 0, 1])) for high in set(permutations([0, 0, 1, 1]))]
    assert bands.average_precision(tied=False) == pytest.approx(
        np.mean([metrics.average_precision_score(y, range(9)) for y in orders])
    )
    assert bands.average_precision(tied=True) == pytest.approx(
        metrics.average_precision_score(orders[0], [0] * 4 + [1] + [2] * 4)
    )


def test_a_fold_without_a_fit_is_named_and_the_others_are_kept(tmp_path):
    table = synthetic_table(600)
    table.loc[(table["y"] == 0) & (table["hospital"] != "D"), "smoker"] = 0
    results, _ = run(tmp_path, *write_study(tmp_path, table), "model=glm", "folds=hospitals")
    assert [fold.auc is None for fold in results.cross_validation.folds.values()] == [False, False, False, True]
    assert "Fold D has no model" in results.notes[0] and "Separation" in results.notes[0]


def test_ids_that_restart_at_each_hospital_can_have_a_fixed_split(tmp_path):
    table = synthetic_table(400).assign(id=lambda t: t.groupby("hospital").cumcount(), part=["train", "test"] * 200)
    assert (
        run(tmp_path, *write_study(tmp_path, table, id="id"), "model=glm", "split.column=part")[0].metrics["test"].n
        == 200
    )


def test_a_threshold_that_would_flag_everyone_is_chosen_on_training_patients_instead(tmp_path):
    table = synthetic_table(900, missing=0).assign(part=lambda t: np.where(t.index < 30, "validation", "train"))
    table.loc[0, ["x0", "y"]] = -9, 1
    results, _ = run(tmp_path, *write_study(tmp_path, table), "model=glm", "split.column=part", "sensitivity=0.95")
    assert results.metrics["validation"].classes[1] >= 5 and results.threshold_from == "train" and results.threshold > 0
