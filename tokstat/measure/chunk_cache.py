"""Keeps what was found for each distinct chunk, so that the next use of it needs no encoding."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event, Lock
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CharacterTable
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.measure.chunk_encoder import ChunkEncoder, UnsafeCutError
from tokstat.measure.chunk_index import ChunkIndex, Keys
from tokstat.measure.chunks import SOLID, SOLID_LETTER, Chunks
from tokstat.measure.counting import TEXT_FIELDS, TOKEN_FIELDS, text_by_segment, tokens_by_segment
from tokstat.measure.encoding import Encoding
from tokstat.measure.tally import Integers
from tokstat.measure.words import Indexes, WordUnit, find_words
from tokstat.tokenizer.base import Ids, Tokenizer
from tokstat.tokenizer.joined import ranges

MAX_CHUNKS = 1 << 20
MAX_TEXT_BYTES = 16 << 20
MAX_STORED_BYTES = 192 << 20
"""The cache starts again from empty when it reaches any of these three limits."""
MAX_NEW_SHARE = 0.75
"""If new chunks hold more of a batch's bytes, as in Thai, encoding it whole takes less time."""
_PAUSE = 8
"""That many more batches of the language are then encoded whole, before its chunks are tried again."""

Found = TypeVar("Found", covariant=True)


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
        self._rows = np.empty((capacity + 1, len(TEXT_FIELDS) + len(TOKEN_FIELDS) * len(tokenizers)), np.int32)

    def put(self, numbers: Indexes, encodings: Sequence[Encoding]) -> None:
        words = find_words(encodings[0].batch, self._words)
        rows = np.concatenate([text_by_segment(words), *(tokens_by_segment(words, found) for found in encodings)])
        self._rows[numbers] = rows.T.astype(np.int32, order="C")
        self.size += len(numbers) * self._rows[0].nbytes

    def get(self, chunks: Chunks, numbers: Indexes) -> list[Integers]:
        """Return what `text_by_segment` gives, and then what `tokens_by_segment` gives for each tokenizer."""
        sums = np.add.reduceat(self._rows.take(numbers, axis=0), chunks.bounds[:-1], axis=0, dtype=np.int32)
        return np.split(sums.T.astype(np.int64), range(len(TEXT_FIELDS), sums.shape[1], len(TOKEN_FIELDS)))


class _Lists:
    """A list of rows for each chunk."""

    def __init__(self, capacity: int, width: int) -> None:
        self._places = np.zeros((capacity + 1, 2), np.int32)
        self._rows, self._size = np.zeros((0, width), np.int32), 0

    def put(self, numbers: Indexes, bounds: Indexes, rows: NDArray[np.integer]) -> int:
        """Chunk `numbers[i]` has the rows from `bounds[i]` to `bounds[i + 1]`. Returns the bytes that they take."""
        start, self._size = self._size, self._size + len(rows)
        if self._size > len(self._rows):
            larger = np.empty((2 * self._size, rows.shape[1]), np.int32)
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


@dataclass
class _Generation(Generic[Found]):
    """The cache from one empty start to the next."""

    index: ChunkIndex
    store: Store[Found]
    is_kept: NDArray[np.bool_]
    latest: Event
    """Set when the latest batch to be numbered, and all before it, have kept their new chunks."""
    text_bytes: int = 0

    def has_room(self, chunks: int) -> bool:
        fits = self.index.size + chunks < len(self.is_kept) - 1
        return fits and self.text_bytes < MAX_TEXT_BYTES and self.store.size < MAX_STORED_BYTES


class ChunkCache(Generic[Found]):
    """One cache for all the tokenizers that it is given, which threads can share."""

    def __init__(
        self,
        encoders: Sequence[ChunkEncoder],
        store: Callable[[Sequence[Tokenizer], int], Store[Found]],
        cuts_signs: bool = True,
    ) -> None:
        self.tokenizers = [encoder.tokenizer for encoder in encoders]
        self._encoders, self._new_store = encoders, store
        self._cuts_signs = cuts_signs and all(encoder.sign_rule for encoder in encoders)
        self._solidity = CharacterTable(self._solidity_of, np.uint8)
        self._is_quick_whole = all(tokenizer.verbatim for tokenizer in self.tokenizers)  # none needs offsets
        self._pauses = Counter[str]()
        self._current: _Generation[Found] | None = None
        self._lock = Lock()

    def _solidity_of(self, character: str) -> int:
        """All the tokenizers get the same chunks, so a cut must suit each of them."""
        if self._cuts_signs and all(one.sign_rule and one.sign_rule.ends_solid(character) for one in self._encoders):
            return SOLID_LETTER
        return SOLID if all(encoder.rule.ends_solid(character) for encoder in self._encoders) else 0

    def get(self, batch: Batch) -> Found | None:
        """Return the store's result for the batch, or None if it must be encoded whole."""
        if self._pauses[batch.language] > 0:
            self._pauses[batch.language] -= 1
            return None
        chunks = Chunks.of(batch, self._solidity)
        keys, done = Keys.of(chunks), Event()
        with self._lock:
            cache = self._with_room(len(keys.hashes))
            known, numbers = cache.index.size, cache.index.numbers(keys)
            earlier, cache.latest = cache.latest, done
        # Each thread encodes the chunks that it was first to see. Only then does it wait for those of the others.
        try:
            has_all = self._keep(cache, chunks, numbers, np.flatnonzero(numbers > known))
            earlier.wait()
        finally:
            done.set()
        # Some may still be missing, if the batch that had them first was encoded whole.
        if has_all and self._keep(cache, chunks, numbers, np.flatnonzero(~cache.is_kept.take(numbers))):
            return cache.store.get(chunks, numbers)
        return None

    def _with_room(self, chunks: int) -> _Generation[Found]:
        if not (self._current and self._current.has_room(chunks)):
            capacity, nothing_to_wait_for = max(MAX_CHUNKS, chunks + 2), Event()
            nothing_to_wait_for.set()
            index, store = ChunkIndex(capacity), self._new_store(self.tokenizers, capacity)
            self._current = _Generation(index, store, np.zeros(capacity + 1, np.bool_), nothing_to_wait_for)
        return self._current

    def _keep(self, cache: _Generation[Found], chunks: Chunks, numbers: Indexes, uses: Indexes) -> bool:
        """Encode and keep the chunks at `uses`, each once. Returns False if the batch should be encoded whole."""
        if not len(uses):
            return True
        new, first = np.unique(numbers.take(uses), return_index=True)
        chosen = uses.take(first)
        size = int((chunks.edges.take(chosen + 1) - chunks.edges.take(chosen)).sum())
        cache.text_bytes += size
        if self._is_quick_whole and size > MAX_NEW_SHARE * len(chunks.data):
            self._pauses[chunks.batch.language] = _PAUSE
            return False
        texts = chunks.texts(chosen)
        try:
            cache.store.put(new, [encoder.encode(texts) for encoder in self._encoders])
        except (TokstatError, UnsafeCutError):  # if the library fails again, that error can name the segment
            return False
        cache.is_kept[new] = True
        return True
