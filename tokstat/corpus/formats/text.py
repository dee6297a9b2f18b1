"""Plain text: a file with one segment on each line, or a list of strings in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tokstat.corpus.file import File
from tokstat.corpus.reader import FileReader, Reader, Rows, TextColumn, gather
from tokstat.errors import TokstatError


@dataclass(frozen=True)
class TextReader(FileReader):
    def rows(self) -> Iterator[Rows]:
        for first, lines in self.file.lines():
            yield [
                TextColumn(self.languages[0], self.file, list(map(str.rstrip, lines)), range(first, first + len(lines)))
            ]

    def split(self, part_bytes: int) -> list[Reader]:
        return [replace(self, file=part) for part in self.file.byte_ranges(part_bytes)]


@dataclass(frozen=True)
class StringReader(FileReader):
    """Reads strings in memory. Its `file` only names them in messages."""

    texts: tuple[str, ...]
    first: int = 1
    """The number of the first string, which is over 1 in a later part."""

    def rows(self) -> Iterator[Rows]:
        numbered = enumerate(self.texts, self.first)
        return gather(self.file, ((item, self.languages, [(text,)]) for item, text in numbered))

    def split(self, part_bytes: int) -> list[Reader]:
        step = max(1, len(self.texts) * part_bytes // max(1, self.file.size or 0))
        starts = range(0, len(self.texts), step)
        return [replace(self, texts=self.texts[start : start + step], first=self.first + start) for start in starts]


def open_strings(texts: Iterable[object], language: str, name: str) -> StringReader:
    """Return a reader of `texts`, exactly as given. None, which data frames have for an empty cell, is blank."""
    kept = []
    for item, text in enumerate(texts, 1):
        if not isinstance(text, str | None):
            raise TokstatError(f"{name}, item {item}: a segment must be a string, and this is {type(text).__name__}.")
        kept.append(text or "")
    size = sum(len(text.encode(errors="replace")) for text in kept)
    return StringReader(File(name, size=size, format="memory"), (language,), tuple(kept))
