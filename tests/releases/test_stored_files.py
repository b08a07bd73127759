"""What a release stored opens whole. Each folder here was written by that release, with write.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from client.approval import PROPOSAL_FILE, Proposal
from client.data.load import load_example
from client.prediction import predict
from common.errors import ConsiliumError
from common.files import read_json
from common.limits import check_study_size
from common.predictors import SavedModel
from server.checkpoint import CHECKPOINT_FILE, Checkpoint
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
    ("name", "kind"),
    [
        ("results.json", Results),
        (PROPOSAL_FILE, Proposal),
        *((f"{model}/model.json", SavedModel) for model in ("logistic", "mlp", "glm", "xgboost")),
    ],
)
def test_every_value_is_kept(name, kind):
    assert_kept(json.loads((RELEASED / name).read_text()), read_json(RELEASED / name, kind).model_dump(mode="json"))


@pytest.mark.parametrize("model", ["logistic", "mlp", "glm", "xgboost"])
def test_a_model_gives_the_risks_that_it_gave(tmp_path, model):
    saved = SavedModel.read(RELEASED / model)
    patients = load_example(saved.study, RELEASED / "patients.csv")
    predict(saved, patients, tmp_path / "risks.csv", explain=False, waterfall=None)
    found, expected = (pd.read_csv(folder / "risks.csv")["p_1"] for folder in (tmp_path, RELEASED / model))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_results_are_still_described_as_they_were_made(tmp_path):
    write_report(Results.read(RELEASED), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "learning rate 0.1, weight decay 0.01" in page and "pooled gradient" not in page and "deciles" not in page


def test_an_unfinished_run_is_recognised_and_left_alone(tmp_path):
    path = Path(shutil.copy(RELEASED / CHECKPOINT_FILE, tmp_path))
    with pytest.raises(ConsiliumError, match="unfinished run of an earlier release"):
        Checkpoint(path, b"")
    assert path.read_bytes() == (RELEASED / CHECKPOINT_FILE).read_bytes()


def test_a_model_past_the_limits_of_a_run_still_opens(monkeypatch):
    monkeypatch.setattr("common.limits.MAX_COLUMNS", 1)
    saved = SavedModel.read(RELEASED / "mlp")
    with pytest.raises(ConsiliumError, match="the limit is 1"):
        check_study_size(saved.study)
