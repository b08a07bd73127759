import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from client.local.contributions import contributions
from common.models.saved import SavedModel
from tests.support import risks, run, table_of, unbounded, write_study

NORMAL = np.random.default_rng(0).normal(size=(6000, 3))


def fitted(folder, table, *arguments, **options):
    study = write_study(folder, table, variables=unbounded(table))
    results, out = run(folder, *study, *arguments, **options)
    return results, out, study[1]


@pytest.mark.parametrize("side", [1, -1])
def test_a_skewed_number_is_logged_only_where_that_fits_better(tmp_path, side):
    values = np.column_stack([side * np.exp(NORMAL[:, :2]), NORMAL[:, 2]])
    table = table_of(values, 1.2 * NORMAL[:, 0] + 0.6 * np.exp(NORMAL[:, 1]) + NORMAL[:, 2] - 2.5)
    shapes = {name: only for name, (only,) in fitted(tmp_path, table)[0].shapes.items()}
    assert shapes["x0"].pole == pytest.approx(0, abs=0.1) and shapes["x1"].pole is shapes["x2"].pole is None
    assert max(-shapes["x1"].low, shapes["x1"].high) > np.quantile(np.exp(NORMAL[:, 1]), 0.99)


def test_a_lab_that_is_mostly_zero_keeps_its_other_values_apart(tmp_path):
    positive = NORMAL[:, 1] > 1.4
    table = table_of(np.exp(2 * NORMAL[:, :1]) * positive[:, None], np.where(positive, 1.5 * NORMAL[:, 0] + 1, -2))
    _, out, data = fitted(tmp_path, table)
    found = pd.Series(risks(out, data)[:, 1]).groupby(pd.qcut(table["x0"][positive], 10)).mean()
    assert (np.diff(found) > 0.005).all()


def test_a_code_for_missing_is_brought_in_to_the_edge_of_the_real_values(tmp_path):
    age = np.where(NORMAL[:, 1] > 2, 9999, np.where(NORMAL[:, 1] < -2, -999, 65 + 10 * NORMAL[:, 0]))
    shape = fitted(tmp_path, table_of(age, NORMAL[:, 0] - 1))[0].shapes["x0"][0]
    assert 28 < shape.low < 38 and 92 < shape.high < 102


def test_only_training_patients_shape_the_model(tmp_path):
    table = table_of(np.exp(NORMAL), NORMAL[:, 0]).assign(part=np.tile(["train", "validation", "test"], 2000))
    other = table.assign(x0=table["x0"].where(table["part"] == "train", 1e6 - table["x0"]))
    first, second = (
        SavedModel.read(fitted(tmp_path, one, "split.column=part")[1] / "model").model for one in (table, other)
    )
    assert first.model_dump_json() == second.model_dump_json() and first.design.terms[0].shape.pole is not None


def test_it_can_be_turned_off_and_glm_never_does_it(tmp_path):
    table = table_of(np.exp(2 * NORMAL), NORMAL[:, 0])
    for argument in ("preprocess=false", "model=glm", "experiment=zhou"):
        results, out, _ = fitted(tmp_path, table, argument, "split.validation=0", "split.test=0")
        design = SavedModel.read(out / "model").model.design
        assert not results.shapes and design.scales == pytest.approx(table.filter(like="x").std(ddof=0))


@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_the_report_states_it_and_explanations_add_up_on_raw_values(tmp_path, model):
    table = table_of(np.exp(2 * NORMAL), NORMAL[:, 0] + np.abs(NORMAL[:, 1]) / 2)
    results, out, data = fitted(tmp_path, table, f"model={model}", "model.rounds=30", report=True)
    stated = pd.read_csv(out / "tables" / "preprocessing.csv").query("Variable == 'x0'").iloc[-1]
    assert stated["Enters the model as"].startswith("log(x") and stated["Upper bound"] == results.shapes["x0"][-1].high
    assert "shifted logarithm" in (out / "report.html").read_text()
    saved = SavedModel.read(out / "model")
    explained = contributions(saved.model, saved.study, table.filter(like="x").to_numpy(), np.arange(50))
    found = risks(out, data)[:50]
    np.testing.assert_allclose(
        (explained.base + explained.values.sum(axis=1))[:, 0], np.log(found[:, 1] / found[:, 0]), atol=1e-4
    )


FAR = NORMAL[:, 2] > 1.55  # 6% of the patients
CREATININE = np.where(FAR, 3 + 17 * np.random.default_rng(1).random(6000), 1 + NORMAL[:, 0] / 5)
DOSE = np.where(FAR, 10, np.digitize(NORMAL[:, 0], [0, 1.1]))
LAB = np.exp(NORMAL[:, 0])
CASES = {
    "a real minority far out": ([CREATININE], 0.35 * CREATININE - 3),
    "a high dose for a few": ([DOSE], 0.4 * DOSE - 2),
    "a code in 6%": ([np.where(FAR, 999, 60 + 10 * NORMAL[:, 0])], 1.5 * NORMAL[:, 0] * ~FAR - 1),
    "a code in 16%": ([np.where(NORMAL[:, 2] > 1, -99, LAB)], 1.5 * NORMAL[:, 0] * (NORMAL[:, 2] <= 1) - 1),
    "the ratio of two skewed labs": ([LAB, LAB * np.exp(NORMAL[:, 1] / 5)], 1.5 * NORMAL[:, 1] - 1),
    "the difference of two skewed labs": ([LAB, LAB + NORMAL[:, 1] / 10], 1.5 * NORMAL[:, 1] - 1),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("seed", [0, 1])
def test_risks_come_close_to_the_true_ones(tmp_path, case, seed):
    columns, log_odds = CASES[case]
    table = table_of(np.column_stack(columns), log_odds, seed + 2)
    _, out, data = fitted(tmp_path, table, f"seed={seed}")
    assert log_loss(table["y"], risks(out, data)) < 1.015 * log_loss(table["y"], 1 / (1 + np.exp(-log_odds)))


def test_plain_averaging_gets_the_same_forms(tmp_path):
    table = table_of(np.exp(2 * NORMAL), NORMAL[:, 0])
    assert fitted(tmp_path, table, "averaging=plain")[0].shapes == fitted(tmp_path, table)[0].shapes != {}


def test_no_bound_is_taken_from_a_few_patients_values(tmp_path):
    table = table_of(np.column_stack([NORMAL[:, 0], np.where(np.arange(6000) < 12, LAB, 0)]), NORMAL[:, 0])
    assert set(fitted(tmp_path, table)[0].shapes) == {"x0"}
