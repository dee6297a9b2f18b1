"""Unicode's facts about characters, as tables that numpy can index by code point."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

import numpy as np
import regex
from fontTools import unicodedata as scripts
from numpy.typing import NDArray

COMMON, MIXED = "Common", "Mixed"
SCRIPTS = (COMMON, MIXED, *sorted(scripts.script_name(code) for code in set(scripts.Scripts.VALUES) - {"Zyyy", "Zinh"}))
"""Every name that a character's or a word's script can have. Tables hold indexes into it."""

# A character's kind. LETTER includes digits; MARK is a combining mark, which belongs to the letter before it.
SPACE, OTHER, MARK, LETTER = range(4)
KIND = 0b11
UNSPACED = 0b100
"""A flag beside the kind: the character is of a script that is written without spaces, so ICU cuts its run."""
SYLLABIC = 0b1000
"""A flag: ICU cuts this script into syllables, not words."""
UNCUT = 0b10000
"""A flag: written without spaces in a language or script for which ICU has no dictionary, as Shan is."""

_LETTER = regex.compile(r"[\p{L}\p{N}]")
_MARK = regex.compile(r"\p{M}")
_FLAGS = {
    UNSPACED: regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u1361]"),
    SYLLABIC: regex.compile(r"\p{Tibetan}"),
    UNCUT: regex.compile(
        r"[\u1075-\u108a\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}\p{Tai_Viet}\p{Javanese}\p{Balinese}\p{Yi}]"
    ),
}


Fact = TypeVar("Fact", bound=np.unsignedinteger)


class CharacterTable(Generic[Fact]):
    """A fact about each code point, worked out the first time that a text holds it. It is below `dtype`'s maximum."""

    def __init__(self, fact: Callable[[str], int], dtype: type[Fact]) -> None:
        self._fact, self._unseen = fact, np.iinfo(dtype).max
        self._table = np.full(0x110000, self._unseen, dtype)

    def __getitem__(self, code_points: NDArray[np.integer]) -> NDArray[Fact]:
        facts = self._table.take(code_points)
        if facts.max(initial=0) < self._unseen:
            return facts
        unseen = np.flatnonzero(np.bincount(code_points[facts == self._unseen]))
        self._table[unseen] = [self._fact(chr(code_point)) for code_point in unseen.tolist()]
        return self._table.take(code_points)


@cache
def script_of(character: str) -> str:
    """Unicode's Script property, with inherited marks under `Common`."""
    code = scripts.script(character)
    return COMMON if code == "Zinh" else str(scripts.script_name(code))


def _class_of(character: str) -> int:
    if character.isspace():
        return SPACE
    kind = LETTER if _LETTER.match(character) else MARK if _MARK.match(character) else OTHER
    return kind | sum(flag for flag, pattern in _FLAGS.items() if pattern.match(character))


CLASSES = CharacterTable(_class_of, np.uint8)
LETTER_SCRIPTS = CharacterTable(lambda c: SCRIPTS.index(script_of(c)) if regex.match(r"\p{L}", c) else 0, np.uint8)
"""The script of a letter; `Common` for any other character."""
