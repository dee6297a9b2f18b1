"""The scripts that new tokens are for, and which text may become part of one."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, COMMON, UNSPACED, script_of
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, language_name, scripts_of
from tokstat.progress import notice

MIN_SCRIPT_SHARE = 0.05
_WRITTEN_TOGETHER = frozenset(["Han", "Hiragana", "Katakana", "Hangul"])
# Apostrophes, hyphens, zero-width joiners, the middle dot of Catalan, Hebrew's geresh and Tibetan's syllable mark.
INSIDE_WORDS = frozenset("'’-‐\u200c\u200d·׳་")
COMMAS = frozenset(",，、،፣")
FULL_STOPS = frozenset(".。।۔።։")


class Role(IntEnum):
    """What a token may do in a merge."""

    BARRIER = 0
    """It never merges: it is a digit, punctuation, or in another script."""
    ALONE = 1
    """The target script's own digits and punctuation may become tokens, but join no word."""
    GLUE = 2
    """It belongs to no script, and may join a neighbour that holds the target script."""
    WORD = 3


@cache
def _role_of(character: str, scripts: frozenset[str], phrases: bool) -> Role:
    script, category = script_of(character), unicodedata.category(character)
    joins = category[0] in "LM" or character in INSIDE_WORDS or (phrases and character in COMMAS | FULL_STOPS)
    if script in scripts:
        return Role.WORD if joins else Role.ALONE
    return Role.GLUE if joins and script == COMMON else Role.BARRIER


@dataclass(frozen=True)
class Target:
    scripts: frozenset[str]
    phrases: bool = False

    def occurs_in(self, text: str) -> bool:
        return not self.scripts.isdisjoint(map(script_of, text))

    @cached_property
    def systems(self) -> list[frozenset[str]]:
        """The writing systems. Each is one script, except that Han, kana and Hangul mix within words."""
        together = self.scripts & _WRITTEN_TOGETHER
        return [frozenset([script]) for script in sorted(self.scripts - together)] + ([together] if together else [])

    def _systems_in(self, text: str) -> list[int]:
        found = set(map(script_of, text))
        return [number for number, system in enumerate(self.systems, 1) if not system.isdisjoint(found)]

    def system_of(self, text: str) -> int:
        """Number the text's writing system from 1. It is 0 if the text holds none of the target's, or several."""
        return found[0] if len(found := self._systems_in(text)) == 1 else 0

    def role(self, text: str) -> Role:
        roles = {_role_of(character, self.scripts, self.phrases) for character in text.removeprefix(" ")}
        if Role.BARRIER in roles or (Role.WORD in roles and not self.system_of(text)):
            return Role.BARRIER
        return Role.ALONE if Role.ALONE in roles else max(roles, default=Role.GLUE)

    def opens(self, text: str) -> bool:
        """Whether this token must not merge with the one before it. A phrase never ends in a bare space."""
        return text == " " if self.phrases else text.startswith(" ")

    def follows_space(self, text: str) -> bool:
        """Whether this token can start a word, in a target script that has spaces between its words."""
        return self.role(text[:1]) == Role.WORD and not CLASSES[np.array([ord(text[0])])][0] & UNSPACED

    def closes(self, text: str) -> bool:
        """Whether this token must not merge with the one after it. A phrase ends with its sentence."""
        return text[-1:] in FULL_STOPS


def characters_in(code_points: NDArray[np.uint32]) -> dict[str, int]:
    found = np.bincount(code_points)
    return {chr(code): int(found[code]) for code in np.flatnonzero(found).tolist()}


def count_characters(passages: Sequence[bytes]) -> Counter[str]:
    counts = Counter[str]()
    for start in range(0, len(passages), 2000):
        text = b"".join(passages[start : start + 2000]).decode()
        counts.update(characters_in(np.frombuffer(text.encode("utf-32-le"), np.uint32)))
    return counts


def letters_by_script(characters: Mapping[str, int]) -> Counter[str]:
    letters = Counter[str]()
    for character, count in characters.items():
        if character.isalpha() and script_of(character) != COMMON:
            letters[script_of(character)] += count
    return letters


def listing(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def choose_scripts(
    languages: Collection[str], letters: Counter[str], by_language: Mapping[str, Counter[str]], corpus: str
) -> frozenset[str]:
    """Choose the languages' scripts, checking that the text is in them. With no language, take the main script.

    `letters` counts the text to learn from by script, and `by_language` each language's own text.
    """
    if not letters:
        raise TokstatError(f"{corpus} holds no letters, so there is nothing to learn. Check --corpus and --column.")
    if not languages:
        main = letters.most_common(1)[0][0]
        beside = _WRITTEN_TOGETHER if main in _WRITTEN_TOGETHER else ()
        return frozenset([main, *(script for script in beside if letters[script] > 0.01 * letters.total())])
    for language in languages:
        if language in by_language:
            _check_script([language], by_language[language], f"the {language} text of {corpus}")
    _check_script(languages, letters, corpus)
    return frozenset().union(*map(scripts_of, languages))


def _check_script(languages: Collection[str], letters: Counter[str], text: str) -> None:
    scripts = frozenset().union(*map(scripts_of, languages))
    (main, count), total = letters.most_common(1)[0], letters.total()
    if (share := sum(letters[script] for script in scripts) / total) < MIN_SCRIPT_SHARE:
        raise TokstatError(
            f"{text} is in the wrong script for {listing(map(language_name, languages))}: {share:.1%} of its letters "
            f"are {listing(scripts)}, and {count / total:.1%} are {main}. Check --corpus and --encoding; to "
            "name a language's other script, write it as in --lang srp_Latn."
        )


def report_unserved(
    scripts: frozenset[str], tokens: Iterable[str], letters: Counter[str], by_language: Mapping[str, Counter[str]]
) -> None:
    """Name each script that gets none of the `tokens`, if it makes up a fair share of the corpus or of a language."""
    served, total = set(map(script_of, set("".join(tokens)))), letters.total()
    unserved = {
        script: f"{script} is {count / total:.0%} of the letters"
        for script, count in letters.most_common()
        if count >= MIN_SCRIPT_SHARE * total and script not in served
    }
    for language, own in by_language.items():
        if (main := own.most_common(1)[0][0]) not in served and language != UNKNOWN_LANGUAGE:
            unserved[main] = f"The {language_name(language)} text is in {main} script"
    for script, fact in unserved.items():
        if script in scripts:
            notice(f"{fact}, and got no new token. Raise --tokens, or give more of that text.")
        else:
            notice(
                f"{fact}, and got no new token, as the target is {listing(scripts)}. To learn tokens for it too, name "
                "each language in --lang or as --corpus LANG=PATH, with its script if that is unusual: srp_Latn."
            )
