"""Whole private_trees runs on synthetic patients: the model, the budget, and restarts."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shap
import xgboost

from benchmarks.private_accuracy import SPREADS, held_out_auc
from client.app import HospitalApp
from client.gate.budget import Ledger
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.privacy.accounting import epsilon_of
from common.protocol.messages import Payload
from common.protocol.policy import Policy
from common.study import load_study
from server.app import coordinate
from server.federation.messenger import Declined
from server.job import Job
from simulation import runtimes
from simulation.partition import partition
from simulation.simulate import load_pooled
from tests.support import configure, inline_network, run, synthetic_table, write_study

PRIVATE = "model=private_trees"
SHORT = (PRIVATE, "model.trees=90")
RANGED = {f"x{index}": {"type": "number", "range": [-5, 5]} for index in range(6)} | {
    "smoker": {"type": "flag"},
    "ward": {"type": "category", "levels": ["a", "b", "c"]},
}


def study_of(folder, patients=2000, classes=2):
    return write_study(folder, synthetic_table(patients, classes), variables=RANGED)


def spent(job, name="A"):
    return epsilon_of(Ledger.read(runtimes.hospital_folder(job.out, name)).total, 1e-5)


def intercept(grid, act):
    """Calls `act(replies)` in place of delivering the third round's answers."""
    deliver, seen = grid.send_and_receive, []

    def delivering(messages, timeout=None):
        replies = deliver(messages, timeout=timeout)
        seen.append(Payload.inside(messages[0]).value()["kind"])
        return act(replies) if seen[-1] == "Leaves" and seen.count("Leaves") == 3 else replies

    grid.send_and_receive = delivering
    return seen


def restart(grid, node):
    grid.apps[node] = HospitalApp(grid.apps[node]._site)


def test_under_the_default_policy_processes_refuse_xgboost_and_train_private_trees_to_a_report(tmp_path):
    study = study_of(tmp_path)
    exact, private = configure(tmp_path, *study, "model=xgboost"), configure(tmp_path, *study, PRIVATE)
    definition, _ = private.study_and_model()
    spread = partition(load_pooled(definition, private.data), private.distribution, 3, 0, 0)
    with runtimes.processes(spread, private.out, Policy()) as (grid, roster):
        with pytest.raises(Declined, match=r"model=private_trees.*`tree_histograms: yes`"):
            coordinate(grid, Job(definition, exact.settings(test_hospitals=False), roster, exact.out, 300))
        job = Job(definition, private.settings(test_hospitals=False), roster, private.out, 300)
        results = coordinate(grid, job).results
    assert (results.privacy.epsilon, results.privacy.delta, results.own_results) == (3, 1e-5, False)
    assert results.metrics["test"].auc > 0.72
    assert results.traffic.round_trips == 22
    assert "covers the training patients only" in (job.out / "report.html").read_text()
    assert [spent(job, name) for name in roster] == pytest.approx([3] * 3)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_model_is_nearly_as_good_as_xgboosts_and_stock_tools_load_and_explain_it(tmp_path, classes):
    study = study_of(tmp_path, 8000, classes)
    exact, _ = run(tmp_path, *study, "model=xgboost", "model.trees=80")
    results, out = run(tmp_path, *study, PRIVATE, "explain.patients=200")
    assert results.metrics["test"].auc > exact.metrics["test"].auc - 0.035
    assert results.metrics["test"].brier < 1.1 * exact.metrics["test"].brier
    assert set(list(results.explanation.importance)[:4]) == {"x0", "x1", "smoker", "ward"}
    assert len(results.losses) == results.rounds + 1
    assert results.losses[-1].validation < 0.9 * results.losses[0].validation

    saved, booster = SavedModel.read(out / "model"), xgboost.Booster(model_file=out / "model" / "xgboost.json")
    table = saved.model.design.matrix(load_pooled(saved.study, configure(tmp_path, *study).data).values, np.arange(50))
    explainer = shap.TreeExplainer(booster, feature_perturbation="tree_path_dependent")
    margins = booster.predict(xgboost.DMatrix(table), output_margin=True)
    assert np.isnan(table).any() and booster.num_boosted_rounds() == 300
    np.testing.assert_allclose(explainer.shap_values(table).sum(axis=1) + explainer.expected_value, margins, atol=1e-4)
    covers = saved.model.forest.covers
    assert covers.min() > 0
    np.testing.assert_allclose(covers[:, :3], covers[:, 1::2] + covers[:, 2::2], rtol=1e-6)


def test_missing_values_that_carry_the_signal_are_learned_and_one_variable_does_not_diverge(tmp_path):
    table = synthetic_table(6000, missing=0)[["x2", "hospital", "y"]]
    table.loc[(table["y"] == 1) ^ (np.arange(6000) % 10 == 0), "x2"] = np.nan
    results, _ = run(tmp_path, *write_study(tmp_path, table), *SHORT, "model.epsilon=1000")
    assert results.metrics["test"].auc > 0.85
    assert results.metrics["test"].brier < 0.1


@pytest.mark.parametrize(
    "arguments",
    [
        ("model.epsilon=0.01", "model.trees=1", "sites=1"),
        ("model.max_bin=2", "model.max_depth=1", "model.eta=1", "model.trees=3", "sites=2"),
        ("model.max_bin=256", "model.max_depth=6", "model.shrinkage=0", "model.trees=4", "split.validation=0"),
    ],
)
def test_extreme_settings_on_a_few_patients_still_give_a_finite_model(tmp_path, arguments):
    results, out = run(tmp_path, *study_of(tmp_path, 100, 3), PRIVATE, "min_cell=1", *arguments)
    forest = SavedModel.read(out / "model").model.forest
    assert all(np.isfinite(part).all() for part in (forest.base, forest.trees.values, forest.covers, forest.gains))
    assert forest.covers.min() > 0
    assert (
        json.loads((out / "results.json").read_text())["privacy"]["epsilon"] == results.settings.tree_models[0].epsilon
    )


def test_a_number_with_no_range_is_named_before_anything_is_spent(tmp_path):
    study = write_study(tmp_path, synthetic_table(200), variables=RANGED | {"x3": {"type": "number"}})
    with inline_network(tmp_path, *study, PRIVATE) as (grid, job):
        with pytest.raises(ConsiliumError, match=r"gives none for: x3\. Give each a `range"):
            coordinate(grid, job)
        assert spent(job) == 0


def test_a_spent_budget_stops_the_next_run_before_any_sum_even_after_a_restart(tmp_path):
    with inline_network(tmp_path, *study_of(tmp_path), *SHORT, policy=Policy(max_epsilon=3)) as (grid, job):
        assert coordinate(grid, job).results.notes == ()
        for node in grid.apps:
            restart(grid, node)
        seen = intercept(grid, list)
        with pytest.raises(Declined, match="A, B, C, D each decline: its privacy budget `max_epsilon`"):
            coordinate(grid, replace(job, out=tmp_path / "next"))
        assert seen == ["Hello", "Open"]
        assert spent(job) == pytest.approx(3)


def lose_an_answer(grid):
    def act(replies):
        restart(grid, 2)
        return replies[1:]

    intercept(grid, act)


def test_a_question_repeated_after_a_restart_costs_nothing_more(tmp_path):
    with inline_network(tmp_path, *study_of(tmp_path), *SHORT, policy=Policy(max_epsilon=3)) as (grid, job):
        lose_an_answer(grid)
        results = coordinate(grid, job).results
    assert spent(job) == pytest.approx(3) and results.privacy.epsilon == 3
    assert results.rounds == 6 and results.metrics["test"].auc > 0.7
    assert not list(job.out.rglob("noisy-answers"))


def test_a_coordinator_that_resumes_asks_again_only_the_question_that_it_lost(tmp_path):
    def die(_):
        raise KeyboardInterrupt

    with inline_network(tmp_path, *study_of(tmp_path), *SHORT, policy=Policy()) as (grid, simulated):
        job, seen = replace(simulated, simulated=None), intercept(grid, die)
        with pytest.raises(KeyboardInterrupt):
            coordinate(grid, job)
        results = coordinate(grid, job).results
    assert (seen.count("Survey"), seen.count("Leaves")) == (1, 6 + 1 + 1)
    assert spent(job) == pytest.approx(3)
    assert results.metrics["test"].auc > 0.7


def test_hospitals_that_keep_nothing_between_messages_train_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr("client.gate.noise.with_noise", lambda sums, _: sums)
    study, models = study_of(tmp_path, 600, 3), []
    for stateless_hospitals in (False, True):
        with inline_network(tmp_path, *study, *SHORT) as (grid, job):
            coordinate(grid, replace(job, stateless_hospitals=stateless_hospitals))
        models.append((job.out / "model" / "xgboost.json").read_text())
    assert models[0] == models[1]


def test_on_stroke_private_trees_predict_at_hospitals_that_did_not_train(shared_data):
    """Real patients. Over many runs the mean is 0.76; the bound is over 5 standard errors lower."""
    patients = load_pooled(load_study("stroke"), shared_data / "stroke")
    aucs = [held_out_auc(patients, "study=stroke", *SPREADS["stroke"], PRIVATE, f"seed={seed}") for seed in range(2)]
    assert np.mean(aucs) > 0.71
