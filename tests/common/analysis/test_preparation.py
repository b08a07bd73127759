import logging

import numpy as np
import pytest

from common.command import log
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from tests.support import run, synthetic_table, write_study


def test_scaling_comes_from_training_patients_only(tmp_path):
    table = synthetic_table().assign(part=lambda t: np.array(["train", "validation", "test"])[t.index % 3])
    table.loc[table["part"] != "train", "x3"] += 30
    design = SavedModel.read(
        run(tmp_path, *write_study(tmp_path, table), "model=glm", "split.column=part")[1] / "model"
    ).model.design
    train = table.loc[table["part"] == "train", "x3"]
    assert (design.centres[3], design.scales[3]) == pytest.approx((train.mean(), train.std(ddof=0)), rel=1e-12)


def test_a_variable_that_is_too_often_missing_in_the_pooled_data_is_dropped(tmp_path):
    table = synthetic_table()
    table.loc[table["hospital"] == "D", "x2"] = np.nan
    table.loc[table["hospital"].isin(["A", "B"]), "x3"] = np.nan
    results, out = run(tmp_path, *write_study(tmp_path, table, max_missing=0.5), "model=glm")
    inputs = SavedModel.read(out / "model").inputs
    assert "x2" in inputs and "x3" not in inputs and "x3" in results.notes[0]


@pytest.mark.parametrize("factor", [88.4, 1 / 88.4])
def test_only_the_hospital_with_a_wrong_unit_hears_of_it(tmp_path, factor, caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    table = synthetic_table()
    table["x4"] = np.exp(table["x4"] / 2) / 5 * np.where(table["hospital"] == "C", factor, 1)
    with caplog.at_level(logging.WARNING, log.name):
        results, _ = run(tmp_path, *write_study(tmp_path, table), "model=glm")
    assert [message.partition(" is ")[0] for message in caplog.messages if "site.yaml" in message] == [
        "C: the mean of x4"
    ]
    (warning,) = (text for text in results.warnings if "unit" in text)
    assert ": x4." in warning and " C" not in warning


@pytest.mark.parametrize(
    ("group", "has_age", "has_flag"), [("all", True, True), ("discrete", False, True), ("continuous", True, False)]
)
def test_feature_groups(tmp_path, group, has_age, has_flag):
    inputs = SavedModel.read(run(tmp_path, f"features={group}", "model.rounds=1")[1] / "model").inputs
    assert ("age" in inputs, any(name.startswith("age_") for name in inputs), "cancer" in inputs) == (
        has_age,
        has_flag,
        True,
    )


def test_an_outcome_that_no_training_patient_has_is_named(tmp_path):
    study = write_study(tmp_path, synthetic_table(200), outcome={"column": "y", "classes": [0, 1, "severe"]})
    with pytest.raises(ConsiliumError, match="No training patient has the outcome 'severe'"):
        run(tmp_path, *study)


def test_too_few_events_are_warned_of(tmp_path):
    few, many = (
        run(tmp_path, *write_study(tmp_path, synthetic_table(n)), "model=glm")[0].warnings for n in (250, 2500)
    )
    assert ["overfitted" in few[0], "validate" in few[-1]] == [True, True] and not many
