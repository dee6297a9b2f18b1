"""Languages as users type them, and as tokstat writes them: `ukr_Cyrl`, an ISO 639-3 code and an ISO 15924 script."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from tokstat.errors import TokstatError, suggest

UNKNOWN_LANGUAGE = "und"

# A language, then perhaps a script, then perhaps a region: ukr, ukr_Cyrl, zh-Hant-TW, pt_BR, es-419.
_TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.IGNORECASE)
# ISO 15924 codes that stand for several of Unicode's scripts.
_COMPOSITE = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang", "Hani"),
    "Aran": ("Arab",),
}
# Everyday names that ISO 639 lacks, or gives to a language that few mean by them.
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
    "sorani": "ckb",
    "kurmanji": "kmr",
    "luganda": "lug",
    "sesotho": "sot",
    "setswana": "tsn",
    "te reo": "mri",
    "te reo maori": "mri",
}
# Countries' codes that people write for their language, and that no language has.
_COUNTRIES = {"ua": "uk", "jp": "ja", "cn": "zh", "dk": "da", "cz": "cs", "gr": "el", "vn": "vi", "kz": "kk"}
_SAME_LANGUAGE = {"fil": "tgl", "tgl": "fil", "cmn": "zho", "nob": "nor"}


def _plain(name: str) -> str:
    """Lower case, without accents or a qualifier in brackets."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("_", " "))
    return re.sub(r"[\u0300-\u036f]| \(.*", "", letters).strip()


@cache
def _entry(code: str) -> tuple[str, str, str | None] | None:
    """The ISO 639-3 code, name and macrolanguage for a two- or three-letter code."""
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

    # Later entries win: a main name over another name, and a language with a two-letter code over its namesakes.
    known = sorted((language for language in iter_langs() if language.pt3), key=lambda language: bool(language.pt1))
    other = {_plain(name): language.pt3 for language in known for name in language.other_names()}
    return other | {_plain(language.name): language.pt3 for language in known} | _EVERYDAY


def _likely_script(tag: str) -> str | None:
    from langcodes import Language

    likely = Language.get(tag).maximize()
    return "Hang" if likely.script == "Kore" else likely.script


@lru_cache(maxsize=4096)
def _read(typed: str) -> tuple[str, str | None] | None:
    """The language, and the script if the spelling settles one."""
    typed = typed.strip()
    if (tag := _TAG.fullmatch(typed)) and (entry := _entry(tag[1].lower())):
        if tag[2]:
            script = tag[2].title().replace("Kore", "Hang")
            return (entry[0], script) if _unicode_scripts(script) else None
        return entry[0], _likely_script(f"{entry[0]}-{tag[3]}") if tag[3] else None
    # What stands in brackets may be a variety, as in Arabic (Egyptian), or a script, as in Serbian (Latin).
    name, qualifier = _plain(typed), _plain(typed.partition("(")[2].removesuffix(")"))
    spellings = (f"{qualifier} {name}", f"{name} {qualifier}", name)
    if not (code := next(filter(None, map(_codes_by_name().get, spellings)), None)):
        return None
    from fontTools.unicodedata import script_code

    return code[:3], code[4:] or script_code(qualifier, None)


def as_language(typed: str, preferred: Sequence[str] = ()) -> str | None:
    """`uk`, `ukr`, `uk-UA` or `Ukrainian` as `ukr_Cyrl`; None for what names no language.

    A spelling that names no script takes the one that `preferred` gives for its language, or else the usual one.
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
    """As `as_language`, but an unknown language is an error that offers close matches."""
    if language := as_language(typed):
        return language
    raise _unknown(typed, map(str.title, _codes_by_name()))


def language_name(language: str) -> str:
    """`ukr_Cyrl` as `Ukrainian`."""
    code = language.split("_")[0]
    entry = _entry(code)
    if code == UNKNOWN_LANGUAGE or not entry:
        return "Unknown language"
    return {"mri": "Māori", "ell": "Greek"}.get(code) or re.sub(r" \(.*", "", entry[1])


def macrolanguage(code: str) -> str | None:
    entry = _entry(code)
    return entry[2] if entry else None


def matches(typed: str, available: Sequence[str]) -> list[str]:
    """Those of `available` that `typed` can mean: every script of it, and every member of a macrolanguage."""
    if typed in available:
        return [typed]
    if not (found := _read(typed)):
        return []
    code, script = found
    candidates = [language for language in available if script in (None, language[4:])]
    for kin in (code, _SAME_LANGUAGE.get(code)):
        if same := [language for language in candidates if language[:3] == kin]:
            return same
    from langcodes import Language

    def macro_it_stands_for(code: str) -> str:
        """Standard Arabic stands for Arabic, and Swahili for the Swahili group; Cantonese does not for Chinese."""
        return Language.get(code).prefer_macrolanguage().to_alpha3()

    related = [
        language
        for language in candidates
        if code == macrolanguage(language[:3]) or language[:3] == macrolanguage(code)
    ]
    usual = [language for language in related if macro_it_stands_for(language[:3]) == macro_it_stands_for(code)]
    return usual or [language for language in related if code == macrolanguage(language[:3])]


def select(typed: Iterable[str], available: Sequence[str], where: str) -> list[str]:
    """The languages of a corpus that the user's list names, in the user's order, each once."""
    chosen: list[str] = []
    for item in (item.strip() for group in typed for item in group.split(",") if item.strip()):
        if found := available if item.lower() == "all" else matches(item, available):
            chosen += found
        elif not as_language(item):
            raise _unknown(item, [*map(language_name, available), *(language[:3] for language in available)])
        else:
            near = matches(parse_language(item)[:3], available) or available
            listing = (
                ", ".join(near)
                if len(near) <= 30
                else f"{len(near)} languages; `tokstat list CORPUS` shows a named corpus's"
            )
            raise TokstatError(f"{where} has no {item} ({language_name(parse_language(item))}). It has {listing}.")
    return list(dict.fromkeys(chosen))


def _unicode_scripts(script: str) -> frozenset[str]:
    from fontTools.unicodedata import script_name

    return frozenset(name for code in _COMPOSITE.get(script, (script,)) if (name := script_name(code, None)))


def scripts_of(language: str) -> frozenset[str]:
    """The Unicode scripts that a language code is written in: `jpn_Jpan` gives Han, Hiragana and Katakana."""
    return _unicode_scripts(language[4:])
