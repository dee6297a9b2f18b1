"""Many short byte strings in one buffer, so that a whole vocabulary is read without a Python loop."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

SEPARATOR = b"\xff"
"""No UTF-8 holds this byte. In a *separated* text it comes before each string, and after the last."""
SEPARATOR_CHARACTER = SEPARATOR.decode(errors="surrogateescape")


def separated(strings: Sequence[str]) -> bytes:
    return SEPARATOR_CHARACTER.join(["", *strings, ""]).encode(errors="surrogateescape")


def ranges(starts: NDArray[np.intp], counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Join the ranges of `counts[i]` numbers from `starts[i]`."""
    ends = np.cumsum(counts)
    numbers = np.repeat(starts - ends + counts, counts)
    numbers += np.arange(len(numbers))
    return numbers


def in_spans(size: int, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return, for each of `size` positions, whether it is in one of the spans. They must be in order and apart."""
    edges = np.column_stack([starts, ends]).ravel()
    inside = np.zeros(len(edges) + 1, np.bool_)
    inside[1::2] = True
    return np.repeat(inside, np.diff(edges, prepend=0, append=size))


def separated_spans(data: NDArray[np.uint8], starts: NDArray[np.intp], ends: NDArray[np.intp]) -> bytes:
    """Return these spans of `data` as a separated text. Each must have a byte after it that is in no span."""
    kept = data[in_spans(len(data), starts, ends + 1)]
    kept[np.cumsum(ends + 1 - starts) - 1] = SEPARATOR[0]
    return SEPARATOR + kept.tobytes()


@dataclass(frozen=True)
class Joined:
    """String `i` is `data[bounds[i]:bounds[i + 1]]`."""

    data: bytes
    lengths: NDArray[np.intp]

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> Self:
        return cls(b"".join(strings), np.fromiter(map(len, strings), np.intp, len(strings)))

    @classmethod
    def split(cls, text: bytes) -> Self:
        """Read a separated text."""
        lengths = np.diff(np.flatnonzero(np.frombuffer(text, np.uint8) == SEPARATOR[0])) - 1
        return cls(text.translate(None, SEPARATOR), lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def bounds(self) -> NDArray[np.intp]:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.bounds[index] : self.bounds[index + 1]]

    def tolist(self) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in pairwise(self.bounds.tolist())]

    def first_bytes(self) -> NDArray[np.uint8]:
        """Return each string's first byte, or 0 if it is empty."""
        return np.frombuffer(self.data + b"\0", np.uint8).take(self.bounds[:-1]) * (self.lengths > 0)

    def rough_order(self) -> NDArray[np.intp]:
        """Sort the indexes by the first eight bytes of their strings. Strings that share those keep their order."""
        windows = np.ndarray(len(self.data) + 1, ">u8", self.data + bytes(8), strides=(1,))
        past_the_end = (8 * np.maximum(8 - self.lengths, 0)).astype(np.uint64)
        ranks = np.unique(windows[self.bounds[:-1]] >> past_the_end << past_the_end, return_inverse=True)[1]
        return np.argsort(ranks * len(self) + np.arange(len(self)))  # numpy's stable sort takes longer than these two

    def find(self, wanted: Collection[bytes]) -> list[int]:
        """Return the index of every string that is in `wanted`."""
        could_open = np.zeros(256, np.bool_)
        could_open[[string[0] if string else 0 for string in wanted]] = True
        likely = np.flatnonzero(could_open.take(self.first_bytes()))
        return [index for index in likely.tolist() if self[index] in wanted]

    def replaced(self, strings: Mapping[int, bytes]) -> Self:
        """Return a copy with other strings at these indexes. It grows to hold them, with empty strings in any gap."""
        lengths = np.zeros(max(len(self), max(strings, default=0) + bool(strings)), np.intp)
        lengths[: len(self)] = self.lengths
        indexes = np.array(sorted(strings), np.intp)
        starts, ends = (self.bounds.take(at, mode="clip").tolist() for at in (indexes, indexes + 1))
        new = [strings[index] for index in indexes.tolist()]
        kept = [self.data[start:end] for start, end in zip([0, *ends], [*starts, len(self.data)], strict=True)]
        lengths[indexes] = list(map(len, new))
        return type(self)(b"".join(map(bytes.__add__, kept, [*new, b""])), lengths)
