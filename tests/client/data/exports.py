"""One synthetic cohort, written as a clean file and as five hospitals would export their shares of it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

from simulation.cohorts import COHORTS

FLAGS = ["male", "altered_mental_status", "heart_failure", "lung_disease", "cancer"]
NUMBERS = ["age", "systolic_bp", "pulse", "temperature", "respiratory_rate", "calcium", "oxygen_saturation"]


def write_exports(folder: Path) -> tuple[Path, dict[str, dict]]:
    """The clean file of the five largest `pte` hospitals, and each one's `data:` section, relative to folder/NAME."""
    cohort = pd.read_csv(COHORTS["pte"](folder))
    writers = {f"hospital{n}": write for n, write in enumerate([_german, _american, _chinese, _lake, _database], 1)}
    cohort = cohort[cohort.hospital.isin(writers)]
    cohort.to_csv(folder / "clean.csv", index=False)
    mappings = {}
    for name, write in writers.items():
        (folder / name).mkdir()
        mappings[name] = write(cohort[cohort.hospital == name].drop(columns="hospital"), folder / name)
    return folder / "clean.csv", mappings


def _german(rows, folder):
    names = {"id": "Fall", "age": "Alter", "male": "Männlich", "temperature": "Körpertemperatur", "died": "Verstorben"}
    coded = {name: rows[name].map({1: "ja", 0: " NEIN"}) for name in [*FLAGS, "died"]}
    text = rows.assign(**coded).rename(columns=names).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (folder / "München.csv").write_bytes(f"Auszug Lungenembolie\r\n\r\n{text};;;\r\n".encode("cp1252"))
    columns = {name: {"name": names.get(name, name), "values": {"ja": 1, "nein": 0}} for name in coded}
    columns |= {"age": "Alter", "temperature": "Körpertemperatur"}
    return {"file": "München.csv", "encoding": "windows-1252", "id": "Fall", "columns": columns}


def _american(rows, folder):
    rows = rows.assign(temperature=(rows.temperature * 1.8 + 32).round(2), calcium=(rows.calcium * 4).round(2))
    rows = rows.assign(male=rows.male.map({1: "M", 0: "F"})).fillna(-999)
    with pd.ExcelWriter(folder / "export (1).xlsx") as book:
        pd.DataFrame({"Notes": ["synthetic"]}).to_excel(book, sheet_name="Read me")
        rows.rename(columns={"id": "MRN", "male": "Sex"}).to_excel(book, sheet_name="PE", index=False, startrow=2)
    columns = {"male": {"name": "Sex", "values": {"M": "yes", "F": "no"}}, "temperature": {"unit": "°F"}}
    columns |= {"calcium": {"unit": "mg/dL", "factor": "1/4"}}
    return {"file": "export (1).xlsx", "id": "MRN", "missing": [-999], "columns": columns}


def _chinese(rows, folder):
    rows = rows.assign(**{name: rows[name].map({1: "是", 0: "否"}) for name in FLAGS})
    rows.to_csv(folder / "患者.tsv.gz", sep="\t", header=False, index=False, na_rep="未查", encoding="gb18030")
    columns = {name: {"values": {"是": "yes", "否": "no"}} for name in FLAGS}
    return {"file": "患者.tsv.gz", "encoding": "gb18030", "header": list(rows), "missing": "未查", "columns": columns}


def _lake(rows, folder):
    typed = rows[["id", *FLAGS, *NUMBERS]].astype(dict.fromkeys(FLAGS, "boolean") | dict.fromkeys(NUMBERS, "float32"))
    typed.rename(columns=str.upper).to_parquet(folder / "patients.parquet", index=False)
    rows[["id", "died"]].rename(columns={"id": "patient"})[::-1].to_csv(folder / "deaths.csv", index=False)
    return {"file": "patients.parquet", "joins": [{"file": "deaths.csv", "id": "patient"}]}


def _database(rows, folder):
    with closing(sqlite3.connect(folder / "ward.sqlite")) as database:
        rows[["id", *FLAGS, "died"]].to_sql("patients", database, index=False)
        vitals = rows[["id", *NUMBERS]].assign(oxygen_saturation=rows.oxygen_saturation / 100)
        vitals.rename(columns={"oxygen_saturation": "sao2"}).to_sql("vitals", database, index=False)
    return {
        "database": "ward.sqlite",
        "query": "SELECT * FROM patients WHERE id LIKE 'S%' AND id <> ':none' ORDER BY id",
        "joins": [{"query": "SELECT * FROM vitals"}],
        "columns": {"oxygen_saturation": {"name": ["spo2", "sao2"], "factor": 100}},
    }
