"""A tokenizer's tokens as arrays: the text of each id, and the ids of some segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tokstat.tokenizer.joined import Joined, ranges


@dataclass(frozen=True)
class Vocabulary:
    """Facts about tokens, indexed by id."""

    texts: list[bytes] | Joined
    """The text that each id stands for: a space is a space, not `▁` or `Ġ`, and `##` is gone. A special token has
    its spelling, and an id that is not in use has no bytes. Read it as `pieces`, or as `data` and `lengths`."""
    special: NDArray[np.bool_]
    """Control tokens, UNK and unused ids: they spell no text."""
    unk_id: int | None = None

    @cached_property
    def _joined(self) -> Joined:
        return self.texts if isinstance(self.texts, Joined) else Joined.of(self.texts)

    @cached_property
    def pieces(self) -> list[bytes]:
        return self.texts.tolist() if isinstance(self.texts, Joined) else self.texts

    @property
    def data(self) -> bytes:
        """All the pieces, joined in the order of their ids."""
        return self._joined.data

    @property
    def bounds(self) -> NDArray[np.intp]:
        """Piece `i` is `data[bounds[i]:bounds[i + 1]]`."""
        return self._joined.bounds

    @cached_property
    def last_token(self) -> int:
        """The highest id that text is encoded to."""
        return int((~self.special).nonzero()[0][-1])

    @property
    def lengths(self) -> NDArray[np.intp]:
        return self._joined.lengths

    @cached_property
    def text_lengths(self) -> NDArray[np.intp]:
        """Like `lengths`, but huge for special tokens, so that a sum that includes one never equals a text's length."""
        return np.where(self.special, 1 << 32, self.lengths)

    def spell(self, ids: NDArray[np.intp]) -> bytes:
        """Join the pieces of these tokens."""
        return np.frombuffer(self.data, np.uint8).take(ranges(self.bounds.take(ids), self.lengths.take(ids))).tobytes()

    def spell_each(self, ids: "Ids") -> list[bytes]:
        """Join the pieces of each segment's tokens."""
        spelled, ends = self.spell(ids.flat), np.concatenate([[0], np.cumsum(self.lengths.take(ids.flat))])
        return [spelled[start:end] for start, end in pairwise(ends.take(ids.bounds).tolist())]

    @cached_property
    def opens_with_space(self) -> NDArray[np.bool_]:
        return np.asarray(self._joined.first_bytes() == ord(" "))

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        """Whether the token is only ASCII white space."""
        data = np.frombuffer(self.data + b"x", np.uint8)  # with a byte for the last bound to point at
        is_space = (data == ord(" ")) | ((data >= ord("\t")) & (data <= ord("\r")))
        return np.asarray(np.logical_and.reduceat(is_space, self.bounds)[:-1] & (self.lengths > 0))

    @cached_property
    def partial(self) -> NDArray[np.bool_]:
        """Whether the token begins or ends inside a character."""
        data, ends = np.frombuffer(self.data + b"   ", np.uint8), self.bounds[1:]
        inside = (data.take(self.bounds[:-1]) & 0xC0 == 0x80) & (self.lengths > 0)
        # A lead byte among the last three opens a character that the token has no room to finish.
        for back, lead in ((1, 0xC0), (2, 0xE0), (3, 0xF0)):
            inside |= (data.take(ends - back) >= lead) & (self.lengths >= back)
        return np.asarray(inside)


@dataclass(frozen=True)
class Ids:
    """The tokens of several segments: segment `i` has `flat[bounds[i]:bounds[i + 1]]`."""

    flat: NDArray[np.intp]
    bounds: NDArray[np.intp]

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]] | Sequence[NDArray[np.integer]]) -> Self:
        bounds = np.cumsum([0, *map(len, rows)], dtype=np.intp)
        if rows and isinstance(rows[0], np.ndarray):
            return cls(np.concatenate(rows, dtype=np.intp), bounds)
        return cls(np.fromiter(chain.from_iterable(rows), np.intp, bounds[-1]), bounds)

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.diff(self.bounds)

    def __getitem__(self, segment: int) -> NDArray[np.intp]:
        return self.flat[self.bounds[segment] : self.bounds[segment + 1]]

    def tolist(self) -> list[list[int]]:
        return [self[segment].tolist() for segment in range(len(self.bounds) - 1)]
