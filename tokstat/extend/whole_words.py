"""`--whole-words`: a pattern that keeps the target scripts' words in one pre-token, tried before the base's own.

It matches only at a letter of those scripts, so other text is cut as before. Letters are listed by code point, which
means the same to tiktoken and to tokenizers, whatever their versions of Unicode.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

import numpy as np
import regex
import tokenizers

from tokstat.characters import COMMON, SCRIPTS, script_code, script_of
from tokstat.errors import TokstatError
from tokstat.extend.target import COMMAS, FULL_STOPS, INSIDE_WORDS, Target, listing
from tokstat.progress import notice
from tokstat.tokenizer.base import Tokenizer

_JOINERS = "\u200c\u200d"
_INSPECTED_CHARACTERS = 300_000


@cache
def _letter_ranges(scripts: frozenset[str]) -> list[tuple[int, int]]:
    everything = np.arange(0x40000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    names = "".join(rf"\p{{Script={script_code(script)}}}" for script in sorted(scripts))
    return [(run.start(), run.end() - 1) for run in regex.finditer(rf"(?V1)[[{names}]&&\p{{L}}]+", everything)]


def _escaped(code: int) -> str:
    """The libraries share no escape for a code point past U+FFFF, so that stands for itself."""
    return f"\\u{code:04x}" if code <= 0xFFFF else chr(code)


def _each(characters: Iterable[str]) -> str:
    return "".join(_escaped(ord(character)) for character in sorted(characters))


def _systems(scripts: Collection[str]) -> list[frozenset[str]]:
    return [system for system in Target(frozenset(scripts)).systems if _letter_ranges(system)]


def _letter(system: frozenset[str]) -> str:
    return chr(_letter_ranges(system)[0][0])


def _word(system: frozenset[str]) -> str:
    """Letters with their marks and joiners, and an apostrophe or hyphen between two letters."""
    ranges = _letter_ranges(system)
    letters = "".join(_escaped(first) + (f"-{_escaped(last)}" if last > first else "") for first, last in ranges)
    # A script's own sign, such as Tibetan's syllable mark, may also end a word.
    attached = {sign for sign in INSIDE_WORDS if sign in _JOINERS or script_of(sign) in system}
    between = {sign for sign in INSIDE_WORDS - attached if script_of(sign) == COMMON}
    return rf"[{letters}](?:[{_each(between)}]?[{letters}]|[\p{{M}}\p{{Lm}}{_each(attached)}])*"


def word_pattern(base: Tokenizer, scripts: Collection[str], phrases: bool) -> str:
    """Build the pattern. What may come before a word, and after a phrase, is what the base allows there."""
    joins_punctuation, joins_line_end = (count == 1 for count in base.count_pretokens(["(a", ".\n"]))
    opening = r"[^\r\n\p{L}\p{N}]?" if joins_punctuation else " ?"
    closing = rf"(?:[{_each(COMMAS | FULL_STOPS)}][^\s\p{{L}}\p{{N}}]*" + (r"[\r\n]*)?" if joins_line_end else ")?")
    words = map(_word, _systems(scripts))
    if phrases:
        return "|".join(f"{opening}{word}(?:(?:[{_each(COMMAS)}] ?| ){word})*{closing}" for word in words)
    return "|".join(opening + word for word in words)


def is_word_pattern(pattern: object, scripts: Collection[str]) -> bool:
    """Whether a stored pattern compiles and matches no empty text, and its scripts are known."""
    if not isinstance(pattern, str) or not set(scripts) <= set(SCRIPTS[2:]) or not _systems(scripts):
        return False
    try:
        tokenizers.Regex(pattern)
        return not regex.match(pattern, "")
    except Exception:  # noqa: BLE001 (tokenizers raises plain Exception)
        return False


def try_widening(base: Tokenizer, pattern: str, scripts: Collection[str]) -> Tokenizer | None:
    for system in _systems(scripts):
        letters = "".join(chr(first) for first, _ in _letter_ranges(system))
        example = f"{letters}\u0301{letters}\u200d{letters}'{letters}-{letters}, {letters} {letters}"
        if wide := base.with_pattern(pattern, example):
            return wide
    return None


def widen(base: Tokenizer, pattern: str, scripts: Collection[str]) -> Tokenizer:
    if wide := try_widening(base, pattern, scripts):
        return wide
    raise _cannot_widen(base, "--whole-words", "words")


def _cannot_widen(base: Tokenizer, option: str, where: str) -> TokstatError:
    return TokstatError(
        f"{option} cannot work with {base.name}: its pre-tokenizer cuts {where}, and tokstat can widen only a split "
        f"pattern, or GPT-2's built-in one without add_prefix_space. Extend it without {option}."
    )


def _words_in(texts: Iterable[str], scripts: Collection[str]) -> list[str]:
    """The distinct words at the start of the texts."""
    find, room = regex.compile("|".join(map(_word, _systems(scripts)))).findall, _INSPECTED_CHARACTERS
    words: dict[str, None] = {}
    for text in texts:
        words |= dict.fromkeys(find(text))
        if (room := room - len(text)) < 0:
            break
    return list(words)


def _cut_words(tokenizer: Tokenizer, words: Sequence[str]) -> list[str]:
    return [word for word, count in zip(words, tokenizer.count_pretokens(words), strict=True) if count > 1]


def cuts_at_spaces(tokenizer: Tokenizer, scripts: Collection[str]) -> bool:
    pairs = [f"{_letter(system)} {_letter(system)}" for system in _systems(scripts)]
    return bool(_cut_words(tokenizer, pairs))


def choose_pattern(
    base: Tokenizer, scripts: Collection[str], whole_words: bool, phrases: bool, texts: Iterable[str]
) -> str | None:
    """Return the pattern that the options call for, or None if the base needs none for these texts."""
    for_phrases = phrases and cuts_at_spaces(base, scripts)
    if not whole_words and not for_phrases:
        return None
    words = _words_in(texts, scripts)
    cut = _cut_words(base, words)
    if not cut and not for_phrases:
        return None
    pattern = word_pattern(base, scripts, phrases)
    wide = try_widening(base, pattern, scripts)
    if for_phrases and (not wide or cuts_at_spaces(wide, scripts)):
        raise _cannot_widen(base, "--phrases", "text at spaces")
    left = _cut_words(wide, cut) if wide else cut
    if not wide or (not for_phrases and sum(wide.count_pretokens(cut)) >= sum(base.count_pretokens(cut))):
        raise _cannot_widen(base, "--whole-words", f"{listing(scripts)} words such as {cut[0]!r}")
    if left:
        notice(
            f"A step of {base.name}'s pre-tokenizer that is not a pattern still cuts {len(left) / len(words):.1%} of "
            f"the distinct words, such as {left[0]!r}."
        )
    return pattern
