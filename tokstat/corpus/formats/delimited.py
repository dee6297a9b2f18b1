"""CSV and TSV. The separator and the quoting are detected from the file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from threading import Lock

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import HEAD_BYTES, RECORD_BYTES, SEGMENT_BYTES, File, Layout
from tokstat.corpus.formats.header import HEAD_ROWS, Row, find_header
from tokstat.errors import TokstatError

_ONE_COLUMN = "\uffff"  # a noncharacter, so it separates nothing
_field_limit_lock = Lock()


def _is_quoted(lines: list[str], separator: str) -> bool:
    """Whether quotes enclose cells, as in a spreadsheet's TSV, rather than being text, as in Tatoeba and WMT."""
    if separator in ",;":
        return True
    stop = f"{re.escape(separator)}\n"
    cell = re.compile(rf' *"((?:[^"]|"")*+)"[{stop}]|([^"{stop}]*+)[{stop}]| *"(?:[^"]|"")*+\Z')
    text, position, quoted, bare_comma = "\n".join([*lines, ""]), 0, [], False
    while position < len(text):
        if not (found := cell.match(text, position)):
            return False  # a writer that quotes leaves no stray quote
        position, bare_comma = found.end(), bare_comma or "," in (found[2] or "")
        if found[1] is not None:
            quoted.append(found[1])
    if any('""' in cell for cell in quoted):
        return True
    if any("\n" in cell and cell.count(separator) >= max(1, lines[0].count(separator)) for cell in quoted):
        return False  # a quotation in the text that continues over several rows
    if any(re.search(f"[{stop}]", cell) for cell in quoted) or len(quoted) >= len(list(filter(None, lines))) - 1 > 1:
        return True
    # Excel quotes every cell that has a comma. Quoted dialogue has commas too, but then so do unquoted cells.
    return bool(quoted) and not bare_comma and all(re.search("[,;]|^$", cell) for cell in quoted)


def _rows(file: File, runs: Iterator[tuple[int, list[str]]], separator: str, spaced: bool = False) -> Iterator[Row]:
    """Split lines into cells. The first run of lines that has a quote decides whether quotes enclose cells."""
    quoted = None
    for first, lines in runs:
        if quoted is None and any('"' in line for line in lines) and (quoted := _is_quoted(lines, separator)):
            rest = (line + "\n" for _, run in chain([(first, lines)], runs) for line in run)
            yield from _quoted_rows(file, first, rest, separator, spaced)
            return
        for number, line in enumerate(lines, first):
            cells = line.split(separator)
            yield number, [cell.lstrip(" ") for cell in cells] if spaced else cells


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """Parse one row, allowing cells of `SEGMENT_BYTES`. The csv module's limit is process-wide, so it is put back."""
    with _field_limit_lock:
        previous = csv.field_size_limit(SEGMENT_BYTES)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(previous)


def _quoted_rows(file: File, first: int, lines: Iterable[str], separator: str, spaced: bool) -> Iterator[Row]:
    """Parse lines that end in line feeds with the csv module. `first` is the number of the first."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    line = first
    try:
        while (cells := _next_row(reader)) is not None:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise file.too_long(line, SEGMENT_BYTES) from error
        raise TokstatError(
            f"{file.place(line)}: a quote opens a cell and does not close it. Put the whole cell in quotes, and double"
            " each quote inside it."
        ) from error


def delimited_rows(file: File, layout: Layout) -> Iterator[Row]:
    """Yield every row of the file, including the header."""
    return _rows(file, file.lines(RECORD_BYTES), layout.separator, layout.spaced)


def find_layout(file: File, expected: Sequence[str], required: bool) -> Layout:
    """Try each separator on the first rows, and return the layout that makes the best table.

    `expected` and `required` are passed to `find_header`.
    """
    lines: list[str] = []
    size = 0
    for _, run in file.lines(RECORD_BYTES, HEAD_BYTES):
        lines += run
        if len(lines) >= HEAD_ROWS or (size := size + sum(map(len, run))) > BATCH_BYTES:
            break

    def attempt(separator: str) -> tuple[tuple[int, bool, float], Layout]:
        """Return a score to compare with the other separators', and the layout."""
        rows = []
        # An error here may only mean a wrong separator, or a cell that continues below. A real one is raised later.
        with suppress(TokstatError):
            for row in _rows(file, iter([(1, lines[:HEAD_ROWS])]), separator):
                rows.append(row)
        layout = find_header(rows, expected, required)
        header = layout.header_line
        widths = [len(cells) for line, cells in rows if line >= header and any(map(str.strip, cells))] or [0]
        width = len(layout.names) if header else Counter(widths).most_common(1)[0][0]
        regular = widths.count(width) / len(widths)
        is_table = width > 1 and (regular >= 0.8 or (bool(header) and not layout.title_rows))
        later_cells = [cell for line, cells in rows if header in (0, line) for cell in cells[1:] if cell]
        spaced = separator != "\t" and bool(later_cells) and all(cell[0] == " " for cell in later_cells)
        if spaced and not header:  # prose has a space after its commas
            is_table, regular = False, 0
        return (layout.known_names, is_table, regular), replace(layout, separator=separator, spaced=spaced)

    separators = ["\t", ",", ";", "|"] if file.format == "tsv" else [",", ";", "\t", "|"]
    present = [separator for separator in separators if any(separator in line for line in lines)]
    return max(map(attempt, [*present, _ONE_COLUMN]), key=lambda tried: tried[0])[1]
