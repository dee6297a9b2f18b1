"""tiktoken's rank files, and Mistral's tekken files, which wrap one."""

import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tiktoken

from tokstat.loaders.tokenizer import Format, Ids, Source, Tokenizer, Vocabulary


def recognises(content: bytes) -> bool:
    return re.match(rb"[A-Za-z0-9+/]+=* \d+\r?\n", content) is not None


def read_ranks(content: bytes) -> dict[bytes, int]:
    """Each line holds a token in base64 and its rank."""
    fields = content.split()
    return dict(zip(map(a2b_base64, fields[::2]), map(int, fields[1::2]), strict=True))


def write_ranks(ranks: Mapping[bytes, int]) -> bytes:
    ordered = sorted(ranks, key=ranks.__getitem__)
    return b"".join(b"%s %d\n" % (b2a_base64(token, newline=False), ranks[token]) for token in ordered)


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
        self.format = format
        self.ranks, self.pattern, self.special_tokens = ranks, pattern, dict(special_tokens)
        self.encoding = tiktoken.Encoding(source.name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def _read_vocabulary(self) -> Vocabulary:
        pieces = [b""] * (max([*self.ranks.values(), *self.special_tokens.values()]) + 1)
        for name, id_ in self.special_tokens.items():
            pieces[id_] = name.encode()
        for token, id_ in self.ranks.items():
            pieces[id_] = token
        special = np.ones(len(pieces), np.bool_)
        special[list(self.ranks.values())] = False
        return Vocabulary(pieces, special)

    def ids(self, texts: Sequence[str]) -> Ids:
        # A plain loop: tiktoken's batch call is slower.
        return Ids.of([self.encoding.encode_to_numpy(text, disallowed_special=()) for text in texts])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self.ranks, self.pattern, self.special_tokens, self.format)


def from_tekken(source: Source, document: dict[str, Any]) -> RankTokenizer:
    """The first ids are special, and the ranks past the vocabulary's size are listed but not in use."""
    config = document["config"]
    first = config["default_num_special_tokens"]
    in_use = document["vocab"][: config["default_vocab_size"] - first]
    ranks = {a2b_base64(token["token_bytes"]): first + token["rank"] for token in in_use}
    # Early files name none of their special tokens; these three stand first in every one.
    names = dict(enumerate(["<unk>", "<s>", "</s>"]))
    names |= {token["rank"]: token["token_str"] for token in document.get("special_tokens") or ()}
    special_tokens = {names.get(id_, f"<SPECIAL_{id_}>"): id_ for id_ in range(first)}
    return RankTokenizer(source, ranks, config["pattern"], special_tokens, "tekken")
