"""The deployment page, followed word for word: three hospitals with unlike exports, from empty folders to a report."""

import json
import re
import shlex
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from tests.network.processes import Processes, free_port
from tests.network.test_docs import section

SIZES = {"north": 500, "south": 400, "west": 300}


def synthetic_patients(count, seed):
    random = np.random.default_rng(seed)
    age, creatinine = random.normal(60 + 4 * seed, 12, count).round(), random.lognormal(0, 0.3, count).round(2)
    return pd.DataFrame(
        {
            "patient_id": [f"P{seed}{number:04}" for number in range(count)],
            "age (years)": age,
            "sex": random.choice(["male", "female"], count),
            "creatinine (mg/dL)": np.where(random.random(count) < 0.2, np.nan, creatinine),
            "smoker": random.choice(["yes", "no"], count),
            "died": (random.logistic(size=count) + (age - 80) / 12 > 0) * 1,
        }
    )


def write_export(name, table, path):
    sex, smoker, creatinine = table["sex"], table["smoker"], table["creatinine (mg/dL)"]
    if name == "south":
        table = table.assign(sex=sex.map({"male": "männlich", "female": "weiblich"}))
        table = table.assign(smoker=smoker.map({"yes": "ja", "no": "nein"}), **{creatinine.name: creatinine * 88.42})
        table.columns = ["PatID", "Alter", "Geschlecht", "Kreatinin [µmol/L]", "Raucher", "Verstorben"]
        table.to_csv(path, sep=";", decimal=",", encoding="cp1252", index=False, float_format="%.4f")
    elif name == "west":
        table = table.assign(sex=sex.str[0].str.upper(), died=table["died"].map({0: "alive", 1: "dead"}))
        table.columns = ["MRN", "AGE", "Gender", "creat_mg/dL", "Smoking", "Mortality"]
        table.iloc[:, ::-1].to_csv(path, index=False, na_rep="-999")
    else:
        table.to_csv(path, index=False)


def answer_what_is_open(site):
    """The one edit that anybody makes."""
    assert "# open: the `factor` from it to mg/dL" in site.read_text()
    site.write_text(site.read_text().replace("unit: µmol/L}", "unit: µmol/L, factor: 1/88.42}"))


def commands_of_the_page(address):
    """(who, the words after `python`)"""
    text = section("deployment.md", "From nothing to a first report").replace("hub.example.org:9750", address)
    for command, parties in re.findall(r"^ +python (.*?) +# (.*)$", text, re.MULTILINE):
        yield from ((who, shlex.split(command.replace("NAME", who))) for who in parties.split(", "))


def test_three_hospitals_reach_a_report_in_fourteen_commands_with_one_file_each_and_one_fingerprint(tmp_path):
    tables = {name: synthetic_patients(size, seed) for seed, (name, size) in enumerate(SIZES.items())}
    for who in ("coordinator", *SIZES):
        (tmp_path / who).mkdir()
    for name, table in tables.items():
        write_export(name, table, tmp_path / name / "export.csv")
    commands, running, approvals = list(commands_of_the_page(f"127.0.0.1:{free_port()}")), {}, []
    assert len(commands) <= 14

    with Processes(tmp_path) as processes:
        for who, words in commands:
            if "draft" in words and who in running:
                running[who].says("has been sent the study")
            if "approve" in words:
                running[who].says("awaits approval")
            process = processes.start(sys.executable, *words, folder=tmp_path / who, typed="yes\n")
            if not {"invite", "join", "draft", "approve"} & set(words):
                running[who] = process
                continue
            said = process.ends()
            if "invite" in words:
                for name in SIZES:
                    shutil.copy(tmp_path / who / f"{name}.invitation", tmp_path / name)
            elif "draft" in words and who == "north":
                shutil.copy(tmp_path / who / "study.yaml", tmp_path / "coordinator")
            elif "draft" in words and who == "south":
                answer_what_is_open(tmp_path / who / "network" / who / "site.yaml")
            elif "approve" in words:
                assert f"The data is ready: {SIZES[who]} patients." in said
                approvals.append(said)
                if len(approvals) == 1:
                    running["coordinator"].says("Waiting for south, west.")
        shown = running["coordinator"].ends()

    assert re.search(r"north +joined, checked, approved\n +south +joined, and yet to check", shown)
    fingerprints = [re.findall(r"roster's fingerprint is ([\w ]+)", said) for said in (shown, *approvals)]
    assert len(fingerprints[0]) == 1 and fingerprints == [fingerprints[0]] * 4
    out, pooled = tmp_path / "coordinator" / "first", pd.concat(tables.values())
    results = json.loads((out / "results.json").read_text())
    patients, creatinine = results["patients"], pooled["creatinine (mg/dL)"]
    assert patients["n"] == len(pooled) and patients["outcome"]["yes"] == pooled["died"].sum()
    assert patients["variables"]["creatinine"]["mean"] == pytest.approx(creatinine.mean(), abs=2e-3)
    assert patients["variables"]["creatinine"]["missing"] == creatinine.isna().sum()
    assert patients["variables"]["sex"]["counts"]["male"] == (pooled["sex"] == "male").sum()
    assert {one["name"] for one in results["differences"] if one["differs"] and one["of"] == "values"} == {"age"}
    assert "Between hospitals" in (out / "report.html").read_text()
    keys = {path.read_bytes().splitlines()[2] for name in SIZES for path in (tmp_path / name).rglob("identity.key")}
    at_the_hub = b"".join(path.read_bytes() for path in (tmp_path / "coordinator").rglob("*") if path.is_file())
    assert len(keys) == 3 and not any(key in at_the_hub for key in keys)
