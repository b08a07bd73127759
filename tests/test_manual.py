"""The manual's commands run as written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from common.study import load_study
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(("page", "reports"), [("README.md", 2), ("docs/running.md", 3)])
def test_the_commands_run_as_written(tmp_path, page, reports):
    """In an empty folder, with the real Makefile and this environment standing in for its .venv."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    commands = [line for block in blocks for line in block.splitlines() if not line.startswith("make test")]
    (tmp_path / "Makefile").symlink_to(ROOT / "Makefile")
    programs = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "MAKEFLAGS": f"BIN={programs} READY="}
    for inherited in ("ARGS", "OUT", "STUDY", "DATA", "NETWORK"):
        environment.pop(inherited, None)
    for command in commands:
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
    assert len(list(tmp_path.glob("outputs/*/report.html"))) == reports


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor and path.exists() else []
        anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        if not path.exists() or (anchor and anchor not in anchors):
            broken.append(f"{target}#{anchor}")
    assert not broken


def test_the_worked_example_and_the_published_model_run_as_written(tmp_path, shared_data):
    page = (ROOT / "docs" / "regression.md").read_text()
    study, published = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert yaml.safe_load(study)["formulas"] == load_study("stroke_paper").formulas
    (tmp_path / "published.yaml").write_text(published)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "DATA": str(shared_data)}
    for command in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        done = subprocess.run(
            f"{command} explain.patients=0", shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
    made = {path.stem for path in (tmp_path / "outputs" / "paper").glob("[tf]*/*")}
    assert made >= {"sample-size", "effects", "joint-tests", "contrasts", "equation", "bootstrap", "instability"}
    assert (tmp_path / "outputs" / "updated" / "tables" / "before-and-after.csv").exists()
