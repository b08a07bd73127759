"""What a report says and shows of an outcome that is a number."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from server.report import curves, measures
from server.report.canvas import Plot
from server.report.lines import Line, Panel, line_plot
from server.report.measures import NAMES
from server.report.page import Block
from server.report.rows import ForestPanel, forest_plot
from server.report.tables import Table
from server.report.wording import Wording, forest_rows
from server.results import ByHospital, Performance

_MEAN_ERROR = "Mean observed less predicted"


class NumberWording(Wording):
    headline: ClassVar = {"R²": "r2", "RMSE": "rmse", "Calibration slope": "calibration_slope"}
    compared = ("r2", "rmse", "mae", "calibration_intercept", "calibration_slope")
    predicts = "prediction"

    @property
    def _unit(self) -> str:
        return self._results.study.number.unit if self._results.study.number else ""

    def _in_unit(self, title: str) -> str:
        return f"{title} ({self._unit})" if self._unit else title

    def findings(self) -> Iterator[str]:
        judged, name = self._judged, self._results.study.label or f"“{self._classes[0]}”"
        if judged.mae is not None:
            yield f"Its predictions of {name} are off by {f'{judged.mae:,.4g} {self._unit}'.strip()} on average."
        if judged.r2 is not None:
            yield f"They explain {judged.r2:.0%} of the variance." if judged.r2 > 0 else "The mean alone does better."
        if judged.coverage is not None:
            yield f"{judged.coverage:.0%} of the patients lie inside their 95% prediction interval."
        if (samples := self._results.bootstrap) and (r2 := samples.measures.get("r2")):
            yield f"Corrected for optimism, its R² is {r2.corrected:.3f}."

    def methods(self) -> Iterator[str]:
        yield (
            "Every measure was computed over the pooled patients, from sums. Intervals are 95%, by the delta method, "
            "and assume neither normal nor equal errors."
        )
        if any(one.coverage is not None or one.at_least for one in self._results.metrics.values()):
            yield (
                "Prediction intervals are the 2.5th and 97.5th centiles of the errors in development, in proportion "
                "to a straight line in the prediction, and widened for overfitting."
            )
        if self._results.comparisons:
            yield "Other predictors were judged on the same patients, and their squared errors compared in pairs."

    def calibration_panels(self, predictors: Mapping[str, Performance]) -> list[Panel]:
        bands = {label: one.agreement for label, one in predictors.items() if one.agreement}
        lines = [
            Line(label, band.x, band.y, style, "", "points", (band.low, band.high))
            for style, (label, band) in enumerate(bands.items())
        ]
        values = [value for band in bands.values() for value in (*band.x, *band.low, *band.high)] or [0, 1]
        span = min(values), max(values)
        ideal = Line("perfect calibration", span, span, "reference")
        axes = self._in_unit("Predicted"), self._in_unit("Mean observed")
        return [Panel("Calibration", *axes, [*curves.thinned(lines), ideal], None, None)]

    def _calibration(self, name: str, predictors: Mapping[str, Performance]) -> Plot | None:
        caption = f"The mean outcome of {self._patients}, with 95% intervals, in up to ten groups by their prediction."
        return line_plot(name, caption, self.calibration_panels(predictors))

    def performance_blocks(self) -> list[Block | None]:
        titles = NAMES | {"calibration_intercept": _MEAN_ERROR}
        titles |= {name: self._in_unit(titles[name]) for name in ("rmse", "mae", "calibration_intercept")}
        note = "R² is 1 less the squared error over the variance of the same patients, so it can be below 0."
        if not any(one.coverage is not None or one.at_least for one in self._results.metrics.values()):
            note += " There is no prediction interval: it needs 40 patients, and but for glm 20 validation patients."
        table = measures.performance_table(self._results, titles, note)
        return [table, self._calibration("calibration", {self._patients: self._judged})]

    def comparison_blocks(self, predictors: Mapping[str, Performance]) -> list[Block | None]:
        rows = measures.difference_rows(self._results.comparisons, self._results.judged_on, "rmse")
        caption = f"The RMSE of {self._results.model} less the other's, {self._patients}"
        note = "A paired test of the squared errors, two-sided, not adjusted for multiple comparisons."
        table = Table("differences", caption, ["Against", "Outcome", "Difference in RMSE", "p"], rows, note, 2)
        return [self._calibration("comparisons", predictors), table if rows else None]

    def forests(self, name: str, slices: Mapping[str, Performance], pooled: ByHospital | None) -> Iterator[Plot | None]:
        panels = [
            ForestPanel("Error", self._in_unit("RMSE"), forest_rows("rmse", slices, pooled), self._judged.rmse or 0),
            ForestPanel(
                "Calibration", self._in_unit(_MEAN_ERROR), forest_rows("calibration_intercept", slices, pooled), 0
            ),
        ]
        yield forest_plot(name, "With 95% intervals. The dotted RMSE is everyone's. Hidden rows are left out.", panels)
