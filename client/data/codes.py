"""Flags and categories: from a hospital's spellings to the study's levels."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

from client.data.findings import Findings
from client.data.labels import as_levels
from client.data.numbers import as_number, by_prefix
from client.data.table import RawColumn, Unreadable, listing, plain
from common.errors import DataError
from common.values import FloatArray
from common.yamlfile import close_name

FLAG = ("no", "yes")

_MISSING = -1
FLAG_SPELLINGS = {"0": 0, "00": 0, "01": 1, "no": 0, "n": 0, "false": 0, "1": 1, "yes": 1, "y": 1, "true": 1}


class _Spellings:
    """Looks text up exactly, and failing that whatever its case and spaces, with 2.0 the same as 2.

    Zeros can be part of a code, though: in ICD-9, 0340 is not 340, nor 250.00 250.0.
    """

    def __init__(self, meanings: Mapping[str, float]) -> None:
        self._exact = meanings
        self._loose: dict[str | float, float | None] = {}
        for text, meaning in meanings.items():
            is_subcode = re.fullmatch(r"\d\d+\.\d*", plain(text))
            for key in {plain(text), plain(text) if is_subcode else self._key(text)}:
                self._loose[key] = meaning if self._loose.get(key, meaning) == meaning else None

    def get(self, text: str) -> float | None:
        if text in self._exact:
            return self._exact[text]
        return self._loose.get(plain(text) if plain(text) in self._loose else self._key(text))

    @staticmethod
    def _key(text: str) -> str | float:
        number = as_number(text := plain(text))
        return text if number is None or re.match(r"0\d", text) else number


def read_codes(
    cells: RawColumn,
    levels: Sequence[str],
    findings: Findings,
    missing: Collection[str] = (),
    values: Mapping[str, str] | None = None,
) -> FloatArray:
    """Each cell's index among the levels, or NaN. Levels that are a no and a yes take any spelling of a flag."""
    known = [_Spellings({level: index for index, level in enumerate(levels)})]
    sides = [FLAG_SPELLINGS.get(plain(level)) for level in levels]
    if sides in ([0, 1], [1, 0]):
        known.append(_Spellings({text: sides.index(side) for text, side in FLAG_SPELLINGS.items()}))

    own: dict[str, float] = dict.fromkeys(missing, _MISSING)
    for text, level in (values or {}).items():
        if (index := _look_up(level, known)) is None:
            raise DataError(
                f"`values` for {cells.name!r} turns {text!r} into {level!r}, which is none of "
                f"{listing(levels, len(levels))}.{close_name(level, levels)}"
            )
        own[text] = index
    explained = _Spellings(own)
    meant = _Spellings(
        {text: index for text, index in own.items() if index != _MISSING and text in cells.labels.values()}
    )
    cells = as_levels(
        cells,
        lambda text: _look_up(text, [meant, *known]) is not None,
        lambda text: explained.get(text) is not None,
        is_flag=len(known) > 1,
    )
    known.insert(0, explained)
    has_commas = (cells.table.source.decimal or cells.table.decimal) == "comma"

    def read(text: str) -> float:
        if has_commas:
            text = re.sub(r"^(\d+),000$", r"\1", text)
        if (index := _look_up(text, known)) is None and (index := by_prefix(text, own)) is None:
            fix = "Say what it means under `values`, or list it under `missing`."
            raise Unreadable(f"is none of {listing(levels, len(levels))}. {fix}")
        return math.nan if index == _MISSING else index

    return cells.convert(read, findings)


def _look_up(text: str, known: Sequence[_Spellings]) -> float | None:
    return next((found for spellings in known if (found := spellings.get(text)) is not None), None)
