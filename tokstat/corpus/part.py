"""From sources to batches: skip blanks, stop at the limit, draw the sample, normalise, and note what was seen."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, compress, pairwise
from operator import not_

from tokstat.corpus.alignment import Alignment
from tokstat.corpus.batch import Batch
from tokstat.corpus.file import TrueLines
from tokstat.corpus.options import Reading
from tokstat.corpus.sampling import Taken, draw, first_segments
from tokstat.corpus.script_fit import Labelled, Letters, check_labels, count_letters
from tokstat.corpus.source import Column, Rows, Source
from tokstat.languages import UNKNOWN_LANGUAGE, matches

EARLY_LETTERS = 1 << 24
"""Once a file has shown this many, a wrong label is refused without reading on."""

_is_nfc = partial(unicodedata.is_normalized, "NFC")
_to_nfc = partial(unicodedata.normalize, "NFC")


@dataclass
class Findings:
    """What reading saw that the user should hear of. Those of several parts add up."""

    segments: Counter[str] = field(default_factory=Counter)
    """Of each language, before a sample is drawn."""
    records: Counter[str] = field(default_factory=Counter)
    unselected: set[str] = field(default_factory=set)
    """Languages that rows were in, and that --lang left out."""
    skipped: Counter[str | None] = field(default_factory=Counter)
    """How many rows were skipped for each `LeftOut.reason`. None stands for a plain blank."""
    first_skipped: dict[str | None, str] = field(default_factory=dict)
    first_not_nfc: str | None = None
    letters: dict[Labelled, Letters] = field(default_factory=dict)
    alignment: Alignment = field(default_factory=Alignment)

    def __add__(self, later: "Findings") -> "Findings":
        return Findings(
            self.segments + later.segments,
            self.records + later.records,
            self.unselected | later.unselected,
            self.skipped + later.skipped,
            later.first_skipped | self.first_skipped,
            self.first_not_nfc or later.first_not_nfc,
            self.letters | {text: self.letters.get(text, Counter()) + more for text, more in later.letters.items()},
            self.alignment + later.alignment,
        )


@dataclass(frozen=True)
class Part:
    """A share of a corpus that can be pickled and read elsewhere."""

    sources: tuple[Source, ...]
    reading: Reading
    wanted: tuple[str, ...] = ()
    """What --lang lists, for rows that name their own language. Empty means all."""
    has_documents: bool = False
    reference: str | None = None
    """In parallel text, the language against which the others' alignment is checked."""
    records_before: Mapping[str, int] = field(default_factory=dict)
    """Of each language, in the parts before this one."""

    def batches(self, findings: Findings | None = None) -> Iterator[Batch]:
        """The part's segments. It gives no notices, but fills `findings` for `Corpus.report`."""
        findings = Findings() if findings is None else findings
        taken = (one for source in self.sources for one in self._columns(source, findings))
        documents: dict[str, tuple[object, int]] = {}
        for column, cut in draw(taken, self.reading.sample, self.reading.seed) if self.reading.sample else taken:
            if self.reading.normalize:
                column = _normalized(column)
            file, language = column.file, column.language
            lines = TrueLines(file, column.lines) if file.start else column.lines
            numbers = _number_documents(column, documents) if self.has_documents else None
            records = _number_records(column, self.records_before.get(language, 0) + findings.records[language])
            findings.records[language] += records[-1] - records[0] + 1
            yield Batch(language, column.texts, file.name, lines, numbers, column.gold_words, file.unit, records, cut)

    def _columns(self, source: Source, findings: Findings) -> Iterator[Taken]:
        limit, counts = self.reading.limit, findings.segments
        if self._is_full(source, counts):
            return
        for rows in source.rows():
            language = rows[0].language
            if not source.languages and language not in counts and not self._is_wanted(language, findings):
                continue
            room = limit and limit - min(counts[column.language] for column in rows)
            filled = [] if room == 0 else _without_blanks(rows, room, findings)
            if self.reference and len(filled) > 1 and not source.clean:
                findings.alignment.see([column.take(slice(room)) for column in filled], self.reference)
            for offered in filled:
                column, cut = first_segments(offered, limit - counts[offered.language]) if limit else (offered, False)
                if column.texts:
                    counts[column.language] += len(column.texts)
                    if not source.clean:
                        self._inspect(column, not source.languages, findings)
                    yield column, cut
            if self._is_full(source, counts):
                return

    def _inspect(self, column: Column, by_row: bool, findings: Findings) -> None:
        # Once one such segment is known, looking further would only cost time.
        if not (self.reading.normalize or findings.first_not_nfc):
            normal = list(map(_is_nfc, column.texts))
            findings.first_not_nfc = None if all(normal) else _place(column, normal.index(False))
        if column.language != UNKNOWN_LANGUAGE:
            text = Labelled(column.language, column.file.name, by_row)
            letters = findings.letters.setdefault(text, Counter())
            before = letters.total()
            letters.update(count_letters(column))
            if before < EARLY_LETTERS <= letters.total() and not column.file.start:
                check_labels({text: letters})

    def _is_wanted(self, language: str, findings: Findings) -> bool:
        if self.wanted and not any(matches(item, [language]) for item in self.wanted):
            findings.unselected.add(language)
        return language not in findings.unselected

    def _is_full(self, source: Source, counts: Counter[str]) -> bool:
        if not (limit := self.reading.limit) or not (source.languages or self.wanted):
            return False
        found = [source.languages] if source.languages else [matches(item, list(counts)) for item in self.wanted]
        return all(languages and all(counts[language] >= limit for language in languages) for languages in found)


def _place(column: Column, index: int) -> str:
    """A notice is not worth counting the lines before a share."""
    return column.file.name if column.file.start else column.file.place(column.lines[index])


def _without_blanks(rows: Rows, room: int | None, findings: Findings) -> Rows:
    """The rows that have text in every column. Blank ones after the first `room` of those are not counted."""
    count = len(rows[0].texts)
    if all(all(column.texts) for column in rows):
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


def _normalized(column: Column) -> Column:
    texts = list(map(_to_nfc, column.texts))
    words = column.gold_words and [
        spans if old == new else [(len(_to_nfc(old[:start])), len(_to_nfc(old[:end]))) for start, end in spans]
        for old, new, spans in zip(column.texts, texts, column.gold_words, strict=True)
    ]
    return replace(column, texts=texts, gold_words=words)


def _number_documents(column: Column, latest: dict[str, tuple[object, int]]) -> list[int]:
    """Number each language's documents from 0, on through its files. `latest` holds where each language stands."""
    last, number = latest.get(column.language, (None, -1))
    numbers = []
    for document in column.documents or ():
        if (column.file.name, document) != last:
            last, number = (column.file.name, document), number + 1
        numbers.append(number)
    latest[column.language] = last, number
    return numbers


def _number_records(column: Column, first: int) -> Sequence[int]:
    if column.records is None:
        return range(first, first + len(column.texts))
    return list(accumulate((last != record for last, record in pairwise(column.records)), initial=first))
