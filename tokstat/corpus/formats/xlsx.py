"""Excel workbooks, streamed row by row."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from tokstat.corpus.file import File, Layout
from tokstat.corpus.formats.header import HEAD_ROWS, Row, find_header
from tokstat.errors import TokstatError
from tokstat.progress import notice

_warnings_lock = Lock()


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide openpyxl's warnings about styles and extensions that it would lose on saving.

    Warning filters are process-wide, so threads take turns, and no generator may yield inside this block.
    """
    with _warnings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        yield


@contextmanager
def _open(file: File) -> Iterator[Any]:
    with file.open() as stream:
        with _quietly():
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield book


def _cell(cell: Any) -> str:
    if cell.data_type == "e":  # any error becomes #N/A, so that errors from newer versions of Excel are skipped too
        return "#N/A"
    if isinstance(cell.value, str):
        return str(unescape(cell.value)).replace("\r\n", "\n")
    return "" if cell.value is None else str(cell.value)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would truncate the table
    numbered = enumerate(sheet.iter_rows(), 1)
    while True:
        with _quietly():
            rows = list(islice(numbered, HEAD_ROWS))
        if not rows:
            return
        yield from ((number, list(map(_cell, cells))) for number, cells in rows if cells)


def _head(sheet: Any) -> list[Row]:
    """Return the first rows, padded to equal width so that a column with no name is not lost."""
    rows = list(islice((row for row in _rows(sheet) if any(row[1])), HEAD_ROWS))
    width = max((len(cells) for _, cells in rows), default=0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def sheet_rows(file: File) -> Iterator[Row]:
    """Yield every row of `file.sheet`, including the header."""
    with _open(file) as book:
        yield from _rows(book[file.sheet])


def _column_names(layout: Layout) -> set[str]:
    return {name.casefold() for name in layout.names if not name.isdecimal()}


def find_sheets(file: File, expected: Sequence[str], required: bool) -> list[File]:
    """Return a `File` for each sheet to read, with its layout. `expected` and `required` are passed to `find_header`.

    That is the sheet that the user named or, by default, the likeliest table and every sheet with the same columns.
    """
    with _open(file) as book:
        sheets = [sheet for sheet in book.worksheets if file.sheet or sheet.sheet_state == "visible"]
        hidden = [sheet.title for sheet in book.worksheets if sheet not in sheets]
        heads = {
            sheet.title: _head(sheet)
            for sheet in sheets
            if not file.sheet or sheet.title.casefold() == file.sheet.casefold()
        }
        if not heads:
            raise TokstatError(f"{file.name} has no sheet {file.sheet!r}. It has {', '.join(book.sheetnames)}.")
    layouts = {title: find_header(rows, expected, required) for title, rows in heads.items() if rows}
    if not layouts:
        raise TokstatError(f"{file.name} is empty. Check the path, or the export that wrote it.")
    best = layouts[max(layouts, key=lambda title: (layouts[title].known_names > 0, len(heads[title])))]
    chosen = {
        title: layout
        for title, layout in layouts.items()
        if layout is best or (layout.header_line and _column_names(layout) == _column_names(best))
    }
    if others := [title for title in (*layouts, *hidden) if title not in chosen]:
        notice(
            f"{file.name}: reading the sheet {', '.join(chosen)} and not {', '.join(others)}."
            f" To read another, name it: '{file.name}#{others[0]}'."
        )
    return [
        replace(file, sheet=title, layout=layout, name=f"{file.name}#{title}" if len(layouts) > 1 else file.name)
        for title, layout in chosen.items()
    ]
