"""Hugging Face's tokenizer.json: BPE, Unigram and WordPiece."""

import json
from base64 import b64decode
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import Any, Self

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.tokenizer.base import Algorithm, Document, Located, NewToken, Source, Tokenizer, check_ids
from tokstat.tokenizer.cuts import CutRule
from tokstat.tokenizer.joined import separated
from tokstat.tokenizer.json_cuts import with_pipeline
from tokstat.tokenizer.json_file import JsonFile
from tokstat.tokenizer.json_library import JsonLibrary
from tokstat.tokenizer.json_offsets import locate, locate_by_symbols, narrow_byte_spans
from tokstat.tokenizer.json_ordinary import HIDDEN
from tokstat.tokenizer.json_parts import (
    BYTE_LEVEL,
    BYTE_PIECES,
    all_merges,
    byte_level_name,
    merges_in,
    names_in,
    steps,
)
from tokstat.tokenizer.json_spelling import IS_BYTE_LEVEL, Spelling
from tokstat.tokenizer.patterns import NoCutsError
from tokstat.tokenizer.pre_tokenizer import count_pretokens, with_pattern
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

_IN_UTF8 = [*range(0xC0), *range(0xC2, 0xF5)]
_ALGORITHMS: dict[str, Algorithm] = {"BPE": "bpe", "Unigram": "unigram", "WordPiece": "wordpiece"}
_IN_NO_VOCABULARY = "\U000103a0 \U00012000\U00013000"  # Old Persian, cuneiform and a hieroglyph


class JsonTokenizer(Tokenizer):
    """`document` is the file as parsed. `library` encodes with it.

    `outline` is `document` without the model's `vocab` and `merges`. Prefer it: parsing those two takes long.
    """

    format = "tokenizer.json"
    filename = "tokenizer.json"

    def __init__(self, source: Source, document: Document | JsonFile) -> None:
        super().__init__(source)
        self._file = document if isinstance(document, JsonFile) else None
        if isinstance(document, JsonFile):
            check_ids(source, [len(document.quotes) - 1])
            self.outline = outline = document.outline
        else:
            self.document, model = document, document["model"]
            if isinstance(model["vocab"], dict):
                check_ids(source, model["vocab"].values())
            settings = {key: value for key, value in model.items() if key not in ("vocab", "merges")}
            self.outline = outline = document | {"model": settings}
        check_ids(source, [token["id"] for token in outline.get("added_tokens") or ()])
        normalizer, pre_tokenizer = [*steps(outline.get("normalizer"))], [*steps(outline.get("pre_tokenizer"))]
        pipeline = normalizer + pre_tokenizer
        self.looks_up_words = bool(outline["model"].get("ignore_merges"))
        self.byte_level = any(step["type"] == "ByteLevel" for step in pipeline)
        markers = [step["replacement"] for step in pre_tokenizer if step["type"] == "Metaspace"]
        markers += [step["content"] for step in normalizer if step.get("pattern") == {"String": " "}]
        self.space = next(filter(None, markers), " ")
        """How the vocabulary writes a space, where it is not byte-level."""

    @classmethod
    def from_content(cls, source: Source, content: bytes) -> Self | None:
        """Load a file without parsing all of it in Python. For an unusual or damaged one, return None: parse that."""
        with suppress(Exception):  # tokenizers raises plain Exception
            tokenizer = cls(source, file := JsonFile.read(content))
            size = tokenizer.library.backend.get_vocab_size(with_added_tokens=False)
            if size == len(file.quotes):  # no token is repeated
                return tokenizer
        return None

    @cached_property
    def document(self) -> Document:
        assert self._file
        document: Document = json.loads(self._file.content)
        return document

    # Built on first use, so that a tokenizer that is only saved never pays for it.
    @cached_property
    def library(self) -> JsonLibrary:
        return JsonLibrary(self._file or self.document)

    @cached_property
    def algorithm(self) -> Algorithm:  # type: ignore[override]
        return _ALGORITHMS.get(type(self.library.backend.model).__name__, "other")

    @cached_property
    def keeps_spaces(self) -> bool:  # type: ignore[override]
        return self.algorithm != "wordpiece" and not self.outline["model"].get("end_of_word_suffix")

    @cached_property
    def adds_space(self) -> bool:  # type: ignore[override]
        return self.keeps_spaces and self._spelling.join(self.library.backend.encode("a").tokens).startswith(b" ")

    @cached_property
    def verbatim(self) -> bool:  # type: ignore[override]
        return self.byte_level and not any(steps(self.outline.get("normalizer"))) and not self.adds_space

    @cached_property
    def marks_word_edges(self) -> bool:  # type: ignore[override]
        markers = map(self.outline["model"].get, ["continuing_subword_prefix", "end_of_word_suffix"])
        return self.algorithm == "bpe" and any(markers)

    def _prove_cuts(self, rule: CutRule, edge: str) -> CutRule:
        rule, written = with_pipeline(rule, self.outline, edge)
        if written is None:
            return rule
        as_text = written if self.byte_level else written.replace(self.space, " ")
        if as_text != edge or written not in (edge, "▁") or (written == " " != self.space) or self._symbols:
            raise NoCutsError("its model drops text, or writes a space in a way of its own")
        return self._with_merges(rule, edge)

    @cached_property
    def _spelling(self) -> Spelling:
        model = self.outline["model"]
        prefix, suffix = model.get("continuing_subword_prefix") or "", model.get("end_of_word_suffix") or ""
        return Spelling(self.byte_level, bool(model.get("byte_fallback")), self.space, prefix, suffix)

    def _model_names(self) -> tuple[bytes, NDArray[np.bool_]]:
        """Return the model's tokens by id, as a separated text, and whether each of those ids is in use."""
        if self._file:
            return self._file.names, np.ones(len(self._file.quotes), np.bool_)
        names = names_in(self.document["model"])
        in_use = np.zeros(max(names, default=-1) + 1, np.bool_)
        in_use[list(names)] = True
        return separated([names.get(id_, "") for id_ in range(len(in_use))]), in_use

    def _read_vocabulary(self) -> Vocabulary:
        added = self.library.added_tokens()
        names, in_use = self._model_names()
        special = np.ones(max([len(in_use) - 1, *added]) + 1, np.bool_)
        special[: len(in_use)] = ~in_use
        as_written = {}
        for id_, token in added.items():
            if token.content.startswith(HIDDEN) or special[id_]:
                special[id_] = token.special
            elif IS_BYTE_LEVEL.fullmatch(token.content):
                continue
            as_written[id_] = token.content.removeprefix(HIDDEN).replace(self.space, " ").encode()
        pieces = self._spelling.pieces(names).replaced(as_written)
        unk_id = self._unk_id()
        if unk_id is not None:
            special[unk_id] = True
        return Vocabulary(pieces, special, unk_id)

    @cached_property
    def _has_every_byte(self) -> bool:
        """Whether it is byte-level and has a token for each byte of UTF-8, at any place in a word."""
        model = self.outline["model"]
        prefixes, suffixes = ({"", model.get(key) or ""} for key in ("continuing_subword_prefix", "end_of_word_suffix"))
        names = map("".join, product(prefixes, map(BYTE_LEVEL.__getitem__, _IN_UTF8), suffixes))
        return self.byte_level and all(self.library.token_id(name) is not None for name in names)

    def _unk_id(self) -> int | None:
        if self._has_every_byte:
            return None  # the file may name an UNK token, but no text can produce it
        name = getattr(self.library.backend.model, "unk_token", None)
        unk_id: int | None = self.library.token_id(name) if name else self.outline["model"].get("unk_id")
        return unk_id

    def ids(self, texts: Sequence[str]) -> Ids:
        return self.library.ids(texts)

    def locate(self, texts: Sequence[str]) -> Located:
        if self._symbols:
            return locate_by_symbols(self, self._symbols, texts)
        located = locate(self.library, self._precompiled, texts)
        if self.algorithm == "unigram" and self.outline["model"].get("byte_fallback"):
            return narrow_byte_spans(self, located)
        return located

    @cached_property
    def _precompiled(self) -> list[Any]:
        found = (step for step in steps(self.outline.get("normalizer")) if step["type"] == "Precompiled")
        return [tokenizers.normalizers.Precompiled(b64decode(step["precompiled_charsmap"])) for step in found]

    @cached_property
    def _symbols(self) -> "JsonTokenizer | None":
        """For a BPE model that can drop text: the same tokenizer with an UNK token and no merges."""
        if self.algorithm != "bpe" or self.vocabulary.unk_id is not None:
            return None
        if self._has_every_byte:
            return None
        fallback = (self.library.backend.model.token_to_id(BYTE_PIECES[byte]) for byte in _IN_UTF8)
        if self.outline["model"].get("byte_fallback") and None not in fallback:
            return None
        vocab = {name: id for id, name in enumerate([*self._unmerged_names(), HIDDEN])}
        model = {"type": "BPE", "vocab": vocab, "merges": [], "unk_token": HIDDEN, "fuse_unk": False}
        return JsonTokenizer(self.source, self.outline | {"model": self.outline["model"] | model})

    def _unmerged_names(self) -> Collection[str]:
        """The model's tokens, without most of those that only a merge leads to."""
        if self.looks_up_words:
            return list(self.document["model"]["vocab"])
        longest_character = 1 if self.byte_level and self.space == " " else 4
        ids = [*np.flatnonzero(self.vocabulary.lengths <= longest_character).tolist(), *self.added_ids()]
        names = map(self.library.backend.model.id_to_token, ids)  # BPE's ids are the file's
        return dict.fromkeys(name.removeprefix(HIDDEN) for name in names if name)

    def byte_tokens(self) -> NDArray[np.bool_]:
        single = np.asarray(self.vocabulary.lengths == 1)
        if not self.byte_level:
            for id in np.flatnonzero(single).tolist():
                single[id] = self.library.token_name(id).startswith("<0x")
        return single

    @cached_property
    def _continuation(self) -> str | None:
        return self.library.backend.model.continuing_subword_prefix if self.algorithm == "wordpiece" else None

    def continues_word(self, id: int) -> bool:
        return self._continuation is not None and self.library.token_name(id).startswith(self._continuation)

    def normalize(self, text: str) -> str:
        normalizer = self.library.backend.normalizer
        return str(normalizer.normalize_str(text)) if normalizer else text

    def is_one_word(self, text: str) -> bool:
        """Whether the text reaches the model unchanged and as a single pre-token."""
        normalized, splitter = self.normalize(text), self.library.backend.pre_tokenizer
        parts = [part for part, _ in splitter.pre_tokenize_str(normalized)] if splitter else [normalized]
        return parts == [text]

    def _pretokenize(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        ids, found = self.library.encode(texts)
        words = np.fromiter(chain.from_iterable(segment.word_ids for segment in found), np.intp)
        return ids, np.diff(words, prepend=-1) != 0

    def count_pretokens(self, texts: Sequence[str]) -> list[int]:
        return count_pretokens(self.outline, texts)

    def _name(self, piece: bytes) -> str:
        """Spell a plan's piece as this vocabulary does."""
        if self._continuation is not None and piece.startswith(b"##"):
            return self._continuation + piece[2:].decode()
        return byte_level_name(piece) if self.byte_level else piece.decode().replace(" ", self.space)

    def encode_pieces(self, pieces: Sequence[bytes]) -> list[list[int]]:
        # WordPiece looks up a word's first piece as it is written, so `##x` finds itself.
        return self._encode_names(map(self._name, pieces))

    def _encode_names(self, names: Iterable[str]) -> list[list[int]]:
        model = self.library.backend.model
        if looked_up := getattr(model, "ignore_merges", False):
            model.ignore_merges = False
        try:
            return list(map(self.library.model_ids, names))
        finally:
            if looked_up:
                model.ignore_merges = True

    def decode(self, rows: list[list[int]]) -> list[str]:
        if self.library.backend.decoder is None:  # the library would put a space between any two tokens
            return [text.decode(errors="replace") for text in self.vocabulary.spell_each(Ids.of(rows))]
        return self.library.decode(Ids.of(rows))

    @property
    def _added_names(self) -> dict[int, str]:
        return {token["id"]: token["content"] for token in self.outline.get("added_tokens") or ()}

    def token_id(self, name: str) -> int | None:
        vocab, added = self.document["model"]["vocab"], {name: id for id, name in self._added_names.items()}
        if name in added:
            return added[name]
        if isinstance(vocab, dict):
            return vocab.get(name)
        return next((id for id, (piece, _) in enumerate(vocab) if piece == name), None)

    def roles(self) -> dict[str, str]:
        roles = {}
        if (unk_id := self.vocabulary.unk_id) is not None and (unk := self._added_names.get(unk_id)):
            roles["unk_token"] = unk
        if padding := self.outline.get("padding"):
            roles["pad_token"] = padding["pad_token"]
        return roles

    def added_ids(self) -> Collection[int]:
        return set(self.library.added_tokens())

    def scores(self) -> list[float]:
        return [score for _, score in self.document["model"]["vocab"]]

    def pipeline(self) -> object:
        return self.outline

    def check_extendable(self) -> None:
        super().check_extendable()
        try:
            self.ids([_IN_NO_VOCABULARY])
        except Exception as error:  # tokenizers raises plain Exception
            raise TokstatError(
                f"{self.name} fails on characters that it lacks ({error}). Give its trainer an unk_token that is also "
                "one of its special_tokens, and train it again."
            ) from error

    def _can_merge(self) -> NDArray[np.bool_]:
        can_merge = ~self.vocabulary.special
        fallback = map(self.library.token_id, BYTE_PIECES)
        can_merge[[*self.added_ids(), *(id for id in fallback if id is not None)]] = False
        return can_merge

    def with_tokens(self, tokens: Sequence[NewToken], size: int, names: Mapping[int, str]) -> Self:
        model = dict(self.document["model"])
        # Added tokens go into the model too. Otherwise the library would renumber them after the model's last id.
        old = self._fillers(tokens, size, names) | self._added_names | names_in(model)
        new = dict(sorted((old | {token.id: self._name(token.piece) for token in tokens}).items()))
        if isinstance(model["vocab"], list):
            base_scores = self.scores()
            scores: dict[int, float | None] = dict(enumerate(base_scores))
            lowest = min(base_scores)  # a lower score would change what UNK costs, and so the ids of other text
            scores |= {token.id: token.score for token in tokens}
            model["vocab"] = [[name, scores.get(id, lowest)] for id, name in new.items()]
        else:
            model["vocab"] = {name: id for id, name in new.items()}
        if self.algorithm == "bpe":
            model["merges"] = self._extended_merges(tokens, old, new, model["vocab"])
        return type(self)(self.source, self.document | {"model": model})

    def with_pattern(self, pattern: str, example: str) -> Self | None:
        widened = with_pattern(self.document.get("pre_tokenizer"), pattern, example)
        return type(self)(self.source, self.document | {"pre_tokenizer": widened}) if widened else None

    def _extended_merges(
        self, tokens: Sequence[NewToken], old: Mapping[int, str], new: Mapping[int, str], vocabulary: Container[str]
    ) -> list[Any]:
        """The base's merges without those of replaced tokens, then the new ones. `old` and `new` name each id."""
        merges = self.document["model"]["merges"]
        as_text = bool(merges) and isinstance(merges[0], str)
        if gone := {old[token.id] for token in tokens if token.replaces is not None}:
            pairs = merges_in(self.document["model"])
            merges = [
                merge for merge, pair in zip(merges, pairs, strict=True) if gone.isdisjoint([*pair, "".join(pair)])
            ]
        more = self._completing_merges(tokens, vocabulary)
        more += [[new[parent] for parent in token.parents] for token in tokens if token.parents]
        return [*merges, *(map(" ".join, more) if as_text else more)]

    def _completing_merges(self, tokens: Sequence[NewToken], vocabulary: Container[str]) -> list[list[str]]:
        """Find the merges by which a new token completes a base token that no merge reached. Llama 3 has hundreds.

        tiktoken and SentencePiece make these merges by themselves, so the formats agree only if this file lists them.
        """
        new, added = {self._name(token.piece) for token in tokens}, set(self._added_names.values())
        old = self.document["model"]["vocab"]
        heads, tails = {name[:2] for name in new}, {name[-2:] for name in new}
        alike = [name for name in old if name[:2] in heads or name[-2:] in tails or name[:1] in new or name[-1:] in new]
        names = (name for name in sorted(alike, key=old.get) if name in vocabulary and name not in added)
        pairs = [pair for pair in all_merges(names, vocabulary) if not new.isdisjoint(pair)]
        return [pair for pair, ids in zip(pairs, self._encode_names(map("".join, pairs)), strict=True) if len(ids) > 1]

    def save(self, path: Path) -> None:
        path.write_bytes(json.dumps(self.document, ensure_ascii=False).encode())

    def to_json(self, added: Mapping[int, Document] | None = None) -> Document:
        return self.document

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self._file or self.document)
