"""Mistral's tekken files: a rank file, its split pattern and its special tokens, in JSON."""

import json
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from tokstat.errors import TokstatError
from tokstat.store import sample_lines
from tokstat.tokenizer.base import (
    Document,
    Source,
    Tokenizer,
    check_ids,
)
from tokstat.tokenizer.ranks import RankTokenizer

# Early tekken files name none of their special tokens. mistral-common gives the first ids these names.
_EARLY_TEKKEN_NAMES = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]"),
    *("[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]"),
    *("[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)
_BYTES = [bytes([byte]) for byte in range(256)]
# Where the patterns in use differ: letter case, contractions, digits, slashes and line ends.
_EDGES = ("camelCase HTTPServer it's I'LL 'The' 1234567 a/b.\n/c", " two  spaces \n\n\tend ")


class TekkenTokenizer(RankTokenizer):
    format = "tekken"
    filename = "tekken.json"
    can_skip_ids = False

    @classmethod
    def from_document(cls, source: Source, document: Document) -> Self:
        """The first ids are special. The file lists more ranks than the vocabulary's size, and those are not used."""
        config = document["config"]
        first = config["default_num_special_tokens"]
        check_ids(source, [first])
        in_use = document["vocab"][: config["default_vocab_size"] - first]
        ranks = {a2b_base64(token["token_bytes"]): first + token["rank"] for token in in_use}
        listed = {token["rank"]: token["token_str"] for token in document.get("special_tokens") or ()}
        names = listed or dict(enumerate(_EARLY_TEKKEN_NAMES))
        special_tokens = {names.get(id, f"<SPECIAL_{id}>"): id for id in range(first)}
        return cls(source, ranks, config["pattern"], special_tokens)

    def roles(self) -> dict[str, str]:
        """The format fixes these names: mistral-common looks up each role by them."""
        return {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}

    def with_special_names(self, names: Mapping[int, str]) -> Self:
        return self

    def save(self, path: Path) -> None:
        """Write the base's file with the new tokens in place of its unused ranks."""
        assert self.source.path
        document, ranks = json.loads(self.source.path.read_bytes()), self.ranks
        config = document["config"]
        first = config["default_num_special_tokens"]
        if max(ranks.values()) + 1 != first + len(ranks):
            raise TokstatError(
                f"{self.name}: a tekken file cannot skip ids, and the plan's ids begin after a gap. "
                "Extend the model's tokenizer.json instead."
            )
        document["vocab"] = document["vocab"][: config["default_vocab_size"] - first]
        for piece in sorted(ranks, key=ranks.__getitem__)[len(document["vocab"]) :]:
            text = piece.decode(errors="ignore")
            entry = {"rank": ranks[piece] - first, "token_bytes": b2a_base64(piece, newline=False).decode()}
            document["vocab"].append({**entry, "token_str": text if text.encode() == piece else None})
        config |= {"pattern": self.pattern, "num_vocab_tokens": len(ranks), "default_vocab_size": first + len(ranks)}
        path.write_bytes(json.dumps(document, ensure_ascii=False).encode())


def has_tekkens_layout(tokenizer: Tokenizer) -> bool:
    """Whether the vocabulary opens as a tekken file's must: special tokens, then the 256 bytes in order."""
    pieces = tokenizer.vocabulary.pieces
    first = pieces.index(b"\0") if b"\0" in pieces else 0
    return (
        first > 0
        and pieces[first : first + 256] == _BYTES
        and tokenizer.byte_level
        and tokenizer.format == "tokenizer.json"
    )


def disagreement(tekken: Tokenizer, converted: Tokenizer) -> str | None:
    """Describe how a tokenizer.json differs from the tekken file that it was converted from, or return None.

    Some of Mistral's conversions have another model's split pattern.
    """
    texts = [*_EDGES, *sample_lines()]
    pairs = zip(tekken.ids(texts).tolist(), converted.ids(texts).tolist(), strict=True)
    differing = sum(ours != theirs for ours, theirs in pairs)
    return f"it gives other ids on {differing:,} of {len(texts):,} test lines" if differing else None
