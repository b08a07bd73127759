"""Codes that the file itself explains, as SPSS's value labels and REDCap's choices do."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from client.data.numbers import as_number
from client.data.table import RawColumn, listing, plain
from common.errors import DataError

_NO_ANSWER = r"^(-[19]|9+|9[78]|88+|77+) |unknown|unbekannt|missing|refused|n/a|\bnot (done|known|meas|avail|appl|rec)"


def respelt(cells: RawColumn, spelling: Callable[[str], str | None]) -> RawColumn:
    texts, codes = cells.coded()
    array = pa.array([(text and spelling(text)) or None for text in texts], pa.string()).take(codes)
    return replace(cells, array=pa.chunked_array([array]), labels={})


def as_levels(
    cells: RawColumn, is_level: Callable[[str], bool], is_explained: Callable[[str], bool], *, is_flag: bool
) -> RawColumn:
    """No code passes for a flag, nor for a level if any label is one: with `0 = dead` and `1 = alive`, 1 is not yes."""
    labels = cells.labels
    by_label = is_flag or any(map(is_level, labels.values()))

    def spelling(code: str) -> str:
        if code not in labels or is_explained(code):
            return code
        return labels[code] if by_label or is_explained(labels[code]) or not is_level(code) else code

    return respelt(cells, spelling) if labels else cells


def as_numbers(cells: RawColumn, explained: Mapping[str, object]) -> RawColumn:
    """Where only some numbers have a label, those are likely codes, such as 999 for not measured."""
    labels, known = cells.labels, set(map(plain, explained))
    if not labels:
        return cells
    if any(as_number(text) is not None for text in labels.values()):
        return respelt(cells, lambda code: code if code in known else labels.get(code, code))
    present = [text for text in cells.coded()[0] if text]
    codes = [code for code in present if code in labels and not {code, plain(labels[code])} & known]
    if all(code in labels for code in present):
        codes = [code for code in codes if re.search(_NO_ANSWER, f"{code} {plain(labels[code])}")]
    if codes:
        meant = listing([f"{code} is {labels[code]!r}" for code in codes], len(codes))
        fault = f"may be no number, as {meant}. List it under `missing`, or give its number under `values`."
        raise DataError(cells.describe(np.flatnonzero(cells.among(codes)), fault))
    return respelt(cells, lambda code: labels[code] if code in labels and plain(labels[code]) in known else code)
