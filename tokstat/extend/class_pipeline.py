"""The normalizer, pre-tokenizer and decoder that a model's class in transformers puts in place of its file's.

The class decides whether a space follows a special token, and so the ids of every chat.
"""

import json
from collections.abc import Iterator
from typing import Any

from tokenizers import Tokenizer

from tokstat.extend.conventions import Conventions
from tokstat.extend.formats.tokenizer_json import Document, added_token
from tokstat.store import sample_lines
from tokstat.tokenizer.tokenizer_json import JsonTokenizer, steps

_ODD_CHARACTERS = "Café ﬁnds 1234567 ２ f(x)->y, isn't it?"
_BESIDE_SPECIAL = "a<x>b <x> c"


def class_stages(document: Document, conventions: Conventions) -> Document:
    """As `AutoTokenizer` built them or, where it was not asked, as the config states. Empty if neither says."""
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


def _speller(stages: Document) -> Any:
    """A tokenizer with these stages, a special token, and a token for each character of the probe that holds it."""
    vocab = {name: id for id, name in enumerate(["<x>", *"abc ▁Ġ"])}
    document = {name: stages.get(name) for name in ("normalizer", "pre_tokenizer")}
    document |= {"model": {"type": "BPE", "vocab": vocab, "merges": []}, "added_tokens": [added_token(0, "<x>")]}
    return Tokenizer.from_str(json.dumps(document))


def _cuts(speller: Any, text: str) -> list[str]:
    text = speller.normalizer.normalize_str(text) if speller.normalizer else text
    return [cut for cut, _ in speller.pre_tokenizer.pre_tokenize_str(text)] if speller.pre_tokenizer else [text]


def _differences(document: Document, stages: Document) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields (ordinary text, its cuts under `document`, its cuts under `stages`) wherever the two differ."""
    own, other = _speller(document), _speller(document | stages)
    for text in [_ODD_CHARACTERS, *sample_lines()[::8]] if stages else []:
        if (ours := _cuts(own, text)) != (theirs := _cuts(other, text)):
            yield text, ours, theirs


def text_with_other_ids(tokenizer: JsonTokenizer, conventions: Conventions) -> str | None:
    """An ordinary text to which the model's class gives other ids than `tokenizer` does."""

    def ids(cuts: list[str]) -> list[int]:
        return [token.id for cut in cuts for token in tokenizer.backend.model.tokenize(cut)]

    found = _differences(tokenizer.document, class_stages(tokenizer.document, conventions))
    return next((text for text, ours, theirs in found if ids(ours) != ids(theirs)), None)


def differs_only_beside_special_tokens(document: Document, stages: Document) -> bool:
    """Only then can the class be followed safely: where it changes ordinary text, it may be the one that is wrong."""
    own, other = (_speller(one).encode(_BESIDE_SPECIAL).ids for one in (document, document | stages))
    return own != other and not any(_differences(document, stages))
