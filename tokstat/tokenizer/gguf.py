"""GGUF files, encoded as `llama-tokenize --no-bos --no-parse-special --no-escape` encodes them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.progress import notice
from tokstat.tokenizer.base import Document, Located, Source, Span, Tokenizer
from tokstat.tokenizer.cuts import CutRule
from tokstat.tokenizer.gguf_header import Header, read_header
from tokstat.tokenizer.gguf_models import build_model
from tokstat.tokenizer.gguf_rules import rules
from tokstat.tokenizer.gguf_settings import CONTROL, UNKNOWN, UNUSED, USER_DEFINED, Settings, read_settings, unsupported
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

_ASCII_SPACES = " \t\n\v\f\r"


def load(path: Path, source: Source) -> "GgufTokenizer":
    header = read_header(path)
    settings = read_settings(header, source.name)
    source = replace(source, path=path, sha256=settings.sha256(), config=_config(header, settings.tokens))
    tokenizer = GgufTokenizer(source, header, settings)
    tokenizer.model.ids(["a"])  # so that a damaged vocabulary fails here
    rule = settings.pre_tokenizer
    if rule and rule.looks_up_lines:
        runs = {token: [id] for id, token in enumerate(settings.tokens) if not token.strip("\n")}
        if tokenizer.ids(list(runs)).tolist() != list(runs.values()):
            raise unsupported(source.name, "tokens of line feeds that its merges do not build")
    if later := "delete combining marks" if settings.model == "bert" else rule and rule.later:
        notice(
            f"{source.name} is measured as build {rules()['build']} of llama.cpp encodes it. Later builds {later}. "
            "Compare it with the model that it was made from."
        )
    if settings.pre == "default":
        notice(
            f"{source.name} names no pre-tokenizer, so it is measured with llama.cpp's default one. The model's own "
            "tokenizer may give other counts."
        )
    return tokenizer


def _config(header: Header, tokens: Sequence[str]) -> dict[str, Any]:
    """Return the header's roles, framing and chat template, in the form of tokenizer_config.json."""
    config: dict[str, Any] = {role: tokens[id] for role, id in header.special_ids.items() if 0 <= id < len(tokens)}
    for key in ("ggml.add_bos_token", "ggml.add_eos_token", "chat_template"):
        if (value := header.metadata.get(f"tokenizer.{key}")) is not None:
            config[key.removeprefix("ggml.")] = value
    return config


class _Part(NamedTuple):
    """A span of a text: either one token, or, where `id` is None, a stretch for the model to encode."""

    start: int
    end: int
    id: int | None = None


class GgufTokenizer(Tokenizer):
    """Cuts the user-defined tokens out of a text, and gives each stretch between them to `model`."""

    format = "gguf"

    def __init__(self, source: Source, header: Header, settings: Settings) -> None:
        super().__init__(source)
        self.header, self.settings = header, settings
        self.model = model = build_model(source, settings)
        self.algorithm, self.byte_level, self.keeps_spaces = model.algorithm, model.byte_level, model.keeps_spaces
        self.adds_space = model.adds_space and not settings.pre
        self.looks_up_words, self.merges_any_parts = model.looks_up_words, model.merges_any_parts
        self._size = len(settings.tokens)

    @cached_property
    def verbatim(self) -> bool:  # type: ignore[override]
        user = self.settings.user_tokens
        if self.adds_space and user:  # a space is also added after each of them
            return False
        pieces, own = self.vocabulary.pieces, self.model.vocabulary.pieces
        return self.model.verbatim and all(pieces[token.id] == own[token.id] for token in user.values())

    def _prove_cuts(self, rule: CutRule, edge: str) -> CutRule:
        return self.model._prove_cuts(rule, edge).with_added_tokens(self.settings.user_tokens)

    def _read_vocabulary(self) -> Vocabulary:
        tokens, types, user = self.settings.tokens, self.settings.types, self.settings.user_tokens
        pieces = self.model.vocabulary.pieces[: self._size]
        special = np.isin(types, [CONTROL, UNKNOWN, UNUSED, USER_DEFINED])
        for id in np.flatnonzero(special).tolist():
            name = tokens[id] if self.byte_level else tokens[id].replace("▁", " ")
            pieces[id] = name.encode(errors="surrogateescape")
            special[id] = types[id] != USER_DEFINED or tokens[id] not in user
        unk_id = None if self.byte_level else self.settings.unk_id
        if unk_id is not None:
            special[unk_id] = True
        return Vocabulary(pieces, special, unk_id)

    def byte_tokens(self) -> NDArray[np.bool_]:
        return np.asarray(self.model.byte_tokens()[: self._size] & (self.vocabulary.lengths == 1))

    def continues_word(self, id: int) -> bool:
        return not self.vocabulary.special[id] and self.model.continues_word(id)

    # Cutting a text into parts

    @cached_property
    def _by_opening(self) -> dict[str, list[str]]:
        """The user-defined tokens by their first two characters. There can be thousands, with a few openings."""
        groups: dict[str, list[str]] = {}
        for name in self.settings.user_tokens:
            groups.setdefault(name[:2], []).append(name)
        return groups

    @cached_property
    def _precedence(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.settings.user_tokens)}

    @cached_property
    def _may_be_cut(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self._by_opening)) or "(?!)")

    def _parts(self, text: str) -> list[_Part]:
        """As in llama.cpp, the longest token is cut out wherever it occurs, and only then the next longest."""
        parts = [_Part(0, len(text))]
        if not self._may_be_cut.search(text):
            return parts
        groups = (names for opening, names in self._by_opening.items() if opening in text)
        present = [name for names in groups for name in names if name in text]
        for name in sorted(present, key=self._precedence.__getitem__):
            parts = [new for part in parts for new in self._cut_at_token(text, part, name)]
        return parts

    def _cut_at_token(self, text: str, part: _Part, name: str) -> Iterator[_Part]:
        token, start = self.settings.user_tokens[name], part.start
        while part.id is None and (at := text.find(name, start, part.end)) >= 0:
            before = start + len(text[start:at].rstrip(_ASCII_SPACES)) if token.strips_left else at
            if before > start:
                yield _Part(start, before)
            start = at + len(name)
            yield _Part(at, start, token.id)
            while token.strips_right and start < part.end and text[start] in _ASCII_SPACES:
                start += 1
        if start < part.end:
            yield part._replace(start=start)

    def _cut(self, texts: Sequence[str]) -> tuple[list[list[_Part]], list[str]]:
        """Return each text's parts, and the stretches of all the texts, in order."""
        cuts = list(map(self._parts, texts))
        pairs = zip(texts, cuts, strict=True)
        return cuts, [text[part.start : part.end] for text, parts in pairs for part in parts if part.id is None]

    # Encoding

    def _joined(self, cuts: list[list[_Part]], stretches: Ids) -> tuple[Ids, NDArray[np.intp]]:
        """Put the tokens of the parts in order. Also return each token's index in `stretches.flat`, or -1."""
        cut_out = np.array([-1 if part.id is None else part.id for parts in cuts for part in parts], np.intp)
        sizes = np.ones(len(cut_out), np.intp)
        sizes[cut_out < 0] = stretches.counts
        flat = np.repeat(cut_out, sizes)
        origins = np.where(flat < 0, np.cumsum(flat < 0) - 1, -1)
        flat[flat < 0] = stretches.flat
        bounds = np.concatenate([[0], np.cumsum(sizes)]).take(np.cumsum([0, *map(len, cuts)]))
        if (is_real := flat < self._size).all():
            return Ids(flat, bounds), origins
        if self.settings.model == "llama":
            raise ValueError("it has no token for one of its bytes, at which llama.cpp stops")
        return Ids(flat[is_real], np.concatenate([[0], np.cumsum(is_real)]).take(bounds)), origins[is_real]

    def ids(self, texts: Sequence[str]) -> Ids:
        cuts, stretches = self._cut(texts)
        return self._joined(cuts, self.model.ids(stretches))[0]

    def locate(self, texts: Sequence[str]) -> Located:
        cuts, stretches = self._cut(texts)
        found = self.model.locate(stretches)
        encoded = zip(found.ids.tolist(), found.spans, strict=True)
        spans: list[list[Span]] = [[] for _ in texts]
        dropped: dict[int, list[Span]] = {}
        for segment, parts in enumerate(cuts):
            for part in parts:
                ids, offsets = next(encoded) if part.id is None else ([part.id], [(0, part.end - part.start)])
                for id, (start, end) in zip(ids, offsets, strict=True):
                    kept = spans[segment] if id < self._size else dropped.setdefault(segment, [])
                    kept.append((part.start + start, part.start + end))
        return Located(self._joined(cuts, found.ids)[0], spans, dropped)

    def normalize(self, text: str) -> str:
        return self.model.normalize(text)

    def _pretokenize(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        cuts, stretches = self._cut(texts)
        found, starts = self.model.pretokenize(stretches)
        ids, origins = self._joined(cuts, found)
        return ids, np.append(starts, True).take(origins)

    def count_pretokens(self, texts: Sequence[str]) -> list[int]:
        cuts, stretches = self._cut(texts)
        counts = iter(self.model.count_pretokens(stretches))
        return [sum(next(counts) if part.id is None else 1 for part in parts) for parts in cuts]

    def encode_pieces(self, pieces: Sequence[bytes]) -> list[list[int]]:
        return [[id for id in row if id < self._size] for row in self.model.encode_pieces(pieces)]

    def decode(self, rows: list[list[int]]) -> list[str]:
        def piece(id: int) -> bytes:
            opens_word = not self.keeps_spaces and not self.continues_word(id)
            return b" " + self.vocabulary.pieces[id] if opens_word else self.vocabulary.pieces[id]

        texts = [b"".join(map(piece, row)).decode(errors="replace") for row in rows]
        return [text.removeprefix(" ") for text in texts] if self.adds_space or not self.keeps_spaces else texts

    # What the file states

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: id for id, token in enumerate(self.settings.tokens)}

    def token_id(self, name: str) -> int | None:
        return self._ids.get(name)

    def roles(self) -> dict[str, str]:
        return {role: self.source.config[role] for role in self.header.special_ids if role in self.source.config}

    def framing(self) -> dict[str, list[str]]:
        """Return the tokens that llama.cpp puts before a text, under `bos_token`, and after it, under `eos_token`."""
        model, tokens, stated = self.settings.model, self.settings.tokens, self.source.config
        opens = stated.get("add_bos_token", model == "llama" or self.settings.pre in rules()["adds_bos"])
        closes = stated.get("add_eos_token", model == "t5")
        usual, ids = rules()["framing_ids"][model], self.header.special_ids

        def side(role: str, is_added: bool) -> list[str]:
            id = ids[role] if 0 <= ids.get(role, -1) < len(tokens) else usual.get(role, len(tokens))
            return tokens[id : id + 1] if is_added else []

        return {
            "bos_token": side("bos_token", opens or model in ("bert", "gemma4")),
            "eos_token": side("sep_token", True) if model == "bert" else side("eos_token", closes),
        }

    def added_ids(self) -> Collection[int]:
        return {token.id for token in self.settings.user_tokens.values()}

    def _can_merge(self) -> NDArray[np.bool_]:
        can_merge = ~self.vocabulary.special & (self.byte_level | ~self.byte_tokens())
        can_merge[list(self.added_ids())] = False
        return np.asarray(can_merge)

    def check_extendable(self) -> None:
        raise TokstatError(
            f"{self.name} is a GGUF file, which tokstat can measure but not change. Give the Hub id or the folder of "
            "the model that it was made from, and convert the result to GGUF."
        )

    def to_json(self, added: Mapping[int, Document] | None = None) -> Document:
        self.check_extendable()
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.header, self.settings)
