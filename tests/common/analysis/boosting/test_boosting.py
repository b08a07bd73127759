import json

import numpy as np
import pytest
import xgboost

from benchmarks.accuracy import stock_parameters
from client.local.contributions import contributions
from common.models.saved import SavedModel
from common.models.trees import gradient_format
from tests.support import one_hot, run, synthetic_table, write_study

EVERYONE = ["split.validation=0", "split.test=0"]
EXACT = ["model=xgboost", "model.subsample=1", "model.colsample_bytree=1", "model.early_stopping=0", *EVERYONE]


def ours_and_stock(folder, table, *arguments):
    results, out = run(folder, *write_study(folder, table), *EXACT, *arguments)
    settings = results.settings.candidates["xgboost"].model
    stock = xgboost.train(
        stock_parameters(settings, table["y"].nunique()), xgboost.DMatrix(one_hot(table), table["y"]), settings.trees
    )
    return xgboost.Booster(model_file=out / "model" / "xgboost.json"), stock, out


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "arguments", [[], ["model.eta=0.3", "model.min_child_weight=1", "model.reg_lambda=1", "model.gamma=0.5"]]
)
def test_predictions_and_shap_equal_stock_xgboost_on_binned_rows(tmp_path, classes, arguments):
    table = synthetic_table(classes=classes, levels=12)
    ours, stock, out = ours_and_stock(tmp_path, table, "model.trees=50", *arguments)
    matrix = xgboost.DMatrix(one_hot(table))
    np.testing.assert_allclose(ours.predict(matrix), stock.predict(matrix), atol=1e-5)

    saved, values = SavedModel.read(out / "model"), table.assign(ward=table["ward"].map("abc".index)).iloc[:300, :8]
    explained = contributions(saved.model, saved.study, values.to_numpy(float), np.arange(300))
    expected = stock.predict(matrix, pred_contribs=True)[:300].reshape(300, -1, 11).transpose(0, 2, 1)
    np.testing.assert_allclose(explained.values[:, :7], expected[:, :7], atol=1e-4)
    np.testing.assert_allclose(explained.values[:, 7], expected[:, 7:10].sum(axis=1), atol=1e-4)
    margins = ours.predict(matrix, output_margin=True)[:300].reshape(300, -1)
    np.testing.assert_allclose(explained.values.sum(axis=1) + explained.base, margins, atol=1e-4)


def test_a_cohort_too_large_for_narrow_lanes_equals_stock_xgboost(tmp_path):
    table = synthetic_table(70_000, levels=12)
    assert gradient_format(len(table)) == (19, False)
    ours, stock, _ = ours_and_stock(tmp_path, table, "model.trees=6", "model.max_depth=5")
    np.testing.assert_allclose(ours.inplace_predict(one_hot(table)), stock.inplace_predict(one_hot(table)), atol=1e-5)


def test_missingness_alone_can_be_a_split(tmp_path):
    table = synthetic_table(levels=8)
    table["x5"] = np.where((table["y"] == 1) & (table.index % 3 > 0), np.nan, table["x5"].fillna(0))
    ours, stock, _ = ours_and_stock(tmp_path, table, "model.trees=10")
    assert json.loads(ours.get_dump(dump_format="json")[0])["split"] == "f5"
    np.testing.assert_allclose(ours.inplace_predict(one_hot(table)), stock.inplace_predict(one_hot(table)), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_model_is_the_same_bytes_however_the_patients_are_spread(tmp_path, classes):
    study = [*write_study(tmp_path, synthetic_table(classes=classes)), "model=xgboost", "model.trees=25"]
    spreads = [
        ["distribution=iid", "sites=1"],
        ["distribution=iid", "sites=3"],
        ["distribution=non_iid_strong", "sites=12"],
        ["distribution=real"],
        ["distribution=non_iid", "sites=3", "runtime=processes"],
    ]
    models = {(run(tmp_path, *study, *spread)[1] / "model" / "xgboost.json").read_bytes() for spread in spreads}
    assert len(models) == 1
    assert (run(tmp_path, *study, "seed=1")[1] / "model" / "xgboost.json").read_bytes() not in models


def test_hospitals_that_lack_a_class_a_level_or_a_variable_give_the_pooled_model(tmp_path):
    table = synthetic_table(classes=3, levels=8).assign(x4=1.0)
    table["hospital"] = np.where((table["y"] < 2) & (table["ward"] != "c") & (table.index % 2 == 0), "A", "B")
    table.loc[table["ward"] == "a", "hospital"] = np.where(table.loc[table["ward"] == "a", "y"] < 2, "A", "C")
    table.loc[table["hospital"] == "A", "x0"] = np.nan
    ours, stock, _ = ours_and_stock(tmp_path, table, "model.trees=10")
    assert len(ours.get_dump()) == 30
    np.testing.assert_allclose(ours.inplace_predict(one_hot(table)), stock.inplace_predict(one_hot(table)), atol=1e-5)


def test_early_stopping_keeps_the_round_with_the_least_validation_loss(tmp_path):
    table = synthetic_table(600).assign(part=lambda t: np.where(t.index < 400, "train", "validation"))
    results, out = run(tmp_path, *write_study(tmp_path, table), "model=xgboost", "model.eta=0.5", "split.column=part")
    losses = [loss.validation for loss in results.losses]
    assert results.rounds == np.argmin(losses) == len(losses) - 21
    booster, held_out = xgboost.Booster(model_file=out / "model" / "xgboost.json"), table[400:]
    assert booster.num_boosted_rounds() == results.rounds
    p = booster.inplace_predict(one_hot(held_out))
    assert min(losses) == pytest.approx(-np.log(np.where(held_out["y"], p, 1 - p)).mean(), abs=1e-5)


def test_subsampling_takes_the_stated_shares_of_rows_and_columns(tmp_path):
    study = [*write_study(tmp_path, synthetic_table()), *EXACT, "model.trees=20"]
    whole, half = (
        SavedModel.read(run(tmp_path, *study, *more)[1] / "model").model.forest
        for more in ([], ["model.subsample=0.5", "model.colsample_bytree=0.2"])
    )
    assert half.covers[0, 0] / whole.covers[0, 0] == pytest.approx(0.5, abs=0.04)
    used = [set(tree[:, 0]) - {-1} for tree in half.trees.splits]
    assert max(map(len, used)) == 2 < len(set.union(*used))
