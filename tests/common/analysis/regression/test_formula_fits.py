import json
import re

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from client.local.contributions import contributions
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.protocol.questions.screening import TermMoments
from common.protocol.safe_bounds import beyond_safe_bounds
from common.study.transforms import KNOT_SHARES
from tests.references import cases
from tests.support import ROOT, configure, recorded, risks, run, synthetic_table, terms_of, totals, write_study

R = json.loads((ROOT / "tests" / "references" / "r.json").read_text())
WHOLE = [*cases.WHOLE, "imputation=mean"]


def fitted(folder, table, formula, *arguments):
    study = write_study(folder, table, formulas={"main": formula})
    results, out = run(folder, *study, *WHOLE, *arguments)
    return results, risks(out, study[1]), SavedModel.read(out / "model")


@pytest.mark.parametrize("sites", [1, 5, 12])
def test_splines_and_an_interaction_match_lrm_on_stroke(tmp_path, shared_data, sites):
    arguments = cases.arguments(tmp_path, shared_data, "stroke")
    results, out = run(tmp_path, *arguments, "imputation=mean", "distribution=iid", f"sites={sites}")
    names = [re.sub("^delay", "log(delay + 1)", name.replace(" * ", ":")) for name in R["lrm"]["term"][1:]]
    assert set(results.coefficients) == {"intercept", *names}
    found = [results.coefficients[name] for name in ("intercept", *names)]
    assert [one.estimate for one in found] == pytest.approx(R["lrm"]["estimate"], abs=1e-6)
    assert [one.se for one in found] == pytest.approx(R["lrm"]["se"], rel=0.01)
    saved, patients = SavedModel.read(out / "model"), cases.made_up_rows().to_numpy(float)
    predicted = saved.model.probabilities(saved.study.kind, patients, np.arange(len(patients)))[:, 1]
    assert predicted == pytest.approx(R["lrm"]["risks"], abs=1e-6)

    ours = {(one.of, one.part): (one.chi_square, one.df) for one in results.regression.tests}
    theirs = list(zip(R["lrm"]["tests"]["chi_square"], R["lrm"]["tests"]["df"], strict=True))
    for place, part in enumerate(["all", "interactions", "non-linear"]):  # anova's first rows are of age.
        assert ours["age", part] == pytest.approx(theirs[place], rel=0.01)
    assert ours["(the whole model)", "all"] == pytest.approx(theirs[-1], rel=0.01)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("poly(x1, 2) * smoker + relevel(ward, c)", "(x1 + I(x1**2)) * smoker + C(ward, Treatment('c'))"),
        ("log(x0 + 9) + sqrt(x2 + 9) * x1", "np.log(x0 + 9) + np.sqrt(x2 + 9) * x1"),
        ("smoker * ward * x0", "smoker * ward * x0"),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_other_terms_match_statsmodels_with_means_for_gaps(tmp_path, ours, theirs, classes):
    table = synthetic_table(classes=classes, missing=0 if ours.count("*") > 1 else 0.1)
    results, found, _ = fitted(tmp_path, table, ours)
    reference = smf.mnlogit(f"y ~ {theirs}", table.fillna(table.mean(numeric_only=True))).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(found, reference.predict(), atol=1e-7)
    assert sorted(one.se for one in results.coefficients.values()) == pytest.approx(
        sorted(reference.bse.to_numpy().ravel()), rel=0.01
    )


def test_an_offset_has_the_coefficient_one(tmp_path):
    table = synthetic_table(missing=0)
    results, found, _ = fitted(tmp_path, table, "x1 + smoker + offset(x0 + 2)")
    reference = smf.glm("y ~ x1 + smoker", table, family=sm.families.Binomial(), offset=table["x0"] + 2).fit(tol=1e-12)
    assert [one.estimate for one in results.coefficients.values()] == pytest.approx(list(reference.params), abs=1e-7)
    np.testing.assert_allclose(found[:, 1], reference.fittedvalues, atol=1e-7)
    assert results.regression.equation["offset(x0 + 2)"] == 1
    with pytest.raises(ConsiliumError, match="An offset is in the unit of the linear predictor"):
        fitted(tmp_path, table, "x1 + offset(x0 * 3) + offset(x0 * 3.1)")


@pytest.mark.parametrize("count", [3, 5])
def test_knots_lie_at_harrells_quantiles_wherever_the_patients_are(tmp_path, count):
    table = synthetic_table(missing=0).assign(x1=lambda table: np.exp(table["x1"]))
    found = [
        fitted(tmp_path, table, f"rcs(log(x1), {count})", "distribution=iid", f"sites={sites}")[0].regression.knots
        for sites in (1, 7)
    ]
    assert found[0] == found[1]
    assert [(np.log(table["x1"]) < knot).mean() for knot in found[0]["log(x1)"]] == pytest.approx(
        KNOT_SHARES[count], abs=0.01
    )


def test_a_spline_of_two_values_is_straight_and_says_so(tmp_path):
    table = synthetic_table(missing=0).assign(x1=lambda table: (table["x1"] > 0) * 3.0)
    results, *_ = fitted(tmp_path, table, "rcs(x1, 4) + x0")
    assert list(results.coefficients) == ["intercept", "x1", "x0"] and "x1 is a straight line" in results.notes[0]


def test_a_logarithm_of_zero_stops_training_and_is_missing_in_prediction(tmp_path):
    table = synthetic_table(missing=0).assign(x1=lambda table: np.exp(table["x1"]))
    _, _, saved = fitted(tmp_path, table, "log(x1) + x0")
    patients = np.zeros((2, 8))
    patients[1, 1] = np.nan
    assert np.ptp(saved.model.margins(saved.study.kind, patients, np.arange(2))) == 0
    assert saved.model.design.familiar[1].unfamiliar(patients[:, 1]).undefined.tolist() == [True, False]
    table.loc[3, "x1"] = 0
    with pytest.raises(ConsiliumError, match=r"needs x1 to be above 0.*log\(x1 \+ 1\)"):
        fitted(tmp_path, table, "log(x1) + x0")
    assert fitted(tmp_path, table, "sqrt(x1) + x0")[0].coefficients


@pytest.mark.parametrize(("smoker", "ward"), [(1, "c"), (0, "c"), (1, "a"), (0, "a")])
@pytest.mark.parametrize("patients", [0, 2])
def test_a_cell_of_a_few_gets_no_effect_of_its_own_even_in_the_reference(tmp_path, smoker, ward, patients):
    table = synthetic_table(missing=0)
    table = table.drop(table.index[(table["smoker"] == smoker) & (table["ward"] == ward)][patients:])
    results, _, saved = fitted(tmp_path, table, "smoker * ward")
    assert len(results.coefficients) == 5 and "Left out of the regression" in results.warnings[0]
    values = np.zeros((len(table), 8))
    values[:, 6], values[:, 7] = table["smoker"], table["ward"].map("abc".index)
    matrix = sm.add_constant(saved.model.design.matrix(values, np.arange(len(table))))
    assert (np.linalg.qr(matrix)[0] ** 2).sum(axis=1).max() < 0.05  # No patient's leverage stands out.


def test_contrasts_and_curves_are_those_of_the_equation(tmp_path):
    table = synthetic_table(missing=0)
    results, *_ = fitted(tmp_path, table, "poly(x1, 2) * smoker + x0")
    reference = smf.logit("y ~ (x1 + I(x1**2)) * smoker + x0", table).fit(disp=0)
    contrast = next(one for one in results.regression.contrasts if (one.variable, one.where) == ("x1", "smoker = yes"))
    high, low = map(float, contrast.change.split(" against "))
    assert [low, high] == pytest.approx(list(table["x1"].quantile([0.25, 0.75])), abs=0.03)
    change = {"x1": high - low, "I(x1 ** 2)": high**2 - low**2}
    test = reference.t_test([change.get(name.removesuffix(":smoker"), 0) for name in reference.params.index])
    assert (contrast.effect.estimate, contrast.effect.se) == pytest.approx(
        (test.effect.item(), test.sd.item()), rel=0.01
    )
    curve = results.regression.effects["x1"]["smoker = no"]
    typical = {
        "x1": np.array(curve.x),
        "smoker": np.zeros(len(curve.x)),
        "x0": np.full(len(curve.x), table["x0"].median()),
    }
    expected = reference.get_prediction(typical).summary_frame()[["predicted", "ci_lower", "ci_upper"]]
    np.testing.assert_allclose(np.transpose([curve.y, curve.low, curve.high]), expected, atol=0.01)


def test_shap_shares_an_interaction_out_as_shapley_would(tmp_path):
    from shap import ExactExplainer

    table = synthetic_table(missing=0)
    _, _, saved = fitted(tmp_path, table, "rcs(x1, 3) * x0 * x2")
    values = np.zeros((5, 8))
    values[:, :3] = table[["x0", "x1", "x2"]][:5]
    mean = np.append(table[["x0", "x1", "x2"]].mean(), np.zeros(5))[None]
    exact = ExactExplainer(lambda rows: saved.model.margins(saved.study.kind, rows, np.arange(len(rows)))[:, 0], mean)
    found = contributions(saved.model, saved.study, values, np.arange(5))
    np.testing.assert_allclose(found.values[..., 0], exact(values).values, atol=1e-9)


def test_formulas_are_chosen_and_compared_by_name_and_repeated_in_folds(tmp_path):
    study = write_study(tmp_path, synthetic_table(), formulas={"full": "rcs(x1, 4) + x0 * smoker", "small": "x0"})
    results, _ = run(tmp_path, *study, "model=glm", "compare=[glm/small,logistic]", "folds=3")
    small, _ = run(tmp_path, *study, "model=glm", "formula=small")
    assert list(small.coefficients) == ["intercept", "x0"] and results.regression.knots
    assert results.cross_validation.mean.auc > results.comparisons["glm/small"].metrics["train"].auc + 0.03
    assert len(run(tmp_path, *study, "model=glm", "formula=all")[0].coefficients) == 10
    for arguments, message in [
        (["model=glm", "formula=smal"], "no formula named 'smal'.*Did you mean 'small'"),
        (["formula=small"], "add model=glm"),
        (["model=glm", "top_k=2"], "formula=all"),
        (["bootstrap=200"], "needs model=glm"),
    ]:
        with pytest.raises(ConsiliumError, match=message):
            run(tmp_path, *study, *arguments)


def test_no_odds_ratio_is_given_for_a_combination_that_nobody_has(tmp_path):
    table = synthetic_table(missing=0).query("not (smoker == 1 and ward == 'a')")
    results, *_ = fitted(tmp_path, table, "smoker * ward")
    assert "no odds ratio is given: smoker = yes with ward = a" in results.warnings[1]
    given = {(one.change, one.where) for one in results.regression.contrasts}
    assert given == {
        *(("yes against no", f"ward = {ward}") for ward in "bc"),
        *((f"{ward} against a", "smoker = no") for ward in "bc"),
    }


def test_knots_that_enclose_a_few_patients_get_no_curved_term(tmp_path):
    table = synthetic_table(400, missing=0)
    knots = np.sort(table["x0"])[200] + np.array([-2, -1, 0, 1, 2]) * 1e-3
    results, *_ = fitted(tmp_path, table, f"rcs(x0, {[-1, *knots.tolist(), 1]}) * x1", "model.ridge=1")
    assert list(results.coefficients) == ["intercept", "x0", "x1", "x0:x1"] and "x0'" in results.warnings[0]


@pytest.mark.parametrize("name", ["smoker", "x1"])
def test_the_sums_of_a_product_do_not_mark_the_one_patient_who_lacks_a_factor(tmp_path, name):
    table = synthetic_table(400, missing=0, levels=40).astype({"smoker": "Int64"})
    table.loc[0, name] = None
    study = write_study(tmp_path, table, formulas={"main": f"{name} * (x2 + x3)"})
    for _, question, sums in totals(recorded(tmp_path, *study, *WHOLE)[1]):
        if isinstance(question, TermMoments):
            whole = sums.first + 400 * question.design.centres
    assert whole == pytest.approx(np.rint(whole), abs=1e-6)


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"a": "(x0 + x1 + x2 + x3 + x4 + x5 + smoker)^2"}, "at most 20"),
        ({"a": "rcs(x0, [0, 1, 2]) * x1", "b": "rcs(x0, [0.01, 1, 2]) * x1"}, "Two forms of x0"),
    ],
)
def test_interactions_that_could_describe_a_patient_are_beyond_the_safe_bounds(tmp_path, formulas, message):
    config = configure(
        tmp_path,
        *write_study(tmp_path, synthetic_table(50), formulas=formulas),
        "model=glm",
        f"compare=[{'glm/b' * ('b' in formulas)}]",
    )
    (fault,) = beyond_safe_bounds(config.study_and_model()[0], config.settings(test_hospitals=False))
    assert message in fault


@pytest.mark.parametrize("missing", [0, 0.1])
def test_several_stays_of_a_person_get_robust_standard_errors(tmp_path, missing):
    table = synthetic_table(400, missing=missing).assign(person=range(400))
    table = table.loc[table.index.repeat(1 + table.index % 4)].reset_index(drop=True)
    table["x5"] += np.random.default_rng(1).normal(size=len(table))  # Or a stay would be a repeated row.
    study = write_study(tmp_path, table, id="person", stays="all")
    results, _ = run(tmp_path, *study, *cases.WHOLE)
    reference = sm.Logit(table["y"], terms_of(table)).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": table["person"]}
    )
    assert {name: one.se for name, one in results.coefficients.items()} == pytest.approx(
        dict(reference.bse), rel=0.02 + missing
    )
