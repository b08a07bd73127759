"""FedAvg on its defaults against scikit-learn on the pooled rows. benchmarks/pooling.py runs a hundred cohorts."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import pooling
from common.models.saved import SavedModel
from server.app import coordinate
from server.federation.checkpoint import Checkpoint
from tests.support import ROOT, inline_network, risks, run, synthetic_table, table_of, unbounded, write_study

SKEWED = ["distribution=non_iid_strong", "sites=5", "split.column=part"]


def rare_and_correlated(random):
    severity = random.normal(size=(20_000, 1))
    values = 0.9 * severity + 0.45 * random.normal(size=(20_000, 30))
    return values, values, 1.5 * severity[:, 0] - 5.5


def near_twins(random):
    weight, gain = random.normal(80, 18, 6000), random.normal(0, 1, 6000)
    return np.column_stack([weight, weight + gain]), np.column_stack([weight, gain]), 1.2 * gain - 2


def mistyped(random):
    age = random.normal(65, 12, (6000, 2))
    return np.where(random.random(age.shape) < 0.002, 9999, age), age, 0.1 * (age[:, 0] - 65) - 2


def log_normal(random):
    logs = random.normal(size=(6000, 4))
    return np.exp(2.5 * logs), logs, logs @ [1.4, 0.8, 0.5, 0] - 2.5


def with_parts(table):
    return table.assign(part=np.array(["train"] * 5 + ["validation"] + ["test"] * 4)[table.index % 10])


@pytest.mark.parametrize("model", ["logistic", "mlp"])
@pytest.mark.parametrize("cohort", [rare_and_correlated, near_twins, mistyped, log_normal])
def test_hard_cohorts_are_fitted_as_well_as_their_true_variables_would_be(tmp_path, cohort, model):
    recorded, true, log_odds = cohort(np.random.default_rng(5))
    table = with_parts(table_of(recorded, log_odds))
    results, _ = run(tmp_path, *write_study(tmp_path, table, variables=unbounded(table)), *SKEWED, f"model={model}")
    train, test = table["part"] == "train", table["part"] == "test"
    reference = LogisticRegression(solver="newton-cholesky").fit(true[train], table["y"][train])
    assert results.metrics["test"].auc > roc_auc_score(table["y"][test], reference.decision_function(true[test])) - 0.01
    assert results.metrics["train"].observed_expected == pytest.approx(1, abs=0.02) and not results.alarms


@pytest.mark.parametrize("seed", [1, 7, 16, 20, 23, 41, 66])
def test_varied_cohorts_reach_the_pooled_fit(seed):
    gap = pooling.trial(seed, "logistic", tuned=False).gaps["the same ridge"]
    assert abs(gap.auc) < 0.003 and abs(gap.log_loss) < 0.01 and abs(gap.mean_risk) < 0.05


@pytest.mark.parametrize(
    "settings",
    [
        ["strategy=fedprox", "strategy.mu=1"],
        ["strategy.fraction=0.4"],
        ["model.epochs=2", "model.batch_size=50"],
        ["model.steps=1"],
        ["model.learning_rate=1e9"],
        ["model.learning_rate=1e-4"],
        ["model.weight_decay=0.001"],
    ],
    ids=" ".join,
)
def test_other_settings_reach_the_same_optimum(settings):
    gap = pooling.trial(24, "logistic", settings, tuned=False).gaps["the same ridge"]
    assert abs(gap.auc) < 0.001 and abs(gap.log_loss) < 0.002


def test_the_ridge_is_strong_where_there_is_mostly_noise_and_beats_a_fixed_one(tmp_path):
    values = np.random.default_rng(0).normal(size=(1500, 120))
    table = with_parts(table_of(values, values[:, :40].sum(axis=1) / 8 - 1))
    study = write_study(tmp_path, table, variables=unbounded(table))
    results, out = run(tmp_path, *study, *SKEWED)
    train, test = table["part"] == "train", table["part"] == "test"
    fixed = LogisticRegression().fit(values[train], table["y"][train]).predict_proba(values[test])
    assert 100 < results.ridge < 400  # The true coefficients' mean square is 1 / 192.
    assert log_loss(table["y"][test], risks(out, study[1])[test]) < 0.9 * log_loss(table["y"][test], fixed)


@pytest.mark.parametrize("sites", [3, 30])
def test_the_ridge_spares_a_signal_between_close_variables_however_few_patients_each_hospital_has(tmp_path, sites):
    random = np.random.default_rng(0)
    values = random.normal(size=(4400, 1)) + 0.3 * random.normal(size=(4400, 20))
    table = table_of(values, 4 * (values[:, 0] - values[:, 1])).assign(part=["train"] * 400 + ["test"] * 4000)
    results, _ = run(tmp_path, *write_study(tmp_path, table), "split.column=part", f"sites={sites}")
    assert results.metrics["test"].auc > 0.79


@pytest.mark.parametrize("seed", [36, 1012], ids=["a signal between twins", "more weights than patients"])
def test_the_ridge_predicts_about_as_well_as_one_chosen_by_cross_validation(seed):
    assert pooling.trial(seed, "logistic").gaps["a ridge by five-fold cross-validation"].log_loss < 0.02


def test_a_network_with_almost_no_validation_events_does_not_learn_the_noise():
    gap = pooling.trial(2077, "mlp").gaps["the same ridge"]
    assert gap.log_loss < 0.01 and abs(gap.mean_risk) < 0.05


def test_separation_ends_in_a_finite_model(tmp_path):
    table = synthetic_table(800, missing=0).assign(y=lambda table: (table["x0"] > 0.5).astype(int))
    results, out = run(tmp_path, *write_study(tmp_path, table))
    assert results.metrics["test"].auc > 0.99 and np.isfinite(SavedModel.read(out / "model").model.weights).all()


@pytest.mark.parametrize("settings", [["model=mlp"], ["model=cnn"], ["model=mlp", "strategy=fedprox"]], ids=" ".join)
def test_a_network_learns_what_no_line_can_under_label_skew(tmp_path, settings):
    values = np.random.default_rng(0).normal(size=(5000, 4))
    table = with_parts(table_of(values, 2 * np.abs(values[:, 0]) + values[:, 1] / 2 - 3))
    results, _ = run(tmp_path, *write_study(tmp_path, table), *SKEWED, *settings, "compare=[logistic]")
    assert results.metrics["test"].auc > results.comparisons["logistic"].metrics["test"].auc + 0.12
    assert results.metrics["train"].observed_expected == pytest.approx(1, abs=0.02)


def test_a_network_recovers_from_a_rate_that_is_far_too_high(tmp_path):
    arguments = ["model=mlp", "model.learning_rate=300", "model.rounds=30", "compare=[logistic]"]
    results, _ = run(tmp_path, *write_study(tmp_path, synthetic_table()), *arguments)
    assert results.metrics["train"].brier <= results.comparisons["logistic"].metrics["train"].brier


@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_a_fit_resumed_from_any_total_is_the_same(tmp_path, monkeypatch, model):
    """The coordinator dies at every 23rd thing that it saves."""

    class Killed(BaseException):
        pass

    def dying(checkpoint, *entry, record=Checkpoint.record):
        record(checkpoint, *entry)
        saves.append(None)
        if not len(saves) % 23:
            raise Killed

    table = synthetic_table(900).assign(x1=lambda table: np.exp(table["x1"]))
    arguments = [*write_study(tmp_path, table), f"model={model}", "model.rounds=12", "distribution=non_iid_strong"]
    expected, saves = (run(tmp_path, *arguments)[1] / "model" / "model.json").read_bytes(), []
    monkeypatch.setattr("server.federation.checkpoint._EVERY_S", -1)
    monkeypatch.setattr(Checkpoint, "record", dying)
    with inline_network(tmp_path, *arguments) as (grid, job):
        while not (job.out / "results.json").exists():
            with suppress(Killed):
                coordinate(grid, replace(job, simulated=None))
    assert len(saves) > 40 and (job.out / "model" / "model.json").read_bytes() == expected


def test_logistic_regression_runs_without_torch(tmp_path):
    program = "import sys; from tests.support import run; run(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT, check=True)
