"""Statistics files, REDCap, and exports that have no plain cell for each value."""

from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml

from client.data.load import load_patients
from client.data.mapping import DataMapping
from common.errors import DataError
from common.study import Study

UNDATED = {"code": "icd", "system": "ICD10", "undated": "before"}
CASES = {
    # What the site file gains, what the study does, and the values and outcomes.
    "code-prefix": ({}, {}, [[1], [0], [0], [1]], [1, 0, 0, 1]),
    "dx-long": (
        {"joins": [], "columns": {}, "events": [{"file": "dx.csv"} | UNDATED], "observed": "always"},
        {"code_sets": {"mi": {"ICD10": "I21*"}}, "variables": {"mi": {"type": "flag", "any": "mi"}}},
        [[1], [0]],
        [0, 1],
    ),
    "redcap-events-pick-row": (
        {"row_label": "redcap_event_name", "columns": {"weight": {"row": "baseline_arm_1"}}},
        {},
        [[50 + n, 70 + n] for n in range(1, 7)],
        [0, 0, 0, 1, 1, 1],
    ),
    "file-per-patient": ({}, {}, [[80], [90]], [0, 1]),
    "bp-one-cell": ({"columns": {"sbp": {"name": "BP", "part": 1}}}, {}, [[120], [90]], [0, 1]),
    "window-labels": ({"time_values": {"0-2": 0, "2-4": 2, "ABOVE_12": 12}}, {}, [[80, 85], [70, 72]], [1, 0]),
    "stat-files": ({}, {}, None, None),
}


@pytest.mark.parametrize("name", CASES)
def test_the_shared_cases(shared_data, name):
    (site, study, values, outcomes), folder = CASES[name], shared_data.parent / "cases" / name
    study = Study.model_validate(yaml.load((folder / "study.yaml").read_text(), yaml.BaseLoader) | study)
    own = yaml.load((folder / "network/h/site.yaml").read_text(), yaml.BaseLoader)["data"]
    patients = load_patients(study, DataMapping.model_validate(own | site if site else own), folder / "network/h")
    if values is None:
        table = pd.read_stata(folder / "network/h/p.dta")
        values, outcomes = table[["age", "lactate"]].to_numpy(), table["died"].tolist()
    assert patients.values == pytest.approx(np.array(values), nan_ok=True) and patients.outcome.tolist() == outcomes


@pytest.mark.parametrize("suffix", ["sav", "zsav", "dta", "xpt"])
def test_labels_codes_for_missing_and_dates(load, tmp_path, suffix):
    table = pd.DataFrame({"id": [7.0, 8, 9], "smoker": [1.0, 2, 9], "lab": [2.13, 999, 1], "y": [0.0, 1, 0]})
    table = table.assign(adm=date(2020, 6, 1), born=[date(1950, 6, 1), date(1950, 6, 2), None])
    path, labels, columns = tmp_path / f"p.{suffix}", {"smoker": {1: "Yes", 2: "No"}}, {}
    if suffix == "xpt":
        pyreadstat.write_xport(table.replace({"lab": {999: np.nan}, "smoker": {2: 0, 9: np.nan}}), path)
    elif suffix == "dta":
        table = table.astype({"smoker": object}).assign(smoker=[1, 2, "a"], lab=[2.13, np.nan, 1])
        pyreadstat.write_dta(table, path, variable_value_labels=labels, missing_user_values={"smoker": ["a"]})
    else:
        missing = {"smoker": [9], "lab": [{"lo": 900, "hi": 999}]}
        pyreadstat.write_sav(
            table, path, compress=suffix == "zsav", variable_value_labels=labels, missing_ranges=missing
        )
    columns = {"age": {"name": "born", "before_admission": "years"}}
    variables = {"smoker": "flag", "lab": "number", "age": "number"}
    patients = load(variables, {}, {"id": "id"}, file=path.name, admitted="adm", columns=columns)
    assert patients.values == pytest.approx(
        np.array([[1, 2.13, 70], [0, np.nan, 69], [np.nan, 1, np.nan]]), nan_ok=True
    )
    assert patients.ids.tolist() == ["7", "8", "9"]
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(DataError, match="Cannot read"):
        load(variables, {}, file=path.name)


def test_a_code_never_passes_for_what_its_label_denies(load, tmp_path):
    table = pd.DataFrame({"pain": [0.0, 1], "lab": [3.0, 999], "y": [0.0, 1]})
    labels = {"pain": {0: "Yes, mildly", 1: "No"}, "lab": {999: "not measured"}}
    pyreadstat.write_sav(table, tmp_path / "p.sav", variable_value_labels=labels)
    with pytest.raises(DataError, match=r"(?s)'Yes, mildly' is none of no, yes.*999 is 'not measured'"):
        load({"pain": "flag", "lab": "number"}, {}, file="p.sav")
    site = {"missing": ["not measured"], "columns": {"pain": {"values": {"Yes, mildly": "yes"}}}}
    values = load({"pain": "flag", "lab": "number"}, {}, file="p.sav", **site).values
    assert values == pytest.approx(np.array([[1, 3], [0, np.nan]]), nan_ok=True)


@pytest.mark.parametrize(
    ("kind", "labels", "message"),
    [
        ("flag", {0: "dead", 1: "alive"}, "'dead', 'alive' is none of no, yes"),
        ("number", {0: "2", 1: "Unknown"}, "'Unknown' is not a number"),
        ("number", {0: "mild", 1: "Unknown"}, "1 is 'Unknown'"),
    ],
)
def test_labels_that_cast_doubt_on_their_codes_must_be_explained(load, tmp_path, kind, labels, message):
    pyreadstat.write_sav(
        pd.DataFrame({"x": [0.0, 1], "y": [0.0, 1]}), tmp_path / "p.sav", variable_value_labels={"x": labels}
    )
    with pytest.raises(DataError, match=message):
        load({"x": kind}, {}, file="p.sav")


DICTIONARY = """\
"Variable / Field Name","Form Name","Section Header","Field Type","Field Label","Choices, Calculations"
id,entry,,text,Record ID,
weight,entry,,text,Weight,
smoker,entry,,radio,Smoker,"1, Yes | 2, No"
past,history,,checkbox,Past,"1, Infarct | 2, Stroke"
y,end,,yesno,Died,
"""
RAW = """\
id,redcap_event_name,weight,smoker,entry_complete,past___1,past___2,history_complete,y,end_complete
1,base,70,2,2,1,0,0,,
1,late,60,,2,,,,1,2
2,base,,1,2,0,0,2,,
2,late,50,,2,,,,0,2
3,base,90,1,2,0,0,0,,
3,late,,,0,,,,0,2
"""
LABELLED = """\
Record ID,Event Name,Weight,Smoker,Complete?,Past (choice=Infarct),Past (choice=Stroke),Complete?,Died,Complete?
1,base,70,No,Complete,Infarct,,Incomplete,,
1,late,60,,Complete,,,,Yes,Complete
2,base,,Yes,Complete,,,Complete,,
2,late,50,,Complete,,,,No,Complete
3,base,90,Yes,Complete,,,Incomplete,,
3,late,,,Incomplete,,,,No,Complete
"""


@pytest.mark.parametrize("export", [RAW, LABELLED, RAW[: RAW.index("\n")] + LABELLED[LABELLED.index("\n") :]])
def test_redcap_lends_no_late_value_and_takes_no_unseen_box_for_no(load, export):
    files, variables = (
        {"p.csv": export, "d.csv": DICTIONARY},
        {"weight": "number", "smoker": "flag", "past___1": "flag"},
    )
    with pytest.raises(DataError, match=r"say which `row` weight is from.*\[base\], \[late\]"):
        load(variables, files, {"id": "id"}, dictionary="d.csv")
    patients = load(variables, files, {"id": "id"}, dictionary="d.csv", columns={"weight": {"row": "base"}})
    assert patients.values == pytest.approx(np.array([[70, 0, 1], [np.nan, 1, 0], [90, 1, np.nan]]), nan_ok=True)
    assert patients.outcome.tolist() == [1, 0, 0]


def test_a_fault_in_a_folder_names_its_file_and_a_lone_number_is_no_part(load, tmp_path):
    (tmp_path / "stays").mkdir()
    files = {"p.csv": "id,y\n1,0\n2,1\n", "stays/1.txt": "t,bp\n1,120/80\n", "stays/2.csv": "bp;t\n90/55;1\n70;2\n"}
    study = {"id": "id", "time_series": {"windows": {"w": [0, 9]}}}
    site = {"measurements": [{"file": "stays", "time": "t", "times": "hours"}], "columns": {"bp": {"part": 2}}}
    with pytest.raises(DataError, match=r"row 3 of 2\.csv: '70 \(which has no /\)'"):
        load({"bp": "series"}, files, study, **site)
