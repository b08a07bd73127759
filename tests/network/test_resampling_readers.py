"""Ways to read rows out of the many similar sums of imputation and the bootstrap. Each works without the blur."""

from itertools import combinations

import numpy as np
import pytest

from client.answers.regression import refits
from common.protocol.policy import Policy
from common.protocol.questions.imputation import ImputationStep
from common.protocol.questions.resampling import Refits
from tests.support import recorded, table_of, totals, write_study

WHOLE = ["model=glm", "split.validation=0", "split.test=0", "sites=3"]
NUMBERS = 12


def unblur(monkeypatch, kind):
    monkeypatch.setattr(kind, "blur", lambda *_: None)
    monkeypatch.setattr(kind, "precision", lambda *_: {})


def in_units(question, sums, field):
    return getattr(sums, field) * 2.0 ** -question.precision(None).get(field, 0)


def cohort(seed, patients=400):
    values = np.random.default_rng(seed).normal(size=(patients, NUMBERS))
    return values, table_of(values, values[:, 0], seed + 1)


def rows_matched(guesses, values):
    """To about a third of a standard deviation."""
    distances = np.sqrt(np.square(np.reshape(guesses, (-1, 1, NUMBERS)) - values).mean(axis=2))
    return int((distances.min(axis=0, initial=9) < 0.35).sum())


def raw_scores(exchanges):
    """For each `Refits`: coefficients and scores [samples, 1 + terms], in the variables' own units."""
    for _, question, sums in totals(exchanges):
        if isinstance(question, Refits):
            design = question.of.design
            to_raw = np.diag(np.append(1, design.scales))
            to_raw[1:, 0] = design.centres
            scores = in_units(question, sums, "scores")[:, 0, 0] @ np.linalg.inv(question.whitening)
            yield question.of.points[:, 0, 0, 0] @ np.linalg.inv(to_raw), scores @ to_raw.T


@pytest.mark.parametrize("blurred", [False, True])
def test_two_imputations_that_differ_in_one_patient_do_not_give_the_row(tmp_path, monkeypatch, blurred):
    values, table = cohort(0)
    smoker = np.random.default_rng(2).random(len(table)) < 0.1 + 0.3 * table["y"]
    table["smoker"] = smoker.astype("Int64").mask(table.index < 6)
    if not blurred:
        unblur(monkeypatch, Refits)
    _, scores = next(raw_scores(recorded(tmp_path, *write_study(tmp_path, table), *WHOLE, policy=Policy())[1]))
    gaps = [one - other for one, other in combinations(scores, 2)]
    # Only the imputed patients are in a gap. Among 400 others, some lie near one of 190 guesses by chance.
    read = rows_matched([gap[1 : 1 + NUMBERS] / gap[0] for gap in gaps if abs(gap[0]) > 1e-3], values[:6])
    assert read == 0 if blurred else read >= 4


@pytest.mark.parametrize("blurred", [False, True])
def test_a_sample_with_one_of_a_rare_flags_patients_does_not_give_the_row(tmp_path, monkeypatch, blurred):
    """The flag's score is then that patient's residual. The reader is even told which samples those are."""
    (values, table), weights, draw = cohort(3), np.zeros((1000, 400)), refits.sample_weights
    carriers = [*np.flatnonzero(table["y"] == 0)[:3], *np.flatnonzero(table["y"] == 1)[:2]]

    def noted(own, rows, samples):
        weights[:, own.patients.ids[rows].astype(int) - 1] = (found := draw(own, rows, samples))
        return found

    monkeypatch.setattr(refits, "sample_weights", noted)
    if not blurred:
        unblur(monkeypatch, Refits)
    study = write_study(tmp_path, table.assign(smoker=table.index.isin(carriers) * 1))
    steps = list(raw_scores(recorded(tmp_path, *study, *WHOLE, "bootstrap=1000", policy=Policy())[1]))
    guesses = []
    for patient in carriers:
        alone = (weights[:, patient] > 0) & (weights[:, carriers].sum(axis=1) == weights[:, patient])
        betas = np.concatenate([beta[alone] for beta, _ in steps])
        residuals = np.concatenate([scores[alone, -1] / weights[alone, patient] for _, scores in steps])
        risks = (table["y"][patient] - residuals).clip(0.01, 0.99)
        known, sure = np.log(risks / (1 - risks)) - betas[:, 0] - betas[:, -1], (risks > 0.01) & (risks < 0.99)
        slopes = betas[sure, 1:-1] * (weight := (risks * (1 - risks))[sure])[:, None]
        prior = 0.01 if blurred else 1e-9
        guesses.append(np.linalg.solve(slopes.T @ slopes + prior * np.eye(NUMBERS), slopes.T @ (known[sure] * weight)))
    read = rows_matched(guesses, values)
    assert read == 0 if blurred else read >= 4


def lone_rows(exchanges):
    """A flag's row of an equation's information sums the rows of those who have the flag and the variable."""
    job = None
    for envelope, question, sums in totals(exchanges):
        job = envelope.shared.get("imputation", job)
        if isinstance(question, ImputationStep) and question.with_information:
            (whitening,), size = question.whitenings, question.whitenings[0].shape[1]
            white = np.zeros((size, size))
            white[np.triu_indices(size)] = in_units(question, sums, "information") / size**0.5
            back = np.linalg.inv(whitening)
            matrix = back.T @ (white + np.triu(white, 1).T) @ back
            yield matrix[-1] + job.table.supports[-1].shares[1] * matrix[0]


@pytest.mark.parametrize("blurred", [False, True])
def test_the_only_patient_with_a_flag_and_a_variable_is_not_in_its_equation(tmp_path, monkeypatch, blurred):
    read = 0
    if not blurred:
        unblur(monkeypatch, ImputationStep)
    for seed in range(5):
        values, table = cohort(seed)
        table["x99"] = np.where(
            (table.index > 0) & (table.index < 60), np.nan, np.random.default_rng(9).normal(size=400)
        )
        study = write_study(tmp_path, table.assign(smoker=(table.index < 12) * 1))
        rows = np.array(list(lone_rows(recorded(tmp_path, *study, *WHOLE, policy=Policy())[1])))
        guesses = [one[2 : 2 + NUMBERS] / one[0] for one in (*rows, rows.mean(axis=0))]
        read += rows_matched(guesses, values[:1])
    assert read == 0 if blurred else read == 5
