"""One study variable at one hospital: from its cells to values in the study's coding, unit and range."""

from dataclasses import dataclass

import numpy as np

from client.data.codes import FLAG, read_codes
from client.data.dates import DAY
from client.data.export import Export
from client.data.findings import Findings
from client.data.mapping import NO_VALUE, Column, DataMapping, TimeUnit
from client.data.numbers import read_numbers
from client.data.table import Cells, Floats, Unreadable, plain, row_list
from client.data.times import Moments, read_moments
from client.data.units import conversion, convert, is_unit, usual_spelling
from common.errors import DataError
from common.features import LARGEST_NUMBER, SMALLEST_NUMBER
from common.study import Study
from common.variables import Censored, Variable

_FEWEST_TO_JUDGE = 5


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
        meant = {plain(text) for text in (*variable.levels, *column.values)}
        own, shared = (column.missing, NO_VALUE) if column.missing is not None else ((), mapping.missing_codes)
        missing = (*own, *(code for code in shared if plain(code) not in meant))
        return cls(name, variable, column, missing, column.censored or mapping.censored or study.censored)

    @property
    def names(self) -> tuple[str, ...]:
        """What the hospital may call it."""
        return self.column.name or (self.variable.column or self.name,)

    @property
    def fix(self) -> str:
        return f"Give its name as `columns: {{{self.name}: NAME}}`, or say `{self.name}: {{absent: true}}` there."

    def per_stay(self, export: Export, findings: Findings) -> Floats:
        """Its value for each stay, from a patient table, before the study's range is applied."""
        if self.column.absent:
            return np.full(export.count, np.nan)
        link, cells = export.find(self.names, self.fix)
        if self.variable.type != "number":
            codes = read_codes(cells, self.variable.levels or FLAG, findings, self.missing, self.column.values)
            return link.per_stay(cells, codes, findings)
        if (unit := self.column.since_admission or self.column.before_admission) is None:
            return link.per_stay(cells, self.numbers(cells, findings), findings)
        if export.admitted is None:
            raise DataError(f"columns.{self.name} counts from admission, so `admitted` must name that time's column.")
        moments = link.moments_per_stay(cells, read_moments(cells, findings, self.missing), findings)
        findings.uncounted[self.name] = ~np.isnan(moments.local) & np.isnan(export.admitted.local)
        return self._time_apart(moments, export, unit, f"{cells.table.label}, column {cells.name!r}", findings)

    def _time_apart(self, moments: Moments, export: Export, unit: TimeUnit, where: str, findings: Findings) -> Floats:
        """In the study's unit. Completed years are only for a study that counts in years."""
        admitted, wanted = export.admitted, self.variable.unit
        assert admitted
        if unit == "years" and conversion(unit, wanted) not in (None, (1.0, 0.0)):
            unit = "days"
        if (scale := conversion(unit, wanted)) is None and is_unit(wanted):
            raise DataError(f"columns.{self.name} is a time, and the study wants it in {wanted}.")
        if self.column.since_admission:
            apart, same_day = moments.since(admitted, unit, where), moments.is_date_of(admitted)
        else:
            moments = moments.a_century_earlier(moments.local // DAY > admitted.local // DAY)
            apart, same_day = admitted.since(moments, unit, where), admitted.is_date_of(moments)
            if (
                unit == "years"
                and (young := (moments.short_year == 1) & (apart < 10)).any()
                and np.nanmedian(apart) > 30
            ):
                findings.doubts.append(
                    f"{where}, for {row_list(export.rows[young])} of the patients: a two-digit year makes a child "
                    "among adults. If that is a centenarian, export four digits."
                )
            if self.column.before_admission == "years" and (unborn := apart < 0).any():
                raise DataError(
                    f"{where}, for {row_list(export.rows[unborn])} of the patients: this date is after the admission. "
                    "If a two-digit year was given the wrong century, export four digits."
                )
        return convert(np.where(same_day & (apart < 0), 0, apart), *(scale or (1.0, 0.0)))

    def numbers(self, cells: Cells, findings: Findings, units: Cells | None = None) -> Floats:
        """The cells in the study's unit. `units` gives each cell's own, where a table has a column for that."""
        column, where = self.column, f"{cells.table.label}, column {cells.name!r}"
        # A unit that is not known is refused below, unless the site says what it is or the study has none.
        matters = is_unit(cells.unit) or (self.variable.unit and not column.unit)
        stated = cells.unit if matters and not self._by_hand else None
        if column.unit and stated and conversion(stated, column.unit) != (1.0, 0.0):
            raise DataError(f"{where} is in {stated} by its row of units, but columns.{self.name} says {column.unit}.")
        here = column.unit or stated
        unit = here or (self.variable.unit if self._by_hand is None else "")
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

    def _by_row(self, units: Cells, usual: tuple[float, float], findings: Findings) -> list[Floats]:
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

    def require_mostly_within(self, numbers: Floats, where: str = "") -> None:
        """A wrong unit would otherwise leave a variable missing for nearly all. A code for missing is one value."""
        if self.variable.range is None:
            return
        (low, high), known = self.variable.range, np.count_nonzero(~np.isnan(numbers))
        outside = numbers[(numbers < low) | (numbers > high)]
        if 2 * len(outside) > known and (len(np.unique(outside)) > 2 or len(outside) == known >= _FEWEST_TO_JUDGE):
            span = f"{low:g} to {high:g} {self.variable.unit}".strip()
            raise DataError(
                f"{self.name}{where}: {len(outside):,} of {known:,} values are outside the study's {span}, with a "
                f"median of {np.median(outside):.4g}. Give its `unit` or `factor`, or list a code under `missing`."
            )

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
