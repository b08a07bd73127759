"""The sections that judge the model: overall, against others, by hospital, by subgroup and across folds."""

from collections.abc import Mapping

from server.report import measures
from server.report.measures import NAMES, judged_patients, measure, of_this_kind
from server.report.outcome_wording import wording_for
from server.report.page import Section
from server.report.tables import Cell, Row, Table, count, mean_of_some, number, size
from server.report.wording import SUMMARY
from server.results import FOLD_MEASURES, Performance, Results


def performance_section(results: Results) -> Section:
    return Section("Performance", wording_for(results).performance_blocks())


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
    part, wording = results.judged_on, wording_for(results)
    # Hospitals alone come last, where a crowd of them turns grey.
    others = sorted(results.comparisons.items(), key=lambda item: item[1].kind == "local")
    every = {results.model: results.metrics[part]} | {name: one.metrics[part] for name, one in others}
    caption, shown = f"Every predictor, on the same {judged_patients(results)}", of_this_kind(results, wording.compared)
    table = measures.predictors_table("comparisons", caption, every, shown, wording.comparison_note)
    return Section("Comparisons", [table, *wording.comparison_blocks(every), _cost_table(results)])


def _slices_table(results: Results, name: str, heading: str, slices: Mapping[str, Performance]) -> Table:
    classes = results.study.classes
    shown = of_this_kind(results, ("c_index", "auc", "auprc", "observed_expected", "r2", "rmse", "mae"))
    shown += [
        key for key in ("calibration_slope", "brier") if any(getattr(one, key) is not None for one in slices.values())
    ]
    first = results.study.kind.modelled.start + bool(results.study.number)
    rows: list[Row] = [
        [label, count(one.n), *measures.class_counts(one, classes)[first:], *(measure(one, key) for key in shown)]
        for label, one in slices.items()
    ]
    header = [heading, "Patients", *map(results.study.class_title, classes[first:]), *(NAMES[key] for key in shown)]
    return Table(name, f"By {heading.lower()}, {judged_patients(results)}", header, rows)


def hospital_section(results: Results) -> Section:
    if not (each := results.by_hospital):
        return Section("Hospitals")
    summaries = [(key, results.study.classes[-1], one) for key, one in each.others.items()]
    summaries += [(key, name, one) for key in ("auc", "observed_expected") for name, one in getattr(each, key).items()]
    rows: list[Row] = [
        [
            NAMES[key],
            outcome,
            number(one.estimate, one.interval),
            number(one.tau2),
            number(one.i2),
            count(one.hospitals),
        ]
        for key, outcome, one in summaries
    ]
    header = ["Measure", "Outcome", "Estimate", "τ²", "I²", "Hospitals"]
    note = (
        "DerSimonian and Laird, on the logit of an AUC or a C, and the log of a ratio or an RMSE. I² is the share of "
        "the variation that chance does not explain. Hospitals whose own rows are hidden still count."
    )
    return Section(
        "Hospitals",
        [
            *wording_for(results).forests("hospitals", each.hospitals, each),
            Table("random-effects", SUMMARY, header, rows, note, 2) if rows else None,
            _slices_table(results, "hospitals", "Hospital", each.hospitals),
        ],
    )


def subgroup_section(results: Results) -> Section:
    if not results.subgroups:
        return Section("Subgroups")
    table = _slices_table(results, "subgroups", "Subgroup", results.subgroups)
    return Section("Subgroups", [*wording_for(results).forests("subgroups", results.subgroups, None), table])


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
