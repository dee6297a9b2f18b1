"""What the cache keeps for each chunk, and how a batch's counts or tokens are put together from that."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokstat.measure.chunk_index import mapped_zeros
from tokstat.measure.chunks import Chunks
from tokstat.measure.counting import TEXT_FIELDS, TOKEN_FIELDS, text_by_segment, tokens_by_segment
from tokstat.measure.encoding import Encoding
from tokstat.measure.tally import Integers
from tokstat.measure.words import Indexes, WordUnit, find_words
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.joined import ranges
from tokstat.tokenizer.vocabulary import Ids

Found = TypeVar("Found", covariant=True)
_AT_ONCE = 1 << 14
"""The counts of about this many chunks are added up at a time, so that they stay in the processor's cache."""


class Store(Protocol[Found]):
    """What is kept for each chunk, by its number."""

    size: int
    """In bytes."""

    def put(self, numbers: Indexes, encodings: Sequence[Encoding]) -> None:
        """Keep what is needed of the encodings, which have a segment for each of these chunks."""

    def get(self, chunks: Chunks, numbers: Indexes) -> Found:
        """Put together the result for a batch, all of whose chunks are kept."""


class CountStore:
    """Keeps the counts of the default metrics, so that words too are found only once for each chunk."""

    def __init__(self, words: WordUnit, tokenizers: Sequence[Tokenizer], capacity: int) -> None:
        self._words, self.size = words, 0
        self._width = len(TEXT_FIELDS) + len(TOKEN_FIELDS) * len(tokenizers)
        self._rows = mapped_zeros((capacity + 1, self._width + self._width % 2), np.int32)

    def put(self, numbers: Indexes, encodings: Sequence[Encoding]) -> None:
        words = find_words(encodings[0].batch, self._words)
        rows = np.concatenate([text_by_segment(words), *(tokens_by_segment(words, found) for found in encodings)])
        self._rows[numbers, : self._width] = rows.T.astype(np.int32, order="C")
        self.size += len(numbers) * self._rows[0].nbytes

    def get(self, chunks: Chunks, numbers: Indexes) -> list[Integers]:
        """Return what `text_by_segment` gives, and then what `tokens_by_segment` gives for each tokenizer."""
        bounds, sums = chunks.bounds, np.empty((len(chunks.bounds) - 1, self._rows.shape[1]), np.int32)
        # Two counts are added at once, as one 64-bit number. Neither is negative or large enough to carry.
        rows, pairs = self._rows.view(np.int64), sums.view(np.int64)
        edges = np.searchsorted(bounds, [*range(0, len(numbers), _AT_ONCE), len(numbers)]).tolist()
        for first, after in pairwise(dict.fromkeys(edges)):
            taken = rows.take(numbers[bounds[first] : bounds[after]], axis=0)
            np.add.reduceat(taken, bounds[first:after] - bounds[first], out=pairs[first:after])
        counts = sums.T[: self._width].astype(np.int64)
        return np.split(counts, range(len(TEXT_FIELDS), self._width, len(TOKEN_FIELDS)))


class _Lists:
    """A list of rows for each chunk."""

    def __init__(self, capacity: int, width: int) -> None:
        self._places = mapped_zeros((capacity + 1, 2), np.int32)
        self._rows, self._size = np.zeros((0, width), np.int32), 0

    def put(self, numbers: Indexes, bounds: Indexes, rows: NDArray[np.integer]) -> int:
        """Chunk `numbers[i]` has the rows from `bounds[i]` to `bounds[i + 1]`. Returns the bytes that they take."""
        start, self._size = self._size, self._size + len(rows)
        if self._size > len(self._rows):
            larger = mapped_zeros((2 * self._size, rows.shape[1]), np.int32)
            larger[:start] = self._rows[:start]
            self._rows = larger
        self._rows[start : self._size] = rows
        self._places[numbers] = np.column_stack([start + bounds[:-1], np.diff(bounds)])
        return self._rows.itemsize * (rows.size + 2 * len(numbers))

    def get(self, numbers: Indexes) -> tuple[NDArray[np.int32], Indexes]:
        """Return the chunks' rows, and how many each has."""
        first, counts = self._places.take(numbers, axis=0).T.astype(np.intp, order="C")
        return self._rows.take(ranges(first, counts), axis=0), counts


class TokenStore:
    """Keeps the tokens with their offsets, and the lost characters. Any count can be made from those."""

    def __init__(self, tokenizers: Sequence[Tokenizer], capacity: int) -> None:
        self._lists = [(tokenizer, _Lists(capacity, 3), _Lists(capacity, 1)) for tokenizer in tokenizers]
        self._lossless = [True] * len(tokenizers)
        self._lock, self.size = Lock(), 0

    def put(self, numbers: Indexes, encodings: Sequence[Encoding]) -> None:
        for index, ((_, tokens, lost), found) in enumerate(zip(self._lists, encodings, strict=True)):
            ids, starts = found.ids, found.batch.starts
            shifts = np.repeat(starts[:-1], ids.counts)
            rows = np.column_stack([ids.flat, found.starts - shifts, found.ends - shifts])
            places = found.batch.character_starts.take(found.lost)
            bounds = np.searchsorted(places, starts)
            places -= np.repeat(starts[:-1], np.diff(bounds))
            with self._lock:
                self._lossless[index] &= found.lossless
                self.size += tokens.put(numbers, ids.bounds, rows)
                self.size += 0 if found.lossless else lost.put(numbers, bounds, places[:, None])

    def get(self, chunks: Chunks, numbers: Indexes) -> list[Callable[[], Encoding]]:
        """Return a function for each tokenizer, so that only one encoding of the batch is in memory at a time."""
        return [partial(self._encoding, index, chunks, numbers) for index in range(len(self._lists))]

    def _encoding(self, index: int, chunks: Chunks, numbers: Indexes) -> Encoding:
        (tokenizer, tokens, lost), lossless, batch = self._lists[index], self._lossless[index], chunks.batch
        rows, counts = tokens.get(numbers)
        shifts = np.repeat(chunks.starts, counts)
        ids = Ids(rows[:, 0].astype(np.intp), np.concatenate([[0], np.cumsum(counts)]).take(chunks.bounds))
        characters = np.zeros(0, np.intp)
        if not lossless:
            places, counts = lost.get(numbers)
            characters = np.searchsorted(batch.character_starts, places[:, 0] + np.repeat(chunks.starts, counts))
        return Encoding(tokenizer, batch, ids, rows[:, 1] + shifts, rows[:, 2] + shifts, characters, lossless)
