"""Tables whose cells read well in a page and stay numbers in a spreadsheet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from common.analysis.intervals import Interval
from common.files import write_csv

HIDDEN, NOT_ESTIMABLE = "hidden", "not estimable"


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | str | None
    aside: str = ""
    """Shown beside the text, in smaller type."""
    extras: Mapping[str, float] = field(default_factory=dict)
    """The numbers of `aside`. Each gets a column of its own in the CSV file."""

    @property
    def absent(self) -> bool:
        return self.value in (HIDDEN, NOT_ESTIMABLE)


Row = Sequence[Cell | str]


def words(text: str) -> Cell:
    return Cell(text, text)


def absent(*, hidden: bool) -> Cell:
    return words(HIDDEN if hidden else NOT_ESTIMABLE)


def _digits(value: float, form: str) -> str:
    return format(value, form if abs(value) < 1e6 or form.endswith("g") else ".3g").replace("-", "\N{MINUS SIGN}")


def number(value: float | None, interval: Interval | None = None, *, hidden: bool = False, form: str = ".3f") -> Cell:
    if value is None:
        return absent(hidden=hidden)
    if interval is None:
        return Cell(_digits(value, form), value)
    low, high = interval
    aside = f"({_digits(low, form)} to {_digits(high, form)})"
    return Cell(_digits(value, form), value, aside, {"lower": low, "upper": high})


def at_least(bound: float) -> Cell:
    """Rounded down, so that it stays a bound."""
    return Cell(f"≥ {math.floor(round(bound * 1000, 6)) / 1000:.3f}", None, extras={"at least": bound})


def count(value: int | None, among: int | None = None) -> Cell:
    if value is None:
        return absent(hidden=True)
    if not among:
        return Cell(f"{value:,}", value)
    return Cell(f"{value:,}", value, f"({value / among:.1%})", {"%": 100 * value / among})


def mean_and_sd(mean: float | None, sd: float | None, *, hidden: bool = False, form: str = ".3f") -> Cell:
    if mean is None or sd is None:
        return number(mean, hidden=hidden, form=form)
    return Cell(_digits(mean, form), mean, f"± {_digits(sd, form)}", {"SD": sd})


def mean_of_some(mean: float | None, sd: float | None, known: int, among: int, unit: str, *, hidden: bool) -> Cell:
    """Says how many folds or jobs it covers, if not all."""
    cell = mean_and_sd(mean, sd, hidden=hidden)
    if mean is None or known == among:
        return cell
    return Cell(cell.text, cell.value, f"{cell.aside} in {known}", {**cell.extras, unit: known})


def p_value(p: float | None, *, hidden: bool = False) -> Cell:
    return Cell("< 0.001", p) if p is not None and p < 0.001 else number(p, hidden=hidden)


def size(octets: float) -> Cell:
    power = min(int(math.log10(max(octets, 1))) // 3, 3)
    return Cell(f"{octets / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB')[power]}", octets)


@dataclass(frozen=True)
class Table:
    name: str
    """Of its file, so never a user's text."""
    caption: str
    header: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    labels: int = 1
    """How many columns, from the left, name the row."""

    @property
    def cells(self) -> list[list[Cell]]:
        return [[words(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]

    def write(self, folder: Path, *, synthetic: bool) -> None:
        cells, columns = self.cells, range(len(self.header))
        extras = [list(dict.fromkeys(key for row in cells for key in row[column].extras)) for column in columns]
        header = [
            title
            for heading, keys in zip(self.header, extras, strict=True)
            for title in (heading, *(f"{heading}: {key}" for key in keys))
        ]
        rows = [
            [
                value
                for cell, keys in zip(row, extras, strict=True)
                for value in (cell.value, *map(cell.extras.get, keys))
            ]
            for row in cells
        ]
        if synthetic:
            header, rows = [*header, "Cohort"], [[*row, "synthetic"] for row in rows]
        write_csv(folder / f"{self.name}.csv", header, rows)
