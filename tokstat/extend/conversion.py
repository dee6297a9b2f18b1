"""A base of any format as the tokenizer.json that behaves as its model does."""

from typing import Any

from tokstat.extend.class_pipeline import class_stages, differs_only_beside_special_tokens
from tokstat.extend.conventions import Conventions
from tokstat.extend.formats import ranks, sentencepiece
from tokstat.extend.formats.tokenizer_json import Document
from tokstat.extend.framing import Framing
from tokstat.extend.stages import Extendable, splits_at_spaces
from tokstat.tokenizer.ranks import RankTokenizer
from tokstat.tokenizer.roles import token_id
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer


def with_special_tokens(base: RankTokenizer, conventions: Conventions) -> RankTokenizer:
    """A rank file with the model's own names for its special ids."""
    ordinary = set(base.ranks.values())
    names = {id: name for name, id in base.special_tokens.items()} | conventions.names
    special = {name: id for id, name in sorted(names.items()) if id not in ordinary}
    if special == base.special_tokens:
        return base
    return RankTokenizer(base.source, base.ranks, base.pattern, special, base.format)


def convert(base: Extendable, conventions: Conventions, phrases: bool = False) -> JsonTokenizer:
    """`base` itself, if it is a tokenizer.json that treats special tokens and frames a text as the model does."""
    if isinstance(base, JsonTokenizer):
        converted = _following_class(base, conventions)
    elif isinstance(base, SentencePieceTokenizer):
        converted = _from_sentencepiece(base, conventions, phrases)
    else:
        document = ranks.as_document(base, with_special_tokens(base, conventions).special_tokens)
        document["added_tokens"] = [conventions.added.get(token["id"], token) for token in document["added_tokens"]]
        converted = JsonTokenizer(base.source, document)
    if Framing.of(converted.document.get("post_processor")) == conventions.framing:
        return converted
    ids = {name: id for id, name in conventions.names.items()}
    post_processor = conventions.framing.post_processor(lambda name: ids.get(name, token_id(converted, name)))
    return JsonTokenizer(base.source, converted.document | {"post_processor": post_processor})


def _following_class(base: JsonTokenizer, conventions: Conventions) -> JsonTokenizer:
    stages = class_stages(base.document, conventions)
    if stages and differs_only_beside_special_tokens(base.document, stages):
        return JsonTokenizer(base.source, base.document | stages)
    return base


def _from_sentencepiece(base: SentencePieceTokenizer, conventions: Conventions, phrases: bool) -> JsonTokenizer:
    document = sentencepiece.as_document(base)
    with_class = JsonTokenizer(base.source, document | class_stages(document, conventions))
    if not with_class.byte_level and not (phrases and splits_at_spaces(with_class)):
        document = with_class.document
    added = {token["id"]: token for token in document["added_tokens"]}
    for id, token in sorted(conventions.added.items()):
        if id in added or id >= len(base.proto.pieces) or base.vocabulary.special[id]:
            _name(document["model"], id, token["content"], base)
        if id in added or id >= len(base.proto.pieces) or token_id(base, token["content"]) == id:
            # The library would give a normalized token the dummy prefix, and so match it only after a space.
            added[id] = token | {"normalized": token["normalized"] and not base.adds_space}
    return JsonTokenizer(base.source, document | {"added_tokens": [added[id] for id in sorted(added)]})


def _name(model: Document, id: int, name: str, base: SentencePieceTokenizer) -> None:
    """Give a reserved piece, or an id past the file's, the name that the model's config has for it."""
    vocab: Any = model["vocab"]
    if isinstance(vocab, dict):
        if id < len(base.proto.pieces) and vocab.get(old := base.proto.pieces[id].piece) == id:
            del vocab[old]
        vocab[name] = id
        return
    if id >= len(vocab):
        lowest = min(score for _, score in vocab)
        vocab += [[f"<|unused_{gap}|>", lowest] for gap in range(len(vocab), id + 1)]
    vocab[id][0] = name
