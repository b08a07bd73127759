"""The section on a time to an event: incidence curves, each horizon, and proportional hazards."""

from collections.abc import Iterator, Mapping

import numpy as np

from server.report import curves
from server.report.lines import Panel, line_plot
from server.report.measures import NAMES, judged_patients, measure
from server.report.page import Block, Section
from server.report.tables import Row, Table, count, number, p_value
from server.results import FollowUpFacts, IncidenceCurve, Results

_AT_A_HORIZON = ("auc", "brier", "observed_expected", "calibration_slope")
_COLUMNS = 6


def _panel(title: str, facts: FollowUpFacts, groups: Mapping[str, IncidenceCurve]) -> Panel:
    lines = [curves.band_line(name, one.curve, style) for style, (name, one) in enumerate(groups.items())]
    top = max((max(one.curve.high) for one in groups.values()), default=0) or 1
    time = f"Time ({facts.unit})" if facts.unit else "Time"
    span = (min((one.curve.x[0] for one in groups.values()), default=0), facts.horizons[-1])
    return Panel(title, time, "Share who have had the event", curves.thinned(lines), span, (0, 1.04 * top))


def _at_risk(groups: Mapping[str, IncidenceCurve], min_cell: int) -> Table | None:
    rows: list[Row] = []
    for name, (curve, at_risk) in ((name, (one.curve, one.at_risk)) for name, one in groups.items()):
        times = np.take(curve.x, np.searchsorted(curve.x, np.linspace(curve.x[0], curve.x[-1], _COLUMNS)), mode="clip")
        for place in np.unique(np.searchsorted(curve.x, times, "right") - 1):  # After any step at that time.
            share = number(curve.y[place], (curve.low[place], curve.high[place]))
            rows.append(
                [
                    name,
                    number(curve.x[place], form=",.6g"),
                    "" if at_risk[place] is None else count(at_risk[place]),
                    share,
                ]
            )
    note = f"Numbers at risk are rounded to {min_cell}." * (min_cell > 1)
    header = ["Group", "Time", "At risk", "Have had the event"]
    return Table("at-risk", "Numbers at risk, and cumulative incidence", header, rows, note) if rows else None


def _horizons(results: Results, facts: FollowUpFacts) -> Iterator[Block | None]:
    if not results.over_time or not results.over_time.horizons:
        return
    each = {f"{name} {facts.unit}".strip(): one for name, one in results.over_time.horizons.items()}
    rows: list[Row] = [[name, *(measure(one, key) for key in _AT_A_HORIZON)] for name, one in each.items()]
    header, patients = ["Horizon", *(NAMES[key] for key in _AT_A_HORIZON)], judged_patients(results)
    yield Table("horizons", f"At each horizon, {patients}", header, rows)
    earlier = {
        name: curves.by_predictor({patients: one}, results.study.classes[1]) for name, one in list(each.items())[:-1]
    }
    panels = [
        draw(f"{title} at {name}", series)
        for title, draw in (("Calibration", curves.calibration_panel), ("Decision curve", curves.decision_panel))
        for name, series in earlier.items()
    ]
    yield line_plot("horizons", "Calibration and net benefit at the earlier horizons, allowing for censoring.", panels)


def _proportionality(results: Results) -> Table | None:
    tests = results.regression.proportionality if results.regression else ()
    rows: list[Row] = [[one.of, number(one.chi_square, form=",.2f"), count(one.df), p_value(one.p)] for one in tests]
    note = "Grambsch and Therneau's test for a trend in the rank of time. A small p speaks for a changing ratio."
    header = ["Variable", "χ²", "Degrees of freedom", "p"]
    return Table("proportional-hazards", "Are the hazards proportional?", header, rows, note) if rows else None


def over_time_section(results: Results) -> Section:
    if not (found := results.over_time) or not (facts := results.study.follow_up):
        return Section("Over time")
    method = "Aalen and Johansen's cumulative incidence" if facts.classes[2:] else "one less Kaplan and Meier's curve"
    method += ", in bands of time"
    patients = "all patients" if results.settings.describes else judged_patients(results)
    panels = [
        _panel("Everyone" if results.settings.describes else "By predicted risk", facts, found.by_risk),
        _panel("By subgroup", facts, found.by_subgroup),
    ]
    return Section(
        "Over time",
        [
            line_plot("incidence", f"The event among {patients}: {method}, with 95% bands.", panels),
            _at_risk(
                found.by_risk | {f"subgroup: {name}": one for name, one in found.by_subgroup.items()},
                results.settings.min_cell,
            ),
            *_horizons(results, facts),
            _proportionality(results),
        ],
    )
