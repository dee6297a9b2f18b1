"""Writing a tokenizer whose ids differ from its model's, with the model's settings, and checking what was written."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstat.export.renumbering import Moved
from tokstat.export.tokenizer import name_own_class, write_vocabularies
from tokstat.extend.auto_tokenizer import AutoEncoder
from tokstat.extend.conventions import Conventions, observe
from tokstat.extend.conversion import write_config
from tokstat.extend.verify import VerificationError, Verified, verify_auto_tokenizer, verify_conventions
from tokstat.progress import notice
from tokstat.tokenizer.base import Source
from tokstat.tokenizer.formats import load_file
from tokstat.tokenizer.model_folder import TOKENIZER_CONFIG
from tokstat.tokenizer.roles import PLAIN_CLASS
from tokstat.tokenizer.tokenizer_json import JsonTokenizer


def cuts_alike(one: JsonTokenizer, other: JsonTokenizer) -> bool:
    """Whether the two differ only in their tokens, and not in how they normalise and split text."""

    def rules(tokenizer: JsonTokenizer) -> object:
        stages = [tokenizer.document.get(stage) for stage in ("normalizer", "pre_tokenizer")]
        return stages, tokenizer.algorithm, tokenizer.looks_up_words

    return rules(one) == rules(other)


def _moved_conventions(conventions: Conventions, moved: Moved, tokenizer: JsonTokenizer) -> Conventions:
    stripping = {token["id"] for token in tokenizer.document["added_tokens"] if token.get("lstrip")}

    def follow(tokens: Any) -> list[dict[str, Any]]:
        return [token | {"id": moved[token["id"]]} for token in tokens if token["id"] in moved]

    observed = dict(conventions.observed)
    if "added" in observed:
        observed["added"] = {token["content"]: token for token in follow(observed["added"].values())}
    added = {token["id"]: token for token in follow(conventions.added.values())}
    added |= {id: added[id] | {"lstrip": True} for id in stripping & added.keys()}
    return replace(conventions, added=added, observed=observed)


def write_renumbered(
    tokenizer: JsonTokenizer,
    base: JsonTokenizer,
    conventions: Conventions,
    moved: Moved,
    folder: Path,
    auto: AutoEncoder | None,
    expected: Sequence[tuple[str, list[int]]],
) -> None:
    """Write tokenizer.json and its config. Reloaded, it must give each text of `expected` its ids.

    `conventions` are the base's, and `folder` holds the model's config.json if there is a model. The model's own class
    is kept if it still gives the right ids, since users rely on its options, such as NLLB's `src_lang`.
    """
    path, ours = folder / "tokenizer.json", _moved_conventions(conventions, moved, tokenizer)
    tokenizer.save(path)
    (folder / "added_tokens.json").unlink(missing_ok=True)  # its ids are the base's, and tokenizer.json has its tokens
    found = _reloaded(path, tokenizer, expected)
    if not auto:
        write_config(tokenizer, ours, folder)
        notice("the tokenizer was not reloaded with AutoTokenizer, since transformers is not installed.")
        return
    if conventions.model and conventions.observed and cuts_alike(tokenizer, base):
        stated = conventions.model.settings(TOKENIZER_CONFIG).get("tokenizer_class")
        found_class = conventions.observed["class"].replace("TokenizersBackend", PLAIN_CLASS)
        write_config(tokenizer, ours, folder, tokenizer_class=stated or found_class)
        as_class = observe(conventions.model, auto, list(found.texts))["ids"]
        if _fault(_where_equal(found, base, as_class), ours, auto) is None:
            write_vocabularies(tokenizer, conventions.model, folder)
            return
    write_config(tokenizer, ours, folder, tokenizer_class=PLAIN_CLASS)
    if _fault(found, ours, auto):
        name_own_class(folder)
        if fault := _fault(found, ours, auto):
            raise fault


def _reloaded(path: Path, tokenizer: JsonTokenizer, expected: Sequence[tuple[str, list[int]]]) -> Verified:
    # An added token that is not special is matched in text, and the model's may be new to this tokenizer.
    names = (re.escape(token["content"]) for token in tokenizer.document["added_tokens"])
    spelled = re.compile("|".join(names) or "(?!)")
    texts, ids = map(list, zip(*(pair for pair in expected if not spelled.search(pair[0])), strict=True))
    written = load_file(path, Source(path.name, ""))
    for text, wanted, found in zip(texts, ids, written.ids(texts).tolist(), strict=True):
        if wanted != found:
            raise VerificationError(path, "it cuts text differently after its ids were changed", text)
    return Verified(path, written, texts, ids, ids, [])


def _where_equal(found: Verified, base: JsonTokenizer, as_class: list[list[int]]) -> Verified:
    """Keep the texts on which the base's class follows the base's file. On the others it need not follow ours."""
    own = base.ids(found.texts).tolist()
    kept = [index for index, ids in enumerate(as_class) if ids == own[index]]
    return replace(found, texts=[found.texts[index] for index in kept], after=[found.after[index] for index in kept])


def _fault(found: Verified, conventions: Conventions, auto: AutoEncoder) -> VerificationError | None:
    """Load the folder with AutoTokenizer, and return what is wrong with it."""
    loaded = auto(found.path.parent, list(found.texts))
    try:
        verify_auto_tokenizer(found, loaded, conventions.names)
        if loaded["size"] != len(found.tokenizer.vocabulary.pieces):
            raise VerificationError(found.path, "AutoTokenizer adds tokens to it")
        if conventions.observed:
            verify_conventions(found.path, conventions, loaded)
    except VerificationError as fault:
        return fault
    return None
