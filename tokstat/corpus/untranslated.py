"""Finds rows of a parallel corpus that are in the right place but hold a placeholder, a copy or some other text.

`ours` is the language being checked, and `theirs` the one that it is checked against.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokstat.corpus.slips import Integers

MIN_PARTNERS = 5
"""A text may be a placeholder if it is paired with at least this many different texts, and in 1% of the rows."""
HARMLESS_CHANGE = 0.02
"""How much placeholders may change the ratio of lengths. "Yes." also has many translations, but short ones."""
SENTENCE = 25
"""The length in characters from which a text that is the same in both languages is a copy, and not just a name."""
HARMLESS_COPIES = 0.1
"""The share of the baseline's characters that may be in such copies."""
HARMLESS_SHORT_COPIES = 0.25
"""The share that may be in copies of any length. It applies only across scripts, where even names are rewritten."""
STRAY_FACTOR, STRAY_LENGTH = 2.5, 50
"""A row is a stray if one side is this many times its expected length, and has at least this many characters."""
MIN_STRAYS, HARMLESS_STRAYS = 10, 0.05
"""The check fails at this many strays, if they move the length ratio by this share.

In FLORES and NTREX, strays move it by 0.8% at most.
"""


def _has_many_partners(hashes: Integers, partners: Integers) -> NDArray[np.bool_]:
    """Mark the rows whose text is paired with many different texts, as a placeholder is."""
    pairs = np.unique(hashes.astype(np.int64) << 32 | partners)
    # Ignore pairs in which both texts repeat: those are misaligned rows, not placeholders.
    _, partner, uses = np.unique(pairs & 0xFFFFFFFF, return_inverse=True, return_counts=True)
    values, counts = np.unique(pairs[uses[partner] < MIN_PARTNERS] >> 32, return_counts=True)
    return np.isin(hashes, values[counts >= max(MIN_PARTNERS, len(hashes) / 100)])


def _are_strays(ours: Integers, theirs: Integers) -> NDArray[np.bool_]:
    """Mark the rows in which one side is far too long for the other. The arguments are lengths."""
    scaled = ours / np.median(ours / theirs)
    longer, shorter = np.maximum(scaled, theirs), np.minimum(scaled, theirs)
    return np.asarray((longer > STRAY_FACTOR * shorter) & (longer >= STRAY_LENGTH))


@dataclass(frozen=True)
class _RowTotals:
    """Totals for some rows: how many they are, the characters on each side, and the place of the first."""

    count: int
    ours: int
    theirs: int
    first: str | None

    def __add__(self, later: Self) -> "_RowTotals":
        first = self.first or later.first
        return _RowTotals(self.count + later.count, self.ours + later.ours, self.theirs + later.theirs, first)


@dataclass(frozen=True)
class Untranslated:
    """Totals of one language's rows that may not be translations. The totals of several chunks can be added."""

    every: _RowTotals
    placeholders: _RowTotals
    copies: _RowTotals
    copies_of_any_length: _RowTotals
    strays: _RowTotals

    @classmethod
    def of(cls, lengths: Integers, hashes: Integers, place: Callable[[int], str]) -> Self:
        """Count a chunk. Each array has one row for our texts and one for theirs. `place` names a line by index."""

        def rows(chosen: NDArray[np.bool_]) -> _RowTotals:
            ours, theirs = lengths[:, chosen].sum(axis=1).tolist()
            return _RowTotals(int(chosen.sum()), ours, theirs, place(int(chosen.argmax())) if chosen.any() else None)

        same = hashes[0] == hashes[1]
        placeholders = _has_many_partners(hashes[0], hashes[1]) | _has_many_partners(hashes[1], hashes[0])
        copies, strays = same & (lengths[1] >= SENTENCE), _are_strays(*lengths)
        return cls(rows(np.ones_like(same)), rows(placeholders), rows(copies), rows(same), rows(strays))

    def __add__(self, later: Self) -> "Untranslated":
        return Untranslated(
            self.every + later.every,
            self.placeholders + later.placeholders,
            self.copies + later.copies,
            self.copies_of_any_length + later.copies_of_any_length,
            self.strays + later.strays,
        )

    def _moves_ratio(self, rows: _RowTotals, share: float) -> bool:
        """Whether the ratio of the two texts' lengths changes by over `share` without `rows`."""
        rest = (self.every.ours - rows.ours) * self.every.theirs / self.every.ours
        return not rest or abs((self.every.theirs - rows.theirs) / rest - 1) > share

    def placeholder_failure(self, ours: str, theirs: str, same_script: bool) -> str | None:
        """Describe the placeholders or copies, if there are too many. `ours` and `theirs` name the languages.

        A text that is a copy throughout passes, since its premium of exactly 1 makes that obvious.
        """
        every, filled = self.every, self.placeholders
        fix = "Empty the cells or lines that are not translated, and those rows are skipped."
        if self._moves_ratio(filled, HARMLESS_CHANGE):
            return (
                f"{filled.count:,} of the {ours} and {theirs} rows are not translations: one side holds the same "
                f"placeholder for many different texts (first: {filled.first}). {fix}"
            )
        copies = self.copies_of_any_length
        too_many = not same_script and copies.theirs > HARMLESS_SHORT_COPIES * every.theirs
        if (too_many or self.copies.theirs > HARMLESS_COPIES * every.theirs) and copies.count < every.count:
            copies = copies if too_many else self.copies
            return (
                f"{copies.count:,} of the {ours} lines are not translations, but copies of the {theirs} ones "
                f"(first: {copies.first}). {fix}"
            )
        return None

    def stray_failure(self, ours: str, theirs: str) -> str | None:
        """Describe the strays, if there are too many. A slip causes strays too, so check for slips first."""
        if self.strays.count < MIN_STRAYS or not self._moves_ratio(self.strays, HARMLESS_STRAYS):
            return None
        return (
            f"{self.strays.count:,} of the {ours} lines are far too long or too short to be translations of the "
            f"{theirs} ones (first: {self.strays.first}). Remove those rows, or align the texts again."
        )
