"""Prints a result as tables that fit the terminal. Strings are passed as `Text`, so rich reads no markup in them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from tokstat.escapes import printable
from tokstat.measure.metrics import Row
from tokstat.render.views import Column, ResultData, View, signature_line

_GAP = 2
_NARROWEST_TEXT = 14
_ROWS_BETWEEN_HEADERS = 40
_BOX = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")


def print_result(result: ResultData, file: IO[str]) -> None:
    console = Console(file=file, highlight=False, force_jupyter=False)

    def say(text: str, style: str = "") -> None:
        for line in Text(printable(text), style).wrap(console, console.width):
            line.rstrip()
            console.print(line)

    for view in result.views:
        say(view.title, "bold")
        for columns in _pages(view, console.width):
            _print_table(console, view, columns)
        for note in view.notes:
            say(note, "dim")
        console.print()
    for sentence in result.summary:
        say(sentence)
    if result.summary:
        console.print()
    say(signature_line(result.signature), "dim")


def _natural_width(column: Column, rows: Sequence[Row]) -> int:
    """Return the width at which no cell wraps. The heading may still wrap between its words."""
    return max(map(cell_len, [*column.heading.split(), *(printable(column.cell(row)) for row in rows), " "]))


def _pages(view: View, width: int) -> Iterator[list[tuple[Column, int]]]:
    """Yield the columns, with their widths, of each table that the view needs.

    Text may wrap and numbers may not, so columns that do not fit go in a further table.
    """
    sized = [(column, _natural_width(column, view.rows)) for column in view.columns]

    def needs(page: list[tuple[Column, int]]) -> int:
        return sum(_GAP + (size if column.numeric else min(size, _NARROWEST_TEXT)) for column, size in page) - _GAP

    page = sized[:1]
    for entry in sized[1:]:
        if len(page) > 1 and needs([*page, entry]) > width:
            yield _squeezed(page, width)
            page = sized[:1]
        page.append(entry)
    yield _squeezed(page, width)


def _squeezed(page: list[tuple[Column, int]], width: int) -> list[tuple[Column, int]]:
    """Narrow the widest text columns until the table fits."""
    sizes = [min(size, width) for _, size in page]
    texts = [index for index, (column, _) in enumerate(page) if not column.numeric]
    for _ in range(sum(sizes) + _GAP * (len(page) - 1) - width if texts else 0):
        widest = max(texts, key=sizes.__getitem__)
        sizes[widest] = max(sizes[widest] - 1, 1)
    return [(column, size) for (column, _), size in zip(page, sizes, strict=True)]


def _print_table(console: Console, view: View, columns: list[tuple[Column, int]]) -> None:
    def new_table(header: bool) -> Table:
        table = Table(box=_BOX, show_header=header, show_edge=False, padding=(0, 0, 0, _GAP - 1), pad_edge=False)
        for column, size in columns:
            justify: JustifyMethod = "right" if column.numeric else "left"
            table.add_column(Text(printable(column.heading)), width=size, justify=justify, overflow="fold")
        return table

    since_header = _ROWS_BETWEEN_HEADERS
    for heading, rows in groupby(view.rows, view.group.cell if view.group else lambda _: ""):
        if since_header >= _ROWS_BETWEEN_HEADERS:
            console.print()
            console.print(new_table(header=True))
            since_header = 0
        if heading:
            console.print(Text(printable(heading), "bold cyan"))
        table = new_table(header=False)
        for row in rows:
            table.add_row(*(Text(printable(column.cell(row))) for column, _ in columns))
        console.print(table)
        since_header += table.row_count + 1
