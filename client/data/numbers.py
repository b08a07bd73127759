"""Numbers as people write them: either decimal mark, grouped thousands, codes for missing, and `<120`."""

import math
import re
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from client.data.findings import Findings
from client.data.table import Mark, RawColumn, Unreadable, decimal_mark, plain
from client.data.units import conversion
from common.study.variables import Censored
from common.values import FloatArray

_BOUND = r"^\s*([<>]=?|[≤≥＜＞])\s*"  # noqa: RUF001
_FORMS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+|[1-9]\d{0,2}([ ']\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    "comma": re.compile(r"[+-]?(?=,?\d)(\d*|[1-9]\d{0,2}(\.\d{3})+|[1-9]\d{0,2}([ ']\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_CODE = re.compile(r"[+-]?(\d{1,15}(,0{1,2}|,0{4,}|\.\d*(e[+-]?\d\d?)?)?|\.\d+|0?,0+)")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_AS_PYTHON: dict[Mark, dict[int, int | None]] = {
    "point": str.maketrans("", "", ", '"),
    "comma": str.maketrans(",", ".", ". '"),
}


def read_numbers(
    cells: RawColumn,
    findings: Findings,
    missing: Collection[str] = (),
    values: Mapping[str, str] | None = None,
    censored: Censored = "error",
    unit: str = "",
) -> FloatArray:
    """Each cell's number, or NaN. `values` gives the number that a text stands for, and `unit` may follow one."""
    stated = cells.table.source.decimal
    numbers = None if values else _cast(cells, stated or cells.table.decimal, missing)
    if numbers is None:
        numbers = cells.convert(_reader(cells, missing, values or {}, censored, unit), findings)
        if censored != "error" and pa.types.is_string(cells.array.type):
            bounds = pc.sum(pc.match_substring_regex(cells.array, _BOUND)).as_py()
            findings.note(f"{cells.name}: bounds such as <5, read by the rule `censored: {censored}`", bounds)
    if codes := [code for text in missing if (code := as_number(text)) is not None]:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    return numbers


def as_number(text: str) -> float | None:
    """A code such as `-1`, `2.0` or `2,0` as a number, so that its spellings can be compared."""
    return float(text.replace(",", ".")) if _CODE.fullmatch(text) else None


def by_prefix[T](text: str, meanings: Mapping[str, T]) -> T | None:
    """What the longest fitting key such as `V*` means."""
    fitting = [key for key in meanings if key.endswith("*") and plain(text).startswith(plain(key[:-1]))]
    return meanings[max(fitting, key=len)] if fitting else None


def _cast(cells: RawColumn, mark: Mark | None, missing: Collection[str]) -> FloatArray | None:
    """Arrow's conversion of a whole column, if it holds nothing but plain numbers and words for missing."""
    if pa.types.is_float32(cells.array.type):
        # Through text, a 32-bit 2.13 becomes 2.13 and not 2.1300001, which would cross a cut-off.
        return _finite(cells.array.cast(pa.string()))
    if not pa.types.is_string((array := cells.array).type):
        return _finite(array)
    if mark != "point" and pc.any(pc.match_substring(array, ".")).as_py():
        return None
    if mark == "comma":
        array = pc.replace_substring(array, ",", ".")
    if (numbers := _finite(array)) is not None:
        return numbers
    words = pa.array([text for text in missing if as_number(text) is None], pa.string())
    return _finite(pc.if_else(pc.is_in(array, words), None, array))


def _finite(array: pa.ChunkedArray) -> FloatArray | None:
    try:
        numbers: FloatArray = array.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid:
        return None
    return numbers if np.count_nonzero(np.isfinite(numbers)) + array.null_count == len(numbers) else None


def _reader(
    cells: RawColumn, missing: Collection[str], values: Mapping[str, str], censored: Censored, unit: str
) -> Callable[[str], float]:
    stated = cells.table.source.decimal if pa.types.is_string(cells.array.type) else "point"
    texts = [] if stated else [text.rstrip("% ") for text in cells.coded()[0]]
    shown = {decimal_mark(text for text in texts if sign in text) for sign in ".,"} - {None} or {cells.table.decimal}
    likely = shown.pop() if len(shown) == 1 else None
    absent, suffix, per_cent = {plain(text) for text in missing}, plain(unit), conversion("%", unit)
    # A workbook shows the code -1 as -100%, where the whole column is formatted so.
    impossible_shares = {code for text in missing if (code := as_number(text)) is not None and not 0 <= code <= 1}
    meant = {plain(text): number for text, number in values.items()}
    by_number = {code: number for text, number in meant.items() if (code := as_number(text)) is not None}

    def read(cell: str) -> float:
        text = plain(cell)
        if text in absent:
            return math.nan
        if text in meant:
            return _parse(meant[text], "point", None)
        if text.endswith("%") and (as_number(text[:-1]) or 0) / 100 in impossible_shares:
            return math.nan
        text, scale = text.removesuffix(suffix).rstrip(), 1.0
        if text.endswith("%"):
            if per_cent is None:
                raise Unreadable('is a percentage. Give the variable `unit: "%"` or `unit: fraction`, and no `factor`.')
            text, scale = text[:-1].rstrip(), 1 / per_cent[0]
        bound = re.match(_BOUND, text)
        number = _parse(text[bound.end() :] if bound else text, stated, likely) / scale
        if bound is None and number in by_number:
            return _parse(by_number[number], "point", None)
        if bound is None or censored == "limit":
            return number
        if censored == "error":
            raise Unreadable("is a bound, not a value. Say how to read it: `censored: limit`, `half` or `missing`.")
        return math.nan if censored == "missing" else number / 2 if bound[1][0] in "<≤" else number

    def read_or_look_up(cell: str) -> float:
        try:
            return read(cell)
        except Unreadable:
            if (number := by_prefix(cell, values)) is None:
                raise
            return _parse(number, "point", None)

    return read_or_look_up


def _parse(text: str, stated: Mark | None, likely: Mark | None) -> float:
    """A lone mark is taken as the decimal mark if the other cells agree, and never guessed to group thousands."""
    text = text.translate(_TYPOGRAPHY)
    readings = {mark: float(text.translate(_AS_PYTHON[mark])) for mark in _FORMS if _FORMS[mark].fullmatch(text)}
    if not readings or not all(map(math.isfinite, readings.values())):
        raise Unreadable("is not a number. Correct it, or list it under `missing`, or give its number under `values`.")
    if stated:
        if stated not in readings:
            raise Unreadable(f"is not a number under `decimal: {stated}`.")
        return readings[stated]
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if likely == ("comma" if "," in text else "point"):
        return readings["comma" if "," in text else "point"]
    raise Unreadable("could have a decimal mark or a thousands separator. Set `decimal: point` or `decimal: comma`.")
