"""Events in a plain table: a row for each, with its code and time."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from client.data.dates import DAY
from client.data.events.history import MOMENT_S, UNTOLD, History, Records
from client.data.events.matching import CodeIndex, Systems, account_for_systems, require_descendants_known, system_here
from client.data.export import Export
from client.data.labels import respelt
from client.data.links import Link
from client.data.mapping import Events
from client.data.numbers import read_numbers
from client.data.table import Indices, listing, plain
from client.data.times import SECONDS, Instants, read_moments, time_cells
from common.errors import DataError
from common.study.code_sets import LOCAL, NUMBERED, SYSTEMS, CodeSet, bare_code, is_nested
from common.values import FloatArray


def possible_systems(stated: list[str], code: str) -> frozenset[str]:
    """Those in which the code could be."""
    return frozenset(
        one
        for one in stated
        if re.fullmatch(
            r"\d+" if one in NUMBERED else SYSTEMS[one].form if is_nested(one) else ".*", bare_code(one, code)
        )
    )


def _origin(export: Export, source: Events) -> Instants:
    """Admission; or some midnight, where times need none."""
    if export.admitted and SECONDS.get(source.times or "", 0) < DAY:
        return export.admitted
    zeros = np.zeros(export.count)
    return Instants(zeros, zeros + np.nan, zeros, dates_alone=True)


def _seconds(export: Export, link: Link, source: Events, names: tuple[str, ...]) -> tuple[FloatArray, FloatArray]:
    """And the offsets from UTC, for each of the link's pairs."""
    blank = np.full(len(link.rows), np.nan)
    if not names:
        return blank, blank
    cells, missing = time_cells(link.table, names, "time"), export.mapping.missing_codes
    if source.times:
        elapsed = read_numbers(cells, export.findings, missing)[link.rows] * SECONDS[source.times]
        is_exact = SECONDS[source.times] < DAY  # and so never at midnight, which stands for a date alone
        return _origin(export, source).local[link.stays] + elapsed + is_exact * MOMENT_S, blank
    if export.admitted is None:
        raise DataError(f"{link.table.label} has dates, so `admitted` must name the column with the time of admission.")
    moments = read_moments(cells, export.findings, missing).take(link.rows)
    moments.since(export.admitted.take(link.stays), "days", link.table.label)  # It refuses a zone on one side only.
    return moments.local, moments.offset


def _records(export: Export, link: Link, source: Events) -> tuple[Records, Instants]:
    if source.times and np.bincount(link.rows).max(initial=0) > 1:
        raise DataError(f"{link.table.label}: a person has several stays, and these times name none. Set `per: stay`.")
    time, offset = _seconds(export, link, source, source.time)
    recorded = _seconds(export, link, source, source.recorded)[0]
    time = time if source.undated == "before" else np.where(np.isnan(time), recorded, time)
    recorded = np.where(np.isnan(recorded) & bool(source.recorded), UNTOLD, recorded)
    records = Records.at(link.stays, link.rows, time, recorded, offset)
    if source.undated == "before":
        records = replace(records, end=np.where(records.end == np.inf, -np.inf, records.end))
    return records, _origin(export, source)


def _coded(
    export: Export, link: Link, source: Events, index: CodeIndex, systems: Systems
) -> Iterator[tuple[str, Indices, Indices]]:
    """A set's name, the link's pairs that are in it, and their codes."""
    table, mapping = link.table, export.mapping
    absent = {"", *map(plain, mapping.missing_codes)}
    names, of_row = table.need(source.system_column, "system_column").coded() if source.system_column else ([""], 0)
    stated = [[system_here(mapping, one) for one in source.system or [name] if one] for name in names]
    for column in source.code:
        cells = table.need(column, "code")
        if cells.labels and all(re.fullmatch(r"\S*\d\S*", text) for text in cells.labels.values()):
            cells = respelt(cells, lambda code, own=cells.labels: own.get(code, code))  # type: ignore[misc]
        texts, codes = cells.coded()
        strange = []
        kinds, places, sizes = np.unique(
            (codes.astype(np.int64) * len(names) + of_row)[link.rows], return_inverse=True, return_counts=True
        )
        members, unclear, identity = dict[str, list[int]](), list[str](), np.zeros(len(kinds), np.int64)
        for place, kind in enumerate(kinds.tolist()):
            if plain(text := texts[kind // len(names)]) in absent:
                continue
            own = stated[kind % len(names)]
            if not (possible := possible_systems(own, text)) and re.search(r"\w[,;|/ ]+\w", text):
                fault = "holds several codes, or more than a code. Give each code a row or a column of its own."
                raise DataError(cells.describe(link.rows[places == place], fault))
            domain = SYSTEMS.get(min(own, default=LOCAL), SYSTEMS[LOCAL]).domain
            strange += [repr(text)] * (not possible)
            systems[domain, possible] += int(sizes[place])
            identity[place] = hash(bare_code(min(possible, default=LOCAL), text))
            found, is_unclear = index.sets_of_any(possible, text)
            unclear += [text] * is_unclear
            for name in found:
                members.setdefault(name, []).append(place)
        if strange:
            export.findings.doubts.append(
                f"{table.label}: these are no codes of their system: {listing(strange, len(strange))}."
            )
        if unclear:
            raise DataError(
                f"{table.label}: {listing(unclear, len(unclear))} could be in either system. Give `system_column`."
            )
        for name, own_places in members.items():
            yield name, (pairs := np.flatnonzero(np.isin(places, own_places))), identity[places[pairs]]


def read_event_tables(export: Export, sets: Mapping[str, CodeSet], history: History) -> None:
    """Adds to the history. A set that has no source in it yet must find one here."""
    systems, index, findings = Systems(), CodeIndex(sets), export.findings
    sourced = {name for name in sets if history.get(name)} | {one.all_are for one in export.mapping.events}
    for link, source in zip(export.event_links, export.mapping.events, strict=True):
        with findings.gathering():
            records, origin = _records(export, link, source)
            drops = source.undated == "drop" or bool(source.all_are)
            found: list[tuple[str, Indices, Indices]]
            if source.all_are:
                found = [(source.all_are, np.arange(len(link.rows)), np.zeros(len(link.rows), int))]
            else:
                found = [(name, np.arange(0), np.arange(0)) for name in sets]
                found += _coded(export, link, source, index, systems)
            for name, pairs, codes in found:
                own = replace(records.take(pairs), code=codes)
                if drops:
                    findings.note(f"{link.table.label}: rows with no date, and so no {name}", (own.end == np.inf).sum())
                    own = own.take(own.end < np.inf)
                history.setdefault(name, []).append(own.seen_from(origin, own.who))
    if not findings.problems:
        require_descendants_known(sets, {system for _, some in systems for system in some}, export.mapping)
        unsourced = {name: one for name, one in sets.items() if name not in sourced}
        account_for_systems(unsourced, systems, "events", findings)
