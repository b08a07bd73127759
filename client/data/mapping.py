"""The `data:` section of a site file: where the study's variables are at this hospital, and how they are spelt."""

import re
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from common.study.code_sets import CodeSet, Domain
from common.study.variables import Censored
from common.yamlfile import YamlSection

TimeUnit = Literal["seconds", "minutes", "hours", "days", "years"]
Kind = Literal["text", "workbook", "Parquet", "database", "statistics file", "warehouse"]

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
STATISTICS = (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt")
ONLY_FOR: dict[str, tuple[Kind, ...]] = {
    "sheet": ("workbook",),
    "header": ("text", "workbook"),
    "footer_rows": ("text", "workbook"),
    "separator": ("text",),
    "encoding": ("text",),
    "member": ("text",),
    "dictionary": ("text", "workbook", "statistics file"),
}


def parquet_parts(folder: Path) -> list[Path]:
    """Writers hide their marks and drafts behind `_` and `.`."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in PARQUET) if folder.is_dir() else ()
    return sorted(
        path for path in found if path.is_file() and not any(name[0] in "_." for name in path.relative_to(folder).parts)
    )


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _always(value: Any) -> Any:
    return {} if value == "always" else value


def _ratio(value: Any) -> Any:
    try:
        top, slash, bottom = value.partition("/") if isinstance(value, str) else ("", "", "")
        return float(Fraction(float(top)) / Fraction(float(bottom))) if slash else value
    except ValueError, ArithmeticError:
        raise ValueError(f"write a number or a fraction such as 5/9, not {value!r}.") from None


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError('write one character, such as ";", or `tab`.')
    return character


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, UnicodeError:
        raise ValueError(f"{name!r} is no encoding. Common ones are utf-8, windows-1252, gb18030 and utf-16.") from None
    return name


def pattern_fault(pattern: str) -> str | None:
    """strptime fills in what a pattern leaves out, without a word."""
    given = set(re.findall(r"%(.)", pattern))
    has_day = "j" in given or ("d" in given and given & set("mbB"))
    if given and not (given & set("Yy") and has_day):
        return "it needs a year (%Y), a month (%m) and a day (%d). %M is the minute."
    return "%I needs %p to tell morning from afternoon. %H counts to 24." if given & set("Ip") == {"I"} else None


def _dates(text: str) -> str:
    if text not in ("day_first", "month_first", "excel") and "%" not in text:
        raise ValueError("write day_first, month_first, excel, or a pattern such as '%d%m%Y %H%M'.")
    return text


NO_VALUE = ("NA", "NULL", "NaN", "\\N", "#N/A")
"""What R, databases and spreadsheets write for a missing value."""

Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Ratio = Annotated[float, BeforeValidator(_ratio)]


class ColumnMapping(YamlSection):
    """One variable at this hospital. A name, or a list of names, is short for `name`."""

    name: Texts = ()
    absent: bool = False
    missing: Texts | None = None
    values: dict[str, str] = Field(default_factory=dict)
    censored: Censored | None = None
    unit: str | None = None
    factor: Ratio = 1.0
    offset: Ratio = 0.0
    since_admission: TimeUnit | None = None
    before_admission: TimeUnit | None = None
    part: int | None = Field(None, ge=1)
    row: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str | list | tuple) else data

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.factor == 0:
            raise ValueError("`factor` cannot be 0.")
        if self.since_admission and self.before_admission:
            raise ValueError("give `since_admission` or `before_admission`, not both.")
        return self


class Source(YamlSection):
    """Where one table is, and how it is written. A path alone is short for `file`."""

    file: str | None = None
    database: str | None = Field(None, repr=False)
    query: str | None = None
    password_env: str | None = None
    member: str | None = None
    sheet: str | None = None
    header: tuple[str, ...] | None = None
    footer_rows: int = Field(0, ge=0)
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Annotated[str, AfterValidator(_dates)] | None = None
    id: str | None = None
    id_on_first_row: bool = False
    dictionary: str | None = None
    row_label: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, data: Any) -> Any:
        return {"file": str(data)} if isinstance(data, str | PurePath) else data

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if len([place for place in (self.file, self.query, *self.warehouses) if place]) != 1:
            raise ValueError(
                "give either `file`, or `database` and `query`. For the patients, `omop` or `fhir` will do."
            )
        return self

    @property
    def warehouses(self) -> tuple[str, ...]:
        return ()

    def path(self, base: Path) -> Path:
        return base / Path(self.file or "".join(self.warehouses)).expanduser()

    def kind(self, base: Path) -> Kind:
        path = self.path(base)
        if self.file is None:
            return "warehouse" if self.warehouses else "database"
        if path.suffix.lower() in STATISTICS:
            return "statistics file"
        if path.suffix.lower() in PARQUET or parquet_parts(path):
            return "Parquet"
        return "workbook" if path.suffix.lower() in WORKBOOKS else "text"


class Timed(Source):
    """A table that may hold measurements: long if it has `name` and `value`, otherwise a column for each."""

    time: Texts = ()
    times: Literal["elapsed", "clock"] | TimeUnit | None = None
    time_values: dict[str, float] = Field(default_factory=dict)
    undated: Literal["drop", "admission", "error"] = "drop"
    name: str | None = None
    value: str | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.name) != bool(self.value) or (self.unit and not self.name):
            raise ValueError("a table in long form needs both `name` and `value`.")
        return self


class Join(Source):
    """A table with more about the same patients."""

    per: Literal["stay", "person"] = "stay"
    unmatched: Literal["error", "keep", "exclude"] = "error"


class Measurements(Timed):
    """A table of values over time."""

    per: Literal["stay", "person"] = "stay"


class Events(Source):
    """A table of diagnoses, drugs or other events: a row for each, with its code and time."""

    code: Texts = ()
    system: Texts = ()
    system_column: str | None = None
    all_are: str | None = None
    """A code set, for a table with no codes."""
    time: Texts = ()
    times: TimeUnit | None = None
    recorded: Texts = ()
    undated: Literal["unknown", "before", "drop"] = "unknown"
    per: Literal["stay", "person"] = "person"

    @model_validator(mode="after")
    def _says_what_and_when(self) -> Self:
        if bool(self.code) == bool(self.all_are):
            raise ValueError("name the column of codes as `code`, or the set that every row is in as `all_are`.")
        if bool(self.code) != (bool(self.system) != bool(self.system_column)):
            raise ValueError("`code` needs either `system`, such as ICD10 or local, or `system_column`.")
        if not self.time and self.undated != "before":
            raise ValueError(
                "name the column of dates as `time`. If all was known before admission: `undated: before`."
            )
        return self


class Observed(YamlSection):
    """Between when a patient's events would be in the records. Each end is a column, a date, or open."""

    start: str | None = None
    end: str | None = None


class CohortChoice(YamlSection):
    """In an OMOP cohort table. A number is short for `id`."""

    id: int
    table: str = "cohort"

    @model_validator(mode="before")
    @classmethod
    def _from_an_id(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"id": data}


class DataMapping(Timed):
    """The patient table, and the tables joined to it. docs/site-data.md describes each key."""

    like: str | None = None
    stay: str | None = None
    admitted: Texts = ()
    order: Texts | None = None
    missing: Texts = ()
    censored: Censored | None = None
    columns: dict[str, ColumnMapping] = Field(default_factory=dict)
    joins: tuple[Join, ...] = ()
    measurements: tuple[Measurements, ...] = ()
    events: tuple[Events, ...] = ()
    observed: Annotated[Observed | Literal["encounters"] | None, BeforeValidator(_always)] = None
    codes: dict[str, CodeSet] = Field(default_factory=dict)
    systems: dict[str, str] = Field(default_factory=dict)
    vocabulary: str | None = None
    omop: str | None = Field(None, repr=False)
    database_schema: str | None = None
    cohort: CohortChoice | None = None
    source_codes: dict[Domain, Texts] = Field(default_factory=dict)
    fhir: str | None = None

    @property
    def warehouses(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.omop, self.fhir)))

    @property
    def missing_codes(self) -> tuple[str, ...]:
        return (*self.missing, *NO_VALUE)

    @property
    def tables(self) -> tuple[Source, ...]:
        """Every table that is read, the patient table first."""
        return (self, *self.joins, *self.measurements, *self.events)

    def reading(self, file: Path) -> Self:
        """With this file as the patient table, and without the keys that only another kind of file has."""
        if self.warehouses:
            return self.model_copy(update={"omop" if self.omop else "fhir": str(file), "database_schema": None})
        other = self.model_copy(update={"file": str(file), "query": None})
        unsuited = [key for key, kinds in ONLY_FOR.items() if other.kind(Path()) not in kinds]
        unsuited += [] if file.suffix.lower() == ".zip" else ["member"]
        unsuited += [] if any(table.query for table in other.tables) else ["database", "password_env"]
        return other.model_copy(update={key: Source.model_fields[key].default for key in unsuited})
