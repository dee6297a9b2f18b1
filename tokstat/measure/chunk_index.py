"""Gives each distinct chunk a number.

This is a hash table in numpy, whose keys are the chunks' own bytes, so two chunks are never confused. A `dict`, or a
categorical column in polars, takes several times as long. Only the chunks that are too long for a key go into a `dict`.
"""

import math
import mmap
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokstat.measure.chunks import Chunks
from tokstat.measure.words import Indexes

_WIDTHS = (16, 48)
"""The sizes of the keys, in bytes. A chunk gets the smallest that holds it, since small keys are quicker."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Number = TypeVar("Number", bound=np.integer)


def mapped_zeros(shape: tuple[int, ...], dtype: type[Number]) -> NDArray[Number]:
    """Make an array that takes memory only where it is written to, and gives it back to the system when it is freed.

    In malloc's heaps, the cache's arrays would leave holes each time it starts again, and memory would creep up.
    """
    pages = mmap.mmap(-1, max(1, math.prod(shape) * np.dtype(dtype).itemsize), access=mmap.ACCESS_COPY)
    return np.ndarray(shape, dtype, pages)


class Keys(NamedTuple):
    """A key of one width, and its hash, for each of some chunks."""

    keys: NDArray[np.uint64]
    hashes: NDArray[np.uint64]

    @classmethod
    def of(cls, data: bytes, starts: Indexes, lengths: Indexes, width: int) -> Self:
        """A key is filled up with 0xFF, which UTF-8 does not use. A chunk that is too long gets only those."""
        windows = np.ndarray(len(data) - width, f"V{width}", data, strides=(1,))
        keys = windows[starts].view(np.uint64).reshape(len(starts), width // 8)
        padding = np.uint8(0xFF) * (np.arange(width) >= np.array([*range(width + 1), 0])[:, None])
        keys |= padding.view(np.uint64).take(lengths, axis=0, mode="clip")
        hashes = keys[:, 0] * _MULTIPLIER
        for column in keys.T[1:]:
            hashes ^= hashes >> np.uint64(32)
            hashes += column
            hashes *= _MULTIPLIER
        return cls(keys, hashes)


class ChunkKeys(NamedTuple):
    """All that `ChunkIndex` needs of a batch's chunks. Making it needs no lock."""

    narrow: Keys
    """For every chunk. Those at `wide_places` and `long_places` all have the same one."""
    wide_places: Indexes
    wide: Keys
    long_places: Indexes
    long: list[bytes]

    @classmethod
    def of(cls, chunks: Chunks) -> Self:
        narrow_width, wide_width = _WIDTHS
        starts, lengths, data = chunks.edges[:-1], np.diff(chunks.edges), chunks.data.tobytes() + bytes(wide_width)
        others = np.flatnonzero(lengths > narrow_width)
        is_long = lengths.take(others) > wide_width
        wide, long = others[~is_long], others[is_long]
        spans = map(slice, starts.take(long).tolist(), chunks.edges.take(long + 1).tolist())
        narrow_keys = Keys.of(data, starts, lengths, narrow_width)
        wide_keys = Keys.of(data, starts.take(wide), lengths.take(wide), wide_width)
        return cls(narrow_keys, wide, wide_keys, long, list(map(data.__getitem__, spans)))


class _Table(NamedTuple):
    slots: NDArray[np.int32]
    """The number of the key at each place, or 0."""
    keys: NDArray[np.uint64]
    """By number."""


class ChunkIndex:
    """Numbers up to `capacity` chunks, from 1. Only one thread may use it at a time."""

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self._bits = (2 * capacity - 1).bit_length()
        self._narrow, self._wide = (
            _Table(mapped_zeros((1 << self._bits,), np.int32), mapped_zeros((capacity + 1, width // 8), np.uint64))
            for width in _WIDTHS
        )
        self._narrow.slots.fill(0)  # the system maps a page twice if it is read before it is written
        self._long: dict[bytes, int] = {}

    def numbers(self, keys: ChunkKeys) -> Indexes:
        """Return each chunk's number. There must be room for all of them to be new, and for one more."""
        numbers = self._find(self._narrow, *keys.narrow)
        numbers[keys.wide_places] = self._find(self._wide, *keys.wide)
        for text in keys.long:
            if text not in self._long:
                self._long[text] = self.size = self.size + 1
        numbers[keys.long_places] = list(map(self._long.__getitem__, keys.long))
        return numbers

    def _find(self, table: _Table, keys: NDArray[np.uint64], hashes: NDArray[np.uint64]) -> Indexes:
        """Look up the keys and add the new ones. A key whose place is taken by another tries the next place."""
        places = (hashes >> np.uint64(64 - self._bits)).view(np.intp)
        numbers = found = self._claim(table, keys, places)
        waiting: Indexes | None = None
        while len(others := _differing_rows(table.keys.take(found, axis=0), keys)):
            waiting, keys = others if waiting is None else waiting.take(others), keys.take(others, axis=0)
            places = (places.take(others) + 1) % len(table.slots)
            numbers[waiting] = found = self._claim(table, keys, places)
        return numbers

    def _claim(self, table: _Table, keys: NDArray[np.uint64], places: Indexes) -> Indexes:
        """Give each free place to one of the keys that want it, and return the number at every place."""
        numbers = table.slots.take(places).astype(np.intp)
        if len(free := np.flatnonzero(numbers == 0)):
            wanted = places.take(free)
            table.slots[wanted] = free
            winners = free[table.slots.take(wanted) == free]
            first, self.size = self.size + 1, self.size + len(winners)
            table.slots[places.take(winners)] = np.arange(first, self.size + 1)
            table.keys[first : self.size + 1] = keys.take(winners, axis=0)
            numbers[free] = table.slots.take(wanted)
        return numbers


def _differing_rows(ours: NDArray[np.uint64], theirs: NDArray[np.uint64]) -> Indexes:
    rows = np.flatnonzero(ours != theirs) // ours.shape[1]
    return np.extract(np.diff(rows, prepend=-1), rows)
