"""A key of a site file that would have no effect is a mistake: whoever wrote it expects something of it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from client.data.mapping import ONLY_FOR, ColumnMapping, DataMapping, Source, Timed, pattern_fault
from common.study import Study
from common.study.variables import Variable
from common.yamlfile import close_name

_FOR_NUMBERS = ("unit", "factor", "offset", "censored")
_FOR_DATES = ("since_admission", "before_admission")


def _given(section: Source | ColumnMapping, *keys: str) -> list[str]:
    fields = type(section).model_fields
    return [key for key in keys if getattr(section, key) != fields[key].get_default(call_default_factory=True)]


def _no_effect(where: str, keys: list[str], why: str) -> Iterator[str]:
    if keys:
        yield f"{where}: {' and '.join(f'`{key}`' for key in keys)} would have no effect, since {why}"


def _column_faults(where: str, column: ColumnMapping, variable: Variable) -> Iterator[str]:
    dated = _given(column, *_FOR_DATES)
    if variable.when:
        yield f"{where}: the study works this out as `{variable.when}`. Remove it."
    elif column.absent:
        others = [key for key in ColumnMapping.model_fields if key != "absent"]
        yield from _no_effect(where, _given(column, *others), "it is `absent`.")
    elif variable.type in ("flag", "category"):
        why = f"a {variable.type} has no unit. Recode it under `values`."
        yield from _no_effect(where, _given(column, *_FOR_NUMBERS) + dated, why)
    elif dated and variable.type == "series":
        yield f"{where}: a series cannot be counted from admission."
    elif dated:
        why = f"with `{dated[0]}` the column holds dates. Remove it, or export the number itself."
        yield from _no_effect(where, _given(column, "values", *_FOR_NUMBERS), why)
    if both := set(column.values) & set(column.missing or ()):
        yield f"{where}: {min(both)!r} is under both `values` and `missing`."


def column_faults(mapping: DataMapping, known: Mapping[str, Variable]) -> Iterator[str]:
    for name, column in mapping.columns.items():
        if name in known:
            yield from _column_faults(f"columns.{name}", column, known[name])
        else:
            yield f"columns.{name}: the study has no such variable.{close_name(name, known)}"


def _table_faults(table: Source, base: Path, shares_its_database: bool) -> Iterator[str]:
    kind, where = table.kind(base), table.file or "query"
    unsuited = [key for key, kinds in ONLY_FOR.items() if kind not in kinds]
    yield from _no_effect(where, _given(table, *unsuited), f"this is a {'text file' if kind == 'text' else kind}.")
    if kind == "text" and table.path(base).suffix.lower() != ".zip":
        yield from _no_effect(where, _given(table, "member"), "this is no zip file.")
    if fault := pattern_fault(table.dates or ""):
        yield f"{where}: `dates: {table.dates}` cannot be right, since {fault}"
    if table.file and not shares_its_database:
        yield from _no_effect(where, _given(table, "database", "password_env"), "there is no `query`.")
    elif table.database and "://" not in table.database:
        yield from _no_effect(where, _given(table, "password_env"), "a SQLite file has no password.")
    elif table.query and not table.database:
        yield from _no_effect(where, _given(table, "password_env"), "this table names no `database` of its own.")


def table_faults(own: DataMapping, whole: DataMapping, study: Study, base: Path) -> Iterator[str]:
    """Of the keys in the site file itself. Those that it takes from the study's example may be for other files."""
    borrowed = any(table.query and not table.database for table in own.tables[1:])
    for table in own.tables:
        yield from _table_faults(table, base, table is own and borrowed)
    if not whole.time:
        keys = [key for key in Timed.model_fields if key not in Source.model_fields]
        yield from _no_effect("data", _given(own, *keys), "the patient table has no `time`.")
    if study.stays != "first":
        yield from _no_effect("data", ["order"] * bool(own.order), "the study does not say `stays: first`.")
    if not any(variable.type == "series" for variable in study.all_variables.values()):
        yield from _no_effect("data", _given(own, "measurements"), "the study has no series.")
