"""From the names in a tokenizer.json's vocabulary, such as `Ġthe` or `##ing`, to the text that they stand for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokstat.tokenizer.joined import SEPARATOR, Joined
from tokstat.tokenizer.json_parts import BYTE_LEVEL, BYTE_PIECES

IS_BYTE_LEVEL = re.compile(f"[{re.escape(''.join(BYTE_LEVEL.values()))}]*")
BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_FROM_BYTE_LEVEL = {ord(character): byte for byte, character in BYTE_LEVEL.items()}


@dataclass(frozen=True)
class Spelling:
    """How a vocabulary writes text."""

    byte_level: bool
    byte_fallback: bool
    space: str
    prefix: str
    """Marks a token that continues a word."""
    suffix: str
    """Marks a token that ends a word."""

    def text(self, name: str) -> bytes:
        """Return the text of a name that has no marker."""
        if self.byte_level and IS_BYTE_LEVEL.fullmatch(name):
            return name.translate(_FROM_BYTE_LEVEL).encode("latin-1")
        if self.byte_fallback and (byte := BYTE_PIECE.fullmatch(name)):
            return bytes.fromhex(byte[1])
        return name.replace(self.space, " ").encode()

    def join(self, names: Iterable[str]) -> bytes:
        return b"".join(map(self.text, names))

    def piece(self, name: str) -> bytes:
        """Return the text of a token. One that is only a marker stands for itself."""
        return self.text(name.removeprefix(self.prefix).removesuffix(self.suffix) or name)

    def pieces(self, names: bytes) -> Joined:
        """Return the `piece` of each name in a separated text. Only the exceptions are taken one at a time."""
        bare = names.replace(SEPARATOR + self.prefix.encode(), SEPARATOR) if self.prefix else names
        bare = bare.replace(self.suffix.encode() + SEPARATOR, SEPARATOR) if self.suffix else bare
        if self.byte_level:
            pieces, exceptions = _from_byte_level(bare)
        else:
            pieces = Joined.split(bare.replace(self.space.encode(), b" "))
            exceptions = Joined.split(bare).find({*map(str.encode, BYTE_PIECES)}) if self.byte_fallback else []
        if exceptions := [*exceptions, *np.flatnonzero(pieces.lengths == 0).tolist()]:
            whole = Joined.split(names)
            return pieces.replaced({id: self.piece(whole[id].decode()) for id in exceptions})
        return pieces


def _from_byte_level(names: bytes) -> tuple[Joined, list[int]]:
    """Return the bytes that the names spell, and the indexes of the names that have a character for no byte."""
    data = np.frombuffer(names, np.uint8)
    is_separator = data[(data & 0xC0) != 0x80] == SEPARATOR[0]  # for each character
    code_points = np.frombuffer(names.translate(None, SEPARATOR).decode().encode("utf-32-le"), np.uint32)
    table = np.full(max(_FROM_BYTE_LEVEL) + 2, -1, np.int16)
    table[list(_FROM_BYTE_LEVEL)] = list(_FROM_BYTE_LEVEL.values())
    values: NDArray[np.int16] = table.take(code_points, mode="clip")
    pieces = Joined(values.astype(np.uint8).tobytes(), np.diff(np.flatnonzero(is_separator)) - 1)
    return pieces, list({*(np.searchsorted(pieces.bounds, np.flatnonzero(values < 0), side="right") - 1).tolist()})
