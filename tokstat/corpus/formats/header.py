"""The header of a CSV file or a sheet: finding it below any title rows, and reading the rows under it as records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from tokstat.corpus.fields import CHAT_NAMES, INSTRUCTION_NAMES, TEXT_NAMES, plain_name
from tokstat.corpus.file import File, Layout
from tokstat.corpus.language_names import is_unambiguous, known_language, language_part, possible_language
from tokstat.corpus.reader import LeftOut
from tokstat.errors import TokstatError

Row = tuple[int, list[str]]
"""A row's line number and its cells."""
HEAD_ROWS = 200
"""How many rows are examined to find a table's header and choose its columns."""
_OTHER_NAMES = (
    "id source target src tgt translation prompt completion question answer word label url title"
    " lang language lang_code language_code locale"
)
_HEADER_NAMES = frozenset([*TEXT_NAMES, *CHAT_NAMES, *INSTRUCTION_NAMES, *_OTHER_NAMES.split()])
_ERROR_CELL = LeftOut.of("error cell")
_ERRORS = frozenset(
    ["#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"]
)
"""What a spreadsheet saves in a cell whose formula failed."""


def _filled(cells: Sequence[str]) -> list[str]:
    return list(filter(str.strip, cells))


def _could_be_names(cells: Sequence[str]) -> bool:
    """Whether every cell is a few words, with no sentence punctuation."""
    name = r"(?=.*[^\W\d])[^,!?]{0,39}[\w)%]|#|№"
    return all(len(cell.split()) <= 3 and re.fullmatch(name, cell.strip()) for cell in cells)


def is_header(cells: Sequence[str], expected: Sequence[str]) -> bool:
    """Whether the cells are several short names, of which at least one is a known column name."""
    values = _filled(cells)
    return len(values) > 1 and _could_be_names(values) and _count_known(values, expected) > 0


def _count_known(cells: Sequence[str], expected: Sequence[str]) -> int:
    """Count the cells that are usual column names, names in `expected`, or languages.

    A language alone does not count, since No, So and Hi are words too.
    """
    if any(len(cell) > 100 for cell in cells):
        return 0
    names = list(map(plain_name, cells))
    usual = sum(name in _HEADER_NAMES or (name in expected and not name.isdigit()) for name in names)
    if not usual and not _could_be_names(cells):
        return 0
    others = [language_part(cell) for cell in cells if plain_name(cell) not in _HEADER_NAMES]
    languages = set(filter(None, map(known_language, others)))
    beside_english = any(map(is_unambiguous, others)) and len(set(filter(None, map(possible_language, others)))) > 1
    return usual + (len(languages) if usual or len(languages) > 1 or beside_english else 0)


def find_header(rows: Sequence[Row], expected: Sequence[str] = (), required: bool = False) -> Layout:
    """Find the header among a table's first rows.

    `expected` holds the column names that the user gave, in lower case. With `required`, the likeliest row is taken
    even if it looks like text.
    """
    filled = [(line, cells, values) for line, cells in rows if (values := _filled(cells))]
    if not filled:
        return Layout((), 0)
    usual_width = max(Counter(len(values) for *_, values in filled).items(), key=lambda item: item[::-1])[0]
    candidates, full_above, previous = [], 0, 0
    for index, (line, _, values) in enumerate(filled[:20]):
        # Notes above a table are narrower than it, or are followed by a blank row. One row of group names may be as
        # wide as the table.
        full_above = 0 if line > previous + 1 else full_above
        if full_above <= 1 and (known := _count_known(values, expected)):
            candidates.append((len(values) >= usual_width, known, -index))
        full_above, previous = full_above + (len(values) >= usual_width), line
    full, known, negated = max(candidates, default=(False, 0, 0))
    index = -negated
    first_full = next(index for index, row in enumerate(filled) if len(row[2]) >= min(2, usual_width))
    # A narrow row with one known name is a title if there are names below it. Otherwise it is a header with an
    # unnamed column, as pandas writes for its index.
    if not known or (not full and known < 2 and (first_full < index or _could_be_names(filled[first_full][2]))):
        known, index = 0, first_full
        below = [values for *_, values in filled[index + 1 :]]
        stands_out = _could_be_names(filled[index][2]) and 2 * sum(map(_could_be_names, below)) < len(below)
        # Choosing columns by number is how a user says that a short first row is text.
        by_number = bool(expected) and all(re.fullmatch(r"[\d, ]+", name) for name in expected)
        if not ((stands_out and not by_number) or required or _count_known(filled[index][2], expected)):
            return Layout(tuple(str(number + 1) for number in range(max(len(cells) for _, cells in rows))), 0)
    line, cells, values = filled[index]
    names: list[str] = []
    for number, name in enumerate(map(str.strip, cells), 1):
        names.append(f"{name} ({number})" if name in names else name or str(number))
    return Layout(tuple(names), line, known, index, bool(known) and _could_be_names(values))


def _repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row is the header again. In `names`, an unnamed column has its number."""
    numbered = enumerate(zip_longest(cells, names, fillvalue=""), 1)
    return all(name in (cell.strip(), str(number) if not cell else None) for number, (cell, name) in numbered)


def records_under(layout: Layout, rows: Iterable[Row], file: File) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line number, record) for each row below the header, except empty rows and repeats of the header."""
    names, width, header_line = layout.names, len(layout.names), layout.header_line
    named = next((index for index, name in enumerate(names) if not name.isdecimal()), 0)
    for line, cells in rows:
        cells = list(map(str.rstrip, cells))
        # Tables that were concatenated repeat their header.
        if (
            line <= header_line
            or not any(cells)
            or (header_line and width > 1 and names[named] in cells and _repeats(cells, names))
        ):
            continue
        if any(cells[width:]) and file.format != "xlsx":
            raise TokstatError(
                f"{file.place(line)}: {len(cells)} cells in a table of {width} columns. Put quotes around a cell that"
                " holds the separator."
            )
        if not _ERRORS.isdisjoint(cells):
            cells = [_ERROR_CELL if cell in _ERRORS else cell for cell in cells]
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        yield line, dict(zip(names, cells, strict=False))
