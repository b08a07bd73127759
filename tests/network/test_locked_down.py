"""Machines as hospitals' IT departments set them up: nothing writable but the data, and an old console."""

import shutil

from tests.network.deployment import Deployment, model_in
from tests.support import ROOT, synthetic_table, write_study


def test_a_run_needs_no_writable_home_or_package_folder(deployment, tmp_path, monkeypatch):
    """Permissions do not stop root, but nobody can make a folder where a file is."""
    installed, home = tmp_path / "installed", tmp_path / "home"
    for package in ("client", "common", "conf", "server"):
        shutil.copytree(ROOT / package, installed / package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (home, *(module.with_name("__pycache__") for module in installed.rglob("__init__.py"))):
        path.touch()
    for variable in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(variable, raising=False)
    locked = {"PYTHONPATH": str(installed), "HOME": str(home)}
    arguments = ["model=xgboost", "model.trees=3", "explain.patients=100", "hospitals=[north]"]
    deployment.edit_site("north", policy={"min_sites": 1, "own_results": True, "tree_histograms": True})
    deployment.approve(*arguments)

    out = deployment.new_out()
    hospital = deployment.hospital("north", environment=locked)
    said = deployment.coordinator(out, *arguments, environment=locked).ends() + hospital.output
    assert model_in(out) and (out / "report.html").exists()
    assert list((deployment.network / "north").rglob("waterfall.png"))
    assert not any(word in said.lower() for word in ("traceback", "cache", "matplotlib", "warning"))


def test_a_console_that_lacks_a_letter_shows_its_code(tmp_path):
    table = synthetic_table(300).drop(columns="hospital").rename(columns={"x0": "x年龄"})
    named, console = write_study(tmp_path, table, name="研究"), {"PYTHONIOENCODING": "cp1252"}
    with Deployment(tmp_path, table=table, approved=False) as deployment:
        check = deployment.module("client", "check", "--site", "north", environment=console)
        run = deployment.module(
            "simulation", *named, "model=glm", "runtime=inline", "explain.patients=0", environment=console
        )
        assert r"x\u5e74\u9f84" in check.ends() and r"\u7814\u7a76" in run.ends()
