"""Reads a tokenizer's regular expression, to find out what it can do at a cut.

An *atom* is a part of a pattern that matches one character: a literal, an escape or a class.
"""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import product, takewhile
from typing import NamedTuple

import regex

_PART = regex.compile(
    r"""
      (?P<open>     \( (?: \? (?: i?: | > | <?[=!] ) | (?!\?) ) )
    | (?P<close>    \) )
    | (?P<bar>      \| )
    | (?P<repeat>   [*+?] [+?]? | \{ \d* ,? \d* \} [+?]? )
    | (?P<start>    \^ | \\A )
    | (?P<end>      \$ | \\[zZ] )
    | (?P<atom>     (?P<class> \[ \^? (?: \\[^hH] | [^\\\[\]] | (?&class) )++ \] )
                  | \\ (?: [pPxuU]\{[^}]+\} | x[0-9A-Fa-f]{2} | u[0-9A-Fa-f]{4} | [sSdDwWrntfv] | \W )
                  | [^\\(\[] )
    | (?P<unknown>  . )
    """,
    regex.VERBOSE | regex.DOTALL,
)
_LOOKS_AHEAD = ""
"""Stands for a lookahead or `$`, which can tell a space from the end of the text."""


class NoCutsError(Exception):
    """It cannot be proved that a tokenizer's text may be cut at spaces. The argument says why."""


def _unknown(part: str) -> NoCutsError:
    return NoCutsError(f"its pattern has {part}, which is not read here")


def in_python(pattern: str) -> str:
    """Write a pattern so that `regex` reads it as tiktoken and tokenizers do.

    That takes set operations such as `&&`, simple case folding, and `\\x{…}` for a code point.
    """

    def escape(found: re.Match[str]) -> str:
        return f"\\U{int(found[1], 16):08x}" if found[1] else found[0]

    return "(?V1-f)" + re.sub(r"\\(?:[xuU]\{([0-9A-Fa-f]+)\}|.)", escape, pattern)


@cache
def _compiled(atom: str) -> list["regex.Pattern[str]"]:
    try:
        return [regex.compile(in_python(atom), regex.DOTALL | case) for case in (0, regex.IGNORECASE)]
    except regex.error as error:
        raise _unknown(atom) from error


def can_match(atom: str, character: str) -> bool:
    """Whether the atom matches the character, with or without `(?i)`."""
    if len(atom) == 1 and atom != ".":  # most atoms, and much quicker than compiling them
        return atom.casefold() == character.casefold()
    return any(compiled.match(character) for compiled in _compiled(atom))


class _Ends(NamedTuple):
    """The atoms that can match the first and the last character of a part of a pattern."""

    first: frozenset[str] = frozenset()
    last: frozenset[str] = frozenset()
    can_be_empty: bool = True


@dataclass
class Pattern:
    """What `read_pattern` finds."""

    atoms: set[str] = field(default_factory=set)
    pairs: set[tuple[str, str]] = field(default_factory=set)
    """Each two atoms that can match neighbouring characters."""
    plain: list[list[tuple[str, str]]] = field(default_factory=list)
    """The pattern's alternatives that have no brackets or anchors, each as atoms with their repeats."""
    looks_back: bool = False
    can_be_empty: bool = False

    def before(self, edge: str) -> set[str]:
        """Return the atoms after which a match can take in the character `edge`, or can depend on it."""
        seeing = {atom for atom in {right for _, right in self.pairs} if atom == _LOOKS_AHEAD or can_match(atom, edge)}
        return {left for left, right in self.pairs if right in seeing}

    def always_matches(self, edge: str) -> bool:
        """Whether a match starts at the character `edge`, whatever follows it.

        It does if an alternative has one atom that matches it, and otherwise only optional atoms that do not.
        """
        for items in self.plain:
            needed = [(atom, repeat) for atom, repeat in items if repeat[:1] not in ("?", "*")]
            matching = [(atom, repeat) for atom, repeat in items if can_match(atom, edge)]
            if len(needed) == 1 and matching == needed and needed[0][1] in ("", "+", "++"):
                return True
        return False

    def _alternatives(self, parts: list[tuple[str, str]], is_whole: bool = False) -> _Ends:
        """Take parts off the end of the list, up to a closing bracket."""
        found = []
        while True:
            if is_whole and (items := _plain_items(parts)):
                self.plain.append(items)
            found.append(self._sequence(parts))
            if not parts or parts[-1][0] == "close":
                firsts, lasts, empties = zip(*found, strict=True)
                return _Ends(frozenset().union(*firsts), frozenset().union(*lasts), any(empties))
            parts.pop()

    def _sequence(self, parts: list[tuple[str, str]]) -> _Ends:
        so_far = _Ends()
        while parts and parts[-1][0] not in ("bar", "close"):
            item = self._item(parts)
            while parts and parts[-1][0] == "repeat":
                item = self._repeated(item, parts.pop()[1])
            self.pairs.update(product(so_far.last, item.first))
            so_far = _Ends(
                so_far.first | item.first if so_far.can_be_empty else so_far.first,
                so_far.last | item.last if item.can_be_empty else item.last,
                so_far.can_be_empty and item.can_be_empty,
            )
        return so_far

    def _item(self, parts: list[tuple[str, str]]) -> _Ends:
        kind, text = parts.pop()
        if kind == "atom":
            self.atoms.add(text)
            return _Ends(frozenset([text]), frozenset([text]), can_be_empty=False)
        if kind == "open":
            inside = self._alternatives(parts)
            if not parts:
                raise _unknown(text)
            parts.pop()
            if text[-1] not in "=!":
                return inside
        elif kind not in ("start", "end"):
            raise _unknown(text)
        self.looks_back |= kind == "start" or "<" in text
        return _Ends(first=frozenset([_LOOKS_AHEAD]))

    def _repeated(self, item: _Ends, repeat: str) -> _Ends:
        if repeat[0] != "?":
            self.pairs.update(product(item.last, item.first))
        is_needed = re.fullmatch(r"\+.?|\{[1-9].*\}\+?", repeat)
        return item._replace(can_be_empty=item.can_be_empty or not is_needed)


def _plain_items(parts: list[tuple[str, str]]) -> list[tuple[str, str]] | None:
    """Return the next alternative's atoms with their repeats, or None if it holds anything else."""
    items: list[tuple[str, str]] = []
    for kind, text in takewhile(lambda part: part[0] != "bar", reversed(parts)):
        if kind == "atom":
            items.append((text, ""))
        elif kind == "repeat" and items and not items[-1][1]:
            items[-1] = items[-1][0], text
        else:
            return None
    return items


@cache
def read_pattern(text: str) -> Pattern:
    """Read a regular expression. The result may allow more than the pattern can do, but never less."""
    parts = [(str(found.lastgroup), found[0]) for found in _PART.finditer(text)][::-1]
    pattern = Pattern()
    pattern.can_be_empty = pattern._alternatives(parts, is_whole=True).can_be_empty
    if parts:
        raise _unknown(parts[-1][1])
    return pattern
