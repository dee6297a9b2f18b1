"""Turns readers' rows into batches: skips blanks, applies --limit, --sample and --normalize, and checks the text."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, compress, pairwise
from operator import not_
from typing import TYPE_CHECKING

from tokstat.corpus.batch import Batch, Message
from tokstat.corpus.joining import Numbered, batch_of, join_columns
from tokstat.corpus.options import Reading
from tokstat.corpus.reader import Reader, Rows, TextColumn, Turn
from tokstat.corpus.sampling import Taken, draw, first_segments
from tokstat.corpus.script_check import Labelled, LetterCounter, Letters
from tokstat.languages import UNKNOWN_LANGUAGE, matches

if TYPE_CHECKING:
    from tokstat.corpus.alignment import Alignment

_is_nfc = partial(unicodedata.is_normalized, "NFC")
_to_nfc = partial(unicodedata.normalize, "NFC")


@dataclass
class Findings:
    """What was counted and noticed while reading, for `Corpus.report`. The findings of several parts can be added."""

    segments: Counter[str] = field(default_factory=Counter)
    """The number of segments in each language, before a sample is drawn."""
    records: Counter[str] = field(default_factory=Counter)
    """The number of records yielded in each language."""
    unselected: set[str] = field(default_factory=set)
    """The languages of rows that --lang left out."""
    skipped: Counter[str | None] = field(default_factory=Counter)
    """How many rows were skipped for each `LeftOut.reason`. None stands for a plain blank."""
    first_skipped: dict[str | None, str] = field(default_factory=dict)
    first_not_nfc: str | None = None
    letters: dict[Labelled, Letters] = field(default_factory=dict)
    alignment: "Alignment | None" = None
    """None until there are rows to check."""

    def __add__(self, later: "Findings") -> "Findings":
        ours, theirs = self.alignment, later.alignment
        return Findings(
            self.segments + later.segments,
            self.records + later.records,
            self.unselected | later.unselected,
            self.skipped + later.skipped,
            later.first_skipped | self.first_skipped,
            self.first_not_nfc or later.first_not_nfc,
            self.letters | {text: self.letters.get(text, Counter()) + more for text, more in later.letters.items()},
            ours + theirs if ours and theirs else ours or theirs,
        )

    def check_alignment(self, rows: Rows, reference: str) -> None:
        from tokstat.corpus.alignment import Alignment

        self.alignment = self.alignment or Alignment()
        self.alignment.add_rows(rows, reference)


@dataclass(frozen=True)
class Part:
    """All or part of a corpus. It can be pickled, and read on another machine."""

    readers: tuple[Reader, ...]
    reading: Reading
    wanted: tuple[str, ...] = ()
    """The --lang items, which select among rows that name their own language. Empty means all."""
    has_documents: bool = False
    reference: str | None = None
    """In parallel text, the language against which the others' alignment is checked."""
    records_before: Mapping[str, int] = field(default_factory=dict)
    """The number of records of each language in earlier parts."""
    joins: bool = False
    """Whether small files share a batch."""
    keeps_order: bool = True
    """Whether the batches of different languages must come in the corpus's order."""

    def batches(self, findings: Findings | None = None) -> Iterator[Batch]:
        """Yield the part's segments. Gives no notices, but fills in `findings` for `Corpus.report`."""
        columns = self._numbered(Findings() if findings is None else findings)
        return join_columns(columns, self.keeps_order) if self.joins else (batch_of([column]) for column in columns)

    def _numbered(self, findings: Findings) -> Iterator[Numbered]:
        """Yield the columns that are measured, with their documents and records numbered across files."""
        letters = LetterCounter(findings.letters)
        taken = (one for reader in self.readers for one in self._columns(reader, findings, letters))
        documents: dict[str, tuple[object, int]] = {}
        for column, cut in draw(taken, self.reading.sample, self.reading.seed) if self.reading.sample else taken:
            if self.reading.normalize:
                column = _normalized(column)
            language = column.language
            numbers = _number_documents(column, documents) if self.has_documents else None
            records = _number_records(column, self.records_before.get(language, 0) + findings.records[language])
            findings.records[language] += records[-1] - records[0] + 1
            yield Numbered(column, numbers, records, cut)
        letters.flush()

    def _columns(self, reader: Reader, findings: Findings, letters: LetterCounter) -> Iterator[Taken]:
        """Yield one reader's text in the wanted languages, without blanks and up to --limit."""
        limit, counts = self.reading.limit, findings.segments
        if self._reached_limit(reader, counts):
            return
        for rows in reader.rows():
            language = rows[0].language
            if not reader.languages and language not in counts and not self._is_wanted(language, findings):
                continue
            room = limit and limit - min(counts[column.language] for column in rows)
            filled = [] if room == 0 else _without_blanks(rows, room, findings)
            if self.reference and len(filled) > 1 and not reader.clean:
                findings.check_alignment([column.take(slice(room)) for column in filled], self.reference)
            for offered in filled:
                column, cut = first_segments(offered, limit - counts[offered.language]) if limit else (offered, False)
                if column.texts:
                    counts[column.language] += len(column.texts)
                    if not reader.clean:
                        self._inspect(column, not reader.languages, findings, letters)
                    yield column, cut
            if self._reached_limit(reader, counts):
                return

    def _inspect(self, column: TextColumn, by_row: bool, findings: Findings, letters: LetterCounter) -> None:
        """Look for text that is not in NFC, and count the letters of each script."""
        # The notice names only the first segment that is not in NFC, so the search ends there.
        if not (self.reading.normalize or findings.first_not_nfc or all(map(_is_nfc, column.texts))):
            findings.first_not_nfc = _place(column, list(map(_is_nfc, column.texts)).index(False))
        if column.language != UNKNOWN_LANGUAGE:
            letters.add(Labelled(column.language, column.file.name, by_row), column.texts, not column.file.start)

    def _is_wanted(self, language: str, findings: Findings) -> bool:
        if self.wanted and not any(matches(item, [language]) for item in self.wanted):
            findings.unselected.add(language)
        return language not in findings.unselected

    def _reached_limit(self, reader: Reader, counts: Counter[str]) -> bool:
        """Whether every language wanted from this reader has reached --limit."""
        if not (limit := self.reading.limit) or not (reader.languages or self.wanted):
            return False
        found = [reader.languages] if reader.languages else [matches(item, list(counts)) for item in self.wanted]
        return all(languages and all(counts[language] >= limit for language in languages) for languages in found)


def _place(column: TextColumn, index: int) -> str:
    """Name a segment's line. In a later part of a file, name only the file: counting the earlier lines is slow."""
    return column.file.name if column.file.start else column.file.place(column.lines[index])


def _without_blanks(rows: Rows, room: int | None, findings: Findings) -> Rows:
    """Return the rows that have text in every column, and count the others, until `room` rows have been kept."""
    count = len(rows[0].texts)
    if all(rows[0].texts) and (len(rows) == 1 or all(all(column.texts) for column in rows)):
        return rows
    filled = rows[0].texts if len(rows) == 1 else list(map(all, zip(*(column.texts for column in rows), strict=True)))
    kept = list(compress(range(count), filled))
    end = kept[room - 1] if room and room <= len(kept) else count
    for index in compress(range(end), map(not_, filled)):
        column = rows[0] if len(rows) == 1 else next(column for column in rows if not column.texts[index])
        reason = getattr(column.texts[index], "reason", None)
        findings.skipped[reason] += 1
        if reason not in findings.first_skipped:
            findings.first_skipped[reason] = _place(column, index)
    return [column.take(kept) for column in rows] if kept else []


def _composed(text: str) -> str:
    """Return a text in NFC. A `Message` keeps its role, and a `Turn` its chat."""
    if not isinstance(text, Message | Turn):
        return _to_nfc(text)
    composed = type(text)(_to_nfc(text))
    vars(composed).update(vars(text))
    return composed


def _normalized(column: TextColumn) -> TextColumn:
    """Put the text in NFC, and move the spans of any gold words to match."""
    texts = list(map(_composed, column.texts))
    words = column.gold_words and [
        spans if old == new else [(len(_to_nfc(old[:start])), len(_to_nfc(old[:end]))) for start, end in spans]
        for old, new, spans in zip(column.texts, texts, column.gold_words, strict=True)
    ]
    return replace(column, texts=texts, gold_words=words)


def _number_documents(column: TextColumn, latest: dict[str, tuple[object, int]]) -> list[int]:
    """Number a language's documents from 0, across files. `latest` holds each language's last document and number."""
    last, number = latest.get(column.language, (None, -1))
    numbers = []
    for document in column.documents or ():
        if (column.file.name, document) != last:
            last, number = (column.file.name, document), number + 1
        numbers.append(number)
    latest[column.language] = last, number
    return numbers


def _number_records(column: TextColumn, first: int) -> Sequence[int]:
    """Give each segment its record's number, counting records from `first`."""
    if column.records is None:
        return range(first, first + len(column.texts))
    return list(accumulate((last != record for last, record in pairwise(column.records)), initial=first))
