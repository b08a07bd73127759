"""A fit that failed is never presented as a model, and gross miscalibration comes first."""

import re

import numpy as np
import pytest

from common.errors import ConsiliumError
from server.commands.terminal import print_results
from tests.support import run, synthetic_table, table_of, unbounded, write_study

NORMAL = np.random.default_rng(0).normal(size=(8000, 3))
PARTS = np.tile(["train", "validation"], 4000)


def test_plain_training_that_oscillates_is_stopped_with_the_cause(tmp_path):
    values = NORMAL[:, :1] + np.random.default_rng(1).normal(size=(8000, 40)) / 4
    study = write_study(tmp_path, table_of(values, 1.5 * NORMAL[:, 0] - 5))
    with pytest.raises(ConsiliumError, match=r"diverged.*model\.learning_rate, or use averaging=guided"):
        run(tmp_path, *study, "averaging=plain", "model.learning_rate=1", "model.early_stopping=0")


def test_logistic_regression_goes_on_past_rounds_that_would_leave_it_unfinished(tmp_path):
    study = write_study(tmp_path, table_of(NORMAL, 3 * NORMAL[:, 0] - 4))
    short, whole = (run(tmp_path, *study, *more)[0] for more in (["model.rounds=1"], []))
    assert 1 < short.rounds <= whole.rounds and f"went on to round {short.rounds}" in short.notes[0]
    assert short.losses[-1].train < 1.01 * whole.losses[-1].train < short.losses[1].train


def test_logistic_regression_that_cannot_get_there_keeps_no_model(tmp_path, monkeypatch):
    monkeypatch.setattr("client.answers.averaging.training.Trainer.descend", lambda *_: None)
    with pytest.raises(ConsiliumError, match="far from its best fit"):
        run(tmp_path, *write_study(tmp_path, synthetic_table(300)))
    assert not list(tmp_path.rglob("model.json"))


def test_plain_training_that_is_cut_short_says_so_first(tmp_path):
    results, _ = run(tmp_path, *write_study(tmp_path, synthetic_table()), "averaging=plain", "model.rounds=2")
    assert results.warnings[0] == results.alarms[0] and "unfinished" in results.alarms[0]


@pytest.mark.parametrize(
    ("shift", "slope", "said"),
    [
        (1.2, 1, "far too low"),
        (-1.2, 1, "far too high"),
        (0.5, 0.4, "far too extreme"),
        (-1.5, 2, "too close together"),
    ],
)
def test_gross_miscalibration_leads_the_report_and_the_console(tmp_path, capsys, shift, slope, said):
    table = table_of(NORMAL, np.where(PARTS == "train", NORMAL[:, 0], shift + slope * NORMAL[:, 0]) - 2.5)
    study = write_study(tmp_path, table.assign(part=PARTS))
    results, out = run(tmp_path, *study, "split.column=part", report=True)
    (alarm,) = results.alarms
    assert said in alarm and "validation" in alarm and results.warnings[0] == alarm
    assert said in re.search(r"</h2>\s*<p(.*?)</p>", (out / "report.html").read_text(), re.DOTALL)[1]
    print_results(results, out)
    assert capsys.readouterr().out.splitlines()[1].startswith("Caution: Do not act")


def test_risks_far_too_high_are_caught_even_where_the_events_are_too_few_to_publish(tmp_path):
    table = table_of(NORMAL, np.where(PARTS == "train", NORMAL[:, 0] - 3, -20)).assign(part=PARTS)
    results, _ = run(tmp_path, *write_study(tmp_path, table), "split.column=part")
    assert "far too high" in results.alarms[0]


def test_chance_alone_raises_no_alarm(tmp_path):
    study = write_study(tmp_path, synthetic_table(500))
    assert not any(run(tmp_path, *study, f"seed={seed}")[0].alarms for seed in range(20))


@pytest.mark.parametrize("classes", [2, 3])
def test_glm_names_the_variable_whose_extreme_values_drive_its_fit(tmp_path, classes):
    table = synthetic_table(4000, classes)
    clean, _ = run(tmp_path, *write_study(tmp_path, table), "model=glm")
    table.loc[:9, "x1"] = 9999
    mistyped, _ = run(tmp_path, *write_study(tmp_path, table, variables=unbounded(table)), "model=glm")
    assert not any("xtreme" in text for text in clean.warnings)
    assert any("Extreme values drive the fit of: x1." in text for text in mistyped.warnings)


@pytest.mark.parametrize("values", [np.exp(2 * NORMAL[:, 0]), np.where(NORMAL[:, 2] > 1.15, 999, NORMAL[:, 0])])
def test_glm_names_a_skewed_lab_or_a_common_code_that_spoils_its_fit(tmp_path, values):
    table = table_of(np.column_stack([values, NORMAL[:, 1]]), 1.5 * NORMAL[:, 0] - 1).assign(part=PARTS)
    study = write_study(tmp_path, table, variables=unbounded(table))
    results, _ = run(tmp_path, *study, "model=glm", "split.column=part")
    assert any("drive the fit of: x0." in text for text in results.warnings)
