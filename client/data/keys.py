"""A key of a site file that would have no effect is a mistake: whoever wrote it expects something of it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from client.data.mapping import ONLY_FOR, ColumnMapping, DataMapping, Events, Source, Timed, pattern_fault
from common.study import Study
from common.study.code_sets import BUILT_IN, DEATH
from common.study.variables import Variable
from common.yamlfile import close_name

_FOR_NUMBERS = ("part", "unit", "factor", "offset", "censored")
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
    if variable.type == "series":
        yield from _no_effect(where, _given(column, "row"), "a series is read from all rows.")
    if both := set(column.values) & set(column.missing or ()):
        yield f"{where}: {min(both)!r} is under both `values` and `missing`."


def column_faults(mapping: DataMapping, known: Mapping[str, Variable]) -> Iterator[str]:
    for name, column in mapping.columns.items():
        if name in known:
            yield from _column_faults(f"columns.{name}", column, known[name])
        else:
            yield f"columns.{name}: the study has no such variable.{close_name(name, known)}"


def code_faults(mapping: DataMapping, study: Study) -> Iterator[str]:
    series = (name for name, one in study.all_variables.items() if one.type == "series" and not one.codes)
    known = [*study.code_sets, *BUILT_IN, *series]
    for name in (*mapping.codes, *(table.all_are for table in mapping.events if table.all_are)):
        if name not in known:
            yield f"{name}: the study has no such code set.{close_name(name, known)}"
    if DEATH in mapping.codes and mapping.warehouses:
        yield "codes.death: in OMOP and FHIR, a death has no code."
    pair = [name for name in study.outcome.followed if study.outcome.time and study.all_variables[name].event_set]
    if 0 < len(mapped := mapping.columns.keys() & pair) < len(pair) and (mapping.warehouses or mapping.events):
        yield f"columns.{min(mapped)}: take all of the outcome from columns, or all of it from events."


def _warehouse_faults(own: DataMapping) -> Iterator[str]:
    if own.warehouses:
        keys = [key for key in Timed.model_fields if key not in ("id", "password_env", "database", "dates", "decimal")]
        yield from _no_effect(
            "data", _given(own, *keys, "stay", "admitted"), "the study's `index` makes the patient table."
        )
    elif not own.events:
        yield from _no_effect(
            "data", _given(own, "observed", "codes", "systems", "vocabulary"), "there are no `events`."
        )
    if not own.omop:
        yield from _no_effect("data", _given(own, "database_schema", "cohort", "source_codes"), "there is no `omop`.")
    if own.observed == "encounters" and not own.fhir:
        yield "`observed: encounters` is for a FHIR export."


def _table_faults(table: Source, base: Path, shares_its_database: bool) -> Iterator[str]:
    kind, where = table.kind(base), table.file or "query"
    unsuited = [key for key, kinds in ONLY_FOR.items() if kind not in kinds]
    yield from _no_effect(where, _given(table, *unsuited), f"this is a {'text file' if kind == 'text' else kind}.")
    if kind == "text" and table.path(base).suffix.lower() != ".zip":
        yield from _no_effect(where, _given(table, "member"), "this is no zip file.")
    if isinstance(table, Timed) and table.times in (None, "elapsed", "clock"):
        yield from _no_effect(where, _given(table, "time_values"), "`times` names no unit for them.")
    if isinstance(table, Events) and table.all_are and table.time and "undated" in table.model_fields_set:
        yield from _no_effect(
            where, ["undated"], "with `all_are` a row with no date is no event. Give a flag as `code`."
        )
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
    yield from _warehouse_faults(own)
    for table in own.tables[bool(own.warehouses) :]:
        yield from _table_faults(table, base, table is own and borrowed)
    if not whole.time:
        keys = [key for key in Timed.model_fields if key not in Source.model_fields]
        yield from _no_effect("data", _given(own, *keys), "the patient table has no `time`.")
    if study.stays != "first":
        yield from _no_effect("data", ["order"] * bool(own.order), "the study does not say `stays: first`.")
    if not any(variable.type == "series" for variable in study.all_variables.values()):
        yield from _no_effect("data", _given(own, "measurements"), "the study has no series.")
