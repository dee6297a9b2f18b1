"""A text as a reader should see its tokens: in pieces that never break a character."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tokstat.corpus.batch import Batch
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.encoding import Encoding, encode
from tokstat.measure.metrics import Row
from tokstat.measure.words import Indexes
from tokstat.tokenizer.base import Tokenizer


@dataclass(frozen=True)
class Piece:
    """The shortest run of whole characters that whole tokens spell.

    `tokens` is above 1 where a character is split, and 0 for text that no token covers, such as WordPiece's spaces.
    `text` is empty for a space that the tokenizer put in. `lost` indexes the characters of `text` that are lost.
    """

    text: str
    tokens: int
    lost: tuple[int, ...] = ()


def character_spans(encoding: Encoding) -> tuple[Indexes, Indexes]:
    """The characters that each token touches, as spans of `batch.code_points`."""
    at = encoding.batch.character_starts
    return np.searchsorted(at, encoding.starts, side="right") - 1, np.searchsorted(at, encoding.ends)


def opens_piece(encoding: Encoding) -> NDArray[np.bool_]:
    """For each token, whether it shares no character with the token before it."""
    opens = np.frombuffer(encoding.batch.data, np.uint8).take(encoding.starts) & 0xC0 != 0x80
    opens[1:] &= encoding.starts[1:] >= encoding.ends[:-1]
    return np.asarray(opens)


def cut_segments(encoding: Encoding) -> list[list[Piece]]:
    """Each segment's pieces, whose texts join to the segment. For sentences to show, not for a corpus."""
    batch, lost = encoding.batch, set(encoding.lost.tolist())
    first, after = (offsets.tolist() for offsets in character_spans(encoding))
    opens, text = opens_piece(encoding).tolist(), "\n".join(batch.texts)

    def piece(start: int, end: int, tokens: int) -> Piece:
        return Piece(text[start:end], tokens, tuple(at - start for at in range(start, end) if at in lost))

    segments = []
    segment_starts = np.searchsorted(batch.character_starts, batch.starts).tolist()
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
    """The pieces of each of a few texts."""
    return cut_segments(encode(tokenizer, Batch(UNKNOWN_LANGUAGE, list(texts))))


def piece_rows(pieces: Sequence[Piece]) -> list[Row]:
    """Pieces as a result's row holds them."""
    return [asdict(piece) | {"lost": list(piece.lost)} for piece in pieces]
