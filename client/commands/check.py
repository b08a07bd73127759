"""`python -m client check`: what the study makes of this hospital's export. It sends nothing."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from client.data.findings import Findings
from client.data.load import Request, read_site
from client.data.mapping import DataMapping
from client.data.patients import Patients
from client.drafting.lines import GUESS, OPEN
from client.gate.proposal import note_check
from client.site import SITE_FILE, SiteFile
from common.command import printable
from common.models.limits import check_study_size
from common.study import Study

WRONG_UNIT_SHARE = 0.2


def check_site(folder: Path, study: Study, split_column: str | None = None) -> Patients:
    """If it passes, the coordinator may be told so."""
    patients = check(study, SiteFile.read(folder).data, folder, split_column)
    lines = (folder / SITE_FILE).read_text(encoding="utf-8-sig").splitlines()
    if marked := [f"  {printable(line.strip())}" for line in lines if f"{GUESS}:" in line or f"{OPEN}:" in line]:
        print(f"Warning: nobody has reviewed these lines of {folder / SITE_FILE}. Remove each mark once it is settled.")
        print("\n".join(marked))
    with suppress(OSError):  # A folder that cannot be written to can still be checked.
        note_check(folder, study)
    return patients


def check(study: Study, mapping: DataMapping, base: Path, split_column: str | None = None) -> Patients:
    """Print the report, or raise one DataError that lists every problem."""
    check_study_size(study)
    findings = Findings()
    patients = read_site(study, mapping, base, Request(split_column), findings)
    findings.raise_problems()
    show(study, patients, findings)
    return patients


def show(study: Study, patients: Patients, findings: Findings) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"Study {study.name}", style="bold")
    console.print(_rows(study, patients))
    console.print(_variables(study, patients, findings))
    for what, count in (+findings.notes).items():
        console.print(f"Note: {what}: {count:,}", soft_wrap=True)
    for doubt in dict.fromkeys(findings.doubts):
        console.print(f"Warning: {doubt}", style="yellow", soft_wrap=True)
    for name, count in findings.out_of_range.items():
        if count > WRONG_UNIT_SHARE * findings.recorded[name]:
            variable = study.all_variables[name]
            low, high = variable.range or (0, 0)
            span = f"{low:g} to {high:g} {variable.unit}".strip()
            warning = f"Warning: {count / findings.recorded[name]:.0%} of {name} is outside {span}."
            console.print(
                warning, "Is it in another unit, or is there a code for missing?", style="yellow", soft_wrap=True
            )
    if not len(patients):
        findings.problems.append("No patient is left. The table above gives the reasons.")
        findings.raise_problems()
    console.print(f"The data is ready: {len(patients):,} patients.", style="bold green")


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _rows(study: Study, patients: Patients) -> Table:
    table = _table("Rows", "")
    table.add_row("read", f"{patients.rows_read:,}")
    for reason, count in patients.excluded.items():
        if count:
            table.add_row(f"  excluded: {reason}", f"{count:,}")
    table.add_row("kept", f"{len(patients):,}")
    counts = np.bincount(patients.outcome, minlength=len(study.classes)).tolist()
    for name, count in zip(study.classes, counts, strict=True):
        table.add_row(f"  outcome: {name}", f"{count:,}")
    if patients.response is not None and len(patients):
        name = str(study.outcome.time or study.outcome.column)
        values, unit = patients.response[:, 0], study.outcome.unit
        table.add_row(f"  {name}: median", f"{np.median(values):,.6g} {unit}".strip())
        table.add_row(f"  {name}: range", f"{values.min():,.6g} to {values.max():,.6g}")
        for horizon in sorted(study.outcome.horizons):
            table.add_row(f"  followed to the horizon {horizon:,.15g}", f"{(values >= horizon).sum():,}")
    return table


def _variables(study: Study, patients: Patients, findings: Findings) -> Table:
    """A series is shown by its first feature, and is missing for a patient with no measurement in any window."""
    columns: dict[str, list[int]] = {}
    for index, feature in enumerate(study.features):
        columns.setdefault(feature.variable, []).append(index)
    table = _table("Variable", "Missing", "Out of range", "Typical")
    for name, variable in study.variables.items():
        values = patients.values[:, columns[name]]
        if variable.type == "series" and study.time_series:
            counts = np.array([summary == "count" for *_, summary in variable.summarised(name, study.time_series)])
            values = np.where(values == 0, np.nan, values) if counts.all() else values[:, ~counts]
        known = values[~np.isnan(values)]
        if not len(known):
            typical = ""
        elif variable.type == "flag":
            typical = f"{known.mean():.1%} yes"
        elif variable.type == "category":
            shares = np.bincount(known.astype(int)) / len(known)
            typical = f"{shares.max():.1%} {variable.levels[shares.argmax()]}"
        else:
            typical = f"median {np.median(known):.4g} {variable.unit}".strip()
        missing = _share(int(np.isnan(values).all(axis=1).sum()), len(patients))
        outside = _share(findings.out_of_range[name], findings.recorded[name]) if variable.range else ""
        table.add_row(name, missing, outside, typical)
    return table


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if count else "0"
