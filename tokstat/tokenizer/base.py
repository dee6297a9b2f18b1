"""What every tokenizer format is loaded into, and what it makes of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tokstat.errors import TokstatError

Format = Literal["sentencepiece", "tokenizer.json", "ranks", "tekken", "class"]
Algorithm = Literal["bpe", "unigram", "wordpiece", "other"]
Span = tuple[int, int]

MAX_IDS = 1 << 24
"""A vocabulary is held in arrays indexed by id, so one stray number must not set their size."""


@dataclass(frozen=True)
class Source:
    """Where a tokenizer came from."""

    name: str
    """As the user typed it."""
    sha256: str
    path: Path | None = None
    """The file that was loaded; None for an object that the caller loaded."""
    repository: str | None = None
    """The Hub id or folder that holds the file's companions, such as `tokenizer_config.json`."""
    revision: str | None = None
    next_id: int | None = None
    """The first id after the model's last special id, where the catalog knows one beyond the file."""
    special_tokens: Mapping[str, int] = field(default_factory=dict)
    """The model's special tokens that the file does not hold."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """For an object of transformers: its roles, padding and chat templates, as tokenizer_config.json holds them."""


def check_ids(source: Source, ids: Collection[int]) -> None:
    for id_ in (min(ids, default=0), max(ids, default=0)):
        if not 0 <= id_ < MAX_IDS:
            raise TokstatError(
                f"{source.name} has the token id {id_:,}, and tokstat takes ids from 0 to {MAX_IDS - 1:,}. "
                "Correct the id, or get the file again."
            )


@dataclass(frozen=True)
class Vocabulary:
    """Facts about tokens, indexed by id."""

    pieces: list[bytes]
    """The text that each id stands for: a space is a space, not `▁` or `Ġ`, and `##` is gone. A special token has
    its spelling, and an id that is not in use has no bytes."""
    special: NDArray[np.bool_]
    """Control tokens, UNK and unused ids: they spell no text."""
    unk_id: int | None = None

    @cached_property
    def last_token(self) -> int:
        """The highest id that text is encoded to."""
        return int((~self.special).nonzero()[0][-1])

    @cached_property
    def lengths(self) -> NDArray[np.intp]:
        return np.fromiter(map(len, self.pieces), np.intp, len(self.pieces))

    @cached_property
    def text_lengths(self) -> NDArray[np.intp]:
        """`lengths`, but longer than any text for a special token, so that no sum with one in it can match a text."""
        return np.where(self.special, 1 << 32, self.lengths)

    @cached_property
    def piece_array(self) -> NDArray[np.object_]:
        """`pieces`, for indexing by an array of ids."""
        return np.array(self.pieces, np.object_)

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        """Whether the token is only ASCII white space."""
        return np.fromiter(map(bytes.isspace, self.pieces), np.bool_, len(self.pieces))

    @cached_property
    def partial(self) -> NDArray[np.bool_]:
        """Whether the token begins or ends inside a character."""
        data = np.frombuffer(b"".join([*self.pieces, b"   "]), np.uint8)
        ends = np.cumsum(self.lengths)
        inside = (data[ends - self.lengths] & 0xC0 == 0x80) & (self.lengths > 0)
        # A lead byte among the last three opens a character that the token has no room to finish.
        for back, lead in ((1, 0xC0), (2, 0xE0), (3, 0xF0)):
            inside |= (data[ends - back] >= lead) & (self.lengths >= back)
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


class Located(NamedTuple):
    """The tokens of several segments, and where they are in characters."""

    ids: Ids
    spans: list[list[Span]]
    """For each segment, a span for each token."""
    dropped: Mapping[int, list[Span]] = {}
    """By segment, what a model without UNK does not know, and leaves out."""


class Tokenizer(ABC):
    """A maker's library, set to treat all input as ordinary text: no BOS, EOS, padding, truncation or dropout."""

    format: Format
    algorithm: Algorithm
    verbatim: bool = False
    """Whether tokens spell the text unchanged whenever their lengths add up to it; if not, the bytes are compared."""
    adds_space: bool = False
    """Whether a space is put before every segment."""
    keeps_spaces: bool = True
    """Whether tokens can spell a text at all. WordPiece's cannot."""
    given_pattern: str | None = None
    """The split pattern, where neither the file nor the catalog states it."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def name(self) -> str:
        return self.source.name

    def renamed(self, name: str) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"source": replace(self.source, name=name)}
        return twin

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self._read_vocabulary()

    @abstractmethod
    def _read_vocabulary(self) -> Vocabulary: ...

    @abstractmethod
    def ids(self, texts: Sequence[str]) -> Ids:
        """The ids that the maker's library gives."""

    def locate(self, texts: Sequence[str]) -> Located:
        """The ids with their spans. Asked only where the tokens do not spell the text."""
        raise ValueError("its tokens do not spell the text, and it gives no offsets")

    def __repr__(self) -> str:
        return f"<tokstat tokenizer {self.name!r}: {self.format}, {self.algorithm}>"
