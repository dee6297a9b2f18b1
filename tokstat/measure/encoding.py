"""A batch's tokens, each with the bytes of the text that it covers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, SPACE
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.loaders.tokenizer import Ids, Span, Tokenizer
from tokstat.measure.words import Indexes

T = TypeVar("T")


@dataclass(frozen=True)
class Encoding:
    """Token `i` is `ids.flat[i]` and covers `batch.data[starts[i]:ends[i]]`.

    A space that the tokenizer put in covers nothing. Where the library had to be asked for offsets, the tokens that
    share a character each cover all of it.
    """

    tokenizer: Tokenizer
    batch: Batch
    ids: Ids
    starts: Indexes
    ends: Indexes
    lossless: bool
    """Whether the tokens spell every segment, byte for byte."""

    @cached_property
    def lost(self) -> Indexes:
        """The characters, as indexes into `batch.code_points`, that are under an UNK or vanish without one."""
        if self.lossless:
            return np.zeros(0, np.intp)
        code_points, size = self.batch.code_points, len(self.batch.data) + 1
        lost = self.tokenizer.losses[code_points] > 0
        unknown = np.flatnonzero(self.ids.flat == self.tokenizer.vocabulary.unk_id)
        if len(unknown):
            depth = np.bincount(self.starts[unknown], minlength=size) - np.bincount(self.ends[unknown], minlength=size)
            lost |= np.cumsum(depth).take(self.batch.character_starts) > 0
        return np.flatnonzero(lost & (CLASSES[code_points] != SPACE))


def encode(tokenizer: Tokenizer, batch: Batch, ids: Ids | None = None) -> Encoding:
    """Encode the batch, or place the `ids` that a faster encoder gave for it."""
    everything = range(len(batch.texts))
    if not tokenizer.keeps_spaces:
        ids, spans = ask(tokenizer, tokenizer.locate, batch, everything)
        return Encoding(tokenizer, batch, ids, *_byte_spans(tokenizer, batch, np.array(everything), ids, spans), False)
    ids = ids or ask(tokenizer, tokenizer.ids, batch, everything)
    starts, ends, changed = _spans_from_lengths(tokenizer, batch, ids)
    if changed.any():
        located, spans = ask(tokenizer, tokenizer.locate, batch, np.flatnonzero(changed).tolist())
        theirs = np.repeat(changed, ids.counts)
        if not np.array_equal(located.flat, ids.flat[theirs]):
            raise DisagreementError(tokenizer.name)
        starts[theirs], ends[theirs] = _byte_spans(tokenizer, batch, np.flatnonzero(changed), located, spans)
    return Encoding(tokenizer, batch, ids, starts, ends, lossless=not changed.any())


class DisagreementError(Exception):
    """A fast encoder's ids are not the maker's. Its argument is the tokenizer's name."""


def ask(tokenizer: Tokenizer, call: Callable[[Sequence[str]], T], batch: Batch, segments: Sequence[int]) -> T:
    """Call the maker's library on some segments. If it fails, name the segment that makes it fail."""
    try:
        return call([batch.texts[segment] for segment in segments])
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        if len(segments) == 1:
            raise TokstatError(
                f"{batch.place(segments[0])}: {tokenizer.name} cannot encode this segment of "
                f"{len(batch.texts[segments[0]]):,} characters ({str(error)[:200]}). Split or remove it."
            ) from error
        failure = error
    for segment in segments:
        ask(tokenizer, call, batch, [segment])
    raise failure


def _spans_from_lengths(tokenizer: Tokenizer, batch: Batch, ids: Ids) -> tuple[Indexes, Indexes, NDArray[np.bool_]]:
    """Offsets as a running sum of token lengths, and the segments where that fails as the tokens change the text."""
    vocabulary, counts = tokenizer.vocabulary, ids.counts
    lengths = vocabulary.text_lengths.take(ids.flat)
    if tokenizer.adds_space:
        lengths[ids.bounds[:-1][counts > 0]] -= 1
    running = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=running[1:])
    before = running.take(ids.bounds)
    changed = np.diff(before) != np.diff(batch.starts) - 1
    if not tokenizer.verbatim:
        pieces, prefix = vocabulary.piece_array.take(ids.flat).tolist(), b" " * tokenizer.adds_space
        bounds = ids.bounds.tolist()
        for segment in np.flatnonzero(~changed).tolist():
            changed[segment] = (
                b"".join(pieces[bounds[segment] : bounds[segment + 1]]) != prefix + batch.encoded[segment]
            )
    ends = running[1:]
    ends += np.repeat(batch.starts[:-1] - before[:-1], counts)
    return np.subtract(ends, lengths, out=lengths), ends, changed


def _byte_spans(
    tokenizer: Tokenizer, batch: Batch, segments: Indexes, ids: Ids, spans: list[list[Span]]
) -> tuple[Indexes, Indexes]:
    """The library's character spans within `segments`, as byte offsets into the batch."""
    characters = np.fromiter(chain.from_iterable(chain.from_iterable(spans)), np.intp, 2 * len(ids.flat))
    shift = np.repeat(np.searchsorted(batch.character_starts, batch.starts.take(segments)), ids.counts)
    first, after = characters[::2] + shift, characters[1::2] + shift
    # The libraries give a space that they put in the span of the character after it.
    put_in = tokenizer.vocabulary.blank.take(ids.flat) & (CLASSES[batch.code_points.take(first)] != SPACE)
    return batch.character_starts.take(first), batch.character_starts.take(np.where(put_in, first, after))
