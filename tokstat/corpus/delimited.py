"""CSV and TSV, with whichever separator and quoting the file has."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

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


def _is_quoted(lines: list[str], dialect: Dialect) -> bool:
    """Whether quotes are syntax here. Spreadsheets quote a TSV's cells; Tatoeba and WMT leave quotes as text."""
    if dialect.separator in ",;":
        return True
    stop = f"{re.escape(dialect.separator)}\n"
    cell = re.compile(rf' *"((?:[^"]|"")*+)(?:"[{stop}]|\Z)|[^"{stop}]*+[{stop}]')
    text, position, quoted = "\n".join([*lines, ""]), 0, []
    while position < len(text):
        if not (found := cell.match(text, position)):
            return False  # a writer that quotes leaves no stray quote
        position = found.end()
        if found[1] is not None:
            quoted.append(found[1])
    tabs = lines[0].count(dialect.separator)
    if any("\n" in cell and cell.count(dialect.separator) >= max(1, tabs) for cell in quoted):
        return False  # a quotation that runs on through whole rows
    needed = [bool(re.search(f'[",;{stop}]', cell)) for cell in quoted]
    everywhere = len(quoted) >= len(list(filter(str.strip, lines))) - 1 > 1
    # A comma proves little: a line of dialogue has one too. Excel, which quotes for it, does so every time.
    bare_comma = re.search(rf'(?:^|[{stop}])[^"{stop}]*,[^"{stop}]*[{stop}]', re.sub('"[^"]*"', '""', text))
    proven = any(re.search(f'""|[{stop}]', cell) for cell in quoted) and not text.endswith(quoted[-1])
    return everywhere or proven or (all(needed) and not bare_comma and not text.endswith(quoted[-1]))


def _rows(file: File, dialect: Dialect, runs: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    quoted = None
    for first, lines in runs:
        if quoted is None and any('"' in line for line in lines) and (quoted := _is_quoted(lines, dialect)):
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
        starts = [line.split(separator)[1:] for line in lines[:20]]
        spaced = separator != "\t" and all(cell[:1] in ("", " ") for cells in starts for cell in cells[:1])
        dialect, rows = Dialect(separator, spaced and any(starts)), []
        try:
            for row in islice(_rows(file, dialect, iter([(1, lines[:HEAD_ROWS])])), HEAD_ROWS):
                rows.append(row)
        except TokstatError:
            pass  # a wrong separator, or a cell that goes on below; a real fault is reported when it is read
        header = find_header(rows, expected, required)
        widths = [len(cells) for line, cells in rows if line >= header.line and any(map(str.strip, cells))] or [0]
        width = len(header.names) if header.line else Counter(widths).most_common(1)[0][0]
        regular = widths.count(width) / len(widths)
        is_table = width > 1 and (regular >= 0.8 or (bool(header.line) and not header.titles))
        if dialect.spaced and not header.line:  # prose has a space after its commas
            is_table, regular = False, 0
        if header.line and width == 1:
            dialect = replace(dialect, spaced=False)
        return (header.known, is_table, regular), dialect, header

    separators = ["\t", ",", ";", "|"] if file.format == "tsv" else [",", ";", "\t", "|"]
    present = [separator for separator in separators if any(separator in line for line in lines)]
    _, dialect, header = max(map(attempt, [*present, _ONE_COLUMN]), key=lambda tried: tried[0])
    return dialect, header
