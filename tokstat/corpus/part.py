"""From sources to batches: skip blanks, stop at the limit, draw the sample, normalise, and note what was seen."""

import heapq
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, groupby
from typing import Any

import numpy as np

from tokstat.corpus.batch import BATCH_BYTES, Batch
from tokstat.corpus.file import TrueLines
from tokstat.corpus.options import Reading
from tokstat.corpus.source import Column, Rows, Source
from tokstat.feedback import progress
from tokstat.languages import matches

_is_nfc = partial(unicodedata.is_normalized, "NFC")
_to_nfc = partial(unicodedata.normalize, "NFC")


@dataclass
class Findings:
    """What reading saw that the user should hear of. Those of several parts add up."""

    segments: Counter[str] = field(default_factory=Counter)
    unselected: set[str] = field(default_factory=set)
    """Languages that rows were in, and that --lang left out."""
    blanks: int = 0
    first_blank: str | None = None
    first_not_nfc: str | None = None

    def __add__(self, later: "Findings") -> "Findings":
        return Findings(
            self.segments + later.segments,
            self.unselected | later.unselected,
            self.blanks + later.blanks,
            self.first_blank or later.first_blank,
            self.first_not_nfc or later.first_not_nfc,
        )


@dataclass(frozen=True)
class Part:
    """A share of a corpus that can be pickled and read elsewhere."""

    sources: tuple[Source, ...]
    reading: Reading
    wanted: tuple[str, ...] = ()
    """What --lang lists, for rows that name their own language. Empty means all."""
    has_documents: bool = False

    def batches(self, findings: Findings | None = None) -> Iterator[Batch]:
        """The part's segments. It gives no notices, but fills `findings` for `Corpus.report`."""
        findings = Findings() if findings is None else findings
        columns = (column for source in self.sources for column in self._columns(source, findings))
        documents: dict[str, tuple[object, int]] = {}
        for column in _draw(columns, self.reading) if self.reading.sample else columns:
            if self.reading.normalize:
                column = _normalized(column)
            file = column.file
            lines = TrueLines(file, column.lines) if file.start else column.lines
            numbers = _number_documents(column, documents) if self.has_documents else None
            yield Batch(column.language, column.texts, file.name, lines, numbers, column.gold_words, file.unit)

    def _columns(self, source: Source, findings: Findings) -> Iterator[Column]:
        limit, counts = self.reading.limit, findings.segments
        if self._is_full(source, counts):
            return
        for rows in source.rows():
            language = rows[0].language
            if not source.languages and language not in counts and not self._is_wanted(language, findings):
                continue
            room = limit and limit - min(counts[column.language] for column in rows)
            for column in [] if room == 0 else _without_blanks(rows, room, findings):
                if limit and not (column := column.take(slice(limit - counts[column.language]))).texts:
                    continue
                counts[column.language] += len(column.texts)
                # Once one such segment is known, looking further would only cost time.
                if not (source.clean or self.reading.normalize or findings.first_not_nfc):
                    normal = list(map(_is_nfc, column.texts))
                    findings.first_not_nfc = None if all(normal) else _place(column, normal.index(False))
                yield column
            if self._is_full(source, counts):
                return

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
    kept = list(compress(range(count), filled))[:room]
    if blanks := (kept[-1] + 1 if len(kept) == room else count) - len(kept):
        findings.blanks += blanks
        if not findings.first_blank:
            index = list(map(bool, filled)).index(False)
            findings.first_blank = _place(next(column for column in rows if not column.texts[index]), index)
    return [column.take(kept) for column in rows] if kept else []


def _draw(columns: Iterable[Column], reading: Reading) -> Iterator[Column]:
    """The segments with the highest random keys, in corpus order.

    Each language draws the same keys in the same order, so parallel text keeps the same rows, whatever the batches.
    """
    size = reading.sample or 0
    generators: dict[str, np.random.Generator] = {}
    heaps: dict[str, list[tuple[float, int, Column]]] = {}
    position = 0
    with progress("Drawing the sample", unit="segment") as advance:
        for column in columns:
            if column.language not in heaps:
                generators[column.language], heaps[column.language] = np.random.default_rng(reading.seed), []
            heap, keys = heaps[column.language], generators[column.language].random(len(column.texts))
            candidates = np.flatnonzero(keys > (heap[0][0] if len(heap) == size else -1))
            for index in candidates[np.argsort(keys[candidates])[-size:]].tolist():
                push = heapq.heappush if len(heap) < size else heapq.heappushpop
                push(heap, (keys[index], position + index, column.take(slice(index, index + 1))))
            position += len(keys)
            advance(len(keys))
    for heap in heaps.values():
        drawn = [single for *_, single in sorted(heap, key=lambda entry: entry[1])]
        ends = np.cumsum([len(single.texts[0].encode()) for single in drawn]) // BATCH_BYTES
        for _, run in groupby(zip(drawn, ends, strict=True), key=lambda pair: (pair[0].file, pair[1])):
            yield _joined([single for single, _ in run])


def _joined(singles: Sequence[Column]) -> Column:
    def values(name: str) -> Any:
        return getattr(singles[0], name) and [getattr(single, name)[0] for single in singles]

    return replace(singles[0], **{name: values(name) for name in ("texts", "lines", "documents", "gold_words")})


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
