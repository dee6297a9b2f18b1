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

_KEY_BYTES = 32
_PADDING = (np.uint8(0xFF) * (np.arange(_KEY_BYTES) >= np.arange(_KEY_BYTES + 1)[:, None])).view(np.uint64)
"""For each length, the bytes that fill up a key. UTF-8 has no 0xFF."""
_MULTIPLIERS = np.array([pow(0x9E3779B97F4A7C15, power, 1 << 64) for power in range(1, 9)], np.uint64)


Number = TypeVar("Number", bound=np.integer)


def mapped_zeros(shape: tuple[int, ...], dtype: type[Number]) -> NDArray[Number]:
    """Make an array that takes memory only where it is written to, and gives it back to the system when it is freed.

    In malloc's heaps, the cache's arrays would leave holes each time it starts again, and memory would creep up.
    """
    pages = mmap.mmap(-1, max(1, math.prod(shape) * np.dtype(dtype).itemsize), access=mmap.ACCESS_COPY)
    return np.ndarray(shape, dtype, pages)


class Keys(NamedTuple):
    """A key and a hash for each chunk. The chunks at `long` have an empty key, and their bytes are in `long_texts`."""

    keys: NDArray[np.uint64]
    hashes: NDArray[np.uint64]
    long: Indexes
    long_texts: list[bytes]

    @classmethod
    def of(cls, chunks: Chunks) -> Self:
        starts, lengths, data = chunks.edges[:-1], np.diff(chunks.edges), chunks.data.tobytes() + bytes(_KEY_BYTES)
        long = np.flatnonzero(lengths > _KEY_BYTES)
        spans = map(slice, starts.take(long).tolist(), chunks.edges.take(long + 1).tolist())
        lengths[long] = 0
        windows = np.ndarray(len(data) - _KEY_BYTES, f"V{_KEY_BYTES}", data, strides=(1,))
        keys = windows[starts].view(np.uint64).reshape(len(starts), -1)
        keys |= _PADDING.take(lengths, axis=0)
        hashes = keys.view(np.uint32) @ _MULTIPLIERS
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MULTIPLIERS[0]
        return cls(keys, hashes, long, list(map(data.__getitem__, spans)))


class ChunkIndex:
    """Numbers up to `capacity` chunks, from 1. Only one thread may use it at a time."""

    def __init__(self, capacity: int) -> None:
        self.size = 0
        self._keys = mapped_zeros((capacity + 1, _KEY_BYTES // 8), np.uint64)
        self._bits = (2 * capacity - 1).bit_length()
        self._slots = mapped_zeros((1 << self._bits,), np.int32)
        self._long: dict[bytes, int] = {}

    def numbers(self, keys: Keys) -> Indexes:
        """Return each chunk's number. There must be room for all of them to be new, and for one more."""
        numbers = self._find(keys.keys, (keys.hashes >> np.uint64(64 - self._bits)).view(np.intp))
        for text in keys.long_texts:
            if text not in self._long:
                self._long[text] = self.size = self.size + 1
        numbers[keys.long] = list(map(self._long.__getitem__, keys.long_texts))
        return numbers

    def _find(self, keys: NDArray[np.uint64], places: Indexes) -> Indexes:
        """Look up the keys and add the new ones. A key whose place is taken by another tries the next place."""
        numbers = found = self._claim(keys, places)
        waiting = np.arange(len(keys))
        while len(others := np.flatnonzero((self._keys.take(found, axis=0) != keys).view(np.uint32))):
            waiting, keys = waiting.take(others), keys.take(others, axis=0)
            places = (places.take(others) + 1) % len(self._slots)
            numbers[waiting] = found = self._claim(keys, places)
        return numbers

    def _claim(self, keys: NDArray[np.uint64], places: Indexes) -> Indexes:
        """Give each free place to one of the keys that want it, and return the number at every place."""
        numbers = self._slots.take(places).astype(np.intp)
        if len(free := np.flatnonzero(numbers == 0)):
            wanted = places.take(free)
            self._slots[wanted] = free
            winners = free[self._slots.take(wanted) == free]
            first, self.size = self.size + 1, self.size + len(winners)
            self._slots[places.take(winners)] = np.arange(first, self.size + 1)
            self._keys[first : self.size + 1] = keys.take(winners, axis=0)
            numbers[free] = self._slots.take(wanted)
        return numbers
