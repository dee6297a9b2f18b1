"""SentencePiece models."""

import base64
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from tokstat.errors import TokstatError
from tokstat.tokenizer.base import Algorithm, Document, Located, NewToken, Source, Tokenizer
from tokstat.tokenizer.cuts import STRIP_SPACES, CutRule, bytes_in_rules
from tokstat.tokenizer.joined import Joined
from tokstat.tokenizer.json_parts import Framing, added_token, last_merge, list_merges, new_document
from tokstat.tokenizer.patterns import NoCutsError
from tokstat.tokenizer.sentencepiece_pieces import read_pieces
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

_ALGORITHMS: dict[int, Algorithm] = {1: "unigram", 2: "bpe"}


def model_proto() -> Any:
    """Import the class of a parsed model. It needs a recent protobuf, which sentencepiece does not install."""
    try:
        from sentencepiece.sentencepiece_model_pb2 import ModelProto
    except MemoryError:
        raise
    except Exception as error:  # ImportError, TypeError or VersionError, depending on protobuf's version
        reason = str(error).strip().partition(". ")[0].rstrip(".")
        raise TokstatError(
            f"sentencepiece cannot use the installed protobuf ({reason}). Run: pip install --upgrade protobuf"
        ) from error
    return ModelProto


class SentencePieceTokenizer(Tokenizer):
    """`content` is the model file, `processor` the library's object, and `proto` the parsed file.

    `piece_types` has each id's `ModelProto.SentencePiece.Type`.
    """

    format = "sentencepiece"
    filename = "tokenizer.model"

    def __init__(self, source: Source, content: bytes) -> None:
        super().__init__(source)
        self.content = content
        with ThreadPoolExecutor(1) as pool:  # the library loads without the interpreter lock
            loading = pool.submit(SentencePieceProcessor, model_proto=content)
            try:
                self.proto = model_proto().FromString(content)
                self._names, self.piece_types = read_pieces(content, self.proto)
            finally:  # if both fail, the library's error is the one to report
                self.processor = loading.result()
        self.algorithm = _ALGORITHMS.get(self.proto.trainer_spec.model_type, "other")
        self.merges_any_parts = self.algorithm == "bpe"
        normalizer = self.proto.normalizer_spec
        self.verbatim = not (
            normalizer.precompiled_charsmap
            or normalizer.remove_extra_whitespaces
            or self.proto.trainer_spec.treat_whitespace_as_suffix
        )
        self.adds_space = normalizer.add_dummy_prefix
        self.marks_word_edges = self.proto.trainer_spec.treat_whitespace_as_suffix

    def _read_vocabulary(self) -> Vocabulary:
        kind, types = self.proto.SentencePiece, self.piece_types
        pieces = Joined.split(self._names.replace("▁".encode(), b" "))
        fallback = {id: bytes.fromhex(pieces[id][3:5].decode()) for id in np.flatnonzero(types == kind.BYTE).tolist()}
        special = (types == kind.CONTROL) | (types == kind.UNKNOWN) | (types == kind.UNUSED)
        return Vocabulary(pieces.replaced(fallback), special, self.processor.unk_id())

    def ids(self, texts: Sequence[str]) -> Ids:
        return Ids.of(self.processor.encode(list(texts), return_type="numpy", num_threads=1))

    def locate(self, texts: Sequence[str]) -> Located:
        found = self.processor.encode(list(texts), return_type="offset_mapping", num_threads=1)
        spans = [list(segment["offsets"]) for segment in found]
        for segment, offsets in zip(found, spans, strict=True):
            # When a character falls back to bytes, the library gives a span only to the last byte.
            for index in range(len(offsets) - 2, -1, -1):
                if offsets[index][0] == offsets[index][1] and segment["pieces"][index] != "▁":
                    offsets[index] = offsets[index + 1]
        return Located(Ids.of([segment["ids"] for segment in found]), spans)

    def _prove_cuts(self, rule: CutRule, edge: str) -> CutRule:
        spec = self.proto.normalizer_spec
        if not spec.escape_whitespaces or edge.encode() in bytes_in_rules(spec.precompiled_charsmap):
            raise NoCutsError("its normalizer has its own rules for the edge")
        return self._with_merges(rule if self.verbatim else rule.with_normalizer(self.normalize), edge)

    def byte_tokens(self) -> NDArray[np.bool_]:
        return np.asarray(self.piece_types == self.proto.SentencePiece.BYTE)

    def normalize(self, text: str) -> str:
        return str(self.processor.normalize(text))

    def word_ids(self, words: Sequence[str]) -> Ids:
        return Ids.of(self.processor.encode(list(words)))

    def encode_pieces(self, pieces: Sequence[bytes]) -> list[list[int]]:
        proto = type(self.proto).FromString(self.content)
        proto.normalizer_spec.Clear()
        proto.normalizer_spec.add_dummy_prefix = proto.normalizer_spec.remove_extra_whitespaces = False
        bare = SentencePieceProcessor(model_proto=proto.SerializeToString())
        return list(bare.encode([piece.decode() for piece in pieces]))

    def last_merges(self, pieces: Sequence[bytes]) -> list[list[bytes] | None]:
        scores = self.scores()
        ranks = {piece.decode(): -scores[id] for id, piece in self.plain_pieces().items()}
        merges = (last_merge(piece.decode(), ranks) for piece in pieces)
        return [list(map(str.encode, merge)) if merge else None for merge in merges]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [self.processor.decode(row) for row in rows]

    def token_id(self, name: str) -> int | None:
        id: int = self.processor.piece_to_id(name)
        return id if self.processor.id_to_piece(id) == name else None

    def roles(self) -> dict[str, str]:
        library = self.processor
        ids = {"bos": library.bos_id(), "eos": library.eos_id(), "unk": library.unk_id(), "pad": library.pad_id()}
        return {f"{role}_token": library.id_to_piece(id) for role, id in ids.items() if id >= 0}

    def scores(self) -> list[float]:
        return [piece.score for piece in self.proto.pieces]

    def pipeline(self) -> object:
        proto = type(self.proto).FromString(self.content)
        proto.ClearField("pieces")
        proto.trainer_spec.ClearField("vocab_size")
        _clear_paths(proto)
        return proto

    def _can_merge(self) -> NDArray[np.bool_]:
        return np.asarray(self.piece_types == self.proto.SentencePiece.NORMAL)

    def with_tokens(self, tokens: Sequence[NewToken], size: int, names: Mapping[int, str]) -> Self:
        proto, fillers, lowest = deepcopy(self.proto), self._fillers(tokens, size, names), min(self.scores())
        _clear_paths(proto)
        pieces = proto.pieces
        for token, priority in zip(tokens, _falling_scores(lowest, len(tokens)), strict=True):
            name, score = token.text.replace(" ", "▁"), priority if token.score is None else token.score
            while len(pieces) < token.id:
                pieces.add(piece=fillers.get(len(pieces), ""), type=proto.SentencePiece.UNUSED, score=lowest)
            if token.id == len(pieces):
                pieces.add(piece=name, score=score)
            else:
                pieces[token.id].piece, pieces[token.id].score = name, score
                pieces[token.id].ClearField("type")
        for id in range(len(pieces), size):
            pieces.add(piece=fillers.get(id, ""), type=proto.SentencePiece.UNUSED, score=lowest)
        proto.trainer_spec.vocab_size = len(proto.pieces)
        return type(self)(self.source, proto.SerializeToString())

    def save(self, path: Path) -> None:
        path.write_bytes(self.content)

    def to_json(self, added: Mapping[int, Document] | None = None) -> Document:
        pieces, kind, bos = self.proto.pieces, self.proto.SentencePiece, self.processor.bos_id()
        model, normalizers = self._json_model(), _normalizers(self.proto.normalizer_spec)
        control = np.flatnonzero(np.isin(self.piece_types, [kind.CONTROL, kind.UNKNOWN])).tolist()
        user_defined = {id: pieces[id].piece for id in np.flatnonzero(self.piece_types == kind.USER_DEFINED).tolist()}
        tokens = {id: added_token(id, pieces[id].piece) for id in control}
        in_raw_text = _exempt_from_prefix(list(user_defined.values()), normalizers) if self.adds_space else set()
        tokens |= {
            id: added_token(id, name, special=False, normalized=name not in in_raw_text)
            for id, name in user_defined.items()
        }
        tokens |= {id: added_token(id, name) for name, id in self.source.special_tokens.items()}
        for id, token in sorted((added or {}).items()):
            is_reserved = id in tokens or id >= len(pieces)
            if is_reserved or self.vocabulary.special[id]:
                self._rename(model["vocab"], id, token["content"])
            if is_reserved or self.token_id(token["content"]) == id:
                # The library would give a normalized token the dummy prefix, and so match it only after a space.
                tokens[id] = token | {"normalized": token["normalized"] and not self.adds_space}
        decoders = [_replace({"String": "▁"}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
        if self.adds_space:
            decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
        return new_document(
            model,
            added_tokens=[tokens[id] for id in sorted(tokens)],
            normalizer={"type": "Sequence", "normalizers": normalizers},
            post_processor=Framing.between(pieces[bos].piece, None).post_processor(self.token_id) if bos >= 0 else None,
            decoder={"type": "Sequence", "decoders": decoders},
        )

    def _json_model(self) -> Document:
        pieces, kind, unk_id = self.proto.pieces, self.proto.SentencePiece, self.processor.unk_id()
        byte_fallback = self.proto.trainer_spec.byte_fallback
        if self.algorithm == "unigram":
            scored = [[piece.piece, piece.score] for piece in pieces]
            return {"type": "Unigram", "unk_id": unk_id, "byte_fallback": byte_fallback, "vocab": scored}
        ranks = {piece.piece: -piece.score for piece in pieces if piece.type == kind.NORMAL}
        return {
            "type": "BPE",
            "unk_token": pieces[unk_id].piece,
            "fuse_unk": True,
            "byte_fallback": byte_fallback,
            "vocab": {piece.piece: id for id, piece in enumerate(pieces)},
            "merges": list_merges(ranks),
        }

    def _rename(self, vocab: Any, id: int, name: str) -> None:
        """Give a reserved piece, or an id past the end of the file, the name that the model's config has for it."""
        if isinstance(vocab, dict):
            if id < len(self.proto.pieces) and vocab.get(old := self.proto.pieces[id].piece) == id:
                del vocab[old]
            vocab[name] = id
            return
        if id >= len(vocab):
            lowest = min(score for _, score in vocab)
            vocab += [[f"<|unused_{gap}|>", lowest] for gap in range(len(vocab), id + 1)]
        vocab[id][0] = name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.content)


def _falling_scores(below: float, count: int) -> list[float]:
    """Count down in float32 steps. Subtracting 1 is not enough: at Mistral's lowest score, -1e9, a step is 64."""
    bits = np.float32(min(below, -1.0)).view(np.uint32) + np.arange(1, count + 1, dtype=np.uint32)
    scores: list[float] = bits.view(np.float32).tolist()
    return scores


def _clear_paths(proto: Any) -> None:
    """Remove the file paths that the trainer recorded. Encoding does not need them, and the model may be published."""
    for name in ("input", "model_prefix", "seed_sentencepieces_file"):
        proto.trainer_spec.ClearField(name)
    for name in ("normalizer_spec", "denormalizer_spec"):
        if proto.HasField(name):
            getattr(proto, name).ClearField("normalization_rule_tsv")


def _replace(pattern: Document, content: str) -> Document:
    return {"type": "Replace", "pattern": pattern, "content": content}


def _normalizers(spec: Any) -> list[Document]:
    found = []
    if table := base64.b64encode(spec.precompiled_charsmap).decode():
        found.append({"type": "Precompiled", "precompiled_charsmap": table})
    if spec.remove_extra_whitespaces:
        found += [_replace({"Regex": STRIP_SPACES}, ""), _replace({"Regex": " {2,}"}, " ")]
    if spec.add_dummy_prefix:
        found.append({"type": "Prepend", "prepend": "▁"})
    return [*found, _replace({"String": " "}, "▁")]


def _exempt_from_prefix(names: list[str], normalizers: list[Document]) -> set[str]:
    """Add a step to `normalizers` that keeps the dummy prefix off user-defined pieces.

    SentencePiece matches these pieces in normalized text. tokenizers also normalizes the piece itself, which must not
    gain the prefix. Returns the names that the normalizers change in other ways: those are matched in the raw text.
    """
    import tokenizers

    document = new_document({"type": "BPE", "vocab": {}, "merges": []})
    document["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    normalize = tokenizers.Tokenizer.from_str(json.dumps(document)).normalizer.normalize_str
    unchanged = [name for name in names if normalize(name) == f"▁{name}"]
    if unchanged:
        escaped = ("".join(f"\\x{{{ord(character):x}}}" for character in name) for name in unchanged)
        normalizers.append(_replace({"Regex": rf"\A▁(?=(?:{'|'.join(escaped)})\z)"}, ""))
    return set(names) - set(unchanged)
