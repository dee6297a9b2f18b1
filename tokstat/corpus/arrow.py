"""Arrow files, as `datasets.save_to_disk` and Feather write them, a few records at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow

from tokstat.corpus.file import File
from tokstat.corpus.parquet import batch_records, readable_columns


def arrow_records(file: File, wanted: Callable[[str], bool] | None) -> Iterator[tuple[int, dict[str, Any]]]:
    with file.open() as stream:
        if file.first_bytes().startswith(b"ARROW1"):
            table = pyarrow.ipc.open_file(stream)
            batches: Any = map(table.get_batch, range(table.num_record_batches))
        else:
            batches = table = pyarrow.ipc.open_stream(stream)
        columns = readable_columns(table.schema, wanted)
        slices = (batch.select(columns).slice(row, 256) for batch in batches for row in range(0, len(batch), 256))
        yield from enumerate(batch_records(slices), 1)
