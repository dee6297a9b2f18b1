"""What every reader has in common. A reader yields rows of text, with the blank ones still in place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import SEGMENT_BYTES, File
from tokstat.errors import TokstatError


class LeftOut(str):
    """An empty string in place of something that is not measured, such as a tool call. A notice counts them."""

    reason: str
    """What was left out. In the plural, "turn with ..." becomes "turns with ..."."""

    @classmethod
    def of(cls, reason: str) -> Self:
        blank = cls()
        blank.reason = reason
        return blank


class Turn(str):
    """A segment that also has the whole chat that it is from. Only `Corpus.with_chats` yields these."""

    chat: dict[str, Any]
    """The record's `messages` as they were stored, and its `system` and `tools`, which may be None."""

    @classmethod
    def of(cls, text: str, chat: dict[str, Any]) -> Self:
        turn = cls(text)
        turn.chat = chat
        return turn


@dataclass(frozen=True)
class TextColumn:
    """Consecutive segments of one language, as a reader yields them. Unlike in a `Batch`, some may be empty."""

    language: str
    file: File
    texts: list[str]
    lines: Sequence[int]
    documents: Sequence[int] | None = None
    gold_words: Sequence[Sequence[tuple[int, int]]] | None = None
    records: Sequence[int] | None = None
    """A number for each segment, shared by the segments of one record. None if each segment is a record."""

    def take(self, rows: slice | Sequence[int]) -> Self:
        """Return a column of only the given rows."""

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


Rows = list[TextColumn]
"""Columns of equal length. If there are several, they are translations, and a row is kept or skipped in all."""


class Reader:
    """Reads a file, a set of parallel files or a named corpus. Subclasses are frozen dataclasses that pickle."""

    languages: tuple[str, ...]
    """Empty if each row names its own language."""
    parallel = False
    """Whether the languages are translations of each other, row for row."""
    clean = False
    """Whether it is a published corpus, whose script, normal form and alignment need no checking."""

    @property
    def size(self) -> int | None:
        """About how many bytes of text it yields; None if that is unknown."""
        raise NotImplementedError

    @property
    def has_documents(self) -> bool:
        return False

    def rows(self) -> Iterator[Rows]:
        """Yield all the text, about a batch at a time. Each call starts again from the beginning."""
        raise NotImplementedError

    def first_text(self) -> str:
        """Return the start of the text, in the first language."""
        return next((" ".join(rows[0].texts[:200]) for rows in self.rows() if any(rows[0].texts[:200])), "")

    def select(self, languages: Sequence[str]) -> "Reader":
        """Return a reader of only these languages."""
        return self

    def split(self, part_bytes: int) -> list["Reader"]:
        """Return readers of about `part_bytes` each that, one after another, yield the same rows as this one."""
        return [self]


@dataclass(frozen=True)
class FileReader(Reader):
    """Reads one file, or one sheet of a workbook."""

    file: File
    languages: tuple[str, ...]

    @property
    def size(self) -> int | None:
        return self.file.text_size


def checked_size(text: str, file: File, line: int) -> int:
    """Return a segment's size in UTF-8. Raises if it is too long, or cannot be encoded."""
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
    """Group records into columns of about a batch, without splitting a record.

    Each record is (line number, languages, rows), where a row holds one text for each language.
    """
    waiting: dict[tuple[str, ...], list[tuple[int, int, Sequence[str]]]] = {}
    sizes: dict[tuple[str, ...], int] = {}
    total = 0

    def release(languages: tuple[str, ...]) -> Rows:
        lines, numbers, texts = zip(*waiting.pop(languages), strict=True)
        del sizes[languages]
        shared = numbers if len(set(numbers)) < len(numbers) else None
        return [
            TextColumn(language, file, ["" if text.isspace() else text for text in column], lines, records=shared)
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
