"""Excel workbooks, a row at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from tokstat.corpus.file import File
from tokstat.corpus.header import HEAD_ROWS, Header, Row, find_header
from tokstat.errors import TokstatError
from tokstat.progress import notice


@contextmanager
def _open(file: File) -> Iterator[Any]:
    with file.open() as stream:
        # openpyxl warns of styles and extensions that it would not keep on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
            yield book


def _cell(cell: Any) -> str:
    if cell.data_type == "e":  # every error is read alike, whatever a later Excel calls it
        return "#N/A"
    if isinstance(cell.value, str):
        return str(unescape(cell.value)).replace("\r\n", "\n")
    return "" if cell.value is None else str(cell.value)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if cells:
            yield number, list(map(_cell, cells))


def _head(sheet: Any) -> list[Row]:
    """The first rows, all equally wide, so that a column with no name is a column too."""
    rows = list(islice((row for row in _rows(sheet) if any(row[1])), HEAD_ROWS))
    width = max((len(cells) for _, cells in rows), default=0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def sheet_rows(file: File) -> Iterator[Row]:
    with _open(file) as book:
        yield from _rows(book[file.sheet])


def _named(header: Header) -> set[str]:
    return {name.casefold() for name in header.names if not name.isdecimal()}


def find_sheets(file: File, expected: Sequence[str], required: bool) -> list[tuple[File, Header]]:
    """The sheet that the user named; else the likeliest table, and every sheet that has the same columns."""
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
    headers = {title: find_header(rows, expected, required) for title, rows in heads.items() if rows}
    if not headers:
        raise TokstatError(f"{file.name} is empty: it holds no text. Check the path, or the export that wrote it.")
    best = headers[max(headers, key=lambda title: (headers[title].known > 0, len(heads[title])))]
    chosen = {
        title: header
        for title, header in headers.items()
        if header is best or (header.line and _named(header) == _named(best))
    }
    if others := [title for title in (*headers, *hidden) if title not in chosen]:
        notice(
            f"{file.name}: reading the sheet {', '.join(chosen)} and not {', '.join(others)}."
            f" To read another, name it: '{file.name}#{others[0]}'."
        )
    return [
        (replace(file, sheet=title, name=f"{file.name}#{title}" if len(headers) > 1 else file.name), header)
        for title, header in chosen.items()
    ]
