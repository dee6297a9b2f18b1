"""A bounded cache of chunks: it encodes those that it has not seen, and has a store keep the results."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Event, Lock
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, UNSPACED, CharacterTable
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.measure.chunk_encoder import ChunkEncoder, UnsafeCutError
from tokstat.measure.chunk_index import ChunkIndex, ChunkKeys
from tokstat.measure.chunk_stores import Found, Store
from tokstat.measure.chunks import SOLID, SOLID_LETTER, Chunks
from tokstat.measure.words import Indexes
from tokstat.tokenizer.base import Tokenizer

MAX_CHUNKS = 1 << 20
MAX_TEXT_BYTES = 16 << 20
MAX_STORED_BYTES = 192 << 20
"""The cache starts again from empty when it reaches any of these three limits."""
MAX_NEW_SHARE = 0.75
"""If new chunks hold more of a batch's bytes, encoding it whole takes less time."""
_PAUSE = 8
"""That many more batches of the language are then encoded whole, before its chunks are tried again."""
_LONGEST_MEAN_CHUNK = 100
"""In bytes. Text with fewer spaces, such as Chinese, has too few repeated chunks to gain by them."""


def may_gain(tokenizers: Sequence[Tokenizer], batch: Batch) -> bool:
    """Tell from the text alone whether chunks are worth a try. In Thai they are phrases, which seldom repeat."""
    gaps = len(batch.texts) + np.count_nonzero(np.frombuffer(batch.data, np.uint8) == ord(" "))
    if gaps * _LONGEST_MEAN_CHUNK < len(batch.data):
        return False
    return not (_are_quick_whole(tokenizers) and np.mean(CLASSES[batch.code_points[::97]] & UNSPACED > 0) > 0.5)


def _are_quick_whole(tokenizers: Sequence[Tokenizer]) -> bool:
    """Whether their tokens spell nearly every segment, so that the library is seldom asked for offsets."""
    return all(tokenizer.verbatim or tokenizer.applies_nfc for tokenizer in tokenizers)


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
        self._is_quick_whole = _are_quick_whole(self.tokenizers)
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
        keys, done = ChunkKeys.of(chunks), Event()
        with self._lock:
            cache = self._with_room(len(chunks.edges) - 1)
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
        cache = self._current
        if not (cache and cache.has_room(chunks)):
            capacity, nothing_to_wait_for = max(MAX_CHUNKS, chunks + 2), Event()
            nothing_to_wait_for.set()
            index, store = ChunkIndex(capacity), self._new_store(self.tokenizers, capacity)
            cache = _Generation(index, store, np.zeros(capacity + 1, np.bool_), nothing_to_wait_for)
        self._current = cache
        return cache

    def _keep(self, cache: _Generation[Found], chunks: Chunks, numbers: Indexes, uses: Indexes) -> bool:
        """Encode and keep the chunks at `uses`, each once. Returns False if the batch should be encoded whole."""
        if not len(uses):
            return True
        new, chosen = _one_use_each(numbers.take(uses), uses)
        size = int((chunks.edges.take(chosen + 1) - chunks.edges.take(chosen)).sum())
        cache.text_bytes += size
        if self._is_quick_whole and size > MAX_NEW_SHARE * len(chunks.data):
            self._pauses[chunks.batch.language] = _PAUSE
            if not cache.store.size:  # then it holds only the keys of chunks that were never encoded
                self._current = None
            return False
        texts = chunks.texts(chosen)
        try:
            cache.store.put(new, [encoder.encode(texts) for encoder in self._encoders])
        except (TokstatError, UnsafeCutError):  # if the library fails again, that error can name the segment
            return False
        cache.is_kept[new] = True
        return True


def _one_use_each(numbers: Indexes, uses: Indexes) -> tuple[Indexes, Indexes]:
    """Return the distinct numbers, and one of the uses of each. They lie close together, so this needs no sorting."""
    lowest = numbers.min()
    by_number = np.full(numbers.max() + 1 - lowest, -1, np.intp)
    by_number[numbers - lowest] = uses
    distinct = np.flatnonzero(by_number >= 0)
    return distinct + lowest, by_number.take(distinct)
