"""Encodes a batch, and finds the text that each token covers: as offsets for counting, and as pieces for showing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, SPACE
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.losses import Stretches, missing
from tokstat.measure.words import Indexes
from tokstat.tokenizer.base import Located, Tokenizer
from tokstat.tokenizer.vocabulary import Ids

T = TypeVar("T")
_NO_SPANS = np.zeros((0, 2), np.intp)
_NO_UNK = "It lacks a character and has no UNK token for it: train it with one, or leave it out of --tokenizers"


class DisagreementError(Exception):
    """The same text got different tokens, whole and in chunks, or twice. The argument is the tokenizer's name."""


@dataclass(frozen=True)
class Encoding:
    """A batch's tokens. Token `i` is `ids.flat[i]` and covers `batch.data[starts[i]:ends[i]]`.

    A space that the tokenizer added covers nothing. Where the offsets come from the tokenizer's library, tokens that
    share a character each cover all of it.
    """

    tokenizer: Tokenizer
    batch: Batch
    ids: Ids
    starts: Indexes
    ends: Indexes
    lost: Indexes
    """The lost characters, as indexes into `batch.code_points`. A character is lost if the model does not know it, or
    if it is visible and the tokens do not spell it. White space is never lost."""
    lossless: bool
    """True only if the tokens are known to spell the text."""


def _with_losses(encoding: Encoding, changed: NDArray[np.bool_], dropped: Indexes) -> Encoding:
    """Find the lost characters.

    Args:
        changed: For each segment, whether the bytes of its tokens differ from its own.
        dropped: The text that a model without UNK left out, as (start, end) rows that index `batch.code_points`.
    """
    code_points, at = encoding.batch.code_points, encoding.batch.character_starts
    is_unk = encoding.ids.flat == encoding.tokenizer.vocabulary.unk_id
    unknown = np.searchsorted(at, np.column_stack([encoding.starts[is_unk], encoding.ends[is_unk]]))
    lost = _covered(np.concatenate([unknown, dropped]), len(code_points))
    characters = np.flatnonzero(np.repeat(changed, np.diff(encoding.batch.character_bounds)) & ~lost)
    lost[_unspelled(encoding, characters, np.flatnonzero(np.repeat(changed, encoding.ids.counts) & ~is_unk))] = True
    return replace(encoding, lost=np.flatnonzero(lost & (CLASSES[code_points] != SPACE)), lossless=False)


def _unspelled(encoding: Encoding, characters: Indexes, tokens: Indexes) -> Indexes:
    """Compare these characters with the text of these tokens, and return the characters that are missing.

    Both sides are split wherever a token or a segment starts.
    """
    batch, vocabulary = encoding.batch, encoding.tokenizer.vocabulary
    ids, starts = encoding.ids.flat.take(tokens), np.maximum.accumulate(encoding.starts.take(tokens))
    offsets = np.concatenate([[0], np.cumsum(vocabulary.lengths.take(ids))])
    first_tokens = np.searchsorted(starts, batch.starts)
    text_cuts = np.insert(starts, first_tokens, batch.starts)
    spelling_cuts = np.insert(offsets[:-1], first_tokens, offsets.take(first_tokens))
    text = Stretches(
        batch.code_points.take(characters), np.searchsorted(batch.character_starts.take(characters), text_cuts)
    )
    spelling = Stretches.of_bytes(vocabulary.spell(ids), spelling_cuts)
    segments = np.repeat(np.arange(len(batch.texts)), np.diff(first_tokens) + 1)
    return characters.take(missing(text, spelling, segments))


def _covered(spans: Indexes, size: int) -> NDArray[np.bool_]:
    """Return, for each of `size` positions, whether it is inside one of the spans."""
    if not len(spans):
        return np.zeros(size, np.bool_)
    depth = np.bincount(spans[:, 0], minlength=size + 1) - np.bincount(spans[:, 1], minlength=size + 1)
    return np.asarray(np.cumsum(depth[:size]) > 0)


def encode(tokenizer: Tokenizer, batch: Batch) -> Encoding:
    """Encode each segment of a batch whole, and find the tokens' offsets."""
    everything, nothing = range(len(batch.texts)), np.zeros(0, np.intp)
    if not tokenizer.keeps_spaces:
        located = ask(tokenizer, tokenizer.locate, batch, everything)
        ids, changed = located.ids, np.ones(len(everything), np.bool_)
        starts, ends, dropped = _place(tokenizer, batch, np.array(everything), located)
    else:
        ids = ask(tokenizer, tokenizer.ids, batch, everything)
        starts, ends, changed = _spans_from_lengths(tokenizer, batch, ids)
        if not changed.any():
            return Encoding(tokenizer, batch, ids, starts, ends, nothing, lossless=True)
        located = ask(tokenizer, tokenizer.locate, batch, np.flatnonzero(changed).tolist())
        theirs = np.repeat(changed, ids.counts)
        if not np.array_equal(located.ids.flat, ids.flat[theirs]):
            raise DisagreementError(tokenizer.name)
        starts[theirs], ends[theirs], dropped = _place(tokenizer, batch, np.flatnonzero(changed), located)
    return _with_losses(Encoding(tokenizer, batch, ids, starts, ends, nothing, lossless=False), changed, dropped)


def ask(tokenizer: Tokenizer, call: Callable[[Sequence[str]], T], batch: Batch, segments: Sequence[int]) -> T:
    """Call the tokenizer's own library on some segments. If it fails, raise an error that names the segment."""
    try:
        return call([batch.texts[segment] for segment in segments])
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        if len(segments) == 1:
            fix = _NO_UNK if "unk" in str(error).lower() else "Split or remove it"
            raise TokstatError(
                f"{batch.place(segments[0])}: {tokenizer.name} cannot encode this segment of "
                f"{len(batch.texts[segments[0]]):,} characters ({str(error)[:200]}). {fix}."
            ) from error
        failure = error
    for segment in segments:
        ask(tokenizer, call, batch, [segment])
    raise failure


def _spans_from_lengths(tokenizer: Tokenizer, batch: Batch, ids: Ids) -> tuple[Indexes, Indexes, NDArray[np.bool_]]:
    """Return the starts and ends that a running sum of token lengths gives, and the `changed` segments.

    In those the tokens differ from the text, so the sum is wrong and the library must be asked.
    """
    vocabulary, counts = tokenizer.vocabulary, ids.counts
    lengths = vocabulary.text_lengths.take(ids.flat)
    if tokenizer.adds_space:
        lengths[ids.bounds[:-1][counts > 0]] -= 1
    running = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=running[1:])
    before = running.take(ids.bounds)
    changed = np.diff(before) != np.diff(batch.starts) - 1
    if not tokenizer.verbatim:
        prefix, pairs = b" " * tokenizer.adds_space, zip(vocabulary.spell_each(ids), batch.encoded, strict=True)
        changed |= np.array([spelled != prefix + text for spelled, text in pairs], np.bool_)
    ends = running[1:]
    ends += np.repeat(batch.starts[:-1] - before[:-1], counts)
    return np.subtract(ends, lengths, out=lengths), ends, changed


def _place(tokenizer: Tokenizer, batch: Batch, segments: Indexes, located: Located) -> tuple[Indexes, Indexes, Indexes]:
    """Convert the library's offsets within `segments` to the `starts`, `ends` and `dropped` of an `Encoding`."""
    ids, at = located.ids, batch.character_starts
    characters = np.fromiter(chain.from_iterable(chain.from_iterable(located.spans)), np.intp, 2 * len(ids.flat))
    segment_starts = batch.character_bounds.take(segments)
    shift = np.repeat(segment_starts, ids.counts)
    first, after = characters[::2] + shift, characters[1::2] + shift
    # The libraries give an added space the span of the next character. Here its span is empty.
    is_added = CLASSES[batch.code_points.take(first)] != SPACE
    is_added[:-1] |= (first[1:] == first[:-1]) & (after[:-1] == first[:-1] + 1)
    after = np.where(is_added & tokenizer.vocabulary.blank.take(ids.flat), first, after)
    # A pre-tokenizer may drop a space and then mark the next word with one. That token covers the space.
    is_free = batch.code_points.take(first - 1) == ord(" ")
    is_free[1:] &= after[:-1] < first[1:]
    first -= is_free & tokenizer.vocabulary.opens_with_space.take(ids.flat)
    dropped = [np.array(spans, np.intp) + segment_starts[index] for index, spans in located.dropped.items()]
    return at.take(first), at.take(after), np.concatenate([_NO_SPANS, *dropped])


class Piece(TypedDict):
    """The shortest run of whole characters that whole tokens spell, so that showing it never breaks a character.

    `tokens` is above 1 where a character is split, and 0 for text that no token covers, such as WordPiece's spaces.
    `text` is empty for a space that the tokenizer added. `lost` indexes the characters of `text` that are lost.
    """

    text: str
    tokens: int
    lost: list[int]


def character_spans(encoding: Encoding) -> tuple[Indexes, Indexes]:
    """Return the start and end of the characters that each token touches, as indexes into `batch.code_points`."""
    at = encoding.batch.character_starts
    return np.searchsorted(at, encoding.starts, side="right") - 1, np.searchsorted(at, encoding.ends)


def opens_piece(encoding: Encoding) -> NDArray[np.bool_]:
    """Return, for each token, whether it starts a piece: it shares no character with the token before it."""
    opens = np.frombuffer(encoding.batch.data, np.uint8).take(encoding.starts) & 0xC0 != 0x80
    opens[1:] &= encoding.starts[1:] >= encoding.ends[:-1]
    return np.asarray(opens)


def cut_segments(encoding: Encoding) -> list[list[Piece]]:
    """Split each segment into pieces whose texts join to the segment. Too slow for a whole corpus."""
    batch, lost = encoding.batch, set(encoding.lost.tolist())
    first, after = (offsets.tolist() for offsets in character_spans(encoding))
    opens, text = opens_piece(encoding).tolist(), "\n".join(batch.texts)

    def piece(start: int, end: int, tokens: int) -> Piece:
        return Piece(text=text[start:end], tokens=tokens, lost=[at - start for at in range(start, end) if at in lost])

    segments = []
    segment_starts = batch.character_bounds.tolist()
    for (low, high), (done, following) in zip(pairwise(encoding.ids.bounds), pairwise(segment_starts), strict=True):
        pieces = []
        for token, next_opener in pairwise([*(token for token in range(low, high) if opens[token]), int(high)]):
            if first[token] > done:
                pieces.append(piece(done, first[token], 0))
            start, done = max(done, first[token]), max(done, *after[token:next_opener])
            pieces.append(piece(start, done, next_opener - token))
        if following - 1 > done:
            pieces.append(piece(done, following - 1, 0))
        segments.append(pieces)
    return segments


def tokenized(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[Piece]]:
    """Split each of a few texts into pieces."""
    return cut_segments(encode(tokenizer, Batch(UNKNOWN_LANGUAGE, list(texts))))
