"""No term rests on a few patients, and finding those that would says nothing of them."""

from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm

from client.answers.screening import cross_products
from common.models.design import Design
from common.models.saved import SavedModel
from common.privacy.lanes import to_fixed
from common.protocol.questions.screening import CrossProducts
from common.study import Study
from tests.support import recorded, run, synthetic_table, table_of, terms_of, totals, write_study

FLAGS, PATIENTS = 40, 1200
EVERYONE = ["split.validation=0", "split.test=0", "sites=3"]


def flags_with_twins(seed):
    """x0 and x1 differ in the first patient only, so the difference of their products with a flag is that flag."""
    values = (np.random.default_rng(seed).random((PATIENTS, FLAGS)) < 0.5) * 1
    values[:, 1], values[0, :2] = values[:, 0], (1, 0)
    table = table_of(values, values[:, 2] - values[:, 0])
    return table, {name: {"type": "flag"} for name in table.filter(like="x")}


@pytest.mark.parametrize("model", ["model=logistic", "model=glm"])
def test_until_a_twin_is_left_out_no_total_depends_on_the_odd_patients_other_flags_but_their_counts(tmp_path, model):
    """The odd patient and another swap all their other flags, which changes no count of any one flag."""
    (table, variables), seen = flags_with_twins(0), []
    swapped = table.copy()
    swapped.iloc[[0, 1], 2:FLAGS] = table.iloc[[1, 0], 2:FLAGS].to_numpy()
    for one in (table, swapped):
        _, exchanges = recorded(tmp_path, *write_study(tmp_path, one, variables=variables), model, *EVERYONE)
        asked = [(question, total) for _, question, total in totals(exchanges)]
        first = next(place for place, (question, _) in enumerate(asked) if isinstance(question, CrossProducts))
        assert len({"x0", "x1"} & {term.name for term in asked[first][0].design.terms}) == 1
        seen.append(np.concatenate([np.ravel(array) for _, total in asked[:first] for array in total]))
    np.testing.assert_allclose(*seen, atol=1e-9)


def test_no_patient_moves_a_product_by_more_than_one_step_whatever_the_whitening():
    random = np.random.default_rng(0)
    variables = {f"x{place}": {"type": "number"} for place in range(6)}
    study = Study.model_validate(
        {"name": "s", "outcome": {"column": "y", "classes": ["0", "1"]}, "variables": variables}
    )
    design = Design.unscaled(study.columns)
    for size in (1, 1e3, 1e-3):
        question = CrossProducts(design=design, whitening=size * random.normal(size=(6, 6)))
        patients = SimpleNamespace(values=random.normal(size=(100, 6)), outcome=np.zeros(100))
        patients.values[0] *= 1000
        with_, without = (
            cross_products(SimpleNamespace(study=study, patients=patients, rows=lambda _, r=rows: r), question).products
            for rows in (np.arange(100), np.arange(1, 100))
        )
        steps = [to_fixed(one, question.precision(None)["products"]) for one in (with_, without)]
        assert np.abs(steps[0] - steps[1]).max() == 1


def thin_columns(table):
    """By the kind of fault: the columns that have it, of which one must go."""
    place, x2 = table.index.to_numpy(), table["x2"].to_numpy()
    rare, other, few = (place % 100 == 7) * 1, (place % 100 == 8) * 1, place < 3
    return {
        "near twins": {"x0": table["x0"], "x1": table["x1"]},
        "near opposites": {"x0": table["x0"], "x1": 1 - table["x1"]},
        "twins but for a gap": {"x0": x2[::-1], "x1": np.where(place == 5, np.nan, x2[::-1])},
        "rare near twins": {"x0": rare, "x1": rare | (place == 0)},
        "a rare union but for an overlap": {"x0": rare | (place == 8), "x1": other, "x3": rare | other},
        "a union but for one": {
            "x0": x2[::-1] * table["x0"],
            "x1": x2[::-1] * (1 - table["x0"]),
            "x3": x2[::-1] | (place == np.argmin(x2[::-1])),
        },
        "a rare flag": {"x1": few * 1},
        "number seldom measured": {"x1": np.where(few, place + 1, np.nan)},
        "number mostly constant": {"x1": np.where(few, place + 5, 1)},
        "numbers equal but for one": {"x0": np.sin(place), "x1": np.sin(place) + (place == 9)},
        **{
            f"numbers equal but for one, by {gap} in {odd}": {"x0": np.sin(place), "x1": np.sin(place)}
            | {odd: np.sin(place) + gap * (place == 9)}
            for gap in (4, 15, 40)
            for odd in ("x0", "x1")
        },
        "number that one event has": {
            "x1": np.where((table["y"] == 0) & (place < 80) | (place == table["y"].argmax()), np.sin(place), np.nan)
        },
        "number that is 0 for all events but one": {
            "x1": np.where((table["y"] == 0) | (place == table["y"].argmax()), 2 + np.sin(place), 0)
        },
    }


@pytest.mark.parametrize(
    "model", [["model=logistic"], ["model=glm"], ["experiment=zhou", "model.rounds=2"]], ids=" ".join
)
@pytest.mark.parametrize("kind", thin_columns(flags_with_twins(0)[0]))
def test_a_column_that_rests_on_a_few_patients_gets_no_weight_of_its_own(tmp_path, kind, model):
    table, variables = flags_with_twins(0)
    faulty = thin_columns(table)[kind]
    table = table.assign(x1=np.random.default_rng(5).integers(2, size=PATIENTS)).assign(**faulty)
    variables |= {name: {"type": "number" if "number" in kind else "flag"} for name in faulty}
    results, out = run(tmp_path, *write_study(tmp_path, table, variables=variables), *model, *EVERYONE)
    (gone,) = set(variables) - set(SavedModel.read(out / "model").inputs)
    assert gone in faulty and any(f": {gone}." in text for text in (*results.notes, *results.warnings))


@pytest.mark.parametrize("rare", ["a", "c"])
def test_a_rare_level_joins_the_reference_and_the_fit_is_the_pooled_one_of_the_merged_levels(tmp_path, rare):
    table = synthetic_table()
    reference, other = sorted({"a", "b", "c"} - {rare})
    table.loc[(table["ward"] == rare) & (table.index > 9), "ward"] = other
    assert 0 < (table["ward"] == rare).sum() < 5
    results, _ = run(tmp_path, *write_study(tmp_path, table), "model=glm", "imputation=mean", *EVERYONE[:2])
    merged = sm.Logit(table["y"], terms_of(table.replace({"ward": {rare: reference}}))).fit(disp=0)
    assert {name: one.estimate for name, one in results.coefficients.items()} == pytest.approx(dict(merged.params))
    assert f"ward={rare}" in results.warnings[0]


def test_glm_bounds_a_number_that_one_extreme_value_would_carry_and_says_so(tmp_path):
    table = synthetic_table(missing=0)
    table.loc[0, "x0"] = 5000
    study = write_study(tmp_path, table, variables={name: {"type": "number"} for name in table.filter(like="x")})
    results, _ = run(tmp_path, *study, "model=glm", "folds=3", *EVERYONE[:2])
    ((bounds,),) = results.shapes.values()
    terms = table.filter(like="x").assign(x0=table["x0"].clip(bounds.low, bounds.high), intercept=1)
    reference = sm.Logit(table["y"], terms).fit(disp=0).params
    assert {name: one.estimate for name, one in results.coefficients.items()} == pytest.approx(dict(reference))
    assert "Held within bounds" in results.warnings[0] and results.cross_validation.mean.auc > 0.75
