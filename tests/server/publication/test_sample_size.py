import numpy as np
import pytest
import statsmodels.api as sm

from common.analysis.evaluation.bands import Bands
from server.publication.sample_size import patients_needed, sample_size
from server.publication.smoothing import smooth_calibration


def test_the_criteria_give_the_figures_of_rileys_worked_example():
    """Riley et al. (2019), on Chagas disease: 24 parameters, an R2 of 0.288 and a prevalence of 0.174."""
    found = patients_needed(24, 0.288, 0.174)
    assert (found.for_shrinkage, found.for_r2, found.for_overall_risk) == (623, 662, 221)
    assert found.suffices(662) and not found.suffices(661)


def test_no_sample_suffices_for_a_model_of_noise():
    outcome = np.arange(400) % 4 == 0
    fit = sm.Logit(outcome, sm.add_constant(np.random.default_rng(3).normal(size=(400, 10)))).fit(disp=0)
    assert fit.llr < 10 and not sample_size(np.array([300, 100]), 10, fit.llf).suffices(10**9)


def test_a_smooth_calibration_curve_follows_the_true_one_within_its_band():
    random = np.random.default_rng(0)
    log_odds = np.sort(random.normal(-1, 1.2, 20_000))
    true = lambda values: 1 / (1 + np.exp(-(0.6 * values + 0.1 * values**2)))  # noqa: E731
    risks, events = (
        (1 / (1 + np.exp(-log_odds))).reshape(-1, 20),
        (random.random(20_000) < true(log_odds)).reshape(-1, 20),
    )
    counts = np.column_stack([(~events).sum(axis=1), events.sum(axis=1)])
    curve, _ = smooth_calibration(Bands(risks[1:, 0].astype(np.float32), counts, risks.sum(axis=1)), 5)
    expected = true(np.log(np.array(curve.x) / (1 - np.array(curve.x))))
    assert curve.y == pytest.approx(expected, abs=0.025)
    assert ((curve.low < expected) & (expected < curve.high)).mean() > 0.8
