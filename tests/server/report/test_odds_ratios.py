"""An odds ratio can be read whatever its variable's unit, and is never a bound of the arithmetic."""

import math

import numpy as np
import pytest

from server.report.rows import ForestPanel, ForestRow, forest_plot
from server.results import Results
from tests.server.report.pages import table, text_of
from tests.support import run, synthetic_table, write_study


def fitted(folder, classes):
    patients = synthetic_table(1500, classes, missing=0)
    patients = patients.assign(x0=patients["x0"] * 70_000 + 250_000, x1=patients["x1"] / 20_000 + 1)
    variables = {"x0": {"type": "number", "unit": "/µL"}, "x1": {"type": "number"}, "smoker": {"type": "flag"}}
    return run(folder, *write_study(folder, patients, variables=variables), "model=glm", report=True)


@pytest.mark.parametrize("prefixes", [[""], ["1: ", "2: "]], ids=["two classes", "three classes"])
def test_tiny_and_huge_units_get_a_stated_step(tmp_path, prefixes):
    results, out = fitted(tmp_path, len(prefixes) + 1)
    rows, figure = table(out, "odds-ratios"), (out / "figures" / "odds-ratios.svg").read_text(encoding="utf-8")
    for prefix in prefixes:
        for name, unit in (("x0", " /µL"), ("x1", "")):
            (label,) = (label for label in rows if label.startswith(f"{prefix}{name}, per ") and label.endswith(unit))
            step = float(label.removesuffix(unit).split()[-1].replace(",", ""))
            ratio = math.exp(step * results.coefficients[prefix + name].estimate)
            assert float(rows[label]["Odds ratio"]) == pytest.approx(ratio) and 1.03 < ratio < 10
            assert label in figure and f"{ratio:.2f} (" in figure
        assert float(rows[f"{prefix}smoker"]["Odds ratio"]) == results.coefficients[f"{prefix}smoker"].odds_ratio
    assert "intercept" not in figure


def test_results_stay_per_unit_and_a_ratio_past_a_float_is_no_number(tmp_path):
    out = fitted(tmp_path, 2)[1]
    terms = Results.read(out).coefficients
    assert terms["x0"].odds_ratio == pytest.approx(math.exp(terms["x0"].estimate), rel=1e-12)
    assert terms["x1"].estimate > 1000 and terms["intercept"].estimate < -1000
    assert [(terms[name].odds_ratio, *terms[name].interval) for name in ("x1", "intercept")] == [(None,) * 3] * 2
    assert table(out, "odds-ratios")["intercept"]["Odds ratio"].startswith("exp(\N{MINUS SIGN}")
    assert "e+304" not in text_of(out / "report.html")


def test_an_estimate_past_the_axis_is_an_arrow_and_keeps_its_digits():
    estimates = {"far": ForestRow(0.002, (0.001, 0.004)), "near": ForestRow(2, (1, 4))}
    figure = forest_plot("", "", [ForestPanel("", "", estimates, 1, ratio=True)]).draw().figure
    marks = {line.get_marker(): np.ravel(line.get_xdata()).tolist() for line in figure.axes[0].lines}
    assert (marks["s"], marks["<"], marks[">"]) == ([2], [0.01], [])
    assert "0.002 (0.001 to 0.004)" in [text.get_text() for text in figure.texts]
