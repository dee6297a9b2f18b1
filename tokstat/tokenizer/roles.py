"""Which tokens are BOS, EOS, padding and the like, as a tokenizer's file, the catalog or a model's configs state it."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.model_folder import TOKENIZER_CONFIG, ModelFolder

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
"""In the order in which transformers gives ids to those that a vocabulary lacks."""
PLAIN_CLASS = "PreTrainedTokenizerFast"
"""The class that loads a tokenizer.json unchanged. transformers 5 also calls it TokenizersBackend."""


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
    """Look up the defaults of the model's tokenizer class. None if the class is not in the table."""
    named = model.settings(TOKENIZER_CONFIG).get("tokenizer_class") or model.config.get("tokenizer_class")
    if named in (PLAIN_CLASS, "TokenizersBackend") or not (named or model.config.get("model_type")):
        return ClassDefaults([], {})
    if named:
        return known_classes().get(str(named).removesuffix("Fast"))
    return next((one for one in known_classes().values() if model.config["model_type"] in one.model_types), None)


def own_roles(tokenizer: Tokenizer) -> dict[str, str]:
    """The roles that the tokenizer's file states, with those that the catalog knows for that very file."""
    roles = tokenizer.roles()
    if entry := catalog.by_hash(tokenizer.source.sha256):
        roles |= entry.roles
    return {role: name for role, name in roles.items() if tokenizer.token_id(name) is not None}


def stated_config(model: ModelFolder) -> dict[str, Any]:
    """Read tokenizer_config.json. As transformers does, merge in special_tokens_map.json only for older configs."""
    config = model.settings(TOKENIZER_CONFIG)
    if "added_tokens_decoder" in config:
        return config
    for key, value in model.settings("special_tokens_map.json").items():
        config[key] = list(map(_marked, value)) if isinstance(value, list) else _marked(value)
    return config


def _marked(token: Any) -> Any:
    """Add the `__type` that tokenizer_config.json requires of a token that has settings."""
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
