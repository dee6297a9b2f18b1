"""A plan applied to a tokenizer.json, and the parts from which the other formats build one."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

from tokstat.extend.plan import Plan
from tokstat.tokenizer.tokenizer_json import BYTE_LEVEL, JsonTokenizer

Document = dict[str, Any]


def byte_level_name(piece: bytes) -> str:
    return piece.decode("latin-1").translate(BYTE_LEVEL)


def name_of(piece: bytes, tokenizer: JsonTokenizer) -> str:
    """A piece of a plan as this vocabulary writes it."""
    if tokenizer.algorithm == "wordpiece" and piece.startswith(b"##"):
        return str(tokenizer.backend.model.continuing_subword_prefix) + piece[2:].decode()
    return byte_level_name(piece) if tokenizer.byte_level else piece.decode().replace(" ", tokenizer.space)


def splits(names: Iterable[str], vocabulary: Container[str]) -> Iterator[list[str]]:
    """Every way to merge each name from two tokens. SentencePiece and tiktoken take any of them."""
    for name in names:
        for cut in range(1, len(name)):
            if name[:cut] in vocabulary and name[cut:] in vocabulary:
                yield [name[:cut], name[cut:]]


def added_token(id: int, content: str, special: bool = True, normalized: bool = False) -> Document:
    matching = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": normalized}
    return {"id": id, "content": content, **matching, "special": special}


def new_document(model: Document, **parts: Any) -> Document:
    absent = dict.fromkeys(["truncation", "padding", "normalizer", "pre_tokenizer", "post_processor", "decoder"])
    return {"version": "1.0", **absent, **parts, "model": model}


def prefix_with(name: str, id: int) -> Document:
    """The post-processor that opens each text with a BOS token."""

    def part(sequence: str, type_id: int) -> list[Document]:
        return [{"SpecialToken": {"id": name, "type_id": type_id}}, {"Sequence": {"id": sequence, "type_id": type_id}}]

    return {
        "type": "TemplateProcessing",
        "single": part("A", 0),
        "pair": part("A", 0) + part("B", 1),
        "special_tokens": {name: {"id": name, "ids": [id], "tokens": [name]}},
    }


def extend(plan: Plan, base: JsonTokenizer, reserved: Mapping[int, str]) -> JsonTokenizer:
    model = dict(base.document["model"])
    if isinstance(model["vocab"], list):
        names = {id: name for id, (name, _) in enumerate(model["vocab"])}
    else:
        names = {id: name for name, id in model["vocab"].items()}
    # The library numbers an added token that the model lacks after the model's last id, so it would move.
    added = {token["id"]: token["content"] for token in base.document.get("added_tokens") or ()}
    old = {**reserved, **added, **names}
    names = dict(sorted((old | {token.id: name_of(token.piece, base) for token in plan.tokens}).items()))
    if isinstance(model["vocab"], list):
        scores = dict(enumerate(score for _, score in model["vocab"]))
        lowest = min(scores.values())  # a lower one would change what UNK costs, and so the ids of other text
        scores |= {token.id: token.score for token in plan.tokens}
        model["vocab"] = [[name, scores.get(id, lowest)] for id, name in names.items()]
    else:
        model["vocab"] = {name: id for id, name in names.items()}
    if base.algorithm == "bpe":
        model["merges"] = _merges(plan, base, old, names.__getitem__, model["vocab"])
    return JsonTokenizer(base.source, {**base.document, "model": model})


def _merges(
    plan: Plan, base: JsonTokenizer, old: Mapping[int, str], name: Callable[[int], str], vocabulary: Container[str]
) -> list[Any]:
    stored = base.document["model"]["merges"]
    as_text = bool(stored) and isinstance(stored[0], str)
    if plan.replacing:
        gone = {old[token.id] for token in plan.tokens}
        pairs = (merge.split(" ") if as_text else merge for merge in stored)
        stored = [merge for merge, pair in zip(stored, pairs, strict=True) if gone.isdisjoint([*pair, "".join(pair)])]
    new = [list(map(name, token.parents)) for token in plan.tokens if token.parents]
    new = _reviving(plan, base, vocabulary) + new
    return [*stored, *(map(" ".join, new) if as_text else new)]


def _reviving(plan: Plan, base: JsonTokenizer, vocabulary: Container[str]) -> list[list[str]]:
    """The merges by which a new token completes a base token that no merge reached; Llama 3 has hundreds of those.

    tiktoken and SentencePiece make these merges unasked, so the formats agree only if tokenizer.json lists them.
    """
    new = {name_of(token.piece, base) for token in plan.tokens}
    added = {token["content"] for token in base.document.get("added_tokens") or ()}
    old = base.document["model"]["vocab"]
    names = (name for name in sorted(old, key=old.get) if name in vocabulary and name not in added)
    pairs = [pair for pair in splits(names, vocabulary) if not new.isdisjoint(pair)]
    return [pair for pair, ids in zip(pairs, spell(base, map("".join, pairs)), strict=True) if len(ids) > 1]


def spell(tokenizer: JsonTokenizer, names: Iterable[str]) -> list[list[int]]:
    """What the model alone makes of each name, without the shortcut that looks whole words up."""
    model = tokenizer.backend.model
    if shortcut := getattr(model, "ignore_merges", False):
        model.ignore_merges = False
    try:
        return [[token.id for token in model.tokenize(name)] for name in names]
    finally:
        if shortcut:
            model.ignore_merges = True
