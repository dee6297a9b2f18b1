"""What the name of a column, a sheet or a file says: that it holds the text, or which language it is in."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache

from tokstat.corpus.named import catalog
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, macrolanguage, scripts_of

TEXT_NAMES = ("text", "content", "sentence", "body", "segment", "paragraph", "document", "article", "raw_content")
LANGUAGE_NAMES = ("lang", "language", "lang_code", "language_code", "locale")
CHAT_NAMES = ("messages", "conversations", "conversation", "chat", "dialog", "dialogue")
ROLE_NAMES = ("role", "from")
INSTRUCTION_NAMES = ("instruction", "context", "input", "history", "instances", "output", "response")
_OTHER_NAMES = "id source target src tgt translation prompt completion question answer word label url title"
HEADER_NAMES = frozenset([*TEXT_NAMES, *LANGUAGE_NAMES, *CHAT_NAMES, *INSTRUCTION_NAMES, *_OTHER_NAMES.split()])


def plain_name(name: str) -> str:
    return name.strip().casefold()


def is_language_column(column: str) -> bool:
    """Whether the name says that it holds the row's own language, which `src_lang` and `user.lang` do not."""
    usual = r"(meta(data)?\.)?(lang(uage)?[-_ ]?(code|id|iso|name)?|locale|iso[-_ ]?639([-_ ]?\d)?)"
    return bool(re.fullmatch(usual, plain_name(column)))


def language_part(column: str) -> str:
    """What may name a language in `text_uk`, `sentence_ukr_Cyrl`, `Ukrainian text` or `Target (uk)`."""
    word = "|".join([*TEXT_NAMES, "translation", "source", "target", "src", "tgt"])
    around = re.fullmatch(rf"(?:{word})[-_ :(]+(.+?)\)?|(.+?)[-_ ]+(?:{word})", column.strip(), re.IGNORECASE)
    return around[1] or around[2] if around else column.strip()


def possible_language(name: str, typed: Sequence[str] = ()) -> str | None:
    """The language that `name` could stand for. ISO 639-3 gives nearly every three letters to some language."""
    language = None if len(name) > 40 or name[:1].isdigit() else as_language(name, typed)
    return None if language == UNKNOWN_LANGUAGE else language


def is_sure(name: str, typed: Sequence[str] = ()) -> bool:
    """Whether a name needs no other sign: it is English, it has a script (`hsb_Latn`), or --lang names it."""
    if not (language := possible_language(name, typed)):
        return False
    asked = {(as_language(item) or "")[:3] for item in typed if item != "all"}
    return language[:3] in {"eng", *asked} or name.replace("-", "_") == language


@cache
def _common_codes() -> frozenset[str | None]:
    codes = {language[:3] for language in (*catalog()["flores"]["languages"], *catalog()["ntrex"]["files"])}
    return frozenset({*codes, *map(macrolanguage, codes), "cmn"})


def known_language(name: str, typed: Sequence[str] = ()) -> str | None:
    """As `possible_language`, for a sure name or a common language: one that FLORES or NTREX has."""
    if not (language := possible_language(name, typed)):
        return None
    is_library_code = len(name) == 3 and name.lower() != language[:3]  # may for Malay, per for Persian
    return language if (language[:3] in _common_codes() and not is_library_code) or is_sure(name, typed) else None


def is_in_script(text: str, language: str) -> bool:
    from fontTools.unicodedata import script, script_name

    own = scripts_of(language)
    letters = [script_name(script(letter)) in own for letter in text[:2000] if letter.isalpha()]
    return 2 * sum(letters) > len(letters)


def languages_among(names: Collection[str], typed: Sequence[str], text_of: Callable[[str], str]) -> dict[str, str]:
    """Those of some files' or sheets' names that stand for languages; none, unless the set as a whole shows it.

    `text_of` gives the start of the text under a name.
    """
    possible = [name for name in names if len(names) > 1 and possible_language(name)]
    if 2 * len(possible) < len(names):
        return {}
    known = {name: language for name in possible if (language := known_language(name, typed))}
    if any(is_sure(name, typed if len(possible) > 1 else ()) for name in known):
        return known
    fitting = (is_in_script(text_of(name), language) for name, language in known.items())
    return known if len(set(known.values())) > 1 and 2 * len(known) > len(names) and any(fitting) else {}
