"""The filled rows of a workbook's sheets, as the sheet shows them.

Calamine is fast, but knows no number formats, and lays a sheet out whole up to its farthest cell. So a look through a
sheet's XML decides whether openpyxl must read it instead, and finds what neither library reports.
"""

import re
import subprocess
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from client.data.limits import require_bytes
from client.data.typed import FormattedNumber
from common.errors import DataError

CellPlace = tuple[int, int]
"""A row and a column, counted from 0."""
SheetRow = tuple[int, Sequence[Any]]
Chooser = Callable[[list[str]], list[str]]

MOST_SPANNED = 4_000_000
"""Cells up to a sheet's farthest, beyond four times those that it stores, that are laid out in memory."""
_TRIAL_MEMORY = 1_500_000_000
_TRIAL = f"""
import contextlib, sys
with contextlib.suppress(ImportError, ValueError, OSError):
    import resource
    resource.setrlimit(resource.RLIMIT_AS, ({_TRIAL_MEMORY},) * 2)
from python_calamine import CalamineError, CalamineWorkbook
with contextlib.suppress(CalamineError), CalamineWorkbook.from_path(sys.argv[1]) as book:
    ends = (book.get_sheet_by_name(name, load_merged_cells=False).end or (0, 0) for name in book.sheet_names)
    sys.exit(any((row + 1) * (column + 1) > int(sys.argv[2]) for row, column in ends))
"""

_FORMULA = rb'c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*'
_NO_VALUE = re.compile(_FORMULA + rb"(?:</|<(?:\w+:)?v ?/>|<(?:\w+:)?v></)")
_ZERO = re.compile(_FORMULA + rb"<(?:\w+:)?v>0</")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_SHOWN_OTHERWISE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*(%|(?<![.,#0])00)')
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[[^]]*]|[_*].|(.)')


@dataclass
class Sheet:
    name: str
    rows: list[SheetRow] = field(default_factory=list)
    merged: list[tuple[CellPlace, CellPlace]] = field(default_factory=list)
    uncalculated: list[CellPlace] = field(default_factory=list)
    """Formulas that were saved without their value."""
    errors: int = 0
    is_scattered: bool = False
    has_formats: bool = True
    """Whether percentages and padded numbers could be told from plain ones."""


def _place(reference: bytes) -> CellPlace:
    letters = reference.rstrip(b"0123456789")
    column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(reference[len(letters) :] or 1) - 1, column - 1


def _look_through(sheet: Sheet, xml: IO[bytes], *, recalculates: bool) -> None:
    """A program that cannot calculate stores 0 for every formula, and asks for them all to be worked out on opening."""
    rest, cells, height, width, zeros = b"", 0, 0, 0, []
    while block := rest + (more := xml.read(1 << 22)):
        end = block.rfind(b"row>") + 4 if more and b"row>" in block else len(block)
        block, rest = block[:end], block[end:]
        cells += block.count(b' r="')
        height = max([height, *map(int, re.findall(rb'row r="(\d+)"', block))])
        width = max([width, *(_place(letters)[1] + 1 for letters in set(re.findall(rb' r="([A-Z]+)', block)))])
        sheet.errors += block.count(b' t="e"')
        sheet.merged += [(_place(first), _place(last)) for first, last in _MERGED.findall(block)]
        if b"<f" in block or b":f" in block:
            sheet.uncalculated += map(_place, _NO_VALUE.findall(block))
            zeros += _ZERO.findall(block) if recalculates else []
    sheet.uncalculated += map(_place, zeros)
    sheet.is_scattered = height * width > MOST_SPANNED + 4 * cells


def shown(value: Any, form: str) -> Any:
    """A percentage as `55%`, and a number that its format pads as `007`. No digit that is stored is lost."""
    if type(value) not in (int, float) or form == "General":
        return value
    pieces = _LITERAL.findall(form.partition(";")[0])
    codes = "".join(code for _, _, code in pieces)
    if "%" in codes:
        return FormattedNumber(f"{Decimal(repr(value)).scaleb(2):f}%")
    if value < 0 or not codes.lstrip(" (").startswith("00") or not set(codes) <= set("0.-/() "):
        return value
    whole, _, fraction = codes.partition(".")
    padded = f"{value:0{codes.count('0') + bool(fraction)}.{fraction.count('0')}f}"
    digits = list(padded.replace(".", ""))
    if float(padded) != value or whole.count("0") != len(digits) - fraction.count("0"):
        return value
    letters = (digits.pop(0) if code == "0" else quoted + escaped + code for quoted, escaped, code in pieces)
    return FormattedNumber("".join(letters))


def _filled(rows: Iterator[Sequence[Any]]) -> list[SheetRow]:
    def holds(cell: Any) -> bool:
        return cell is not None and (not isinstance(cell, str) or bool(cell.strip()))

    return [(at, row) for at, row in enumerate(rows) if any(map(holds, row))]


def _by_calamine(path: Path, sheets: Sequence[Sheet]) -> None:
    with CalamineWorkbook.from_path(path) as book:
        for sheet in sheets:
            merges = not sheet.has_formats and path.suffix.lower() != ".ods"
            found = book.get_sheet_by_name(sheet.name, load_merged_cells=merges)
            sheet.rows = _filled(iter(found.to_python(skip_empty_area=False)))
            sheet.merged += found.merged_cell_ranges if merges else []


def _by_openpyxl(path: Path, sheets: Sequence[Sheet]) -> None:
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    def values(row: Sequence[Any]) -> list[Any]:
        return [
            None if cell is EMPTY_CELL or cell.data_type == "e" else shown(cell.value, cell.number_format)
            for cell in row
        ]

    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        for sheet in sheets:
            own, spanned = book[sheet.name], 0
            own.reset_dimensions()
            for at, row in enumerate(own.iter_rows()):
                spanned += len(row)
                if at > 1 << 20 or spanned > MOST_SPANNED + 10 * path.stat().st_size:
                    raise _too_scattered(path)
                if row and (kept := _filled(iter([values(row)]))):
                    sheet.rows.append((at, kept[0][1]))


def _too_scattered(path: Path) -> DataError:
    return DataError(
        f"{path.name} has cells so far apart that it spans more than the limit of {MOST_SPANNED:,} empty ones. "
        "Delete what lies beside and below the table, or save the table as CSV."
    )


def _sheet_files(archive: zipfile.ZipFile) -> dict[str, str]:
    """By the sheet's name. Charts have none."""
    from xml.etree.ElementTree import fromstring

    links = {link.get("Id"): link.get("Target", "") for link in fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    files = {}
    for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = links[next(value for key, value in sheet.items() if key.endswith("}id"))]
        if "chartsheet" not in target:
            files[sheet.attrib["name"]] = target[1:] if target.startswith("/") else f"xl/{target}"
    return files


def _read_xml(path: Path, chosen: Chooser) -> list[Sheet]:
    with zipfile.ZipFile(path) as archive:
        files = _sheet_files(archive)
        sheets = [Sheet(name) for name in chosen(list(files))]
        recalculates = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
        styled = "xl/styles.xml" in archive.namelist() and _SHOWN_OTHERWISE.search(archive.read("xl/styles.xml"))
        for sheet in sheets:
            with archive.open(files[sheet.name]) as xml:
                _look_through(sheet, xml, recalculates=recalculates)
    if quick := [sheet for sheet in sheets if not styled and not sheet.is_scattered]:
        _by_calamine(path, quick)
    if slow := [sheet for sheet in sheets if styled or sheet.is_scattered]:
        _by_openpyxl(path, slow)
    return sheets


def _read_other(path: Path, chosen: Chooser) -> list[Sheet]:
    """Calamine ends its process if a sheet does not fit in memory, so another process tries first."""
    most = str(MOST_SPANNED + 10 * path.stat().st_size)
    if subprocess.run([sys.executable, "-c", _TRIAL, str(path), most], capture_output=True).returncode:
        raise _too_scattered(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = [Sheet(name, has_formats=False) for name in chosen(book.sheet_names)]
    _by_calamine(path, sheets)
    return sheets


def read_sheets(path: Path, label: str, chosen: Chooser) -> list[Sheet]:
    """`chosen` picks from the sheets' names."""
    try:
        is_xml = False
        if zipfile.is_zipfile(path) and path.suffix.lower() != ".xls":
            with zipfile.ZipFile(path) as archive:
                require_bytes(label, sum(one.file_size for one in archive.infolist()), path.stat().st_size)
                is_xml = "xl/workbook.xml" in archive.namelist()
        return (_read_xml if is_xml else _read_other)(path, chosen)
    except (
        CalamineError,
        OSError,
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
        LookupError,
        ValueError,
        TypeError,
    ) as error:
        raise DataError(f"Cannot read {label} as a workbook: {error}") from None
