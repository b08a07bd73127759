import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from client.answers.regression import tables
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from tests.references import cases
from tests.references.cases import WHOLE
from tests.support import ROOT, risks, run, synthetic_table, table_of, terms_of, unbounded, write_study

R = json.loads((ROOT / "tests" / "references" / "r.json").read_text())


@pytest.fixture
def completed(monkeypatch):
    """The function that gives the last run's imputations, [imputations, patients, features], in the file's order."""
    seen, chains_of = {}, tables.chains_of
    monkeypatch.setattr(tables, "chains_of", lambda cohort: seen.setdefault(cohort, chains_of(cohort)))

    def gather(patients):
        found = None
        for cohort, chains in seen.items():
            values, places = cohort.patients.values, cohort.patients.ids.astype(int) - 1
            found = np.zeros((chains.job.chains, patients, values.shape[1])) if found is None else found
            found[:, places] = values
            for group in chains.groups:
                own = group.completed(values, range(values.shape[1]))
                found[:, places[group.rows]] = own.reshape(len(found), len(group.rows), -1)
        return found

    return gather


@pytest.mark.parametrize("case", ["heart", "icu"])
def test_most_coefficients_lie_within_the_monte_carlo_error_of_twenty_of_mices_imputations(tmp_path, shared_data, case):
    """Both sides use a hundred, so that chance hardly enters."""
    results, _ = run(tmp_path, *cases.arguments(tmp_path, shared_data, case), "imputations=100")
    theirs = pd.DataFrame(R["mice"]["pmm"][case])
    ours = pd.DataFrame(map(dict, results.coefficients.values()), list(results.coefficients))
    variables = [term.rstrip("0123456789") for term in theirs["term"][1:]]
    ours = ours.loc[sorted(ours.index, key=lambda name: ["intercept", *variables].index(name.partition("=")[0]))]
    gaps = np.abs(ours["estimate"].to_numpy() - theirs["estimate"])
    # A few differ by more, through the method: mice's own for numbers differ as much (docs/methods.md).
    assert (gaps < 3 * theirs["error"] * (1 + 100 / 20) ** 0.5).mean() > 0.85 and (gaps < theirs["se"]).all()
    assert (ours["se"].to_numpy() / theirs["se"]).median() == pytest.approx(1, abs=0.05)


def test_the_pooling_is_rubins_of_a_fit_to_each_imputation(tmp_path, completed):
    table = synthetic_table(1500, missing=0.3)
    results, _ = run(tmp_path, *write_study(tmp_path, table), *WHOLE)
    numbers = [f"x{place}" for place in range(6)]
    tables_ = [table.assign(**dict(zip(numbers, one.T, strict=False))) for one in completed(1500)]
    fits = [sm.Logit(table["y"], terms_of(one)).fit(disp=0) for one in tables_]
    estimates = pd.DataFrame([fit.params for fit in fits])
    added = 1.05 * estimates.var()
    total = pd.DataFrame([fit.bse**2 for fit in fits]).mean() + added
    for name, found in results.coefficients.items():
        assert found.estimate == pytest.approx(estimates[name].mean(), abs=0.02 * found.se)
        assert found.se == pytest.approx(total[name] ** 0.5, rel=0.04)
        assert found.fmi == pytest.approx(added[name] / total[name], abs=0.06)
    assert results.coefficients["x0"].fmi > 0.15


def missing_at_random(patients=6000, seed=0):
    """x1 is skewed, x2 mostly 0, and hospital A has no x0 at all. Gaps depend on the outcome and on x3."""
    random = np.random.default_rng(seed)
    common = random.normal(size=(patients, 1))
    z = 0.6 * common + 0.8 * random.normal(size=(patients, 6))
    values = np.column_stack([z[:, 0], np.exp(z[:, 1] / 2), np.maximum(z[:, 2] - 0.3, 0), z[:, 3]])
    smoker, ward = z[:, 4] > 0.5, np.searchsorted([-0.5, 0.6], z[:, 5])
    whole = table_of(values, values @ [0.8, 0.7, 0.8, -0.5] + smoker + 0.7 * (ward == 2) - 2.5, seed + 1)
    whole = whole.assign(
        smoker=smoker * 1, ward=np.array(list("abc"))[ward], hospital=random.choice(list("ABCD"), patients)
    )
    table = whole.astype({"smoker": "Int64"})
    for name in ("x1", "x2", "smoker", "ward"):
        table[name] = table[name].mask(random.logistic(size=patients) < whole["x3"] / 2 - whole["y"] - 0.5)
    return whole, table.assign(x0=table["x0"].mask(table["hospital"] == "A"))


def test_numbers_flags_and_categories_come_back_to_the_complete_datas_fit_where_the_mean_does_not(tmp_path, completed):
    whole, table = missing_at_random()
    study, truth = write_study(tmp_path, table), sm.Logit(whole["y"], terms_of(whole)).fit(disp=0).params

    def worst(*arguments):
        found = run(tmp_path, *study, *WHOLE, *arguments)[0].coefficients
        return max(abs(one.estimate - truth[name]) / one.se for name, one in found.items())

    assert worst() < 1.5 and worst("imputation=mean") > 3
    values, known = completed(len(table)), table[["x0", "x1", "x2"]]
    assert not np.isnan(values).any()
    assert (values[..., :3].min(axis=(0, 1)) >= known.min() - 1e-9).all()
    assert (values[..., :3].max(axis=(0, 1)) <= known.max() + 1e-9).all()
    assert set(np.unique(values[..., 4])) == {0, 1} and set(np.unique(values[..., 5])) == {0, 1, 2}
    assert (values[..., 2] == 0).mean() == pytest.approx((whole["x2"] == 0).mean(), abs=0.02)


def test_variables_that_are_nearly_the_same_and_missing_together_keep_their_effect(tmp_path):
    random = np.random.default_rng(2)
    values = random.normal(size=(5000, 1)) + 0.15 * random.normal(size=(5000, 3))
    whole = table_of(values, values.mean(axis=1))
    table = whole.copy()
    table.loc[random.random(5000) < 0.6, ["x0", "x1", "x2"]] = np.nan
    results, _ = run(tmp_path, *write_study(tmp_path, table), *WHOLE)
    assert sum(results.coefficients[f"x{place}"].estimate for place in range(3)) == pytest.approx(1, abs=0.12)


def test_an_interaction_survives_imputation(tmp_path):
    random = np.random.default_rng(3)
    values, smoker = random.normal(size=(6000, 1)), random.random(6000) < 0.5
    table = table_of(values, values[:, 0] * (2 * smoker - 1) * 0.8).assign(smoker=smoker * 1)
    table["x0"] = table["x0"].mask(random.random(6000) < 0.5)
    found = run(tmp_path, *write_study(tmp_path, table, formulas={"f": "x0 * smoker"}), *WHOLE)[0].coefficients
    assert found["x0:smoker"].estimate == pytest.approx(1.6, abs=0.2)


def test_no_held_out_outcome_reaches_the_model_or_a_prediction(tmp_path):
    _, table = missing_at_random(1500)
    table["part"] = np.where(table.index % 3, "train", "test")
    flipped = table.assign(y=np.where(table["part"] == "test", 1 - table["y"], table["y"]))
    found = []
    for one in (table, flipped):
        study = write_study(tmp_path, one)
        results, out = run(tmp_path, *study, "model=glm", "split.column=part")
        found.append((results.metrics["test"].auc, risks(out, study[1])))
    assert np.array_equal(found[0][1], found[1][1]) and found[0][0] + found[1][0] == pytest.approx(1)


def test_the_saved_model_infers_a_gap_from_the_other_variables(tmp_path):
    random = np.random.default_rng(4)
    values = random.normal(size=(3000, 1)) + 0.4 * random.normal(size=(3000, 2))
    whole = table_of(values, 2 * values[:, 0])
    table = whole.assign(x0=whole["x0"].mask(random.random(3000) < 0.3))
    errors = []
    for how in ("multiple", "mean"):
        saved = SavedModel.read(run(tmp_path, *write_study(tmp_path, table), *WHOLE, f"imputation={how}")[1] / "model")
        new = np.column_stack([np.full(3000, np.nan), values[:, 1]])
        best = 2 * values[:, 1] / 1.16
        errors.append(np.abs(saved.model.margins(saved.study.kind, new, np.arange(3000))[:, 0] - best).mean())
    assert errors[0] < 0.15 < 0.4 < errors[1]


def test_complete_data_and_a_few_gaps_give_the_fit_that_the_mean_gives(tmp_path):
    table = synthetic_table(missing=0)
    table.loc[:3, "x0"] = np.nan
    study = write_study(tmp_path, table)
    assert (
        run(tmp_path, *study, *WHOLE)[0].coefficients
        == run(tmp_path, *study, *WHOLE, "imputation=mean")[0].coefficients
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda table: {"smoker": (table["smoker"] * (1 - table["y"])).astype("Int64").mask(table["x0"].isna())},
            "Separation: some values of smoker",
        ),
        (lambda table: {"x1": table["x1"].mask(table["y"] == 1)}, "outcome '1' has x1"),
        (lambda table: {"x1": 12 * table["x0"]}, "collinear, .*x[01], x[01]"),
        (
            lambda table: {"x2": table.index % 97, "x1": (12 * table.index % 1164).where(table["x0"].notna())},
            "collinear",
        ),
    ],
)
def test_imputation_hides_no_separation_or_collinearity(tmp_path, change, message):
    table = synthetic_table(missing=0.2)
    study = write_study(
        tmp_path, table.assign(**change(table)), variables=unbounded(table) | {"smoker": {"type": "flag"}}
    )
    with pytest.raises(ConsiliumError, match=message):
        run(tmp_path, *study, *WHOLE)


def test_a_variable_with_too_many_levels_to_impute_is_named(tmp_path):
    table = synthetic_table()
    table["region"] = pd.Series(table.index % 25, dtype="Int64").mask(table.index % 7 == 0)
    variables = unbounded(table) | {"region": {"type": "category", "levels": list(range(25))}}
    results, _ = run(tmp_path, *write_study(tmp_path, table, variables=variables), *WHOLE)
    assert results.regression.mean_filled == ("region",) and any("given their mean" in one for one in results.warnings)
