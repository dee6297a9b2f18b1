"""SentencePiece models."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from tokstat.errors import TokstatError
from tokstat.tokenizer.base import Algorithm, Ids, Located, Source, Tokenizer, Vocabulary

_ALGORITHMS: dict[int, Algorithm] = {1: "unigram", 2: "bpe"}


def recognises(content: bytes) -> bool:
    """A model is a protobuf message that opens with a piece, the trainer's settings or the normaliser's."""
    return content[:1] in (b"\n", b"\x12", b"\x1a") and not content[:64].lstrip().startswith(b"{")


def _model_proto() -> Any:
    """sentencepiece's class for a parsed model. It needs a recent protobuf, which sentencepiece does not install."""
    try:
        from sentencepiece.sentencepiece_model_pb2 import ModelProto
    except MemoryError:
        raise
    except Exception as error:  # by protobuf's version an ImportError, a TypeError or its own VersionError
        reason = str(error).strip().partition(". ")[0].rstrip(".")
        raise TokstatError(
            f"sentencepiece cannot use the installed protobuf ({reason}). Run: pip install --upgrade protobuf"
        ) from error
    return ModelProto


class SentencePieceTokenizer(Tokenizer):
    """`content` is the model file, `processor` the maker's object, and `proto` the parsed file."""

    format = "sentencepiece"

    def __init__(self, source: Source, content: bytes) -> None:
        super().__init__(source)
        self.content = content
        self.processor = SentencePieceProcessor(model_proto=content)
        self.proto = _model_proto().FromString(content)
        self.algorithm = _ALGORITHMS.get(self.proto.trainer_spec.model_type, "other")
        normalizer = self.proto.normalizer_spec
        self.verbatim = not (
            normalizer.precompiled_charsmap
            or normalizer.remove_extra_whitespaces
            or self.proto.trainer_spec.treat_whitespace_as_suffix
        )
        self.adds_space = normalizer.add_dummy_prefix

    @cached_property
    def piece_types(self) -> np.ndarray[tuple[int], np.dtype[np.int8]]:
        """Each id's `ModelProto.SentencePiece.Type`."""
        return np.array([piece.type for piece in self.proto.pieces], np.int8)

    def _read_vocabulary(self) -> Vocabulary:
        kind = self.proto.SentencePiece
        names = self.processor.id_to_piece(list(range(len(self.processor))))
        pieces = [name.replace("▁", " ").encode() for name in names]
        for id_ in np.flatnonzero(self.piece_types == kind.BYTE).tolist():
            pieces[id_] = bytes.fromhex(names[id_][3:5])
        special = np.isin(self.piece_types, [kind.CONTROL, kind.UNKNOWN, kind.UNUSED])
        return Vocabulary(pieces, special, self.processor.unk_id())

    def ids(self, texts: Sequence[str]) -> Ids:
        return Ids.of(self.processor.encode(list(texts), return_type="numpy", num_threads=1))

    def locate(self, texts: Sequence[str]) -> Located:
        found = self.processor.encode(list(texts), return_type="offset_mapping", num_threads=1)
        spans = [list(segment["offsets"]) for segment in found]
        for segment, offsets in zip(found, spans, strict=True):
            # Of a character's byte pieces, the library gives only the last a span.
            for index in range(len(offsets) - 2, -1, -1):
                if offsets[index][0] == offsets[index][1] and segment["pieces"][index] != "▁":
                    offsets[index] = offsets[index + 1]
        return Located(Ids.of([segment["ids"] for segment in found]), spans)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.content)
