"""A REDCap export with its data dictionary: raw or labelled, it becomes the raw one, with its choices as labels."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.labels import respelt
from client.data.table import RawColumn, RawTable, plain
from common.errors import DataError

_OWN = {
    "event name": "redcap_event_name",
    "repeat instrument": "redcap_repeat_instrument",
    "repeat instance": "redcap_repeat_instance",
}
ROW_LABELS = tuple(_OWN.values())
_CHOICES = {"yesno": "1, Yes | 0, No", "truefalse": "1, True | 0, False"}
_STATES = {"0": "Incomplete", "1": "Unverified", "2": "Complete"}


class _Column(NamedTuple):
    name: str
    heading: str
    """In a labelled export."""
    form: str
    labels: dict[str, str]
    box: str | None = None
    """The choice, for a checkbox's."""


def _words(text: str) -> str:
    """A heading loses its label's markup and some of its punctuation."""
    return "".join(re.findall(r"[\w<>=+-]", plain(re.sub(r"</?[a-z][^<>]*>", "", text))))


def _columns(dictionary: RawTable) -> Iterator[_Column]:
    """In the order of an export."""
    if len(dictionary.header) < 6 or "field" not in plain(dictionary.header[0]):
        raise DataError(f"{dictionary.label} is no REDCap data dictionary: its first column is not the field's name.")
    fields = list(
        zip(*([text or "" for text in dictionary.columns[at].to_pylist()] for at in (0, 1, 3, 4, 5)), strict=True)
    )
    for place, (name, form, kind, label, choices) in enumerate(fields):
        listed = _CHOICES.get(kind, choices if kind in ("radio", "dropdown", "checkbox") else "")
        pairs = (choice.partition(",") for choice in re.split(r"\||\\n", listed) if choice.strip())
        labels = {code.strip(): text.strip() for code, _, text in pairs}
        if kind == "checkbox":
            for code, text in labels.items():
                yield _Column(
                    f"{name}___{re.sub(r'\W', '_', code.lower())}", f"{label} (choice={text})", form, {}, text
                )
        elif kind != "descriptive":
            yield _Column(name, label, form if place and kind != "calc" else "", labels)
        if place + 1 == len(fields) or fields[place + 1][1] != form:
            yield _Column(f"{form}_complete", "Complete?", form, _STATES)


def _by_heading(table: RawTable, known: list[_Column]) -> dict[int, _Column]:
    """Fields may share a label. The export keeps their order, so each must fit one way only, from either end."""

    def fitted(places: range, columns: list[_Column]) -> dict[int, _Column]:
        found, headings, start = {}, [_words(one.heading) for one in columns], 0
        for at in places:
            if (heading := _words(table.header[at])) in headings[start:]:
                start = headings.index(heading, start) + 1
                found[at] = columns[start - 1]
        return found

    places = range(len(table.header))
    forwards, backwards = fitted(places, known), fitted(places[::-1], known[::-1])
    return {at: one for at, one in forwards.items() if backwards.get(at) == one}


def _shows_labels(cells: RawColumn, column: _Column) -> bool:
    """The API can give labels under raw names."""
    labels = {"Checked", "Unchecked", column.box} if column.box else set(column.labels.values())
    return bool(labels.intersection(cells.coded()[0]) - {"0", "1", *column.labels})


def _raw(cells: RawColumn, column: _Column) -> pa.ChunkedArray:
    if column.box is not None:
        codes = {"checked": "1", "unchecked": "0", _words(column.box): "1"}
    else:
        codes = {_words(text): code for code, text in column.labels.items()}
        if len(codes) < len(column.labels):
            return cells.array
    array = respelt(cells, lambda text: codes.get(_words(text), text)).array if codes else cells.array
    # Where a ticked box shows its label, one that is not ticked is blank.
    return array.fill_null("0") if column.box and not cells.among(["Checked", "Unchecked"]).any() else array


def _without_unseen_boxes(cells: dict[int, pa.ChunkedArray], columns: dict[int, _Column]) -> dict[int, pa.ChunkedArray]:
    """REDCap writes 0 for each box of a form that nobody has filled in. That is no answer."""
    filled: dict[str, np.ndarray] = {}
    for at, column in columns.items():
        says = cells[at].is_valid()
        if column.box is not None or column.labels is _STATES:
            says = pc.not_equal(cells[at], "0").fill_null(False)
        filled[column.form] = filled.get(column.form, False) | says.to_numpy()
    boxes = {at: one.form for at, one in columns.items() if one.box is not None}
    return cells | {at: pc.if_else(filled[form], cells[at], None) for at, form in boxes.items()}


def with_dictionary(table: RawTable, dictionary: RawTable) -> RawTable:
    """Both with all their columns."""
    known = list(_columns(dictionary))
    names, cells = {one.name: one for one in known}, dict(table.columns)
    columns = {at: names[name.strip()] for at, name in enumerate(table.header) if name.strip() in names}
    if len(by_heading := _by_heading(table, known)) > len(columns):
        columns = by_heading
    raw = {at: RawColumn(table, one.name, cells[at], table.rows) for at, one in columns.items()}
    if columns is by_heading or any(_shows_labels(raw[at], one) for at, one in columns.items()):
        cells |= {at: _raw(raw[at], one) for at, one in columns.items()}
    if not columns:
        raise DataError(f"{table.label} has no field of {dictionary.label}. Is that this project's data dictionary?")
    header = [
        columns[at].name if at in columns else _OWN.get(plain(name), name) for at, name in enumerate(table.header)
    ]
    labels = {at: one.labels for at, one in columns.items() if one.labels}
    for at, name in enumerate(header):  # A box that the dictionary lacks is a code for missing, such as `___unk`.
        if at in cells and at not in columns and "___" in name:
            is_ticked = pc.is_in(cells[at], pa.array(["1", "Checked"]))
            boxes = (place for place, one in columns.items() if one.name.startswith(name.partition("___")[0] + "___"))
            cells |= {place: pc.if_else(is_ticked, None, cells[place]) for place in boxes}
    source = table.source.model_copy(update={"row_label": tuple(name for name in ROW_LABELS if name in header)})
    return replace(table, source=source, header=header, columns=_without_unseen_boxes(cells, columns), labels=labels)
