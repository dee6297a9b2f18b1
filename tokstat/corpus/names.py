"""What the name of a column or a file says: that it holds the text, or which language it is in."""

import re
from collections.abc import Sequence
from functools import cache

from tokstat.corpus.named import catalog
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches

TEXT_NAMES = ("text", "content", "sentence", "body", "segment", "paragraph", "document", "article", "raw_content")
LANGUAGE_NAMES = ("lang", "language", "lang_code", "language_code", "locale")
CHAT_NAMES = ("messages", "conversations", "conversation", "chat", "dialog", "dialogue")
INSTRUCTION_NAMES = ("instruction", "context", "input", "history", "instances", "output", "response")
_OTHER_NAMES = "id source target src tgt translation prompt completion question answer word label url title"
HEADER_NAMES = frozenset([*TEXT_NAMES, *LANGUAGE_NAMES, *CHAT_NAMES, *INSTRUCTION_NAMES, *_OTHER_NAMES.split()])
# ISO 639-3 gives nearly every three letters to some language. These are not meant as one, unless --lang names it.
_EVERYDAY_WORD = re.compile(
    "src|tgt|trg|ref|hyp|sys|dev|val|txt|csv|tsv|xml|doc|url|uri|key|tag|raw|msg|ans|idx|ids|num|row|len|pos|new|old|"
    "all|big|one|two|six|ten|tmp|out|log|tok|bpe|spm|sub|max|top|alt|aux|foo|bar|baz|label|mode|title"
)


def plain_name(name: str) -> str:
    return name.strip().casefold()


@cache
def _widely_used(language: str) -> bool:
    from iso639 import Lang, is_language

    return language in catalog()["flores"]["languages"] or bool(is_language(language[:3]) and Lang(language[:3]).pt1)


def named_language(name: str, typed: Sequence[str]) -> tuple[str, bool] | None:
    """The language that `name` would stand for, and whether that reading is likely with no other sign of it."""
    name = name.strip()
    if len(name) > 40 or name[:1].isdigit() or not (language := as_language(name)) or language == UNKNOWN_LANGUAGE:
        return None
    if any(matches(item, [language]) for item in typed) and name.lower() not in ("src", "tgt"):
        return language, True
    if _EVERYDAY_WORD.fullmatch(re.split("[-_]", name.lower())[0]) and name != language:
        return None
    return language, name == language or _widely_used(language)


def column_language(name: str, typed: Sequence[str]) -> tuple[str, bool] | None:
    """As `named_language`, also for `text_uk`, `sentence_ukr_Cyrl`, `Ukrainian text` and `Target (uk)`."""
    word = "|".join([*TEXT_NAMES, "translation", "source", "target", "src", "tgt"])
    around = re.fullmatch(rf"(?:{word})[-_ :(]+(.+?)\)?|(.+?)[-_ ]+(?:{word})", name.strip(), re.IGNORECASE)
    return named_language(around[1] or around[2] if around else name, typed)
