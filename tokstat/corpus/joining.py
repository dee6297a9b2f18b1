"""Makes batches of columns. Small columns are joined, since each batch has a fixed cost wherever it is counted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any, NamedTuple

from tokstat.corpus.batch import BATCH_BYTES, Batch
from tokstat.corpus.file import AbsoluteLines
from tokstat.corpus.reader import TextColumn

SMALL_CHARACTERS = BATCH_BYTES // 8
"""A column with fewer characters than this is joined to its neighbours."""
MOST_WAITING = 8 * BATCH_BYTES
"""How many bytes may wait to be joined, in all languages together."""
_COLUMN_BYTES = 64
"""What each waiting column counts for beside its text, which bounds their number."""


class Numbered(NamedTuple):
    """A column, with the `documents`, `records` and `cut` that it has as a `Batch`."""

    column: TextColumn
    documents: Sequence[int] | None
    records: Sequence[int]
    cut: bool


@dataclass
class _Run:
    """Columns of one language that wait to be joined."""

    kind: tuple[str, bool]
    """What all the segments of a batch share: the unit of their line numbers, and whether they lack gold words."""
    columns: list[Numbered] = field(default_factory=list)
    size: int = 0


def join_columns(columns: Iterable[Numbered], keeps_order: bool) -> Iterator[Batch]:
    """Yield the columns as batches of up to about `BATCH_BYTES`, each language in its order.

    With `keeps_order`, only neighbours are joined. Otherwise a column may wait while other languages pass it.
    """
    runs: dict[str, _Run] = {}
    waiting = 0

    def release(language: str) -> Batch:
        nonlocal waiting
        run = runs.pop(language)
        waiting -= run.size
        return batch_of(run.columns)

    for numbered in columns:
        column = numbered.column
        language, kind, size = column.language, (column.file.unit, column.gold_words is None), _small_size(column)
        if keeps_order and runs and language not in runs:
            yield release(*runs)
        if (run := runs.get(language)) and (size is None or kind != run.kind or run.size + size > BATCH_BYTES):
            yield release(language)
        if size is None:
            yield batch_of([numbered])
            continue
        run = runs.get(language) or runs.setdefault(language, _Run(kind))
        run.columns.append(numbered)
        run.size += size
        waiting += size
        if numbered.cut:  # only a batch's last record can be cut short
            yield release(language)
        elif waiting > MOST_WAITING:
            yield release(max(runs, key=lambda language: runs[language].size))
    yield from map(release, list(runs))


def _small_size(column: TextColumn) -> int | None:
    """Return a column's size in bytes, or None if it makes a batch of its own."""
    # In a later part of a file, the line numbers are found only when they are looked up, so they cannot be joined.
    if column.file.start or sum(map(len, column.texts)) >= SMALL_CHARACTERS:
        return None
    return sum(map(len, map(str.encode, column.texts))) + len(column.texts) + _COLUMN_BYTES


def _chained(parts: Sequence[Any]) -> Any:
    """Join sequences into one. Returns None if any is None."""
    if None in parts:
        return None
    return parts[0] if len(parts) == 1 else list(chain.from_iterable(parts))


def batch_of(run: Sequence[Numbered]) -> Batch:
    columns, documents, records, cuts = zip(*run, strict=True)
    file, lines = columns[0].file, _chained([column.lines for column in columns])
    starts = accumulate((len(column.texts) for column in columns), initial=0)
    names = [column.file.name for column in columns]
    return Batch(
        language=columns[0].language,
        texts=_chained([column.texts for column in columns]),
        source=file.name,
        lines=AbsoluteLines(file, lines) if file.start else lines,
        documents=_chained(documents),
        gold_words=_chained([column.gold_words for column in columns]),
        unit=file.unit,
        records=_chained(records),
        cut=cuts[-1],
        later_sources=[
            (start, name) for start, name, last in zip(starts, names, [file.name, *names], strict=False) if name != last
        ],
    )
