"""Any table or list of records, whatever its format, as one record after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.delimited import Dialect, delimited_rows, find_dialect
from tokstat.corpus.file import HEAD_BYTES, File
from tokstat.corpus.header import HEAD_ROWS, Header, records_under
from tokstat.corpus.json_records import Record, json_records, jsonl_records
from tokstat.corpus.tmx import tmx_records
from tokstat.progress import notice


@dataclass(frozen=True)
class Records:
    file: File
    header: Header | None = None
    dialect: Dialect | None = None

    def read(
        self, wanted: Callable[[str], bool] | None = None, size: int = BATCH_BYTES
    ) -> Iterator[tuple[int, Record]]:
        """Yields (line number, record). Fields that are not `wanted` may be left out."""
        if self.header and self.dialect:
            return records_under(self.header, delimited_rows(self.file, self.dialect), self.file)
        if self.header:
            from tokstat.corpus.workbook import sheet_rows

            return records_under(self.header, sheet_rows(self.file), self.file)
        if self.file.format == "parquet":
            from tokstat.corpus.parquet import parquet_records

            return parquet_records(self.file, wanted)
        if self.file.format == "arrow":
            from tokstat.corpus.arrow import arrow_records

            return arrow_records(self.file, wanted)
        return {"json": json_records, "jsonl": jsonl_records, "tmx": tmx_records}[self.file.format or ""](
            self.file, size
        )

    def head(self) -> list[Record]:
        """The first records, from which the columns are chosen."""
        records: list[Record] = []
        size = 0
        # The units of a translation memory need not all have the same languages.
        for _, record in islice(self.read(size=HEAD_BYTES), HEAD_ROWS * (25 if self.file.format == "tmx" else 1)):
            records.append(record)
            if (size := size + len(repr(record))) > 4 * BATCH_BYTES:
                break
        return records

    def split(self, part_bytes: int) -> list["Records"]:
        shares = self.file.ranges(part_bytes) if self.file.format == "jsonl" else [self.file]
        if self.file.format == "parquet":
            from tokstat.corpus.parquet import row_group_shares

            shares = row_group_shares(self.file, part_bytes)
        return [replace(self, file=share) for share in shares]


def open_records(file: File, expected: Sequence[str] = (), needs_header: bool = False) -> list[Records]:
    """The tables in a file: one, unless it is a workbook. `expected` holds column names, in lower case."""
    if file.format in ("csv", "tsv"):
        dialect, header = find_dialect(file, expected, needs_header)
        tables = [Records(file, header, dialect)]
    elif file.format == "xlsx":
        from tokstat.corpus.workbook import find_sheets

        tables = [Records(sheet, header) for sheet, header in find_sheets(file, expected, needs_header)]
    else:
        return [Records(file)]
    for table in tables:
        if (found := table.header) and found.line and (found.titles or not (found.certain or needs_header)):
            above = "; what stands above it is skipped" if found.titles else ""
            fix = "" if found.known or needs_header else " If it is text, give --column by number, as in --column 1."
            notice(f"{table.file.place(found.line)} is taken as the header{above}.{fix}")
    return tables
