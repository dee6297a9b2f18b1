"""Metrics of how tokens, or costs, are distributed. docs/more-metrics.md gives a worked example of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokstat.measure.counting import Distributions, TokenCounts, count_distributions, count_tokens
from tokstat.measure.encoding import Encoding
from tokstat.measure.tally import Histogram
from tokstat.measure.words import Words
from tokstat.tokenizer.base import Vocabulary

RENYI_POWER = 2.5


@dataclass(frozen=True)
class DetailedCounts(TokenCounts):
    distributions: Distributions


def count_in_detail(words: Words, encoding: Encoding, position: int) -> DetailedCounts:
    distributions = count_distributions(words.batch, encoding)
    return DetailedCounts(**vars(count_tokens(words, encoding, position)), distributions=distributions)


def vocabulary_size(vocabulary: Vocabulary) -> int:
    """The number of tokens, special ones included. An id that no token has is not counted."""
    return int(np.count_nonzero((vocabulary.lengths > 0) | ~vocabulary.special))


def utilisation(ids: Histogram, vocabulary: Vocabulary) -> dict[str, int | float]:
    """How many of the vocabulary's tokens occur. UNK is no use of it."""
    used, size = int(np.count_nonzero(~vocabulary.special[ids.keys])), vocabulary_size(vocabulary)
    return {"vocabulary_size": size, "tokens_used": used, "vocabulary_utilisation": used / size}


def renyi_efficiency(ids: Histogram, size: int) -> float | None:
    """The Rényi entropy of the token frequencies, over that of an even use of `size` tokens."""
    if not len(ids.keys) or size < 2:
        return None
    entropy = np.log(np.sum((ids.counts / ids.counts.sum()) ** RENYI_POWER)) / (1 - RENYI_POWER)
    return abs(float(entropy / np.log(size)))  # a text of one token would give -0.0


def mean_token_rank(ids: Histogram) -> float | None:
    """The mean, over the text's tokens, of their rank by frequency in that text. The commonest has rank 1."""
    if not len(ids.keys):
        return None
    return float(np.average(np.arange(1, len(ids.keys) + 1), weights=np.sort(ids.counts)[::-1]))


def gini(costs: Sequence[int]) -> float | None:
    """Half the mean absolute difference between two costs, over the mean cost: 0 when all are equal."""
    size, total = len(costs), sum(costs)
    if size < 2 or not total:
        return None
    return sum((2 * rank - size - 1) * cost for rank, cost in enumerate(sorted(costs), 1)) / (size * total)


def jensen_shannon(histograms: Sequence[Histogram]) -> NDArray[np.float64]:
    """The divergence in bits between each two of the histograms: 0 if they are alike, 1 if they share no key.

    Only shared keys take it below 1, so each pair costs no more than the size of one histogram. An empty
    histogram gives NaN.
    """
    shares = [histogram.counts / histogram.counts.sum() for histogram in histograms]
    divergences = np.zeros((len(histograms), len(histograms)))
    size = 1 + max(histogram.keys.max(initial=0) for histogram in histograms)
    for row, histogram in enumerate(histograms):
        dense = np.zeros(size)
        dense[histogram.keys] = shares[row]
        for column in range(row):
            theirs = dense.take(histograms[column].keys)
            p, q = theirs[theirs > 0], shares[column][theirs > 0]
            divergences[row, column] = 1 + np.sum(p * np.log2(p / (p + q)) + q * np.log2(q / (p + q))) / 2
    empty = np.array([not len(histogram.keys) for histogram in histograms])
    divergences[empty] = np.nan
    return np.clip(divergences + divergences.T, 0, 1)
