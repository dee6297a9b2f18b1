"""A tokenizer's stages, run one at a time by the maker's library: normalizer, pre-tokenizer, model and decoder."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from tokstat.errors import TokstatError
from tokstat.extend.formats import tokenizer_json
from tokstat.tokenizer.base import Ids, Tokenizer
from tokstat.tokenizer.ranks import RankTokenizer
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

Extendable = SentencePieceTokenizer | JsonTokenizer | RankTokenizer
_IN_NO_VOCABULARY = "\U000103a0 \U00012000\U00013000"  # Old Persian, cuneiform and a hieroglyph


def extendable(tokenizer: Tokenizer) -> Extendable:
    if not isinstance(tokenizer, Extendable) or tokenizer.algorithm == "other":
        raise TokstatError(f"{tokenizer.name} is not a BPE, Unigram or WordPiece tokenizer, so it cannot be extended.")
    if isinstance(tokenizer, JsonTokenizer) and tokenizer.algorithm == "bpe":
        marked = any(map(tokenizer.document["model"].get, ["continuing_subword_prefix", "end_of_word_suffix"]))
    else:
        marked = (
            isinstance(tokenizer, SentencePieceTokenizer) and tokenizer.proto.trainer_spec.treat_whitespace_as_suffix
        )
    if marked:
        raise TokstatError(f"{tokenizer.name} marks where words end or go on, a layout that tokstat cannot extend.")
    if isinstance(tokenizer, JsonTokenizer):
        _check_unk(tokenizer)
    return tokenizer


def _check_unk(tokenizer: JsonTokenizer) -> None:
    try:
        tokenizer.ids([_IN_NO_VOCABULARY])
    except Exception as error:  # tokenizers raises plain Exception
        raise TokstatError(
            f"{tokenizer.name} fails on characters that it lacks ({error}). Give its trainer an unk_token that is also "
            "one of its special_tokens, and train it again."
        ) from error


def is_byte_level(tokenizer: Extendable) -> bool:
    """Whether merges can join the bytes of a character. SentencePiece's byte pieces never merge."""
    return isinstance(tokenizer, RankTokenizer) or (isinstance(tokenizer, JsonTokenizer) and tokenizer.byte_level)


def plain_pieces(tokenizer: Extendable) -> dict[int, bytes]:
    """The tokens that can merge, spelled as in a plan: no special or user-defined token, and no fallback byte."""
    pieces, plain = tokenizer.vocabulary.pieces, ~tokenizer.vocabulary.special
    if isinstance(tokenizer, SentencePieceTokenizer):
        plain &= tokenizer.piece_types == tokenizer.proto.SentencePiece.NORMAL
    elif isinstance(tokenizer, JsonTokenizer):
        plain[list(tokenizer.backend.get_added_tokens_decoder())] = False
        fallback = (tokenizer.backend.token_to_id(f"<0x{byte:02X}>") for byte in range(256))
        plain[[id for id in fallback if id is not None]] = False
        if tokenizer.algorithm == "wordpiece":
            prefix, name = tokenizer.backend.model.continuing_subword_prefix, tokenizer.backend.id_to_token
            return {id: b"##" * name(id).startswith(prefix) + pieces[id] for id in np.flatnonzero(plain).tolist()}
    return {id: pieces[id] for id in np.flatnonzero(plain).tolist()}


def scores(tokenizer: Extendable) -> list[float]:
    """A Unigram model's log probabilities, by id."""
    if isinstance(tokenizer, JsonTokenizer):
        return [score for _, score in tokenizer.document["model"]["vocab"]]
    return [piece.score for piece in tokenizer.proto.pieces] if isinstance(tokenizer, SentencePieceTokenizer) else []


def normalize(tokenizer: Extendable, text: str) -> str:
    if isinstance(tokenizer, SentencePieceTokenizer):
        return str(tokenizer.processor.normalize(text))
    normalizer = tokenizer.backend.normalizer if isinstance(tokenizer, JsonTokenizer) else None
    return str(normalizer.normalize_str(text)) if normalizer else text


def encode_short(tokenizer: Extendable, texts: Sequence[str]) -> Ids:
    """The same as `tokenizer.ids`, by the calls that are faster for single words: those that give lists."""
    if isinstance(tokenizer, SentencePieceTokenizer):
        return Ids.of(tokenizer.processor.encode(list(texts)))
    if isinstance(tokenizer, RankTokenizer):
        return Ids.of(list(map(tokenizer.encoding.encode_ordinary, texts)))
    return tokenizer.ids(texts)


def pretokenize(tokenizer: Extendable, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
    """The ids, and whether each opens a pre-token: a stretch of text that no token can reach beyond."""
    if isinstance(tokenizer, JsonTokenizer):
        found = tokenizer.backend.encode_batch(list(texts), add_special_tokens=False)
        ids = Ids.of([segment.ids for segment in found])
        opens = (
            np.diff(np.fromiter(chain.from_iterable(segment.word_ids for segment in found), np.intp), prepend=-1) != 0
        )
    elif isinstance(tokenizer, RankTokenizer):
        ids, find = encode_short(tokenizer, texts), tokenizer.splitter.finditer
        sizes = np.array([len(pretoken[0].encode()) for text in texts for pretoken in find(text)], np.intp)
        lengths = tokenizer.vocabulary.lengths[ids.flat]
        opens = np.isin(np.cumsum(lengths) - lengths, np.cumsum(sizes))
    else:
        ids = encode_short(tokenizer, texts)
        opens = np.zeros(len(ids.flat), np.bool_)
    opens[ids.bounds[:-1][ids.counts > 0]] = True
    return ids, opens


def splits_at_spaces(tokenizer: Extendable) -> bool:
    return bool(pretokenize(tokenizer, ["two words"])[1].sum() > 1)


def spell(tokenizer: Extendable, pieces: Sequence[bytes]) -> list[list[int]]:
    """What the model alone makes of each piece, by its merges and with no lookup of whole words."""
    if isinstance(tokenizer, RankTokenizer):
        # No token holds 0xFF with anything else, so that byte defeats the lookup and takes no part in the merges.
        return [tokenizer.encoding._encode_single_piece(piece + b"\xff")[:-1] for piece in pieces]
    if isinstance(tokenizer, SentencePieceTokenizer):
        proto = type(tokenizer.proto).FromString(tokenizer.content)
        proto.normalizer_spec.Clear()
        proto.normalizer_spec.add_dummy_prefix = proto.normalizer_spec.remove_extra_whitespaces = False
        bare = SentencePieceProcessor(model_proto=proto.SerializeToString())
        return list(bare.encode([piece.decode() for piece in pieces]))
    names = [tokenizer_json.name_of(piece, tokenizer) for piece in pieces]
    # WordPiece looks a word's first piece up as it stands, so `##x` finds itself.
    return tokenizer_json.spell(tokenizer, names)


def decode(tokenizer: Extendable, rows: list[list[int]]) -> list[str]:
    if isinstance(tokenizer, RankTokenizer):
        return [tokenizer.encoding.decode(row) for row in rows]
    if isinstance(tokenizer, SentencePieceTokenizer):
        return [tokenizer.processor.decode(row) for row in rows]
    if tokenizer.backend.decoder is None:  # the library would put a space between any two tokens
        return [b"".join(tokenizer.vocabulary.piece_array[row]).decode(errors="replace") for row in rows]
    return list(tokenizer.backend.decode_batch(rows, skip_special_tokens=False))
