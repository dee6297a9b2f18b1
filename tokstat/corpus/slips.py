"""Finds runs of rows that are not aligned with their translations.

A translation tends to be long if its original is long, and to keep its digits, capitals and punctuation. Each row gets
a score: the log odds that its two texts are translations rather than unrelated. A run of rows whose scores add up to
strong odds against is misaligned, and is called a slip. docs/metrics.md gives the measured error rates.

`ours` is the language being checked, and `theirs` the one that it is checked against.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

from tokstat.characters import CharacterTable

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]

MIN_ROWS = 10
"""Fewer rows than this are too little evidence to overrule a user who says that they are translations."""
CLEAR_SCORE = 2.0
"""A total score that counts as evidence: odds of 7 to 1."""
WORD_LIST = 12
"""Below this median length in characters, the rows are single words, whose translations need not look like them."""
SHIFTS = 8
"""Rows are also scored against those up to this many away (more in a short file), which finds a slip sooner."""

# Each entry: a kind of character, the count at which it is capped, and how often a translation has the same count.
_MARKS = (
    (regex.compile(r"\p{Nd}"), 4, 0.75),
    (regex.compile(r"\p{Lu}"), 4, 0.5),
    (regex.compile(r"[,、，،፣]"), 3, 0.25),
    (regex.compile(r'["“”„«»「」]'), 1, 0.7),
    (regex.compile(r"[?!？！؟]"), 1, 0.7),
    (regex.compile(r"[(（]"), 1, 0.6),
)
_MARK_OF = CharacterTable(
    lambda text: next((kind for kind, mark in enumerate(_MARKS, 1) if mark[0].match(text)), 0), np.uint8
)


def shapes_of(texts: Sequence[str]) -> Integers:
    """Return a row of numbers for each text: its length, its count of each of `_MARKS`, and its hash."""
    lengths, width = np.fromiter(map(len, texts), np.intp, len(texts)), 2 + len(_MARKS)
    kinds = _MARK_OF[np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)]
    places = np.flatnonzero(kinds > 0)
    rows = np.repeat(np.arange(len(texts)), np.diff(np.searchsorted(places, np.cumsum(lengths)), prepend=0))
    shapes = np.bincount(rows * width + kinds.take(places), minlength=len(texts) * width).reshape(-1, width)
    shapes[:, 0] = lengths
    shapes[:, -1] = np.fromiter(map(crc32, map(str.encode, map(str.strip, texts))), np.intp, len(texts)) >> 1
    return shapes.astype(np.int32)


def _detrended(lengths: Integers) -> Floats:
    """Return log lengths minus their moving average, so that a trend in both files does not count as a match."""
    values, rows = np.log(lengths), np.arange(len(lengths))
    sums = np.concatenate([[0], np.cumsum(values)])
    first, after = np.maximum(rows - 32, 0), np.minimum(rows + 33, len(rows))
    return np.asarray(values - (sums[after] - sums[first]) / (after - first))


def _length_scores(ours: Integers, theirs: Integers, partners: NDArray[np.intp]) -> Floats | float:
    """Score pairs of rows by their lengths, assuming that the log lengths of translations are jointly normal."""
    a, b, noise = _detrended(ours), _detrended(theirs), 1 / sqrt(len(ours))
    if min(np.median(abs(a)), np.median(abs(b))) < 0.02:  # sorted by one language's length, or all equally long
        return 0.0
    a, b = np.clip(a / a.std(), -2.5, 2.5), np.clip(b / b.std(), -2.5, 2.5)
    found = float(np.mean(a * b))
    if found < -max(0.25, 3 * noise):  # sorted by the two lengths together
        return 0.0
    # Translated sentences' lengths correlate at 0.4 to 0.98. A lower value is trusted only with many rows.
    r = min(max(found, 0.3, min(0.55, 5 * noise)), 0.8)
    b = b.take(partners)
    scores = -log(1 - r * r) / 2 - (r * r * (a * a + b * b) - 2 * r * a * b) / (2 * (1 - r * r))
    return np.asarray(np.maximum(scores, -2.5))  # one free translation proves little


def _scores(ours: Integers, theirs: Integers, shifts: Sequence[int]) -> Floats:
    """Score each of our rows against their row `shift` places later. The result has a row for each shift."""
    partners = (np.arange(len(ours)) + np.array(shifts)[:, None]) % len(ours)
    scores = np.zeros(partners.shape) + _length_scores(ours[:, 0], theirs[:, 0], partners)
    for kind, (_, most, kept) in enumerate(_MARKS, 1):
        a, b = np.minimum(ours[:, kind], most), np.minimum(theirs[:, kind], most)
        share_a, share_b = (np.bincount(counts, minlength=most + 1) / len(counts) for counts in (a, b))
        # Only marks that both languages use count, so capitals say nothing about Thai.
        both = np.minimum(share_a, share_b)
        excess = kept * (both.sum() * np.diag(both) - np.outer(both, both))
        table = np.log1p(excess / np.maximum(np.outer(share_a, share_b), 1e-12))
        scores += table.take(a * (most + 1) + b.take(partners))
    return scores


@dataclass(frozen=True)
class Slip:
    """A run of misaligned rows."""

    start: int
    end: int
    shift: int = 0
    """How many rows further on the baseline has the matching text; 0 if no such rows were found."""


def is_word_list(ours: Integers, theirs: Integers) -> bool:
    return bool(max(np.median(ours[:, 0]), np.median(theirs[:, 0])) < WORD_LIST)


def judge(ours: Integers, theirs: Integers, full_rows: int) -> tuple[float, Slip | None]:
    """Return the rows' total score, and the clearest slip if there is one. Under `full_rows`, more shifts are tried."""
    reach = min(max(SHIFTS, full_rows // len(ours)), len(ours) // 3)
    shifts = [0, *range(1, reach + 1), *range(-reach, 0)]
    scores = _scores(ours, theirs, shifts)
    # How much better the given pairing scores than chance (the first row), and than each shift (the others).
    leads = np.vstack([scores[:1], scores[0] - scores[1:]])
    sums = np.cumsum(np.pad(leads, ((0, 0), (1, 0))), axis=1)
    falls = np.maximum.accumulate(sums, axis=1) - sums
    # The threshold grows with the number of rows and shifts, since each is another chance of a false alarm.
    beyond_chance = falls.max(axis=1) - log(len(ours)) - np.where(shifts, 9, 6)
    for worst in np.argsort(-beyond_chance)[: np.count_nonzero(beyond_chance > 0)]:
        end = int(falls[worst].argmax())
        start = int(sums[worst, :end].argmax())
        matches = scores[worst, start:end].sum() > log(len(ours)) + CLEAR_SCORE
        if end - start >= MIN_ROWS and (matches if shifts[worst] else not is_word_list(ours, theirs)):
            return float(sums[0, -1]), Slip(start, end, shifts[worst])
    return float(sums[0, -1]), None
