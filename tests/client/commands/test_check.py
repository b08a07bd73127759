import re

import pytest

from client.commands.check import check
from client.data.mapping import DataMapping
from common.errors import DataError
from common.study import Study, load_study
from common.yamlfile import YamlSection, read_yaml
from simulation.cohorts import COHORTS
from tests.support import ROOT

STUDY = Study.model_validate(
    {
        "name": "t",
        "outcome": {"column": "y", "classes": [0, 1]},
        "variables": {"[red]t": {"type": "number", "range": [30, 43], "unit": "°C"}},
        "exclude": {"cold": "'[red]t' < 33"},
    }
)


class Site(YamlSection):
    data: DataMapping


def report(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_the_report_counts_rows_reasons_and_values_and_suspects_a_wrong_unit(tmp_path, capsys):
    (tmp_path / "p.csv").write_text("[red]t,y\n36.5,0\n98.6,1\n32,0\n37,\n<38,1\n99,0\n")
    check(STUDY, DataMapping(file="p.csv", censored="limit"), tmp_path)
    text = report(capsys)
    assert "read 6 excluded: cold 1 excluded: outcome unknown 1 kept 4 outcome: 0 2 outcome: 1 2" in text
    assert "[red]t 2 (50.0%) 2 (33.3%) median 37.25 °C" in text
    assert "`censored: limit`: 1" in text
    assert "33% of [red]t is outside 30 to 43 °C" in text


def test_a_file_with_no_patient_left_fails_after_showing_why(tmp_path, capsys):
    (tmp_path / "p.csv").write_text("[red]t,y\n32,0\n")
    with pytest.raises(DataError, match="No patient is left"):
        check(STUDY, DataMapping(file="p.csv"), tmp_path)
    assert "excluded: cold 1" in report(capsys)


def test_time_series_are_reported_with_what_was_left_out(tmp_path, capsys):
    folder = COHORTS["covid"](tmp_path) / "hospital2"
    site = DataMapping(file="admissions.csv", like="hospital2", measurements=["blood-counts.csv", "vital-signs.csv"])
    check(load_study("covid"), site, folder)
    text = report(capsys)
    assert re.search(r"temperature \d+ \(1\d.\d%\) \d+ \(0.\d%\) median 37\S* °C", text)
    assert "outside the study's windows" in text
    assert "ready: 1,642 patients" in text


def test_the_walk_through_runs_as_written(tmp_path, capsys):
    page = (ROOT / "docs" / "from-export-to-check.md").read_text(encoding="utf-8")
    study, export, first, problems, second, result = re.findall(r"```(?:yaml|csv|text)\n(.*?)```", page, re.DOTALL)
    (tmp_path / "study.yaml").write_text(study, encoding="utf-8")
    (tmp_path / "export.csv").write_text(export, encoding="utf-8")

    def run(site):
        (tmp_path / "site.yaml").write_text(site, encoding="utf-8")
        check(load_study(tmp_path / "study.yaml"), read_yaml(tmp_path / "site.yaml", Site).data, tmp_path)

    with pytest.raises(DataError) as caught:
        run(first)
    assert str(caught.value).split() == problems.split()
    run(second)
    assert report(capsys).replace("─", "").split() == result.replace("─", "").split()
