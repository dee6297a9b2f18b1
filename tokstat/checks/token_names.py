"""A tokenizer.json's tokens under the names and ids that its library gives them, which the file may misstate."""

import regex

from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

# `JsonLibrary` has two noncharacters before the name of each control token, so that no text produces it.
_HIDING = regex.compile(r"\p{Noncharacter_Code_Point}{2}")


def library_text(text: str) -> str:
    """Turn a name or a decoded text of `JsonLibrary` into what the unchanged file gives."""
    return text if text.isascii() else _HIDING.sub("", text)


def added_by_library(tokenizer: JsonTokenizer) -> dict[str, int]:
    """Return each added token's id. The library ignores the stated id of one that the model's vocabulary lacks."""
    return {library_text(token.content): id for id, token in tokenizer.library.added_tokens().items()}


def ids_of(tokenizer: Tokenizer, names: list[str]) -> dict[str, int | None]:
    """Look up tokens by their spelling in a config."""
    if tokenizer.format == "class":  # it has no lookup, and spells each token by its name
        ids = {piece.decode(errors="replace"): id for id, piece in enumerate(tokenizer.vocabulary.pieces)}
        return {name: ids.get(name) for name in names}
    if not isinstance(tokenizer, JsonTokenizer):
        return {name: tokenizer.token_id(name) for name in names}
    added = added_by_library(tokenizer)
    return {name: added[name] if name in added else tokenizer.library.token_id(name) for name in names}
