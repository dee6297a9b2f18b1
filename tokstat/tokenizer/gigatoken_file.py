"""A BPE tokenizer as the tokenizer.json that gigatoken reads, kept in the cache."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

import xxhash

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.files import write_file
from tokstat.progress import progress
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.ranks import RankTokenizer
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer
from tokstat.tokenizer.tokenizer_json import BYTE_LEVEL, JsonTokenizer, steps

SEPARATOR = "\U0010ffff"
"""A batch goes to gigatoken as one text, which is quicker than many, with this added token after each segment."""
_VERSION = 2
Document = dict[str, Any]


def is_convertible(tokenizer: Tokenizer) -> bool:
    """BPE that can spell any text, and changes it by no more than NFC."""
    if isinstance(tokenizer, JsonTokenizer):
        document = tokenizer.document
        pipeline = [*steps(document.get("normalizer")), *steps(document.get("pre_tokenizer"))]
        spells_all = tokenizer.byte_level or document["model"].get("byte_fallback")
        return tokenizer.algorithm == "bpe" and bool(spells_all) and all(_is_followed(tokenizer, s) for s in pipeline)
    if isinstance(tokenizer, SentencePieceTokenizer):
        return tokenizer.algorithm == "bpe" and tokenizer.verbatim and tokenizer.proto.trainer_spec.byte_fallback
    return isinstance(tokenizer, RankTokenizer)


def _is_followed(tokenizer: JsonTokenizer, step: Document) -> bool:
    """Whether gigatoken does this step of the pipeline or else refuses it.

    Of a byte-level pre-tokenizer it reads only the regular expressions, and passes over all else in silence.
    """
    if not tokenizer.byte_level:
        return step["type"] in ("NFC", "Prepend", "Replace", "Metaspace", "Split")
    if step["type"] == "Split":
        keeps_matches = step["behavior"] == "Isolated" or (step["behavior"] == "Removed" and step.get("invert"))
        return "Regex" in step["pattern"] and bool(keeps_matches)
    if step["type"] == "ByteLevel":
        is_alone = step == tokenizer.document.get("pre_tokenizer")
        return bool(step.get("use_regex", True)) == is_alone
    return bool(step["type"] == "NFC")


def converted(tokenizer: Tokenizer) -> tuple[bytes, list[int]]:
    """The file, and the ids whose presence means that the maker's library must encode the segment."""
    beyond_the_file = (tokenizer.pattern, tokenizer.special_tokens) if isinstance(tokenizer, RankTokenizer) else None
    key = repr((_VERSION, tokenizer.source.sha256, beyond_the_file))
    path = store.home() / "converted" / hashlib.sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError, ValueError):
        checksum, doubtful, content = path.read_bytes().split(b"\n", 2)
        if checksum == _checksum(doubtful, content):
            return content, json.loads(doubtful)
    document, doubtful_ids = _convert(tokenizer)
    doubtful, content = json.dumps(doubtful_ids).encode(), json.dumps(document, ensure_ascii=False).encode()
    with suppress(TokstatError):  # a cache that cannot be written only costs time
        write_file(path, b"\n".join([_checksum(doubtful, content), doubtful, content]))
    return content, doubtful_ids


def _checksum(doubtful: bytes, content: bytes) -> bytes:
    return xxhash.xxh3_128_hexdigest(content, xxhash.xxh3_64_intdigest(doubtful)).encode()


def _convert(tokenizer: Tokenizer) -> tuple[Document, list[int]]:
    tied: list[int] = []
    if isinstance(tokenizer, SentencePieceTokenizer):
        document, tied = _from_sentencepiece(tokenizer)
    elif isinstance(tokenizer, RankTokenizer):
        document = _from_ranks(tokenizer)
    else:
        assert isinstance(tokenizer, JsonTokenizer)
        document = tokenizer.document | {"padding": None, "truncation": None, "post_processor": None}
        document["model"] = document["model"] | {"dropout": None}
        document["pre_tokenizer"] = deepcopy(document.get("pre_tokenizer"))
        for step in steps(document["pre_tokenizer"]):
            if step.get("prepend_scheme") == "first":  # every segment is a first
                step["prepend_scheme"] = "always"
    # Gemma's runs of line feeds and spaces are added tokens too, and far too common to send back. Every library
    # matches them alike, unless a space is put in before each stretch of text.
    added = [
        token["id"]
        for token in document.get("added_tokens") or ()
        if token.get("special") or tokenizer.adds_space or not token["content"].replace("▁", " ").isspace()
    ]
    separator = _added({SEPARATOR: len(tokenizer.vocabulary.pieces)}, True)
    return document | {"added_tokens": [*(document.get("added_tokens") or ()), *separator]}, added + tied


def last_merge(piece: str, ranks: Mapping[str, float]) -> list[str] | None:
    """The two parts that BPE joins last in making `piece`; None if it never makes it.

    Wherever BPE makes a piece it does so by the same steps as when the piece stands alone, so one merge for each piece
    gives exactly the maker's ids, from half the table that every possible split would take.
    """
    parts, never = list(piece), float("inf")
    pairs = [ranks.get(piece[at : at + 2], never) for at in range(len(piece) - 1)]
    while len(parts) > 2 and (best := min(pairs)) < never:
        at = pairs.index(best)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
        del pairs[at]
        if at:
            pairs[at - 1] = ranks.get(parts[at - 1] + parts[at], never)
        if at < len(pairs):
            pairs[at] = ranks.get(parts[at] + parts[at + 1], never)
    return parts if len(parts) == 2 else None


def _merges(name: str, ranks: Mapping[str, float]) -> list[list[str]]:
    merges = []
    with progress(f"preparing {name} for the fast encoder, once", len(ranks), "token") as advance:
        for piece in sorted(ranks, key=ranks.__getitem__):
            if merge := last_merge(piece, ranks):
                merges.append(merge)
            advance(1)
    return merges


def _added(tokens: Mapping[str, int], special: bool) -> list[Document]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return [{"id": id_, "content": content, "special": special, **flags} for content, id_ in tokens.items()]


def _from_sentencepiece(tokenizer: SentencePieceTokenizer) -> tuple[Document, list[int]]:
    pieces, kind = list(tokenizer.proto.pieces), tokenizer.proto.SentencePiece
    vocab = {piece.piece: id_ for id_, piece in enumerate(pieces)}
    ranks = {piece.piece: -piece.score for piece in pieces if piece.type in (kind.NORMAL, kind.UNUSED)}
    merges = _merges(tokenizer.name, ranks)
    made = ["".join(merge) for merge in merges]
    if any(pieces[vocab["".join(merge)]].type == kind.UNUSED or not {*merge} <= vocab.keys() for merge in merges):
        raise ValueError("SentencePiece merges through pieces that it then takes apart")
    # Of merges with one score SentencePiece takes the leftmost, which a list of merges cannot say.
    shared = Counter(map(ranks.__getitem__, made))
    tied = {piece for piece in made if shared[ranks[piece]] > 1}
    for left, right in sorted(merges, key=lambda merge: len("".join(merge))):
        if left in tied or right in tied:
            tied.add(left + right)

    def of_type(wanted: int) -> dict[str, int]:
        return {piece.piece.replace("▁", " "): vocab[piece.piece] for piece in pieces if piece.type == wanted}

    normalizers: list[Document] = [{"type": "Prepend", "prepend": "▁"}] if tokenizer.adds_space else []
    normalizers.append({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})
    document = {
        "added_tokens": _added(of_type(kind.CONTROL), True) + _added(of_type(kind.USER_DEFINED), False),
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "model": {"type": "BPE", "byte_fallback": True, "vocab": vocab, "merges": merges},
    }
    return document, sorted(map(vocab.__getitem__, tied))


def _from_ranks(tokenizer: RankTokenizer) -> Document:
    vocab = {piece.decode("latin-1").translate(BYTE_LEVEL): id_ for piece, id_ in tokenizer.ranks.items()}
    split = {"type": "Split", "pattern": {"Regex": tokenizer.pattern}, "behavior": "Isolated", "invert": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    return {
        "added_tokens": _added(tokenizer.special_tokens, True),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, byte_level]},
        # tiktoken takes a whole split that is in the vocabulary, whether or not merges lead to it.
        "model": {"type": "BPE", "ignore_merges": True, "vocab": vocab, "merges": _merges(tokenizer.name, vocab)},
    }
