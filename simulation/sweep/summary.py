"""The tables and figures of many jobs (Zhou et al., Table 3 and Figures 4 and 7), and the sweep's page."""

from collections.abc import Sequence
from pathlib import Path

from common.files import write_csv
from common.parts import PARTS, Part
from server.report import curves
from server.report.canvas import Plot
from server.report.lines import Panel, line_plot
from server.report.measures import NAMES, PART_NAMES, measure, parts_shown
from server.report.methods import versions
from server.report.outcome_wording import wording_for
from server.report.overview import several
from server.report.page import Block, Caution, Page, Section
from server.report.rows import Bars, bar_plot
from server.report.tables import Cell, Row, Table, count, mean_of_some, number, p_value
from simulation.sweep.groups import CENTRALISED, Arm, Group, arms_of, headline_of
from simulation.sweep.jobs import Record, failures

SUMMARY_PAGE, SUMMARY_TABLE = "summary.html", "summary.csv"
_GROUPS_DRAWN = 6


def parts_of(groups: Sequence[Group]) -> list[Part]:
    found = {part for group in groups for job in group.jobs for part in parts_shown(job.results)}
    return [part for part in PARTS if part in found]


def spread_cell(arm: Arm, part: Part, name: str) -> Cell:
    spread = arm.spread(part, name)
    return mean_of_some(spread.mean, spread.sd, spread.jobs, len(arm.jobs), "jobs", hidden=spread.hidden)


def means_table(name: str, caption: str, groups: Sequence[Group]) -> Table:
    arms = arms_of(groups)
    rows: list[Row] = [["Jobs", *(count(len(arm.jobs)) for arm in arms)]]
    rows += [
        [f"{PART_NAMES[part]} {NAMES[key]}", *(spread_cell(arm, part, key) for arm in arms)]
        for part in parts_of(groups)
        for key in headline_of(groups)
    ]
    return Table(name, caption, ["Measure", *(arm.label for arm in arms)], rows)


def tests_table(groups: Sequence[Group], measures: Sequence[str] = ()) -> Table | None:
    rows: list[Row] = [
        [
            group.label,
            f"{PART_NAMES[part]} {NAMES[key]}",
            number(contrast.difference, form="+.4f"),
            p_value(contrast.paired_p),
            p_value(contrast.welch_p),
        ]
        for key in measures or headline_of(groups)
        for group in groups
        if (contrast := group.contrast(part := group.jobs[0].results.judged_on, key))
    ]
    header = ["Setting", "Measure", "Difference", "p, paired", "p, Welch"]
    note = (
        "Two-tailed t-tests over seeds. The paired test matches each job with centralised training on the same "
        "patients; Welch's treats the two as independent. Seeds reuse one cohort, so neither speaks of other patients."
    )
    return Table("t-tests", "Federated less centralised training", header, rows, note, 2) if rows else None


def mean_roc_plot(name: str, lead: str, groups: Sequence[Group]) -> Plot | None:
    panels, arms = [], arms_of(groups)
    for part in parts_of(groups):
        lines = []
        for style, arm in enumerate(arms):
            runs = [[one.curve for one in run.by_class.values() if one.curve] for run in arm.runs(part, "auc")]
            if (auc := arm.spread(part, "auc").mean) is not None and any(runs):
                label = arm.label.replace("distribution=", "")
                lines.append(curves.mean_roc(label, list(filter(None, runs)), style, f"AUC {auc:.3f}"))
        panels.append(Panel(PART_NAMES[part], *curves.ROC_AXES, [curves.DIAGONAL, *curves.thinned(lines)]))
    macro = wording_for(groups[0].jobs[0].results).sweep_note
    return line_plot(name, f"{lead}Mean ROC curves over the seeds, shaded one SD either way.{macro}", panels)


def class_counts(name: str, lead: str, groups: Sequence[Group]) -> list[Block | None]:
    """Of each group's best job, as that job published them."""
    plots: list[Block | None] = []
    rows: list[Row] = []
    every_class = list(dict.fromkeys(one for group in groups for one in group.best().results.study.fitted.classes))
    for place, group in enumerate(groups):
        results = group.best().results
        hospitals = results.patients_by_hospital or {"all hospitals": results.patients}
        lengths, notes, classes = {}, {}, results.study.fitted.classes
        for hospital, own in hospitals.items():
            role = results.hospitals.get(hospital, "train")
            cells = (count(own.outcome[one], own.n) if one in classes else "" for one in every_class)
            rows.append([group.label, hospital, role, count(own.n), *cells])
            if role == "train":
                known = [n for n in own.outcome.values() if n is not None]
                shown = len(known) == len(classes)
                lengths[hospital] = known if shown else [0] * len(classes)
                notes[hospital] = " : ".join(f"{n:,}" for n in known) if shown else "hidden"
        caption = (
            f"{lead}The outcomes at each training hospital under {group.label}, in the job with the best validation "
            f"{NAMES[results.study.fitted.headline[0]]} (seed {results.settings.seed})."
        )
        undivided = {name: hospitals[name].n or 0 for name, counts in lengths.items() if not any(counts)}
        if undivided:
            caption += " A grey bar's outcomes are hidden; min_cell=1 shows them."
        if place < _GROUPS_DRAWN:
            bars = Bars(group.label, "Patients", lengths, notes, undivided)
            plots.append(bar_plot(f"{name}-{place + 1}", caption, [bars], [f"outcome {one}" for one in classes]))
    header = ["Setting", "Hospital", "Role", "Patients", *(f"Outcome {one}" for one in every_class)]
    return [*plots, Table(name, "Each hospital's class counts, in each setting's best job", header, rows, labels=3)]


def _others_table(groups: Sequence[Group]) -> Table | None:
    rows: list[Row] = [
        [group.label, name, *(spread_cell(arm, group.jobs[0].results.judged_on, key) for key in headline_of(groups))]
        for group in groups
        for name, arm in group.others().items()
        if name != CENTRALISED
    ]
    header = ["Setting", "Predictor", *(NAMES[key] for key in headline_of(groups))]
    caption = "The other predictors, on the most held-out patients"
    return Table("other-predictors", caption, header, rows, labels=2) if rows else None


def _jobs_table(records: Sequence[Record], lead: str) -> Table:
    rows: list[Row] = [
        [
            str(record.number),
            " ".join(record.overrides),
            "done" if record.results else "failed",
            *(measure(record.results.metrics[part], lead, interval=False) if record.results else "" for part in PARTS),
        ]
        for record in records
    ]
    header = ["Folder", "Overrides", "State", *(f"{PART_NAMES[part]} {NAMES[lead]}" for part in PARTS)]
    return Table("jobs", "Every job", header, rows, labels=2)


def _write_long_table(path: Path, groups: Sequence[Group]) -> None:
    """A row for each number, which suits further analysis better than the page's layout."""
    rows = []
    for group in groups:
        synthetic = group.jobs[0].results.study.synthetic
        for arm in (group.main, *group.others().values()):
            for part in parts_of([group]):
                for key in headline_of([group]):
                    contrast = group.contrast(part, key) if arm.predictor == group.main.predictor else None
                    spread = arm.spread(part, key)
                    rows.append([group.label, arm.predictor, part, key, *spread, *(contrast or [None] * 3), synthetic])
    header = "setting predictor split measure jobs mean sd hidden difference p_paired p_welch synthetic"
    write_csv(path, header.split(), rows)


def cautions_of(groups: Sequence[Group], *, alarms: bool) -> list[Caution]:
    jobs = [job.results for group in groups for job in group.jobs]
    given = [text for results in jobs for text in (results.alarms if alarms else results.lesser_warnings)]
    return [
        Caution(f"{text} (In {given.count(text)} of {several(len(jobs), 'job')}.)") for text in dict.fromkeys(given)
    ]


def write_summary(records: Sequence[Record], groups: Sequence[Group], out: Path) -> None:
    first = groups[0].jobs[0].results
    studies = {job.results.study.name: job.results.study for group in groups for job in group.jobs}
    study = first.study.model_copy(
        update={
            "synthetic": any(one.synthetic for one in studies.values()),
            "description": " ".join(dict.fromkeys(one.description for one in studies.values())),
        }
    )
    failed = failures(records)
    opening = (
        f"{len(records) - len(failed)} of {several(len(records), 'job')} finished. Jobs that differ only by their "
        "seed form one setting. A mean is “hidden” where it would give away a count that a job hides."
    )
    means = means_table("means", "Mean ± SD over the seeds", groups)
    sections = [
        Section("Summary", [*cautions_of(groups, alarms=True), opening, *map(Caution, failed), means]),
        Section("Against centralised training", [tests_table(groups)]),
        Section("ROC curves", [mean_roc_plot("mean-roc", "", groups)]),
        Section("Other predictors", [_others_table(groups)]),
        Section("Hospitals", class_counts("class-counts", "", groups)),
        Section(
            "Jobs",
            [
                *cautions_of(groups, alarms=False),
                _jobs_table(records, headline_of(groups)[0]),
                f"Versions: {versions(first)}.",
            ],
        ),
    ]
    _write_long_table(out / SUMMARY_TABLE, groups)
    Page(f"{', '.join(studies)}: a sweep of {several(len(records), 'job')}", study, sections).write(out / SUMMARY_PAGE)
