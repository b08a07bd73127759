"""How long synthetic OMOP and FHIR take to become features, beside a hand-written DuckDB query for the same ones.

    python -m benchmarks.warehouses [--rows N] [--resources N]

Each measurement runs in a fresh process, with its imports done before the clock starts.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

import client.data.events.variables
import client.data.warehouses.cohort
import client.data.warehouses.fhir
import client.data.warehouses.omop  # noqa: F401
from benchmarks.reading import apart, best_runs
from client.data.load import load_patients
from client.data.mapping import DataMapping
from common.study import Study
from common.values import FloatArray

_CONCEPTS, _CONDITIONS, _DRUGS, _LABS, _UNDER = 2000, 10, 5, 3, 10
"""Of each domain; the sets of each; and the concepts in one set."""
_FIRST = {"condition": 1_000_000, "drug": 2_000_000, "measurement": 3_000_000}
_SYSTEMS = {"condition": "SNOMED", "drug": "RxNorm", "measurement": "LOINC"}
_URLS = {"condition": "snomed.info/sct", "drug": "www.nlm.nih.gov/research/umls/rxnorm", "measurement": "loinc.org"}
_SETS = {
    f"{domain}{number}": (domain, _FIRST[domain] + number * _UNDER)
    for domain, count in (("condition", _CONDITIONS + 1), ("drug", _DRUGS), ("measurement", _LABS))
    for number in range(count)
}
_OUTCOME = f"condition{_CONDITIONS}"
duckdb.execute("set enable_progress_bar = false")


def _study(*, descendants: bool) -> Study:
    sets = {
        name: {
            _SYSTEMS[domain]: list(range(top, top + (1 if descendants else _UNDER))),
            "domain": domain,
            "descendants": descendants,
        }
        for name, (domain, top) in _SETS.items()
    }
    kinds = {"condition": ("flag", "any"), "drug": ("number", "count"), "measurement": ("series", "codes")}
    variables: dict[str, dict[str, Any]] = {"age": {"type": "number"}, "male": {"type": "flag"}}
    for name, (domain, _) in _SETS.items():
        variables[name] = {"type": kinds[domain][0], kinds[domain][1]: name}
        variables[name] |= {"unit": "mg/dL"} if domain == "measurement" else {"days": [-365, -1]}
    auxiliary = {_OUTCOME: variables.pop(_OUTCOME) | {"days": [1, 365]}}
    series = {"windows": {"year": [-8760, -1]}, "summaries": ["max"]}
    content = {"name": "bench", "code_sets": sets, "index": {"first": "inpatient"}, "time_series": series}
    content |= {"outcome": {"classes": ["no", "yes"], "when": {"yes": _OUTCOME}}}
    return Study.model_validate(content | {"variables": variables, "auxiliary": auxiliary})


def _events(domain: str, stem: str, rows: int, people: int, more: str) -> str:
    concept = f"({_FIRST[domain]} + hash(i, 2) % {_CONCEPTS})::int"
    return f"""
        select i as {domain}_id, (1 + hash(i, '{domain}') % {people})::bigint as person_id,
            {concept} as {domain}_concept_id,
            date '2018-01-01' + (hash(i, 3) % 1800)::int as {stem}_date,
            {stem}_date + to_seconds(1 + hash(i, 4) % 86000) as {stem}_datetime, 32817 as {domain}_type_concept_id,
            (hash(i, 5) % 500)::int as provider_id, {concept}::text as {domain}_source_value,
            {concept} as {domain}_source_concept_id, {more}
        from range({rows}) as numbers(i)"""


def write_omop(folder: Path, rows: int, suffix: str) -> None:
    """Fifty events a person: half conditions, three tenths drugs, and the rest measurements."""
    people, first = rows // 50, ", ".join(f"('{name}', {top}, '{_SYSTEMS[name]}')" for name, top in _FIRST.items())
    each, words = (
        f"from range(1, {people + 1}) as people(i)",
        f"from (values {first}) as d(name, top, system), range({_CONCEPTS}) as c(i)",
    )
    tables = {
        "person": f"""select i as person_id, [8507, 8532][i % 2 + 1] as gender_concept_id,
            1930 + i % 60 as year_of_birth {each}""",
        "observation_period": f"""select i as person_id, date '2018-01-01' as observation_period_start_date,
            date '2023-01-01' as observation_period_end_date {each}""",
        "visit_occurrence": f"""select i * 2 + n as visit_occurrence_id, i as person_id, 9201 as visit_concept_id,
            date '2019-06-01' + (hash(i, n) % 700)::int as visit_start_date, visit_start_date + 3 as visit_end_date
            {each}, range(2) as visits(n)""",
        "concept": f"""select top + i as concept_id, system as vocabulary_id, (top + i)::text as concept_code,
            name as domain_id {words} union all select 8840, 'UCUM', 'mg/dL', 'Unit'""",
        "concept_ancestor": f"""select top + i - i % {_UNDER} as ancestor_concept_id,
            top + i as descendant_concept_id {words}""",
        "condition_occurrence": _events(
            "condition", "condition_start", rows // 2, people, "null::bigint as visit_occurrence_id"
        ),
        "drug_exposure": _events("drug", "drug_exposure_start", rows * 3 // 10, people, "30 as days_supply"),
        "measurement": _events(
            "measurement",
            "measurement",
            rows // 5,
            people,
            "hash(i, 6) % 900 / 10 as value_as_number, 8840 as unit_concept_id",
        ),
    }
    for name, query in tables.items():
        duckdb.sql(f"copy ({query}) to '{folder / name}.{suffix}'")


def by_query(folder: Path, suffix: str) -> FloatArray:
    """As someone who knows the data would write it: with the concepts' ids, and no checks."""

    def table(name: str) -> str:
        return f"'{folder / name}.{suffix}'"

    def summary(domain: str, source: str, stem: str, aggregate: str) -> str:
        own = {name: top for name, (kind, top) in _SETS.items() if kind == domain}
        days = {name: "1 and 365" if name == _OUTCOME else "-365 and -1" for name in own}
        when = f"{stem}_datetime + interval 1 hour <= day and " * (domain == "measurement")
        parts = (
            f"{aggregate} filter ({when}ancestor_concept_id = {top} and {stem}_date - day between {days[name]}) {name}"
            for name, top in own.items()
        )
        return f"""left join (select person_id, {", ".join(parts)} from {table(source)}
            join {table("concept_ancestor")} on descendant_concept_id = {domain}_concept_id
            join cohort using (person_id)
            where ancestor_concept_id in {tuple(own.values())} group by person_id) using (person_id)"""

    names = {"condition": "(coalesce({}, 0) > 0)::int", "drug": "coalesce({}, 0)", "measurement": "coalesce({}, 'nan')"}
    columns = [names[domain].format(name) for name, (domain, _) in _SETS.items() if name != _OUTCOME]
    found = duckdb.execute(f"""
        with cohort as (select person_id, min(visit_start_date) as day from {table("visit_occurrence")}
            where visit_concept_id = 9201 group by person_id)
        select year(day) - year_of_birth, (gender_concept_id = 8507)::int, {", ".join(columns)},
            {names["condition"].format(_OUTCOME)}
        from cohort join {table("person")} using (person_id) join {table("observation_period")} using (person_id)
        {summary("condition", "condition_occurrence", "condition_start", "count(*)")}
        {summary("drug", "drug_exposure", "drug_exposure_start", "count(*)")}
        {summary("measurement", "measurement", "measurement", "max(value_as_number)")}
        where day - 365 >= observation_period_start_date and day + 365 <= observation_period_end_date
        order by person_id""").fetchnumpy()
    return np.column_stack(list(found.values()))


def from_omop(folder: Path) -> FloatArray:
    patients = load_patients(_study(descendants=True), DataMapping(omop="."), folder)
    return np.column_stack([patients.values, patients.outcome])


def _require_agreement(folder: Path, suffix: str) -> None:
    np.testing.assert_allclose(from_omop(folder), by_query(folder, suffix))


def _resources(count: int) -> Iterator[dict[str, Any]]:
    random, people = np.random.default_rng(0), count // 50
    kind = {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": "IMP"}
    for number in range(people):
        yield {"resourceType": "Patient", "id": str(number), "gender": "male", "birthDate": "1950-01-01"}
        yield {
            "resourceType": "Encounter",
            "subject": {"reference": f"Patient/{number}"},
            "class": kind,
            "period": {"start": "2020-06-01"},
        }
    for number, (person, code, day) in enumerate(random.integers([people, _CONCEPTS, 1800], size=(count, 3)).tolist()):
        domain, resource, key, time = [
            ("condition", "Condition", "code", "onsetDateTime"),
            ("drug", "MedicationRequest", "medicationCodeableConcept", "authoredOn"),
            ("measurement", "Observation", "code", "effectiveDateTime"),
        ][number * 3 // count]
        coding = {
            "system": f"http://{_URLS[domain]}",
            "code": str(_FIRST[domain] + code),
            "display": "A synthetic concept",
        }
        content = {"resourceType": resource, "id": f"{number:036}", "subject": {"reference": f"Patient/{person}"}}
        content |= {key: {"coding": [coding]}, time: f"{date(2018, 1, 1) + timedelta(day)}T10:30:00+01:00"}
        yield content | ({"valueQuantity": {"value": day / 10, "unit": "mg/dL"}} if domain == "measurement" else {})


def from_fhir(folder: Path) -> None:
    load_patients(_study(descendants=False), DataMapping.model_validate({"fhir": ".", "observed": "always"}), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of OMOP's events")
    parser.add_argument("--resources", type=int, default=1_000_000, help="of FHIR's")
    options = parser.parse_args()
    for suffix in ("csv", "parquet"):
        for rows in (options.rows // 10, options.rows):
            with tempfile.TemporaryDirectory() as name:
                apart(
                    write_omop, folder := Path(name), rows, suffix
                )  # A child starts with its parent's peak of memory.
                ours, theirs = best_runs((from_omop, folder), (by_query, folder, suffix))
                apart(_require_agreement, folder, suffix)
                ratio = ours.seconds / theirs.seconds
                print(f"OMOP, {rows:,} rows of {suffix}: {ours}; DuckDB {theirs}; {ratio:.2f} times as long")
    for count in (options.resources // 10, options.resources) if options.resources else ():
        with tempfile.TemporaryDirectory() as name, (path := Path(name, "all.ndjson")).open("w") as file:
            file.writelines(f"{json.dumps(one)}\n" for one in _resources(count))
            file.flush()
            (ours,) = best_runs((from_fhir, path.parent))
            print(f"FHIR, {count:,} resources in {path.stat().st_size / 1e6:,.0f} MB: {ours}")


if __name__ == "__main__":
    main()
