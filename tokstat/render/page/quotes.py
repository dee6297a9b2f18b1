"""The corpus's own text on the page: which sentence stands for a language, and its tokens as markup."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from langcodes import standardize_tag
from markupsafe import Markup, escape

from tokstat.corpus import Batch
from tokstat.escapes import printable

CANDIDATES = 40
"""The sentence is one of a language's first segments."""
GOOD_LENGTH, LONGEST = 70, 240
"""In characters. A longer segment is cut short."""
_LONGEST_BOX = 16


def candidates(batch: Batch, position: int) -> dict[int, str]:
    """By position, with one character to spare that shows whether a segment was cut."""
    wanted = batch.texts[: max(CANDIDATES - position, 0)]
    return {position + index: text[: LONGEST + 1] for index, text in enumerate(wanted)}


def choose(segments: Mapping[int, str]) -> int:
    return min(segments, key=lambda position: (abs(len(segments[position]) - GOOD_LENGTH), position))


def shorten(text: str) -> str:
    """Cut a long text at a space, if there is one near."""
    if len(text) <= LONGEST:
        return text
    space = text.rfind(" ", LONGEST // 2)
    return text[: space if space > 0 else LONGEST]


def attributes(language: str, text: str) -> dict[str, str]:
    """Most letters decide the direction. A browser goes by the first, which in Arabic text may be a Latin name's."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    return {"lang": standardize_tag(language), "dir": "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"}


def _characters(text: str) -> str:
    """Something to see for every token: a seat for a mark that has lost its letter, a code for what has no shape."""
    if all(unicodedata.category(character) == "Cf" for character in text):
        return f"<bdi>{' '.join(f'U+{ord(character):04X}' for character in text)}</bdi>"
    seat = "◌" * unicodedata.category(text[0]).startswith("M")
    return seat + str(escape(printable(text.replace("\n", "↵").replace("\t", "⇥"))))


def _piece(piece: Mapping[str, Any]) -> str:
    text, tokens = piece["text"], piece["tokens"]
    markup = ""
    for lost, places in groupby(range(len(text)), piece["lost"].__contains__):
        run = _characters("".join(text[place] for place in places))
        markup += f"<s>{run}</s>" if lost else run
    if not tokens:
        return markup
    box = '<b class="long">' if len(text) > _LONGEST_BOX else "<b>"
    # A short box never breaks, so a line has to break before a space, which a browser does not do unasked.
    return f"{'<wbr>' * text.startswith(' ')}{box}{markup or ' '}{f'<sup>{tokens}</sup>' * (tokens > 1)}</b>"


def cut(pieces: Iterable[Mapping[str, Any]]) -> Markup:
    """Pieces, as a result's row holds them, with a box round each that has tokens."""
    return Markup("".join(map(_piece, pieces)))
