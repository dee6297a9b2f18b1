"""Setting up a tokenizer.json for ordinary text: no padding, truncation, BOS, EOS or dropout, and no control tokens.

The control tokens are renamed. Otherwise the model itself could produce one from text: XLM-R's `<s>` is also a Unigram
piece. A special token that doubles as an ordinary piece (CLIP pads with `!`) keeps its name.
"""

import re
from collections.abc import Container, Iterable

import numpy as np

from tokstat.tokenizer.base import Document
from tokstat.tokenizer.json_file import JsonFile
from tokstat.tokenizer.json_parts import merges_in
from tokstat.tokenizer.json_spelling import BYTE_PIECE

HIDDEN = "\U0010fffe\ufdd0"
"""A prefix of noncharacters, which no text should contain, hides a piece from the model and keeps its id."""
_BRACKETED = re.compile(r"<.+>|\[.+\]")


def for_ordinary_text(document: Document) -> Document:
    """Return a copy of a parsed file."""
    vocab, special = document["model"]["vocab"], _special_names(document)
    has_scores = isinstance(vocab, list)
    control = _control_names(special, vocab if has_scores else ())
    copy = _with_ordinary_settings(document, control, has_scores)
    model = copy["model"]
    if has_scores:
        model["vocab"] = [[_hide(name, control), score] for name, score in vocab]
        return copy
    model["vocab"] = dict(vocab)
    for name in control & model["vocab"].keys():
        model["vocab"][HIDDEN + name] = model["vocab"].pop(name)
    if "merges" in model:
        pairs = merges_in(model)
        model["merges"] = [pair for pair in pairs if control.isdisjoint(pair) and pair[0] + pair[1] not in control]
    return copy


def file_for_ordinary_text(file: JsonFile) -> bytes:
    """Return a copy of a file that is not parsed, with its tokens in the file's `order`.

    The library refuses it if a merge uses or makes a control token.
    """
    special = _special_names(file.outline)
    names = file.find(special)
    control = _control_names(special, ((name, file.score(id)) for id, name in names.items() if file.has_scores))
    outline = _with_ordinary_settings(file.outline, control, file.has_scores)
    # The library finds an added token's id by its name, so this is the only id that follows the order.
    if file.has_scores and (unk_id := outline["model"].get("unk_id")) is not None:
        outline["model"]["unk_id"] = int(np.flatnonzero(file.order == unk_id)[0])
    return file.rewritten(outline, HIDDEN, [id for id, name in names.items() if name in control])


def _special_names(document: Document) -> set[str]:
    special = {token["content"] for token in document.get("added_tokens") or () if token.get("special")}
    if document["model"].get("byte_fallback"):  # a trainer takes the fallback bytes only as special tokens
        return {name for name in special if not BYTE_PIECE.fullmatch(name)}
    return special


def _control_names(special: set[str], scores: Iterable[tuple[str, float]]) -> set[str]:
    unscored = {name for name, score in scores if score == 0 and name in special}
    return set(filter(_BRACKETED.fullmatch, special)) | unscored


def _hide(name: str, control: Container[str]) -> str:
    return HIDDEN + name if name in control else name


def _with_ordinary_settings(document: Document, control: Container[str], has_scores: bool) -> Document:
    """Return a copy in which only the model's vocabulary and merges are still to be changed."""
    model = {key: value for key, value in document["model"].items() if key != "dropout"}
    if model.get("unk_token") and not has_scores:
        model["unk_token"] = _hide(model["unk_token"], control)
    added = [{**token, "content": _hide(token["content"], control)} for token in document.get("added_tokens") or ()]
    off = dict.fromkeys(["padding", "truncation", "post_processor"])
    return document | off | {"model": model, "added_tokens": added}
