"""Giving a tokenizer's tokens other ids, and making every id in a model's files follow."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError
from tokstat.extend.conventions import Conventions
from tokstat.tokenizer.base import Document, Tokenizer
from tokstat.tokenizer.configs import ID_KEYS, read_json, text_config, write_json
from tokstat.tokenizer.json_parts import merges_in, names_in
from tokstat.tokenizer.model_folder import ModelFolder
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

Moved = Mapping[int, int]
"""The new id of each old id that is kept."""

# Generation settings that list ids, and where an item of each list has its id or ids.
_ID_LISTS = {
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "bad_words_ids": None,
    "force_words_ids": None,
    "forced_decoder_ids": 1,
    "sequence_bias": 0,
}


def check_renumberable(tokenizer: Tokenizer) -> None:
    """Refuse a tokenizer whose tokens cannot be matched to text and taken out one by one."""
    if tokenizer.algorithm == "other":
        raise TokstatError(f"{tokenizer.name} is not a BPE, Unigram or WordPiece tokenizer, which this needs.")
    if tokenizer.marks_word_edges:
        raise TokstatError(
            f"{tokenizer.name} marks where words end or continue, a layout that tokstat can neither trim nor match to "
            "another tokenizer."
        )


def with_every_id(tokenizer: JsonTokenizer, conventions: Conventions) -> JsonTokenizer:
    """Return the tokenizer with the added tokens of its configs, and with a token in its model for every id."""
    in_file = {token["id"]: token for token in tokenizer.document.get("added_tokens") or ()}
    added = dict(sorted((conventions.added | in_file).items()))
    size = max([len(tokenizer.vocabulary.pieces), *(id + 1 for id in added)])
    model = tokenizer.document["model"]
    known = {id: token["content"] for id, token in added.items()} | names_in(model)
    model = _with_names(model, [known.get(id, f"<|unused_{id}|>") for id in range(size)], range(size))
    return JsonTokenizer(tokenizer.source, tokenizer.document | {"added_tokens": list(added.values()), "model": model})


def _with_names(model: Document, names: Sequence[str], order: Sequence[int]) -> Document:
    if not isinstance(model["vocab"], list):
        return model | {"vocab": {name: id for id, name in enumerate(names)}}
    scores = [score for _, score in model["vocab"]]
    lowest = min(scores)  # a lower score would change what UNK costs
    vocab = [[name, scores[old] if old < len(scores) else lowest] for name, old in zip(names, order, strict=True)]
    return model | {"vocab": vocab}


def renumber(document: Document, order: Sequence[int], declared: Mapping[int, Document] | None = None) -> Document:
    """Return a tokenizer.json that has the tokens of `order`, numbered from 0. It has no post-processor yet.

    `declared` has added tokens by their old ids. Each replaces the token with that id, or is new.
    """
    model, moved = document["model"], {old: new for new, old in enumerate(order)}
    added = {token["id"]: token for token in document["added_tokens"]} | dict(declared or {})
    names = names_in(model) | {id: token["content"] for id, token in (declared or {}).items()}
    changed = _with_names(model, [names[id] for id in order], order)
    if "merges" in model:
        known = changed["vocab"]
        pairs = zip(model["merges"], merges_in(model), strict=True)
        changed["merges"] = [merge for merge, (one, other) in pairs if {one, other, one + other} <= known.keys()]
    if model.get("unk_id") is not None:
        changed["unk_id"] = moved[model["unk_id"]]
    if model.get("unk_token") and model["unk_token"] in model["vocab"]:
        changed["unk_token"] = names[model["vocab"][model["unk_token"]]]
    tokens = [added[old] | {"id": new} for new, old in enumerate(order) if old in added]
    return document | {"model": changed, "added_tokens": tokens, "post_processor": None, "padding": None}


def framed_like(document: Document, base: Document, moved: Moved) -> Document:
    """Return `document` with the base's post-processor, padding and truncation, under the new ids."""
    padding = base.get("padding")
    return document | {
        "post_processor": _moved_processor(base.get("post_processor"), moved),
        "padding": padding and padding | {"pad_id": moved.get(padding["pad_id"], 0)},
        "truncation": base.get("truncation"),
    }


def _moved_processor(processor: Document | None, moved: Moved) -> Document | None:
    if not processor:
        return None
    changed: Document = {
        key: [processor[key][0], moved[processor[key][1]]] for key in processor.keys() & {"cls", "sep"}
    }
    if "processors" in processor:
        changed["processors"] = [_moved_processor(step, moved) for step in processor["processors"]]
    special = {
        name: token | {"ids": [moved[id] for id in token["ids"]]}
        for name, token in processor.get("special_tokens", {}).items()
    }
    return processor | changed | ({"special_tokens": special} if special else {})


def _ids_in(value: Any) -> list[int]:
    if isinstance(value, list):
        return [id for item in value for id in _ids_in(item)]
    return [value] if type(value) is int and value >= 0 else []


def _moved_ids(value: Any, moved: Moved) -> Any:
    if isinstance(value, list):
        return [_moved_ids(item, moved) for item in value]
    return moved[value] if _ids_in(value) else value


def _moved_list(items: list[Any], place: int | None, moved: Moved) -> list[Any]:
    """Move a generation setting's ids. An item about a token that is gone is dropped."""
    kept = [item for item in items if moved.keys() >= set(_ids_in(item if place is None else item[place]))]
    if place is None:
        return list(_moved_ids(kept, moved))
    return [[*item[:place], _moved_ids(item[place], moved), *item[place + 1 :]] for item in kept]


def _following(config: Mapping[str, Any], moved: Moved, size: int, where: str) -> dict[str, Any]:
    changed = dict(config)
    for key, value in config.items():
        if isinstance(value, dict):
            changed[key] = _following(value, moved, size, where)
        elif key in _ID_LISTS and isinstance(value, list):
            changed[key] = _moved_list(value, _ID_LISTS[key], moved) or None
        elif key.endswith(ID_KEYS):
            if lost := [id for id in _ids_in(value) if id not in moved]:
                cause = "the new tokenizer lacks that token" if lost[0] < size else "its tokenizer has no such id"
                raise TokstatError(
                    f"{where} sets {key} to {lost[0]:,}, and {cause}. Correct or remove that entry in a copy of the "
                    "model's folder."
                )
            changed[key] = _moved_ids(value, moved)
    return changed


def follow_ids(folder: Path, model: ModelFolder, moved: Moved, size: int, roles: Mapping[str, int]) -> None:
    """Rewrite the ids in the configs that were copied into `folder`. The model's tokenizer had `size` ids.

    `roles` has the new `bos_token_id`, `eos_token_id` and `pad_token_id`, for those that moved.
    """
    for path in sorted(folder.glob("*config.json")):
        config = read_json(path)
        changed = _following(config, moved, size, f"{model.name}: its {path.name}")
        if path.name == "config.json":  # where it is silent, the model's class assumes the base's ids
            text_config(changed).update({key: id for key, id in roles.items() if key not in text_config(changed)})
        if changed != config:
            write_json(path, changed)
