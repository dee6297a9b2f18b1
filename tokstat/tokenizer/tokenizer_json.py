"""Hugging Face's tokenizer.json: BPE, Unigram and WordPiece."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import tokenizers

from tokstat.tokenizer.base import Algorithm, Ids, Located, Source, Span, Tokenizer, Vocabulary, check_ids

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_LEVEL = {byte: chr(byte) for byte in _VISIBLE} | {
    byte: chr(0x100 + index) for index, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))
}
"""The character that a byte-level vocabulary writes for each byte."""

_FROM_BYTE_LEVEL = {ord(character): byte for byte, character in BYTE_LEVEL.items()}
_IS_BYTE_LEVEL = re.compile(f"[{re.escape(''.join(BYTE_LEVEL.values()))}]*")
_IN_UTF8 = [*range(0xC0), *range(0xC2, 0xF5)]
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_BRACKETED = re.compile(r"<.+>|\[.+\]")
_ALGORITHMS: dict[str, Algorithm] = {"BPE": "bpe", "Unigram": "unigram", "WordPiece": "wordpiece"}
# Noncharacters, which Unicode keeps out of text, hide a piece from the model without moving an id.
_HIDDEN = "\U0010fffe\ufdd0"


def steps(component: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """The steps of a normalizer or pre-tokenizer, with sequences flattened."""
    if component and component["type"] == "Sequence":
        for step in component.get("normalizers") or component.get("pretokenizers") or ():
            yield from steps(step)
    elif component:
        yield component


def _for_ordinary_text(document: dict[str, Any]) -> dict[str, Any]:
    """The file with no padding, truncation, BOS, EOS or dropout, and with its control tokens renamed.

    The model itself could produce those: XLM-R's `<s>` is also a Unigram piece.
    A special token that doubles as an ordinary piece (CLIP pads with `!`) keeps its name.
    """
    model = {key: value for key, value in document["model"].items() if key != "dropout"}
    special = {token["content"] for token in document.get("added_tokens") or () if token.get("special")}
    if model.get("byte_fallback"):  # a trainer takes the fallback bytes only as special tokens
        special = {name for name in special if not _BYTE_PIECE.fullmatch(name)}
    control = set(filter(_BRACKETED.fullmatch, special))

    def hide(name: str) -> str:
        return _HIDDEN + name if name in control else name

    if isinstance(model["vocab"], list):
        control |= {name for name, score in model["vocab"] if score == 0 and name in special}
        model["vocab"] = [[hide(name), score] for name, score in model["vocab"]]
    else:
        model["vocab"] = dict(model["vocab"])
        for name in control & model["vocab"].keys():
            model["vocab"][hide(name)] = model["vocab"].pop(name)
        if model.get("unk_token"):
            model["unk_token"] = hide(model["unk_token"])
        if "merges" in model:
            pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
            model["merges"] = [pair for pair in pairs if control.isdisjoint(pair) and pair[0] + pair[1] not in control]
    added = [{**token, "content": hide(token["content"])} for token in document.get("added_tokens") or ()]
    return document | {
        "model": model,
        "added_tokens": added,
        "padding": None,
        "truncation": None,
        "post_processor": None,
    }


class JsonTokenizer(Tokenizer):
    """`document` is the file as parsed. `backend` is the maker's object, set up for ordinary text."""

    format = "tokenizer.json"

    def __init__(self, source: Source, document: dict[str, Any]) -> None:
        super().__init__(source)
        self.document = document
        if isinstance(vocab := document["model"]["vocab"], dict):
            check_ids(source, vocab.values())
        check_ids(source, [token["id"] for token in document.get("added_tokens") or ()])
        normalizer, pre_tokenizer = [*steps(document.get("normalizer"))], [*steps(document.get("pre_tokenizer"))]
        pipeline = normalizer + pre_tokenizer
        self.byte_level = any(step["type"] == "ByteLevel" for step in pipeline)
        markers = [step["replacement"] for step in pre_tokenizer if step["type"] == "Metaspace"]
        markers += [step["content"] for step in normalizer if step.get("pattern") == {"String": " "}]
        self.space = next(filter(None, markers), " ")
        """How the vocabulary writes a space, where it is not byte-level."""

    # Built when first used, so that a tokenizer which is only to be written costs nothing.
    @cached_property
    def backend(self) -> Any:
        backend = tokenizers.Tokenizer.from_str(json.dumps(_for_ordinary_text(self.document), ensure_ascii=False))
        backend.encode_special_tokens = True
        return backend

    @cached_property
    def algorithm(self) -> Algorithm:  # type: ignore[override]
        return _ALGORITHMS.get(type(self.backend.model).__name__, "other")

    @cached_property
    def keeps_spaces(self) -> bool:  # type: ignore[override]
        return self.algorithm != "wordpiece" and not self.document["model"].get("end_of_word_suffix")

    @cached_property
    def adds_space(self) -> bool:  # type: ignore[override]
        return self.keeps_spaces and self._spell(self.backend.encode("a").tokens).startswith(b" ")

    @cached_property
    def verbatim(self) -> bool:  # type: ignore[override]
        return self.byte_level and not any(steps(self.document.get("normalizer"))) and not self.adds_space

    def _piece(self, name: str) -> bytes:
        if self.byte_level and _IS_BYTE_LEVEL.fullmatch(name):
            return name.translate(_FROM_BYTE_LEVEL).encode("latin-1")
        if self.document["model"].get("byte_fallback") and (byte := _BYTE_PIECE.fullmatch(name)):
            return bytes.fromhex(byte[1])
        return name.replace(self.space, " ").encode()

    def _spell(self, names: Sequence[str]) -> bytes:
        return b"".join(map(self._piece, names))

    def _read_vocabulary(self) -> Vocabulary:
        model = self.document["model"]
        prefix, suffix = model.get("continuing_subword_prefix") or "", model.get("end_of_word_suffix") or ""
        names = {id_: name for name, id_ in self.backend.get_vocab(with_added_tokens=False).items()}
        if isinstance(model["vocab"], list):  # a Unigram vocabulary may list a piece twice
            names = {id_: name for id_, (name, _) in enumerate(model["vocab"])} | names
        added = self.backend.get_added_tokens_decoder()
        pieces = [b""] * (max([*names, *added]) + 1)
        special = np.ones(len(pieces), np.bool_)
        special[list(names)] = False
        for id_, name in names.items():
            pieces[id_] = self._piece(name.removeprefix(prefix).removesuffix(suffix) or name)
        for id_, token in added.items():
            if token.content.startswith(_HIDDEN) or id_ not in names:
                special[id_] = token.special
            if special[id_] or id_ not in names or not _IS_BYTE_LEVEL.fullmatch(token.content):
                pieces[id_] = token.content.removeprefix(_HIDDEN).replace(self.space, " ").encode()
        unk_id = self._unk_id()
        if unk_id is not None:
            special[unk_id] = True
        return Vocabulary(pieces, special, unk_id)

    @cached_property
    def _has_every_byte(self) -> bool:
        """Whether it is byte-level and has a token for each byte of UTF-8, at any place in a word."""
        model = self.document["model"]
        prefixes, suffixes = ({"", model.get(key) or ""} for key in ("continuing_subword_prefix", "end_of_word_suffix"))
        names = map("".join, product(prefixes, map(BYTE_LEVEL.__getitem__, _IN_UTF8), suffixes))
        return self.byte_level and all(self.backend.token_to_id(name) is not None for name in names)

    def _unk_id(self) -> int | None:
        if self._has_every_byte:
            return None  # whatever the file calls its UNK token, nothing can produce it
        name = getattr(self.backend.model, "unk_token", None)
        unk_id: int | None = self.backend.token_to_id(name) if name else self.document["model"].get("unk_id")
        return unk_id

    def ids(self, texts: Sequence[str]) -> Ids:
        return Ids.of([found.ids for found in self.backend.encode_batch_fast(list(texts), add_special_tokens=False)])

    def locate(self, texts: Sequence[str]) -> Located:
        """The library's offsets, but for two cases in which they come too early."""
        found = self.backend.encode_batch(list(texts), add_special_tokens=False)
        ids = Ids.of([segment.ids for segment in found])
        if self._symbols:
            return _spans_from_symbols(self, ids, self._symbols, texts)
        spans = [segment.offsets for segment in found]
        # Precompiled does not count the characters that it deletes before the first that it keeps.
        if deleted := self._deleted_by_precompiled(texts):
            for segment, text in enumerate(texts):
                if any(character in text for character in deleted):
                    kept = [index for index, character in enumerate(text) if character not in deleted]
                    clean = self.backend.encode("".join(text[index] for index in kept), add_special_tokens=False)
                    if clean.ids == found[segment].ids:
                        starts, ends = [*kept, len(text)], [0, *(index + 1 for index in kept)]
                        spans[segment] = [(starts[a], max(starts[a], ends[b])) for a, b in clean.offsets]
        return Located(ids, spans)

    @cached_property
    def _precompiled(self) -> list[Any]:
        found = (step for step in steps(self.document.get("normalizer")) if step["type"] == "Precompiled")
        return [tokenizers.normalizers.Precompiled(b64decode(step["precompiled_charsmap"])) for step in found]

    def _deleted_by_precompiled(self, texts: Sequence[str]) -> set[str]:
        if not self._precompiled:
            return set()
        code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        alphabet = map(chr, np.flatnonzero(np.bincount(code_points)).tolist())
        return {character for character in alphabet for step in self._precompiled if not step.normalize_str(character)}

    @cached_property
    def _symbols(self) -> "JsonTokenizer | None":
        """For a BPE model that can drop text: the same tokenizer with an UNK token and no merges."""
        model = self.document["model"]
        if self.algorithm != "bpe" or self.vocabulary.unk_id is not None:
            return None
        if self._has_every_byte:
            return None
        if model.get("byte_fallback") and all(f"<0x{byte:02X}>" in model["vocab"] for byte in _IN_UTF8):
            return None
        vocab = model["vocab"] | {_HIDDEN: len(self.vocabulary.pieces) + 1}
        model = model | {"vocab": vocab, "merges": [], "unk_token": _HIDDEN, "fuse_unk": False}
        return JsonTokenizer(self.source, self.document | {"model": model})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.document)


def _spans_from_symbols(tokenizer: JsonTokenizer, ids: Ids, symbols: JsonTokenizer, texts: Sequence[str]) -> Located:
    """BPE without UNK does not count what it drops. Its symbols spell the same bytes, and their offsets are right."""
    found = symbols.locate(texts)
    spans: list[list[Span]] = []
    dropped: dict[int, list[Span]] = {}
    for segment, offsets in enumerate(found.spans):
        known = found.ids[segment] != symbols.vocabulary.unk_id
        if not known.all():
            dropped[segment] = [offsets[index] for index in np.flatnonzero(~known).tolist()]
        starts, ends = np.array(offsets, np.intp).reshape(-1, 2)[known].T
        symbol_ends = np.cumsum(symbols.vocabulary.lengths.take(found.ids[segment][known]))
        lengths = tokenizer.vocabulary.lengths.take(ids[segment])
        token_ends = np.cumsum(lengths)
        first = starts.take(np.searchsorted(symbol_ends, token_ends - lengths, side="right"), mode="clip")
        after = ends.take(np.searchsorted(symbol_ends, token_ends), mode="clip")
        spans.append(list(zip(first.tolist(), after.tolist(), strict=True)))
    return Located(ids, spans, dropped)
