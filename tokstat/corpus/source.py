"""What every format gives: rows of text, with the blank ones still in place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import SEGMENT_BYTES, File
from tokstat.errors import TokstatError


@dataclass(frozen=True)
class Column:
    """Consecutive segments of one language, where a blank one is the empty string."""

    language: str
    file: File
    texts: list[str]
    lines: Sequence[int]
    documents: Sequence[int] | None = None
    gold_words: Sequence[Sequence[tuple[int, int]]] | None = None

    def take(self, rows: slice | Sequence[int]) -> Self:
        def of(values: Any) -> Any:
            return values and (values[rows] if isinstance(rows, slice) else list(map(values.__getitem__, rows)))

        return replace(
            self,
            texts=of(self.texts),
            lines=of(self.lines),
            documents=of(self.documents),
            gold_words=of(self.gold_words),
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
            " character. Mend or remove it."
        ) from error
    if size > SEGMENT_BYTES:
        raise file.too_long(line, SEGMENT_BYTES)
    return size


def gather(file: File, rows: Iterable[tuple[int, tuple[str, ...], Sequence[str]]]) -> Iterator[Rows]:
    """Collect single rows, each a line, its languages and a text in each, into columns of about a batch."""
    waiting: dict[tuple[str, ...], tuple[list[int], list[Sequence[str]]]] = {}
    sizes: dict[tuple[str, ...], int] = {}
    total = 0

    def release(languages: tuple[str, ...]) -> Rows:
        lines, texts = waiting.pop(languages)
        del sizes[languages]
        return [
            Column(language, file, ["" if text.isspace() else text for text in column], lines)
            for language, column in zip(languages, zip(*texts, strict=True), strict=True)
        ]

    for line, languages, texts in rows:
        if languages not in waiting:
            waiting[languages], sizes[languages] = ([], []), 0
        waiting[languages][0].append(line)
        waiting[languages][1].append(texts)
        size = 8 + sum([checked_size(text, file, line) for text in texts])
        sizes[languages] += size
        total += size
        if sizes[languages] >= BATCH_BYTES * len(languages) or total >= 16 * BATCH_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            total -= sizes[largest]
            yield release(largest)
    yield from map(release, list(waiting))
