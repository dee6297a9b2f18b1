"""Whether lines that stand side by side are translations of each other.

A translation is long where its original is long, and has digits, capitals and punctuation where that has them. Each
row gets a score: the log of the odds that its two texts look as they do because they are translations, and not by
chance. Rows are misaligned where the scores add up to strong odds against. docs/metrics.md gives the measured errors.
"""

from collections.abc import Sequence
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
from tokstat.corpus.source import Rows
from tokstat.corpus.untranslated import Untranslated
from tokstat.languages import language_name, scripts_of

Floats = NDArray[np.float64]

CHUNK_ROWS = 4096
"""Rows are judged this many at a time, so memory stays flat. The last chunk may be twice as long."""
MIN_ROWS = 10
"""Fewer rows cannot overrule a user who says that they are translations."""
CLEAR_SCORE = 2.0
"""Odds of 7 to 1."""
HARMLESS_SHARE = 0.001
"""So few misaligned rows do not move a premium."""
WORD_LIST = 12
"""Below this median length in characters, the rows are single words, whose translations need not look like them."""
SHIFTS = 8
"""A slip this far, or in a short file further, is also found by the rows that do match, which takes fewer rows."""

# A kind of character, the count from which more of them tell nothing new, and how often a translation keeps the count.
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


def _shapes(texts: Sequence[str]) -> NDArray[np.int32]:
    """A row for each text: its length, its count of each of `_MARKS`, and its hash."""
    lengths, width = np.fromiter(map(len, texts), np.intp, len(texts)), 2 + len(_MARKS)
    kinds = _MARK_OF[np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)]
    places = np.flatnonzero(kinds > 0)
    rows = np.repeat(np.arange(len(texts)), np.diff(np.searchsorted(places, np.cumsum(lengths)), prepend=0))
    shapes = np.bincount(rows * width + kinds.take(places), minlength=len(texts) * width).reshape(-1, width)
    shapes[:, 0] = lengths
    shapes[:, -1] = np.fromiter(map(crc32, map(str.encode, map(str.strip, texts))), np.intp, len(texts)) >> 1
    return shapes.astype(np.int32)


def _beside_neighbours(lengths: NDArray[np.int32]) -> Floats:
    """Log lengths less the mean of those around: that two files both grow longer says nothing of their rows."""
    values, rows = np.log(lengths), np.arange(len(lengths))
    sums = np.concatenate([[0], np.cumsum(values)])
    first, after = np.maximum(rows - 32, 0), np.minimum(rows + 33, len(rows))
    return np.asarray(values - (sums[after] - sums[first]) / (after - first))


def _length_scores(ours: NDArray[np.int32], theirs: NDArray[np.int32], partners: NDArray[np.intp]) -> Floats | float:
    """The log lengths of translations are taken to be jointly normal."""
    a, b, noise = _beside_neighbours(ours), _beside_neighbours(theirs), 1 / sqrt(len(ours))
    if min(np.median(abs(a)), np.median(abs(b))) < 0.02:  # sorted by one language's length, or all equally long
        return 0.0
    a, b = np.clip(a / a.std(), -2.5, 2.5), np.clip(b / b.std(), -2.5, 2.5)
    found = float(np.mean(a * b))
    if found < -max(0.25, 3 * noise):  # sorted by the two lengths together
        return 0.0
    # Sentences correlate at 0.4 to 0.98. Only a long list may show that its texts, such as single words, do less.
    r = min(max(found, 0.3, min(0.55, 5 * noise)), 0.8)
    b = b.take(partners)
    scores = -log(1 - r * r) / 2 - (r * r * (a * a + b * b) - 2 * r * a * b) / (2 * (1 - r * r))
    return np.asarray(np.maximum(scores, -2.5))  # one free translation proves little


def _scores(ours: NDArray[np.int32], theirs: NDArray[np.int32], shifts: Sequence[int]) -> Floats:
    """For each shift, the score of each of our rows with their row that many further on."""
    partners = (np.arange(len(ours)) + np.array(shifts)[:, None]) % len(ours)
    scores = np.zeros(partners.shape) + _length_scores(ours[:, 0], theirs[:, 0], partners)
    for kind, (_, most, kept) in enumerate(_MARKS, 1):
        a, b = np.minimum(ours[:, kind], most), np.minimum(theirs[:, kind], most)
        share_a, share_b = (np.bincount(counts, minlength=most + 1) / len(counts) for counts in (a, b))
        # Only what both languages use can be kept, so capitals tell nothing about Thai.
        both = np.minimum(share_a, share_b)
        excess = kept * (both.sum() * np.diag(both) - np.outer(both, both))
        table = np.log1p(excess / np.maximum(np.outer(share_a, share_b), 1e-12))
        scores += table.take(a * (most + 1) + b.take(partners))
    return scores


@dataclass(frozen=True)
class _Slip:
    start: int
    end: int
    shift: int = 0
    """How many rows further on the baseline has the matching text; 0 if no such rows were found."""


def _is_word_list(ours: NDArray[np.int32], theirs: NDArray[np.int32]) -> bool:
    return bool(max(np.median(ours[:, 0]), np.median(theirs[:, 0])) < WORD_LIST)


def _judge(ours: NDArray[np.int32], theirs: NDArray[np.int32]) -> tuple[float, _Slip | None]:
    """The score of all the rows, and the run of rows that most surely is misaligned."""
    reach = min(max(SHIFTS, CHUNK_ROWS // len(ours)), len(ours) // 3)
    shifts = [0, *range(1, reach + 1), *range(-reach, 0)]
    scores = _scores(ours, theirs, shifts)
    # The rows as they stand, against chance and then against each shift.
    leads = np.vstack([scores[:1], scores[0] - scores[1:]])
    sums = np.cumsum(np.pad(leads, ((0, 0), (1, 0))), axis=1)
    falls = np.maximum.accumulate(sums, axis=1) - sums
    # More rows and more shifts give chance more tries.
    beyond_chance = falls.max(axis=1) - log(len(ours)) - np.where(shifts, 9, 6)
    for worst in np.argsort(-beyond_chance)[: np.count_nonzero(beyond_chance > 0)]:
        end = int(falls[worst].argmax())
        start = int(sums[worst, :end].argmax())
        matches = scores[worst, start:end].sum() > log(len(ours)) + CLEAR_SCORE
        if end - start >= MIN_ROWS and (matches if shifts[worst] else not _is_word_list(ours, theirs)):
            return float(sums[0, -1]), _Slip(start, end, shifts[worst])
    return float(sums[0, -1]), None


@dataclass(frozen=True)
class _Piece:
    """Consecutive rows of one language, without their text."""

    file: File
    lines: NDArray[np.int64]
    shapes: NDArray[np.int32]

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, lines=self.lines[rows], shapes=self.shapes[rows])


@dataclass(frozen=True)
class _Misaligned:
    rows: int
    place: str
    shift: int
    """The place and shift of the first slip."""


@dataclass
class Alignment:
    """The evidence on the rows read so far, of each language against `reference`. That of several parts adds up."""

    reference: str = ""
    waiting: dict[str, list[_Piece]] = field(default_factory=dict)
    waiting_rows: int = 0
    judged_rows: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    misaligned: dict[str, _Misaligned] = field(default_factory=dict)
    untranslated: dict[str, Untranslated] = field(default_factory=dict)

    def see(self, rows: Rows, reference: str) -> None:
        self.reference = reference
        for column in rows:
            piece = _Piece(column.file, np.array(column.lines), _shapes(column.texts))
            self.waiting.setdefault(column.language, []).append(piece)
        self.waiting_rows += len(rows[0].texts)
        self._judge_full_chunks()

    def __add__(self, later: Self) -> Self:
        total = replace(
            self,
            reference=self.reference or later.reference,
            waiting={language: list(pieces) for language, pieces in self.waiting.items()},
            scores=dict(self.scores),
            misaligned=dict(self.misaligned),
            untranslated=dict(self.untranslated),
        )
        if later.judged_rows:
            total._judge_next(total.waiting_rows)
        total.judged_rows += later.judged_rows
        total.waiting_rows += later.waiting_rows
        for language, pieces in later.waiting.items():
            total.waiting.setdefault(language, []).extend(pieces)
        for language, score in later.scores.items():
            total._note(language, score, later.misaligned.get(language), later.untranslated[language])
        total._judge_full_chunks()
        return total

    def _judge_full_chunks(self) -> None:
        while self.waiting_rows >= 2 * CHUNK_ROWS:
            self._judge_next(CHUNK_ROWS)

    def _judge_next(self, count: int, measured: int | None = None) -> None:
        """A slip that starts after the corpus's first `measured` rows does not count."""
        if not count:
            return
        chunk = {language: _take(pieces, count) for language, pieces in self.waiting.items()}
        shapes = {language: np.concatenate([piece.shapes for piece in pieces]) for language, pieces in chunk.items()}
        theirs = shapes.pop(self.reference)
        for language, ours in shapes.items():
            score, slip = _judge(ours, theirs)
            while slip and measured and slip.start >= max(1, measured - self.judged_rows):
                score, slip = _judge(ours[: slip.start], theirs[: slip.start])
            if not slip and not self.judged_rows and count >= MIN_ROWS and score < -CLEAR_SCORE:
                slip = None if _is_word_list(ours, theirs) else _Slip(0, count)
            both = np.stack([ours, theirs])[:, : measured and max(1, measured - self.judged_rows)]
            untranslated = Untranslated.of(both[..., 0], both[..., -1], partial(_place, chunk[language]))
            self._note(language, score, _locate(slip, chunk[language]) if slip else None, untranslated)
        self.waiting_rows -= count
        self.judged_rows += count

    def _note(self, language: str, score: float, found: _Misaligned | None, untranslated: Untranslated) -> None:
        earlier = self.untranslated.get(language)
        self.untranslated[language] = earlier + untranslated if earlier else untranslated
        self.scores[language] = self.scores.get(language, 0) + score
        if found:
            first = self.misaligned.get(language)
            self.misaligned[language] = replace(first, rows=first.rows + found.rows) if first else found

    def objections(self, stated: bool, measured: int | None = None) -> dict[str, str]:
        """After the last row: for each language that does not pass, why not.

        Rows that the user `stated` to be translations pass unless the evidence is against them. Others need evidence.
        """
        self._judge_next(self.waiting_rows, measured)
        reasons = {}
        for language, score in self.scores.items():
            ours, theirs = _names(language, self.reference)
            found = self.misaligned.get(language)
            same_script = scripts_of(language) == scripts_of(self.reference)
            if unfinished := self.untranslated[language].objection(ours, theirs, same_script):
                reasons[language] = unfinished
            elif found and found.rows >= HARMLESS_SHARE * self.judged_rows:
                reasons[language] = _explain(found, ours, theirs)
            elif strays := self.untranslated[language].objection_to_strays(ours, theirs):
                reasons[language] = strays
            elif not stated and score < CLEAR_SCORE:
                reasons[language] = (
                    f"Only the files' names say that the {ours} lines are translations of the {theirs} ones: the lines"
                    " are too few or too alike to show it. If they are, add --parallel."
                )
        return reasons


def _take(pieces: list[_Piece], count: int) -> list[_Piece]:
    """Remove the first `count` rows from `pieces`, and return them."""
    ends = np.cumsum([len(piece.lines) for piece in pieces])
    last = int(np.searchsorted(ends, count))
    split = len(pieces[last].lines) - int(ends[last]) + count
    taken = [*pieces[:last], pieces[last][:split]]
    pieces[: last + 1] = [pieces[last][split:]]
    return taken


def _place(pieces: Sequence[_Piece], row: int) -> str:
    """Results that get published quote this, so it names no folder."""
    for piece in pieces:
        if row < len(piece.lines):
            break
        row -= len(piece.lines)
    return replace(piece.file, name=piece.file.bare_name).place(int(piece.lines[row]))


def _locate(slip: _Slip, pieces: Sequence[_Piece]) -> _Misaligned:
    return _Misaligned(slip.end - slip.start, _place(pieces, slip.start), slip.shift)


def _names(*languages: str) -> Sequence[str]:
    names = list(map(language_name, languages))
    return names if len(set(names)) == len(names) else languages


def _explain(found: _Misaligned, ours: str, theirs: str) -> str:
    if found.shift:
        distance = f"{abs(found.shift)} row{'s' * (abs(found.shift) > 1)} {'later' if found.shift > 0 else 'earlier'}"
        cause = f"they look more like the {theirs} text {distance}. Check the files, and look there for a missing line"
    else:
        cause = "their lengths, numbers and punctuation do not match. Check the files, and look there for missing lines"
    return f"The {ours} lines are not aligned translations of the {theirs} ones from about {found.place}: {cause}."
