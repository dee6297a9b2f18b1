"""Checks that the lines of a parallel corpus are translations of each other.

A translation tends to be long if its original is long, and to keep its digits, capitals and punctuation. Each row gets
a score: the log odds that its two texts are translations rather than unrelated. A run of rows whose scores add up to
strong odds against is misaligned, and is called a slip. docs/metrics.md gives the measured error rates.

A second check finds rows that are in the right place but hold a placeholder, a copy of the original or some other
text. Those distort the premium too.

Throughout, `ours` is the language being checked, and `theirs` the one that it is checked against.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import log, sqrt
from typing import Self
from zlib import crc32

import numpy as np
import regex
from numpy.typing import NDArray

from tokstat.characters import CharacterTable
from tokstat.corpus.file import File
from tokstat.corpus.reader import Rows
from tokstat.languages import language_name, scripts_of

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]

CHUNK_ROWS = 4096
"""Rows are judged this many at a time, so memory stays flat. The last chunk may be twice as long."""
MIN_ROWS = 10
"""Fewer rows than this are too little evidence to overrule a user who says that they are translations."""
CLEAR_SCORE = 2.0
"""A total score that counts as evidence: odds of 7 to 1."""
HARMLESS_SHARE = 0.001
"""A smaller share of misaligned rows does not affect a premium, and is ignored."""
WORD_LIST = 12
"""Below this median length in characters, the rows are single words, whose translations need not look like them."""
SHIFTS = 8
"""Rows are also scored against those up to this many away (more in a short file), which finds a slip sooner."""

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


def _shapes(texts: Sequence[str]) -> Integers:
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
class _Slip:
    """A run of misaligned rows."""

    start: int
    end: int
    shift: int = 0
    """How many rows further on the baseline has the matching text; 0 if no such rows were found."""


def _is_word_list(ours: Integers, theirs: Integers) -> bool:
    return bool(max(np.median(ours[:, 0]), np.median(theirs[:, 0])) < WORD_LIST)


def _judge(ours: Integers, theirs: Integers) -> tuple[float, _Slip | None]:
    """Return the rows' total score, and the clearest slip if there is one."""
    reach = min(max(SHIFTS, CHUNK_ROWS // len(ours)), len(ours) // 3)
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
        if end - start >= MIN_ROWS and (matches if shifts[worst] else not _is_word_list(ours, theirs)):
            return float(sums[0, -1]), _Slip(start, end, shifts[worst])
    return float(sums[0, -1]), None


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
class _Untranslated:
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

    def __add__(self, later: Self) -> "_Untranslated":
        return _Untranslated(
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


@dataclass(frozen=True)
class _Run:
    """The line numbers and `_shapes` of consecutive rows of one language."""

    file: File
    lines: NDArray[np.int64]
    shapes: Integers

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, lines=self.lines[rows], shapes=self.shapes[rows])


@dataclass(frozen=True)
class _Misaligned:
    """The number of rows in a language's slips, with the place and the shift of the first."""

    rows: int
    place: str
    shift: int


@dataclass
class Alignment:
    """Collects the evidence on each language against `reference`. The evidence of several parts can be added."""

    reference: str = ""
    waiting: dict[str, list[_Run]] = field(default_factory=dict)
    waiting_rows: int = 0
    judged_rows: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    misaligned: dict[str, _Misaligned] = field(default_factory=dict)
    untranslated: dict[str, _Untranslated] = field(default_factory=dict)

    def add_rows(self, rows: Rows, reference: str) -> None:
        self.reference = reference
        for column in rows:
            run = _Run(column.file, np.array(column.lines), _shapes(column.texts))
            self.waiting.setdefault(column.language, []).append(run)
        self.waiting_rows += len(rows[0].texts)
        self._judge_full_chunks()

    def __add__(self, later: Self) -> Self:
        total = replace(
            self,
            reference=self.reference or later.reference,
            waiting={language: list(runs) for language, runs in self.waiting.items()},
            scores=dict(self.scores),
            misaligned=dict(self.misaligned),
            untranslated=dict(self.untranslated),
        )
        if later.judged_rows:
            total._judge_next(total.waiting_rows)
        total.judged_rows += later.judged_rows
        total.waiting_rows += later.waiting_rows
        for language, runs in later.waiting.items():
            total.waiting.setdefault(language, []).extend(runs)
        for language, score in later.scores.items():
            total._note(language, score, later.misaligned.get(language), later.untranslated[language])
        total._judge_full_chunks()
        return total

    def _judge_full_chunks(self) -> None:
        while self.waiting_rows >= 2 * CHUNK_ROWS:
            self._judge_next(CHUNK_ROWS)

    def _judge_next(self, count: int, measured: int | None = None) -> None:
        """Judge the next `count` waiting rows. A slip that starts after the first `measured` rows is ignored."""
        if not count:
            return
        chunk = {language: _take(runs, count) for language, runs in self.waiting.items()}
        shapes = {language: np.concatenate([run.shapes for run in runs]) for language, runs in chunk.items()}
        theirs = shapes.pop(self.reference)
        for language, ours in shapes.items():
            score, slip = _judge(ours, theirs)
            while slip and measured and slip.start >= max(1, measured - self.judged_rows):
                score, slip = _judge(ours[: slip.start], theirs[: slip.start])
            if not slip and not self.judged_rows and count >= MIN_ROWS and score < -CLEAR_SCORE:
                slip = None if _is_word_list(ours, theirs) else _Slip(0, count)
            both = np.stack([ours, theirs])[:, : measured and max(1, measured - self.judged_rows)]
            untranslated = _Untranslated.of(both[..., 0], both[..., -1], partial(_place, chunk[language]))
            self._note(language, score, _locate(slip, chunk[language]) if slip else None, untranslated)
        self.waiting_rows -= count
        self.judged_rows += count

    def _note(self, language: str, score: float, found: _Misaligned | None, untranslated: _Untranslated) -> None:
        earlier = self.untranslated.get(language)
        self.untranslated[language] = earlier + untranslated if earlier else untranslated
        self.scores[language] = self.scores.get(language, 0) + score
        if found:
            first = self.misaligned.get(language)
            self.misaligned[language] = replace(first, rows=first.rows + found.rows) if first else found

    def failures(self, stated: bool, measured: int | None = None) -> dict[str, str]:
        """Return the reason for each language that fails the check. Call it after the last row.

        If the user `stated` that the rows are translations, they pass unless the evidence is against them. Otherwise
        they need evidence in their favour. Only the first `measured` rows must pass, if that is given.
        """
        self._judge_next(self.waiting_rows, measured)
        reasons = {}
        for language, score in self.scores.items():
            ours, theirs = _names(language, self.reference)
            found = self.misaligned.get(language)
            same_script = scripts_of(language) == scripts_of(self.reference)
            if unfinished := self.untranslated[language].placeholder_failure(ours, theirs, same_script):
                reasons[language] = unfinished
            elif found and found.rows >= HARMLESS_SHARE * self.judged_rows:
                reasons[language] = _explain(found, ours, theirs)
            elif strays := self.untranslated[language].stray_failure(ours, theirs):
                reasons[language] = strays
            elif not stated and score < CLEAR_SCORE:
                reasons[language] = (
                    f"Only the files' names say that the {ours} lines are translations of the {theirs} ones: the lines"
                    " are too few or too alike to show it. If they are, add --parallel."
                )
        return reasons


def _take(runs: list[_Run], count: int) -> list[_Run]:
    """Remove the first `count` rows from `runs`, and return them."""
    ends = np.cumsum([len(run.lines) for run in runs])
    last = int(np.searchsorted(ends, count))
    split = len(runs[last].lines) - int(ends[last]) + count
    taken = [*runs[:last], runs[last][:split]]
    runs[: last + 1] = [runs[last][split:]]
    return taken


def _place(runs: Sequence[_Run], row: int) -> str:
    """Name a row's file and line. The folder is left out, since this appears in results that get published."""
    for run in runs:
        if row < len(run.lines):
            break
        row -= len(run.lines)
    return replace(run.file, name=run.file.bare_name).place(int(run.lines[row]))


def _locate(slip: _Slip, runs: Sequence[_Run]) -> _Misaligned:
    return _Misaligned(slip.end - slip.start, _place(runs, slip.start), slip.shift)


def _names(*languages: str) -> Sequence[str]:
    """Return the languages' English names, or their codes if they share a name."""
    names = list(map(language_name, languages))
    return names if len(set(names)) == len(names) else languages


def _explain(found: _Misaligned, ours: str, theirs: str) -> str:
    if found.shift:
        distance = f"{abs(found.shift)} row{'s' * (abs(found.shift) > 1)} {'later' if found.shift > 0 else 'earlier'}"
        cause = f"they look more like the {theirs} text {distance}. Check the files, and look there for a missing line"
    else:
        cause = "their lengths, numbers and punctuation do not match. Check the files, and look there for missing lines"
    return f"The {ours} lines are not aligned translations of the {theirs} ones from about {found.place}: {cause}."
