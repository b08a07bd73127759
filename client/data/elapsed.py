"""A variable that is the time between a column of dates and admission, such as an age or the days to a death."""

import numpy as np

from client.data.dates import DAY
from client.data.export import Export
from client.data.findings import Findings
from client.data.mapping import ColumnMapping
from client.data.table import RawColumn, row_list
from client.data.times import Instants
from client.data.units import conversion, convert, is_unit
from common.errors import DataError
from common.values import FloatArray


def _check_ages(ages: FloatArray, born: Instants, export: Export, where: str, findings: Findings) -> None:
    if (unborn := ages < 0).any():
        raise DataError(
            f"{where}, for {row_list(export.rows[unborn])} of the patients: this date is after the admission. "
            "If a two-digit year was given the wrong century, export four digits."
        )
    if (young := (born.short_year == 1) & (ages < 10)).any() and np.nanmedian(ages) > 30:
        findings.doubts.append(
            f"{where}, for {row_list(export.rows[young])} of the patients: a two-digit year makes a child among "
            "adults. If that is a centenarian, export four digits."
        )


def time_apart(
    cells: RawColumn, moments: Instants, column: ColumnMapping, wanted: str, export: Export, findings: Findings
) -> FloatArray:
    """For each stay, in the unit that is wanted. Completed years are only for a study that counts in years."""
    admitted, unit = export.admitted, column.since_admission or column.before_admission
    assert admitted and unit
    where = f"{cells.table.label}, column {cells.name!r}"
    if unit == "years" and conversion(unit, wanted) not in (None, (1.0, 0.0)):
        unit = "days"
    if (scale := conversion(unit, wanted)) is None and is_unit(wanted):
        raise DataError(f"{where} gives a time, and the study wants it in {wanted}.")
    if column.before_admission:
        moments = moments.a_century_earlier(moments.local // DAY > admitted.local // DAY)
    if column.before_admission == "years":
        _check_ages(admitted.since(moments, "years", where), moments, export, where, findings)
    later, earlier = (moments, admitted) if column.since_admission else (admitted, moments)
    apart = later.since(earlier, unit, where)
    return convert(np.where(later.is_date_of(earlier) & (apart < 0), 0, apart), *(scale or (1.0, 0.0)))
