"""Where a table begins, under any titles, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from tokstat.corpus.file import File
from tokstat.corpus.names import HEADER_NAMES, is_sure, known_language, language_part, plain_name, possible_language
from tokstat.corpus.source import LeftOut
from tokstat.errors import TokstatError

Row = tuple[int, list[str]]
"""A row's line and its cells."""
HEAD_ROWS = 200
_ERROR_CELL = LeftOut.of("error cell")
_ERRORS = frozenset(
    ["#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"]
)
"""What a spreadsheet shows, and saves, where a formula failed."""


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    line: int
    """0 where the table has no header, and its columns are named by their numbers."""
    known: int = 0
    """How many of the names are ones that tables usually have."""
    titles: int = 0
    """How many rows of text stand above it."""
    certain: bool = False


def _filled(cells: Sequence[str]) -> list[str]:
    return list(filter(str.strip, cells))


def _could_be_names(cells: Sequence[str]) -> bool:
    """A few words each, with no sentence's punctuation."""
    name = r"(?=.*[^\W\d])[^,!?]{0,39}[\w)%]|#|№"
    return all(len(cell.split()) <= 3 and re.fullmatch(name, cell.strip()) for cell in cells)


def is_header(cells: Sequence[str], expected: Sequence[str]) -> bool:
    values = _filled(cells)
    return len(values) > 1 and _could_be_names(values) and _known(values, expected) > 0


def _known(cells: Sequence[str], expected: Sequence[str]) -> int:
    """One language is no sign of a header: No, So and Hi are words too."""
    if any(len(cell) > 100 for cell in cells):
        return 0
    names = list(map(plain_name, cells))
    usual = sum(name in HEADER_NAMES or (name in expected and not name.isdigit()) for name in names)
    if not usual and not _could_be_names(cells):
        return 0
    others = [language_part(cell) for cell in cells if plain_name(cell) not in HEADER_NAMES]
    languages = set(filter(None, map(known_language, others)))
    beside_english = any(map(is_sure, others)) and len(set(filter(None, map(possible_language, others)))) > 1
    return usual + (len(languages) if usual or len(languages) > 1 or beside_english else 0)


def find_header(rows: Sequence[Row], expected: Sequence[str] = (), required: bool = False) -> Header:
    """`expected` holds names that the user gave, in lower case. With `required`, some row is the header."""
    filled = [(line, cells, values) for line, cells in rows if (values := _filled(cells))]
    if not filled:
        return Header((), 0)
    usual_width = max(Counter(len(values) for *_, values in filled).items(), key=lambda item: item[::-1])[0]
    candidates, full_above, previous = [], 0, 0
    for index, (line, _, values) in enumerate(filled[:20]):
        # Notes above a table are narrower than it or end in a blank row; one row of group names may be as wide.
        full_above = 0 if line > previous + 1 else full_above
        if full_above <= 1 and (known := _known(values, expected)):
            candidates.append((len(values) >= usual_width, known, -index))
        full_above, previous = full_above + (len(values) >= usual_width), line
    full, known, negated = max(candidates, default=(False, 0, 0))
    index = -negated
    first_full = next(index for index, row in enumerate(filled) if len(row[2]) >= min(2, usual_width))
    # A narrow row with one known name is a title if names stand below it, and else a header with a blank, as pandas's.
    if not known or (not full and known < 2 and (first_full < index or _could_be_names(filled[first_full][2]))):
        known, index = 0, first_full
        below = [values for *_, values in filled[index + 1 :]]
        stands_out = _could_be_names(filled[index][2]) and 2 * sum(map(_could_be_names, below)) < len(below)
        # Choosing columns by number is how a user says that a short first row is text.
        by_number = bool(expected) and all(re.fullmatch(r"[\d, ]+", name) for name in expected)
        if not ((stands_out and not by_number) or required or _known(filled[index][2], expected)):
            return Header(tuple(str(number + 1) for number in range(max(len(cells) for _, cells in rows))), 0)
    line, cells, values = filled[index]
    names: list[str] = []
    for number, name in enumerate(map(str.strip, cells), 1):
        names.append(f"{name} ({number})" if name in names else name or str(number))
    return Header(tuple(names), line, known, index, bool(known) and _could_be_names(values))


def _repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row is the header again. A column with no name goes by its number."""
    numbered = enumerate(zip_longest(cells, names, fillvalue=""), 1)
    return all(name in (cell.strip(), str(number) if not cell else None) for number, (cell, name) in numbered)


def records_under(header: Header, rows: Iterable[Row], file: File) -> Iterator[tuple[int, dict[str, str]]]:
    names, width = header.names, len(header.names)
    named = next((index for index, name in enumerate(names) if not name.isdecimal()), 0)
    for line, cells in rows:
        cells = list(map(str.rstrip, cells))
        # Tables that were joined end to end repeat their header.
        if (
            line <= header.line
            or not any(cells)
            or (header.line and width > 1 and names[named] in cells and _repeats(cells, names))
        ):
            continue
        if any(cells[width:]) and file.format != "xlsx":
            raise TokstatError(
                f"{file.place(line)}: {len(cells)} cells in a table of {width} columns. Put quotes around a cell that"
                " holds the separator."
            )
        if not _ERRORS.isdisjoint(cells):
            cells = [_ERROR_CELL if cell in _ERRORS else cell for cell in cells]
        yield line, dict(zip(names, cells + [""] * (width - len(cells)), strict=False))
