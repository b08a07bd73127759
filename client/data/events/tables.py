"""Events in a plain table: a row for each, with its code and time."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from client.data.events.history import History, Records
from client.data.events.matching import CodeIndex, Systems, account_for_systems, require_descendants_known, system_here
from client.data.export import Export
from client.data.links import Link
from client.data.mapping import Events
from client.data.numbers import read_numbers
from client.data.table import Indices, listing, plain
from client.data.times import SECONDS, Instants, read_moments, time_cells
from common.errors import DataError
from common.study.code_sets import LOCAL, SYSTEMS, CodeSet, bare_code, is_nested
from common.values import FloatArray


def possible_systems(stated: list[str], code: str) -> frozenset[str]:
    """Those in which the code could be."""
    return frozenset(
        one for one in stated if not is_nested(one) or re.fullmatch(SYSTEMS[one].form, bare_code(one, code))
    )


def _seconds(export: Export, link: Link, source: Events, names: tuple[str, ...]) -> tuple[FloatArray, FloatArray]:
    """And the offsets from UTC, for each of the link's pairs. Times since admission count from 1970."""
    blank = np.full(len(link.rows), np.nan)
    if not names:
        return blank, blank
    cells, missing = time_cells(link.table, names, "time"), export.mapping.missing_codes
    if source.times:
        return read_numbers(cells, export.findings, missing)[link.rows] * SECONDS[source.times], blank
    if export.admitted is None:
        raise DataError(f"{link.table.label} has dates, so `admitted` must name the column with the time of admission.")
    moments = read_moments(cells, export.findings, missing).take(link.rows)
    return moments.local, moments.offset


def _records(export: Export, link: Link, source: Events) -> tuple[Records, Instants]:
    if source.times and np.bincount(link.rows).max(initial=0) > 1:
        raise DataError(f"{link.table.label}: a person has several stays, and these times name none. Set `per: stay`.")
    time, offset = _seconds(export, link, source, source.time)
    recorded = _seconds(export, link, source, source.recorded)[0]
    records = Records.at(link.stays, link.rows, np.where(np.isnan(time), recorded, time), recorded, offset)
    if source.undated == "before":
        records = replace(records, end=np.where(records.end == np.inf, -np.inf, records.end))
    zeros = np.zeros(export.count)
    return records, (not source.times and export.admitted) or Instants(zeros, zeros + np.nan, zeros, dates_alone=True)


def _coded(
    export: Export, link: Link, source: Events, index: CodeIndex, systems: Systems
) -> Iterator[tuple[str, Indices, Indices]]:
    """A set's name, the link's pairs that are in it, and their codes."""
    table, mapping, numbers = link.table, export.mapping, dict[str, int]()
    absent = {"", *map(plain, mapping.missing_codes)}
    names, of_row = table.need(source.system_column, "system_column").coded() if source.system_column else ([""], 0)
    stated = [[system_here(mapping, one) for one in source.system or [name] if one] for name in names]
    for column in source.code:
        cells = table.need(column, "code")
        texts, codes = cells.coded()
        kinds, places, sizes = np.unique(
            (codes.astype(np.int64) * len(names) + of_row)[link.rows], return_inverse=True, return_counts=True
        )
        members, unclear, identity = dict[str, list[int]](), list[str](), np.zeros(len(kinds), np.int64)
        for place, kind in enumerate(kinds.tolist()):
            if plain(text := texts[kind // len(names)]) in absent:
                continue
            own = stated[kind % len(names)]
            if not (possible := possible_systems(own, text)) and re.search(r"\w[,;| ]+\w{3}", text):
                fault = "holds several codes, or a code and its name. Give each code a row or a column of its own."
                raise DataError(cells.describe(link.rows[places == place], fault))
            domain = SYSTEMS.get(min(own, default=LOCAL), SYSTEMS[LOCAL]).domain
            systems[domain, possible] += int(sizes[place])
            identity[place] = numbers.setdefault(bare_code(min(possible, default=LOCAL), text), len(numbers))
            found = [index.sets_of(system, text) for system in possible]
            unclear += [text] * any(one != found[0] for one in found)
            for name in set().union(*found):
                members.setdefault(name, []).append(place)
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
