"""The files beside an extended tokenizer.json, from which `AutoTokenizer` takes roles, padding and chat templates."""

from pathlib import Path
from typing import Any

from tokstat.extend.conventions import Conventions
from tokstat.progress import notice
from tokstat.tokenizer.configs import remaining_paths, without_local_paths, write_json
from tokstat.tokenizer.model_folder import TEMPLATES, TOKENIZER_CONFIG
from tokstat.tokenizer.roles import PLAIN_CLASS
from tokstat.tokenizer.tokenizer_json import JsonTokenizer, steps

# These describe the base's files, and not the extension's.
_STALE = ("auto_map", "fast_tokenizer_files", "name_or_path", "tokenizer_file", "vocab_size", "added_tokens_decoder")


def write_config(base: JsonTokenizer, conventions: Conventions, folder: Path, **own: Any) -> None:
    """The base's config and chat templates, under the one class that loads tokenizer.json as it stands, or `own`."""
    config = {key: value for key, value in conventions.config.items() if key not in _STALE}
    in_file = {token["id"]: token for token in base.document.get("added_tokens") or ()}
    tokens = in_file | conventions.added
    if any(step["type"] == "Prepend" for step in steps(base.document.get("normalizer"))):
        # A token that the config calls normalized would get that prefix, and so match only after a space.
        tokens |= {id: tokens[id] | {"normalized": token["normalized"]} for id, token in in_file.items()}
    if tokens != in_file or "added_tokens_decoder" in conventions.config:
        config["added_tokens_decoder"] = {
            str(id): {key: value for key, value in tokens[id].items() if key != "id"} for id in sorted(tokens)
        }
    # Only its own class lets a translation model's tokenizer switch between languages.
    translator = conventions.observed.get("translator") or ("src_lang" in config and config.get("tokenizer_class"))
    config = {"clean_up_tokenization_spaces": False} | config | {"tokenizer_class": translator or PLAIN_CLASS} | own
    write_json(folder / TOKENIZER_CONFIG, without_local_paths(config))
    if keys := remaining_paths(config):
        notice(f"{TOKENIZER_CONFIG} keeps the base's local path in {', '.join(keys)}. Check it before you publish.")
    if conventions.model:
        conventions.model.copy(TEMPLATES, folder)
