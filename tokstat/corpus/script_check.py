"""Checks that text is written in the script of the language that it is labelled with."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tokstat.characters import LETTER_SCRIPTS, SCRIPTS, script_code
from tokstat.errors import TokstatError
from tokstat.languages import has_usual_script, language_name, scripts_of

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
EARLY_LETTERS = 1 << 24
"""After this many letters of a file, its script is checked at once, so that a wrong label fails early."""
_WAITING = 1 << 18
"""Texts wait to be counted until they have this many characters together."""
_EXAMINED = 1 << 14
"""About how many characters of each batch are examined."""


class Labelled(NamedTuple):
    """Identifies the text of one language in one file."""

    language: str
    file: str
    by_row: bool
    """Whether a language column gave the label."""


Letters = Counter[str]
"""How many letters each script has."""


def count_letters(texts: Iterable[str]) -> Letters:
    """Estimate the number of letters in each script, from evenly spaced characters."""
    return _letters_of([_sampled(texts)])[0]


def _sampled(texts: Iterable[str]) -> tuple[str, int]:
    """Return evenly spaced characters of the texts, and the step between them."""
    text = "".join(texts)
    step = len(text) // _EXAMINED | 1
    return text[::step], step


def _letters_of(samples: Sequence[tuple[str, int]]) -> list[Letters]:
    """Count the letters of many results of `_sampled` at once. Only a lone one may be empty."""
    texts, steps = zip(*samples, strict=True)
    scripts = LETTER_SCRIPTS[np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)]
    starts, columns = np.cumsum([0, *map(len, texts[:-1])]), []
    while script := int(scripts.max(initial=0)):
        is_script = scripts == script
        columns.append((SCRIPTS[script], np.add.reduceat(is_script, starts, dtype=np.int32) * np.array(steps)))
        scripts *= ~is_script
    found: list[Letters] = [Counter() for _ in texts]
    for name, counts in reversed(columns):
        for index, count in zip(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist(), strict=True):
            found[index][name] = count
    return found


class LetterCounter:
    """Adds the letters of labelled texts to `found`. Short texts wait to be counted together, so end with `flush`."""

    def __init__(self, found: dict[Labelled, Letters]) -> None:
        self._found = found
        self._labels: list[tuple[Labelled, bool]] = []
        self._samples: list[tuple[str, int]] = []
        self._characters = 0

    def add(self, label: Labelled, texts: Iterable[str], checks_early: bool) -> None:
        """Add texts that are not all empty. With `checks_early`, a wrong label raises after `EARLY_LETTERS`."""
        self._labels.append((label, checks_early))
        self._samples.append(sample := _sampled(texts))
        self._characters += len(sample[0]) * sample[1]
        if self._characters >= _WAITING:
            self.flush()

    def flush(self) -> None:
        if not self._samples:
            return
        for (label, checks_early), more in zip(self._labels, _letters_of(self._samples), strict=True):
            if (letters := self._found.setdefault(label, more)) is not more:
                letters.update(more)
            if checks_early and (total := letters.total()) >= EARLY_LETTERS > total - more.total():
                check_labels({label: letters})
        self._labels, self._samples, self._characters = [], [], 0


@cache
def _expected_scripts(language: str) -> frozenset[str]:
    """Return a language's scripts. Empty for `und`, and for a language whose script langcodes does not know."""
    scripts = scripts_of(language) & set(SCRIPTS[2:]) - {"Unknown"}
    return frozenset() if scripts == {"Latin"} and not has_usual_script(language[:3]) else scripts


def _fits(language: str, letters: Letters) -> bool:
    """Whether enough of the letters are in the language's script."""
    if letters.total() < MIN_LETTERS or not (scripts := _expected_scripts(language)):
        return True
    if letters.keys() <= scripts and "Han" not in letters:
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
