"""tiktoken's rank files, and Mistral's tekken files, which wrap one."""

import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import regex
import tiktoken

from tokstat.store import sample_lines
from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Format, Ids, Located, Source, Span, Tokenizer, Vocabulary, check_ids

# Early tekken files name none of their special tokens. mistral-common gives the first ids these names.
_EARLY_TEKKEN_NAMES = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)


def recognises(content: bytes) -> bool:
    return re.match(rb"[A-Za-z0-9+/]+=* \d+\r?\n", content) is not None


def read_ranks(content: bytes) -> dict[bytes, int]:
    """Each line holds a token in base64 and its rank."""
    fields = content.split()
    return dict(zip(map(a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True))


def write_ranks(ranks: Mapping[bytes, int]) -> bytes:
    ordered = sorted(ranks, key=ranks.__getitem__)
    # Whisper has an empty token, which it writes as padding alone so that the line still has two fields.
    return b"".join(b"%s %d\n" % (b2a_base64(token, newline=False) or b"=", ranks[token]) for token in ordered)


def covers(pattern: str, text: str) -> bool:
    """Whether tiktoken, splitting by `pattern`, keeps all of `text` and finds no empty match, on which it panics."""
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"": 256}
    encoding = tiktoken.Encoding("bytes", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return encoding.encode_ordinary(text) == list(text.encode())


class RankTokenizer(Tokenizer):
    """`ranks` maps a token to its id, which is also its merge priority. `encoding` is the maker's object."""

    algorithm = "bpe"
    verbatim = True

    def __init__(
        self,
        source: Source,
        ranks: dict[bytes, int],
        pattern: str,
        special_tokens: Mapping[str, int],
        format: Format = "ranks",
    ) -> None:
        super().__init__(source)
        if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
            raise ValueError(f"it has no token for {len(missing)} of the 256 bytes")
        if len(set(ranks.values())) < len(ranks):
            raise ValueError("two of its tokens have the same rank")
        check_ids(source, ranks.values())
        check_ids(source, special_tokens.values())
        self.format = format
        if format == "ranks" and not catalog.by_hash(source.sha256):
            self.given_pattern = pattern
        self.ranks, self.pattern, self.special_tokens = ranks, pattern, dict(special_tokens)
        self.encoding = tiktoken.Encoding(source.name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def _read_vocabulary(self) -> Vocabulary:
        pieces = [b""] * (max([*self.ranks.values(), *self.special_tokens.values()]) + 1)
        for name, id_ in self.special_tokens.items():
            pieces[id_] = name.encode()
        for token, id_ in self.ranks.items():
            pieces[id_] = token
        special = np.ones(len(pieces), np.bool_)
        special[[id_ for token, id_ in self.ranks.items() if token]] = False
        return Vocabulary(pieces, special)

    def ids(self, texts: Sequence[str]) -> Ids:
        # A plain loop: tiktoken's batch call is slower.
        return Ids.of([self.encoding.encode_to_numpy(text, disallowed_special=()) for text in texts])

    @cached_property
    def splitter(self) -> "regex.Pattern[str]":
        """The pattern as tiktoken reads it, since tiktoken does not show its splits: with set operations such as
        `&&`, simple case folding, and `\\x{…}` for a code point."""

        def escape(found: re.Match[str]) -> str:
            return f"\\U{int(found[1], 16):08x}" if found[1] else found[0]

        return regex.compile("(?V1-f)" + re.sub(r"\\(?:[xuU]\{([0-9A-Fa-f]+)\}|.)", escape, self.pattern))

    def locate(self, texts: Sequence[str]) -> Located:
        """tiktoken leaves out the text that its pattern does not match."""
        ids = self.ids(texts)
        spans: list[list[Span]] = []
        for segment, text in enumerate(texts):
            matched = (at for found in self.splitter.finditer(text) for at in range(*found.span()))
            owners = [at for at in matched for _ in text[at].encode()]
            edges = [0, *np.cumsum(self.vocabulary.lengths.take(ids[segment])).tolist()]
            if edges[-1] != len(owners):
                raise ValueError("its pattern skips some of the text")
            spans.append([(owners[start], owners[end - 1] + 1) for start, end in pairwise(edges)])
        return Located(ids, spans)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.ranks, self.pattern, self.special_tokens, self.format)


def from_tekken(source: Source, document: dict[str, Any]) -> RankTokenizer:
    """The first ids are special, and the ranks past the vocabulary's size are listed but not in use."""
    config = document["config"]
    first = config["default_num_special_tokens"]
    check_ids(source, [first])
    in_use = document["vocab"][: config["default_vocab_size"] - first]
    ranks = {a2b_base64(token["token_bytes"]): first + token["rank"] for token in in_use}
    listed = document.get("special_tokens")
    names = {token["rank"]: token["token_str"] for token in listed} if listed else dict(enumerate(_EARLY_TEKKEN_NAMES))
    special_tokens = {names.get(id_, f"<SPECIAL_{id_}>"): id_ for id_ in range(first)}
    return RankTokenizer(source, ranks, config["pattern"], special_tokens, "tekken")


_BYTES = [bytes([byte]) for byte in range(256)]

# Where the patterns in use differ: letter case, contractions, digits, slashes and line ends.
_EDGES = ("camelCase HTTPServer it's I'LL 'The' 1234567 a/b.\n/c", " two  spaces \n\n\tend ")


def has_tekkens_layout(tokenizer: Tokenizer) -> bool:
    """Whether the vocabulary opens as a tekken file's must: special tokens, then the 256 bytes in order."""
    pieces = tokenizer.vocabulary.pieces
    first = pieces.index(b"\0") if b"\0" in pieces else 0
    return first > 0 and pieces[first : first + 256] == _BYTES and getattr(tokenizer, "byte_level", False)


def disagreement(tekken: Tokenizer, converted: Tokenizer) -> str | None:
    """How the two differ on text in many scripts, if they do."""
    texts = [*_EDGES, *sample_lines()]
    pairs = zip(tekken.ids(texts).tolist(), converted.ids(texts).tolist(), strict=True)
    differing = sum(ours != theirs for ours, theirs in pairs)
    return f"it gives other ids on {differing:,} of {len(texts):,} test lines" if differing else None
