"""From a study and a site's mapping to its patients."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from client.data.codes import read_codes
from client.data.columns import Spelling
from client.data.example import example_mappings, frame_mappings, with_example
from client.data.export import Export
from client.data.findings import Findings
from client.data.keys import code_faults, column_faults, table_faults
from client.data.limits import MAX_VALUES
from client.data.links import Ids
from client.data.mapping import DataMapping
from client.data.outcome import (
    deciding_outcome,
    outcome_of,
    require_sound_outcome,
    response_of,
    with_flags,
)
from client.data.patients import Patients
from client.data.selection import check_parts, repeated_rows, select
from client.data.series import series_features
from client.data.table import listing
from common.errors import DataError
from common.parts import PARTS
from common.study import Study
from common.study.variables import Variable
from common.values import FloatArray

MAX_THREADS, _FEWEST_FOR_THREADS = 8, 2_000
FEWEST_TO_BE_BLANK = 20
PART_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


@dataclass(frozen=True)
class Request:
    """What is wanted besides the study's features."""

    split_column: str | None = None
    for_prediction: bool = False
    site_column: str | None = None
    first_row: int = 1  # where there is no id
    at_a_site: bool = False
    only: Collection[str] | None = None
    """For prediction, the variables that the model uses. The others stay missing."""
    frame: Any = None
    """A DataFrame, in place of the patient table's file."""


def load_patients(
    study: Study,
    mapping: DataMapping,
    base: Path,
    *,
    split_column: str | None = None,
    for_prediction: bool = False,
    only: Collection[str] | None = None,
) -> Patients:
    """One hospital's patients. Relative paths start at `base`. One DataError lists every problem."""
    findings = Findings()
    patients = read_site(study, mapping, base, Request(split_column, for_prediction, only=only), findings)
    findings.conclude()
    return patients


def load_example(
    study: Study,
    data: Any,
    *,
    split_column: str | None = None,
    for_prediction: bool = False,
    only: Collection[str] | None = None,
    findings: Findings | None = None,
) -> Patients:
    """The patients of a pooled file, a DataFrame, or a folder laid out as the study's example says."""
    frame = None if isinstance(data, Path) else data
    base, mappings = example_mappings(study, data.expanduser()) if frame is None else frame_mappings(study)
    findings, parts = findings or Findings(), list[Patients]()
    for site, mapping in mappings.items():
        site_column = study.site if site is None and not for_prediction else None
        request = Request(
            split_column, for_prediction, site_column, 1 + sum(part.rows_read for part in parts), only=only, frame=frame
        )
        own = Findings()
        with findings.gathering():
            patients = read_patients(study, mapping, base, request, own)
            parts.append(patients if site is None else replace(patients, sites=np.full(len(patients), site, object)))
            findings.add(own)
    try:
        findings.conclude()
    except DataError as error:
        if re.search(r"`(?!stays: all`|exclude`)[a-z_]+[`:]", str(error)):
            raise DataError(f"{error}\nWith no site file, such keys go under `example:` in the study file.") from None
        raise
    return parts[0] if len(parts) == 1 else _pooled(parts)


def read_site(study: Study, own: DataMapping, base: Path, request: Request, findings: Findings) -> Patients:
    """By a hospital's site file, which can say what the hospital lacks, and is held to every key in it."""
    mapping = with_example(study, own)
    findings.problems += table_faults(own, mapping, study, base)
    return read_patients(study, mapping, base, replace(request, at_a_site=True), findings)


def read_patients(study: Study, mapping: DataMapping, base: Path, request: Request, findings: Findings) -> Patients:
    """Reads on past every problem that it can, so the result is sound only if the findings hold none."""
    variables = needed_variables(study, request.for_prediction, request.only)
    findings.problems += code_faults(mapping, study)
    spellings = [
        Spelling.of(name, variable, study, mapping) for name, variable in variables.items() if not variable.when
    ]
    findings.problems += column_faults(mapping, needed_variables(study, for_prediction=False))
    names = [name for spelling in spellings for name in spelling.names]
    names += filter(None, [request.split_column, request.site_column])
    export = _export(study, mapping, base, spellings, names, request.frame, findings)
    export.unmatched_problems()
    if export.count * len(study.features) > MAX_VALUES:
        raise DataError(
            f"{export.count:,} rows of {len(study.features):,} features are past the limit of {MAX_VALUES:,}."
        )

    values = np.empty((export.count, len(study.features)), order="F")
    homes = {feature.name: values[:, index] for index, feature in enumerate(study.features)}
    sites, parts = _sites(export, request.site_column), _parts(export, request.split_column)
    single = [each for each in spellings if each.variable.type != "series"]
    columns, as_written = _patient_columns(export, single, homes, sites, deciding_outcome(study))
    if request.at_a_site and not request.for_prediction:
        _require_no_blank_column(
            export, [each for each in single if each.name in homes and each.name not in export.worked_out]
        )
    repeated = repeated_rows(export, sites, [*columns.values(), *([] if parts is None else [parts])])
    if study.time_series and (series := [spelling for spelling in spellings if spelling.variable.type == "series"]):
        with findings.gathering():
            columns |= series_features(
                export,
                series,
                study.time_series,
                repeated,
                not request.for_prediction,
                study.predicted_at if study.is_timed else None,
            )
    unread = np.full(export.count, np.nan)
    columns = dict.fromkeys([*study.all_features, *variables], unread) | columns
    columns = with_flags(study, variables, columns)

    excluded: dict[str, int] = {}
    response = None
    if request.for_prediction:
        outcome, keep = np.full(export.count, -1.0), np.ones(export.count, bool)
    else:
        outcome = outcome_of(study, columns)
        keep, excluded = select(study, export, columns, outcome, repeated, sites)
        require_sound_outcome(study, export, columns, as_written, keep)
        response = response_of(study, export, columns, keep)
        if parts is not None:
            check_parts(export, parts, keep, sites)

    for name, home in homes.items():
        if columns[name] is not home:
            home[:] = columns[name]
    people = (export.person or Ids.counting(request.first_row, export.count)).take(keep)
    return Patients(
        ids=people.texts(),
        keys=people.keys(),
        values=values if keep.all() else values.T.compress(keep, axis=1).T,
        outcome=outcome[keep].astype(np.int16),
        sites=None if sites is None else sites.take(keep).texts(),
        part=None if parts is None else np.nan_to_num(parts[keep]).astype(np.int8),
        rows_read=export.count,
        excluded=excluded,
        response=response,
    )


def _export(
    study: Study,
    mapping: DataMapping,
    base: Path,
    spellings: Sequence[Spelling],
    names: list[str],
    frame: Any,
    findings: Findings,
) -> Export:
    """With its coded events worked out. A hospital may have any of those as a column already."""
    has_events, cohort = mapping.warehouses or mapping.events, None
    coded = {
        one.name: one.variable
        for one in spellings
        if has_events and one.variable.event_set and one.name not in mapping.columns
    }
    if mapping.warehouses:
        from client.data.warehouses.cohort import read_cohort

        cohort = read_cohort(study, mapping, base, spellings, coded, names, findings)
    export = Export(
        cohort.mapping if cohort else mapping, base, study.id, names, findings, cohort.table if cohort else frame
    )
    export.links += cohort.measurements if cohort else []
    if coded:
        from client.data.events.variables import event_columns

        history, observed = (cohort.history, cohort.observed) if cohort else ({}, None)
        export.worked_out = event_columns(study, coded, export, base, history, observed)
    return export


def _patient_columns(
    export: Export,
    spellings: Sequence[Spelling],
    homes: Mapping[str, FloatArray],
    sites: Ids | None,
    deciding: set[str],
) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Each variable on a thread, written straight into its home among the features if it has one.

    Also, as they were written, those of `deciding` that had values out of range.
    """
    hospitals = sites.groups() if sites and len(sites.distinct) > 1 else {}

    def read(spelling: Spelling) -> tuple[FloatArray, FloatArray | None, Findings]:
        column, findings = homes[spelling.name] if spelling.name in homes else np.empty(export.count), Findings()
        with findings.gathering():
            written = spelling.per_stay(export, findings)
            column[:] = spelling.within_range(written, findings) if spelling.variable.type == "number" else written
            if spelling.variable.cap is not None:
                np.minimum(column, spelling.variable.cap, out=column)
            if findings.out_of_range[spelling.name]:
                spelling.require_mostly_within(written)
                for name, rows in hospitals.items():
                    spelling.require_mostly_within(written[rows], f" at {name}")
                return column, written if spelling.name in deciding else None, findings
        if findings.problems:
            column[:] = np.nan
        return column, None, findings

    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as threads:
        each = threads.map(read, spellings) if export.count > _FEWEST_FOR_THREADS else map(read, spellings)
        results = dict(zip((spelling.name for spelling in spellings), each, strict=True))
    for *_, findings in results.values():
        export.findings.add(findings)
    as_written = {name: written for name, (_, written, _) in results.items() if written is not None}
    return {name: column for name, (column, *_) in results.items()}, as_written


def _require_no_blank_column(export: Export, spellings: Sequence[Spelling]) -> None:
    """An export that lost a column looks just like a hospital that never measures it."""
    blank = []
    for spelling in spellings if export.count >= FEWEST_TO_BE_BLANK else ():
        with Findings().gathering():
            if not spelling.column.absent and export.find(spelling.names, "")[1].is_blank():
                blank.append(spelling.name)
    if blank:
        export.findings.problems.append(
            f"Blank for every patient: {listing(blank, len(blank))}. Check the export or, if this hospital does not "
            f"record it, say `{blank[0]}: {{absent: true}}` under `columns`."
        )


def needed_variables(study: Study, for_prediction: bool, only: Collection[str] | None = None) -> dict[str, Variable]:
    """The variables to read or work out. An outcome's column counts as one, under that column's name."""
    if not for_prediction:
        column = study.outcome.type == "classes" and study.outcome.column
        return study.all_variables | ({column: Variable(type="category", levels=study.classes)} if column else {})
    needed = study.with_sources(study.variables if only is None else only)
    return {name: variable for name, variable in study.all_variables.items() if name in needed}


def _sites(export: Export, column: str | None) -> Ids | None:
    if column is not None:
        with export.findings.gathering():
            link, cells = export.find([column], "The study names it as `site`, each patient's hospital.")
            ids = Ids.read(cells, export.mapping.id_on_first_row, export.findings, "hospital")
            codes = link.per_stay(cells, ids.codes.astype(np.float64), export.findings)
            if np.isnan(codes).any():
                export.findings.problems.append(f"{link.table.label} gives no hospital for some patients.")
            return Ids(ids.distinct, np.nan_to_num(codes).astype(np.intp))
    return None


def _parts(export: Export, column: str | None) -> FloatArray | None:
    if column is not None:
        with export.findings.gathering():
            link, cells = export.find([column], "It is to fix the split into train, validation and test.")
            return link.per_stay(
                cells, read_codes(cells, PARTS, export.findings, values=PART_SPELLINGS), export.findings
            )
    return None


def _pooled(parts: list[Patients]) -> Patients:
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("ids", "keys", "outcome", "sites", "part", "response")
        if getattr(parts[0], name) is not None
    }
    return Patients(
        **arrays,
        values=np.asfortranarray(np.concatenate([part.values for part in parts])),
        rows_read=sum(part.rows_read for part in parts),
        excluded={reason: sum(part.excluded[reason] for part in parts) for reason in parts[0].excluded},
    )
