"""Files that are translations of each other, line for line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from tokstat.corpus.source import Column, Rows, Source
from tokstat.errors import TokstatError

CHECKED_FIRST_BYTES = 1 << 30
"""Up to this size, lengths are compared before any work. Past it, a difference shows when the shortest file ends."""


@dataclass(frozen=True)
class Aligned(Source):
    sides: tuple[Source, ...]
    names: tuple[str, ...]
    languages: tuple[str, ...]
    parallel = True

    @property
    def size(self) -> int | None:
        sizes = [side.size for side in self.sides]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def has_documents(self) -> bool:
        return all(side.has_documents for side in self.sides)

    @property
    def quick_to_count(self) -> bool:
        return self.size is not None and self.size <= CHECKED_FIRST_BYTES

    def select(self, languages: Sequence[str]) -> Self:
        kept = list(map(self.languages.index, languages))
        return type(self)(tuple(self.sides[i] for i in kept), tuple(self.names[i] for i in kept), tuple(languages))

    def lengths(self) -> list[int]:
        return [_length(side) for side in self.sides]

    def describe(self, lengths: list[int]) -> str:
        """The first file's length beside those that differ from it."""
        pairs = list(zip(self.names, lengths, strict=True))
        shown = [pairs[0], *(pair for pair in pairs if pair[1] != lengths[0])][:6]
        return ", ".join(f"{name} has {length:,} line{'s' * (length != 1)}" for name, length in shown)

    def mismatch(self, lengths: list[int]) -> TokstatError:
        return TokstatError(
            f"parallel files must be equally long, but {self.describe(lengths)}. Align them or, if they are not"
            " translations, give each as LANG=PATH without --parallel."
        )

    def rows(self) -> Iterator[Rows]:
        streams = [(rows[0] for rows in side.rows()) for side in self.sides]
        waiting: list[Column | None] = [next(stream, None) for stream in streams]
        while len(columns := [column for column in waiting if column]) == len(streams):
            count = min(len(column.texts) for column in columns)
            # The languages are resampled together, so they must agree on what a record is.
            records = next((column.records[:count] for column in columns if column.records), None)
            yield [replace(column.take(slice(count)), records=records) for column in columns]
            waiting = [
                column.take(slice(count, None)) if len(column.texts) > count else next(stream, None)
                for column, stream in zip(columns, streams, strict=True)
            ]
        if any(any(column.texts) for column in chain(columns, *streams)):
            raise self.mismatch(self.lengths())


def _length(side: Source) -> int:
    """Rows up to the last that holds text: blank lines at the end of a file mean nothing."""
    length = seen = 0
    for (column,) in side.rows():
        last = next((index for index in reversed(range(len(column.texts))) if column.texts[index]), None)
        length = length if last is None else seen + last + 1
        seen += len(column.texts)
    return length


def check_lengths(aligned: Aligned) -> None:
    """Refuse files of different lengths before hours of work, and also when --limit would not reach their ends."""
    if not aligned.quick_to_count or len(set(lengths := aligned.lengths())) == 1:
        return
    # Equally many lines, of which the last are blank in some files only, still align.
    if len({sum(len(column.texts) for (column,) in side.rows()) for side in aligned.sides}) > 1:
        raise aligned.mismatch(lengths)
