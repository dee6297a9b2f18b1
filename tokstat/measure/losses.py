"""Finds the characters of a text that its tokens do not spell.

Both the text and the tokens' spelling are decomposed into *parts*, so that case, composition, compatibility forms, the
order of marks, white space and invisible characters make no difference. A character is missing if any of its parts is.
"""

import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import regex
import xxhash
from numpy.typing import NDArray

from tokstat.characters import CharacterTable
from tokstat.measure.words import Indexes

_INVISIBLE = regex.compile(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}]")
_CODE_POINT_BITS = 21


def parts(character: str) -> str:
    """Decompose a character: `Ā` gives `a` and a macron, `ﬁ` gives `f` and `i`, and a space gives nothing."""
    # Upper case comes first, since Turkish lowers `I` to `ı`.
    folded = unicodedata.normalize("NFKD", character).upper().casefold()
    return _INVISIBLE.sub("", unicodedata.normalize("NFKD", folded))


@cache
def _fingerprints() -> CharacterTable[np.uint64]:
    """Return a number for each character, such that two texts with the same parts have the same sum."""
    return CharacterTable(lambda c: sum(xxhash.xxh3_64_intdigest(b"%d" % ord(p)) >> 8 for p in parts(c)), np.uint64)


@dataclass(frozen=True)
class Stretches:
    """A text cut into stretches: stretch `i` is `code_points[cuts[i]:cuts[i + 1]]`."""

    code_points: NDArray[np.uint32]
    cuts: Indexes

    @classmethod
    def of_bytes(cls, data: bytes, cuts: Indexes) -> Self:
        """Decode bytes that are cut at byte offsets. A character belongs to the stretch that has its last byte.

        An invalid byte counts as one character.
        """
        text = data.decode(errors="surrogateescape")
        code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        widths = 1 + (code_points >= 0x80).view(np.int8) + (code_points >= 0x800) + (code_points >= 0x10000)
        widths[code_points >> 8 == 0xDC] = 1
        return cls(code_points, np.searchsorted(np.cumsum(widths), cuts, side="right"))

    def fingerprints(self) -> NDArray[np.uint64]:
        running = np.zeros(len(self.code_points) + 1, np.uint64)
        np.cumsum(_fingerprints()[self.code_points], out=running[1:])
        return np.diff(running.take(self.cuts))

    def parts(self, chosen: NDArray[np.bool_]) -> tuple[Indexes, Indexes, Indexes]:
        """Return the code point, the character's index and the stretch of each part in the chosen stretches."""
        sizes = np.diff(self.cuts)
        characters = np.flatnonzero(np.repeat(chosen, sizes))
        stretches = np.repeat(np.flatnonzero(chosen), sizes[chosen])
        alphabet, letters = np.unique(self.code_points.take(characters), return_inverse=True)
        spelled = [parts(chr(code_point)) for code_point in alphabet.tolist()]
        # A row for each character of the alphabet, padded with zeros.
        table = np.array(spelled, np.str_)
        rows = table.view(np.uint32).reshape(len(alphabet), table.itemsize // 4).take(letters, axis=0)
        owners, columns = np.nonzero(rows)
        return rows[owners, columns].astype(np.intp), characters.take(owners), stretches.take(owners)


def missing(text: Stretches, spelling: Stretches, segments: Indexes) -> Indexes:
    """Return the indexes of the characters of `text` that `spelling` lacks. `segments` has each stretch's segment.

    Stretch `i` of the spelling should be the tokens of stretch `i` of the text, but the library's offsets can be off.
    So they are used only to locate a loss: a part that turns up elsewhere in its segment is not missing.
    """
    differs = text.fingerprints() != spelling.fingerprints()
    if not differs.any():
        return np.zeros(0, np.intp)
    wanted, characters, wanted_in = text.parts(differs)
    given, _, given_in = spelling.parts(differs)
    for scope in (np.arange(len(segments)), segments):
        wanted_keys = scope.take(wanted_in) << _CODE_POINT_BITS | wanted
        given_keys = scope.take(given_in) << _CODE_POINT_BITS | given
        lacking, spare = _unmatched(wanted_keys, given_keys), _unmatched(given_keys, wanted_keys)
        wanted, characters, wanted_in = wanted[lacking], characters[lacking], wanted_in[lacking]
        given, given_in = given[spare], given_in[spare]
    return np.unique(characters)


def _unmatched(keys: Indexes, others: Indexes) -> NDArray[np.bool_]:
    """Return which of `keys` remain after each of `others` has removed the first key that equals it."""
    order = np.argsort(keys, kind="stable")
    keys, others = keys.take(order), np.sort(others)
    earlier = np.arange(len(keys)) - np.searchsorted(keys, keys)
    left = np.empty(len(keys), np.bool_)
    left[order] = earlier >= np.searchsorted(others, keys, side="right") - np.searchsorted(others, keys)
    return left
