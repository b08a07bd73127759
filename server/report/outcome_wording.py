"""What a report says and shows for each kind of outcome."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from common.study.outcome_kinds import Classes, ManyClasses, OutcomeKind, TwoClasses
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from server.report import curves, measures
from server.report.canvas import Plot
from server.report.lines import Panel, line_plot
from server.report.measures import NAMES, PART_NAMES, measure
from server.report.outcome_numbers import NumberWording
from server.report.page import Block
from server.report.rows import ForestPanel, ForestRow, forest_plot
from server.report.tables import Cell, Row, Table, absent, count, number
from server.report.wording import SUMMARY, Wording, forest_rows
from server.results import ByHospital, Performance, Rates, Results

_CLINICAL_NAMES = {"precision": "Precision (positive predictive value)", "recall": "Recall (sensitivity)"}
_MEANS = "A mean of precision, recall or F1 leaves out any class for which it is not estimable."


def _share(judged: Performance, name: str) -> str | None:
    if name in judged.at_least:
        return f"at least {int(round(100 * judged.at_least[name], 6))}%"
    return None if (value := getattr(judged, name)) is None else f"{value:.0%}"


class RiskWording(Wording):
    compared = ("c_index", *Classes.headline, "specificity")
    predicts = "risk"
    top_curve_note: str
    """For a figure that draws only the last class's curves."""

    @abstractmethod
    def performance_tables(self) -> list[Table]: ...

    @abstractmethod
    def ranked(self) -> tuple[dict[str, curves.Series], str]:
        """The curves that show discrimination, and their caption."""

    @abstractmethod
    def risk_panels(self) -> tuple[list[Panel], str]:
        """Those that show calibration, and more for their caption."""

    def comparison_panels(self, predictors: Mapping[str, Performance]) -> list[Panel]:
        """Besides the ROC curves."""
        return []

    def methods(self) -> Iterator[str]:
        yield (
            "Every measure was computed over the pooled patients, from sums; "
            "areas under curves come from grouped scores, so they are approximate where events are few. "
            "Intervals are 95%: DeLong's for the AUC, Wilson's for proportions, and Wald's for calibration."
        )
        if self._results.comparisons:
            yield "Other predictors were judged on the same patients, and their AUCs compared by DeLong's paired test."

    def performance_blocks(self) -> list[Block | None]:
        (series, ranking), (risks, use) = self.ranked(), self.risk_panels()
        if self._results.settings.min_cell > 1:
            ranking += " Scores are grouped so that no step reveals a small count, so a curve is coarser than its area."
        panels = [curves.roc_panel("ROC curve", series), curves.precision_recall_panel("Precision and recall", series)]
        calibration = (
            f"Observed against predicted risk in {self._patients}, with 95% intervals: a spline, or groups where the "
            f"events or the different risks are too few for one.{use}"
        )
        hidden = (
            None if self._results.over_time else "The confusion matrix is hidden, since it would reveal a small count."
        )
        return [
            *self.performance_tables(),
            line_plot("discrimination", ranking, panels),
            line_plot("calibration", calibration, risks),
            measures.confusion_table(self._judged, self._classes, self._patients) or hidden,
        ]

    def calibration_panels(self, predictors: Mapping[str, Performance]) -> list[Panel]:
        return [
            curves.calibration_panel(self.title_for("Calibration", name), curves.by_predictor(predictors, name))
            for name in self._results.study.kind.modelled_names
        ]

    def comparison_blocks(self, predictors: Mapping[str, Performance]) -> list[Block | None]:
        results = self._results
        panels = [
            curves.roc_panel(f"ROC curve, outcome {name}", curves.by_predictor(predictors, name))
            for name in results.study.kind.modelled_names
        ]
        caption = f"Every predictor, on the same {self._patients}."
        return [
            line_plot("comparisons", caption, panels + self.comparison_panels(predictors)),
            measures.delong_table("delong", results.model, results.comparisons, results.judged_on),
            measures.matched_table(results),
        ]

    def forests(self, name: str, slices: Mapping[str, Performance], pooled: ByHospital | None) -> Iterator[Plot | None]:
        for outcome in self._results.study.kind.modelled_names:
            forests = [ForestPanel("Order of events", NAMES["c_index"], forest_rows("c_index", slices, pooled), 0.5)]
            for key, reference in (("auc", 0.5), ("observed_expected", 1.0)):
                estimates = {
                    label: ForestRow(getattr(one, key), interval)
                    for label, performance in slices.items()
                    if (one := performance.by_class.get(outcome)) and (interval := getattr(one, f"{key}_interval"))
                }
                if pooled and (summary := getattr(pooled, key).get(outcome)):
                    estimates[SUMMARY] = ForestRow(summary.estimate, summary.interval, pooled=True)
                title = self.title_for("Discrimination" if key == "auc" else "Calibration", outcome)
                forests.append(ForestPanel(title, NAMES[key], estimates, reference, ratio=key != "auc"))
            if forests[0].estimates:
                del forests[1]
            caption = (
                f"Outcome “{outcome}”, with 95% intervals. Above 1, more events occurred than the model predicted. "
                "Rows that are hidden or not estimable are left out."
            )
            yield forest_plot(f"{name}-{self._classes.index(outcome)}", caption, forests)

    def class_table(self, name: str, caption: str, performance: Performance) -> Table:
        """Each modelled class against the rest (Nan et al., Table 2)."""
        rows: list[Row] = []
        counts = dict(zip(self._classes, measures.class_counts(performance, self._classes), strict=True))
        for label in self._results.study.kind.modelled_names:
            one = performance.by_class.get(label)
            unjudged = absent(hidden=performance.hidden and counts[label].value not in (0, performance.n))
            areas = [number(one.auc, one.auc_interval), number(one.auprc)] if one else [unjudged] * 2
            rows.append([label, counts[label], *_rate_cells(performance, one), *areas])
        return Table(name, caption, ["Class", "Patients", "Precision", "Recall", "F1", "AUC", "AUPRC"], rows)


def _rate_cells(performance: Performance, of: Rates | None) -> list[Cell]:
    return [number(getattr(of, rate, None), hidden=performance.hides(rate)) for rate in Rates.model_fields]


class TwoClassWording(RiskWording):
    headline: ClassVar = {
        "AUC": "auc",
        "Sensitivity": "recall",
        "Specificity": "specificity",
        "Observed / expected": "observed_expected",
    }
    comparison_note = "Each is at its own threshold. A score with no cut-off has areas only."
    top_curve_note = "A dot marks the threshold."

    def findings(self) -> Iterator[str]:
        judged, event = self._judged, self._results.study.event
        event = event if self._results.study.label or self._results.over_time else f"the outcome {event}"
        if judged.auc is not None:
            yield (
                f"Given one patient with {event} and one without, the model gives the first the higher risk "
                f"{judged.auc:.0%} of the time (the AUC; chance is 50%)."
            )
            if (found := _share(judged, "recall")) and (spared := _share(judged, "specificity")):
                yield (
                    f"At a threshold of {self._results.threshold:.3g} it finds {found} of the patients with {event}, "
                    f"and calls {spared} of the others low risk."
                )
        if judged.observed_expected is not None:
            yield f"For every 100 events that it predicted, {100 * judged.observed_expected:.0f} occurred."
        if (samples := self._results.bootstrap) and {"auc", "calibration_slope"} <= samples.measures.keys():
            auc, slope = (samples.measures[name].corrected for name in ("auc", "calibration_slope"))
            yield f"Corrected for optimism, its AUC is {auc:.3f} and its calibration slope {slope:.2f}."

    def performance_tables(self) -> list[Table]:
        note = f"A patient is called high risk at a predicted probability of {self._results.threshold:.3g} or more."
        return [measures.performance_table(self._results, NAMES | _CLINICAL_NAMES, note)]

    def ranked(self) -> tuple[dict[str, curves.Series], str]:
        shown = reversed(measures.parts_shown(self._results))
        parts = {PART_NAMES[part].lower(): self._results.metrics[part] for part in shown}
        caption = "How well the model ranks patients. A dot marks the threshold, unless it is hidden."
        return curves.by_predictor(parts, self._classes[1]), caption

    def risk_panels(self) -> tuple[list[Panel], str]:
        held_out = curves.by_predictor({self._patients: self._judged}, self._classes[1])
        panels = [curves.calibration_panel("Calibration", held_out), curves.decision_panel("Decision curve", held_out)]
        return panels, " The model helps a decision at thresholds where its net benefit is above both grey lines."

    def comparison_panels(self, predictors: Mapping[str, Performance]) -> list[Panel]:
        series = curves.by_predictor(predictors, self._classes[1])
        return [curves.precision_recall_panel("Precision and recall", series)]


class ManyClassWording(RiskWording):
    headline: ClassVar = {"Macro AUC": "auc", "Accuracy": "accuracy", "Macro F1": "f1"}
    sweep_note = " Classes are averaged too."

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self.top_curve_note = f"The class “{self._classes[-1]}” against the rest."

    def findings(self) -> Iterator[str]:
        judged = self._judged
        if judged.accuracy is not None:
            yield f"It puts {judged.accuracy:.0%} of them in the right one of {len(self._classes)} classes."
        if areas := [f"{one.auc:.2f} for “{name}”" for name, one in judged.by_class.items() if one.auc is not None]:
            yield f"The AUC of each class against the rest is {', '.join(areas)} (chance is 0.5, and perfect is 1)."

    def performance_tables(self) -> list[Table]:
        note = "Each patient is given the most probable class. AUC, AUPRC, precision, recall and F1 are macro means. "
        by_class = self.class_table("classes", f"Each class against the rest, {self._patients}", self._judged)
        return [measures.performance_table(self._results, NAMES, note + _MEANS), by_class]

    def ranked(self) -> tuple[dict[str, curves.Series], str]:
        return curves.by_class(self._judged), f"How well the model tells each class from the rest, {self._patients}."

    def risk_panels(self) -> tuple[list[Panel], str]:
        series = curves.by_class(self._judged).items()
        return [curves.calibration_panel(f"Calibration, {name}", {self._patients: one}) for name, one in series], ""

    def title_for(self, title: str, outcome: str) -> str:
        return f"{title}, {outcome}"

    def class_table(self, name: str, caption: str, performance: Performance) -> Table:
        table, everyone = super().class_table(name, caption, performance), count(performance.n)
        areas = [measure(performance, "auc"), measure(performance, "auprc")]
        macro: Row = ["Macro mean", everyone, *_rate_cells(performance, performance), *areas]
        weighted: Row = ["Weighted mean", everyone, *_rate_cells(performance, performance.weighted), "", ""]
        return replace(table, rows=[*table.rows, macro, weighted], note=_MEANS)


class SurvivalWording(TwoClassWording):
    headline: ClassVar = {"Harrell's C": "c_index", "AUC": "auc", "Observed / expected": "observed_expected"}

    def findings(self) -> Iterator[str]:
        if (value := self._judged.c_index) is not None:
            yield f"Of two patients, the one whose event comes first has the higher risk {value:.0%} of the time (C)."
        if (samples := self._results.bootstrap) and (index := samples.measures.get("c_index")):
            yield f"Corrected for optimism, its C is {index.corrected:.3f}."
        yield from super().findings()

    def methods(self) -> Iterator[str]:
        yield from super().methods()
        yield (
            "At a horizon, patients were weighted by the inverse probability of being uncensored, from a pooled life "
            "table, and intervals widened by the weights' design effect. Harrell's C covers all follow-up, and Uno's "
            "ends at the last horizon. Observed over expected is the life table's incidence over the mean risk."
        )

    def performance_tables(self) -> list[Table]:
        (table,) = super().performance_tables()
        more = f"All but C and the Cox slope are of {self._results.study.event}, weighted to allow for censoring."
        return [replace(table, note=f"{table.note} {more}")]


_WORDINGS: dict[type[OutcomeKind], Callable[[Results], Wording]] = {
    TwoClasses: TwoClassWording,
    ManyClasses: ManyClassWording,
    Survival: SurvivalWording,
    NumberOutcome: NumberWording,
}


def wording_for(results: Results) -> Wording:
    return _WORDINGS[type(results.study.fitted)](results)


def risk_wording(results: Results) -> RiskWording:
    wording = wording_for(results)
    assert isinstance(wording, RiskWording)
    return wording
