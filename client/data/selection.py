"""Which rows become patients: repeats, the study's rules, and the first of several stays."""

from collections.abc import Iterable, Mapping

import numpy as np

from client.data.export import Export
from client.data.findings import Findings
from client.data.links import Ids
from client.data.numbers import read_numbers
from client.data.table import Indices, Mask, row_list
from common.study import Study
from common.study.definition import LATER_STAY, NO_OUTCOME, REPEATED, UNMATCHED
from common.values import FloatArray


def repeated_rows(export: Export, sites: Ids | None, columns: Iterable[FloatArray]) -> Mask:
    """Rows with the id of an earlier row, and its value in every column read. Without an id, no row is a repeat."""
    repeated = np.zeros(export.count, bool)
    ids = export.stay or export.person
    if ids is None or not len(shared := _sharing(ids, sites)):
        return repeated
    group = _within_site(ids, sites)[shared]
    times = [export.admitted.seconds] if export.admitted else []
    people = [export.person.codes] if export.person else []
    content = np.column_stack([group, *(column[shared] for column in (*columns, *times, *people))])
    content = np.ascontiguousarray(np.where(np.isnan(content), np.inf, content + 0.0))
    first = np.unique(content.view(f"V{content.itemsize * content.shape[1]}"), return_index=True)[1]
    repeated[np.delete(shared, first)] = True
    if export.stay and len(clashing := np.setdiff1d(first, np.unique(group, return_index=True)[1])):
        export.findings.problems.append(
            f"{export.table.label}, {row_list(export.rows[shared[clashing]])}: the stay's id is on an earlier row "
            "too, with other values. Keep one row for each stay."
        )
    return repeated


def select(
    study: Study,
    export: Export,
    columns: Mapping[str, FloatArray],
    outcome: FloatArray,
    repeated: Mask,
    sites: Ids | None,
) -> tuple[Mask, dict[str, int]]:
    """The rows to keep, and how many went for each of the study's reasons."""
    features = study.all_features
    _require_rows_explained(study, export, outcome, repeated, sites)
    leaving = {
        REPEATED: repeated,
        UNMATCHED: export.unmatched,
        **{f"not {name}": rule.flag(features, columns) != 1 for name, rule in study.include.items()},
        **{name: rule.flag(features, columns) == 1 for name, rule in study.exclude.items()},
        NO_OUTCOME: np.isnan(outcome),
    }
    keep, counts = np.ones(export.count, bool), {}
    for reason in study.exclusion_reasons:
        rows = keep & (_later_stays(study, export, keep, sites) if reason == LATER_STAY else leaving[reason])
        counts[reason] = int(np.count_nonzero(rows))
        keep &= ~rows
    return keep, counts


def _require_rows_explained(
    study: Study, export: Export, outcome: FloatArray, repeated: Mask, sites: Ids | None
) -> None:
    """A person's rows may be stays, or visits within one. The visit with the outcome would bring its late values."""
    mapping = export.mapping
    if export.person is None or export.stay or study.stays == "all" or not len(rows := _sharing(export.person, sites)):
        return
    rows = rows[~repeated[rows]]
    people = _within_site(export.person, sites)[rows]
    times = export.admitted.seconds[rows] if export.admitted else np.full(len(rows), np.nan)
    order = np.lexsort((times, people))
    rows, people, times = rows[order], people[order], times[order]
    untold = (np.diff(people) == 0) & ~(np.diff(times) > 0)  # Nothing shows these two rows to be two stays.
    if study.stays == "first" and (mapping.admitted or mapping.order is not None):
        untold &= np.diff(np.isnan(outcome[rows])) & (not mapping.order)
    # Even with a time for each, rows are visits if the outcome comes only on most people's later row.
    gains_outcome = (np.diff(people) == 0) & np.isnan(outcome[rows[:-1]]) & ~np.isnan(outcome[rows[1:]])
    if 2 * gains_outcome.sum() > max(len(np.unique(people)), 2):
        untold |= gains_outcome
    if untold.any():
        fix = "or say `stays: all` in the study" if study.stays is None else "or columns to sort by as `order`"
        export.findings.problems.append(
            f"{export.table.label}, {row_list(np.sort(export.rows[rows[1:][untold]]))}: this id is on an earlier row "
            "too, and nothing says what the rows are. If they are visits or events of one stay, keep the baseline row "
            "and give the outcome in a table under `joins`. If they are separate stays, name their id as `stay`, their "
            f"times as `admitted`, {fix}."
        )


def check_parts(export: Export, parts: FloatArray, keep: Mask, sites: Ids | None) -> None:
    """A fixed split must place every patient, and all of one person's rows on one side."""
    where, problems = export.table.label, export.findings.problems
    if (unplaced := keep & np.isnan(parts)).any():
        problems.append(f"{where}, {row_list(export.rows[unplaced])}: the split's column is blank.")
    elif export.person:
        people, parts = np.unique(_within_site(export.person, sites)[keep], return_inverse=True)[1], parts[keep]
        side = np.zeros(len(people))
        side[people] = parts
        if (divided := side[people] != parts).any():
            rows = row_list(export.rows[keep][divided])
            problems.append(f"{where}, {rows}: the split's column puts this person's other rows on another side.")


def _within_site(ids: Ids, sites: Ids | None) -> Indices:
    """In a pooled file, each hospital's ids are its own."""
    return ids.codes if sites is None else ids.codes.astype(np.int64) * len(sites.distinct) + sites.codes


def _sharing(ids: Ids, sites: Ids | None) -> Indices:
    """The rows whose id is on another row too."""
    if len(ids.distinct) == len(ids.codes):
        return np.arange(0)
    _, group, sizes = np.unique(_within_site(ids, sites), return_inverse=True, return_counts=True)
    return np.flatnonzero(sizes[group] > 1)


def _later_stays(study: Study, export: Export, keep: Mask, sites: Ids | None) -> Mask:
    """Among the stays kept so far: by time of admission, then by `order`, then by place in the file."""
    later, mapping = np.zeros(export.count, bool), export.mapping
    if export.person is None or not len(rows := _sharing(export.person, sites)):
        return later
    rows = rows[keep[rows]]
    people = _within_site(export.person, sites)[rows]
    keys = [export.admitted.seconds[rows]] if export.admitted else []
    if study.stays == "first":
        for name in mapping.order or ():
            with export.findings.gathering():
                keys.append(_order_key(export, name)[rows])
    by_time = np.lexsort((*keys[::-1], people))
    later[rows[by_time][1:][np.diff(people[by_time]) == 0]] = True
    if study.stays != "first":
        export.findings.note("further stays of a person, kept", later.sum())
        return np.zeros(export.count, bool)
    if later.any() and export.stay and not mapping.admitted and mapping.order is None:
        export.findings.problems.append(
            f"{export.table.label}, {row_list(export.rows[later])}: this id is on an earlier row too, and the study "
            "keeps a person's first stay. Name the time of admission as `admitted`, or columns to sort by as `order`; "
            "`order: []` takes the file's order."
        )
    return later


def _order_key(export: Export, name: str) -> FloatArray:
    link, cells = export.find([name], "Give its name under `order`.")
    trial = Findings()
    numbers = read_numbers(cells, trial, export.mapping.missing_codes)
    return export.moments([name], "order").seconds if trial.problems else link.per_stay(cells, numbers, export.findings)
