"""Where a text may be cut so that its parts get the same tokens as the whole.

Text is cut before a space that follows a *solid* character: one that is not white space, that the normalizer neither
deletes nor turns into white space, and that no token or pattern can join to a space. Some tokenizers also allow a cut
between a solid letter and a comma or full stop that ends a word. The character after a cut is its *edge*.

Each format proves from its own pipeline that this is enough, and has no `CutRule` if it cannot.
"""

import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

from tokstat.tokenizer.patterns import NoCutsError, can_match, read_pattern

# A Prepend character forms one grapheme with the space after it. SentencePiece reads a literal ▁ as a space.
_NEVER_SOLID = regex.compile(r"[\s\x1c-\x1f▁\p{Grapheme_Cluster_Break=Prepend}]")
SIGNS = ",."
STRIP_SPACES = r"\A +| +\z"
"""The one pattern that may delete a space, since it matches only at the ends of a text."""
_FEW_LETTERS = 8
# The libraries have different versions of Unicode. They agree on the general category of the oldest letters.
_PROPERTY = regex.compile(r"\\[pPwWdD]|\[:")
_FINER_THAN_CATEGORY = regex.compile(r"\\[pP](?!\{[LMNPS]\})|\[:")


@dataclass(frozen=True)
class CutRule:
    letters_only: bool = False
    """Whether only letters are solid, as before one of SIGNS."""
    normalizers: Sequence[Callable[[str], str]] = ()
    """The normalizer's steps. A character must be solid before and after each."""
    atoms: frozenset[str] = frozenset()
    """A character that matches one of these parts of a pattern is not solid."""
    endings: frozenset[bytes] = frozenset()
    """Nor is one whose UTF-8 ends with one of these."""

    @cached_property
    def _known(self) -> dict[str, bool]:
        return {}

    def _is_solid(self, character: str) -> bool:
        if character not in self._known:
            self._known[character] = not (
                _NEVER_SOLID.match(character)
                or (self.letters_only and not _is_old_letter(character))
                or any(character.encode()[start:] in self.endings for start in range(4))
                or any(can_match(atom, character) for atom in self.atoms)
            )
        return self._known[character]

    def ends_solid(self, text: str) -> bool:
        """Whether there may be a cut after this text."""
        for normalize in self.normalizers:
            if not (text and self._is_solid(text[-1])):
                return False
            text = normalize(text)
        return bool(text) and self._is_solid(text[-1])

    @property
    def spans_words(self) -> bool:
        """Whether tokens join many different letters to a space, as phrases do. Then there are few cuts."""
        return sum(ending.decode(errors="ignore").isalpha() for ending in self.endings) > _FEW_LETTERS

    def with_normalizer(self, normalize: Callable[[str], str]) -> Self:
        return replace(self, normalizers=[*self.normalizers, normalize])

    def with_those_of(self, other: "CutRule") -> Self:
        return replace(self, atoms=self.atoms | other.atoms, endings=self.endings | other.endings)

    def with_added_tokens(self, tokens: Collection[str]) -> Self:
        """Allow for tokens that are cut out of the text first. What follows one is encoded as a text of its own."""
        last = {token[at - 1].encode() for token in tokens for at in _stops(token)}
        return replace(self, endings=self.endings | last)

    def with_pattern(self, pattern: str, edge: str) -> tuple[Self, bool]:
        """Allow for a split pattern, and say whether a match of it then starts at every cut."""
        found = read_pattern(pattern)
        if found.looks_back or found.can_be_empty:
            raise NoCutsError("its pattern looks back, or matches empty text")
        return self.with_atoms(found.before(edge)), found.always_matches(edge)

    def with_atoms(self, atoms: set[str]) -> Self:
        if any(map((_FINER_THAN_CATEGORY if self.letters_only else _PROPERTY).search, atoms)):
            raise NoCutsError("the libraries differ on which characters its pattern can join to a cut")
        return replace(self, atoms=self.atoms | atoms)

    def with_merges(self, pieces: bytes, bounds: NDArray[np.intp], edge: str) -> Self:
        """Allow for BPE that sees both sides of a cut. A merge across it would make a token with the edge inside it."""
        is_inner = np.frombuffer(pieces + b"x", np.uint8) == ord(edge)
        is_inner[bounds] = False
        inner = np.flatnonzero(is_inner)
        starts = np.maximum(bounds.take(np.searchsorted(bounds, inner) - 1), inner - 4)
        before = {pieces[start:end] for start, end in zip(starts.tolist(), inner.tolist(), strict=True)}
        return replace(self, endings=self.endings | set(map(_last_character, before)))


def _is_old_letter(character: str) -> bool:
    return character.isalpha() and unicodedata.ucd_3_2_0.category(character)[0] == "L"


def _stops(token: str) -> list[int]:
    """Return the offsets in a token at which a cut could fall: before a space, and at its end."""
    return [at for at in range(1, len(token) + 1) if token[at : at + 1] in ("", " ", "▁")]


def _last_character(data: bytes) -> bytes:
    """Return the bytes of the last character, or as many of them as there are."""
    return data[max((at for at, byte in enumerate(data) if byte & 0xC0 != 0x80), default=0) :]


@lru_cache(maxsize=4)
def bytes_in_rules(charsmap: bytes) -> bytes:
    """Return the bytes that occur in the texts that the rules of a SentencePiece normalizer replace.

    The rules are a darts-clone double array: a node's children are at `base ^ label`, and hold that label.
    """
    if not charsmap:
        return b""
    units = np.frombuffer(charsmap, "<u4", int.from_bytes(charsmap[:4], "little") // 4, offset=4).astype(np.intp)
    places, labels = np.arange(len(units)), units & 0x800000FF
    bases = places ^ (units >> 10 << ((units & 0x200) >> 6))
    parents = np.where((labels > 0) & (labels < 0x100), places ^ labels, -1)
    reached, new = np.zeros(len(units), np.bool_), places == 0
    while new.any():
        reached |= new
        new = np.isin(parents, bases[new]) & ~reached
    return bytes(np.unique(labels[reached & (parents >= 0)]).tolist())
