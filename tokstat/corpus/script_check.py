"""Checks that text is written in the script of the language that it is labelled with."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from tokstat.characters import LETTER_SCRIPTS, SCRIPTS, script_code
from tokstat.errors import TokstatError
from tokstat.languages import language_name, scripts_of

MIN_LETTERS = 20
"""Shorter text is not checked: it may be only a name or an abbreviation in another script."""
MIN_SHARE = 0.25
"""The share of the letters that must be in the language's script."""
LATIN_WEIGHT = 0.15
"""Latin letters count for less, since URLs, code and names put them in any text. Up to 95% of it may be Latin."""
STRAY_SHARE = 0.05
"""Files in the wrong script get a notice, not an error, if they hold less than this share of a language's text."""
MIN_ROW_LETTERS = 1000
"""Rows of a large table also get a notice if they hold fewer letters than this: crawls mislabel rare languages."""
_EXAMINED = 1 << 14
"""About how many characters of each batch are examined."""


@dataclass(frozen=True)
class Labelled:
    """Identifies the text of one language in one file."""

    language: str
    file: str
    by_row: bool
    """Whether a language column gave the label."""


Letters = Counter[str]
"""How many letters each script has."""


def count_letters(texts: Iterable[str]) -> Letters:
    """Estimate the number of letters in each script, from evenly spaced characters."""
    text = "".join(texts)
    step = len(text) // _EXAMINED | 1
    counts = np.bincount(LETTER_SCRIPTS[np.frombuffer(text[::step].encode("utf-32-le"), np.uint32)])
    return Counter({SCRIPTS[script]: int(counts[script]) * step for script in np.flatnonzero(counts) if script})


@cache
def _expected_scripts(language: str) -> frozenset[str]:
    """Return a language's scripts. Empty for `und`, and for a language whose script langcodes does not know."""
    from langcodes import Language
    from langcodes.data_dicts import LIKELY_SUBTAGS

    scripts = scripts_of(language) & set(SCRIPTS[2:]) - {"Unknown"}
    if scripts == {"Latin"}:
        tag = Language.get(language[:3])
        if not {tag.language, tag.prefer_macrolanguage().language} & LIKELY_SUBTAGS.keys():
            return frozenset()
    return scripts


def _fits(language: str, letters: Letters) -> bool:
    """Whether enough of the letters are in the language's script."""
    if letters.total() < MIN_LETTERS or not (scripts := _expected_scripts(language)):
        return True
    latin = 0 if "Latin" in scripts else letters["Latin"]
    return _letters_in(scripts, letters) >= MIN_SHARE * (letters.total() - (1 - LATIN_WEIGHT) * latin)


def _letters_in(scripts: frozenset[str], letters: Letters) -> int:
    """Count the letters in `scripts`.

    Han is not counted as Chinese beside much kana, or as Japanese in a long text without kana.
    """
    han, kana = letters["Han"], letters["Hiragana"] + letters["Katakana"]
    han_is_foreign = han > 100 * (kana + 2) if "Hiragana" in scripts else kana > han / 2
    return sum(letters[script] for script in (scripts - {"Han"} if han_is_foreign else scripts))


def _script_code(letters: Letters) -> str:
    """Return the ISO 15924 code of the text's main script."""
    main = letters.most_common(1)[0][0]
    if main in ("Han", "Hiragana", "Katakana"):
        return "Jpan" if letters["Hiragana"] + letters["Katakana"] > 0.1 * letters["Han"] else "Hani"
    return str(script_code(main))


def _mismatch(text: Labelled, letters: Letters) -> str:
    """Describe a label that does not fit its text, and say which option fixes it."""
    name, other = language_name(text.language), f"{text.language[:3]}_{_script_code(letters)}"
    shares = [
        f"{count / letters.total():.0%} {script}"
        for script, count in letters.most_common(3)
        if 100 * count >= letters.total()
    ]
    scripts = ", ".join(sorted(_expected_scripts(text.language)))
    found = f"that label means {scripts}, but the letters are {', '.join(shares)}"
    if text.by_row:
        return (
            f"{text.file} has rows in the wrong script for {name} ({text.language}): {found}. Check --lang-column, or"
            f" list the other languages in --lang. If they are {name} in that script, add --lang all,{other}."
        )
    return (
        f"{text.file} is in the wrong script for {name} ({text.language}): {found}. Check the label (--lang, LANG=PATH"
        f" or --column LANG=NAME) and --encoding. If it is {name} in that script, label it {other}."
        " For mixed text, the label is und."
    )


def check_labels(found: Mapping[Labelled, Letters]) -> list[str]:
    """Raise if a label does not fit its text. Where only a little text is affected, return a notice instead."""
    by_language = Counter[str]()
    wrong: dict[str, list[Labelled]] = {}
    for text, letters in found.items():
        by_language[text.language] += letters.total()
        if not _fits(text.language, letters):
            wrong.setdefault(text.language, []).append(text)
    notices = []
    for language, texts in wrong.items():
        size, first = sum(found[text].total() for text in texts), texts[0]
        few_rows = first.by_row and size < min(MIN_ROW_LETTERS, STRAY_SHARE * by_language.total())
        if size >= STRAY_SHARE * by_language[language] and not few_rows:
            raise TokstatError(_mismatch(first, found[first]))
        more = f" The same goes for {len(texts) - 1:,} more of the files." if len(texts) > 1 else ""
        notices.append(f"{_mismatch(first, found[first])}{more} That is little text, so it is measured as labelled.")
    return notices
