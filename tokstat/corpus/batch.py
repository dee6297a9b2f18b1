"""`Batch`, the unit in which the rest of tokstat receives a corpus's text."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Self

import numpy as np
from numpy.typing import NDArray

BATCH_BYTES = 1 << 20
"""About how much text a batch holds. At this size its arrays stay in the processor's cache."""
ROLES = ("system", "user", "assistant", "other")


class Message(str):
    """A segment of a conversation."""

    role: str
    """One of ROLES."""

    @classmethod
    def of(cls, text: str, role: str) -> Self:
        message = cls(text)
        message.role = role
        return message


@dataclass(frozen=True)
class Batch:
    """Consecutive segments of one language. None is blank, and none holds a lone surrogate."""

    language: str
    texts: list[str]
    source: str = "text"
    """The name of the file or corpus that the first segment comes from."""
    lines: Sequence[int] | None = None
    """The number of each segment's line or record in its source, from 1."""
    documents: Sequence[int] | None = None
    """The number of each segment's document, from 0, if the corpus marks documents."""
    gold_words: Sequence[Sequence[tuple[int, int]]] | None = None
    """Each segment's words as character spans, if the corpus is a treebank."""
    unit: str = "line"
    """What `lines` counts: a line, a row, a record or an item."""
    records: Sequence[int] | None = None
    """The number of each segment's record (such as a chat), from 0 in each language. No record spans two batches."""
    cut: bool = False
    """Whether --limit or --sample left out the end of the last record."""
    later_sources: Sequence[tuple[int, str]] = ()
    """If small files were joined, the index of the first segment and the name of each one after `source`."""

    def record_numbers(self, position: int) -> NDArray[np.intp]:
        """Return `records` as an array. Without `records`, each segment is a record, numbered from `position`."""
        if self.records is None or self.records[-1] - self.records[0] + 1 == len(self.texts):
            return np.arange(len(self.texts)) + (position if self.records is None else self.records[0])
        return np.array(self.records, np.intp)

    def place(self, index: int) -> str:
        """Say where a segment came from, for a message: `news.txt, line 12`."""
        later = bisect_right(self.later_sources, index % len(self.texts), key=itemgetter(0))
        source = self.later_sources[later - 1][1] if later else self.source
        return source if self.lines is None else f"{source}, {self.unit} {self.lines[index]}"

    def sources(self) -> list[tuple[str, slice]]:
        """Return the name of each file in the batch, with the slice of its segments."""
        starts, names = zip((0, self.source), *self.later_sources, strict=True)
        return list(zip(names, map(slice, starts, [*starts[1:], len(self.texts)]), strict=True))

    @cached_property
    def roles(self) -> NDArray[np.intp] | None:
        """Each segment's index in ROLES, or -1 if it is not part of a conversation. None if no segment is."""
        if Message not in set(map(type, self.texts)):
            return None
        roles = np.array([ROLES.index(text.role) if isinstance(text, Message) else -1 for text in self.texts])
        records = self.record_numbers(0)
        roles[(roles < 0) & np.isin(records, records[roles >= 0])] = ROLES.index("other")
        return roles

    @cached_property
    def encoded(self) -> list[bytes]:
        return list(map(str.encode, self.texts))

    @cached_property
    def data(self) -> bytes:
        """The segments in UTF-8, each followed by a line feed. Every byte offset in tokstat points into this."""
        return b"\n".join([*self.encoded, b""])

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """The offset of each segment in `data`, followed by the length of `data`."""
        return np.cumsum([0, *map(len, self.encoded)], dtype=np.intp) + np.arange(len(self.texts) + 1)

    @cached_property
    def code_points(self) -> NDArray[np.uint32]:
        """The code point of each character in `data`."""
        return np.frombuffer("\n".join([*self.texts, ""]).encode("utf-32-le"), np.uint32)

    @cached_property
    def character_starts(self) -> NDArray[np.intp]:
        """The offset of each character in `data`."""
        return np.flatnonzero(np.frombuffer(self.data, np.int8) >= -0x40)

    @cached_property
    def character_bounds(self) -> NDArray[np.intp]:
        """The offset of each segment in `code_points`, followed by the length of `code_points`."""
        return np.cumsum([0, *map(len, self.texts)], dtype=np.intp) + np.arange(len(self.texts) + 1)
