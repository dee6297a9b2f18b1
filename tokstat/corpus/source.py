"""What every format gives: rows of text, with the blank ones still in place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import SEGMENT_BYTES, File
from tokstat.errors import TokstatError


class LeftOut(str):
    """A blank that stands for something that is not measured, so that a notice can count it under its true reason."""

    reason: str
    """What it was, as a noun that takes an s in the plural."""

    @classmethod
    def of(cls, reason: str) -> Self:
        blank = cls()
        blank.reason = reason
        return blank


@dataclass(frozen=True)
class Column:
    """Consecutive segments of one language, where a blank one is the empty string."""

    language: str
    file: File
    texts: list[str]
    lines: Sequence[int]
    documents: Sequence[int] | None = None
    gold_words: Sequence[Sequence[tuple[int, int]]] | None = None
    records: Sequence[int] | None = None
    """The segments of one record share a number. None means that each segment is a record."""

    def take(self, rows: slice | Sequence[int]) -> Self:
        def of(values: Any) -> Any:
            return values and (values[rows] if isinstance(rows, slice) else list(map(values.__getitem__, rows)))

        return replace(
            self,
            texts=of(self.texts),
            lines=of(self.lines),
            documents=of(self.documents),
            gold_words=of(self.gold_words),
            records=of(self.records),
        )


Rows = list[Column]
"""Columns of equal length. Several are translations, and stand or fall together row by row."""


class Source:
    """A file, a set of parallel files or a named corpus. Subclasses are frozen dataclasses that can be pickled."""

    languages: tuple[str, ...]
    """Empty where each row names its own."""
    parallel = False
    clean = False
    """Whether it is published text, about which a user needs no notices."""

    @property
    def size(self) -> int | None:
        raise NotImplementedError

    @property
    def has_documents(self) -> bool:
        return False

    def rows(self) -> Iterator[Rows]:
        raise NotImplementedError

    def first_text(self) -> str:
        """The start of its text, in its first language."""
        return next((" ".join(rows[0].texts[:200]) for rows in self.rows() if any(rows[0].texts[:200])), "")

    def select(self, languages: Sequence[str]) -> "Source":
        """This source with only some of its languages."""
        return self

    def split(self, part_bytes: int) -> list["Source"]:
        """Shares that can be read apart, and that give the same rows when chained."""
        return [self]


@dataclass(frozen=True)
class FileSource(Source):
    file: File
    languages: tuple[str, ...]

    @property
    def size(self) -> int | None:
        return self.file.text_size


def checked_size(text: str, file: File, line: int) -> int:
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise TokstatError(
            f"{file.place(line)}: the text holds a lone surrogate, U+{ord(text[error.start]):04X}, which is half of a"
            " character. Fix or remove it."
        ) from error
    if size > SEGMENT_BYTES:
        raise file.too_long(line, SEGMENT_BYTES)
    return size


def gather(file: File, records: Iterable[tuple[int, tuple[str, ...], Iterable[Sequence[str]]]]) -> Iterator[Rows]:
    """Collect whole records into columns of about a batch.

    A record is its line, its languages and its rows, where a row has a text in each of the languages.
    """
    waiting: dict[tuple[str, ...], list[tuple[int, int, Sequence[str]]]] = {}
    sizes: dict[tuple[str, ...], int] = {}
    total = 0

    def release(languages: tuple[str, ...]) -> Rows:
        lines, numbers, texts = zip(*waiting.pop(languages), strict=True)
        del sizes[languages]
        shared = numbers if len(set(numbers)) < len(numbers) else None
        return [
            Column(language, file, ["" if text.isspace() else text for text in column], lines, records=shared)
            for language, column in zip(languages, zip(*texts, strict=True), strict=True)
        ]

    for number, (line, languages, rows) in enumerate(records):
        if languages not in waiting:
            waiting[languages], sizes[languages] = [], 0
        for texts in rows:
            waiting[languages].append((line, number, texts))
            size = 8 + sum([checked_size(text, file, line) for text in texts])
            sizes[languages] += size
            total += size
        if sizes[languages] >= BATCH_BYTES * len(languages) or total >= 16 * BATCH_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            total -= sizes[largest]
            yield release(largest)
    yield from map(release, list(waiting))
