"""Reading all the pieces of a SentencePiece model at once. protobuf hands them to Python only one at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstat.tokenizer.joined import SEPARATOR, separated, separated_spans

# The bytes that open a piece (and the name in it), its score and its type.
_PIECE, _SCORE, _TYPE = 0x0A, 0x15, 0x18
_SETTINGS = (0x12, 0x1A)  # the trainer's and the normalizer's
_NORMAL, _LAST_TYPE = 1, 6


class Pieces(NamedTuple):
    names: bytes
    """As a separated text."""
    types: NDArray[np.int8]
    """Each one's `ModelProto.SentencePiece.Type`."""


def read_pieces(content: bytes, proto: Any) -> Pieces:
    """Return the pieces of the model file `content`, which `proto` was parsed from."""
    if found := _scan(content, len(proto.pieces)):
        return found
    names = [piece.piece for piece in proto.pieces]
    if bytes in map(type, names):
        raise ValueError("one of its pieces is not UTF-8")
    return Pieces(separated(names), np.array([piece.type for piece in proto.pieces], np.int8))


def _first_piece(content: bytes) -> int:
    """Skip any settings before the pieces, as in Gemma 4. Each is a byte, its size as a varint, and a body."""
    at = 0
    while at < len(content) and content[at] in _SETTINGS:
        last = next(index for index in range(at + 1, len(content)) if content[index] < 0x80)
        at = last + 1 + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(content[at + 1 : last + 1]))
    return at


def _scan(content: bytes, count: int) -> Pieces | None:
    """Read a file that has its `count` pieces in a row, as the trainer writes them. Return None for any other.

    Such a piece is under 128 bytes: `_PIECE, size, _PIECE, length, name, _SCORE, four bytes`, and then `_TYPE, type`
    unless it is a normal one. Every place that looks so is found, and each must start where the one before it ends.
    """
    data = np.frombuffer(content[_first_piece(content) :] + bytes(512), np.uint8)
    is_opener = data == _PIECE
    starts = np.flatnonzero(is_opener[:-2] & is_opener[2:])
    sizes, lengths = data.take(starts + 1).astype(np.intp), data.take(starts + 3)
    name_ends = starts + 4 + lengths
    has_type = (sizes - lengths == 9) & (data.take(name_ends + 5) == _TYPE)
    fits = ((sizes - lengths == 7) | has_type) & (sizes < 128) & (data.take(name_ends) == _SCORE)
    starts, sizes, name_ends, has_type = (values[fits][:count] for values in (starts, sizes, name_ends, has_type))
    if not 0 < len(starts) == count or starts[0] or not np.array_equal(starts[1:], (starts + 2 + sizes)[:-1]):
        return None
    names, types = separated_spans(data, starts + 4, name_ends), np.where(has_type, data.take(name_ends + 6), _NORMAL)
    is_text = len(names.decode(errors="ignore").encode()) == len(names) - len(SEPARATOR) * (count + 1)
    are_known = _NORMAL <= types.min() <= types.max() <= _LAST_TYPE
    return Pieces(names, types.astype(np.int8)) if is_text and are_known else None
