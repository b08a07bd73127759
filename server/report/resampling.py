"""The sections on the bootstrap, and on a model before and after its update."""

from common.analysis.updating import BEFORE
from common.study.outcome_kinds import Classes
from server.report import measures
from server.report.lines import Line, Panel, line_plot
from server.report.measures import NAMES, judged_patients, of_this_kind
from server.report.outcome_wording import wording_for
from server.report.page import Section
from server.report.tables import Row, Table, count, number
from server.results import Results
from server.results.regression import Band

_COMPARED = ("c_index", "auc", "brier", "r2", "rmse", "observed_expected", "calibration_intercept", "calibration_slope")


def _instability(title: str, band: Band, error: float, what: str) -> Panel:
    reach = (0, 1.04 * max(band.high, default=1)) if what == "risk" else None
    line = Line("mean distance", band.x, band.y, 0, f"{error:.3f}", "points", (band.low, band.high))
    return Panel(
        title, f"{what.capitalize()} by the model", "By the samples' models", [line] * bool(band.x), reach, reach
    )


def bootstrap_section(results: Results) -> Section:
    if not (found := results.bootstrap):
        return Section("Bootstrap validation")
    rows: list[Row] = [
        [
            NAMES[name],
            *(number(value, form=".4f") for value in (one.apparent, one.optimism, one.corrected, one.error)),
            count(one.samples),
        ]
        for name, one in found.measures.items()
    ]
    header = ["Measure", "Apparent", "Optimism", "Corrected", "Monte Carlo error", "Samples"]
    note = (
        f"Optimism is how much better the model of each of {found.samples} bootstrap samples does in its own sample "
        "than in the training patients, on average. A sample that gives no fit, or no such measure, is left out."
    )
    title, what = (wording := wording_for(results)).title_for, wording.predicts
    panels = [
        _instability(title("Instability", name), band, found.mean_error[name], what)
        for name, band in found.instability.items()
    ]
    caption = (
        f"How far a patient's {what} would differ, had the training patients been other ones. Each bar holds 95% of "
        f"the samples' {what}s for the average patient of a group with similar {what}s."
    )
    return Section(
        "Bootstrap validation",
        [
            Table("bootstrap", "Performance in training patients, corrected for optimism", header, rows, note)
            if rows
            else "Too few of the samples gave a model to correct for optimism. Use fewer terms, or a penalty.",
            line_plot("instability", caption, panels),
        ],
    )


def updating_section(results: Results) -> Section:
    if not (found := results.updating):
        return Section("Updating")
    part, patients, title = results.judged_on, judged_patients(results), wording_for(results).title_for
    both = {BEFORE: results.comparisons[BEFORE].metrics[part], "after updating": results.metrics[part]}
    scale = "log-odds" if isinstance(results.study.fitted, Classes) else "linear predictor"
    changes = {title(f"Added to the {scale}", name): one for name, one in found.intercepts.items()}
    changes |= {f"First, the saved {scale} times": found.slope} if found.slope else {}
    rows: list[Row] = [[name, number(*one)] for name, one in changes.items()]
    compared: list[Row] = [
        [NAMES[name], *(measures.measure(one, name) for one in both.values())]
        for name in of_this_kind(results, _COMPARED)
    ]
    panels = wording_for(results).calibration_panels(both)
    return Section(
        "Updating",
        [
            Table("update", "The update, from training patients", ["Change", "Estimate"], rows) if rows else None,
            Table("before-and-after", f"The model on the same {patients}", ["Measure", "Before", "After"], compared),
            line_plot("before-and-after", f"Predicted against observed in {patients}, with 95% bands.", panels),
        ],
    )
