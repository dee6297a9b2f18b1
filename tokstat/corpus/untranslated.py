"""Rows among translations that hold a placeholder, a copy of the original, or some other text.

The rows around them are in step, so the check for slips passes them, but they distort the premium.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

MIN_PARTNERS = 5
"""A text that stands beside this many different ones, and beside 1% of all the rows, may be a placeholder."""
HARMLESS_CHANGE = 0.02
"""Of the ratio of lengths. A reply such as "Yes." has many partners too, but they are as short as it is."""
SENTENCE = 25
"""In characters. Shorter texts, such as names, are often the same in two languages."""
HARMLESS_COPIES = 0.1
"""Of the baseline's characters."""
HARMLESS_SHORT_COPIES = 0.25
"""The same, with the shorter texts. They count only in another script, where a name is seldom left as it is."""
STRAY_FACTOR, STRAY_LENGTH = 2.5, 50
"""A row is a stray if one side is this many times its expected length, and at least this many characters."""
MIN_STRAYS, HARMLESS_STRAYS = 10, 0.05
"""In FLORES and NTREX, strays move the ratio of lengths by 0.8% at most."""

Integers = NDArray[np.int32]


def _has_many_partners(hashes: Integers, partners: Integers) -> NDArray[np.bool_]:
    pairs = np.unique(hashes.astype(np.int64) << 32 | partners)
    # Where repeated texts are merely out of step, the partners have many partners too.
    _, partner, uses = np.unique(pairs & 0xFFFFFFFF, return_inverse=True, return_counts=True)
    values, counts = np.unique(pairs[uses[partner] < MIN_PARTNERS] >> 32, return_counts=True)
    return np.isin(hashes, values[counts >= max(MIN_PARTNERS, len(hashes) / 100)])


def _are_strays(ours: Integers, theirs: Integers) -> NDArray[np.bool_]:
    scaled = ours / np.median(ours / theirs)
    longer, shorter = np.maximum(scaled, theirs), np.minimum(scaled, theirs)
    return np.asarray((longer > STRAY_FACTOR * shorter) & (longer >= STRAY_LENGTH))


@dataclass(frozen=True)
class _Rows:
    count: int
    ours: int
    theirs: int
    """The characters on each side."""
    first: str | None

    def __add__(self, later: Self) -> "_Rows":
        first = self.first or later.first
        return _Rows(self.count + later.count, self.ours + later.ours, self.theirs + later.theirs, first)


@dataclass(frozen=True)
class Untranslated:
    """Counts of one language against the baseline. Those of several runs of rows add up."""

    every: _Rows
    placeholders: _Rows
    copies: _Rows
    copies_of_any_length: _Rows
    strays: _Rows

    @classmethod
    def of(cls, lengths: Integers, hashes: Integers, place: Callable[[int], str]) -> Self:
        """Each array has our texts' values, then the baseline's. `place` names a row."""

        def rows(chosen: NDArray[np.bool_]) -> _Rows:
            ours, theirs = lengths[:, chosen].sum(axis=1).tolist()
            return _Rows(int(chosen.sum()), ours, theirs, place(int(chosen.argmax())) if chosen.any() else None)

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

    def _moves_ratio(self, rows: _Rows, share: float) -> bool:
        """Whether the ratio of the two texts' lengths changes by over `share` without `rows`."""
        rest = (self.every.ours - rows.ours) * self.every.theirs / self.every.ours
        return not rest or abs((self.every.theirs - rows.theirs) / rest - 1) > share

    def objection(self, ours: str, theirs: str, same_script: bool) -> str | None:
        """`ours` and `theirs` name the languages. A text that is a copy throughout shows it, by a premium of 1."""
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

    def objection_to_strays(self, ours: str, theirs: str) -> str | None:
        """A slip makes strays too, so ask this only if none was found."""
        if self.strays.count < MIN_STRAYS or not self._moves_ratio(self.strays, HARMLESS_STRAYS):
            return None
        return (
            f"{self.strays.count:,} of the {ours} lines are far too long or too short to be translations of the "
            f"{theirs} ones (first: {self.strays.first}). Remove those rows, or align the texts again."
        )
