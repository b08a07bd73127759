"""Measurements over time, in long or wide tables, summarised into a few features for each window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from client.data.columns import Spelling
from client.data.events.history import Parallel
from client.data.export import Export
from client.data.links import Link
from client.data.mapping import Timed
from client.data.table import Indices, Mask, fold, listing, row_list
from client.data.times import read_hours, time_cells
from common.errors import DataError
from common.study.variables import Summary, TimeSeries
from common.values import FloatArray
from common.yamlfile import close_name

OUTSIDE_THE_WINDOWS = "measurements left out, as outside the study's windows"


@dataclass(frozen=True)
class Readings(Parallel):
    """The measurements of one variable."""

    stays: Indices
    hours: FloatArray  # since admission
    values: FloatArray
    rows: Indices  # in their tables, for messages


def series_features(
    export: Export,
    spellings: Sequence[Spelling],
    series: TimeSeries,
    repeated: Mask,
    must_occur: bool,
    predicted_at: float | None,
) -> dict[str, FloatArray]:
    """Each feature of these variables, for each stay. Unless `must_occur`, a long table may lack a variable."""
    findings, problems = export.findings, len(export.findings.problems)
    found: dict[str, list[Readings]] = {spelling.name: [] for spelling in spellings}
    unclaimed: list[str] = []
    sought = [spelling for spelling in spellings if not spelling.column.absent]
    tables = [(link, link.table.source) for link in export.links]
    timed = [
        (link, source)
        for link, source in tables
        if isinstance(source, Timed) and (source.time or link is not export.own)
    ]
    if sought and not timed:
        names = listing([spelling.name for spelling in sought], len(sought))
        raise DataError(f"The study has time series ({names}). Name their table under `measurements`.")
    for link, source in timed:
        with findings.gathering():
            hours = _hours(export, link, source, repeated, predicted_at)
            read = _long if source.name else _wide
            for name, pairs, values in read(export, link, source, sought, unclaimed):
                readings = Readings(link.stays[pairs], hours[pairs], values, link.table.rows[link.rows[pairs]])
                found[name].append(readings.take(~np.isnan(values)))

    any_long, all_read = any(source.name for _, source in timed), len(findings.problems) == problems
    features = {}
    for spelling in spellings:
        if not found[spelling.name] and not spelling.column.absent and (all_read or any(found.values())):
            hint = close_name(spelling.names[0], unclaimed)
            if must_occur or hint or not any_long:
                where = " or ".join(link.table.label for link, _ in timed)
                findings.problems.append(f"{where}: no measurement {spelling.names[0]!r}.{hint} {spelling.fix}")
        readings = _one_per_time(_usable(found[spelling.name], spelling, series, export), spelling, series, export)
        summaries = {window: _summarise(readings, window, series, export.count) for window in series.windows}
        for feature, window, summary in spelling.variable.summarised(spelling.name, series):
            features[feature] = summaries[window][summary]
    return features


def _hours(export: Export, link: Link, source: Timed, repeated: Mask, predicted_at: float | None) -> FloatArray:
    """For each of the link's pairs."""
    if not source.time:
        raise DataError(f"{link.table.label}: name the column with each measurement's time as `time`.")
    cells = time_cells(link.table, source.time, "time")
    admitted = export.admitted and export.admitted.take(link.stays)
    hours, dated = read_hours(
        cells, source, link.rows, admitted, export.findings, export.mapping.missing_codes, predicted_at
    )
    if not dated and np.bincount(link.rows[~repeated[link.stays]]).max(initial=0) > 1:
        raise DataError(f"{link.table.label}: a person has several stays, and these times name none. Set `stay`.")
    undated = np.isnan(hours)
    if source.undated == "error" and undated.any():
        fault = "has no time, or its stay no time of admission. Set `undated: drop` or `undated: admission`."
        export.findings.problems.append(cells.describe(np.unique(link.rows[undated]), fault))
    rule = "counted as at admission" if source.undated == "admission" else "left out"
    export.findings.note(f"{link.table.label}: undated rows, {rule}", undated.sum())
    return np.where(undated, 0.0, hours) if source.undated == "admission" else hours


def _wide(
    export: Export, link: Link, source: Timed, spellings: Sequence[Spelling], unclaimed: list[str]
) -> Iterator[tuple[str, Indices, FloatArray]]:
    unclaimed += [name.strip() for at, name in enumerate(link.table.header) if at not in link.table.columns]
    for spelling in spellings:
        with export.findings.gathering():
            if cells := link.table.find(spelling.names):
                values = spelling.numbers(cells, export.findings)[link.rows]
                pairs = np.flatnonzero(~np.isnan(values))
                yield spelling.name, pairs, values[pairs]


def _long(
    export: Export, link: Link, source: Timed, spellings: Sequence[Spelling], unclaimed: list[str]
) -> Iterator[tuple[str, Indices, FloatArray]]:
    table, findings = link.table, export.findings
    texts, codes = table.need(str(source.name), "name").coded()
    value = table.need(str(source.value), "value").whole()
    unit = table.need(source.unit, "unit").whole() if source.unit else None

    # An exact spelling wins over a loose one, so that Mg and MG can be two things.
    exact = {name for spelling in spellings for name in spelling.names}
    by_name: dict[str, list[int]] = {}
    for code, text in enumerate(texts):
        by_name.setdefault(text if text in exact else fold(text), []).append(code)
    codes = codes[link.rows].astype(np.min_scalar_type(len(texts)))
    sizes = np.bincount(codes, minlength=len(texts))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])

    others = set(range(len(texts)))
    for spelling in spellings:
        own = {code for name in spelling.names for key in (name, fold(name)) for code in by_name.get(key, ())}
        own = {code for code in own if texts[code] in spelling.names or texts[code] not in exact}
        if own:
            others -= own
            pairs = np.sort(np.concatenate([groups[code] for code in own]), kind="stable")
            rows = link.rows[pairs]
            with findings.gathering():
                yield (
                    spelling.name,
                    pairs,
                    spelling.numbers(value.take(rows, spelling.name), findings, unit and unit.take(rows)),
                )
    names = [texts[code] for code in sorted(others)]
    unclaimed += names
    if table.encoding_in_doubt and (odd := [name for name in names if not name.isascii()]):
        findings.doubts.append(f"{table.label}: check that no needed name is misspelt as {listing(odd, len(odd))}.")
    what = f"{table.label}: rows left out, whose name is not needed ({listing([*map(repr, names)], len(names))})"
    findings.note(what, sizes[sorted(others)].sum())


def _usable(parts: list[Readings], spelling: Spelling, series: TimeSeries, export: Export) -> Readings:
    """Those in a window and in range, by stay and time, and in the order of the file at one time."""
    parts = parts or [Readings(np.arange(0), np.empty(0), np.empty(0), np.arange(0))]
    readings = Readings.joined(parts)
    inside = np.logical_or.reduce([_in_window(readings.hours, window, series) for window in series.windows])
    outside = np.count_nonzero(~inside & ~np.isnan(readings.hours))
    export.findings.note(OUTSIDE_THE_WINDOWS, outside)
    readings = readings.take(inside) if not inside.all() else readings
    with export.findings.gathering():
        spelling.require_mostly_within(readings.values)
    readings = readings.take(~np.isnan(spelling.within_range(readings.values, export.findings)))
    stay_steps = np.diff(readings.stays)
    if (stay_steps < 0).any() or ((stay_steps == 0) & (np.diff(readings.hours) < 0)).any():
        return readings.take(np.lexsort((readings.hours, readings.stays)))
    return readings


def _in_window(hours: FloatArray, window: str, series: TimeSeries) -> Mask:
    """A window holds both of its ends, unless another starts where it ends."""
    start, end = series.windows[window]
    followed = any(other == end for other, _ in series.windows.values())
    return (hours >= start) & (hours < end if followed else hours <= end)


def _one_per_time(readings: Readings, spelling: Spelling, series: TimeSeries, export: Export) -> Readings:
    """A repeat of a stay's value at one time counts once. Differing values follow the study's `same_time`."""
    follows = np.zeros(len(readings.stays), bool)
    follows[1:] = (np.diff(readings.stays) == 0) & (np.diff(readings.hours) == 0)
    if not follows.any():
        return readings
    result, group = readings.take(~follows), np.cumsum(~follows) - 1
    shared = np.flatnonzero(follows | np.append(follows[1:], False))
    by_value = shared[np.lexsort((readings.values[shared], group[shared]))]
    different = by_value[np.append(True, (np.diff(group[by_value]) != 0) | (np.diff(readings.values[by_value]) != 0))]
    groups, starts, sizes = np.unique(group[different], return_index=True, return_counts=True)

    export.findings.note("measurements that repeat another, counted once", len(shared) - len(different))
    if series.same_time == "error" and (sizes > 1).any():
        rows = row_list(np.sort(readings.rows[different[np.repeat(sizes > 1, sizes)]]))
        export.findings.problems.append(f"{spelling.name}, {rows}: different values at one time. The study allows one.")
    export.findings.note(f"times with different values, settled by `same_time: {series.same_time}`", (sizes > 1).sum())
    if series.same_time == "mean":
        result.values[groups] = np.add.reduceat(readings.values[different], starts) / sizes
    elif series.same_time == "last":
        result.values[:] = readings.values[np.append(~follows[1:], True)]
    return result


def _summarise(readings: Readings, window: str, series: TimeSeries, count: int) -> dict[Summary, FloatArray]:
    inside = _in_window(readings.hours, window, series)
    stays, values = readings.stays[inside], readings.values[inside]
    starts = np.flatnonzero(np.diff(stays, prepend=-1))
    sizes = np.diff(starts, append=len(stays))

    def for_all(measured: FloatArray | Indices, otherwise: float = np.nan) -> FloatArray:
        column = np.full(count, otherwise)
        column[stays[starts]] = measured
        return column

    lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    return {
        "first": for_all(values[starts]),
        "last": for_all(values[starts + sizes - 1]),
        "min": for_all(lowest),
        "max": for_all(highest),
        "mean": for_all(np.clip(np.add.reduceat(values, starts) / sizes, lowest, highest)),
        "count": for_all(np.minimum(sizes, series.max_count or len(stays)), otherwise=0.0),
    }
