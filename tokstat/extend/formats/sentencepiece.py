"""A plan applied to a SentencePiece model, and that model as a tokenizer.json."""

import base64
import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tokstat.extend.formats.tokenizer_json import Document, added_token, new_document, prefix_with, splits
from tokstat.extend.plan import Plan
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer


def falling_scores(below: float, count: int) -> list[float]:
    """The next float32 values down. Subtracting 1 would not do: Mistral's lowest score is -1e9, where steps are 64."""
    bits = np.float32(min(below, -1.0)).view(np.uint32) + np.arange(1, count + 1, dtype=np.uint32)
    scores: list[float] = bits.view(np.float32).tolist()
    return scores


def clear_paths(proto: Any) -> None:
    """The trainer notes the paths of its files. Encoding needs none of them, and the model gets published."""
    for name in ("input", "model_prefix", "seed_sentencepieces_file"):
        proto.trainer_spec.ClearField(name)
    for name in ("normalizer_spec", "denormalizer_spec"):
        if proto.HasField(name):
            getattr(proto, name).ClearField("normalization_rule_tsv")


def extend(plan: Plan, base: SentencePieceTokenizer, reserved: Mapping[int, str]) -> SentencePieceTokenizer:
    proto = deepcopy(base.proto)
    clear_paths(proto)
    kind = proto.SentencePiece
    lowest = min(piece.score for piece in proto.pieces)
    for id in range(len(proto.pieces), plan.size):
        proto.pieces.add(piece=reserved.get(id, ""), type=kind.UNUSED, score=lowest)
    for token, priority in zip(plan.tokens, falling_scores(lowest, len(plan.tokens)), strict=True):
        piece = proto.pieces[token.id]
        piece.piece, piece.score = token.text.replace(" ", "▁"), priority if token.score is None else token.score
        piece.ClearField("type")
    proto.trainer_spec.vocab_size = len(proto.pieces)
    return SentencePieceTokenizer(base.source, proto.SerializeToString())


def as_document(base: SentencePieceTokenizer) -> Document:
    """The same ids and the same treatment of text, for the tokenizers library."""
    pieces, kind, bos = base.proto.pieces, base.proto.SentencePiece, base.processor.bos_id()
    normalizers = _normalizers(base.proto.normalizer_spec)
    # SentencePiece matches user-defined pieces in normalized text. The library normalizes the piece too, so a text
    # that is nothing but such a piece must not get the dummy prefix.
    own = [piece.piece for piece in pieces if piece.type == kind.USER_DEFINED] if base.adds_space else []
    if unchanged := own and _only_prefixed(own, normalizers):
        spelled = ("".join(f"\\x{{{ord(character):x}}}" for character in name) for name in unchanged)
        normalizers.append(_replace({"Regex": rf"\A▁(?=(?:{'|'.join(spelled)})\z)"}, ""))
    in_raw_text = set(own) - set(unchanged)
    added = [
        added_token(id, pieces[id].piece, special=False, normalized=pieces[id].piece not in in_raw_text)
        if pieces[id].type == kind.USER_DEFINED
        else added_token(id, pieces[id].piece)
        for id in np.flatnonzero(np.isin(base.piece_types, [kind.CONTROL, kind.UNKNOWN, kind.USER_DEFINED])).tolist()
    ]
    added += [added_token(id, name) for name, id in base.source.special_tokens.items()]
    decoders = [_replace({"String": "▁"}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if base.adds_space:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return new_document(
        _model(base),
        added_tokens=added,
        normalizer={"type": "Sequence", "normalizers": normalizers},
        post_processor=prefix_with(pieces[bos].piece, bos) if bos >= 0 else None,
        decoder={"type": "Sequence", "decoders": decoders},
    )


def _only_prefixed(texts: list[str], normalizers: list[Document]) -> list[str]:
    """The texts to which these steps do nothing but add the dummy prefix."""
    document = new_document({"type": "BPE", "vocab": {}, "merges": []})
    document["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    normalize = Tokenizer.from_str(json.dumps(document)).normalizer.normalize_str
    return [text for text in texts if normalize(text) == f"▁{text}"]


def _replace(pattern: Document, content: str) -> Document:
    return {"type": "Replace", "pattern": pattern, "content": content}


def _normalizers(spec: Any) -> list[Document]:
    found = []
    if table := base64.b64encode(spec.precompiled_charsmap).decode():
        found.append({"type": "Precompiled", "precompiled_charsmap": table})
    if spec.remove_extra_whitespaces:
        found += [_replace({"Regex": r"\A +| +\z"}, ""), _replace({"Regex": " {2,}"}, " ")]
    if spec.add_dummy_prefix:
        found.append({"type": "Prepend", "prepend": "▁"})
    return [*found, _replace({"String": " "}, "▁")]


def _model(base: SentencePieceTokenizer) -> Document:
    pieces, unk_id = base.proto.pieces, base.processor.unk_id()
    byte_fallback = base.proto.trainer_spec.byte_fallback
    if base.algorithm == "unigram":
        vocab = [[piece.piece, piece.score] for piece in pieces]
        return {"type": "Unigram", "unk_id": unk_id, "byte_fallback": byte_fallback, "vocab": vocab}
    scores = {piece.piece: piece.score for piece in pieces if piece.type == piece.NORMAL}
    return {
        "type": "BPE",
        "unk_token": pieces[unk_id].piece,
        "fuse_unk": True,
        "byte_fallback": byte_fallback,
        "vocab": {piece.piece: id for id, piece in enumerate(pieces)},
        "merges": list(splits(sorted(scores, key=scores.__getitem__, reverse=True), scores)),
    }
