"""Each character's script and class (letter, mark, space), as tables that numpy can index by code point."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Generic, Self, TypeVar

import numpy as np
import regex
from numpy.typing import ArrayLike, NDArray

_SCRIPT_TABLE = Path(__file__).with_name("unicode_scripts.tsv").read_text(encoding="utf-8")
SCRIPT_NAMES = dict(line.split("\t") for line in _SCRIPT_TABLE.splitlines() if not line.startswith("#"))
"""Unicode's name for each of its scripts, by ISO 15924 code. regex has each character's script, but not the names."""

COMMON, MIXED = "Common", "Mixed"
SCRIPTS = (COMMON, MIXED, *sorted(set(SCRIPT_NAMES.values()) - {COMMON, "Inherited", "Katakana Or Hiragana"}))
"""Every script that a character or a word can have. Tables hold indexes into this tuple."""

# A character's kind. LETTER includes digits; MARK is a combining mark, which belongs to the letter before it.
SPACE, OTHER, MARK, LETTER = range(4)
KIND = 0b11
"""The bits of a character's class that hold its kind. The other bits are the flags below."""
UNSPACED = 0b100
"""The script is written without spaces, so ICU finds the word boundaries."""
SYLLABIC = 0b1000
"""ICU splits this script into syllables, not words."""
UNCUT = 0b10000
"""Written without spaces, in a language or script for which ICU has no dictionary, such as Shan."""

_LETTER = regex.compile(r"[\p{L}\p{N}]")
_ONLY_LETTER = regex.compile(r"\p{L}")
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
    """A lookup table from code point to `fact(character)`, filled in as characters are first seen.

    `fact` must return less than the maximum of `dtype`, which marks the entries that are not filled in yet.
    """

    def __init__(self, fact: Callable[[str], int], dtype: type[Fact]) -> None:
        self._facts: Callable[[list[str]], ArrayLike] = lambda characters: list(map(fact, characters))
        self._unseen = np.iinfo(dtype).max
        self._table = np.full(0x110000, self._unseen, dtype)

    @classmethod
    def in_bulk(cls, facts: Callable[[list[str]], ArrayLike], dtype: type[Fact]) -> Self:
        """Make a table whose function takes many characters at once."""
        table = cls(ord, dtype)
        table._facts = facts
        return table

    def __getitem__(self, code_points: NDArray[np.integer]) -> NDArray[Fact]:
        facts = self._table.take(code_points)
        if facts.max(initial=0) < self._unseen:
            return facts
        unseen = np.flatnonzero(np.bincount(code_points[facts == self._unseen]))
        self._table[unseen] = self._facts(list(map(chr, unseen.tolist())))
        return self._table.take(code_points)


_USUAL = ("Latn", "Zyyy", "Zinh", "Cyrl", "Grek", "Hani", "Hira", "Kana", "Hang", "Arab", "Deva", "Thai")
"""These are tried first, since the pattern for all scripts is slow to compile."""


@cache
def _script_pattern(codes: tuple[str, ...]) -> regex.Pattern[str]:
    """Return a pattern that matches one character, in a group named for its script's code."""
    return regex.compile("|".join(rf"(?P<{code}>\p{{Script={code}}})" for code in codes))


@cache
def script_of(character: str) -> str:
    """Return the name of a character's Unicode script. Marks that inherit their script count as `Common`."""
    found = _script_pattern(_USUAL).match(character) or _script_pattern(tuple(SCRIPT_NAMES)).match(character)
    if not found:  # a script from a later version of Unicode than the table of names
        return "Unknown"
    return COMMON if found.lastgroup == "Zinh" else SCRIPT_NAMES[str(found.lastgroup)]


def in_script(text: str, scripts: frozenset[str]) -> bool:
    """Tell whether more than half of the text's letters are in these scripts."""
    found = [script_of(character) in scripts for character in text if character.isalpha()]
    return 2 * sum(found) > len(found)


@cache
def script_code(name: str) -> str | None:
    """Return the ISO 15924 code for a script's name, ignoring case, spaces and hyphens, or None if there is none."""
    wanted = _squeezed(name)
    return next((code for code, known in SCRIPT_NAMES.items() if _squeezed(known) == wanted), None)


def _squeezed(name: str) -> str:
    return name.lower().replace(" ", "").replace("-", "").replace("_", "")


def _class_of(character: str) -> int:
    if character.isspace():
        return SPACE
    kind = LETTER if _LETTER.match(character) else MARK if _MARK.match(character) else OTHER
    return kind | sum(flag for flag, pattern in _FLAGS.items() if pattern.match(character))


def _letter_script(character: str) -> int:
    return SCRIPTS.index(script_of(character) if _ONLY_LETTER.match(character) else COMMON)


CLASSES = CharacterTable(_class_of, np.uint8)
"""Each character's kind and flags."""
LETTER_SCRIPTS = CharacterTable(_letter_script, np.uint8)
"""Each letter's script, as an index into `SCRIPTS`. Any other character is `Common`."""
