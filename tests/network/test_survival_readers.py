"""Three ways to read times and rows out of a survival run. Each is first shown to work where its defence is absent."""

from itertools import combinations

import numpy as np
import pytest

from common.models.baseline import at_risk_between, time_in_bands
from common.protocol.policy import Policy
from common.protocol.questions.survival import AT_END, EXPOSURE, FollowUp
from common.protocol.questions.training import NewtonStep
from tests.support import (
    OUTCOMES,
    information_in,
    recorded,
    synthetic_table,
    totals,
    training_patients,
    with_follow_up,
    write_study,
)


def stroke(shared_data, *more):
    return ["study=stroke_survival", f"data={shared_data / 'stroke'}", "sites=3", "model=cox", "model.ridge=1", *more]


@pytest.fixture(scope="module")
def steps(tmp_path_factory, shared_data):
    """An honest run's models, each with its information matrix; its patients; and their terms."""
    folder, arguments = tmp_path_factory.mktemp("cox"), stroke(shared_data, "imputation=mean", "formula=all")
    asked = (
        one[1:] for one in totals(recorded(folder, *arguments, policy=Policy())[1]) if isinstance(one[1], NewtonStep)
    )
    found = [(one.model, information_in(one, total)) for one, total in asked if one.with_information]
    patients = training_patients(folder, arguments)
    return found, patients, found[0][0].design.matrix(patients.values, np.arange(len(patients))).astype(float)


def rows_read_from_risk_sets(sums, terms):
    """`sums` has the count and the summed terms of each risk set. Where one patient leaves, two differ by that row."""
    steps = -np.diff(sums, axis=0)
    guesses = steps[:, 1:] / np.maximum(steps[:, :1], 1e-9)
    return sum(np.abs(terms - guess).max(axis=1).min() < 0.1 for guess in guesses)


def test_risk_sets_at_exact_times_give_rows_and_our_bands_give_none(steps):
    found, patients, terms = steps
    time, with_count = patients.response[:, 0], np.column_stack([np.ones(len(terms)), terms])
    assert rows_read_from_risk_sets((time >= np.unique(time[patients.outcome == 1])[:, None]) @ with_count, terms) > 20
    for model, matrix in found:
        baseline, bands = model.baseline, model.baseline.starts.shape[1]
        each = (np.exp(baseline.log_rates) * (np.minimum(baseline.ends, 180.5) - baseline.starts)).T
        ours = np.column_stack([matrix.diagonal()[:bands], matrix[:bands, bands:]]) / each
        assert rows_read_from_risk_sets(ours, terms) == 0
        assert np.bincount(np.searchsorted(baseline.ends[0], time[patients.outcome == 1])).min() >= Policy().min_cell
    assert ours[0, 0] == pytest.approx(np.exp(terms @ model.weights[0, 1:]).sum(), rel=0.1), "they are the risk sets"


def test_a_cell_that_one_patient_fills_gives_the_time_only_in_a_matrix_with_no_hazard_ratios(steps):
    """For two levels that one patient shares, it is that patient's cumulative hazard."""
    found, patients, terms = steps
    design, time, days = found[0][0].design, patients.response[:, 0], np.arange(0, 181, 0.5)
    raw, flags = np.rint(terms * design.scales + design.centres), [not term.numeric for term in design.terms]
    lone = {(a, b): np.flatnonzero(raw[:, a] * raw[:, b]) for a, b in combinations(np.flatnonzero(flags), 2)}
    lone = {cell: rows[0] for cell, rows in lone.items() if len(rows) == 1 and time[rows[0]] < 180}

    def hazards(baseline, times):
        return baseline.cumulative(time_in_bands(baseline.starts, baseline.ends, np.full(len(times), -0.5), times))[0]

    def times_read(baseline, cells, slopes):
        own = {
            cell: cells[cell] / np.exp(slopes[list(cell)].sum() - slopes[list(cell)] @ design.centres[list(cell)])
            for cell in lone
        }
        return sum(
            abs(np.interp(own[cell], hazards(baseline, days), days) - time[row]) < 0.6 for cell, row in lone.items()
        )

    baseline = found[0][0].baseline
    without_ratios = (raw.T * hazards(baseline, at_risk_between(patients.response, patients.outcome, 1)[1])) @ raw
    assert times_read(baseline, without_ratios, np.zeros(len(flags))) >= 2
    to_raw = np.column_stack([np.outer(design.centres, np.ones(baseline.starts.shape[1])), np.diag(design.scales)])
    for model, matrix in found:
        assert times_read(model.baseline, to_raw @ matrix @ to_raw.T, model.weights[0, 1:] / design.scales) == 0


def times_read_from_life_tables(exchanges, bits, known):
    """Where one patient leaves a band, the time at risk says when."""
    found = set()
    for _, question, total in totals(exchanges):
        for table in np.ldexp(total.table, -bits) if isinstance(question, FollowUp) else ():
            (lone,), edges = np.nonzero(np.diff(table[:, AT_END]) == -1), question.grid.edges[1:]
            shares = table[lone + 1, EXPOSURE] - table[lone + 1, AT_END]
            times = edges[lone] + shares * np.diff(edges)[lone] - question.grid.tick / 2
            found |= set(np.flatnonzero((np.abs(known - times[(shares > 0) & (shares < 1), None]) < 1e-4).any(axis=0)))
    return len(found)


def test_life_tables_give_single_times_only_if_they_are_not_rounded(tmp_path, monkeypatch):
    table = with_follow_up(synthetic_table(1500, missing=0))
    table["days"] += np.random.default_rng(0).random(len(table))
    study = write_study(tmp_path, table, subgroups={"smokers": "smoker"}, **OUTCOMES["survival"])
    arguments, known = [*study, "model=cox"], table["days"].to_numpy()
    assert times_read_from_life_tables(recorded(tmp_path, *arguments, policy=Policy())[1], 1, known) == 0
    monkeypatch.setattr(FollowUp, "precision", lambda *_: {"table": 30})
    assert times_read_from_life_tables(recorded(tmp_path, *arguments, policy=Policy())[1], 30, known) > 10
