"""The sections that judge the model: overall, against others, by hospital, by subgroup and across folds."""

from collections.abc import Iterator, Mapping

from server.report import curves, measures
from server.report.canvas import Plot
from server.report.lines import line_plot
from server.report.measures import NAMES, judged_patients, measure, of_this_kind
from server.report.outcome_wording import wording_for
from server.report.page import Section
from server.report.rows import ForestPanel, ForestRow, forest_plot
from server.report.tables import Cell, Row, Table, count, mean_of_some, number, size
from server.results import FOLD_MEASURES, HEADLINE, ByHospital, Performance, Results

_SUMMARY = "Random-effects summary"


def performance_section(results: Results) -> Section:
    judged, patients, wording = results.metrics[results.judged_on], judged_patients(results), wording_for(results)
    series, ranking = wording.ranked()
    if results.settings.min_cell > 1:
        ranking += " Scores are grouped so that no step reveals a small count, so a curve is coarser than its area."
    panels = [curves.roc_panel("ROC curve", series), curves.precision_recall_panel("Precision and recall", series)]
    risks, use = wording.risk_panels()
    calibration = (
        f"Observed against predicted risk in {patients}, with 95% intervals: a spline, or groups where the events or "
        f"the different risks are too few for one.{use}"
    )
    return Section(
        "Performance",
        [
            *wording.performance_tables(),
            line_plot("discrimination", ranking, panels),
            line_plot("calibration", calibration, risks),
            measures.confusion_table(judged, results.study.classes, patients)
            or "The confusion matrix is hidden, since it would reveal a small count.",
        ],
    )


def _cost_table(results: Results) -> Table | None:
    costs = {results.model: (results.timing.train_s, results.traffic)} | {
        label: (one.train_s, one.traffic)
        for label, one in results.comparisons.items()
        if one.kind == "model" and one.train_s is not None and one.traffic
    }
    rows: list[Row] = [
        [label, number(seconds, form=".2f"), count(sent.round_trips), size(sent.bytes_up), size(sent.bytes_down)]
        for label, (seconds, sent) in costs.items()
    ]
    header = ["Model", "Seconds", "Exchanges", "From hospitals", "To hospitals"]
    return Table("cost", "The cost of training", header, rows) if len(rows) > 1 else None


def comparison_section(results: Results) -> Section:
    if not results.comparisons:
        return Section("Comparisons")
    part, patients, judged = results.judged_on, judged_patients(results), results.study.kind.modelled_names
    # Hospitals alone come last, where a crowd of them turns grey.
    others = sorted(results.comparisons.items(), key=lambda item: item[1].kind == "local")
    every = {results.model: results.metrics[part]} | {name: one.metrics[part] for name, one in others}
    panels = [curves.roc_panel(f"ROC curve, outcome {name}", curves.by_predictor(every, name)) for name in judged]
    wording = wording_for(results)
    shown, note = of_this_kind(results, (*HEADLINE, "specificity")), wording.comparison_note
    panels += wording.comparison_panels(every)
    return Section(
        "Comparisons",
        [
            measures.predictors_table("comparisons", f"Every predictor, on the same {patients}", every, shown, note),
            line_plot("comparisons", f"Every predictor, on the same {patients}.", panels),
            measures.delong_table("delong", results.model, results.comparisons, part),
            measures.matched_table(results),
            _cost_table(results),
        ],
    )


def _slices_table(results: Results, name: str, heading: str, slices: Mapping[str, Performance]) -> Table:
    classes = results.study.classes
    shown = of_this_kind(results, ("auc", "auprc", "observed_expected"))
    shown += [
        key for key in ("calibration_slope", "brier") if any(getattr(one, key) is not None for one in slices.values())
    ]
    first = results.study.kind.modelled.start
    rows: list[Row] = [
        [label, count(one.n), *measures.class_counts(one, classes)[first:], *(measure(one, key) for key in shown)]
        for label, one in slices.items()
    ]
    header = [heading, "Patients", *map(results.study.class_title, classes[first:]), *(NAMES[key] for key in shown)]
    return Table(name, f"By {heading.lower()}, {judged_patients(results)}", header, rows)


def _forests(
    results: Results, name: str, slices: Mapping[str, Performance], pooled: ByHospital | None = None
) -> Iterator[Plot | None]:
    for outcome in results.study.kind.modelled_names:
        forests = []
        for key, reference in (("auc", 0.5), ("observed_expected", 1.0)):
            estimates = {
                label: ForestRow(getattr(one, key), interval)
                for label, performance in slices.items()
                if (one := performance.by_class.get(outcome)) and (interval := getattr(one, f"{key}_interval"))
            }
            if pooled and (summary := getattr(pooled, key).get(outcome)):
                estimates[_SUMMARY] = ForestRow(summary.estimate, summary.interval, pooled=True)
            title = wording_for(results).title_for("Discrimination" if key == "auc" else "Calibration", outcome)
            forests.append(ForestPanel(title, NAMES[key], estimates, reference, ratio=key != "auc"))
        caption = (
            f"Outcome “{outcome}”, with 95% intervals. Above 1, more events occurred than the model predicted. "
            "Rows that are hidden or not estimable are left out."
        )
        yield forest_plot(f"{name}-{results.study.classes.index(outcome)}", caption, forests)


def hospital_section(results: Results) -> Section:
    if not (each := results.by_hospital):
        return Section("Hospitals")
    rows: list[Row] = [
        [
            NAMES[key],
            outcome,
            number(one.estimate, one.interval),
            number(one.tau2),
            number(one.i2),
            count(one.hospitals),
        ]
        for key in ("auc", "observed_expected")
        for outcome, one in getattr(each, key).items()
    ]
    header = ["Measure", "Outcome", "Estimate", "τ²", "I²", "Hospitals"]
    note = (
        "DerSimonian and Laird, on logit AUC and on log observed / expected. I² is the share of the variation that "
        "chance does not explain. Hospitals whose own rows are hidden still count."
    )
    return Section(
        "Hospitals",
        [
            *_forests(results, "hospitals", each.hospitals, each),
            Table("random-effects", _SUMMARY, header, rows, note, 2) if rows else None,
            _slices_table(results, "hospitals", "Hospital", each.hospitals),
        ],
    )


def subgroup_section(results: Results) -> Section:
    if not results.subgroups:
        return Section("Subgroups")
    table = _slices_table(results, "subgroups", "Subgroup", results.subgroups)
    return Section("Subgroups", [*_forests(results, "subgroups", results.subgroups), table])


def cross_validation_section(results: Results) -> Section:
    if not (found := results.cross_validation):
        return Section("Cross-validation")
    keys = of_this_kind(results, FOLD_MEASURES)
    folds = list(found.folds.values())
    rows: list[Row] = [
        [name, *(number(getattr(fold, key), hidden=fold.hidden) for key in keys)] for name, fold in found.folds.items()
    ]

    def mean(key: str) -> Cell:
        known, hidden = sum(getattr(fold, key) is not None for fold in folds), sum(fold.hidden for fold in folds)
        spread = getattr(found.mean, key), getattr(found.sd, key)
        return mean_of_some(*spread, known, len(folds), "folds", hidden=known + hidden > 1)

    rows.append(["Mean ± SD", *map(mean, keys)])
    header = ["Hospital left out" if results.settings.folds == "hospitals" else "Fold", *(NAMES[key] for key in keys)]
    note = (
        "Every step that learns from outcomes is repeated inside each fold. Test patients take no part. A mean covers "
        "the folds shown."
    )
    return Section("Cross-validation", [Table("cross-validation", "Each held-out fold", header, rows, note)])
