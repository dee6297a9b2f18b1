"""The parts of a tokenizer.json, from which the other formats build one."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, AnyStr, Self

from tokstat.tokenizer.base import Document

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_LEVEL = {byte: chr(byte) for byte in _VISIBLE} | {
    byte: chr(0x100 + index) for index, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE)))
}
"""The character that a byte-level vocabulary writes for each byte."""
BYTE_LEVEL_STEP = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
"""The names of the fallback bytes."""
Parts = list[list[Any]]
"""Each token with its type id, as in `[["<s>", 0], ["$A", 0]]`; `$A` and `$B` stand for the texts."""


def byte_level_name(piece: bytes) -> str:
    return piece.decode("latin-1").translate(BYTE_LEVEL)


def steps(component: Document | None) -> Iterator[Document]:
    """Yield the steps of a normalizer or pre-tokenizer, with nested sequences flattened."""
    if component and component["type"] == "Sequence":
        for step in component.get("normalizers") or component.get("pretokenizers") or ():
            yield from steps(step)
    elif component:
        yield component


def pre_tokenizer_steps(patterns: Iterable[str], byte_level: bool) -> Document:
    """Make a pre-tokenizer that splits by each pattern in turn."""
    last = [dict(BYTE_LEVEL_STEP)] if byte_level else []
    return {"type": "Sequence", "pretokenizers": [*map(split_step, patterns), *last]}


def names_in(model: Document) -> dict[int, str]:
    """Return the tokens of a tokenizer.json's model, by id."""
    if isinstance(model["vocab"], list):
        return {id: name for id, (name, _) in enumerate(model["vocab"])}
    return {id: name for name, id in model["vocab"].items()}


def merges_in(model: Document) -> Iterator[list[str]]:
    """Yield a BPE model's merges as pairs. Older files write each as one string."""
    return (merge.split(" ") if isinstance(merge, str) else merge for merge in model.get("merges", ()))


def split_step(pattern: str) -> Document:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def keeps_matches(step: Document) -> bool:
    """Whether this step of a pre-tokenizer makes a pre-token of each match of a regular expression."""
    if step["type"] != "Split" or "Regex" not in step["pattern"]:
        return False
    return bool(step["behavior"] == "Isolated" or (step["behavior"] == "Removed" and step.get("invert")))


def added_token(id: int, content: str, special: bool = True, normalized: bool = False) -> Document:
    matching = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": normalized}
    return {"id": id, "content": content, **matching, "special": special}


def new_document(model: Document, **parts: Any) -> Document:
    absent = dict.fromkeys(["truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder"])
    return {"version": "1.0", **absent, **parts, "model": model}


def all_merges(names: Iterable[str], vocabulary: Container[str]) -> Iterator[list[str]]:
    """Yield every way to merge each name from two tokens. SentencePiece and tiktoken accept any of them."""
    for name in names:
        for cut in range(1, len(name)):
            if name[:cut] in vocabulary and name[cut:] in vocabulary:
                yield [name[:cut], name[cut:]]


def list_merges(ranks: Mapping[str, float]) -> list[list[str]]:
    """Turn each token's rank into a list of merges, lowest rank first."""
    return list(all_merges(sorted(ranks, key=ranks.__getitem__), ranks))


def last_merge(piece: AnyStr, ranks: Mapping[AnyStr, float]) -> list[AnyStr] | None:
    """Return the two parts that BPE joins last to build `piece`, or None if it never builds it."""
    parts, never = [piece[at : at + 1] for at in range(len(piece))], float("inf")
    pairs = [ranks.get(piece[at : at + 2], never) for at in range(len(piece) - 1)]
    while len(parts) > 2 and (best := min(pairs)) < never:
        at = pairs.index(best)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
        del pairs[at]
        if at:
            pairs[at - 1] = ranks.get(parts[at - 1] + parts[at], never)
        if at < len(pairs):
            pairs[at] = ranks.get(parts[at] + parts[at + 1], never)
    return parts if len(parts) == 2 else None


@dataclass(frozen=True)
class Framing:
    """The special tokens that a tokenizer puts around one text, and around a pair of texts."""

    single: Parts
    pair: Parts

    @classmethod
    def repeating(cls, single: Parts) -> Self:
        """Frame a pair as two single texts, as transformers does for `add_bos_token` and `add_eos_token`."""
        return cls(single, single + [["$B" if name == "$A" else name, 1] for name, _ in single])

    @classmethod
    def between(cls, opening: str | None, closing: str | None) -> Self:
        return cls.repeating([[name, 0] for name in (opening, "$A", closing) if name])

    @classmethod
    def of(cls, post_processor: dict[str, Any] | None) -> Self:
        """Find the framing by running a tokenizer.json's post-processor."""
        import tokenizers

        model = {"type": "WordLevel", "vocab": {"$A": 0, "$B": 1}, "unk_token": "$A"}
        probe = tokenizers.Tokenizer.from_str(json.dumps({"model": model, "post_processor": post_processor}))
        encodings = probe.encode("$A"), probe.encode("$A", "$B")
        return cls(*([list(part) for part in zip(one.tokens, one.type_ids, strict=True)] for one in encodings))

    def post_processor(self, id_of: Callable[[str], int | None]) -> dict[str, Any]:
        def template(parts: Parts) -> list[dict[str, Any]]:
            return [
                {"Sequence": {"id": name[1], "type_id": kind}}
                if name in ("$A", "$B")
                else {"SpecialToken": {"id": name, "type_id": kind}}
                for name, kind in parts
            ]

        names = [name for name, _ in self.single + self.pair if name not in ("$A", "$B")]
        return {
            "type": "TemplateProcessing",
            "single": template(self.single),
            "pair": template(self.pair),
            "special_tokens": {name: {"id": name, "ids": [id_of(name)], "tokens": [name]} for name in names},
        }
