"""OMOP and FHIR: the public samples, and synthetic patients whose truth is known."""

import gzip
import json
import sqlite3
from collections import Counter

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from client.data.findings import Findings
from client.data.load import Request, load_example, read_site
from client.data.mapping import DataMapping
from common.errors import ConsiliumError, DataError
from common.study import Study, load_study
from tests.client.data.sources import STUDY, WRITERS, as_fhir, as_omop, concept, people, write_resources


def read(study, mapping, base):
    """The patients as a table by id, with the findings."""
    study, findings = study if isinstance(study, Study) else Study.model_validate(study), Findings()
    patients = read_site(study, DataMapping.model_validate(mapping), base, Request(), findings)
    findings.raise_problems()
    table = pd.DataFrame(patients.values, patients.ids, [one.name for one in study.features])
    return table.assign(
        outcome=patients.outcome, **{} if patients.response is None else {"time": patients.response[:, 0]}
    ), findings


@pytest.mark.parametrize("source", WRITERS)
def test_every_source_gives_the_truth(tmp_path, source):
    patients = list(people(80))
    table, findings = read(STUDY, WRITERS[source](patients, tmp_path), tmp_path)
    assert table.loc[[str(one["id"]) for one in patients]].to_numpy() == pytest.approx(
        np.array([one["truth"] for one in patients], float)
    )
    assert len(table) == 80 and not findings.doubts


@pytest.fixture(scope="module")
def gibleed(shared_data):
    folder = shared_data / "omop" / "gibleed"
    tables = {
        path.name.split(".")[0]: duckdb.sql(f"from read_csv('{path}', sample_size=-1)").df()
        for path in folder.glob("*.gz")
    }
    return tables, read(load_study("gibleed"), {"omop": str(folder)}, folder)[0]


def test_gibleed_has_its_known_patients_and_events_and_agrees_with_sql(gibleed, shared_data):
    tables, ours = gibleed
    assert (len(ours), ours["outcome"].sum()) == (1844, 355)
    database = duckdb.connect()
    for name, table in tables.items():
        database.register(name, table)
    theirs = (
        database.sql("""
        with started as (select person_id, min(drug_era_start_date)::date as day
            from drug_era where drug_concept_id = 1118084 group by all),
        seen as (select person_id, condition_concept_id as concept, condition_start_date::date - day as days
            from condition_occurrence join started using (person_id))
        select person_id::text as id, observation_period_end_date::date - day as followed,
            (select min(days) from seen where seen.person_id = started.person_id and concept = 192671
                and days between 1 and 365) as bled,
            exists (from seen where seen.person_id = started.person_id and concept = 4027663 and days < 0) as ulcer
        from started join observation_period using (person_id)""")
        .df()
        .set_index("id")
        .loc[ours.index]
    )
    assert ours["time"].tolist() == theirs["bled"].fillna(theirs["followed"].clip(0, 365)).tolist()
    assert (ours["peptic_ulcer"] == 1).tolist() == theirs["ulcer"].tolist()
    assert ours["peptic_ulcer"].isna().tolist() == (~theirs["ulcer"] & (theirs["followed"] < 0)).tolist()
    assert len(load_example(load_study("gibleed"), shared_data / "omop" / "gibleed")) == 1844


def test_gibleed_is_the_same_from_parquet(gibleed, tmp_path):
    for name, table in gibleed[0].items():
        (tmp_path / name).mkdir()
        for part in range(2):
            table[part::2].to_parquet(tmp_path / name / f"part-{part}.parquet", row_group_size=9000)
    pd.testing.assert_frame_equal(read(load_study("gibleed"), {"omop": "."}, tmp_path)[0], gibleed[1])


def test_gibleed_is_the_same_from_postgresql_which_filters_by_bound_parameters(gibleed, postgres, tmp_path):
    engine, statements = sqlalchemy.create_engine(postgres), []
    with engine.begin() as connection:
        for schema in ("cdm", "words", "results"):
            connection.exec_driver_sql(f"create schema {schema}")
        for name in (
            "person",
            "observation_period",
            "condition_occurrence",
            "drug_exposure",
            "visit_occurrence",
            "concept",
            "concept_ancestor",
        ):
            table = gibleed[0][name].dropna(axis=1, how="all")
            table.to_sql(name, connection, schema="words" if name.startswith("concept") else "cdm", index=False)
        eras = gibleed[0]["drug_era"].query("DRUG_CONCEPT_ID == 1118084")
        cohort = {"cohort_definition_id": 7, "subject_id": eras["PERSON_ID"]} | dict.fromkeys(
            ["cohort_start_date", "cohort_end_date"], eras["DRUG_ERA_START_DATE"].dt.date
        )
        pd.DataFrame(cohort).to_sql("cohort", connection, schema="results", index=False)
    mapping = {"omop": postgres, "database_schema": "cdm", "vocabulary": "words"}

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", note)
    try:
        for more in ({}, {"cohort": {"id": 7, "table": "results.cohort"}}):
            pd.testing.assert_frame_equal(read(load_study("gibleed"), mapping | more, tmp_path)[0], gibleed[1])
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", note)
    reading = [one for one in statements if "cdm.drug_exposure" in one or "cdm.condition_occurrence" in one]
    reading = [one for one in reading if "LIMIT" not in one]
    assert reading and all("WHERE" in one and "%(" in one and "1118084" not in one for one in reading)
    with pytest.raises(DataError, match="has no table"):
        read(load_study("gibleed"), {"omop": postgres, "database_schema": "cdm; drop schema cdm"}, tmp_path)


def test_sqlite_with_dates_in_seconds_as_ohdsi_writes_it(gibleed, tmp_path):
    with sqlite3.connect(tmp_path / "cdm.sqlite") as connection:
        for name, table in gibleed[0].items():
            dates = {
                key: (one - pd.Timestamp(0)).dt.total_seconds() for key, one in table.select_dtypes("datetime").items()
            }
            table.assign(**dates).to_sql(name.upper(), connection, index=False)
    connection.close()
    pd.testing.assert_frame_equal(read(load_study("gibleed"), {"omop": "cdm.sqlite"}, tmp_path)[0], gibleed[1])


DIAGNOSES = {
    "failure": {"ICD9": "428", "ICD10": "I50"},
    "diabetes": {"ICD9": "250", "ICD10": "E10..E14"},
    "kidney": {"ICD9": "584..586", "ICD10": "N17..N19"},
}


def lines_of(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def test_mimics_patients_are_the_same_from_omop_and_from_fhir(shared_data):
    """The prediction is put a lifetime ahead, so that all that is known of a patient can be compared."""
    ever, local = {"days": [0, 30_000]}, "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-"
    variables = {"sex": {"type": "category", "levels": ["female", "male"]}, "year": {"type": "number"}}
    variables |= {
        "admissions": {"type": "number", "count": "inpatient"} | ever,
        "dead": {"type": "flag", "any": "death"} | ever,
    }
    variables |= {name: {"type": "flag", "any": name} | ever for name in DIAGNOSES}
    study = {"name": "mimic", "code_sets": DIAGNOSES, "index": {"first": "inpatient"}, "predicted_at": 24 * 30_000}
    study |= {"outcome": {"column": "died_in_stay", "classes": [0, 1]}, "variables": variables}
    omop = {"omop": "omop/mimic_demo", "id": "person_source_value", "source_codes": {"condition": ["ICD9", "ICD10"]}}
    omop |= {"codes": {"inpatient": {"OMOP": [8870, 581385, 8883]}}, "observed": "always"}
    fhir = {
        "fhir": "fhir/mimic_demo",
        "id": "identifier",
        "codes": {"inpatient": {f"{local}services": "*"}},
        "observed": "always",
    }
    fhir |= {"systems": {f"{local}diagnosis-icd9": "ICD9", f"{local}diagnosis-icd10": "ICD10"}}
    one, other = (read(study, mapping, shared_data)[0].sort_index() for mapping in (omop, fhir))
    assert len(one) == 100 and one.index.equals(other.index) and one["sex"].equals(other["sex"])
    assert one[[*DIAGNOSES, "outcome"]].equals(other[[*DIAGNOSES, "outcome"]]) and one["diabetes"].sum() == 35

    # OMOP files five of the admissions as visits to a clinic.
    visits = pd.read_csv(shared_data / "omop/mimic_demo/visit_occurrence.csv.gz")
    visits = visits.query("visit_concept_id == 38004207")["visit_source_value"].str.split("|")
    folder, at_a_clinic = shared_data / "fhir" / "mimic_demo", set(visits.str[1])
    ids = {
        f"Patient/{line['id']}": line["identifier"][0]["value"] for line in lines_of(folder / "MimicPatient.ndjson.gz")
    }
    admissions = lines_of(folder / "MimicEncounter.ndjson.gz")
    lacking = Counter(
        ids[line["subject"]["reference"]] for line in admissions if line["identifier"][0]["value"] in at_a_clinic
    )
    surplus = other["admissions"] - one["admissions"]
    assert other["admissions"].sum() == 275 and lacking.total() == 5 and surplus[surplus != 0].to_dict() == lacking
    assert set(one.index[one["year"] != other["year"]]) <= set(lacking)

    # It has only the deaths in hospital, and FHIR's has later ones too.
    in_hospital = {ids[line["subject"]["reference"]] for line in admissions if '"DIED"' in json.dumps(line)}
    assert set(one.index[one["dead"] == 1]) == in_hospital < set(other.index[other["dead"] == 1])
    assert (len(in_hospital), other["dead"].sum()) == (15, 31)


def test_synthea27s_measurements_are_those_of_pandas(shared_data):
    folder = shared_data / "omop" / "synthea27"
    study = {
        "name": "weights",
        "id": "id",
        "code_sets": {"weight": {"LOINC": "29463-7"}},
        "index": {"each": "outpatient"},
    }
    study |= {
        "time_series": {"windows": {"year": [-8760, 0]}, "summaries": ["max"]},
        "outcome": {"type": "number", "column": "length_of_stay"},
    }
    study |= {"variables": {"weight": {"type": "series", "codes": "weight", "unit": "lb"}}}
    ours = read(study, {"omop": "."}, folder)[0]["weight_max"]
    visits = pd.read_csv(folder / "VISIT_OCCURRENCE.csv.gz", parse_dates=["visit_start_date"]).query(
        "visit_concept_id == 9202"
    )
    visits = visits[["person_id", "visit_start_date"]].drop_duplicates().sort_values(["person_id", "visit_start_date"])
    weights = pd.read_csv(folder / "MEASUREMENT.csv.gz", parse_dates=["measurement_date"]).query(
        "measurement_source_value == '29463-7'"
    )
    theirs = [
        weights["value_as_number"][
            (weights["person_id"] == person) & (day - weights["measurement_date"]).dt.days.between(1, 365)
        ].max()
        / 0.45359237
        for person, day in visits.itertuples(index=False)
    ]
    assert ours.notna().sum() > 300 and ours.tolist() == pytest.approx(theirs, nan_ok=True)


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


OMOP_FAULTS = {
    "has no table drug_exposure, for statin": lambda cdm: (cdm / "drug_exposure.csv").unlink(),
    "has no table death": lambda cdm: (cdm / "death.csv").unlink(),
    "or it is empty": lambda cdm: edit(cdm / "measurement.csv", lambda table: table[:0]),
    "looks like more of death": lambda cdm: (cdm / "death.csv").copy(cdm / "death_b.csv"),
    "has no concept_ancestor": lambda cdm: (cdm / "CONCEPT_ANCESTOR.csv").unlink(),
    "Say when that is": lambda cdm: (cdm / "observation_period.csv").unlink(),
    "has person twice": lambda cdm: (cdm / "person.tsv").touch(),
    "infarct is condition codes in ICD10, and those here are in no system": lambda cdm: edit(
        cdm / "condition_occurrence.csv.gz", lambda table: table.assign(condition_source_concept_id=0)
    ),
    "'concept 5' is not a unit": lambda cdm: edit(
        cdm / "measurement.csv", lambda table: table.assign(unit_concept_id=5)
    ),
    "is a bound": lambda cdm: edit(cdm / "measurement.csv", lambda table: table.assign(operator_concept_id=4171756)),
    "no measurement 'sbp'": lambda cdm: edit(cdm / "measurement.csv", lambda table: table.assign(value_as_number=None)),
    "whole numbers": lambda cdm: edit(cdm / "drug_exposure.csv", lambda table: table.assign(person_id="1.23457E+18")),
    "no person_id of drug_exposure is in": lambda cdm: edit(
        cdm / "drug_exposure.csv", lambda table: table.assign(person_id=-5)
    ),
    "is there twice": lambda cdm: edit(cdm / "person.csv", lambda table: pd.concat([table, table[:1]])),
    "nobody has the study's index": lambda cdm: edit(
        cdm / "visit_occurrence.csv", lambda table: table.assign(visit_concept_id=1)
    ),
    "Cannot read": lambda cdm: (path := cdm / "condition_occurrence.csv.gz").write_bytes(path.read_bytes()[:-90]),
}


@pytest.mark.parametrize("message", OMOP_FAULTS)
def test_what_omop_lacks_is_never_read_as_no(tmp_path, message):
    mapping = as_omop(list(people(30)), tmp_path)
    OMOP_FAULTS[message](tmp_path / "cdm")
    with pytest.raises(DataError, match=message):
        read(STUDY, mapping, tmp_path)


def test_a_diagnosis_that_is_coded_at_discharge_is_no_predictor_on_the_first_day(tmp_path):
    patient = next(one for one in people(9) if not one["truth"][2])
    mapping, day = as_omop([patient], tmp_path), patient["admitted"].date()
    edit(
        tmp_path / "cdm" / "visit_occurrence.csv",
        lambda table: table.assign(
            visit_occurrence_id=[1, 2, 3], visit_end_date=[day.replace(2020), day.replace(2022), None]
        ),
    )
    for visit, expected in ((2, 0), (1, 1)):
        changes = {"condition_source_concept_id": 101, "condition_start_date": day, "visit_occurrence_id": visit}
        edit(tmp_path / "cdm" / "condition_occurrence.csv.gz", lambda table, changes=changes: table.assign(**changes))
        assert read(STUDY, mapping, tmp_path)[0]["infarct"].item() == expected


def test_periods_that_follow_each_other_are_one(tmp_path):
    mapping = as_omop(list(people(40)), tmp_path)
    whole, middle = read(STUDY, mapping, tmp_path)[0], pd.Timestamp("2020-12-01")

    def halved(table, gap):
        later = table.assign(observation_period_start_date=str((middle + pd.Timedelta(days=gap)).date()))
        return pd.concat([later, table.assign(observation_period_end_date=str(middle.date()))])

    periods = pd.read_csv(path := tmp_path / "cdm" / "observation_period.csv")
    for gap in (1, 2):
        halved(periods, gap).to_csv(path, index=False)
        assert read(STUDY, mapping, tmp_path)[0].equals(whole) == (gap == 1)


def test_a_column_from_after_the_prediction_is_no_predictor(tmp_path):
    study = STUDY | {"variables": {"stay": {"type": "number", "column": "length_of_stay"}}}
    with pytest.raises(DataError, match="known only after the prediction"):
        read(study, as_omop(list(people(3)), tmp_path), tmp_path)


@pytest.mark.parametrize(
    "place", [{"omop": "postgresql://127.0.0.1/cdm"}, {"fhir": ".."}, {"omop": ".", "vocabulary": "/etc"}]
)
def test_a_studys_example_names_no_place_outside_the_folder(tmp_path, place):
    with pytest.raises(ConsiliumError, match="may name only files inside"):
        load_example(Study.model_validate(STUDY | {"example": place}), tmp_path)


INFARCT = {"subject": {"reference": "Patient/1"}, "code": concept("http://hl7.org/fhir/sid/icd-10-cm", "I219")}
OLD, NEW = ({"meta": {"lastUpdated": f"202{year}-01-01T00:00:00Z"}, "id": "c"} for year in (2, 3))


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ([{"onsetDateTime": "2020-12"}], 1),
        ([{"onsetDateTime": "2020"}], np.nan),
        ([{}], np.nan),
        ([{"recordedDate": "2020-12-30"}], 1),
        ([{"onsetDateTime": "2020-12-30", "recordedDate": "2022-06-01"}], 0),
        ([{"onsetDateTime": "2020-12-30", "verificationStatus": concept("", "entered-in-error")}], 0),
        ([{"onsetDateTime": "2020-12-30", "subject": {"reference": "https://x.example/Patient/1/_history/2"}}], 1),
        ([{"onsetDateTime": "2020-12-30", "subject": {"reference": "Patient/merged"}}], 1),
        ([NEW | {"verificationStatus": concept("", "refuted")}, OLD | {"onsetDateTime": "2020-12-30"}], 0),
        ([NEW | {"code": concept("http://hl7.org/fhir/sid/icd-10", "I20")}, OLD | {"onsetDateTime": "2020-12-30"}], 0),
        ([{"onsetString": "as a child", "abatementDateTime": "1990-01-01", "recordedDate": "2020-12-30"}], 0),
        ([OLD | {"verificationStatus": concept("", "refuted")}, NEW | {"onsetDateTime": "2020-12-30"}], 1),
    ],
)
def test_a_fhir_condition_counts_if_it_is_true_and_was_known_in_time(tmp_path, conditions, expected):
    patient = next(people(1)) | {"conditions": [("Z00.0", pd.Timestamp("2020-01-01"))]}
    mapping, merged = (
        as_fhir([patient], tmp_path),
        {"id": "merged", "link": [{"type": "replaced-by", "other": {"reference": "Patient/1"}}]},
    )
    write_resources(
        tmp_path / "bulk" / "more", [("Patient", merged), *(("Condition", INFARCT | one) for one in conditions)]
    )
    assert read(STUDY, mapping, tmp_path)[0]["infarct"].tolist() == pytest.approx([expected], nan_ok=True)


def pressure(**quantity):
    time = (next(people(1))["admitted"] + pd.Timedelta(hours=1)).isoformat() + "+02:00"
    return "Observation", INFARCT | {
        "code": concept("http://loinc.org", "8480-6"),
        "effectiveDateTime": time,
        "valueQuantity": quantity,
    }


def test_fhirs_comparators_and_units_follow_the_rules_of_any_table(tmp_path):
    mapping = as_fhir(list(people(1)), tmp_path)
    write_resources(tmp_path / "bulk" / "more", [pressure(value=8, comparator="<", unit="kPa")])
    with pytest.raises(DataError, match="is a bound"):
        read(STUDY, mapping, tmp_path)
    assert read(STUDY, mapping | {"censored": "half"}, tmp_path)[0]["sbp_first"].item() == pytest.approx(30.0, abs=0.01)
    write_resources(tmp_path / "bulk" / "more", [pressure(value=80, unit="cm[H2O]")])
    with pytest.raises(DataError, match="is not a unit that can be turned into mmHg"):
        read(STUDY, mapping, tmp_path)


FHIR_FAULTS = {
    "statin is drug codes in ATC, RxNorm, and those here are in no system": lambda bulk: (
        bulk / "Medication.ndjson.gz"
    ).unlink(),
    "infarct is condition codes in ICD10, and there are none here": lambda bulk: (
        bulk / "Condition.ndjson.gz"
    ).unlink(),
    "has no Patient": lambda bulk: (bulk / "Patient.ndjson.gz").unlink(),
    r"x\.ndjson, line 2: this is no FHIR": lambda bulk: (bulk / "x.ndjson").write_text(
        '{"resourceType": "Basic"}\n{"resou'
    ),
    "holds bundles": lambda bulk: (bulk / "x.ndjson").write_text('{"resourceType": "Bundle"}'),
    "no FHIR date": lambda bulk: write_resources(bulk / "more", [("Condition", INFARCT | {"onsetDateTime": "3/4/20"})]),
}


@pytest.mark.parametrize("message", FHIR_FAULTS)
def test_what_fhir_lacks_is_never_read_as_no(tmp_path, message):
    mapping = as_fhir(list(people(5)), tmp_path)
    FHIR_FAULTS[message](tmp_path / "bulk")
    with pytest.raises(DataError, match=message):
        read(STUDY, mapping, tmp_path)


def test_fhir_must_be_told_how_long_patients_are_followed_and_what_lies_under_a_code(tmp_path):
    mapping = as_fhir(list(people(20)), tmp_path)
    with pytest.raises(DataError, match="Say when that is"):
        read(STUDY, mapping | {"observed": None}, tmp_path)
    narrow, mapping = read(STUDY, mapping, tmp_path)[0], mapping | {"codes": {}}
    wide = STUDY | {"code_sets": STUDY["code_sets"] | {"statin": {"RxNorm": 83367, "descendants": True}}}
    with pytest.raises(DataError, match="takes in all that lies under its RxNorm codes"):
        read(wide, mapping, tmp_path)
    (tmp_path / "concept.csv").write_text(
        "concept_id,vocabulary_id,concept_code,domain_id\n1,RxNorm,83367,Drug\n2,RxNorm,617310,Drug"
    )
    (tmp_path / "concept_ancestor.csv").write_text("ancestor_concept_id,descendant_concept_id\n1,2")
    assert read(wide, mapping | {"vocabulary": "."}, tmp_path)[0].equals(narrow)
