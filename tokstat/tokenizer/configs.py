"""Reading and writing a model's JSON configs as transformers does, and removing private details from them."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from tokstat.errors import TokstatError
from tokstat.tokenizer.hub import parse_hub_id

ID_KEYS = ("_token_id", "_token_ids", "_token_index")
"""How the keys end under which a config names token ids."""

# JSON has no infinity or NaN, so transformers 5 writes {"__float__": "Infinity"}. Version 4 wrote the bare word.
_FLOAT_TAG = "__float__"
_SPECIAL_FLOATS = ("Infinity", "-Infinity", "NaN")


def _untagged(item: dict[str, Any]) -> Any:
    return float(item[_FLOAT_TAG]) if len(item) == 1 and item.get(_FLOAT_TAG) in _SPECIAL_FLOATS else item


def _tagged(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _tagged(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_tagged, content))
    return {_FLOAT_TAG: json.dumps(content)} if isinstance(content, float) and not math.isfinite(content) else content


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes(), object_hook=_untagged)
    except (OSError, ValueError, RecursionError) as error:
        raise TokstatError(f"{path} cannot be read as JSON ({error}). Get the file again.") from error
    if not isinstance(content, dict):
        raise TokstatError(f"{path} does not hold a JSON object. Get the file again.")
    return content


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    # A lone surrogate, which JSON can escape and UTF-8 cannot hold, stays an escape.
    text = json.dumps(_tagged(content), indent=2, ensure_ascii=False)
    path.write_bytes(text.encode(errors="backslashreplace") + b"\n")


def nested_items(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield (key, value) for every entry of a config, at any depth."""
    for key, value in config.items():
        yield from nested_items(value) if isinstance(value, dict) else [(key, value)]


def is_access_token(key: str, value: object) -> bool:
    """Return whether a config entry is a Hub access token. Older versions of transformers saved those."""
    return key.endswith("token") and isinstance(value, str) and bool(re.fullmatch(r"hf_\w+", value))


def _is_private(key: str, value: object) -> bool:
    if not isinstance(value, str) or not value:
        return False
    if is_access_token(key, value):
        return True
    if key.endswith("name_or_path"):
        return not parse_hub_id(value) or Path(value).exists()
    path = PureWindowsPath(value)  # this class splits at both kinds of slash
    if key.endswith("_file"):
        return path.name != value
    if key.endswith(("_path", "_dir")):
        return bool(path.anchor) or value.startswith(("~", ".."))
    return False


def without_local_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config without the entries in which transformers saved a local path or an access token."""
    return {
        key: without_local_paths(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not _is_private(key, value)
    }


def remaining_paths(config: Mapping[str, Any]) -> list[str]:
    """Return the keys whose local paths are kept, since the model may need them. LLaVA's vision tower is one."""
    texts = {key: value for key, value in nested_items(without_local_paths(config)) if isinstance(value, str)}
    return [
        key for key, value in texts.items() if re.fullmatch(r"([A-Za-z]:|~|\.\.)?([/\\][^/\\\n]+){2,}[/\\]?", value)
    ]


def embedding_width(config: dict[str, Any]) -> int | None:
    """Return the length of an embedding row, if the config states it under one of the usual keys."""
    keys = ("embedding_size", "word_embed_proj_dim", "hidden_size", "d_model", "n_embd", "dim")
    return next((width for width in map(text_config(config).get, keys) if type(width) is int), None)


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a config that describes the language model."""
    return nested if isinstance(nested := config.get("text_config"), dict) else config
