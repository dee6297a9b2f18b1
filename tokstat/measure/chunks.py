"""Cuts a batch into chunks. A chunk is usually a word with the space before it, or a comma or full stop."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CharacterTable
from tokstat.corpus.batch import Batch
from tokstat.measure.words import Indexes
from tokstat.tokenizer.cuts import SIGNS
from tokstat.tokenizer.joined import SEPARATOR, ranges

_OPENS = b"\xfe"
"""No UTF-8 holds this byte."""
_FILLER = np.uint32(0)
_LONG_BYTES = 96
SOLID, SOLID_LETTER = 1, 2
"""What may follow a cut after a character: a space, or also one of SIGNS. With 0 there is no cut after it."""


@dataclass(frozen=True)
class ChunkTexts:
    """Some chunks, each as a segment of a batch."""

    batch: Batch
    is_first: NDArray[np.bool_]
    """Whether a chunk starts its segment. Any other starts with a space, or is one of SIGNS."""
    solidity: NDArray[np.uint8]
    """That of each chunk's last character. A chunk with 0 ends its segment."""

    @cached_property
    def _is_joinable(self) -> NDArray[np.bool_]:
        """Whether a chunk can stand between any two others, and is too short to be worth a call of its own."""
        has_space = self.batch.code_points.take(self.batch.character_bounds[:-1]) == ord(" ")
        return np.asarray(
            has_space & ~self.is_first & (self.solidity > 0) & (np.diff(self.batch.starts) <= _LONG_BYTES)
        )

    @cached_property
    def _inside(self) -> NDArray[np.uint32]:
        """The batch's code points, with a filler for all but those that follow a joinable chunk's space."""
        bounds = self.batch.character_bounds
        inside = np.where(np.repeat(self._is_joinable, np.diff(bounds)), self.batch.code_points, _FILLER)
        inside[bounds[:-1]] = inside[bounds[1:] - 1] = _FILLER
        return inside

    @cached_property
    def alphabet(self) -> Indexes:
        """The distinct characters of the joinable chunks."""
        return np.flatnonzero(np.bincount(self._inside)[1:]) + 1

    def joinable_without(self, characters: Indexes) -> Indexes:
        """Return the joinable chunks that hold none of these characters."""
        is_chosen = self._is_joinable.copy()
        if len(characters):
            places = np.flatnonzero(np.isin(self._inside, characters, kind="table"))
            is_chosen[np.searchsorted(self.batch.character_bounds, places, side="right") - 1] = False
        return np.flatnonzero(is_chosen)


@dataclass(frozen=True)
class Chunks:
    """A batch's chunks. Chunk `i` is `data[edges[i]:edges[i + 1]]`, and segment `j` has those from `bounds[j]`.

    `data` is the batch's, moved up by one byte. It has _OPENS before each segment, in place of the line feeds, since a
    tokenizer may treat the start of a text differently.
    """

    batch: Batch
    solidity: CharacterTable[np.uint8]
    data: NDArray[np.uint8]
    edges: Indexes
    bounds: Indexes

    @classmethod
    def of(cls, batch: Batch, solidity: CharacterTable[np.uint8]) -> Self:
        """Cut before each space that follows a solid character, and before a sign between SOLID_LETTER and a space."""
        data = np.frombuffer(bytearray(_OPENS) + batch.data, np.uint8)
        data[batch.starts] = ord(_OPENS)
        is_edge, code_points = data == ord(" "), batch.code_points
        in_bytes, spaces = np.flatnonzero(is_edge), np.flatnonzero(code_points == ord(" "))
        before = code_points.take(spaces - 1)
        is_edge[in_bytes[solidity[before] == 0]] = False
        signs = np.flatnonzero(np.logical_or.reduce([before == ord(sign) for sign in SIGNS]))
        signs = signs[solidity[code_points.take(spaces.take(signs) - 2)] == SOLID_LETTER]
        is_edge[in_bytes.take(signs) - 1] = is_edge[batch.starts] = True
        edges = np.flatnonzero(is_edge)
        return cls(batch, solidity, data, edges, np.searchsorted(edges, batch.starts))

    @cached_property
    def starts(self) -> Indexes:
        """The offset of each chunk in the batch's `data`."""
        starts = self.edges[:-1] - 1
        starts[self.bounds[:-1]] += 1
        return starts

    def texts(self, chosen: Indexes) -> ChunkTexts:
        starts, ends = self.edges.take(chosen), self.edges.take(chosen + 1)
        is_first = self.data.take(starts) == ord(_OPENS)
        starts += is_first
        data = self.data.take(ranges(starts, ends - starts + 1))
        data[np.cumsum(ends - starts + 1) - 1] = ord(SEPARATOR)
        batch = Batch(self.batch.language, list(map(bytes.decode, data[:-1].tobytes().split(SEPARATOR))))
        last = batch.code_points.take(batch.character_bounds[1:] - 2)
        return ChunkTexts(batch, is_first, self.solidity[last])
