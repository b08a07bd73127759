from types import SimpleNamespace

import numpy as np
import pytest

from common.analysis.quantiles import find_cells
from common.protocol.questions.preparation import ColumnValues

RANDOM = np.random.default_rng(0)


def cells_of(values, max_bins=255, min_cell=5):
    ordered = np.sort(np.asarray(values, np.float32))
    pooled = SimpleNamespace(
        settings=SimpleNamespace(min_cell=min_cell),
        total=lambda question: SimpleNamespace(below=np.searchsorted(ordered, question.cuts[0])),
    )
    return find_cells(pooled, ColumnValues(parts=("train",), columns=(0,)), 1, max_bins)[0]


def bin_sizes(values, max_bins=255, min_cell=5):
    cuts = cells_of(values, max_bins, min_cell).cuts(max_bins, min_cell)
    return np.bincount(np.searchsorted(cuts, np.asarray(values, np.float32), "right"))


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.normal(size=50_000),
        RANDOM.lognormal(0, 6, 50_000),
        1e-9 * RANDOM.random(50_000),
        RANDOM.normal(7.4, 0.01, 50_000),
    ],
)
def test_bins_are_about_even_at_any_scale(values):
    sizes = bin_sizes(values)
    assert len(sizes) >= 250
    assert sizes.max() < 2 * len(values) / 255
    assert abs((values < cells_of(values).quantile(0.5)).mean() - 0.5) < 0.003


@pytest.mark.parametrize(
    "distinct", [np.arange(-100, 100), np.arange(360, 420) / 10, [-1e30, 0, 1e-30, 1000.1, 1000.2]]
)
def test_few_distinct_values_get_a_bin_each(distinct):
    assert bin_sizes(np.repeat(distinct, 6)).tolist() == [6] * len(distinct)


@pytest.mark.parametrize("min_cell", [5, 40])
def test_no_bin_is_below_min_cell(min_cell):
    sizes = bin_sizes([*RANDOM.normal(size=700), 1e6, -1e6], min_cell=min_cell)
    assert min_cell <= sizes.min() and len(sizes) > 350 / min_cell


def test_a_median_of_whole_numbers_is_exact():
    assert cells_of(RANDOM.integers(18, 100, 5001).tolist() + [60] * 2000).quantile(0.5) == 60


@pytest.mark.parametrize("values", [[], [np.nan] * 9, [3.0] * 50, [1, 2, 3]])
def test_too_few_or_constant_values_make_one_bin(values):
    assert len(cells_of(values).cuts(255, 5)) == 0
