"""No result depends on a variable's origin or unit."""

import numpy as np
import pytest
import xgboost

from common.errors import ConsiliumError
from common.models.saved import SavedModel
from tests.support import risks, run, table_of, unbounded, write_study

RANDOM = np.random.default_rng(0)
DAY, AGE = RANDOM.integers(1, 29, 1500), RANDOM.normal(size=1500)
RECODED = {
    "dates as digits": 20200400 + DAY,
    "epoch milliseconds": 1.6e12 + 86_400_000.0 * DAY,
    "epoch nanoseconds": 1.6e18 + 86_400e9 * DAY,
    "a serial number": -(10.0**14) + DAY,
    "huge": 1e35 * DAY,
    "tiny": 1e-28 * DAY,
}


def fitted(folder, days, *arguments, **variables):
    table = table_of(np.column_stack([days, AGE]), DAY / 10 + 2 * (DAY % 2) + AGE - 3)
    study = write_study(folder, table, variables=unbounded(table) | variables)
    results, out = run(folder, *study, "sites=3", *arguments)
    return results, out, risks(out, study[1])[:, 1]


@pytest.mark.parametrize("model", ["glm", "logistic", "mlp", "xgboost"])
def test_risks_and_table_one_are_the_same_in_any_origin_and_unit(tmp_path, model):
    arguments = [f"model={model}", *["model.rounds=10"] * (model == "mlp"), *["model.trees=30"] * (model == "xgboost")]
    plain, _, expected = fitted(tmp_path, DAY, *arguments)
    for name, days in RECODED.items():
        results, _, found = fitted(tmp_path, days, *arguments)
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)
        unit = np.ptp(days) / np.ptp(DAY)
        first, described = plain.patients.variables["x0"], results.patients.variables["x0"]
        back = (np.array([described.mean, *described.quartiles]) - days.min()) / unit + 1
        assert (*back, described.sd / unit) == pytest.approx((first.mean, *first.quartiles, first.sd), abs=0.3), name


@pytest.mark.parametrize(("code", "origin"), [(99991231, 20200400), (0, 1.6e12)])
def test_a_placeholder_among_the_dates_does_not_merge_the_others(tmp_path, code, origin):
    placeholder = np.arange(len(DAY)) < 60
    expected, found = (
        fitted(tmp_path, np.where(placeholder, code, days), "model=xgboost", "model.trees=30")[2]
        for days in (DAY, origin + DAY)
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("model", ["xgboost", "private_trees"])
def test_exported_trees_name_the_origin_that_they_count_from(tmp_path, model):
    ranges = {"x0": {"type": "number", "range": [20200400, 20200432]}, "x1": {"type": "number", "range": [-6, 6]}}
    _, out, found = fitted(tmp_path, 20200400 + DAY, f"model={model}", "model.trees=30", **ranges)
    saved = SavedModel.read(out / "model")
    assert saved.inputs == ("x0 - 20200400", "x1") and len(saved.model.forest.bins.cuts[0]) >= 27
    stock = xgboost.Booster(model_file=out / "model" / "xgboost.json").inplace_predict(np.column_stack([DAY, AGE]))
    np.testing.assert_allclose(stock, found, atol=1e-5)


def test_values_that_float32_holds_apart_are_exported_as_they_are(tmp_path):
    days = 1.6e12 + 1e9 * RANDOM.normal(size=1500) * 100
    assert SavedModel.read(fitted(tmp_path, days, "model=xgboost", "model.trees=3")[1] / "model").inputs == ("x0", "x1")


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_a_value_that_no_model_can_use_names_its_variable(tmp_path, size):
    with pytest.raises(ConsiliumError, match=r"x0 reaches a size of 2.8e.*another unit"):
        fitted(tmp_path, size * DAY)
