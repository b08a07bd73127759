"""A hospital that has only the packages which pyproject.toml's dependency groups give it."""

import ast
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from importlib.metadata import distribution, packages_distributions

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from client.gate.approval import APPROVALS_FILE, keep_proposal
from client.gate.packages import EXTRAS, extras_for
from common.protocol.plan import Plan
from deploy import wheels
from simulation.network import DATA
from tests.network.deployment import Deployment, model_in
from tests.support import ROOT

GROUPS = wheels.PROJECT["dependency-groups"]
TREES, NETWORK = ["model=xgboost", "model.trees=2"], ["model=mlp", "model.rounds=2"]
EXPLAINED = "explain.patients=100"


def listed(group):
    for entry in GROUPS[group]:
        yield from [entry] if isinstance(entry, str) else listed(entry["include-group"])


def distributions(extras):
    """What `deploy.wheels` would gather, from this environment's metadata."""
    waiting = [(Requirement(line), "") for group in (wheels.CORE, *extras) for line in listed(group)]
    found = set()
    while waiting:
        wanted, parents_extra = waiting.pop()
        if not wanted.marker or wanted.marker.evaluate({"extra": parents_extra}):
            new = {(canonicalize_name(wanted.name), extra) for extra in ("", *wanted.extras)} - found
            found |= new
            waiting += [(Requirement(line), extra) for name, extra in new for line in distribution(name).requires or ()]
    return {name for name, _ in found} | {"flwr"}


def light_client(deployment, extras):
    """Starts north's commands in a Python that finds no other package."""
    packages = deployment.folder / "-".join(["packages", *extras])
    packages.mkdir()
    for installed in map(distribution, distributions(extras)):
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(installed.locate_file(top))
    environment = {"PYTHONPATH": f"{packages}:{ROOT}"}
    return lambda *arguments: deployment.start(
        sys.executable, "-S", "-m", "client", *arguments, "--site", "north", environment=environment
    )


def plan_of(deployment, *arguments):
    job = deployment.job(*arguments)
    return Plan(study=job.study, roster=dict(job.roster), settings=job.settings, own_results=False, saved=job.saved)


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path) as made:
        yield made


@pytest.mark.parametrize(
    ("arguments", "extras"),
    [
        ([EXPLAINED, "compare=[logistic]"], []),
        (TREES, ["trees"]),
        (["model=private_trees", "model.trees=2", EXPLAINED], ["trees", "private", "shap"]),
        ([*NETWORK, EXPLAINED], ["networks", "shap"]),
    ],
    ids=["regressions", "trees", "private", "networks"],
)
def test_a_run_needs_no_more_than_the_extras_that_it_asks_for(deployment, arguments, extras):
    assert extras_for(plan_of(deployment, *arguments)) == extras
    north = light_client(deployment, extras)("serve")
    for name in deployment.names[1:]:
        deployment.hospital(name)
    coordinator = deployment.coordinator(out := deployment.new_out(), *arguments)
    coordinator.popen.wait()
    assert "Traceback" not in north.output, north.output
    assert coordinator.ends() and model_in(out)


def test_ranking_and_comparing_count_and_so_does_a_saved_model(deployment):
    def extras(*arguments):
        return extras_for(plan_of(deployment, *arguments))

    saved = f"saved_model={deployment.inline(*TREES) / 'model'}"
    assert extras("top_k=2") == ["trees", "shap"]
    assert extras("compare=[mlp]", EXPLAINED) == ["networks"]
    assert (extras(saved), extras(saved, EXPLAINED)) == (["trees"], ["trees", "shap"])


def test_an_absent_extra_is_named_before_approval_and_before_any_sum(deployment):
    north, folder = light_client(deployment, []), deployment.network / "north"
    keep_proposal(folder, plan_of(deployment, *NETWORK))
    approved = (folder / APPROVALS_FILE).read_bytes()
    assert "needs `networks` (torch)" in north("approve", "--yes").ends(1)
    assert (folder / APPROVALS_FILE).read_bytes() == approved

    serving = north("serve")
    for name in deployment.names[1:]:
        deployment.hospital(name)
    assert "north declines" in deployment.coordinator(deployment.new_out(), *NETWORK).ends(1)
    assert "needs `networks` (torch)" in serving.output and "Traceback" not in serving.output
    assert not any("masked_with" in entry for entry in deployment.audit("north"))


def test_common_files_need_no_extra_and_other_sources_name_theirs(deployment):
    north, folder = light_client(deployment, []), deployment.network / "north"
    table = pd.read_csv(folder / DATA)
    table.to_excel(folder / "patients.xlsx", index=False)
    table.to_parquet(folder / "patients.parquet")
    with closing(sqlite3.connect(folder / "patients.db")) as database:
        table.to_sql("patients", database, index=False)
    for file in ("patients.xlsx", "patients.parquet"):
        deployment.edit_site("north", data={"file": file})
        north("check").ends()
    deployment.edit_site("north", data={"database": "patients.db", "query": "select * from patients"})
    assert "needs `database` (sqlalchemy)" in north("check").ends(1)
    light_client(deployment, ["database"])("check").ends()
    table.to_stata(folder / "patients.dta", write_index=False)
    deployment.edit_site("north", data={"file": "patients.dta"})
    assert "needs `readers`" in north("check").ends(1)
    light_client(deployment, ["readers"])("check").ends()


def test_whatever_a_hospitals_code_imports_is_in_a_group():
    imported = {
        name.partition(".")[0]
        for package in ("client", "common")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names])
    }
    providers, gathered = packages_distributions(), distributions(wheels.EXTRAS) | {"consilium"}
    assert not {
        name for name in imported & providers.keys() if not gathered & set(map(canonicalize_name, providers[name]))
    }
    assert list(EXTRAS) == wheels.EXTRAS


def test_pip_installs_a_pinned_wheel_and_refuses_an_altered_one(tmp_path):
    wheel = tmp_path / "trial_package-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        folder = "trial_package-1.0.dist-info"
        archive.writestr(f"{folder}/METADATA", "Metadata-Version: 2.1\nName: trial-package\nVersion: 1.0\n")
        archive.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{folder}/RECORD", "")
    wheels.pin(tmp_path)
    page = (ROOT / "docs" / "installing.md").read_text().replace("\\\n", "")
    (documented,) = [line.partition("/pip ")[2] for line in page.splitlines() if "/pip install" in line]
    command = [sys.executable, "-m", "pip", *documented.split(), "--dry-run"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("added.py", "")
    assert b"DO NOT MATCH THE HASHES" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr
