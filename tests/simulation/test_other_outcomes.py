"""Times to an event and numbers, through the commands and into the report."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight

from server.results import Results
from tests.server.report.pages import chromium, misplaced_text, read_csv, text_of
from tests.support import OUTCOMES, ROOT, run, study_of, synthetic_table, terms_of, with_follow_up


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=OUTCOMES)
def finished(request, tmp_path_factory):
    folder, kind = tmp_path_factory.mktemp(request.param), request.param
    study = study_of(folder, kind, synthetic_table(2500), subgroups={"smokers": "smoker"})
    model = ["model=glm" if kind == "number" else "model=cox", "compare=[logistic]", "bootstrap=20", "imputations=2"]
    return kind, study, *run(folder, *study, *model, "explain.patients=100", "sites=3", report=True)


def test_the_report_speaks_of_its_kind_and_its_figures_are_legible(finished):
    kind, _, results, out = finished
    text, judged = text_of(out / "report.html"), results.metrics["test"]
    assert f"{judged.r2 if kind == 'number' else judged.c_index:.3f}" in text
    assert "odds" not in text.lower() and ("hazard ratio" in text.lower()) == (kind != "number")
    with chromium() as browser:
        assert misplaced_text(browser, out) == {}


def test_predict_needs_no_outcome_and_gives_what_the_equation_does(finished, tmp_path):
    kind, _, results, out = finished
    new = synthetic_table(3000, seed=4, missing=0)
    new.drop(columns=["y", "hospital"]).to_csv(data := tmp_path / "new.csv", index=False)
    command("client", "predict", "--model", out / "model", "--data", data, "--out", tmp_path / "p.csv", "--explain")
    found, terms, truth = pd.read_csv(tmp_path / "p.csv"), terms_of(new), with_follow_up(new, 1 + (kind == "competing"))
    linear = sum(terms[name] * one.estimate for name, one in results.coefficients.items() if name in terms)
    assert found["reason_1"].str.match("x0|x2|smoker|ward").mean() > 0.9
    if kind == "number":
        assert found["predicted"].to_numpy() == pytest.approx(linear, abs=1e-4)
        assert truth["stay"].between(found["lower_95"], found["upper_95"]).mean() == pytest.approx(0.95, abs=0.02)
        return
    assert (found["risk_100"] < found["risk_365"]).all()
    incidence = CumIncidenceRight(truth["days"], truth["ended"])
    assert found["risk_365"].mean() == pytest.approx(incidence.cinc[0][incidence.times <= 365][-1], abs=0.03)
    assert (np.ptp(np.log(-np.log1p(-found["risk_100"])) - linear) < 1e-4) == (kind == "survival")


@pytest.mark.parametrize(("kind", "measure"), [("survival", "c_index"), ("number", "rmse")])
def test_a_sweep_averages_the_measures_of_the_kind(tmp_path, kind, measure):
    study = study_of(tmp_path, kind, synthetic_table(800))
    command("simulation", "-m", *study, "seed=0,1", "hydra.launcher.n_jobs=1", f"out={(out := tmp_path / 'sweep')}")
    rows = {(row["predictor"], row["split"], row["measure"]): row for row in read_csv(out / "summary.csv")}
    each = [getattr(Results.read(out / job).metrics["test"], measure) for job in "01"]
    assert float(rows["logistic", "test", measure]["mean"]) == pytest.approx(np.mean(each))
