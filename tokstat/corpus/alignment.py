"""Checks that the lines of a parallel corpus are translations of each other, since others would distort the premium.

`ours` is the language being checked, and `theirs` the one that it is checked against.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokstat.corpus.file import File
from tokstat.corpus.reader import Rows
from tokstat.corpus.slips import CLEAR_SCORE, MIN_ROWS, Integers, Slip, is_word_list, judge, shapes_of
from tokstat.corpus.untranslated import Untranslated
from tokstat.languages import language_name, scripts_of

CHUNK_ROWS = 4096
"""Rows are judged this many at a time, so memory stays flat. The last chunk may be twice as long."""
HARMLESS_SHARE = 0.001
"""A smaller share of misaligned rows does not affect a premium, and is ignored."""


@dataclass(frozen=True)
class _Run:
    """The line numbers and `shapes_of` of consecutive rows of one language."""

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
    untranslated: dict[str, Untranslated] = field(default_factory=dict)

    def add_rows(self, rows: Rows, reference: str) -> None:
        self.reference = reference
        for column in rows:
            run = _Run(column.file, np.array(column.lines), shapes_of(column.texts))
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
            score, slip = judge(ours, theirs, CHUNK_ROWS)
            while slip and measured and slip.start >= max(1, measured - self.judged_rows):
                score, slip = judge(ours[: slip.start], theirs[: slip.start], CHUNK_ROWS)
            if not slip and not self.judged_rows and count >= MIN_ROWS and score < -CLEAR_SCORE:
                slip = None if is_word_list(ours, theirs) else Slip(0, count)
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


def _locate(slip: Slip, runs: Sequence[_Run]) -> _Misaligned:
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
