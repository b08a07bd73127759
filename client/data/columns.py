"""One study variable at one hospital: from its cells to values in the study's coding, unit and range."""

from dataclasses import dataclass

import numpy as np

from client.data.codes import FLAG, read_codes
from client.data.elapsed import time_apart
from client.data.export import Export
from client.data.findings import Findings
from client.data.links import Link
from client.data.mapping import NO_VALUE, ColumnMapping, DataMapping
from client.data.quantities import Quantity
from client.data.table import RawColumn, fold, listing, plain
from client.data.times import read_moments
from common.errors import DataError
from common.study import Study
from common.study.features import LARGEST_NUMBER, SMALLEST_NUMBER
from common.study.variables import Variable
from common.values import FloatArray

_FEWEST_TO_JUDGE = 5


@dataclass(frozen=True)
class Spelling(Quantity):
    """A variable of any type: where it is in the export, and which of its values can be believed."""

    aliases: tuple[str, ...] = ()
    """A series' codes, by which a long table may name it."""

    @classmethod
    def of(cls, name: str, variable: Variable, study: Study, mapping: DataMapping) -> Spelling:
        column = mapping.columns.get(name, ColumnMapping())
        meant = {plain(text) for text in (*variable.levels, *column.values)}
        own, shared = (column.missing, NO_VALUE) if column.missing is not None else ((), mapping.missing_codes)
        missing = (*own, *(code for code in shared if plain(code) not in meant))
        codes = study.code_sets[variable.codes].codes.values() if variable.codes in study.code_sets else ()
        aliases = tuple(code for some in codes for code in some)
        return cls(name, variable, column, missing, column.censored or mapping.censored or study.censored, aliases)

    @property
    def names(self) -> tuple[str, ...]:
        """What the hospital may call it."""
        return self.column.name or (self.variable.column or self.name, *self.aliases)

    @property
    def fix(self) -> str:
        if self.variable.codes:
            return f"Add its `codes` here, give its name under `columns`, or say `{self.name}: {{absent: true}}` there."
        if self.variable.event_set:
            return f"Name a table of codes under `events`, or a column as `columns: {{{self.name}: NAME}}`."
        return f"Give its name as `columns: {{{self.name}: NAME}}`, or say `{self.name}: {{absent: true}}` there."

    def _own_rows(self, link: Link, cells: RawColumn) -> Link:
        """A value from follow-up must not stand in for one that is missing at baseline."""
        table, wanted = link.table, set(map(fold, self.column.row))
        if not table.source.row_label:
            if wanted:
                raise DataError(
                    f"columns.{self.name} picks a `row`, so name the column that labels them as `row_label`."
                )
            return link
        labels = [table.need(name, "row_label").coded() for name in table.source.row_label]
        kinds, of_row = np.unique(np.array([codes for _, codes in labels]), axis=1, return_inverse=True)
        named = [
            [texts[code] for (texts, _), code in zip(labels, kind, strict=True) if texts[code]] for kind in kinds.T
        ]
        chosen = np.isin(of_row, [place for place, own in enumerate(named) if wanted <= set(map(fold, own))])
        filled = np.unique(of_row[chosen & cells.text().is_valid().to_numpy(zero_copy_only=False)])
        if not chosen.any() or len(filled) > 1:
            some = [", ".join(named[place]) for place in (filled if chosen.any() else range(len(named)))]
            raise DataError(
                f"{table.label}: say which `row` {self.name} is from, under columns.{self.name}, as one of "
                f"{listing([f'[{one}]' for one in some], len(some))}."
            )
        return link.only(chosen)

    def per_stay(self, export: Export, findings: Findings) -> FloatArray:
        """Its value for each stay, from a patient table, before the study's range is applied."""
        if self.name in export.worked_out:
            return export.worked_out[self.name]
        if self.column.absent:
            return np.full(export.count, np.nan)
        link, cells = export.find(self.names, self.fix)
        link = self._own_rows(link, cells)
        if self.variable.type != "number":
            codes = read_codes(cells, self.variable.levels or FLAG, findings, self.missing, self.column.values)
            return link.per_stay(cells, codes, findings)
        if not (self.column.since_admission or self.column.before_admission):
            return link.per_stay(cells, self.numbers(cells, findings), findings)
        if export.admitted is None:
            raise DataError(f"columns.{self.name} counts from admission, so `admitted` must name that time's column.")
        moments = link.moments_per_stay(cells, read_moments(cells, findings, self.missing), findings)
        findings.uncounted[self.name] = ~np.isnan(moments.local) & np.isnan(export.admitted.local)
        return time_apart(cells, moments, self.column, self.variable.unit, export, findings)

    def within_range(self, numbers: FloatArray, findings: Findings) -> FloatArray:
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

    def require_mostly_within(self, numbers: FloatArray, where: str = "") -> None:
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
