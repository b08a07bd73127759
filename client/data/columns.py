"""One study variable at one hospital: from its cells to values in the study's coding, unit and range."""

from dataclasses import dataclass

import numpy as np

from client.data.codes import FLAG, read_codes
from client.data.export import Export
from client.data.findings import Findings
from client.data.mapping import Column, DataMapping
from client.data.numbers import read_numbers
from client.data.table import Cells, Floats, Unreadable
from client.data.times import Moments, read_moments
from client.data.units import conversion, convert
from common.errors import DataError
from common.features import LARGEST_NUMBER, SMALLEST_NUMBER
from common.study import Study
from common.variables import Censored, Variable


@dataclass(frozen=True)
class Spelling:
    """What the study wants of a variable, together with what the site file says of it."""

    name: str
    variable: Variable
    column: Column
    missing: tuple[str, ...]
    censored: Censored

    @classmethod
    def of(cls, name: str, variable: Variable, study: Study, mapping: DataMapping) -> "Spelling":
        column = mapping.columns.get(name, Column())
        meant = {*variable.levels, *column.values}
        missing = (
            tuple(code for code in mapping.missing if code not in meant) if column.missing is None else column.missing
        )
        return cls(name, variable, column, missing, column.censored or mapping.censored or study.censored)

    @property
    def names(self) -> tuple[str, ...]:
        """What the hospital may call it."""
        return self.column.name or (self.variable.column or self.name,)

    @property
    def fix(self) -> str:
        return f"Give its name as `columns: {{{self.name}: NAME}}`, or say `{self.name}: {{absent: true}}` there."

    def per_stay(self, export: Export, findings: Findings) -> Floats:
        """Its value for each stay, from a patient table."""
        if self.column.absent:
            return np.full(export.count, np.nan)
        link, cells = export.find(self.names, self.fix)
        if self.variable.type != "number":
            codes = read_codes(cells, self.variable.levels or FLAG, findings, self.missing, self.column.values)
            return link.per_stay(cells, codes, findings)
        unit = self.column.since_admission or self.column.before_admission
        if unit is None:
            return self.within_range(link.per_stay(cells, self.numbers(cells, findings), findings), findings)
        if export.admitted is None:
            raise DataError(f"columns.{self.name} counts from admission, so `admitted` must name that time's column.")
        moments = read_moments(cells, findings, self.missing)
        moments = Moments(link.per_stay(cells, moments.seconds, findings), moments.zoned)
        later, earlier = (moments, export.admitted) if self.column.since_admission else (export.admitted, moments)
        return self.within_range(later.since(earlier, unit, f"{cells.table.label}, column {cells.name!r}"), findings)

    def numbers(self, cells: Cells, findings: Findings, units: Cells | None = None) -> Floats:
        """The cells in the study's unit. `units` gives each cell's own, where a table has a column for that."""
        column = self.column
        unit = column.unit or (self.variable.unit if self._by_hand is None else "")
        numbers = read_numbers(cells, findings, self.missing, column.values, self.censored, [unit] if unit else [])
        try:
            usual = self._conversion(column.unit) if column.unit else self._by_hand or (1.0, 0.0)
        except Unreadable as fault:
            raise DataError(f"columns.{self.name}: {column.unit!r} {fault}") from None
        if units is None:
            return numbers if usual == (1.0, 0.0) else convert(numbers, *usual)
        factors = units.convert(lambda unit: self._conversion(unit)[0], findings)
        offsets = units.convert(lambda unit: self._conversion(unit)[1], findings)
        return convert(numbers, np.nan_to_num(factors, nan=usual[0]), np.nan_to_num(offsets, nan=usual[1]))

    def within_range(self, numbers: Floats, findings: Findings) -> Floats:
        """Values that no patient can have become missing, and are counted."""
        findings.recorded[self.name] += len(numbers) - int(np.count_nonzero(np.isnan(numbers)))
        if self.variable.range is not None:
            outside = (numbers < self.variable.range[0]) | (numbers > self.variable.range[1])
            findings.out_of_range[self.name] += int(np.count_nonzero(outside))
            numbers = np.where(outside, np.nan, numbers) if outside.any() else numbers
        largest = max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0))
        if largest and not SMALLEST_NUMBER <= largest <= LARGEST_NUMBER:
            raise DataError(
                f"{self.name} reaches a size of {largest:.3g}, and models need {SMALLEST_NUMBER:g} to "
                f"{LARGEST_NUMBER:g}. Use another unit or, if that value is a mistake, give the variable a `range`."
            )
        return numbers

    @property
    def _by_hand(self) -> tuple[float, float] | None:
        given = (self.column.factor, self.column.offset)
        return None if given == (1.0, 0.0) else given

    def _conversion(self, unit: str) -> tuple[float, float]:
        if self._by_hand and self.column.unit and conversion(unit, self.column.unit) == (1.0, 0.0):
            return self._by_hand
        if known := conversion(unit, self.variable.unit):
            return known
        if not self.variable.unit:
            return self._by_hand or (1.0, 0.0)
        if (
            self.column.unit
            and conversion(unit, self.column.unit) == (1.0, 0.0)
            and "factor" in self.column.model_fields_set
        ):
            return 1.0, 0.0
        raise Unreadable(
            f"is not a unit that can be turned into {self.variable.unit}. Under columns.{self.name}, "
            "give it as `unit`, with the `factor` that converts it."
        )
