import math

import numpy as np
import pytest
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian
from opendp.metrics import l2_distance
from opendp.mod import enable_features
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import norm

from common.privacy.accounting import UNIT, Mechanism, Noise, epsilon_of, rho_for, survey_weights
from common.privacy.lanes import MAX_HOSPITALS
from common.settings import PrivateTreeSettings


def mechanism(epsilon, delta, hospitals, trees=300):
    settings = PrivateTreeSettings(
        name="private_trees", epsilon=epsilon, delta=delta, trees=trees, max_depth=2, eta=0.1, max_bin=64, shrinkage=2
    )
    return Mechanism(settings, rho_for(epsilon, delta), hospitals)


def opendp_cost(deviation):
    enable_features("contrib")
    return make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="i64"), scale=deviation * UNIT).map(UNIT)


def renyi_delta(rho, epsilon):
    """The conversion of Canonne, Kamath and Steinke, minimised over every order."""

    def log_delta(log_excess):
        order = 1 + math.exp(log_excess)
        return (order - 1) * (order * rho - epsilon) + order * math.log1p(-1 / order) - math.log(order - 1)

    return math.exp(minimize_scalar(log_delta, bounds=(-5, 12), method="bounded").fun)


def gaussian_delta(rho, epsilon):
    """Exact for a continuous Gaussian, so no sound accountant can claim less."""
    mu = math.sqrt(2 * rho)
    return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)


@pytest.mark.parametrize(
    ("epsilon", "delta", "hospitals"), [(3, 1e-5, 5), (1, 1e-5, 3), (8, 1e-9, 2), (0.1, 1e-6, 1), (3, 1e-5, 500)]
)
def test_epsilon_agrees_with_an_independent_calculation_from_the_noise_that_is_left(epsilon, delta, hospitals):
    run = mechanism(epsilon, delta, hospitals)
    unknown = math.sqrt(max(hospitals - 1, 1))  # One other hospital's share is taken as known.
    rho = opendp_cost(run.survey.share * unknown) + 300 * opendp_cost(run.tree.share * unknown)
    found, exact = (brentq(lambda e, f=f: f(rho, e) - delta, 1e-3, 50) for f in (renyi_delta, gaussian_delta))
    assert 0.999 * epsilon < found <= epsilon * (1 + 1e-6)
    assert 0.85 * epsilon < exact < epsilon


@pytest.mark.parametrize(("hospitals", "share", "pooled"), [(1, 2, 2), (2, 2, 8**0.5), (5, 1, 5**0.5)])
def test_alone_or_in_a_pair_a_hospital_adds_all_the_noise_itself(hospitals, share, pooled):
    noise = Noise(rho=1 / 8, hospitals=hospitals)
    assert (noise.share, noise.pooled) == pytest.approx((share, pooled))


def test_the_smallest_possible_share_is_wide_enough_to_sum_as_one_discrete_gaussian():
    assert (mechanism(1000, 0.01, MAX_HOSPITALS, trees=1).tree.share * UNIT) ** 2 > 1e6


@pytest.mark.parametrize("trees", [1, 7, 300, 10_000])
def test_the_costs_of_a_runs_answers_never_add_up_to_more_than_its_epsilon(trees):
    run = mechanism(3, 1e-5, 5, trees)
    assert 2.999 < epsilon_of(float(np.cumsum([run.survey.rho] + [run.tree.rho] * trees)[-1]), 1e-5) <= 3


@pytest.mark.parametrize("columns", [1, 8, 43, 5000])
def test_a_patients_survey_weights_fill_the_sensitivity_and_no_more(columns):
    for_class, for_cell = survey_weights(columns)
    assert 0.999 * UNIT**2 < for_class**2 + columns * for_cell**2 <= UNIT**2
