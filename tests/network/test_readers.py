"""Three ways to read patients' rows out of totals. Each is first shown to work where its defence is absent."""

import os
from contextlib import suppress
from itertools import combinations

import numpy as np
import pytest
from sympy import QQ, ZZ
from sympy.polys.matrices import DomainMatrix

from common.analysis.federation import Federation
from common.analysis.overview import overview_of
from common.models.design import Design
from common.models.predictors import LinearModel
from common.protocol.policy import Policy
from common.protocol.questions.averaging import LocalUpdate
from common.protocol.questions.training import NewtonStep
from common.study.features import Column
from server.federation.messenger import Declined
from server.run import open_run
from tests.support import information_in, inline_network, recorded, totals, training_patients

MOST = int(os.environ.get("CONSILIUM_CELLS_READ", 6))
"""Of the cells that hold one patient. Each takes seconds."""


def training_rows(folder, arguments):
    patients = training_patients(folder, arguments)
    return patients.values, patients.outcome


def stroke(shared_data, sites):
    return ["study=stroke", f"data={shared_data / 'stroke'}", f"sites={sites}", "model=glm", "model.ridge=1"]


# The information matrix of an honest run.


def whole_numbers(slopes, margins, typical, spread):
    """The row near `typical` whose margins these are, by lattice reduction."""
    count, weight = len(typical), 1e11
    basis = np.zeros((count + 1, count + 1 + len(margins)), object)
    for place in range(count):
        basis[place, place] = round(100 / spread[place])
        basis[place, count + 1 :] = [round(weight * slope) for slope in slopes[:, place]]
    basis[count, count:] = [100, *(round(weight * gap) for gap in slopes @ typical - margins)]
    reduced = DomainMatrix([[ZZ(int(cell)) for cell in row] for row in basis], basis.shape, ZZ).lll(QQ(99, 100))
    for row in np.array(reduced.to_list(), float):
        if abs(row[count]) == 100:
            return typical + row[:count] / basis.diagonal()[:count].astype(float) * np.sign(row[count])
    return None


def rows_read_from_information(design, steps, raw, most):
    """`steps` has each one's weights and matrix, in standardised terms. Of two levels that one patient shares, the
    cell is p(1 - p), which gives that patient's margin at each step, but for its sign."""
    to_raw = np.diag(np.append(1, design.scales))
    to_raw[1:, 0] = design.centres
    flags = [place for place, term in enumerate(design.terms) if not term.numeric]
    whole = raw[~np.isnan(raw).any(axis=1)]
    lone = [(a, b) for a, b in combinations(flags, 2) if np.count_nonzero(raw[:, a] * raw[:, b]) == 1]
    slopes = np.array([weights[1:] / design.scales for weights, _ in steps])
    starts, found = np.array([weights[0] for weights, _ in steps]) - slopes @ design.centres, set()
    for a, b in lone[:most]:
        cells = np.array([(to_raw @ matrix @ to_raw.T)[1 + a, 1 + b] for _, matrix in steps]).clip(1e-9, 0.25)
        risks = (1 - np.sqrt(1 - 4 * cells)) / 2
        row = whole_numbers(slopes, np.log(risks / (1 - risks)) - starts, np.rint(design.centres), design.scales)
        if row is not None and (whole == row).all(axis=1).any():
            found.add(tuple(row))
    assert lone
    return len(found)


@pytest.mark.parametrize("more", [["imputation=mean"], ["bootstrap=50"]], ids=["plain", "imputed and resampled"])
def test_a_reader_of_the_information_matrix_gets_rows_from_exact_totals_and_none_from_ours(tmp_path, shared_data, more):
    arguments = [*stroke(shared_data, 3), *more]
    outcome, exchanges = recorded(tmp_path, *arguments, policy=Policy())
    (values, _), exact, ours = training_rows(tmp_path, arguments), [], []
    for _, question, total in totals(exchanges):
        if isinstance(question, NewtonStep) and question.with_information:
            design, weights = question.model.design, question.model.weights[0]
            table = np.column_stack([np.ones(len(values)), design.matrix(values, np.arange(len(values)))])
            risks = 1 / (1 + np.exp(-table @ weights))
            exact.append((weights, (table.T * risks * (1 - risks)) @ table))
            ours.append((weights, information_in(question, total)))
    assert np.abs(ours[-1][1] - exact[-1][1]).max() < 0.05 * exact[-1][1].max()
    raw = Design.unscaled([Column(t.name, t.feature, t.level, t.numeric) for t in design.terms]).matrix(
        values, np.arange(len(values))
    )
    assert len(values) == outcome.results.metrics["train"].n == 796
    assert rows_read_from_information(design, exact[1:], raw, MOST) >= 2
    assert rows_read_from_information(design, ours[1:], raw, MOST) == 0


# A coordinator that picks the weights.


def rows_read_by_steep_weights(federation):
    """Under a steep enough model, the score sums the rows on one side of a cut. Spans are halved to single rows."""
    design = Design.unscaled(federation.study.columns).model_copy(update={"imputes": True})
    direction = np.random.default_rng(0).normal(size=len(design.terms))

    def above(cut):
        model = LinearModel(design=design, weights=1e12 * np.append(-cut, direction)[None])
        return -federation.total(
            NewtonStep(model=model, whitening=np.eye(1 + len(direction)), with_information=False)
        ).score

    rows = []
    with suppress(Declined):
        spans = [(-600, above(-600), 600, above(600))]
        while spans:
            low, from_low, high, from_high = spans.pop()
            if (count := round(from_low[0] - from_high[0])) == 1 or (count and high - low < 1e-6):
                rows.append((from_low - from_high)[1:] / count)
            elif count:
                middle = above(cut := (low + high) / 2)
                spans += [(low, from_low, cut, middle), (cut, middle, high, from_high)]
    return design, {tuple(np.rint(row)) for row in rows}


@pytest.mark.parametrize("checks", [False, True])
def test_a_coordinator_that_picks_the_weights_reads_the_rows_unless_hospitals_check(
    tmp_path, shared_data, monkeypatch, checks
):
    monkeypatch.setattr(NewtonStep, "precision", lambda *_: {})  # Exact sums, so that only checking stands in its way.
    arguments = stroke(shared_data, 5)
    with inline_network(tmp_path, *arguments, policy=Policy(), checks=checks) as (grid, job):
        federation = Federation(open_run(grid, job))
        overview_of(federation)
        design, read = rows_read_by_steep_weights(federation)
    values, _ = training_rows(tmp_path, arguments)
    assert len(values) == 1211
    known = [tuple(row) in read for row in design.matrix(values, np.arange(len(values)))]
    assert sum(known) == (0 if checks else 1211)


# A hidden unit that one patient turns on.


def rows_read_from_updates(exchanges, values):
    """Less the pooled gradient and the decay, such a unit's change is the patient's row times its bias's change."""
    job, found = None, set()
    for envelope, question, total in totals(exchanges):
        job = envelope.shared.get("training", job)
        if isinstance(question, LocalUpdate) and job.start.settings.hidden and total.patients:
            settings, table = job.start.settings, job.start.design.matrix(values, np.arange(len(values)))
            (units,), expected = settings.hidden, question.weights.astype(float)
            count = units * table.shape[1]
            for _ in range(settings.steps):
                decay = settings.weight_decay * expected * (np.arange(len(expected)) < count)
                expected = expected - settings.learning_rate * question.guide.pace * (question.guide.gradient + decay)
            change = total.weighted * 2.0**-24 / total.patients - expected
            for weights, bias in zip(change[:count].reshape(units, -1), change[count:], strict=False):
                found |= set(np.flatnonzero(np.square(table * bias - weights).mean(axis=1) < (0.1 * bias) ** 2))
    return len(found)


def test_a_reader_of_a_networks_updates_gets_rows_only_if_they_are_not_rounded(tmp_path, shared_data, monkeypatch):
    arguments = ["study=heart", f"data={shared_data / 'heart'}", "model=mlp"]
    values, _ = training_rows(tmp_path, arguments)
    assert rows_read_from_updates(recorded(tmp_path, *arguments, policy=Policy())[1], values) == 0
    monkeypatch.setattr("client.answers.averaging.training.blurred", lambda values, _: values)
    assert rows_read_from_updates(recorded(tmp_path, *arguments, policy=Policy())[1], values) > 10
