"""tiktoken's rank files."""

import json
import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import regex
import tiktoken
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Document, Located, NewToken, Source, Span, Tokenizer, check_ids, reason
from tokstat.tokenizer.configs import read_json
from tokstat.tokenizer.cuts import CutRule
from tokstat.tokenizer.json_parts import (
    BYTE_LEVEL_STEP,
    added_token,
    byte_level_name,
    last_merge,
    list_merges,
    new_document,
    pre_tokenizer_steps,
)
from tokstat.tokenizer.nfc import nfc, origins
from tokstat.tokenizer.patterns import NoCutsError, in_python
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

SETTINGS_FILE = "tiktoken.json"
_END_OF_TEXT = "\U0010fffe"
"""A noncharacter. tiktoken encodes the text between special tokens separately, so one call can take many texts."""


def read_ranks(content: bytes) -> dict[bytes, int]:
    """Parse a rank file, in which each line holds a token in base64 and its rank."""
    fields = content.split()
    return dict(zip(map(a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True))


def write_ranks(ranks: Mapping[bytes, int]) -> bytes:
    ordered = sorted(ranks, key=ranks.__getitem__)
    # Whisper has an empty token, which it writes as padding alone so that the line still has two fields.
    return b"".join(b"%s %d\n" % (b2a_base64(token, newline=False) or b"=", ranks[token]) for token in ordered)


def _check_ranks(source: Source, ranks: Mapping[bytes, int]) -> None:
    if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
        raise ValueError(f"it has no token for {len(missing)} of the 256 bytes")
    if len(set(ranks.values())) < len(ranks):
        raise ValueError("two of its tokens have the same rank")
    check_ids(source, ranks.values())


def _covers(pattern: str, text: str) -> bool:
    """Whether tiktoken, splitting by `pattern`, keeps all of `text` and finds no empty match, on which it panics."""
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"": 256}
    encoding = tiktoken.Encoding("bytes", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return encoding.encode_ordinary(text) == list(text.encode())


class RankTokenizer(Tokenizer):
    """`ranks` maps a token to its id, which is also its merge priority. `encoding` is tiktoken's object.

    In place of `ranks` it takes the content of a file that is known to be sound, and parses that on first use.

    `applies_nfc` says whether text is normalised first, as Qwen does. None leaves that to the catalog, or to the
    tiktoken.json beside the file.
    """

    format = "ranks"
    filename = "tokenizer.tiktoken"
    algorithm = "bpe"
    byte_level = looks_up_words = merges_any_parts = True
    can_reuse_ids = False
    pattern: str

    def __init__(
        self,
        source: Source,
        ranks: dict[bytes, int] | bytes,
        pattern: str,
        special_tokens: Mapping[str, int],
        applies_nfc: bool | None = None,
    ) -> None:
        super().__init__(source)
        if isinstance(ranks, dict):
            _check_ranks(source, ranks)
        check_ids(source, special_tokens.values())
        known = catalog.by_hash(source.sha256)
        if self.format == "ranks" and not known:
            self.given_pattern = pattern
        if applies_nfc is None:
            applies_nfc = known.nfc if known else _saved_settings(source.path).get("normalizer") == "NFC"
        self.applies_nfc, self.verbatim = applies_nfc, not applies_nfc
        self._ranks, self.pattern, self.special_tokens = ranks, pattern, dict(special_tokens)

    @cached_property
    def ranks(self) -> dict[bytes, int]:
        return self._ranks if isinstance(self._ranks, dict) else read_ranks(self._ranks)

    # Built on first use, so that a tokenizer that is only saved never pays for it.
    @cached_property
    def encoding(self) -> tiktoken.Encoding:
        special = {_END_OF_TEXT: len(self.vocabulary.lengths)}
        return tiktoken.Encoding(self.name, pat_str=self.pattern, mergeable_ranks=self.ranks, special_tokens=special)

    def _read_vocabulary(self) -> Vocabulary:
        ids = np.fromiter(self.ranks.values(), np.intp, len(self.ranks))
        pieces = np.full(max([ids.max(), *self.special_tokens.values()]) + 1, b"", np.object_)
        for name, id_ in self.special_tokens.items():
            pieces[id_] = name.encode()
        pieces[ids] = np.fromiter(self.ranks, np.object_, len(ids))
        special = np.ones(len(pieces), np.bool_)
        special[ids] = False
        if b"" in self.ranks:
            special[self.ranks[b""]] = True
        return Vocabulary(pieces.tolist(), special)

    def normalize(self, text: str) -> str:
        return nfc(text) if self.applies_nfc else text

    def _normalized(self, texts: Sequence[str]) -> Sequence[str]:
        return list(map(nfc, texts)) if self.applies_nfc else texts

    def ids(self, texts: Sequence[str]) -> Ids:
        texts = self._normalized(texts)
        joined = self.encoding.encode_to_numpy(_END_OF_TEXT.join([*texts, ""]), allowed_special="all")
        is_text = joined < len(self.vocabulary.lengths)
        if len(ends := np.flatnonzero(~is_text)) != len(texts):  # a text holds the noncharacter itself
            return Ids.of(list(map(self.encoding.encode_ordinary, texts)))
        return Ids(joined[is_text].astype(np.intp), np.concatenate([[0], ends - np.arange(len(ends))]))

    @cached_property
    def splitter(self) -> "regex.Pattern[str]":
        """The pattern, compiled to mean what it does in tiktoken, which does not expose its splits."""
        return regex.compile(in_python(self.pattern))

    def _prove_cuts(self, rule: CutRule, edge: str) -> CutRule:
        rule, splits = (rule.with_normalizer(nfc) if self.applies_nfc else rule).with_pattern(self.pattern, edge)
        if not splits:
            raise NoCutsError("its pattern may skip the edge")
        return rule

    def locate(self, texts: Sequence[str]) -> Located:
        ids = self.ids(texts)
        return Located(ids, [self._spans(text, ids[segment]) for segment, text in enumerate(texts)])

    def _spans(self, text: str, ids: NDArray[np.intp]) -> list[Span]:
        """Find the characters of each token. tiktoken drops any text that the pattern does not match."""
        normal, lengths = self.normalize(text), self.vocabulary.lengths.take(ids)
        owners = np.cumsum(np.frombuffer(normal.encode(), np.uint8) & 0xC0 != 0x80) - 1  # each byte's character
        if lengths.sum() != len(owners):
            is_matched = np.zeros(len(normal), np.bool_)
            for found in self.splitter.finditer(normal):
                is_matched[found.start() : found.end()] = True
            owners = owners[is_matched.take(owners)]
        if lengths.sum() != len(owners):
            raise ValueError("its pattern skips some of the text")
        edges = np.cumsum(lengths)
        first, last = owners.take(edges - lengths), owners.take(edges - 1)
        starts, ends = (np.arange(len(text)), np.arange(1, len(text) + 1)) if normal == text else origins(text)
        return list(zip(starts.take(first).tolist(), ends.take(last).tolist(), strict=True))

    def _pretokenize(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        ids, find, texts = self.ids(texts), self.splitter.finditer, self._normalized(texts)
        sizes = np.array([len(pretoken[0].encode()) for text in texts for pretoken in find(text)], np.intp)
        lengths = self.vocabulary.lengths[ids.flat]
        return ids, np.isin(np.cumsum(lengths) - lengths, np.cumsum(sizes))

    def count_pretokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self.splitter.findall(text)) for text in self._normalized(texts)]

    def encode_pieces(self, pieces: Sequence[bytes]) -> list[list[int]]:
        # No multi-byte token contains 0xFF, so appending it disables the whole-word lookup and changes no merge.
        return [self.encoding._encode_single_piece(piece + b"\xff")[:-1] for piece in pieces]

    def last_merges(self, pieces: Sequence[bytes]) -> list[list[bytes] | None]:
        return [last_merge(piece, self.ranks) for piece in pieces]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [self.encoding.decode(row) for row in rows]

    def token_id(self, name: str) -> int | None:
        return self.special_tokens.get(name, self.ranks.get(name.encode()))

    def pipeline(self) -> object:
        return self.pattern, self.special_tokens, self.applies_nfc

    def with_tokens(self, tokens: Sequence[NewToken], size: int, names: Mapping[int, str]) -> Self:
        """A rank file needs no filler tokens: the special ids stay a gap in it."""
        ranks = self.ranks | {token.piece: token.id for token in tokens}
        return type(self)(self.source, ranks, self.pattern, self.special_tokens, self.applies_nfc)

    def with_pattern(self, pattern: str, example: str) -> Self:
        return type(self)(self.source, self.ranks, f"{pattern}|{self.pattern}", self.special_tokens, self.applies_nfc)

    def _named_special_tokens(self, names: Mapping[int, str]) -> dict[str, int]:
        ordinary = set(self.ranks.values())
        every = {id: name for name, id in self.special_tokens.items()} | dict(names)
        return {name: id for id, name in sorted(every.items()) if id not in ordinary}

    def with_special_names(self, names: Mapping[int, str]) -> Self:
        special = self._named_special_tokens(names)
        if special == self.special_tokens:
            return self
        return type(self)(self.source, self.ranks, self.pattern, special, self.applies_nfc)

    def save(self, path: Path) -> None:
        """Also write tiktoken.json, since a rank file states no split pattern, special ids or normalizer."""
        path.write_bytes(write_ranks(self.ranks))
        settings = {"version": 1, "pat_str": self.pattern, "special_tokens": self.special_tokens}
        if self.applies_nfc:
            settings["normalizer"] = "NFC"
        path.with_name(SETTINGS_FILE).write_bytes(json.dumps(settings, indent=2).encode())

    def to_json(self, added: Mapping[int, Document] | None = None) -> Document:
        added = added or {}
        special = self._named_special_tokens({id: token["content"] for id, token in added.items()})
        vocab = {byte_level_name(piece): self.ranks[piece] for piece in sorted(self.ranks, key=self.ranks.__getitem__)}
        return new_document(
            # tiktoken takes a whole pre-token that is in the vocabulary, whether or not merges lead to it.
            {"type": "BPE", "ignore_merges": True, "vocab": vocab | special, "merges": list_merges(vocab)},
            added_tokens=[added.get(id) or added_token(id, name) for name, id in special.items()],
            normalizer={"type": "NFC"} if self.applies_nfc else None,
            pre_tokenizer=self.json_pre_tokenizer(),
            decoder=dict(BYTE_LEVEL_STEP),
        )

    def json_pre_tokenizer(self) -> Document:
        """The pattern as a tokenizer.json's pre-tokenizer."""
        # tokenizers uses Oniguruma, where `{1,3}+` repeats the group and `$` matches at the end of any line.
        pattern = re.sub(r"(?<=\d\})\+", "", self.pattern).replace("+$|", r"+\z|")
        return pre_tokenizer_steps([pattern], byte_level=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self._ranks, self.pattern, self.special_tokens, self.applies_nfc)


def _saved_settings(path: Path | None) -> Document:
    """Return the settings that `save` wrote beside this rank file, if it did."""
    if not path or path.name not in (RankTokenizer.filename, "tokenizer.model"):
        return {}
    return read_json(settings) if (settings := path.with_name(SETTINGS_FILE)).is_file() else {}


def saved_pattern(path: Path) -> str | None:
    pattern = _saved_settings(path).get("pat_str")
    return pattern if isinstance(pattern, str) else None


def resolve_pattern(source: Source, pattern: str | None) -> str:
    """Check the `--pattern` given for a rank file. An alias stands for that tokenizer's pattern."""
    known = {entry.alias: entry.pattern for entry in catalog.entries() if entry.pattern}
    if not pattern:
        raise TokstatError(
            f"{source.path} is a rank file, which does not say how text is split. "
            f"Add --pattern with its regular expression, or with the name of one: {', '.join(known)}."
        )
    if pattern in known.values():
        return pattern
    entry = catalog.by_alias(pattern)
    if entry and not entry.pattern:
        raise TokstatError(f"--pattern {pattern}: that tokenizer is not a rank file. These are: {', '.join(known)}.")
    pattern = entry.pattern if entry and entry.pattern else pattern
    try:
        covers = _covers(pattern, "Ab 12,\tж語\n")
    except ValueError as error:
        raise TokstatError(f"--pattern is not a regular expression that tiktoken reads: {reason(error)}.") from error
    if not covers:
        raise TokstatError(
            f"--pattern {pattern} would skip some text, or match none. "
            f"Give the model's own, or one of {', '.join(known)}."
        )
    return pattern
