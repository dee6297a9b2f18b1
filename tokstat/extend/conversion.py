"""Convert a base to the tokenizer.json and tokenizer_config.json that behave like its model under `AutoTokenizer`.

A model's class in transformers may replace the file's normalizer, pre-tokenizer and decoder. That decides whether a
space follows a special token, and so the ids of every chat.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tokenizers

from tokstat.extend.conventions import Conventions
from tokstat.progress import notice
from tokstat.store import sample_lines
from tokstat.tokenizer.base import Document, Tokenizer
from tokstat.tokenizer.configs import remaining_paths, without_local_paths, write_json
from tokstat.tokenizer.json_parts import Framing, added_token, steps
from tokstat.tokenizer.model_folder import TEMPLATES, TOKENIZER_CONFIG
from tokstat.tokenizer.roles import PLAIN_CLASS
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

# These describe the base's files, and not the extension's.
_STALE = ("auto_map", "fast_tokenizer_files", "name_or_path", "tokenizer_file", "vocab_size", "added_tokens_decoder")
_ODD_CHARACTERS = "Café ﬁnds 1234567 ２ f(x)->y, isn't it?"
_BESIDE_SPECIAL = "a<x>b <x> c"


def convert(base: Tokenizer, conventions: Conventions, phrases: bool = False) -> JsonTokenizer:
    """Return the tokenizer.json that treats special tokens and frames a text as the model does.

    That is `base` itself if it already is one.
    """
    converted = base if isinstance(base, JsonTokenizer) else JsonTokenizer(base.source, base.to_json(conventions.added))
    if stages := _class_stages(converted.document, conventions):
        as_class = JsonTokenizer(base.source, converted.document | stages)
        if converted is base:
            follows_class = _differs_only_beside_special_tokens(converted.document, stages)
        else:
            follows_class = not (base.byte_level or as_class.byte_level or (phrases and as_class.splits_at_spaces))
        if follows_class:
            converted = as_class
    if Framing.of(converted.document.get("post_processor")) == conventions.framing:
        return converted
    ids = {name: id for id, name in conventions.names.items()}
    post_processor = conventions.framing.post_processor(lambda name: ids.get(name, converted.token_id(name)))
    return JsonTokenizer(base.source, converted.document | {"post_processor": post_processor})


def write_config(base: JsonTokenizer, conventions: Conventions, folder: Path, **own: Any) -> None:
    """Write the base's config and chat templates. The class loads tokenizer.json unchanged, unless `own` names one."""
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


def _class_stages(document: Document, conventions: Conventions) -> Document:
    """The class's stages as `AutoTokenizer` built them, or else as the config states them. Empty if neither does."""
    if conventions.observed:
        return dict(conventions.observed.get("stages", {}))
    config, normalizers = conventions.config, list(steps(document.get("normalizer")))
    scheme = "never" if config.get("add_prefix_space") is False else "first" if config.get("legacy") is False else None
    if not scheme or document.get("pre_tokenizer") or all(step["type"] != "Prepend" for step in normalizers):
        return {}
    others = [step for step in normalizers if step["type"] != "Prepend" and step.get("content") != "▁"]
    decoders = [step for step in document["decoder"]["decoders"] if scheme == "first" or step["type"] != "Strip"]
    return {
        "normalizer": {"type": "Sequence", "normalizers": others},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _probe(stages: Document) -> Any:
    """Build a tiny tokenizer with this normalizer and pre-tokenizer, which can encode _BESIDE_SPECIAL."""
    vocab = {name: id for id, name in enumerate(["<x>", *"abc ▁Ġ"])}
    document = {name: stages.get(name) for name in ("normalizer", "pre_tokenizer")}
    document |= {"model": {"type": "BPE", "vocab": vocab, "merges": []}, "added_tokens": [added_token(0, "<x>")]}
    return tokenizers.Tokenizer.from_str(json.dumps(document))


def adds_space_after_special_tokens(tokenizer: JsonTokenizer) -> bool:
    return not {"▁", "Ġ", " "}.isdisjoint(_probe(tokenizer.document).encode("<x>a").tokens)


def _cuts(probe: Any, text: str) -> list[str]:
    text = probe.normalizer.normalize_str(text) if probe.normalizer else text
    return [cut for cut, _ in probe.pre_tokenizer.pre_tokenize_str(text)] if probe.pre_tokenizer else [text]


def _differences(document: Document, stages: Document) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields (ordinary text, its cuts under `document`, its cuts under `stages`) wherever the two differ."""
    own, other = _probe(document), _probe(document | stages)
    for text in [_ODD_CHARACTERS, *sample_lines()[::8]] if stages else []:
        if (ours := _cuts(own, text)) != (theirs := _cuts(other, text)):
            yield text, ours, theirs


def text_with_other_ids(tokenizer: JsonTokenizer, conventions: Conventions) -> str | None:
    """Find an ordinary text to which the model's class gives other ids than `tokenizer` does, if there is one."""

    def ids(cuts: list[str]) -> list[int]:
        return [id for cut in cuts for id in tokenizer.library.model_ids(cut)]

    found = _differences(tokenizer.document, _class_stages(tokenizer.document, conventions))
    return next((text for text, ours, theirs in found if ids(ours) != ids(theirs)), None)


def _differs_only_beside_special_tokens(document: Document, stages: Document) -> bool:
    """Whether it is safe to follow the class. A class that also changes ordinary text may itself be wrong."""
    own, other = (_probe(one).encode(_BESIDE_SPECIAL).ids for one in (document, document | stages))
    return own != other and not any(_differences(document, stages))
