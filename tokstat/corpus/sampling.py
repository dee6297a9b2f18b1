"""What --limit and --sample keep: a given number of segments, in whole records but for one."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from tokstat.corpus.batch import BATCH_BYTES, Batch
from tokstat.corpus.source import Column
from tokstat.progress import progress

Taken = tuple[Column, bool]
"""A column, and whether its last record is cut short."""


def first_segments(column: Column, count: int) -> Taken:
    records = column.records or ()
    return column.take(slice(count)), 0 < count < len(records) and records[count] == records[count - 1]


@dataclass
class _Reservoir:
    """One language's records with the highest random keys: as few as hold `size` segments."""

    size: int
    generator: np.random.Generator
    heap: list[tuple[float, int, Taken]] = field(default_factory=list)
    segments: int = 0
    records_seen: int = 0

    def offer(self, column: Column, cut: bool) -> None:
        count = len(column.texts)
        changes = np.arange(1, count) if column.records is None else np.flatnonzero(np.diff(column.records)) + 1
        edges = np.concatenate([[0], changes, [count]])
        keys = self.generator.random(len(edges) - 1)
        candidates = np.flatnonzero(keys > (self.heap[0][0] if self.segments >= self.size else -1))
        for index in candidates[np.argsort(keys[candidates])[-self.size :]].tolist():
            record = column.take(slice(edges[index], edges[index + 1]))
            heapq.heappush(
                self.heap, (keys[index], self.records_seen + index, (record, cut and index == len(keys) - 1))
            )
            self.segments += len(record.texts)
            while self.segments - len(self.heap[0][2][0].texts) >= self.size:
                self.segments -= len(heapq.heappop(self.heap)[2][0].texts)
        self.records_seen += len(keys)

    def records(self) -> list[Taken]:
        """In corpus order. The one with the lowest key gives up the segments that are too many."""
        if (excess := self.segments - self.size) > 0:
            key, position, (record, _) = self.heap[0]
            self.heap[0] = key, position, (record.take(slice(-excess)), True)
        return [record for *_, record in sorted(self.heap, key=lambda entry: entry[1])]


def draw(columns: Iterable[Taken], size: int, seed: int) -> Iterator[Taken]:
    """`size` segments of each language, in corpus order.

    Each language draws the same keys in the same order, so parallel text keeps the same rows, whatever the batches.
    """
    reservoirs: dict[str, _Reservoir] = {}
    with progress("Drawing the sample", unit="segment") as advance:
        for column, cut in columns:
            if column.language not in reservoirs:
                reservoirs[column.language] = _Reservoir(size, np.random.default_rng(seed))
            reservoirs[column.language].offer(column, cut)
            advance(len(column.texts))
    for reservoir in reservoirs.values():
        yield from _batched(reservoir.records())


def _batched(records: Iterable[Taken]) -> Iterator[Taken]:
    waiting: list[Column] = []
    size = 0
    for record, cut in records:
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


def _joined(records: Sequence[Column]) -> Column:
    def values(name: str) -> Any:
        return getattr(records[0], name) and [value for record in records for value in getattr(record, name)]

    joined = {name: values(name) for name in ("texts", "lines", "documents", "gold_words")}
    return replace(records[0], **joined, records=[number for number, one in enumerate(records) for _ in one.texts])


def split_held_out(batch: Batch, share: float, seed: int) -> tuple[list[str], list[str]]:
    """The texts to train on, and about `share` of them to hold out.

    A seeded hash of each text decides, so a repeated segment is always on one side, however the corpus is batched.
    """
    from xxhash import xxh3_64_intdigest

    bound = share * 2**64
    held = [xxh3_64_intdigest(data, seed) < bound for data in batch.encoded]
    return [text for text, out in zip(batch.texts, held, strict=True) if not out], list(compress(batch.texts, held))
