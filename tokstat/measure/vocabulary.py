"""What a vocabulary holds: each token's kind or script, and the tokens that no text produces."""

import unicodedata
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, COMMON, SCRIPTS, script_of
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.extend import stages
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.words import Words
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.ranks import RankTokenizer
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

SPECIAL, BYTE, PARTIAL, GAP = "special", "byte", "partial", "gap"
KINDS = (*SCRIPTS, PARTIAL, BYTE, SPECIAL, GAP)
"""A token is of one of these. A gap is an id that no token has."""


def _byte_tokens(tokenizer: Tokenizer) -> NDArray[np.bool_]:
    """The single bytes of a byte-level vocabulary, or the `<0x41>` pieces that another falls back on."""
    if isinstance(tokenizer, SentencePieceTokenizer):
        return np.asarray(tokenizer.piece_types == tokenizer.proto.SentencePiece.BYTE)
    single = np.asarray(tokenizer.vocabulary.lengths == 1)
    if isinstance(tokenizer, JsonTokenizer) and not tokenizer.byte_level:
        for id_ in np.flatnonzero(single).tolist():
            single[id_] = (tokenizer.backend.id_to_token(id_) or "").startswith("<0x")
        return single
    return single if isinstance(tokenizer, JsonTokenizer | RankTokenizer) else np.zeros_like(single)


def token_kinds(tokenizer: Tokenizer) -> NDArray[np.uint8]:
    """For each id, an index into KINDS. A token has the script that it would have as a word, else that of its marks."""
    vocabulary = tokenizer.vocabulary
    texts = [piece.decode(errors="ignore") or " " for piece in vocabulary.pieces]
    batch, lengths = Batch(UNKNOWN_LANGUAGE, texts), np.fromiter(map(len, texts), np.intp)
    after = np.cumsum(lengths + 1) - 1
    kinds = Words(batch, CLASSES[batch.code_points], after - lengths, after).scripts
    # Unlike a word, a token can be a vowel sign alone.
    for id_ in np.flatnonzero(kinds == SCRIPTS.index(COMMON)).tolist():
        marks = (script_of(character) for character in texts[id_] if unicodedata.category(character)[0] == "M")
        kinds[id_] = SCRIPTS.index(next(marks, COMMON))
    kinds[vocabulary.partial] = KINDS.index(PARTIAL)
    kinds[_byte_tokens(tokenizer)] = KINDS.index(BYTE)
    kinds[vocabulary.special] = KINDS.index(SPECIAL)
    kinds[vocabulary.special & (vocabulary.lengths == 0)] = KINDS.index(GAP)
    return kinds


def token_texts(tokenizer: Tokenizer) -> set[bytes]:
    """The distinct texts of the tokens that are not special, spelled alike for every format.

    WordPiece marks the pieces that go on with a word, where the others put a space before those that start one.
    """
    pieces, ids = tokenizer.vocabulary.pieces, np.flatnonzero(~tokenizer.vocabulary.special).tolist()
    if isinstance(tokenizer, JsonTokenizer) and tokenizer.algorithm == "wordpiece":
        prefix, name = tokenizer.backend.model.continuing_subword_prefix, tokenizer.backend.id_to_token
        return {b" " * (not name(id_).startswith(prefix)) + pieces[id_] for id_ in ids}
    return {pieces[id_] for id_ in ids}


class Unbuilt(NamedTuple):
    """The ids of the tokens that the model does not build from their own text."""

    unreachable: list[int]
    """No text gives them."""
    whole_word_only: list[int]
    """No merge builds them, but the tokenizer looks up a whole pre-token before it merges, and finds them so."""


def unbuilt_ids(tokenizer: Tokenizer) -> Unbuilt | None:
    """None where the test does not fit the tokenizer's layout.

    WordPiece finds every piece, so there the test is whether the text reaches it unchanged and in one part.
    """
    try:
        tokenizer = stages.extendable(tokenizer)
    except TokstatError:
        return None
    pieces = stages.plain_pieces(tokenizer)
    if isinstance(tokenizer, JsonTokenizer) and tokenizer.algorithm == "wordpiece":
        return Unbuilt([id_ for id_, piece in pieces.items() if not _arrives_whole(tokenizer, piece.decode())], [])
    spelled = stages.spell(tokenizer, list(pieces.values()))
    unbuilt = [id_ for id_, ids in zip(pieces, spelled, strict=True) if ids != [id_]]
    found = {id_ for id_ in unbuilt if looks_up_words(tokenizer) and _is_looked_up(tokenizer, id_)}
    return Unbuilt([id_ for id_ in unbuilt if id_ not in found], sorted(found))


def _is_looked_up(tokenizer: Tokenizer, id_: int) -> bool:
    """Whether its text is ever a pre-token: alone, or after or before a word, a space or a line."""
    text = tokenizer.vocabulary.pieces[id_].decode(errors="ignore")
    contexts = [before + text + after for before in ("", "a", "a\n") for after in ("", " a", "a")]
    return id_ in tokenizer.ids(contexts).flat


def _arrives_whole(tokenizer: JsonTokenizer, piece: str) -> bool:
    word = "a" + piece[2:] if piece.startswith("##") else piece
    normalized, splitter = stages.normalize(tokenizer, word), tokenizer.backend.pre_tokenizer
    return ([part for part, _ in splitter.pre_tokenize_str(normalized)] if splitter else [normalized]) == [word]


def looks_up_words(tokenizer: Tokenizer) -> bool:
    """Whether a pre-token that is in the vocabulary becomes that token without any merge."""
    if isinstance(tokenizer, JsonTokenizer):
        return bool(tokenizer.document["model"].get("ignore_merges"))
    return isinstance(tokenizer, RankTokenizer)
