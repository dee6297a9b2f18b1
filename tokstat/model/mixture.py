"""`tune --sampling`: how often each segment is trained on, and in what order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokstat.corpus.shares import Sampling, allot
from tokstat.errors import TokstatError
from tokstat.measure.metrics import Row, ratio

Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Segments:
    """The segments that may be trained on. Each array has an entry for each, in corpus order."""

    names: Sequence[str]
    """The corpus's languages."""
    language: NDArray[np.int32]
    """An index into `names`."""
    sizes: NDArray[np.int32]
    """In bytes."""
    tokens: NDArray[np.int32]

    def by_language(self, values: NDArray[np.integer]) -> list[int]:
        """Sum a value for each segment over each language."""
        return [int(total) for total in np.bincount(self.language, values, len(self.names))]


def draw_order(segments: Segments, sampling: Sampling, seed: int) -> Indexes:
    """Return the segments of one pass, by index. They are as many bytes as the corpus, shared as `sampling` says.

    The pass goes through the corpus in several rounds, and no round has a segment twice. So repeats are as far apart
    as the most repeated language allows, and neighbouring segments mostly stay together.
    """
    sizes = dict(zip(segments.names, segments.by_language(segments.sizes), strict=True))
    if empty := [language for language, size in sizes.items() if not size]:
        raise TokstatError(
            f"--sampling {sampling.method} has nothing to draw in {', '.join(empty)}: all of the text is held out. "
            "Give more text, or leave the language out."
        )
    allotted, random = allot(sizes, sampling, math.inf), np.random.default_rng(seed)
    uses, place = np.zeros(len(segments.sizes), np.intp), np.zeros(len(segments.sizes))
    for index, language in enumerate(segments.names):
        own = np.flatnonzero(segments.language == index)
        uses[own] = _uses(segments.sizes[own], round(allotted[language]), random)
        place[own] = (np.arange(len(own)) + 0.5) / len(own)
    drawn = np.repeat(np.arange(len(uses)), uses)
    copy = np.arange(len(drawn)) - (np.cumsum(uses) - uses)[drawn]
    rounds = ((copy + place[drawn]) * uses.max() / uses[drawn]).astype(np.intp)
    return drawn[np.argsort(rounds, kind="stable")]


def _uses(sizes: NDArray[np.int32], wanted: int, random: np.random.Generator) -> Indexes:
    """Return how often to use each segment to come near `wanted` bytes: all equally, and a random few once more."""
    whole, rest = divmod(wanted, int(sizes.sum()))
    uses, shuffled = np.full(len(sizes), whole, np.intp), random.permutation(len(sizes))
    more = int(np.searchsorted(np.cumsum(sizes[shuffled]) - sizes[shuffled] / 2, rest))
    uses[shuffled[: more if whole else max(1, more)]] += 1
    return uses


def language_shares(segments: Segments, order: Indexes | None) -> list[Row]:
    """Return what one pass holds of each language. Without an `order`, it holds each segment once."""
    uses = 1 if order is None else np.bincount(order, minlength=len(segments.sizes))
    sizes, tokens = segments.by_language(segments.sizes * uses), segments.by_language(segments.tokens * uses)
    available = segments.by_language(segments.sizes)
    return [
        {
            "language": language,
            "training_bytes": sizes[index],
            "training_tokens": tokens[index],
            "token_share": tokens[index] / sum(tokens),
            "repeats": ratio(sizes[index], available[index]),
        }
        for index, language in enumerate(segments.names)
    ]
