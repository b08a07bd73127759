import numpy as np
import pytest

from server.report import curves, write_report
from server.report.tables import at_least
from server.results import Performance, Results
from tests.server.report.pages import chromium, misplaced_text, read_csv, table, text_of
from tests.support import run, synthetic_table, write_study

SCRIPT, FORMULA, DOLLARS, LONG = "<script>alert(1)</script>", "=1+1", r"_$\frac{$", "W" * 30 + "医院" * 5
SCORE = {"label": "rule", "high_risk_from": 1, "items": [{"when": "smoker"}, {"when": "x0 > 1"}]}


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Every section at once, under awkward names."""
    folder = tmp_path_factory.mktemp("two")
    patients = synthetic_table(4000).rename(columns={"x2": SCRIPT, "x3": FORMULA, "x4": "long " * 39 + "name"})
    patients["hospital"] = patients["hospital"].map({"A": SCRIPT, "B": FORMULA, "C": DOLLARS, "D": LONG})
    patients["ward"] = patients["ward"].map({"a": "a", "b": SCRIPT, "c": FORMULA})
    variables = {name: {"type": "number"} for name in patients.columns[:6]} | {
        "smoker": {"type": "flag"},
        "ward": {"type": "category", "levels": ["a", SCRIPT, FORMULA]},
    }
    study = write_study(
        folder, patients, variables=variables, scores={"rule": SCORE}, subgroups={"smokers": "smoker", "old": "x0 > 0"}
    )
    settings = ["model=glm", "baselines=[local]", "folds=2", "explain.patients=300", "threshold=0.3"]
    return run(folder, *study, *settings, report=True)


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    study = write_study(folder, synthetic_table(3000, classes=3), synthetic=False)
    return run(folder, *study, "model=xgboost", "model.trees=8", "top_k=4", "min_cell=1", report=True)


@pytest.fixture(scope="module")
def crowded(two, tmp_path_factory):
    """The same results, as if of 120 hospitals and 300 terms."""
    results, out = two[0], tmp_path_factory.mktemp("crowded")
    names = [f"{'University Hospital ' * 3}{number}" for number in range(120)]
    terms = [f"{'serum concentration ' * 9}{number}" for number in range(300)]

    def many(keys, values):
        return dict.fromkeys(keys, list(values.values())[1])

    changes = {
        "hospitals": dict.fromkeys(names, "train"),
        "patients_by_hospital": many(names, results.patients_by_hospital),
        "by_hospital": results.by_hospital.model_copy(update={"hospitals": many(names, results.by_hospital.hospitals)}),
        "comparisons": many(names, results.comparisons),
        "coefficients": many(terms, results.coefficients),
        "explanation": results.explanation.model_copy(
            update={"importance": many(terms, results.explanation.importance)}
        ),
    }
    write_report(results.model_copy(update=changes), out)
    return None, out


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.mark.parametrize("which", ["two", "three", "crowded"])
def test_a_browser_shows_the_page_with_no_error_request_or_overlap(which, browser, request):
    out = request.getfixturevalue(which)[1]
    tab, address, events = browser.new_page(), (out / "report.html").as_uri(), []
    for kind in ("console", "pageerror", "dialog"):
        tab.on(kind, lambda event: events.append(event))
    tab.on("request", lambda sent: sent.url.startswith((address, "data:")) or events.append(sent.url))
    tab.goto(address)
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert events == []
    assert len(widths) == len(list((out / "figures").iterdir())) > 3
    assert all(widths)
    assert tab.evaluate("document.scripts.length") == 0
    assert tab.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert misplaced_text(browser, out) == {}


def test_names_stay_text_in_the_page_the_figures_and_a_spreadsheet(two):
    out = two[1]
    assert "<script" not in (out / "report.html").read_text()
    assert all(name in text_of(out / "report.html") for name in (SCRIPT, FORMULA, DOLLARS, f"ward: {SCRIPT}"))
    assert not any("<script" in figure.read_text() for figure in (out / "figures").iterdir())
    assert f"{DOLLARS} alone" in (out / "figures/comparisons.svg").read_text()
    cells = [cell for path in (out / "tables").iterdir() for row in read_csv(path) for cell in (*row, *row.values())]
    assert f"'{FORMULA}" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_tables_hold_the_published_numbers(two):
    results, out = two
    test, rows = results.metrics["test"], table(out, "performance")
    assert [float(rows["AUC"][f"Test{end}"]) for end in ("", ": lower", ": upper")] == [
        test.auc,
        *test.intervals["auc"],
    ]
    assert float(rows["Recall (sensitivity)"]["Training"]) == results.metrics["train"].recall
    assert int(table(out, "confusion")["1"]["Predicted 0"]) == test.confusion[1][0]
    assert float(table(out, "odds-ratios")["smoker"]["Odds ratio"]) == results.coefficients["smoker"].odds_ratio
    assert float(table(out, "delong")["rule"]["p"]) == results.comparisons["rule"].versus["test"]["1"].p
    assert float(table(out, "random-effects")["AUC"]["Estimate"]) == results.by_hospital.auc["1"].estimate
    assert float(table(out, "subgroups")["smokers"]["AUC"]) == results.subgroups["smokers"].auc
    assert float(table(out, "cross-validation")["Mean ± SD"]["AUC: SD"]) == results.cross_validation.sd.auc
    matched = table(out, "matched-sensitivity")["rule"]["Specificity of the model: at least"]
    assert float(matched) == results.comparisons["rule"].matched.model_specificity


def test_table_one_describes_the_patients(two):
    patients, rows = synthetic_table(4000), table(two[1], "patients")
    assert float(rows["x0"]["Count, or mean ± SD"]) == pytest.approx(patients["x0"].mean(), rel=1e-3)
    assert float(rows["x0"]["Missing: %"]) == pytest.approx(100 * patients["x0"].isna().mean())
    assert float(rows["smoker: yes"]["Count, or mean ± SD: %"]) == pytest.approx(100 * patients["smoker"].mean())
    assert int(table(two[1], "patients-by-hospital")["Patients"][SCRIPT]) == (patients["hospital"] == "A").sum()


def test_several_classes_get_each_class_and_both_means(three):
    results, out = three
    test, rows = results.metrics["test"], table(out, "classes")
    assert list(rows) == ["0", "1", "2", "Macro mean", "Weighted mean"]
    assert float(rows["2"]["Recall"]) == test.confusion[2][2] / sum(test.confusion[2])
    assert float(rows["Weighted mean"]["Recall"]) == pytest.approx(test.accuracy)


def test_curves_have_the_area_that_their_legend_states(three):
    test = three[0].metrics["test"]
    for line, one in zip(curves.roc_panel("", curves.by_class(test)).lines[1:], test.by_class.values(), strict=True):
        assert np.trapezoid(line.y, line.x) == pytest.approx(one.auc, abs=0.003)
        mean = curves.mean_roc("", [[one.curve]] * 2, 0, "")
        assert np.trapezoid(mean.y, mean.x) == pytest.approx(one.auc, abs=0.005)
        mean = curves.mean_precision_recall("", [one.curve], 0, "")
        assert np.trapezoid(mean.y, mean.x) == pytest.approx(one.auprc, abs=0.02)


def test_only_synthetic_patients_are_labelled_so_and_in_every_file(two, three):
    for (_, out), synthetic in ((two, True), (three, False)):
        for path in (out / "report.html", *(out / "tables").iterdir(), *(out / "figures").iterdir()):
            assert ("synthetic" in path.read_text().lower().replace(".synthetic", "")) == synthetic, path


def test_methods_follow_the_settings(two, three):
    first, second = (text_of(out / "report.html") for _, out in (two, three))
    assert all(words in first for words in ("Newton's method", "2-fold", "The threshold, 0.3,", two[0].study.digest))
    assert all(words in second for words in ("Up to 8 rounds", "The 4 features with the largest"))
    assert "Counts below 5" in first
    assert "Counts below" not in second


def test_the_page_needs_nothing_but_results_json(three, tmp_path):
    write_report(Results.read(three[1]), tmp_path)
    assert (tmp_path / "report.html").read_bytes() == (three[1] / "report.html").read_bytes()


def test_hidden_values_are_told_from_those_that_cannot_be_estimated(two, tmp_path):
    results = two[0]
    metrics = {
        "train": Performance(n=50, classes=(50, 0), recall=0),
        "validation": Performance(n=None, hidden=True),
        "test": Performance(n=90, classes=(70, 20), hidden=True, auc=0.8, at_least={"recall": 0.75}),
    }
    write_report(results.model_copy(update={"metrics": metrics}), tmp_path)
    rows = table(tmp_path, "performance")
    assert [rows["AUC"][part] for part in ("Training", "Validation", "Test")] == ["not estimable", "hidden", "0.8"]
    assert (rows["Accuracy"]["Test"], rows["Calibration slope"]["Test"]) == ("hidden", "not estimable")
    assert [rows["Recall (sensitivity)"][key] for key in ("Training", "Test: at least")] == ["not estimable", "0.75"]
    assert not (tmp_path / "tables/confusion.csv").exists()
    assert (at_least(2 / 3).text, at_least(0.29).text) == ("≥ 0.666", "≥ 0.290")


def test_no_percentage_gives_away_a_hidden_level(tmp_path):
    patients = synthetic_table(600)
    patients["ward"] = ["c"] * 2 + ["b"] * 98 + ["a"] * 500
    rows = table(
        run(tmp_path, *write_study(tmp_path, patients), "model=glm", "model.ridge=1", report=True)[1], "patients"
    )
    assert rows["ward: c"]["Count, or mean ± SD"] == "hidden"
    assert [rows[f"ward: {level}"]["Count, or mean ± SD: %"] for level in "abc"] == [""] * 3


def test_a_saved_model_is_reported_as_an_external_validation(three, tmp_path):
    data = write_study(tmp_path, synthetic_table(600, classes=3, seed=1))[1]
    text = text_of(run(tmp_path, f"saved_model={three[1] / 'model'}", data, report=True)[1] / "report.html")
    assert "This is an external validation" in text
    assert "judged on 600 test patients at 4 hospitals" in text
    assert "took part in training" not in text


def test_a_private_run_says_whom_the_guarantee_covers(tmp_path):
    study = write_study(tmp_path, synthetic_table())
    out = run(tmp_path, *study, "model=private_trees", "model.epsilon=2", "model.trees=5", report=True)[1]
    assert "with epsilon 2 " in text_of(out / "report.html")
    assert "covers the training patients only" in text_of(out / "report.html")
    assert "Training" not in table(out, "performance")["AUC"]
    assert not (out / "tables/patient-flow.csv").exists()
