"""The same synthetic patients as a clean table, and as five hospitals would keep them."""

import gzip
import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyreadstat

STUDY = {
    "name": "sources",
    "synthetic": True,
    "id": "id",
    "code_sets": {
        "infarct": {"ICD10": ["I21..I22"]},
        "statin": {"ATC": "C10AA", "RxNorm": 617310},
        "systolic": {"LOINC": "8480-6"},
    },
    "index": {"first": "inpatient"},
    "predicted_at": 24,
    "time_series": {"windows": {"day1": [0, 24]}, "summaries": ["first"]},
    "outcome": {"classes": ["alive", "dead"], "when": {"dead": "died"}},
    "auxiliary": {"died": {"type": "flag", "any": "death", "days": [0, 30]}},
    "variables": {
        "age": {"type": "number", "unit": "years"},
        "sex": {"type": "category", "levels": ["female", "male"]},
        "infarct": {"type": "flag", "any": "infarct", "days": [-365, 0]},
        "statins": {"type": "number", "count": "statin", "days": [-365, -1]},
        "sbp": {"type": "series", "codes": "systolic", "unit": "mmHg"},
    },
}
DAY = timedelta(days=1)


def people(count, first_id=1):
    """Each has a `truth`, and records that try to pass for it: too old, too late, or of a neighbouring code."""
    random = np.random.default_rng(first_id)
    for id_ in range(first_id, first_id + count):
        admitted = datetime(2021, 1, 1) + timedelta(
            days=int(random.integers(365)), minutes=int(random.integers(1, 1440))
        )
        age, infarct, statins, sbp = (
            int(random.integers(30, 90)),
            random.random() < 0.3,
            int(random.integers(3)),
            int(random.normal(130, 20)),
        )
        died, sex = random.logistic() + age / 20 + infarct - sbp / 30 > 0, str(random.choice(["female", "male"]))
        day = admitted.replace(hour=0, minute=0)
        yield {
            "id": id_,
            "sex": sex,
            "admitted": admitted,
            "born": day - DAY * int(age * 365.25 + random.integers(3, 360)),
            "death": day + DAY * int(random.choice([3, 30])) if died else day + DAY * 31 if id_ % 3 else None,
            "conditions": [("I21.4", day - DAY * 366), ("I22.0", day + DAY * 2), ("I20.0", day - DAY)]
            + [("I21.0", day - DAY * 365)] * infarct,
            "statins": [day - DAY * (1 + 90 * turn) for turn in range(statins)] + [day + DAY],
            "pressures": [
                (admitted + timedelta(hours=hours), value) for hours, value in ((-2, 60), (3, sbp), (5, 250))
            ],
            "truth": [age, sex == "male", infarct, statins, sbp, died],
        }


def _rows(patients, key):
    return [(one["id"], *(row if isinstance(row, tuple) else [row])) for one in patients for row in one[key]]


def _write(folder, name, rows, columns, **options):
    pd.DataFrame(rows, columns=columns.split()).to_csv(folder / name, index=False, **options)


def as_clean_table(patients, folder):
    rows = [(one["id"], one["truth"][0], one["sex"], *map(int, one["truth"][2:]), 3) for one in patients]
    _write(folder, "clean.csv", rows, "id age sex infarct statins sbp died hours")
    return {"file": "clean.csv", "time": "hours", "times": "hours"}


def as_csv(patients, folder):
    _write(
        folder,
        "p.csv",
        [[one[key] for key in ("id", "sex", "admitted", "born", "death")] for one in patients],
        "id sex admitted born death",
    )
    _write(
        folder,
        "dx.csv",
        [(id_, code.replace(".", "").lower(), day) for id_, code, day in _rows(patients, "conditions")],
        "id icd date",
    )
    _write(folder, "rx.csv", [(*row, "C10AA05") for row in _rows(patients, "statins") * 2], "id date atc")
    _write(
        folder,
        "vitals.csv",
        [(id_, time, "BP", f"{value}/55") for id_, time, value in _rows(patients, "pressures")],
        "id time name value",
    )
    return {
        "file": "p.csv",
        "admitted": "admitted",
        "observed": "always",
        "events": [
            {"file": "dx.csv", "code": "icd", "system": "ICD-10-CM", "time": "date"},
            {"file": "rx.csv", "code": "atc", "system": "ATC", "time": "date"},
            {"file": "p.csv", "all_are": "death", "time": "death"},
        ],
        "measurements": [{"file": "vitals.csv", "time": "time", "name": "name", "value": "value"}],
        "columns": {"age": {"name": "born", "before_admission": "years"}, "sbp": {"name": "BP", "part": 1}},
    }


def as_omop(patients, folder):
    """Its concepts are made up, but for those of sex and visits."""
    (folder := folder / "cdm").mkdir()
    concepts = {code: 100 + place for place, code in enumerate(["I20.0", "I21.0", "I21.4", "I22.0"])}
    words = [(id_, "ICD10CM", code, "Condition") for code, id_ in concepts.items()]
    words += [
        (1, "ATC", "C10AA05", "Drug"),
        (2, "RxNorm", "999", "Drug"),
        (3, "LOINC", "8480-6", "Measurement"),
        (4, "UCUM", "kPa", "Unit"),
    ]
    _write(folder, "CONCEPT.csv", words, "concept_id vocabulary_id concept_code domain_id", sep="\t")
    _write(folder, "CONCEPT_ANCESTOR.csv", [(1, 2)], "ancestor_concept_id descendant_concept_id", sep="\t")
    births = [
        (one["id"], 8507 if one["sex"] == "male" else 8532, *one["born"].timetuple()[:3]) for one in patients[::-1]
    ]
    _write(folder, "person.csv", births, "person_id gender_concept_id year_of_birth month_of_birth day_of_birth")
    visits = [
        (one["id"], kind, (time := one["admitted"] + DAY * days).date(), time)
        for one in patients
        for kind, days in ((9202, -9), (9201, 0), (9201, 9))
    ]
    _write(folder, "visit_occurrence.csv", visits, "person_id visit_concept_id visit_start_date visit_start_datetime")
    rows = [(id_, 77, concepts[code], day.date()) for id_, code, day in _rows(patients, "conditions")]
    _write(
        folder,
        "condition_occurrence.csv.gz",
        rows,
        "person_id condition_concept_id condition_source_concept_id condition_start_date",
    )
    _write(
        folder,
        "drug_exposure.csv",
        [(*row, 2) for row in _rows(patients, "statins")],
        "person_id drug_exposure_start_date drug_concept_id",
    )
    rows = [(id_, 3, time.date(), time, value / 7.500615758, 4) for id_, time, value in _rows(patients, "pressures")]
    _write(
        folder,
        "measurement.csv",
        rows,
        "person_id measurement_concept_id measurement_date measurement_datetime value_as_number unit_concept_id",
    )
    _write(folder, "death.csv", [(one["id"], one["death"]) for one in patients if one["death"]], "person_id death_date")
    periods = [(one["id"], "2015-01-01", one["death"] or "2024-01-01") for one in patients]
    _write(
        folder, "observation_period.csv", periods, "person_id observation_period_start_date observation_period_end_date"
    )
    return {"omop": "cdm"}


def concept(system, code):
    return {"coding": [{"system": system, "code": code}]}


def _resources(one):
    subject, utc = (
        {"subject": {"reference": f"Patient/{one['id']}"}},
        lambda time: f"{(time - timedelta(hours=2)).isoformat()}Z",
    )
    death = {"deceasedDateTime": str(one["death"].date())} if one["death"] else {}
    yield "Patient", {"id": str(one["id"]), "gender": one["sex"], "birthDate": str(one["born"].date())} | death
    for kind, days in (("AMB", -9), ("IMP", 0), ("IMP", 9)):
        period = {"start": f"{(one['admitted'] + DAY * days).isoformat()}+02:00"}
        yield (
            "Encounter",
            subject
            | {"class": {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": kind}, "period": period},
        )
    refuted = {"verificationStatus": concept("", "refuted")}
    for code, day, more in [*((*row, {}) for row in one["conditions"]), ("I21.9", one["admitted"] - DAY * 5, refuted)]:
        yield (
            "Condition",
            subject
            | {"code": concept("http://hl7.org/fhir/sid/icd-10", code), "onsetDateTime": str(day.date())}
            | more,
        )
    for day in one["statins"]:
        yield (
            "MedicationRequest",
            subject | {"medicationReference": {"reference": "Medication/m"}, "authoredOn": str(day.date())},
        )
    for time, value in one["pressures"]:
        part = {"code": concept("http://loinc.org", "8480-6"), "valueQuantity": {"value": value, "code": "mm[Hg]"}}
        yield (
            "Observation",
            subject
            | {"code": concept("http://loinc.org", "85354-9"), "effectiveDateTime": utc(time), "component": [part]},
        )


def write_resources(folder, resources):
    folder.mkdir(exist_ok=True)
    lines = {}
    for kind, content in resources:
        lines.setdefault(kind, []).append(json.dumps({"resourceType": kind} | content))
    for kind, own in lines.items():
        (folder / f"{kind}.ndjson.gz").write_bytes(gzip.compress("\n".join(own).encode()))


def as_fhir(patients, folder):
    statin = ("Medication", {"id": "m", "code": concept("http://www.nlm.nih.gov/research/umls/rxnorm", "617310")})
    write_resources(folder / "bulk", [statin, *(pair for one in patients for pair in _resources(one))])
    return {
        "fhir": "bulk",
        "observed": {"start": "2015-01-01", "end": "2024-01-01"},
        "codes": {"statin": {"RxNorm": 617310}},
    }


def as_redcap(patients, folder):
    """Labelled, with two events, a repeating instrument and checkboxes."""
    fields = [
        ("id", "entry", "", "text", "Record ID", ""),
        ("age", "entry", "", "text", "Age, in years", ""),
        ("sex", "entry", "", "radio", "<b>Sex</b>", "1, Male | 2, Female"),
        ("history", "entry", "", "checkbox", "History", "1, Infarct | 2, Stroke"),
        ("statins", "entry", "", "text", "Statins", ""),
        ("hours", "vitals", "", "text", "Hours", ""),
        ("sbp", "vitals", "", "text", "Systolic", ""),
        ("died", "outcome", "", "yesno", "Died?", ""),
    ]
    _write(folder, "dictionary.csv", fields, "field_name form_name section_header field_type field_label choices")
    header = [
        "Record ID",
        "Event Name",
        "Repeat Instrument",
        "Repeat Instance",
        "Age, in years",
        "Sex",
        "History (choice=Infarct)",
    ]
    header += [
        "History (choice=Stroke)",
        "Statins",
        "Complete?",
        "Hours",
        "Systolic",
        "Complete?",
        "Died?",
        "Complete?",
    ]
    rows = []
    for one in patients:
        age, _, infarct, statins, sbp, died = one["truth"]
        rows.append(
            [
                one["id"],
                "Baseline",
                "",
                "",
                age,
                one["sex"].title(),
                "Checked" if infarct else "Unchecked",
                "Unchecked",
                statins,
                "Complete",
                *[""] * 5,
            ]
        )
        rows += [
            [one["id"], "Baseline", "Vitals", turn, *[""] * 6, *pair, "Complete", "", ""]
            for turn, pair in enumerate([(3, sbp), (5, 250)], 1)
        ]
        rows.append([one["id"], "Day 30", *[""] * 6, 9, "Complete", "", "", "", "Yes" if died else "No", "Complete"])
    pd.DataFrame(rows, columns=header).to_csv(folder / "redcap.csv", index=False)
    columns = {"infarct": {"name": "history___1", "row": "Baseline"}, "statins": {"row": "Baseline"}}
    return {"file": "redcap.csv", "dictionary": "dictionary.csv", "time": "hours", "times": "hours", "columns": columns}


def as_spss(patients, folder):
    table = pd.DataFrame(
        [(one["id"], *one["truth"], 3) for one in patients],
        columns=["id", "age", "sex", "infarct", "statins", "sbp", "died", "hours"],
    )
    table = table.astype(float).assign(died=lambda table: 2 - table["died"])
    pyreadstat.write_sav(
        table, folder / "p.sav", variable_value_labels={"sex": {0: "Female", 1: "Male"}, "died": {1: "Yes", 2: "No"}}
    )
    return {"file": "p.sav", "time": "hours", "times": "hours"}


WRITERS = {"csv": as_csv, "omop": as_omop, "fhir": as_fhir, "redcap": as_redcap, "spss": as_spss}
