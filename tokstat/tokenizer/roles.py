"""Which tokens are BOS, EOS, padding and the like, as a tokenizer's file, the catalog or a model's configs state it."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.model_folder import TOKENIZER_CONFIG, ModelFolder
from tokstat.tokenizer.ranks import RankTokenizer
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
"""In the order in which transformers gives ids to those that a vocabulary lacks."""
PLAIN_CLASS = "PreTrainedTokenizerFast"
"""It loads a tokenizer.json as it stands. transformers 5 also calls it TokenizersBackend."""
# The tekken format fixes these names: mistral-common looks each role up by it.
_TEKKEN_ROLES = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}


@dataclass(frozen=True)
class ClassDefaults:
    """One table of class_defaults.toml, which explains the fields."""

    model_types: list[str]
    config: dict[str, Any]
    own_ids: bool = False


@cache
def known_classes() -> dict[str, ClassDefaults]:
    tables = tomllib.loads(Path(__file__).with_name("class_defaults.toml").read_text(encoding="utf-8"))
    return {name: ClassDefaults(**table) for name, table in tables.items()}


def class_defaults(model: ModelFolder) -> ClassDefaults | None:
    """What the model's tokenizer class supplies; None if the class is not in the table."""
    named = model.settings(TOKENIZER_CONFIG).get("tokenizer_class") or model.config.get("tokenizer_class")
    if named in (PLAIN_CLASS, "TokenizersBackend") or not (named or model.config.get("model_type")):
        return ClassDefaults([], {})
    if named:
        return known_classes().get(str(named).removesuffix("Fast"))
    return next((one for one in known_classes().values() if model.config["model_type"] in one.model_types), None)


def token_id(tokenizer: Tokenizer, name: str) -> int | None:
    """The id of a token, spelled as a config spells it."""
    if isinstance(tokenizer, SentencePieceTokenizer):
        id: int = tokenizer.processor.piece_to_id(name)
        return id if tokenizer.processor.id_to_piece(id) == name else None
    if isinstance(tokenizer, RankTokenizer):
        return tokenizer.special_tokens.get(name, tokenizer.ranks.get(name.encode()))
    assert isinstance(tokenizer, JsonTokenizer)
    vocab = tokenizer.document["model"]["vocab"]
    added = {token["content"]: token["id"] for token in tokenizer.document.get("added_tokens") or ()}
    if name in added or isinstance(vocab, dict):
        return added[name] if name in added else vocab.get(name)  # type: ignore[no-any-return]
    return next((id for id, (piece, _) in enumerate(vocab) if piece == name), None)


def own_roles(tokenizer: Tokenizer) -> dict[str, str]:
    """The roles that the tokenizer's file states, with those that the catalog knows for that very file."""
    roles: dict[str, str] = {}
    if isinstance(tokenizer, SentencePieceTokenizer):
        library = tokenizer.processor
        ids = {"bos": library.bos_id(), "eos": library.eos_id(), "unk": library.unk_id(), "pad": library.pad_id()}
        roles = {f"{role}_token": library.id_to_piece(id) for role, id in ids.items() if id >= 0}
    elif isinstance(tokenizer, JsonTokenizer):
        added = {token["id"]: token["content"] for token in tokenizer.document.get("added_tokens") or ()}
        if unk := added.get(tokenizer.vocabulary.unk_id):
            roles["unk_token"] = unk
        if padding := tokenizer.document.get("padding"):
            roles["pad_token"] = padding["pad_token"]
    elif tokenizer.format == "tekken":
        roles = dict(_TEKKEN_ROLES)
    if entry := catalog.by_hash(tokenizer.source.sha256):
        roles |= entry.roles
    return {role: name for role, name in roles.items() if token_id(tokenizer, name) is not None}


def stated_config(model: ModelFolder) -> dict[str, Any]:
    """tokenizer_config.json with special_tokens_map.json, which transformers reads only beside an older config."""
    config = model.settings(TOKENIZER_CONFIG)
    if "added_tokens_decoder" in config:
        return config
    for key, value in model.settings("special_tokens_map.json").items():
        config[key] = list(map(_marked, value)) if isinstance(value, list) else _marked(value)
    return config


def _marked(token: Any) -> Any:
    """In tokenizer_config.json, a token with settings must say what it is."""
    is_token = isinstance(token, dict) and "content" in token
    return {"__type": "AddedToken", **token, "special": True} if is_token else token


def _name(token: Any) -> str | None:
    name = token.get("content") if isinstance(token, dict) else token
    return name if isinstance(name, str) and name else None


def roles_in(config: dict[str, Any]) -> dict[str, str]:
    """The named roles of a config: the usual ones, and then a model's own, such as `image_token`."""
    extra = config.get("extra_special_tokens")
    stated = dict.fromkeys(ROLES) | {key: value for key, value in config.items() if key.endswith("_token")}
    stated |= extra if isinstance(extra, dict) else {}
    return {role: name for role, token in stated.items() if (name := _name(token))}


def special_tokens_in(config: dict[str, Any]) -> list[str]:
    """The tokens of `roles_in`, and then those that a config lists without a role."""
    extra = config.get("extra_special_tokens")
    listed = extra if extra and isinstance(extra, list) else config.get("additional_special_tokens") or ()
    return list(dict.fromkeys([*roles_in(config).values(), *filter(None, map(_name, listed))]))
