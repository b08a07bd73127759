from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.stats import spearmanr

from client.local.contributions import contributions
from common.models.saved import SavedModel
from tests.support import one_hot, run, synthetic_table, write_study

EVERYONE = ["split.validation=0", "split.test=0"]


def values_of(table):
    return table.assign(ward=table["ward"].map("abc".index)).iloc[:, :8].to_numpy(float)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", ["glm", "mlp", "cnn"])
def test_shap_values_add_up_from_the_pooled_mean_to_the_margin(tmp_path, model, classes):
    table = synthetic_table(500, classes)
    _, out = run(
        tmp_path,
        *write_study(tmp_path, table),
        f"model={model}",
        "imputation=mean",
        *["model.rounds=5", "model.batch_norm=true"] * (model != "glm"),
    )
    saved, values, rows = SavedModel.read(out / "model"), values_of(table), np.arange(40)
    explained = contributions(saved.model, saved.study, values, rows)
    np.testing.assert_allclose(
        explained.values.sum(axis=1) + explained.base, saved.model.margins(saved.study.kind, values, rows), atol=1e-5
    )
    average_patient = saved.model.margins(saved.study.kind, np.full((1, 8), np.nan), rows[:1])[0]
    np.testing.assert_allclose(explained.base, average_patient, atol=1e-5)
    assert not explained.values[np.isnan(values[rows])].any()


def test_pooled_importance_and_agreement_are_those_of_the_pooled_patients(tmp_path):
    table = synthetic_table(1200, classes=3)
    results, out = run(
        tmp_path,
        *write_study(tmp_path, table),
        "model=xgboost",
        "model.trees=15",
        "explain.patients=5000",
        "sites=3",
        *EVERYONE,
    )
    table, found = table[table["hospital"] != "D"], results.explanation
    shap = xgboost.Booster(model_file=out / "model" / "xgboost.json").predict(
        xgboost.DMatrix(one_hot(table)), pred_contribs=True
    )
    size = np.abs(np.dstack([shap[:, :, :7], shap[:, :, 7:10].sum(axis=2)]))  # [patients, classes, features]
    names = list(table.columns[:8])
    np.testing.assert_allclose([found.importance[name] for name in names], size.mean(axis=0).T, atol=1e-6)
    assert next(iter(found.importance)) == "x0" and (found.patients, found.sampled) == (len(table), False)

    own = {name: size[table["hospital"] == name].mean(axis=0).sum(axis=0) for name in "ABC"}
    pairs = list(combinations(own.values(), 2))
    assert found.between_hospitals.correlation == pytest.approx(np.mean([spearmanr(a, b)[0] for a, b in pairs]))
    assert found.between_hospitals.overlap == np.mean(
        [len({*np.argsort(a)[-4:]} & {*np.argsort(b)[-4:]}) / 4 for a, b in pairs]
    )
    folder = out / "hospitals" / "B" / "results" / results.run
    np.testing.assert_allclose(pd.read_csv(folder / "ranking.csv", index_col=0).sum(axis=1)[names], own["B"], atol=1e-6)
    figures = {f"{kind}-{k}.png" for kind in ("beeswarm", "dependence") for k in range(3)} | {"waterfall.png"}
    assert {path.name for path in folder.glob("*.png")} == figures


def test_a_large_cohort_is_explained_on_a_stated_sample(tmp_path, no_figures):
    results, _ = run(tmp_path, *write_study(tmp_path, synthetic_table()), "model=glm", "explain.patients=300")
    assert results.explanation.sampled and 240 < results.explanation.patients < 360


@pytest.mark.parametrize("model", ["xgboost", "glm"])
def test_selection_finds_planted_signals_and_ignores_test_outcomes(tmp_path, model):
    table = synthetic_table(3000)
    noise = np.random.default_rng(1).normal(size=(len(table), 30))
    table = table.join(pd.DataFrame(noise).add_prefix("x_noise")).assign(
        part=np.where(table.index % 4, "train", "test")
    )
    table.loc[table.index % 8 == 1, "part"] = "validation"
    flipped = table.assign(y=np.where(table["part"] == "test", 1 - table["y"], table["y"]))
    runs = [
        run(tmp_path, *write_study(tmp_path, t), f"model={model}", "top_k=4", "split.column=part")
        for t in (table, flipped)
    ]
    assert {frozenset(results.selected) for results, _ in runs} == {frozenset({"x0", "x1", "smoker", "ward"})}
    assert len({(out / "model" / "model.json").read_bytes() for _, out in runs}) == 1
    assert {name.partition("=")[0] for name in SavedModel.read(runs[0][1] / "model").inputs} == set(runs[0][0].selected)
    assert runs[0][0].metrics["test"].auc > 0.75 > 0.25 > runs[1][0].metrics["test"].auc
