"""Parse the names and codes of languages.

tokstat writes a language as an ISO 639-3 code and an ISO 15924 script code, such as `ukr_Cyrl`.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

from tokstat.characters import SCRIPT_NAMES, script_code
from tokstat.errors import TokstatError, suggest
from tokstat.lists import split_commas

UNKNOWN_LANGUAGE = "und"

# A language, an optional script and an optional region: ukr, ukr_Cyrl, zh-Hant-TW, pt_BR, es-419.
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE)
# ISO 15924 codes that stand for several of Unicode's scripts.
_COMPOSITE = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang", "Hani"),
    "Aran": ("Arab",),
}
# Everyday names that ISO 639 lacks, or assigns to a less common language.
_EVERYDAY = {
    "bokmal": "nob",
    "nynorsk": "nno",
    "greek": "ell",
    "farsi": "fas",
    "mandarin": "cmn",
    "cantonese": "yue",
    "simplified chinese": "zho_Hans",
    "traditional chinese": "zho_Hant",
    "slovene": "slv",
    "bangla": "ben",
    "myanmar": "mya",
    "mizo": "lus",
    "sorani": "ckb",
    "kurmanji": "kmr",
    "luganda": "lug",
    "sesotho": "sot",
    "setswana": "tsn",
    "te reo": "mri",
    "te reo maori": "mri",
}
# Names to show in place of ISO 639's, which are dated or formal.
_SHOWN_NAMES = {
    "mri": "Māori", "ell": "Greek", "kir": "Kyrgyz", "uig": "Uyghur", "pan": "Punjabi", "pus": "Pashto", "lus": "Mizo",
}  # fmt: skip
# Country codes that are often typed for a language, and are not the code of any other language.
_COUNTRIES = {"ua": "uk", "jp": "ja", "cn": "zh", "dk": "da", "cz": "cs", "gr": "el", "vn": "vi", "kz": "kk"}
_SAME_LANGUAGE = {"fil": "tgl", "tgl": "fil", "cmn": "zho", "nob": "nor"}


def scripts_of(language: str) -> frozenset[str]:
    """Return the Unicode scripts that a language is written in: `jpn_Jpan` gives Han, Hiragana and Katakana."""
    return _unicode_scripts(language[4:])


def _unicode_scripts(script: str) -> frozenset[str]:
    return frozenset(SCRIPT_NAMES[code] for code in _COMPOSITE.get(script, (script,)) if code in SCRIPT_NAMES)


def _plain(name: str) -> str:
    """Return a name in lower case, without accents or a qualifier in brackets."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("_", " "))
    return re.sub(r"[\u0300-\u036f]| \(.*", "", letters).strip()


class _Common(NamedTuple):
    """A line of common_languages.tsv."""

    code: str
    two_letters: str
    macrolanguage: str
    members: str
    script: str
    name: str


@cache
def _common() -> dict[str, _Common]:
    """Return the common languages, by each of their codes.

    iso639 and langcodes give the same answers, but take longer to import than a small text takes to measure.
    """
    lines = Path(__file__).with_name("common_languages.tsv").read_text(encoding="utf-8").splitlines()
    rows = (_Common(*line.split("\t")) for line in lines if not line.startswith("#"))
    return {code: row for row in rows for code in (row.code, row.two_letters) if code}


@cache
def _entry(code: str) -> tuple[str, str, str | None] | None:
    """Return (ISO 639-3 code, name, macrolanguage) for a two- or three-letter code, or None if it is unknown."""
    if common := _common().get(code):
        return common.code, common.name, common.macrolanguage or None
    from iso639 import Lang
    from iso639.exceptions import DeprecatedLanguageValue, InvalidLanguageValue

    try:
        language = Lang(_COUNTRIES.get(code, code))
    except DeprecatedLanguageValue as retired:
        # Corpora keep using retired three-letter codes: FLORES has both ajp and apc, which replaced it.
        return _entry(retired.change_to) if len(code) == 2 else (code, retired.name, None)
    except InvalidLanguageValue:
        return None
    macro = language.macro()
    return (language.pt3, language.name, macro and macro.pt3) if language.pt3 else None


@cache
def _codes_by_name() -> dict[str, str]:
    from iso639 import iter_langs

    # Later entries win: a main name over another name, and a language with a two-letter code over any other
    # of the same name.
    known = sorted((language for language in iter_langs() if language.pt3), key=lambda language: bool(language.pt1))
    other = {_plain(name): language.pt3 for language in known for name in language.other_names()}
    return other | {_plain(language.name): language.pt3 for language in known} | _EVERYDAY


def _likely_script(tag: str) -> str | None:
    if common := _common().get(tag):
        return common.script
    from langcodes import Language

    likely = Language.get(tag).maximize()
    return "Hang" if likely.script == "Kore" else likely.script


def has_usual_script(code: str) -> bool:
    """Whether langcodes knows the script of this language. It takes any other to be written in Latin."""
    if code in _common():
        return True
    from langcodes import Language
    from langcodes.data_dicts import LIKELY_SUBTAGS

    tag = Language.get(code)
    return bool({tag.language, tag.prefer_macrolanguage().language} & LIKELY_SUBTAGS.keys())


@lru_cache(maxsize=4096)
def _read(typed: str) -> tuple[str, str | None] | None:
    """Return (language code, script code). The script is None if the spelling does not imply one."""
    typed = typed.strip()
    if (tag := _TAG.fullmatch(typed)) and (entry := _entry(tag[1].lower())):
        if tag[2]:
            script = tag[2].title().replace("Kore", "Hang")
            return (entry[0], script) if _unicode_scripts(script) else None
        return entry[0], _likely_script(f"{entry[0]}-{tag[3]}") if tag[3] else None
    # The part in brackets may be a variety, as in Arabic (Egyptian), or a script, as in Serbian (Latin).
    name, qualifier = _plain(typed), _plain(typed.partition("(")[2].removesuffix(")"))
    spellings = (f"{qualifier} {name}", f"{name} {qualifier}", name)
    if not (code := next(filter(None, map(_codes_by_name().get, spellings)), None)):
        return None
    return code[:3], code[4:] or script_code(qualifier)


def as_language(typed: str, preferred: Sequence[str] = ()) -> str | None:
    """Turn `uk`, `ukr`, `uk-UA` or `Ukrainian` into `ukr_Cyrl`. Return None if it is not a language.

    If the spelling has no script, use the one that this language has in `preferred`, or else its usual script.
    """
    if not (found := _read(typed)):
        return None
    code, script = found
    if code == UNKNOWN_LANGUAGE:
        return code
    if not script:
        given = {other[1] for other in map(_read, preferred) if other and other[0] == code}
        script = given.pop() if len(given) == 1 else None
    return f"{code}_{script or _likely_script(code)}"


def _unknown(typed: str, known: Iterable[str]) -> TokstatError:
    return TokstatError(f"unknown language {typed!r}.{suggest(typed, known)} Use a code (ukr, uk) or an English name.")


def parse_language(typed: str) -> str:
    """Like `as_language`, but raise an error that suggests close matches if the language is unknown."""
    if language := as_language(typed):
        return language
    raise _unknown(typed, map(str.title, _codes_by_name()))


def language_name(language: str) -> str:
    """Return a language's English name: `Ukrainian` for `ukr_Cyrl`."""
    code = language.split("_")[0]
    entry = _entry(code)
    if code == UNKNOWN_LANGUAGE or not entry:
        return "Unknown language"
    return _SHOWN_NAMES.get(code) or re.sub(r" \(.*", "", entry[1])


def macrolanguage(code: str) -> str | None:
    """Return the code of the ISO 639 macrolanguage that a language belongs to, if any: `nor` for `nob`."""
    entry = _entry(code)
    return entry[2] if entry else None


def relatives(code: str) -> list[str]:
    """Return the members of a macrolanguage, or else the macrolanguage of a member. `code` is of ISO 639-3."""
    if common := _common().get(code):
        members = common.members.split()
    else:
        from iso639 import Lang, is_language

        if not is_language(code, "pt3"):
            return []
        members = [member.pt3 for member in Lang(code).individuals()]
    return members or [*filter(None, [macrolanguage(code)])]


def matches(typed: str, available: Sequence[str]) -> list[str]:
    """Return the languages in `available` that `typed` can mean, in any script, or as members of a macrolanguage."""
    if typed in available:
        return [typed]
    # Two languages may have one name, as the ancient and the living Ligurian do.
    return _by_code(typed, available) or [one for one in available if language_name(one).lower() == typed.lower()]


def _by_code(typed: str, available: Sequence[str]) -> list[str]:
    if not (found := _read(typed)):
        return []
    code, script = found
    candidates = [language for language in available if script in (None, language[4:])]
    for spelling in (code, _SAME_LANGUAGE.get(code)):
        if same := [language for language in candidates if language[:3] == spelling]:
            return same

    def preferred_code(code: str) -> str:
        """Map a macrolanguage's main member to it: Standard Arabic to Arabic, but not Cantonese to Chinese."""
        from langcodes import Language

        return Language.get(code).prefer_macrolanguage().to_alpha3()

    related = [
        language
        for language in candidates
        if code == macrolanguage(language[:3]) or language[:3] == macrolanguage(code)
    ]
    usual = [language for language in related if preferred_code(language[:3]) == preferred_code(code)]
    return usual or [language for language in related if code == macrolanguage(language[:3])]


@cache
def _spellings_by_family() -> dict[str, list[str]]:
    """Return every code and name, grouped under its macrolanguage's code, or its own if it has none."""
    from iso639 import iter_langs

    codes = [code for language in iter_langs() for code in (language.pt3, language.pt2b) if code]
    families: dict[str, list[str]] = {}
    for spelling in [*map("".join, product(ascii_lowercase, repeat=2)), *codes, *_codes_by_name()]:
        if found := _read(spelling):
            families.setdefault(macrolanguage(found[0]) or found[0], []).append(spelling)
    return families


def spellings(available: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each language of `available`, the codes and names for which `matches` finds it, in lower case.

    A spelling with a script or a region added, such as `zh-Hant`, is not listed.
    """
    codes = {code for language in available for code in (language[:3], _SAME_LANGUAGE.get(language[:3])) if code}
    families = (_spellings_by_family().get(macrolanguage(code) or code, ()) for code in codes)
    found: dict[str, list[str]] = {language: [] for language in available}
    for spelling in sorted(codes.union(*families)):
        for language in matches(spelling, available):
            found[language].append(spelling)
    return found


def select(typed: Iterable[str], available: Sequence[str], where: str) -> list[str]:
    """Return the languages in `available` that `typed` names, in that order, each once. `where` names the corpus."""
    chosen: list[str] = []
    for item in split_commas(typed):
        if found := available if item.lower() == "all" else matches(item, available):
            chosen += found
        elif not as_language(item):
            raise _unknown(item, [*map(language_name, available), *(language[:3] for language in available)])
        else:
            near = matches(parse_language(item)[:3], available) or available
            listing = (
                ", ".join(near)
                if len(near) <= 30
                else f"{len(near)} languages; `tokstat list CORPUS` lists those of a named corpus"
            )
            raise TokstatError(f"{where} has no {item} ({language_name(parse_language(item))}). It has {listing}.")
    return list(dict.fromkeys(chosen))
