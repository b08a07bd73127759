"""Checking refuses no honest run, though machines round differently, and changes no result."""

import os
import platform
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from benchmarks.honest_runs import MACHINES, MODELS, endings
from common.protocol.messages import Payload
from common.protocol.policy import Policy
from common.protocol.questions.kinds import DECLARED, Sum
from server.app import coordinate
from tests.support import OUTCOMES, inline_network, run, study_of, synthetic_table, write_study


def test_hospitals_with_other_processors_and_libraries_refuse_nothing():
    assert list(endings("pte", None, 3, 0, range(5))) == ["finished"] * 5


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the other kernels are x86's")
def test_those_machines_do_differ_in_the_last_bits():
    program = "import numpy as np; a = np.random.default_rng(0).random((99, 99)); print(hash(np.linalg.inv(a).sum()))"
    runs = (subprocess.check_output([sys.executable, "-c", program], env=os.environ | one) for one in MACHINES)
    assert len(set(runs)) > 1


@pytest.fixture
def sloppy_arithmetic(monkeypatch):
    """Every party's logarithms and matrix functions are off by their own few bits, and eigenvectors by their signs."""
    import_module("common.models.tree_kernels")  # numba needs the real log.
    random, eigh = np.random.default_rng(0), np.linalg.eigh

    def off(result):
        if np.asarray(result).dtype != np.float64:
            return result
        return result * (1 + 1e-15 * random.uniform(-1, 1, np.shape(result)))

    def sloppy_eigh(matrix, **options):
        sizes, directions = eigh(off(matrix), **options)
        return sizes, directions * random.choice([-1, 1], len(sizes))

    for module, name in ((np, "log"), (np, "log1p"), (np.linalg, "inv"), (np.linalg, "cholesky")):
        exact = getattr(module, name)
        monkeypatch.setattr(module, name, lambda value, exact=exact: off(exact(value)))
    monkeypatch.setattr(np.linalg, "eigh", sloppy_eigh)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [MODELS[place] for place in (2, 3, 4, 6, 9)], ids=" ".join)
def test_ties_between_identical_variables_are_settled_the_coordinators_way(tmp_path, sloppy_arithmetic, model, classes):
    table = synthetic_table(1500, classes).assign(x1=lambda table: np.exp(table["x1"]))
    study = write_study(tmp_path, table.assign(x6=table["x1"], x7=table["x1"]))
    ridge = ["model.ridge=1"] * (model[-1] == "folds=3")
    with inline_network(tmp_path, *study, *model, *ridge, policy=Policy(), checks=True) as (grid, job):
        assert coordinate(grid, job).results.metrics["test"].auc > 0.65


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("penalty", ["none", "elastic_net", "firth"])
def test_machines_agree_on_formulas_imputations_penalties_and_samples(tmp_path, sloppy_arithmetic, penalty, classes):
    table = synthetic_table(600, classes, missing=0.25).assign(x1=lambda table: np.exp(table["x1"]))
    study = write_study(tmp_path, table, formulas={"main": "rcs(log(x1), 3) + x0 * smoker + x2 + ward"})
    arguments = ["model=glm", f"model.penalty={penalty}", "bootstrap=20", "imputations=3", "folds=2", "sites=3"]
    with inline_network(tmp_path, *study, *arguments, policy=Policy(), checks=True) as (grid, job):
        assert coordinate(grid, job).results.bootstrap.measures["auc"].corrected > 0.65


def test_a_checked_run_gives_the_results_of_an_unchecked_one(tmp_path):
    arguments = [*write_study(tmp_path, synthetic_table()), "compare=[glm]", "test_sites=2", "sites=2"]
    with inline_network(tmp_path, *arguments, checks=True) as (grid, job):
        checked = coordinate(grid, job).results
    unchecked, _ = run(tmp_path, *arguments)
    assert (checked.metrics, checked.by_hospital) == (unchecked.metrics, unchecked.by_hospital)


def test_restarts_at_any_step_leave_imputations_and_samples_as_they_were(tmp_path, monkeypatch):
    monkeypatch.setattr("server.federation.roster._FIRST_PAUSE_S", 0)
    study, found = write_study(tmp_path, synthetic_table(500, missing=0.3), formulas={"f": "x0 * smoker + x1 + x2"}), []
    for every in (None, 3):
        with inline_network(
            tmp_path, *study, "model=glm", "bootstrap=20", "imputations=3", "sites=3", policy=Policy(), checks=True
        ) as (grid, job):
            asked, hospital = Counter(), grid.apps[2]

            def forgetting(message, context, asked=asked, hospital=hospital, every=every):
                asked[is_sum := issubclass(DECLARED[Payload.inside(message).value()["kind"]], Sum)] += 1
                if every and is_sum and not asked[True] % every:
                    hospital._close()
                return hospital(message, context)

            grid.apps[2] = forgetting
            found.append(coordinate(grid, replace(job, wait_s=300)).results)
    assert asked[False] > 60
    assert (found[0].coefficients, found[0].bootstrap.measures) == (found[1].coefficients, found[1].bootstrap.measures)


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("model", ["regression", "mlp", "private_trees"])
def test_machines_agree_on_times_and_numbers(tmp_path, sloppy_arithmetic, kind, model):
    study = study_of(tmp_path, kind, synthetic_table(1200), subgroups={"smokers": "smoker"})
    regression = ["model=glm" if kind == "number" else "model=cox", "bootstrap=20", "imputations=2", "folds=2"]
    arguments = regression if model == "regression" else [f"model={model}"]
    with inline_network(tmp_path, *study, *arguments, "sites=3", policy=Policy(), checks=True) as (grid, job):
        found = coordinate(grid, job).results.metrics["test"]
    assert found.r2 > 0.05 if kind == "number" else found.c_index > 0.6
