"""Parquet, a few records at a time, and only the columns that are wanted."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import pyarrow.parquet

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import File


def _groups(table: Any) -> list[tuple[int, Any]]:
    """Each row group's metadata, after the number of records before it."""
    groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
    return list(zip(accumulate((group.num_rows for group in groups), initial=0), groups, strict=False))


def readable_columns(schema: Any, wanted: Callable[[str], bool] | None) -> list[str]:
    """Times are never the text, and Python has no type for those in nanoseconds."""
    names = [column.name for column in schema if not pyarrow.types.is_temporal(column.type)]
    return list(filter(wanted, names)) if wanted else names


def batch_records(batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    return (record for batch in batches for record in batch.to_pylist(maps_as_pydicts="lossy"))


def parquet_records(file: File, wanted: Callable[[str], bool] | None) -> Iterator[tuple[int, dict[str, Any]]]:
    with file.open() as stream:
        table = pyarrow.parquet.ParquetFile(stream, buffer_size=BATCH_BYTES, pre_buffer=False)
        columns = readable_columns(table.schema_arrow, wanted)
        for index, (before, group) in enumerate(_groups(table)):
            if before >= file.start and (file.end is None or before < file.end):
                size = min(1024, 1 + BATCH_BYTES * group.num_rows // (1 + group.total_byte_size))
                batches = table.iter_batches(size, row_groups=[index], columns=columns, use_threads=False)
                yield from enumerate(batch_records(batches), before + 1)


def row_group_shares(file: File, part_bytes: int) -> list[File]:
    starts, size = [0], 0
    with file.open() as stream:
        for before, group in _groups(pyarrow.parquet.ParquetFile(stream)):
            if size >= part_bytes:
                starts, size = [*starts, before], 0
            size += group.total_byte_size
    return [replace(file, start=start, end=end) for start, end in zip(starts, [*starts[1:], None], strict=True)]
