from functools import reduce
from itertools import product
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.measure.intervals import paired_p_value, ratio_interval
from tokstat.measure.tally import MAX_BLOCKS, Blocks, Histogram


def test_the_interval_agrees_with_the_delta_method_on_many_blocks():
    rng = np.random.default_rng(1)
    below = rng.integers(50, 150, 500)
    above = rng.poisson(2 * below)
    ratio = above.sum() / below.sum()
    margin = 1.96 * np.sqrt(((above - ratio * below) ** 2).sum()) / below.sum()
    assert ratio_interval(above, below) == pytest.approx((ratio - margin, ratio + margin), abs=margin / 10)
    assert ratio_interval(above, below, seed=1) == ratio_interval(above, below, seed=1) != ratio_interval(above, below)


def test_the_paired_test_agrees_with_trying_every_swap():
    first = np.array([12, 15, 11, 19, 14, 13, 18, 16, 12, 17])
    second = np.array([11, 16, 9, 16, 14, 11, 19, 13, 13, 15])
    gaps = first - second
    exact = np.mean([abs(np.dot(signs, gaps)) >= abs(gaps.sum()) for signs in product((1, -1), repeat=10)])
    assert paired_p_value(first, second) == pytest.approx(exact, abs=0.025)
    assert paired_p_value(first, first) == 1


def test_too_few_blocks_give_no_interval_and_no_test():
    assert ratio_interval([3, 4, 5], [1, 2, 3]) is None
    assert paired_p_value([3, 4, 5] + [0] * 10, [1, 2, 3] + [0] * 10) is None


@given(size=st.integers(1, 9000), cuts=st.lists(st.integers(0, 9000), max_size=6))
def test_blocks_and_histograms_do_not_depend_on_batches(size, cuts):
    values = np.random.default_rng(size).integers(1, 50, size)
    batches = [units for units in np.split(np.arange(size), sorted(cuts)) if len(units)]
    summed = reduce(add, (Blocks.of(units, values[units], False) for units in batches))
    run = 1 << summed.level
    assert summed.sums.tolist() == [values[start : start + run].sum() for start in range(0, size, run)]
    assert len(summed.sums) <= MAX_BLOCKS and (run == 1 or size > run // 2 * MAX_BLOCKS)
    histogram = reduce(add, (Histogram.of(values[units]) for units in batches))
    assert np.array_equal([histogram.keys, histogram.counts], np.unique(values, return_counts=True))
