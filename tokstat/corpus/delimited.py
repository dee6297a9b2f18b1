"""CSV and TSV, with whichever separator and quoting the file has."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import HEAD_BYTES, RECORD_BYTES, SEGMENT_BYTES, File
from tokstat.corpus.header import HEAD_ROWS, Header, Row, find_header
from tokstat.errors import TokstatError

_ONE_COLUMN = "\uffff"  # a noncharacter, so it separates nothing


@dataclass(frozen=True)
class Dialect:
    separator: str
    spaced: bool = False
    """Whether a space follows each separator."""


def _is_quoted(lines: list[str], separator: str) -> bool:
    """Whether quotes are syntax here. Spreadsheets quote a TSV's cells; Tatoeba and WMT leave quotes as text."""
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
        return False  # a quotation that runs on through whole rows
    if any(re.search(f"[{stop}]", cell) for cell in quoted) or len(quoted) >= len(list(filter(None, lines))) - 1 > 1:
        return True
    # A comma proves little, since a line of dialogue has one too. But Excel, which quotes for it, does so every time.
    return bool(quoted) and not bare_comma and all(re.search("[,;]|^$", cell) for cell in quoted)


def _rows(file: File, dialect: Dialect, runs: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    quoted = None
    for first, lines in runs:
        if quoted is None and any('"' in line for line in lines) and (quoted := _is_quoted(lines, dialect.separator)):
            yield from _quoted_rows(file, dialect, first, chain(lines, (line for _, run in runs for line in run)))
            return
        for number, line in enumerate(lines, first):
            cells = line.split(dialect.separator)
            yield number, [cell.lstrip(" ") for cell in cells] if dialect.spaced else cells


def _quoted_rows(file: File, dialect: Dialect, first: int, lines: Iterable[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), SEGMENT_BYTES))
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise file.too_long(line, SEGMENT_BYTES) from error
        raise TokstatError(
            f"{file.place(line)}: a quote opens a cell and does not close it. Put the whole cell in quotes, and double"
            " each quote inside it."
        ) from error


def delimited_rows(file: File, dialect: Dialect) -> Iterator[Row]:
    return _rows(file, dialect, file.lines(RECORD_BYTES, BATCH_BYTES))


def find_dialect(file: File, expected: Sequence[str], required: bool) -> tuple[Dialect, Header]:
    """The separator under which the first rows make the best table."""
    lines: list[str] = []
    size = 0
    for _, run in file.lines(RECORD_BYTES, HEAD_BYTES):
        lines += run
        if len(lines) >= HEAD_ROWS or (size := size + sum(map(len, run))) > BATCH_BYTES:
            break

    def attempt(separator: str) -> tuple[tuple[int, bool, float], Dialect, Header]:
        rows = []
        # A fault here is a wrong separator, or a cell that goes on below. A real one is reported when it is read.
        with suppress(TokstatError):
            for row in _rows(file, Dialect(separator), iter([(1, lines[:HEAD_ROWS])])):
                rows.append(row)
        header = find_header(rows, expected, required)
        widths = [len(cells) for line, cells in rows if line >= header.line and any(map(str.strip, cells))] or [0]
        width = len(header.names) if header.line else Counter(widths).most_common(1)[0][0]
        regular = widths.count(width) / len(widths)
        is_table = width > 1 and (regular >= 0.8 or (bool(header.line) and not header.titles))
        later_cells = [cell for line, cells in rows if header.line in (0, line) for cell in cells[1:] if cell]
        spaced = separator != "\t" and bool(later_cells) and all(cell[0] == " " for cell in later_cells)
        if spaced and not header.line:  # prose has a space after its commas
            is_table, regular = False, 0
        return (header.known, is_table, regular), Dialect(separator, spaced), header

    separators = ["\t", ",", ";", "|"] if file.format == "tsv" else [",", ";", "\t", "|"]
    present = [separator for separator in separators if any(separator in line for line in lines)]
    _, dialect, header = max(map(attempt, [*present, _ONE_COLUMN]), key=lambda tried: tried[0])
    return dialect, header
