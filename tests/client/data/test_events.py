"""Coded events in plain tables."""

from datetime import date, timedelta

import numpy as np
import pytest

from client.data.events.matching import CodeIndex
from common.errors import DataError
from common.study import Study
from common.study.code_sets import CodeSet

DX = {"file": "dx.csv", "code": "icd", "system": "ICD10", "time": "on"}
SETS = {"id": "id", "code_sets": {"infarct": {"ICD10": "I21"}}}


@pytest.mark.parametrize(
    ("system", "pattern", "inside", "outside"),
    [
        ("ICD10", "I21", "I21 I21.0 i219 I21.A1 I21.9†", "I2 I20.9 I22 XI21"),
        ("ICD10", "I21.0*", "I210 I21.09", "I21 I21.1"),
        ("ICD10", "I20-I25", "I20 I25.9 I2510", "I19.9 I26 J20"),
        ("ICD9", "390..459", "390 410.1 4599 45989", "389.9 460 V57 E849 39.1"),
        ("ICD9", "038", "038.9 38.9 0389", "389 380.1"),
        ("LOINC", "8480-6", "8480-6", "8480 8480-61"),
        ("SNOMED", "22298006", "22298006 22298006.0", "222980061"),
        ("local", "A1*", "A1 A1.x", "a1 A2"),
    ],
)
def test_codes_prefixes_and_ranges(system, pattern, inside, outside):
    index = CodeIndex({"set": CodeSet.model_validate({system: pattern})})
    assert [code for code in f"{inside} {outside}".split() if index.sets_of(system, code)] == inside.split()


def test_windows_agree_with_counting_by_hand(load):
    random, start = np.random.default_rng(0), date(2020, 6, 1)
    spans = {id_: (-int(random.integers(40)), int(random.integers(40))) for id_ in range(300)}
    events = {
        (int(id_), str(code), int(day))
        for id_, code, day in zip(
            random.integers(300, size=900),
            random.choice(["I21.0", "I21.4", "I10"], 900),
            random.integers(-40, 40, 900),
            strict=True,
        )
    }
    files = {
        "p.csv": "id,adm,a,b,y\n"
        + "".join(f"{id_},{start},{start + timedelta(a)},{start + timedelta(b)},0\n" for id_, (a, b) in spans.items()),
        "dx.csv": "id,icd,on\n"
        + "".join(f"{id_},{code},{start + timedelta(day)}\n" for id_, code, day in [*events, *events]),
    }
    window = {"days": [-20, 0]}
    variables = {
        "any": {"type": "flag", "any": "infarct"} | window,
        "count": {"type": "number", "count": "infarct"} | window,
    }
    variables |= {"weeks": {"type": "number", "time_to": "infarct", "unit": "weeks"} | window}
    after = {
        "bled": {"type": "flag", "any": "infarct", "days": [1, 30]},
        "time": {"type": "number", "time_to": "infarct", "days": [1, 30]},
    }
    study = SETS | {
        "auxiliary": after,
        "outcome": {"type": "survival", "time": "time", "event": "bled", "horizons": [9]},
    }
    patients = load(variables, files, study, admitted="adm", events=[DX], observed={"start": "a", "end": "b"})
    for id_, (first, last) in spans.items():
        days = [day for who, code, day in events if who == id_ and code != "I10"]
        before, later = [day for day in days if -20 <= day < 0], [day for day in days if 1 <= day <= min(last, 30)]
        seen = 1 if first <= -20 else np.nan
        expected = [1 if before else 0 * seen, len(before) * seen, min(before, default=np.nan) / 7 * seen]
        assert patients.values[id_] == pytest.approx(expected, nan_ok=True)
        assert (patients.outcome[id_], patients.response[id_, 0]) == (bool(later), min([*later, last, 30]))


@pytest.mark.parametrize(
    ("on", "predicted_at", "expected"),
    [
        ("2020-06-01 09:59", 0, 1),
        ("2020-06-01 10:00", 0, 0),
        ("2020-06-01", 0, 0),
        ("2020-05-31", 0, 1),
        ("2020-06-01", 24, 1),
        ("2020-06-02", 24, 0),
        ("2020-06-02 09:00", 24, 1),
        ("", 0, np.nan),
    ],
)
def test_a_predictor_sees_only_what_surely_came_before_the_prediction(load, on, predicted_at, expected):
    files = {"p.csv": "id,adm,y\n1,2020-06-01 10:00,0\n", "dx.csv": f"id,icd,on\n1,I21,{on}\n"}
    variables, study = {"mi": {"type": "flag", "any": "infarct"}}, SETS | {"predicted_at": predicted_at}
    assert load(variables, files, study, admitted="adm", events=[DX], observed="always").values[0] == pytest.approx(
        [expected], nan_ok=True
    )


LATE = {"type": "flag", "any": "infarct", "days": [0, 1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variables": {"x": LATE}}, "x is a predictor, and looks as far as day 1"),
        ({"auxiliary": {"late": LATE}, "variables": {"x": {"type": "flag", "when": "late"}}}, "late is a predictor"),
        ({"time_series": {"windows": {"w": [0, 6]}}, "variables": {"x": {"type": "series"}}}, "as far as hour 6"),
        ({"index": {"first": "infact"}}, "Did you mean 'infarct'"),
        ({"code_sets": {"infarct": {"IDC10": "I21"}}}, "is no coding system"),
        ({"code_sets": {"infarct": {"SNOMED": 1}}}, "domain: condition"),
        ({"code_sets": {"infarct": {"SNOMED": "22*"}}}, "descendants: yes"),
        ({"code_sets": {"infarct": {"ICD10": "I21.x"}}}, "all under it"),
        ({"code_sets": {"infarct": {"ICD10": "I21, I22"}}}, "is no code"),
        ({"code_sets": {"infarct": {"ICD10": "I25-I20"}}}, "rising range"),
    ],
)
def test_a_study_that_looks_ahead_or_could_never_match_is_refused(changes, message):
    study = SETS | {"name": "t", "outcome": {"column": "y", "classes": [0, 1]}, "index": {"first": "inpatient"}}
    with pytest.raises(ValueError, match=message):
        Study.model_validate(study | {"variables": {"x": {"type": "flag"}}} | changes)


@pytest.mark.parametrize(
    ("code", "changes", "message"),
    [
        ("I21", {"observed": None}, "Say when that is"),
        ("410.1", {}, "those here are in no system"),
        ("410.1", {"events": [DX | {"system": "ICD9"}]}, "those here are in ICD9"),
        ('"I10;I21.0"', {}, "holds several codes"),
        ("I21", {"codes": {"infart": {"local": "x"}}}, "no such code set"),
    ],
)
def test_what_a_set_cannot_see_is_never_read_as_no(load, code, changes, message):
    files = {"p.csv": "id,adm,y\n1,2020-06-01,0\n", "dx.csv": f"id,icd,on\n1,{code},2020-01-01\n"}
    with pytest.raises(DataError, match=message):
        load(
            {"mi": {"type": "flag", "any": "infarct"}},
            files,
            SETS,
            **{"admitted": "adm", "events": [DX], "observed": "always"} | changes,
        )


def test_one_event_in_two_tables_counts_once_and_two_codes_twice(load):
    files = {
        "p.csv": "id,adm,y\n1,2020-06-01,0\n2,2020-06-01,0\n",
        "dx.csv": "id,icd,on\n1,I21.0,2020-01-01\n2,I21.9,2020-01-01\n",
    }
    files["more.csv"] = "id,icd,on\n1,I21.4,2020-01-01\n2,i219,2020-01-01\n"
    site = {"admitted": "adm", "events": [DX, DX | {"file": "more.csv"}], "observed": "always"}
    assert load({"n": {"type": "number", "count": "infarct"}}, files, SETS, **site).values[:, 0].tolist() == [2, 1]


def test_hours_are_exact_and_a_blank_time_of_recording_may_be_too_late(load):
    rows = "1,I21,0,0\n2,I21,24,24\n3,I21,1,\n4,I21,-48,\n5,I21,1,40\n"
    files = {"p.csv": "id,y\n" + "".join(f"{n},0\n" for n in range(1, 6)), "dx.csv": f"id,icd,on,entered\n{rows}"}
    site = {"events": [DX | {"times": "hours", "recorded": "entered"}], "observed": "always"}
    patients = load({"mi": {"type": "flag", "any": "infarct"}}, files, SETS | {"predicted_at": 36}, **site)
    assert patients.values[:, 0].tolist() == [1, 1, 0, 1, 0]


def test_a_value_with_only_the_predictions_date_is_no_predictor(load):
    files = {"p.csv": "id,adm,y\n1,2020-06-01 10:00,0\n", "labs.csv": "id,on,x\n1,2020-06-01,5\n1,2020-06-02,9\n"}
    study = {"id": "id", "predicted_at": 24, "time_series": {"windows": {"w": [0, 24]}, "summaries": ["max"]}}
    assert (
        load({"x": "series"}, files, study, admitted="adm", measurements=[{"file": "labs.csv", "time": "on"}]).values
        == 5
    )


def test_a_death_with_no_date_is_unknown_and_a_blank_end_of_observation_is_open(load):
    rows = "1,2020-06-01,1,2020-06-09,\n2,2020-06-01,1,,\n3,2020-06-01,0,,\n4,2020-06-01,0,,2020-06-05\n"
    study = {"id": "id", "auxiliary": {"d": {"type": "flag", "any": "death", "days": [0, 30]}}}
    study |= {"outcome": {"classes": ["alive", "dead"], "when": {"dead": "d"}}}
    site = {
        "events": [{"file": "p.csv", "code": "died", "system": "local", "time": "on"}],
        "codes": {"death": {"local": 1}},
    }
    patients = load(
        {"died": "flag"}, f"id,adm,died,on,left\n{rows}", study, admitted="adm", observed={"end": "left"}, **site
    )
    assert dict(zip(patients.ids, patients.outcome, strict=True)) == {"1": 1, "3": 0}


def test_a_site_adds_its_own_codes_and_is_told_of_rows_in_other_systems(load, caplog):
    rows = "1,I21,10\n2,MI-2,own\n3,410,9\n"
    files = {"p.csv": "id,y\n1,0\n2,0\n3,1\n", "dx.csv": f"id,icd,version\n{rows}"}
    events = [{"file": "dx.csv", "code": "icd", "system_column": "version", "undated": "before"}]
    site = {
        "events": events,
        "observed": "always",
        "systems": {"9": "ICD9", "10": "ICD10"},
        "codes": {"infarct": {"own": "MI*"}},
    }
    assert load({"mi": {"type": "flag", "any": "infarct"}}, files, SETS, **site).values[:, 0].tolist() == [1, 1, 0]
    assert "1 rows are coded only in ICD9, and so are never in infarct" in caplog.text
