"""A study's example mapping. It comes from another party, so it never chooses what a hospital reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pydantic

from client.data.mapping import DataMapping, parquet_parts
from common.errors import ConsiliumError
from common.study import Study
from common.yamlfile import close_name, explain

PLACES = (
    "file",
    "member",
    "database",
    "query",
    "password_env",
    "dictionary",
    "vocabulary",
    "omop",
    "fhir",
    "database_schema",
    "cohort",
)
TABLES = ("joins", "measurements", "events")


def with_example(study: Study, mapping: DataMapping) -> DataMapping:
    """A site's mapping over the spellings of the example that it is `like`. Tables are paired by position."""
    if mapping.like is None:
        return mapping
    shared, sites = _parts(study)
    known = {"example": shared, **sites}
    if mapping.like not in known:
        raise ConsiliumError(f"`like` must be one of {', '.join(known)}.{close_name(mapping.like, known)}")
    example, own = known[mapping.like], mapping.model_dump(exclude_unset=True, exclude={"like"})
    merged = _over(_spellings(example), own)
    for key in TABLES:
        theirs = [_spellings(table) for table in _tables(example, key)]
        if len(own.get(key, ())) < len(theirs):
            raise ConsiliumError(
                f"The study's example has {len(theirs)} of `{key}`. List your own files under that key."
            )
        merged[key] = [(theirs[at] if at < len(theirs) else {}) | table for at, table in enumerate(own.get(key, ()))]
    return _validated(study, merged)


def example_mappings(study: Study, data: Path) -> tuple[Path, dict[str | None, DataMapping]]:
    """The folder to read from, and the mapping of each hospital in it, or of the pooled data under None."""
    shared, sites = _parts(study)
    if not data.is_dir() or (not sites and not {"file", "omop", "fhir"} & shared.keys() and parquet_parts(data)):
        own = [site for site in sites.values() if site.get("file") == data.name]
        layout = own[0] if len(own) == 1 else shared
        if data.exists() and any(layout.get(key) for key in (*TABLES, "omop", "fhir", "dictionary")):
            raise ConsiliumError(
                f"The data of the study {study.name} is several tables. Give their folder, not {data}."
            )
        data = data if data.name else data.resolve()
        return data.parent, {
            None: _validated(study, _spellings(layout) | {"file": data.name, "member": layout.get("member")})
        }
    if not sites and not {"file", "omop", "fhir"} & shared.keys():
        raise ConsiliumError(f"{data} is a folder, but the study {study.name} has no `example` of one. Give the file.")

    layouts: Iterable[tuple[str | None, dict[str, Any]]] = sites.items() if sites else [(None, shared)]
    mappings = {site: _validated(study, layout) for site, layout in layouts}
    for place in (place for mapping in mappings.values() for place in _places(mapping)):
        file = Path(place)
        is_no_folder = (
            place in (name for one in mappings.values() for name in one.warehouses) and not (data / file).is_dir()
        )
        if (
            file.anchor
            or ".." in file.parts
            or place.startswith("~")
            or "\0" in place
            or "://" in place
            or is_no_folder
        ):
            raise ConsiliumError(f"The example of the study {study.name} may name only files inside {data}.")
    return data, mappings


def frame_mappings(study: Study) -> tuple[Path, dict[str | None, DataMapping]]:
    """As `example_mappings`, for a DataFrame."""
    shared = _parts(study)[0]
    if any(shared.get(key) for key in (*TABLES, "omop", "fhir")):
        raise ConsiliumError(f"The data of the study {study.name} is several tables. Give their folder.")
    return Path(), {None: _validated(study, _spellings(shared) | {"file": "the DataFrame"})}


def _places(mapping: DataMapping) -> Iterator[str]:
    for table in mapping.tables:
        yield from table.warehouses or [table.file or ".."]
        yield from filter(None, [table.dictionary])
    yield from filter(None, [mapping.vocabulary])


def _parts(study: Study) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """What all hospitals of the example share, and each one's whole mapping."""
    shared: dict[str, Any] = dict(study.example)
    sites = shared.pop("sites", {})
    if not isinstance(sites, dict):
        raise ConsiliumError(f"In the study {study.name}, example.sites must give a mapping for each hospital's name.")
    return shared, {name: _over(shared, _table(site)) for name, site in sites.items()}


def _over(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """A key replaces the same key whole, except that `columns` are replaced one by one."""
    both = [part["columns"] for part in (under, over) if isinstance(part.get("columns"), dict)]
    return under | over | ({"columns": both[0] | both[1]} if len(both) == 2 else {})


def _table(table: Any) -> dict[str, Any]:
    return table if isinstance(table, dict) else {"file": table}


def _tables(layout: dict[str, Any], key: str) -> list[dict[str, Any]]:
    tables = layout.get(key, [])
    return [_table(table) for table in (tables if isinstance(tables, list) else [tables])]


def _spellings(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in (*PLACES, *TABLES)}


def _validated(study: Study, layout: dict[str, Any]) -> DataMapping:
    try:
        return DataMapping.model_validate(layout)
    except pydantic.ValidationError as error:
        raise ConsiliumError(explain(error, f"The example of the study {study.name}", DataMapping)) from None
