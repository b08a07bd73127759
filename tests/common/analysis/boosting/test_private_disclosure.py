"""What the coordinator can read in the recorded traffic of a run on synthetic patients."""

import math
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from client.cohort import Cohort
from client.gate.release import release
from client.site import Site
from client.split import split_patients
from common.analysis.federation import Federation
from common.models.design import Design
from common.models.predictors import LinearModel
from common.models.trees import Bins, Trees, gradient_format
from common.privacy.accounting import UNIT
from common.protocol.policy import Policy
from common.protocol.questions import evaluation, preparation, resampling, training
from common.protocol.questions.imputation import CodedProducts
from common.protocol.questions.private import Leaves, Survey
from common.protocol.questions.screening import Carriers, CrossProducts, Exceptions, Nesting, TermMoments
from common.protocol.questions.session import Open
from common.study.features import Column
from server.federation.messenger import Declined
from server.run import open_run
from simulation.simulate import load_pooled
from tests.support import configure, inline_network, recorded, synthetic_table, totals, write_study

PRIVATE = "model=private_trees"
FIRST = Design.unscaled([Column("x0", 0, None, True)])
NUMBERS = {f"x{index}": {"type": "number", "range": [-3, 3]} for index in range(6)}


def patients_of(folder, study):
    config = configure(folder, *study)
    patients = load_pooled(config.study_and_model()[0], config.data)
    return patients, split_patients(patients, 0, 0.1, 0.2) == 0


def replayed(folder, exchanges, patients):
    """Each recorded total, beside the answer that one hospital with these patients would give."""
    opening = next(sent for one in exchanges for sent, _ in one.values() if sent["kind"] == "Open")
    plan, policy = Open.model_validate(opening["question"]).plan, Policy(max_epsilon=1e6)
    site = Site(SimpleNamespace(name=plan.hospitals()[0]), folder, lambda: policy, None, draws_figures=False)
    cohort = Cohort(site, "replay", plan, patients)
    for envelope, question, total in totals(exchanges):
        cohort.share(envelope.shared)
        yield question, total, release(cohort, question)


@pytest.mark.parametrize("hospitals", [1, 2, 4])
def test_the_summed_noise_has_the_variance_that_the_accountant_assumes(tmp_path, monkeypatch, hospitals):
    table = synthetic_table(300).drop(columns="hospital")
    table = table.assign(**{f"x{index}": table["x0"] for index in range(6, 60)})
    study = write_study(tmp_path, table)
    arguments = (PRIVATE, "model.max_depth=4", f"sites={hospitals}")
    outcome, exchanges = recorded(tmp_path, *study, *arguments, policy=Policy(min_sites=1, own_results=hospitals == 1))
    monkeypatch.setattr("client.gate.noise.with_noise", lambda sums, _: sums)
    noise = {Survey: [], Leaves: []}
    for question, total, exact in replayed(tmp_path, exchanges, patients_of(tmp_path, study)[0]):
        if type(question) in noise:
            field = "cells" if isinstance(question, Survey) else "sums"
            noise[type(question)] += list((getattr(total, field) - getattr(exact, field)).ravel() / UNIT)
    # Epsilon 3 at delta 1e-5 is rho = 0.2242. All but one hospital's shares make up the variance 1 / (2 rho).
    spare = hospitals / max(hospitals - 1, 1)
    for kind, rho in ((Survey, 0.09 * 0.2242), (Leaves, 0.91 * 0.2242 / 300)):
        scaled = np.array(noise[kind]) / math.sqrt(spare / (2 * rho))
        assert len(scaled) > (1000 if kind is Survey else 9000)
        # Each bound is 5.5 standard errors.
        assert abs(scaled.mean()) < 5.5 / math.sqrt(len(scaled))
        assert abs(np.square(scaled).mean() - 1) < 5.5 * math.sqrt(2 / len(scaled))
    assert abs(np.corrcoef(scaled[:-1], scaled[1:])[0, 1]) < 5.5 / math.sqrt(len(scaled))
    assert outcome.results.privacy.noise == pytest.approx(math.sqrt(spare / (2 * rho)), rel=1e-3)


def test_every_answer_without_noise_would_be_the_same_with_no_training_patient_at_all(tmp_path):
    study = write_study(tmp_path, synthetic_table(1500), subgroups={"smokers": "smoker"}, max_missing=0.5)
    outcome, exchanges = recorded(tmp_path, *study, PRIVATE, "model.trees=30", "explain.patients=100", policy=Policy())
    patients, trains = patients_of(tmp_path, study)
    kinds = set()
    for question, total, without in replayed(tmp_path, exchanges, patients.take(~trains)):
        kinds.add(type(question).__name__)
        noisy = {Survey: {"classes", "cells"}, Leaves: {"sums"}}.get(type(question), set())
        if "holders" in total._fields:  # The replay is at one hospital, so only which parts have patients compares.
            total = total._replace(holders=np.minimum(total.holders, 1))
        for field in set(total._fields) - noisy:
            rounding = 2 if field == "scores" else 1e-6  # Each of four hospitals rounds those.
            np.testing.assert_allclose(getattr(total, field), getattr(without, field), rtol=1e-6, atol=rounding)
    assert kinds >= {"Survey", "Leaves", "Census", "Moments", "CountBelow", "Tally", "Overlaps", "Importance"}
    assert outcome.results.patients.n == (~trains).sum()
    assert outcome.results.metrics["train"].n is outcome.results.flow is None


def test_every_exact_question_about_training_patients_is_refused(tmp_path):
    zeros, none = np.zeros(10), Trees.stumps(0, 2)
    model = LinearModel(design=FIRST, weights=[[0, 1]])
    which = preparation.Slice(predictor="model", part="train")
    scores, cuts = preparation.ScoreValues(slices=(which,)), ([0.5],)
    placements = evaluation.Placements(of=which, series=0, cuts=[0.5], values=np.ones((2, 2)))
    questions = [
        preparation.Flow(),
        preparation.FoldCensus(),
        Exceptions(design=FIRST, entries=[[0, 0, 1]], constants=[0]),
        Nesting(design=FIRST, rarer=[1], rare=(0,)),
        preparation.Census(parts=("train",)),
        preparation.Moments(parts=("validation", "train"), centre=zeros),
        preparation.Drift(parts=("train",), patients=9, present=zeros, mean=zeros, deviation=zeros),
        preparation.CountBelow(series=preparation.ColumnValues(parts=("train",), columns=(0,)), cuts=cuts),
        training.NewtonStep(model=model, whitening=np.eye(2), with_information=True),
        CrossProducts(design=FIRST, whitening=[[1]]),
        Carriers(design=FIRST),
        TermMoments(design=FIRST),
        CodedProducts(last=None),
        resampling.HeldOutLoss(
            of=resampling.Replicates(design=FIRST, baseline=None, points=np.ones((1, 2, 1, 1, 2)), resampled=False)
        ),
        resampling.SampleCounts(),
        training.Histograms(round=0, level=0, trees=none, columns=[0], wanted=[[0, 0]]),
        evaluation.Tally(series=scores, cuts=cuts),
        evaluation.Errors(slices=(which,)),
        evaluation.CalibrationStep(slices=(which,), lines=np.ones((1, 1, 2))),
        evaluation.PlacementDifferences(pairs=((placements, placements),)),
        evaluation.Overlaps(part="train", pairs=((0, 0),), by_outcome=False),
        evaluation.Importance(predictor="model", part="train", sample=1, keep=False),
    ]
    with inline_network(tmp_path, *write_study(tmp_path, synthetic_table(200)), PRIVATE) as (grid, job):
        federation = Federation(open_run(grid, job))
        federation.share("model", model)
        boosting = training.Boosting(
            design=FIRST, bins=Bins(cuts=cuts), base=[0], trees=none, patients=200, subsample=1
        )
        federation.share(training.TRAINING, boosting)
        for question in questions:
            with pytest.raises(Declined, match=r"outside the run|`tree_histograms`"):
                federation.total(question)
        federation.share(training.FOLD, training.Fold(index=0))
        with pytest.raises(Declined, match="outside the run"):
            federation.total(preparation.Census(parts=("test",)))


def test_noisy_sums_over_only_some_hospitals_are_refused_even_with_own_results(tmp_path):
    with inline_network(tmp_path, *write_study(tmp_path, synthetic_table(200)), PRIVATE) as (grid, job):
        federation = Federation(open_run(grid, job))
        with pytest.raises(Declined, match="outside the run"):
            federation.each(Survey(design=FIRST, bins=Bins(cuts=([0],))))


class Cell(NamedTuple):
    """A sum, and the rules (column, lowest bin, highest bin) that its patients meet."""

    gradient: float
    hessian: float
    rules: tuple


def path_to(splits, node):
    while node:
        column, last, _ = splits[(node - 1) // 2]
        yield (column, 0, last) if node % 2 else (column, last + 1, 255)
        node = (node - 1) // 2


def histogram_cells(question, total, bins, patients):
    lanes, unit = total.cells[..., 0], 2.0 ** -gradient_format(patients)[0]
    places = [(column, b, b) for column in question.columns for b in range(bins.widths()[column])]
    for (tree, node), cells in zip(question.wanted, lanes, strict=True):
        path = tuple(path_to(question.trees.splits[tree], node)) if node else ()
        for place in np.flatnonzero(cells):
            yield Cell((cells[place] >> 32) * unit, (cells[place] & 0xFFFFFFFF) * unit, (*path, places[place]))


def leaf_cells(question, total):
    """With each row's scaling undone: for one patient, h / |g| is 1 less the size of the plain gradient."""
    for splits, leaves in zip(question.shapes.splits, total.sums[..., 0] / UNIT, strict=True):
        for leaf, (g, h) in enumerate(leaves):
            if g:
                plain = np.clip(1 - h / abs(g), 0, 1)
                length = math.hypot(max(plain, 1 - plain), plain * (1 - plain))
                yield Cell(g * length, h * length, tuple(path_to(splits, len(leaves) - 1 + leaf)))


def claims(cells, tolerance):
    """A lone patient's cell has h = |g|(1 - |g|). Two with the same g are one patient, and g < 0 is the event."""
    lone = sorted(
        cell
        for cell in cells
        if 0.01 < abs(cell.gradient) < 1 + tolerance
        and abs(cell.hessian - min(abs(cell.gradient), 1) * max(1 - abs(cell.gradient), 0)) < tolerance
    )
    for linked in pairwise(lone):
        if linked[1].gradient - linked[0].gradient < tolerance:
            yield [rule for cell in linked for rule in cell.rules], linked[0].gradient < 0


def singled_out(claimed, codes, outcome):
    """How many patients some claim describes alone, with the right outcome."""
    found = set()
    for rules, event in claimed:
        low, high = np.zeros(codes.shape[1]), np.full(codes.shape[1], 255)
        for column, first, last in rules:
            low[column], high[column] = max(low[column], first), min(high[column], last)
        if (low <= high).all():
            rows = np.flatnonzero(((codes >= low) & (codes <= high)).all(axis=1))
            found |= set(rows) if len(rows) == 1 and outcome[rows[0]] == event else set()
    return len(found)


def curious_coordinator(folder, arguments, tolerances):
    """For each tolerance: the training patients recovered, and the matches among as many strangers, by chance."""
    study, others = (write_study(folder, synthetic_table(500, seed=s, missing=0), variables=NUMBERS) for s in (0, 1))
    _, exchanges = recorded(folder, *study, *arguments, policy=Policy(tree_histograms=True))
    (patients, trains), (strangers, _) = patients_of(folder, study), patients_of(folder, others)
    rounds, job = [], None
    for envelope, question, total in totals(exchanges):
        job = envelope.shared.get(training.TRAINING, job)
        if isinstance(question, training.Histograms):
            rounds.append(list(histogram_cells(question, total, job.bins, job.patients)))
        elif isinstance(question, Leaves):
            rounds.append(list(leaf_cells(question, total)))

    def matches(claimed, people):
        values = people.values[trains].astype(np.float32)
        codes = np.transpose(
            [np.searchsorted(cuts, x, "right") for cuts, x in zip(job.bins.cuts, values.T, strict=True)]
        )
        return singled_out(claimed, codes, people.outcome[trains])

    for tolerance in tolerances:
        # In the first round, everyone with the same outcome has the same gradient.
        claimed = [claim for cells in rounds[1:] for claim in claims(cells, tolerance)]
        yield matches(claimed, patients), matches(claimed, strangers)


def beyond_chance(recovered, by_chance):
    return recovered - by_chance > 5 * math.sqrt(recovered + by_chance)


DEEP_EXACT = ("model=xgboost", "model.max_depth=6", "model.min_child_weight=1", "model.trees=20")
DEEP_PRIVATE = (PRIVATE, "model.max_depth=6", "model.trees=300", "model.eta=0.03")


def test_a_curious_coordinator_recovers_patients_from_xgboost(tmp_path):
    ((recovered, by_chance),) = curious_coordinator(tmp_path, DEEP_EXACT, [1e-5])
    assert recovered > 100 and beyond_chance(recovered, by_chance)


def test_a_curious_coordinator_recovers_no_patient_beyond_chance_from_private_trees(tmp_path):
    exact, *lenient = curious_coordinator(tmp_path, DEEP_PRIVATE, [1e-4, 1, 10])
    assert exact == (0, 0)
    assert not any(beyond_chance(*counts) for counts in lenient)


def test_it_is_the_noise_that_stops_the_curious_coordinator(tmp_path, monkeypatch):
    monkeypatch.setattr("client.gate.noise.with_noise", lambda sums, _: sums)
    (counts,) = curious_coordinator(tmp_path, DEEP_PRIVATE, [1e-4])
    assert beyond_chance(*counts)
