"""What a release stored opens whole. Each folder here was written by that release, with write.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from client.commands.predict import predict
from client.data.load import load_example, load_patients
from client.gate.approval import PROPOSAL_FILE, Approvals, Proposal, Scope, approved_data, read_approvals
from client.gate.audit import AUDIT_FILE, read_audit
from client.gate.budget import Ledger
from client.site import SiteFile
from common import formats
from common.errors import ConsiliumError
from common.models.limits import check_study_size
from common.models.saved import SavedModel
from common.study import load_study
from common.study.definition import bundled_studies
from server.federation.checkpoint import CHECKPOINT_FILE, Checkpoint
from server.federation.enrolment import Authority
from server.report import write_report
from server.results import Results

RELEASED = Path(__file__).parent / "0.1.0"


def assert_kept(stored, opened, where=""):
    """Every value of the stored file is in what was opened."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_kept(value, opened[key], f"{where}.{key}")
    elif isinstance(stored, list):
        for value, found in zip(stored, opened, strict=True):
            assert_kept(value, found, where)
    else:
        assert opened == stored, where


@pytest.mark.parametrize(
    ("name", "kind", "format_"),
    [
        ("results.json", Results, formats.RESULTS),
        (PROPOSAL_FILE, Proposal, formats.PROPOSAL),
        ("north/approvals.json", Approvals, formats.APPROVALS),
        ("north/budget.json", Ledger, formats.LEDGER),
        *((f"{model}/model.json", SavedModel, formats.MODEL) for model in ("logistic", "mlp", "glm", "xgboost")),
    ],
)
def test_every_value_is_kept_and_a_later_format_is_refused_with_advice(tmp_path, name, kind, format_):
    stored, opened = json.loads((RELEASED / name).read_text()), format_.read(RELEASED / name, kind)
    kept = opened.model_dump(mode="json")
    if kind is SavedModel:  # Its columns and their scaling are now its design.
        design = opened.model.design
        scaling = {"mean": design.centres.tolist(), "deviation": design.scales.tolist()}
        kept["model"] |= {"columns": design.places(opened.study), "scaling": scaling}
        assert [term.name for term in design.terms] == stored["inputs"]
    assert_kept(stored | {"format": format_.version}, kept)
    (tmp_path / "later.json").write_text(json.dumps(stored | {"format": format_.version + 1, "new": 1}))
    with pytest.raises(ConsiliumError, match=r"later release.*Upgrade Consilium"):
        format_.read(tmp_path / "later.json", kind)


def test_an_approval_still_names_its_study_and_its_data_but_covers_no_run():
    folder = RELEASED / "north"
    site, plan = SiteFile.read(folder), formats.PROPOSAL.read(folder / PROPOSAL_FILE, Proposal).plan
    study = site.own_study(folder)
    data = load_patients(study, site.data, folder).fingerprint().hex()
    (approval,) = read_approvals(folder)
    assert approval.scope == Scope.of(plan.model_copy(update={"study": study})) and approval.data == data
    assert approved_data(folder, plan, "run") == set()


def test_the_bundled_studies_keep_their_digests():
    digests = json.loads((RELEASED / "digests.json").read_text())
    assert {name: load_study(name).digest for name in digests} == digests


def test_an_audit_log_is_read_whole_around_a_line_that_is_not(tmp_path):
    lines = (RELEASED / "north" / AUDIT_FILE).read_text().split("\n")[1:]
    (tmp_path / AUDIT_FILE).write_text("\n".join([lines[0], '{"format": 99}', *lines[1:]]))
    runs, unread = read_audit(tmp_path)
    assert sum(run.messages.total() for run in runs.values()) == len(lines) > 10 and unread == [2]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("site.yaml", SiteFile.read),
        ("study.yaml", lambda folder: load_study(folder / "study.yaml")),
        ("coordinator.yaml", lambda folder: Authority(folder.parent).settings()),
    ],
)
def test_a_file_that_people_write_opens_and_a_later_one_is_told_from_a_mistake(tmp_path, name, read):
    folder = Path(shutil.copytree(RELEASED / "north", tmp_path / "coordinator"))
    assert read(folder).format == 1
    (folder / name).write_text((folder / name).read_text().replace("format: 1\n", "") + "format: 2\nnew_key: 1\n")
    with pytest.raises(ConsiliumError, match="Upgrade Consilium"):
        read(folder)


@pytest.mark.parametrize("model", ["logistic", "mlp", "glm", "xgboost"])
def test_a_model_gives_the_risks_that_it_gave(tmp_path, model):
    saved = SavedModel.read(RELEASED / model)
    patients = load_example(saved.study, RELEASED / "patients.csv")
    predict(saved, patients, tmp_path / "risks.csv", explain=False, waterfall=None)
    found, expected = (pd.read_csv(folder / "risks.csv")["p_1"] for folder in (tmp_path, RELEASED / model))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", bundled_studies())
def test_an_earlier_models_places_become_the_right_terms_in_any_study(name):
    study = load_study(name)
    model = {"columns": list(range(len(study.columns))), "forest": {"bins": {}}}
    saved = formats.MODEL.upgraded(Path(), {"format": 1, "study": study.model_dump(mode="json"), "model": model})
    assert saved["model"]["design"]["terms"] == [column._asdict() for column in study.columns]


def test_results_are_still_described_as_they_were_made(tmp_path):
    write_report(Results.read(RELEASED), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "learning rate 0.1, weight decay 0.01" in page and "pooled gradient" not in page and "deciles" not in page


def test_an_unfinished_run_is_recognised_and_left_alone(tmp_path):
    path = Path(shutil.copy(RELEASED / CHECKPOINT_FILE, tmp_path))
    with pytest.raises(ConsiliumError, match="unfinished run of an earlier release"):
        Checkpoint(path, b"").load()
    assert path.read_bytes() == (RELEASED / CHECKPOINT_FILE).read_bytes()


def test_a_model_past_the_limits_of_a_run_still_opens(monkeypatch):
    monkeypatch.setattr("common.models.limits.MAX_COLUMNS", 1)
    saved = SavedModel.read(RELEASED / "mlp")
    with pytest.raises(ConsiliumError, match="the limit is 1"):
        check_study_size(saved.study)
