"""A variable's numbers in the study's unit, whether the site file, a row of units or each row says what they are in."""

from dataclasses import dataclass

import numpy as np

from client.data.findings import Findings
from client.data.labels import as_numbers, respelt
from client.data.mapping import ColumnMapping
from client.data.numbers import read_numbers
from client.data.table import RawColumn, Unreadable, plain
from client.data.units import conversion, convert, is_unit, usual_spelling
from common.errors import DataError
from common.study.variables import Censored, Variable
from common.values import FloatArray


@dataclass(frozen=True)
class Quantity:
    """What the study wants of a variable, together with what the site file says of it."""

    name: str
    variable: Variable
    column: ColumnMapping
    missing: tuple[str, ...]
    censored: Censored

    def numbers(self, cells: RawColumn, findings: Findings, units: RawColumn | None = None) -> FloatArray:
        """The cells in the study's unit. `units` gives each cell's own, where a table has a column for that."""
        column, where = self.column, f"{cells.table.label}, column {cells.name!r}"
        # A unit that is not known is refused below, unless the site says what it is or the study has none.
        matters = is_unit(cells.unit) or (self.variable.unit and not column.unit)
        stated = cells.unit if matters and not self._by_hand else None
        if column.unit and stated and conversion(stated, column.unit) != (1.0, 0.0):
            raise DataError(f"{where} is in {stated} by its row of units, but columns.{self.name} says {column.unit}.")
        here = column.unit or stated
        unit = here or (self.variable.unit if self._by_hand is None else "")
        cells = as_numbers(cells, dict.fromkeys(self.missing) | column.values)
        if column.part:
            cells = respelt(cells, self._part)
        numbers = read_numbers(cells, findings, self.missing, column.values, self.censored, unit)
        if unit == "%" and not cells.table.has_formats and ((numbers > 0) & (numbers < 1)).any() and not column.unit:
            raise DataError(
                f"{where} has values below 1, which in this kind of workbook may be shown as percentages. "
                f'Save it as .xlsx, or give columns.{self.name} `unit: "%"` or `unit: fraction`.'
            )
        try:
            usual = self._conversion(here) if here else self._by_hand or (1.0, 0.0)
        except Unreadable as fault:
            raise DataError(f"columns.{self.name}: {here!r} {fault}") from None
        if units is None:
            return numbers if usual == (1.0, 0.0) else convert(numbers, *usual)
        # A cell that names its own unit, as `45%` does, has been read in the usual one.
        own = cells.among([text for text in cells.coded()[0] if plain(text).endswith(("%", plain(unit) or "%"))])
        rows, converted = np.flatnonzero(~np.isnan(numbers) & ~own), convert(numbers, *usual)
        converted[rows] = convert(numbers[rows], *self._by_row(units.take(rows), usual, findings))
        return converted

    def _part(self, text: str) -> str:
        """Of `120/80`. A lone number could be either part, so it is left to be refused."""
        if plain(text) in map(plain, (*self.missing, *self.column.values)):
            return text
        parts, part = text.split("/"), self.column.part or 1
        return parts[part - 1].strip() if len(parts) >= max(part, 2) else f"{text} (which has no /)"

    def _by_row(self, units: RawColumn, usual: tuple[float, float], findings: Findings) -> list[FloatArray]:
        """Factors and offsets. A row with no unit has the site's for this variable, or else that of all other rows."""
        absent = {plain(code) for code in self.missing}
        named = [text for text in units.coded()[0] if text and plain(text) not in absent]
        if self._by_hand and not self.column.unit and len({usual_spelling(text) for text in named}) > 1:
            raise DataError(f"columns.{self.name}: say which `unit` its `factor` is for, of {', '.join(named)}.")
        if not self.variable.unit and not self.column.unit and len({usual_spelling(text) for text in named}) > 1:
            raise DataError(f"{self.name} comes in {', '.join(named)}, and the study gives no `unit` to convert to.")
        both = units.convert_all(lambda text: np.nan if plain(text) in absent else self._conversion(text), 2, findings)
        blank = np.isnan(both[0])
        if not self.column.unit and len(others := np.unique(np.array(both)[:, ~blank], axis=1).T):
            if len(others) > 1 and (rows := np.flatnonzero(blank & ~units.among(named))).size:
                fault = f"where {self.name} has several units. Give the unit of such rows under columns.{self.name}."
                findings.problems.append(units.describe(rows, fault))
            usual = others[0]
        return [np.where(blank, fill, part) for part, fill in zip(both, usual, strict=True)]

    @property
    def _by_hand(self) -> tuple[float, float] | None:
        given = (self.column.factor, self.column.offset)
        return given if given != (1.0, 0.0) or (self.column.unit and "factor" in self.column.model_fields_set) else None

    def _conversion(self, unit: str) -> tuple[float, float]:
        """The site's factor is for the site's unit, and so for any that converts to it."""
        by_hand, direct = self._by_hand, conversion(unit, self.variable.unit)
        to_own = conversion(unit, self.column.unit) if self.column.unit else (1.0, 0.0)
        if by_hand and to_own and (to_own == (1.0, 0.0) or not direct):
            return to_own[0] * by_hand[0], to_own[1] * by_hand[0] + by_hand[1]
        if known := direct or (to_own if not self.variable.unit else None):
            return known
        raise Unreadable(
            f"is not a unit that can be turned into {self.variable.unit or self.column.unit}. "
            f"Under columns.{self.name}, give it as `unit`, with the `factor` that converts it."
        )
