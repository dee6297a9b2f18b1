"""Seeded resampling of per-block sums: intervals for a ratio, and a paired test."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
MIN_BLOCKS = 8
"""With fewer, a bootstrap interval is far too narrow, so none is given."""
SIGNIFICANCE = 0.05

Statistic = Callable[[NDArray[np.float64]], float]


@lru_cache(maxsize=2)
def _draws(blocks: int, seed: int) -> NDArray[np.float64]:
    """How often each block is drawn in each resample. Every row of a table uses the same draws."""
    drawn = np.random.default_rng(seed).integers(blocks, size=(RESAMPLES, blocks))
    drawn += np.arange(RESAMPLES)[:, None] * blocks
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)


@lru_cache(maxsize=2)
def _signs(blocks: int, seed: int) -> NDArray[np.float64]:
    return np.random.default_rng(seed).integers(2, size=(RESAMPLES, blocks), dtype=np.int8) * 2.0 - 1.0


def _weighted_sums(weights: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    # Not `@`: waking BLAS's threads costs more than a product of this size.
    return np.asarray(np.einsum("rb,b->r", weights, values))


def _in_use(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """Both series, without the blocks that hold nothing (documents that a sample passed over)."""
    pair = np.array([first, second], np.float64)
    return np.ascontiguousarray(pair[:, pair.any(axis=0)])


def ratio_interval(numerators: ArrayLike, denominators: ArrayLike, seed: int = 0) -> tuple[float, float] | None:
    """The 95% percentile bootstrap interval of sum(numerators) / sum(denominators), resampling blocks in pairs."""
    above, below = _in_use(numerators, denominators)
    if len(above) < MIN_BLOCKS:
        return None
    draws = _draws(len(above), seed)
    totals = _weighted_sums(draws, below)
    if not totals.all():
        return None
    low, high = np.quantile(_weighted_sums(draws, above) / totals, [0.025, 0.975])
    return float(low), float(high)


def paired_p_value(first: ArrayLike, second: ArrayLike, seed: int = 0) -> float | None:
    """Two-sided: how often swapping the two within random blocks gives a gap in their sums as wide as the real one."""
    gaps = np.subtract(*_in_use(first, second))
    if len(gaps) < MIN_BLOCKS:
        return None
    as_wide = np.abs(_weighted_sums(_signs(len(gaps), seed), gaps)) >= abs(gaps.sum()) * (1 - 1e-12)
    return (int(as_wide.sum()) + 1) / (RESAMPLES + 1)


def statistic_interval(blocks: NDArray[np.float64], statistic: Statistic, seed: int = 0) -> tuple[float, float] | None:
    """As `ratio_interval`, for any function of summed counts, such as BLEU. `blocks` has a row for each block."""
    if len(blocks) < MIN_BLOCKS:
        return None
    low, high = np.quantile([statistic(sums) for sums in _draws(len(blocks), seed) @ blocks], [0.025, 0.975])
    return float(low), float(high)


def statistic_p_value(
    first: NDArray[np.float64], second: NDArray[np.float64], statistic: Statistic, seed: int = 0
) -> float | None:
    """As `paired_p_value`, for the gap in any function of summed counts."""
    if len(first) < MIN_BLOCKS:
        return None
    ours, theirs = first.sum(axis=0), second.sum(axis=0)
    swaps = (_signs(len(first), seed) < 0) @ (second - first)
    gaps = np.abs([statistic(ours + swap) - statistic(theirs - swap) for swap in swaps])
    return (int((gaps >= abs(statistic(ours) - statistic(theirs)) - 1e-12).sum()) + 1) / (RESAMPLES + 1)
