from fractions import Fraction

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from common.privacy.lanes import MAX_HOSPITALS, Numbers, layout_of, to_fixed
from common.privacy.masking import Masks, neighbours
from tests.support import add_up


def keyed(count):
    secrets = {f"h{number}": X25519PrivateKey.generate() for number in range(count)}
    public = {name: secret.public_key().public_bytes_raw() for name, secret in secrets.items()}
    return {name: Masks(name, secret, public.__getitem__, 0) for name, secret in secrets.items()}


def shares_of(answers, masks=None, counter=1, heard=lambda _: b"question"):
    masks = masks or keyed(len(answers))
    parts = [[Numbers.of(array) for array in arrays] for arrays in answers]
    return layout_of(parts[0]), [
        own.apply(its, counter, heard(name), neighbours(name, list(masks)))
        for (name, own), its in zip(masks.items(), parts, strict=True)
    ]


def total(answers):
    return add_up(*shares_of(answers))


def test_values_of_very_different_size_sum_to_the_nearest_float():
    (found,) = total([[np.array([value])] for value in (1e6, -35.0, 1e-6)])
    assert found[0] == float(Fraction(1e6) - 35 + Fraction(1e-6))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(-1e24, 1e24), min_size=1, max_size=12))
def test_the_sum_of_any_reals_is_exact_to_the_resolution(values):
    (found,) = total([[np.array(value)] for value in values])
    assert found == pytest.approx(float(sum(map(Fraction, values))), rel=1e-15, abs=len(values) * 2.0**-96)


@pytest.mark.parametrize("count", [1, 2, 7, 8, 30])
def test_masks_cancel_for_arrays_of_every_kind_and_shape(count):
    random = np.random.default_rng(count)
    answers = [
        [random.integers(-(10**9), 10**9, (3, 5000)), random.normal(size=(2, 3)).T, np.array(7)] for _ in range(count)
    ]
    integers, reals, scalar = total(answers)
    assert np.array_equal(integers, sum(answer[0] for answer in answers))
    np.testing.assert_allclose(reals, sum(answer[1] for answer in answers), atol=1e-13)
    assert scalar == 7 * count


def test_the_most_hospitals_at_the_largest_values_do_not_overflow():
    integer, real = (2**63 - 1) // MAX_HOSPITALS, 2.0**95 / (MAX_HOSPITALS + 1)
    integers, reals = total([[np.array([integer, -integer]), np.array([real, -real])]] * MAX_HOSPITALS)
    assert integers.tolist() == [integer * MAX_HOSPITALS, -integer * MAX_HOSPITALS]
    assert reals.tolist() == pytest.approx([real * MAX_HOSPITALS, -real * MAX_HOSPITALS], rel=1e-15)


@pytest.mark.parametrize("value", [2**62, -(2**63), 1e27, -1e27, np.inf, np.nan])
def test_a_value_that_could_overflow_is_an_error(value):
    with pytest.raises(OverflowError):
        total([[np.array([value])]] * 2)
    with pytest.raises(OverflowError):
        to_fixed(np.array([value]), 24)


def test_a_share_of_zeros_looks_uniform_and_never_repeats():
    masks = keyed(3)
    first, second = (shares_of([[np.zeros(20_000, np.int64)]] * 3, masks, counter)[1][0] for counter in (1, 2))
    assert abs(np.unpackbits(np.frombuffer(first, np.uint8)).mean() - 0.5) < 0.005
    assert len(np.unique(np.frombuffer(first + second, np.uint64))) == 40_000


def test_the_limbs_of_a_real_do_not_show_how_it_was_made_up():
    """Unreduced, the limbs' sums would be the sums of the hospitals' digits."""
    _, shares = shares_of([[np.ones(200)], [np.ones(200)], [-2 * np.ones(200)]])
    assert all(np.frombuffer(share, np.uint64).max() < 2**48 for share in shares)


def test_a_counter_is_never_used_twice():
    masks = keyed(2)
    shares_of([[np.array(1)]] * 2, masks, counter=5)
    with pytest.raises(ValueError, match="rise"):
        shares_of([[np.array(1)]] * 2, masks, counter=5)


def test_masks_do_not_cancel_if_one_hospital_heard_something_else():
    zeros = [[np.zeros(100, np.int64)]] * 3
    assert add_up(*shares_of(zeros, heard=lambda name: b"another" if name == "h1" else b"question"))[0].all()
