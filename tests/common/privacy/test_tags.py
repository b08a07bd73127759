"""A summed tag fits the true total, and no other."""

import numpy as np
import pytest

from common.privacy.lanes import Numbers, Wide, layout_of, numbers_in, summed_lanes
from common.privacy.tags import is_genuine, tag_for

KEY, OCCASION, HOSPITALS = bytes(32), b"occasion", 4


def shares(seed, size=5):
    random = np.random.default_rng(seed)
    for place in range(HOSPITALS):
        arrays = random.integers(-(2**53), 2**53, size), random.normal(size=3), 1e90 * random.normal(size=2).view(Wide)
        parts = [Numbers.of(array) for array in arrays]
        parts.append(tag_for(KEY, OCCASION, parts, place, HOSPITALS))
        yield layout_of(parts), b"".join(part.limbs.tobytes() for part in parts)


def total(seed, size=5, hospitals=slice(None)):
    layouts, lanes = zip(*shares(seed, size), strict=True)
    return layouts[0], summed_lanes(lanes[hospitals])


def genuine(layout, lanes, key=KEY, occasion=OCCASION, hospitals=HOSPITALS):
    return is_genuine(key, occasion, numbers_in(layout, lanes), hospitals)


@pytest.mark.parametrize("size", [0, 5, 150_000])
def test_the_true_total_passes(size):
    assert all(genuine(*total(seed, size)) for seed in range(3))


def test_any_changed_bit_of_any_number_is_caught():
    layout, lanes = total(0)
    for lane in range(len(lanes)):
        for bit in (0, 1, 31, 47) + (48, 62, 63) * (lane < 5):  # Only the integers fill their lanes.
            changed = lanes.copy()
            changed.view(np.uint64)[lane] ^= np.uint64(1 << bit)
            assert not genuine(layout, changed), (lane, bit)


def test_another_roster_occasion_key_or_shape_is_caught():
    layout, lanes = total(0, size=6)
    fewer = total(0, 6, slice(1, None))
    assert not genuine(*fewer) and not genuine(*fewer, hospitals=3) and not genuine(layout, 2 * lanes)
    assert not genuine(layout, lanes, occasion=b"another") and not genuine(layout, lanes, key=bytes([1] * 32))
    assert not genuine((("i", (2, 3)), *layout[1:]), lanes) and not genuine(layout[:-1], lanes[:-18])
