"""The tables of one or more predictors' performance."""

from collections.abc import Iterable, Mapping, Sequence

from common.parts import Part
from server.report.tables import Cell, Row, Table, absent, at_least, count, number, p_value
from server.results import Comparison, Performance, Results

PART_NAMES: dict[Part, str] = {"train": "Training", "validation": "Validation", "test": "Test"}
NAMES = {
    "c_index": "Harrell's C",
    "uno_c": "Uno's C",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "auc": "AUC",
    "auprc": "AUPRC",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "specificity": "Specificity",
    "npv": "Negative predictive value",
    "brier": "Brier score",
    "observed_expected": "Observed / expected",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "hazard_slope": "Calibration slope, by Cox regression",
    "ici": "Integrated calibration index",
    "coverage": "Inside the 95% prediction interval",
}


_RANKING = ("auc", "c_index", "rmse")


def measure(performance: Performance, name: str, *, interval: bool = True) -> Cell:
    if name in performance.at_least:
        return at_least(performance.at_least[name])
    if performance.lacks_patients_for(name):
        return absent(hidden=False)
    bounds = performance.intervals.get(name) if interval else None
    return number(getattr(performance, name), bounds, hidden=performance.hides(name))


def parts_shown(results: Results) -> list[Part]:
    """A private run measures nothing on training patients."""
    unmeasured = "train" if results.privacy else None
    return [part for part, one in results.metrics.items() if one.n != 0 and part != unmeasured]


def class_counts(performance: Performance, classes: Sequence[str]) -> list[Cell]:
    return [count(n, performance.n) for n in performance.classes or [None] * len(classes)]


def performance_table(results: Results, titles: Mapping[str, str], note: str) -> Table:
    classes, parts = results.study.classes, parts_shown(results)
    columns = [results.metrics[part] for part in parts]
    counts = () if results.study.number else zip(classes, *(class_counts(one, classes) for one in columns), strict=True)
    rows: list[Row] = [["Patients", *(count(one.n) for one in columns)]]
    rows += [[results.study.class_title(name), *cells] for name, *cells in counts]
    rows += [[titles[name], *(measure(one, name) for one in columns)] for name in of_this_kind(results, NAMES)]
    header = ["Measure", *(PART_NAMES[part] for part in parts)]
    return Table("performance", "Performance, with 95% intervals", header, rows, note)


def confusion_table(performance: Performance, classes: Sequence[str], patients: str) -> Table | None:
    if performance.confusion is None:
        return None
    rows: list[Row] = [
        [name, *(count(n, sum(row)) for n in row)] for name, row in zip(classes, performance.confusion, strict=True)
    ]
    header = ["True outcome", *(f"Predicted {name}" for name in classes)]
    return Table("confusion", f"Confusion matrix, {patients}", header, rows, "Percentages are of the row.")


def predictors_table(
    name: str, caption: str, predictors: Mapping[str, Performance], measures: Sequence[str], note: str = ""
) -> Table:
    rows: list[Row] = [
        [label, *(measure(one, key, interval=key in _RANKING) for key in measures)] for label, one in predictors.items()
    ]
    return Table(name, caption, ["Predictor", *(NAMES[key] for key in measures)], rows, note)


def difference_rows(others: Mapping[str, Comparison], part: Part, name: str) -> list[Row]:
    return [
        [label, outcome, number(getattr(one, name), one.interval, form="+.4f"), p_value(one.p)]
        for label, other in others.items()
        for outcome, one in other.versus.get(part, {}).items()
    ]


def delong_table(name: str, main: str, others: Mapping[str, Comparison], part: Part) -> Table | None:
    rows = difference_rows(others, part, "auc")
    caption = f"The lead of {main} in AUC, {PART_NAMES[part].lower()} patients"
    note = "DeLong's paired test, two-sided, not adjusted for multiple comparisons."
    return Table(name, caption, ["Against", "Outcome", "Difference in AUC", "p"], rows, note, 2) if rows else None


def matched_table(results: Results) -> Table | None:
    rows: list[Row] = []
    for label, other in results.comparisons.items():
        if matched := other.matched:
            shares = (matched.sensitivity, matched.score_specificity, matched.model_specificity)
            show = at_least if matched.rounded else number
            rows.append([label, *(absent(hidden=matched.rounded) if one is None else show(one) for one in shares)])
    header = ["Score", "Sensitivity", "Specificity of the score", "Specificity of the model"]
    note = (
        "The model's threshold is moved until it misses no more events than the score. Specificity is then the share "
        "of patients without the event who are called low risk."
    )
    return Table("matched-sensitivity", "At the sensitivity of each score", header, rows, note) if rows else None


def judged_patients(results: Results) -> str:
    return f"{PART_NAMES[results.judged_on].lower()} patients"


def of_this_kind(results: Results, measures: Iterable[str]) -> list[str]:
    """Those that the study's kind of outcome has."""
    return [name for name in measures if name in results.study.fitted.measures]
