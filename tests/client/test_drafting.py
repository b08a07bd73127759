"""`python -m client draft`, on raw public files and on made-up ones."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from client.commands.check import check_site
from client.commands.draft import draft
from client.commands.enrol import write_site_file
from common.errors import ConsiliumError
from common.protocol.policy import Policy
from common.study import load_study

STROKE = "RDELAY RCONSC SEX AGE RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 RSBP RDEF. STYPE"
EICU = "gender age ethnicity admissionheight admissionweight hospitaladmitsource unittype"
SURVIVAL = "{type: survival, time: dtime, event: death, horizons: [1826]}"
PUBLIC = {
    # The file: the outcome if the guess is not wanted, the variables, the lines that must be edited, and the patients.
    "stroke/IST.csv.gz": (None, STROKE, [], 19_435),
    "heart/processed.hungarian.data": (None, ".*", [], 294),
    "covid_severity/cases.csv.gz": (None, "(?!ENTIDAD).*", [], 52_468),
    "icu/patients.csv": (None, "Age Gender Height ICUType saps_i SOFA", [], 4000),
    "eicu/patient.csv.gz": (None, EICU, [("# censored", "censored")], 2518),
    "cves/subjects.csv": ("{column: group, classes: [CONTROL, STROKE]}", "htn_.* age bmi gender race", [], 172),
    "indo_rct/indo_rct.csv": (None, "(?!bleed).*", [], 602),
    "survival/rotterdam.csv": (SURVIVAL, "age meno size grade nodes pgr er", [], 2982),
    "survival/azpro.csv": ("{type: number, column: los}", "procedure sex age75", [], 3589),
}


@pytest.fixture
def site(tmp_path):
    write_site_file(tmp_path / "north", "hub.example.org:9750", Policy(), None, "patients.csv")
    return tmp_path / "north"


def checked(site, data, study):
    draft(data, str(study), site, None)
    return check_site(site, load_study(study))


@pytest.mark.parametrize("file", PUBLIC)
def test_a_draft_of_a_raw_public_file_passes_check_with_few_edits(shared_data, site, tmp_path, file):
    outcome, variables, edits, patients = PUBLIC[file]
    draft(shared_data / file, None, None, study := tmp_path / "study.yaml")
    text = re.sub(rf"^  (?!({variables.replace(' ', '|')}):).*\n", "", study.read_text(), flags=re.MULTILINE)
    text = re.sub(r"^outcome: .*", f"outcome: {outcome}", text, flags=re.MULTILINE) if outcome else text
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    study.write_text(text)
    assert len(checked(site, shared_data / file, study)) == patients


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Fallnr": [f"77{number:05}" for number in range(200)],
            "surname": random.choice(["Quorvath", "Zelmuntz"], 200),
            "note": [f"seen by Xanthro {number}" for number in range(200)],
            "admitted": [f"0{day % 9 + 1}/0{day % 7 + 1}/2019" for day in range(200)],
            "age": [*random.integers(40, 80, 199), 104],
            "lactate (mmol/L)": [*random.uniform(1, 3, 199).round(2), 31.41],
            "diagnosis": ["sepsis", "trauma"] * 95 + ["Erdheim-Chester"] * 9 + ["kuru"],
            "died": random.integers(2, size=200),
        }
    )


@pytest.mark.parametrize("header", [True, False])
def test_a_drafted_study_holds_no_value_rare_level_identifier_or_extreme(table, tmp_path, header):
    table = table if header else table.drop(columns="surname")
    table.to_csv(data := tmp_path / "export.csv", index=False, header=header)
    draft(data, None, None, study := tmp_path / "study.yaml")
    text = study.read_text()
    assert not re.search("Quorvath|Zelmuntz|Xanthro|Erdheim|kuru", text)
    assert set(re.findall(r"(?<![a-z\d])\d+", text)) == {"1", "10"}  # The format, and the rule for rare levels.
    assert [one.levels for one in load_study(study).features if one.levels] == [("sepsis", "trauma", "other")]


def test_a_level_that_few_people_have_is_rare_however_many_rows_they_have(tmp_path):
    rows = [(f"p{n}", "common" if n % 2 else "usual", n % 2) for n in range(100)] + [("p100", "kuru", 1)] * 20
    pd.DataFrame(rows, columns=["patient_id", "diagnosis", "died"]).to_csv(data := tmp_path / "export.csv", index=False)
    draft(data, None, None, study := tmp_path / "study.yaml")
    assert "common" in study.read_text() and "kuru" not in study.read_text()


def test_a_mapping_settles_no_unit_date_or_code_by_itself(site, tmp_path, capsys):
    variables = {
        "creatinine": {"type": "number", "unit": "mg/dL", "range": [0.1, 20]},
        "age": {"type": "number", "unit": "years"},
        "sex": {"type": "category", "levels": ["female", "male"]},
    }
    content = {"name": "trial", "outcome": {"column": "died", "classes": [0, 1]}, "variables": variables}
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(content))
    rows = [(70 + n, f"0{n % 9 + 1}/0{n % 7 + 1}/1950", n % 2 + 1, n % 2) for n in range(60)]
    pd.DataFrame(rows, columns=["Kreatinin", "DOB", "sex", "died"]).to_csv(data := tmp_path / "export.csv", index=False)
    with pytest.raises(ConsiliumError):
        checked(site, data, study)
    text = (site / "site.yaml").read_text()
    columns = yaml.safe_load(text)["data"]["columns"]
    assert columns == {
        "creatinine": {"name": "Kreatinin"},
        "age": {"name": "DOB"},
        "sex": {},
    }
    assert all(asked in text for asked in ("not in mg/dL", "these are dates", "which of female, male is each of"))


def test_drafting_again_loses_nothing_that_was_written_by_hand(site, table, tmp_path):
    table.to_csv(data := tmp_path / "export.csv", index=False)
    draft(data, None, site, study := tmp_path / "study.yaml")
    edited = (
        (site / "site.yaml").read_text().replace("min_cell: 5", "min_cell: 11").replace("  file:", "  # Mine\n  file:")
    )
    (site / "site.yaml").write_text(edited)
    assert len(checked(site, data, study)) == len(table)
    assert (site / "site.1.yaml").read_text() == edited and "min_cell: 11" in (site / "site.yaml").read_text()
    with pytest.raises(ConsiliumError, match="exists already"):
        draft(data, None, None, study)


def test_odd_names_and_levels_stay_text(site, tmp_path):
    odd = ["a: b", "#c", "{d}", "null", "1e3", "'e", "f\ng", "*h", "007"]
    columns = {name: ["[x]", "y, z", "~ w"] * 20 for name in odd[:-1]} | {"level": (odd[:3] + odd[-3:]) * 10}
    pd.DataFrame(columns | {"died": [0, 1] * 30}).to_csv(data := tmp_path / "export.csv", index=False)
    draft(data, None, None, study := tmp_path / "study.yaml")
    patients = checked(site, data, study)
    assert patients.values.shape == (60, len(columns)) and not np.isnan(patients.values).any()


def drafted(tmp_path, text):
    (data := tmp_path / "export.csv").write_text(text)
    draft(data, None, None, study := tmp_path / "study.yaml")
    return study.read_text()


def test_the_first_patient_is_no_header_however_many_identifiers_there_are(tmp_path):
    rows = (
        f"MRN{n},Name{n} Quorvath,{n} Elm Street,p{n}@x.org,Town{n},a{n},b{n},c{n},{40 + n},{n % 2}" for n in range(60)
    )
    assert not re.search("MRN|Quorvath|Elm|@|Town", drafted(tmp_path, "\n".join(rows)))


def test_a_title_as_wide_as_the_table_is_no_header(tmp_path):
    rows = "".join(f"{40 + n},{n / 7:.2f},{n % 2}\n" for n in range(60))
    text = drafted(tmp_path, f"Export,Dr Quorvath,Ward\nage,lactate,died\n{rows}")
    assert "lactate: {type: number" in text and "Quorvath" not in text


def test_patients_are_counted_and_not_rows_where_the_ids_have_an_unknown_name(tmp_path):
    rows = (
        f"{5000 + n},Quorvath{n},{'kuru' if n == 3 else 'common'},{n % 2},{visit}"
        for visit in range(12)
        for n in range(30)
    )
    text = drafted(tmp_path, "\n".join(["azonosító,beteg,kór,died,vizit", *rows]))
    assert "common" in text and not re.search("Quorvath|kuru", text)


@pytest.mark.parametrize("classes", [("Discharged", "Death"), ("überlebt", "verstorben"), ("well", "relapsed")])
def test_the_event_is_the_last_class(tmp_path, classes):
    rows = "".join(f"{40 + n},{classes[n % 4 == 0]}\n" for n in range(60))
    assert f"classes: [{', '.join(classes)}]" in drafted(tmp_path, f"age,outcome\n{rows}")


def test_what_only_looks_alike_is_left_open(site, tmp_path):
    flags = {name: {"type": "flag"} for name in ("male", "smoker", "hypertension")}
    levels = {"stage": ["I", "II", "other"], "sex": ["female", "male"]}
    variables = flags | {name: {"type": "category", "levels": own} for name, own in levels.items()}
    variables |= {name: {"type": "number"} for name in ("hdl", "rass", "age")}
    content = {"name": "trial", "outcome": {"column": "died", "classes": [0, 1]}, "variables": variables}
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(content))
    n = np.arange(60)
    columns = dict.fromkeys(["female", "never_smoker", "pulmonary_hypertension", "hypotension", "died"], n % 2)
    columns |= {
        "stage": ["I", "II", "IV"] * 20,
        "sex": ["H", "M"] * 30,
        "non_hdl": n,
        "rass": n % 5 - 1,
        "age (months)": n,
    }
    pd.DataFrame(columns).to_csv(data := tmp_path / "export.csv", index=False)
    draft(data, str(study), site, None)
    text = (site / "site.yaml").read_text()
    assert yaml.safe_load(text)["data"]["columns"] == {"stage": {}, "sex": {}, "age": {"name": "age (months)"}}
    assert "the table is in months, and the study names no unit" in text


def test_drafting_again_keeps_what_was_settled_and_drops_what_the_study_has_lost(site, table, tmp_path):
    table.to_csv(data := tmp_path / "export.csv", index=False)
    draft(data, None, site, study := tmp_path / "study.yaml")
    text = (site / "site.yaml").read_text()
    (site / "site.yaml").write_text(
        text.replace("  columns:\n", "  missing: [-7]\n  columns:\n    age:\n      missing: [104]\n")
    )
    study.write_text(re.sub(r"  diagnosis:.*\n", "", study.read_text()))
    assert np.isnan(checked(site, data, study).values[:, 0]).sum() == 1
    mapping = yaml.safe_load((site / "site.yaml").read_text())["data"]
    assert (mapping["missing"], mapping["columns"]) == ([-7], {"age": {"missing": [104]}})
