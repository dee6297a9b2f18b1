"""The files that stand beside a tokenizer: the ids that they reserve, and the config that `AutoTokenizer` reads."""

import json
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError
from tokstat.loaders.hub import hub_file
from tokstat.loaders.tokenizer import Tokenizer
from tokstat.loaders.tokenizer_json import JsonTokenizer

CONFIG_FILE = "tokenizer_config.json"
TEMPLATE_FILE = "chat_template.jinja"
_PLAIN_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")

# Model-specific classes supply these when a config leaves them out. The first name that the tokenizer has is taken.
_USUAL_ROLES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "unk_token": ("<unk>", "[UNK]", "<|endoftext|>"),
    "pad_token": ("<pad>", "[PAD]"),
    "cls_token": ("[CLS]",),
    "sep_token": ("[SEP]",),
    "mask_token": ("<mask>", "[MASK]"),
}


def _find(base: Tokenizer, filename: str) -> Path | None:
    source = base.source
    if source.repository is None:
        return None
    if Path(source.repository).is_dir():
        return path if (path := Path(source.repository, filename)).is_file() else None
    return hub_file(source.repository, filename, source.revision)


def _read(base: Tokenizer, filename: str) -> dict[str, Any]:
    path = _find(base, filename)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise TokstatError(f"{path} cannot be read as JSON ({error}). Get the file again.") from error


def configured_tokens(base: Tokenizer) -> dict[int, str]:
    """The model's added tokens by id, including those that the vocabulary file itself does not hold."""
    by_name = {**_read(base, "added_tokens.json"), **base.source.special_tokens}
    listed = _read(base, CONFIG_FILE).get("added_tokens_decoder", {})
    return {id: name for name, id in by_name.items()} | {int(id): token["content"] for id, token in listed.items()}


def first_free_id(base: Tokenizer) -> int:
    return max(len(base.vocabulary.pieces), base.source.next_id or 0, *(id + 1 for id in configured_tokens(base)))


def _class_defaults(base: JsonTokenizer) -> dict[str, Any]:
    added = {token["content"] for token in base.document.get("added_tokens") or ()}
    config: dict[str, Any] = {}
    for role, names in _USUAL_ROLES.items():
        if name := next((name for name in names if name in added), None):
            config[role] = name
    if {"<s>", "</s>", "<mask>"} <= added:  # RoBERTa and its kin
        config |= {"cls_token": "<s>", "sep_token": "</s>"}
    if base.algorithm == "wordpiece":
        config["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return config


def write_config(base: JsonTokenizer, folder: Path) -> None:
    """The base's own config and chat template, under the one class that loads tokenizer.json as it stands."""
    own = _read(base, "special_tokens_map.json") | _read(base, CONFIG_FILE)
    defaults = {} if own.get("tokenizer_class") in _PLAIN_CLASSES else _class_defaults(base)
    config: dict[str, Any] = {"clean_up_tokenization_spaces": False} | defaults | own
    for name, id in _read(base, "added_tokens.json").items():
        config.setdefault("added_tokens_decoder", {}).setdefault(str(id), {"content": name, "special": False})
    for stale in ("auto_map", "name_or_path", "tokenizer_file", "vocab_size"):
        config.pop(stale, None)
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / CONFIG_FILE).write_bytes(json.dumps(config, indent=2, ensure_ascii=False).encode() + b"\n")
    if template := _find(base, TEMPLATE_FILE):
        (folder / TEMPLATE_FILE).write_bytes(template.read_bytes())
