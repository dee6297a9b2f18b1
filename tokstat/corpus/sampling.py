"""Seeded sampling: give each item a key, and keep the items with the lowest keys.

There are two kinds of key. `hash_keys` depend on the text alone, so a segment and its repeats are always chosen
together; all held-out text is chosen by them. `row_keys` depend on the position alone, so --sample keeps the same rows
in every language. Neither depends on how the corpus is split into batches.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokstat.corpus.batch import BATCH_BYTES, Batch
from tokstat.corpus.reader import TextColumn
from tokstat.progress import progress

KEY_RANGE = 1 << 64
"""Keys are spread evenly from 0 up to this."""
PASSAGE_CHARACTERS = 4096
"""Longer segments are cut into passages, so that a book on one line can be sampled and partly held out."""

T = TypeVar("T")
Keys = NDArray[np.uint64]
Taken = tuple[TextColumn, bool]
"""A column, and whether its last record is cut short."""
_Record = tuple[int, TextColumn, bool]
"""A record's position in its language, its segments, and whether it is cut short."""


def hash_keys(texts: Iterable[bytes], seed: int) -> Keys:
    """Return each text's seeded hash."""
    return np.fromiter(map(xxh3_64_intdigest, texts, repeat(seed)), np.uint64)


def row_keys(start: int, count: int, seed: int) -> Keys:
    """Return a seeded random key for each of `count` rows, from row number `start` on."""
    return ~np.random.PCG64(seed).advance(start).random_raw(count)  # inverted, so the highest numbers are drawn


class Reservoir(Generic[T]):
    """Keeps the items with the lowest keys, as many as fit in `budget` when each is measured by `size`.

    The order in which items arrive does not matter. So two reservoirs can be merged by adding the items of both to a
    third, which starts with the lower of their ceilings.
    """

    def __init__(self, budget: int, size: Callable[[T], int] = lambda _: 1, ceiling: int = KEY_RANGE) -> None:
        self.ceiling = ceiling
        """Every item with a lower key is kept, and no other."""
        self.overflow: T | None = None
        """The first item that does not fit. Its key is the ceiling."""
        self.room = budget
        self._size = size
        # These three hold negated keys, so that the highest key is on top of the heap.
        self._heap: list[int] = []
        self._items: dict[int, T] = {}
        self._counts: dict[int, int] = {}  # only those above 1, to save memory

    def add(self, keys: Keys, item_at: Callable[[int], T]) -> None:
        """Offer an item for each key. `item_at(index)` makes it, and is called only if the key is low enough.

        Items with equal keys are repeats: they take room once, and the latest one is kept.
        """
        low = np.flatnonzero(keys < self.ceiling)[::-1]
        distinct, latest, counts = np.unique(keys[low], return_index=True, return_counts=True)
        for key, index, offered in zip(distinct.tolist(), low[latest].tolist(), counts.tolist(), strict=True):
            if key >= self.ceiling:
                break
            negated, item = -key, item_at(index)
            if negated in self._items:
                self._counts[negated] = self._counts.get(negated, 1) + offered
            else:
                heapq.heappush(self._heap, negated)
                self.room -= self._size(item)
                if offered > 1:
                    self._counts[negated] = offered
            self._items[negated] = item
            while self.room < 0:
                highest = heapq.heappop(self._heap)
                self.ceiling, self.overflow = -highest, self._items.pop(highest)
                self._counts.pop(highest, None)
                self.room += self._size(self.overflow)

    def items(self) -> list[T]:
        """Return the kept items, lowest key first."""
        return [self._items[negated] for negated in sorted(self._heap, reverse=True)]

    def counts(self) -> Counter[T]:
        """Return how often each kept item was offered, lowest key first."""
        counts = Counter[T]()
        for negated in sorted(self._heap, reverse=True):
            counts[self._items[negated]] = self._counts.get(negated, 1)
        return counts


def read_with_progress(batches: Iterable[Batch], description: str, total: int | None) -> Iterator[Batch]:
    """Yield the batches, and show how many of `total` bytes have been read."""
    with progress(description, total) as advance:
        for batch in batches:
            yield batch
            advance(sum(map(len, batch.encoded)))


def cut_into_passages(batch: Batch) -> Batch:
    """Cut each segment that is over PASSAGE_CHARACTERS, at a space if it has one. That space is dropped."""
    if max(map(len, batch.texts), default=0) <= PASSAGE_CHARACTERS:
        return batch
    passages = []
    for text in batch.texts:
        start = 0
        while len(text) - start > PASSAGE_CHARACTERS:
            space = text.rfind(" ", start + 1, start + PASSAGE_CHARACTERS)
            end = space if space > 0 else start + PASSAGE_CHARACTERS
            passages.append(text[start:end])
            start = end + 1 if space > 0 else end
        passages.append(text[start:])
    return Batch(batch.language, passages, batch.source)


def split_held_out(batch: Batch, share: float, seed: int) -> tuple[list[str], list[str]]:
    """Return the texts to train on, and those to hold out: the ones whose hashes are in the lowest `share`."""
    is_held = hash_keys(batch.encoded, seed) < share * KEY_RANGE
    return list(compress(batch.texts, (~is_held).tolist())), list(compress(batch.texts, is_held.tolist()))


def sample_rows(count: int, size: int, seed: int) -> list[int]:
    """Return, in order, the `size` rows out of `count` that --sample keeps."""
    return sorted(np.argsort(row_keys(0, count, seed))[:size].tolist())


def first_segments(column: TextColumn, count: int) -> Taken:
    """Return the column's first `count` segments, and whether that cuts a record short."""
    records = column.records or ()
    return column.take(slice(count)), 0 < count < len(records) and records[count] == records[count - 1]


def draw(columns: Iterable[Taken], size: int, seed: int) -> Iterator[Taken]:
    """Yield `size` segments of each language, in corpus order. All records but at most one are whole."""
    reservoirs = defaultdict[str, Reservoir[_Record]](lambda: Reservoir(size, lambda record: len(record[1].texts)))
    seen = Counter[str]()
    with progress("Drawing the sample", unit="segment") as advance:
        for column, cut in columns:
            start = seen[column.language]
            count, record_at = _records(column, cut, start)
            reservoirs[column.language].add(row_keys(start, count, seed), record_at)
            seen[column.language] += count
            advance(len(column.texts))
    for reservoir in reservoirs.values():
        records = reservoir.items()
        if reservoir.overflow and reservoir.room:  # the start of the next record fills the sample
            position, column, _ = reservoir.overflow
            records.append((position, column.take(slice(reservoir.room)), True))
        yield from _batched(sorted(records))


def _records(column: TextColumn, cut: bool, start: int) -> tuple[int, Callable[[int], _Record]]:
    """Return how many records the column has, and a function that copies one of them out."""
    segments = len(column.texts)
    changes = np.arange(1, segments) if column.records is None else np.flatnonzero(np.diff(column.records)) + 1
    edges, last = np.concatenate([[0], changes, [segments]]), len(changes)

    def record_at(index: int) -> _Record:
        return start + index, column.take(slice(edges[index], edges[index + 1])), cut and index == last

    return last + 1, record_at


def _batched(records: Iterable[_Record]) -> Iterator[Taken]:
    """Join records into columns of about a batch. A column is from one file, and ends at a record that is cut short."""
    waiting: list[TextColumn] = []
    size = 0
    for _, record, cut in records:
        if waiting and (size >= BATCH_BYTES or record.file != waiting[0].file):
            yield _joined(waiting), False
            waiting, size = [], 0
        waiting.append(record)
        size += sum(len(text.encode()) for text in record.texts)
        if cut:
            yield _joined(waiting), True
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting), False


def _joined(records: Sequence[TextColumn]) -> TextColumn:
    def values(name: str) -> Any:
        return getattr(records[0], name) and [value for record in records for value in getattr(record, name)]

    joined = {name: values(name) for name in ("texts", "lines", "documents", "gold_words")}
    return replace(records[0], **joined, records=[number for number, one in enumerate(records) for _ in one.texts])
