import os

import numpy as np
import pytest

from common.errors import ConsiliumError
from server.results import Results
from simulation.papers import experts, pte, stock
from simulation.partition import partition
from simulation.simulate import load_pooled
from tests.server.report.pages import chromium, misplaced_text, read_csv, table, text_of
from tests.support import configure, run, synthetic_table, write_study

QUICK_TREES = ["model.trees=8", "model.eta=0.5", "model.colsample_bytree=1", "split.test=0.3"]


@pytest.fixture(scope="module", autouse=True)
def jobs_in_this_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "LOKY_MAX_CPU_COUNT", "1")
        yield


@pytest.fixture(scope="module")
def zhou(tmp_path_factory):
    out = tmp_path_factory.mktemp("zhou") / "out"
    pte.reproduce([f"out={out}", "runs=2", "model.rounds=3", "sites=2", "test_sites=2"])
    return out


@pytest.fixture(scope="module")
def nan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nan")
    study = write_study(folder, synthetic_table(500, classes=3).drop(columns="hospital"))
    experts.reproduce([*study, f"out={folder / 'out'}", "runs=2", "top_k=3", "runtime=inline", *QUICK_TREES])
    return folder / "out"


def names_in(folder):
    return {path.stem for path in folder.iterdir()}


def test_the_pte_page_has_every_table_and_figure_of_its_paper(zhou):
    assert names_in(zhou / "tables") >= {"table-2", "table-3", "table-4"}
    assert names_in(zhou / "figures") >= {f"figure-{number}" for number in (2, 3, 4, 5, 6, "7-1", "7-2", "7-3", 8)}
    assert list(table(zhou, "table-4")["Test AUC"])[1:5] == ["federated", "PESI", "sPESI", "PUMCH"]
    assert "hides no small count" in text_of(zhou / "index.html")


def test_the_run_that_is_shown_has_the_best_validation_auc(zhou):
    best = max((Results.read(zhou / "jobs" / number) for number in "01"), key=lambda one: one.metrics["validation"].auc)
    assert best.simulated.startswith("real")
    assert float(table(zhou, "table-4")["Test AUC"]["federated"]) == best.metrics["test"].auc


def test_parts_that_a_study_has_no_inputs_for_are_left_out_with_a_reason(tmp_path):
    study = write_study(tmp_path, synthetic_table(400)[["x0", "x1", "y"]])
    pte.reproduce([*study, f"out={tmp_path / 'out'}", "runs=1", "model=glm", "sites=1"])
    text = text_of(tmp_path / "out/index.html")
    for part in ("The real distribution is", "Figure 3 is", "Table 4 and Figure 5 are", "Figure 6 is", "Figure 8 is"):
        assert f"{part} left out: " in text
    assert names_in(tmp_path / "out/figures") == {"figure-2", "figure-4", "figure-7-1", "figure-7-2"}


def test_the_experts_page_has_every_table_and_figure_of_its_paper(nan):
    beeswarms = {f"figure-4-class-{place}-hospital-1" for place in range(3)}
    assert names_in(nan / "figures") >= {f"figure-{number}" for number in (3, 5, 6, 7, 8, 9)} | beeswarms
    results, rows = Results.read(nan / "run"), table(nan, "benchmarks")
    assert [one.n for one in results.patients_by_hospital.values()] == pytest.approx([325, 175], abs=3)
    assert float(table(nan, "table-2")["Macro mean"]["F1"]) == results.metrics["test"].f1
    assert int(rows["EXPERTS"]["Bytes sent"]) == results.traffic.bytes_up + results.traffic.bytes_down
    assert [rows[f"{model}, alone"]["Models"] for model in stock.MODELS] == ["2"] * 3
    assert all(float(row["AUC"]) > 0.55 for row in read_csv(nan / "tables/benchmarks.csv"))


def test_no_text_overlaps_in_either_paper(zhou, nan):
    with chromium() as browser:
        assert misplaced_text(browser, zhou) == misplaced_text(browser, nan) == {}


def test_stock_xgboost_sees_the_same_patients_and_so_gives_the_same_trees(tmp_path):
    study = write_study(tmp_path, synthetic_table(1500, levels=8))
    arguments = [*study, "model=xgboost", "model.trees=10", "model.subsample=1", "model.colsample_bytree=1"]
    arguments += ["model.early_stopping=0", "sites=3", "test_sites=1", "split.test=0.1", "threshold=0.4", "min_cell=1"]
    config, results = configure(tmp_path, *arguments), run(tmp_path, *arguments)[0]
    study = config.study_and_model()[0]
    spread = partition(load_pooled(study, config.data), config.distribution, 3, 1, seed=0)
    tables = stock.Tables.of(study, spread, results.settings)
    for part, rows in zip(results.metrics, (*tables.pooled, tables.test), strict=True):
        assert tuple(np.bincount(rows.y)) == results.metrics[part].classes
    theirs = stock.benchmark("XGBoost", tables.pooled, tables.test, study.classes, results.settings, 0.4).performance
    for measure in ("auc", "accuracy", "f1"):
        assert getattr(theirs, measure) == pytest.approx(getattr(results.metrics["test"], measure), abs=1e-3)


@pytest.mark.parametrize("model", stock.MODELS)
def test_a_hospital_that_lacks_a_class_still_gets_a_stock_model(model, tmp_path):
    patients, settings = synthetic_table(300, classes=3), configure(tmp_path).settings(test_hospitals=False)
    everyone = stock.Sample(patients[["x0", "x1"]].to_numpy(), patients["y"].to_numpy())

    def trained_on(*classes):
        kept = np.isin(everyone.y, classes)
        data = stock.DevelopmentSamples(stock.Sample(everyone.x[kept], everyone.y[kept]), everyone)
        return stock.benchmark(model, data, everyone, "abc", settings, None)

    areas = [one.auc for one in trained_on(0, 2).performance.by_class.values()]
    assert areas[1] == 0.5
    assert min(areas[0], areas[2]) > 0.7
    assert trained_on(0) is None


@pytest.mark.parametrize(
    ("argument", "message"),
    [("runs=0", "1 or more"), ("min_cell=5", "set min_cell"), ("data=x.csv", "which study"), ("sed=1", "'sed'")],
)
def test_a_wrong_argument_is_explained(argument, message, tmp_path):
    with pytest.raises(ConsiliumError, match=message):
        pte.reproduce([argument, f"out={tmp_path / 'out'}"])
    assert not list(tmp_path.iterdir())
