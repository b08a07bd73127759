"""One hospital's answers in a private run, on synthetic patients: how far a patient can move them, and the guards."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from client.answers.boosting.outcome_terms import leaf_terms
from client.cohort import Cohort
from client.gate.budget import LEDGER_FILE, Ledger
from client.gate.release import get_ready, release
from common.errors import ConsiliumError
from common.models.baseline import BASELINE
from common.models.design import Design
from common.models.numbers import SCALING, Scaling
from common.models.trees import COLUMN, Bins, Trees
from common.privacy.accounting import UNIT
from common.privacy.outcome_survey import time_bands
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.private import Leaves, Survey
from common.protocol.questions.training import TRAINING, Boosting
from common.study.features import Column
from common.study.outcome_kinds import outcome_kind
from server.run import open_run
from tests.support import OUTCOMES, inline_network, study_of, synthetic_table, write_study

NUMBERS = [Column(f"x{place}", place, None, True) for place in range(6)]
DESIGN = Design.unscaled([*NUMBERS, Column("smoker", 6, None, False), *(Column("ward", 7, k, False) for k in range(3))])
BINS = Bins(cuts=(*[[-1, 0, 1]] * 6, *[[1]] * 4))
SURVEY = Survey(design=DESIGN, bins=BINS)
NONE = Trees.stumps(0, 2)


def opened(folder, classes=2, arguments=(), node=2, model="private_trees"):
    """`classes` may name another kind of outcome."""
    table = synthetic_table(160, 2 if classes in OUTCOMES else classes)
    study = study_of(folder, classes, table) if classes in OUTCOMES else write_study(folder, table)
    with inline_network(folder, *study, f"model={model}", *arguments) as (grid, job):
        open_run(grid, job)
        return grid.apps[node]._session.cohort


def shapes(count, depth=2):
    trees, inner = Trees.stumps(count, depth), 2**depth - 1
    trees.splits[:, :inner] = np.random.default_rng(0).integers(0, (10, 2, 2), (count, inner, 3))
    return trees


def leaves(cohort, question_shapes, trees=NONE, among=()):
    base = np.zeros(cohort.study.kind.margins)
    cohort.share({TRAINING: Boosting(design=DESIGN, bins=BINS, base=base, trees=trees, patients=1, subsample=1)})
    return release(cohort, Leaves(done=len(trees.values) // len(base), last=NONE, shapes=question_shapes), among)


@pytest.mark.parametrize("classes", [2, 3, *OUTCOMES])
@pytest.mark.parametrize("scale", [0, 2, 1e30, np.nan], ids=["no model", "ordinary", "huge", "not a number"])
def test_no_patient_moves_an_answer_by_more_than_the_sensitivity_however_many_stays(
    tmp_path, monkeypatch, classes, scale
):
    monkeypatch.setattr("client.gate.noise.noisy_answer", lambda _, __, exact, ___: exact)
    cohort = opened(tmp_path, classes)
    training = cohort.rows("train")
    # One patient has the same stay 30 times, and another has 10 different ones.
    patients = cohort.patients.take(np.concatenate([np.repeat(training[0], 30), training[1:]]))
    patients.keys[30:40] = patients.keys[30]
    model = shapes(2 * cohort.study.kind.margins)
    model.values[:] = scale * np.random.default_rng(1).normal(size=model.values.shape)

    def answered(these):
        one = Cohort(cohort.site, cohort.run, cohort.plan, these)
        if classes == "number":
            one.share({SCALING: Scaling(centre=2, unit=0.5)})
        elif classes in OUTCOMES:
            bands = time_bands(cohort.study.kind)
            one.share({BASELINE: bands.at(bands.log_rates - 5)})
        return np.concatenate(release(one, SURVEY)), leaves(one, shapes(5), model).sums.reshape(5, -1)

    survey, trees = answered(patients)
    moves = []
    for key in np.unique(patients.keys):
        survey_without, trees_without = answered(patients.take(patients.keys != key))
        moves.append([np.square(survey - survey_without).sum(), *np.square(trees - trees_without).sum(axis=1)])
    assert np.max(moves) <= UNIT**2
    assert classes in OUTCOMES or np.max(moves, axis=0).min() > 0.99 * UNIT**2
    assert np.max(moves) > 0.9 * UNIT**2


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_a_rows_terms_are_bounded_and_average_zero_when_the_model_is_right(classes):
    kind = outcome_kind(range(classes))
    p = np.random.default_rng(0).dirichlet(np.full(classes, 0.3), 2000).clip(1e-300)
    cohort, margins = SimpleNamespace(study=SimpleNamespace(kind=kind)), np.log(p / p[:, :1])[:, -kind.margins :]
    terms = np.array(
        [leaf_terms(cohort, margins, kind.targets(np.full(2000, k)), np.ones(2000)) for k in range(classes)]
    )
    assert np.square(terms).sum(axis=1).max() <= UNIT**2
    assert np.abs(np.einsum("kmr,rk->mr", terms[:, : kind.margins], p)).max() <= 1


def test_a_repeated_question_gets_the_same_answer_and_is_paid_for_once(tmp_path):
    cohort = opened(tmp_path)
    first = leaves(cohort, shapes(10))
    paid = Ledger.read(cohort.site.folder).total
    restarted = Cohort(cohort.site, cohort.run, cohort.plan, cohort.patients)
    assert np.array_equal(leaves(restarted, shapes(10)).sums, first.sums)
    leaves(cohort, NONE)
    assert Ledger.read(cohort.site.folder).total == paid > 0


def test_an_answer_that_was_deleted_has_new_noise_and_is_paid_for_again_up_to_the_runs_epsilon(tmp_path):
    cohort = opened(tmp_path)
    first = leaves(cohort, shapes(150))
    paid = Ledger.read(cohort.site.folder).total
    shutil.rmtree(cohort.folder)
    assert (leaves(cohort, shapes(150)).sums != first.sums).mean() > 0.9
    assert Ledger.read(cohort.site.folder).total == pytest.approx(2 * paid)
    shutil.rmtree(cohort.folder)
    with pytest.raises(Refusal, match=Reason.OUT_OF_SCOPE):
        leaves(cohort, shapes(150))


def test_nothing_is_answered_if_the_payment_cannot_be_recorded(tmp_path):
    cohort = opened(tmp_path)
    (cohort.site.folder / LEDGER_FILE).mkdir()
    for ask in (get_ready, lambda one: release(one, SURVEY), lambda one: leaves(one, shapes(1))):
        with pytest.raises(ConsiliumError, match=LEDGER_FILE):
            ask(cohort)


def with_column(column):
    trees = shapes(1)
    trees.splits[0, 1, COLUMN] = column
    return trees


OUT_OF_SCOPE = {
    "a survey among some hospitals": lambda cohort: release(cohort, SURVEY, among=("A", "B")),
    "leaves of one hospital": lambda cohort: leaves(cohort, shapes(1), among=("A",)),
    "deeper trees": lambda cohort: leaves(cohort, shapes(1, depth=3)),
    "more trees": lambda cohort: leaves(cohort, shapes(301)),
    "an unknown column": lambda cohort: leaves(cohort, with_column(10)),
    "an early leaf": lambda cohort: leaves(cohort, with_column(-1)),
    "more bins": lambda cohort: release(cohort, Survey(design=DESIGN.only([0]), bins=Bins(cuts=(np.arange(64),)))),
    "bins for no column": lambda cohort: release(cohort, Survey(design=DESIGN.only([0]), bins=BINS)),
}


@pytest.mark.parametrize("ask", OUT_OF_SCOPE.values(), ids=OUT_OF_SCOPE)
def test_a_question_outside_the_plan_is_refused_and_costs_nothing(tmp_path, ask):
    cohort = opened(tmp_path)
    with pytest.raises(Refusal, match=Reason.OUT_OF_SCOPE):
        ask(cohort)
    assert not Ledger.read(cohort.site.folder).rho


@pytest.mark.parametrize("how", [{"model": "glm"}, {"arguments": ["test_sites=1"], "node": 5}])
def test_only_a_training_hospital_in_a_private_run_gives_noisy_sums(tmp_path, how):
    cohort = opened(tmp_path, **how)
    with pytest.raises(Refusal, match=Reason.OUT_OF_SCOPE):
        release(cohort, SURVEY)


def test_a_lax_delta_does_not_make_a_run_cheaper(tmp_path):
    cohort = opened(tmp_path, arguments=["model.delta=0.01"])
    policy = cohort.site.policy().model_copy(update={"max_epsilon": 3})
    cohort.site = replace(cohort.site, policy=lambda: policy)
    with pytest.raises(Refusal, match=Reason.MAX_EPSILON):
        get_ready(cohort)
