"""`--require` and `--exclude`: reading the lists, and spelling their words as tokens."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokstat.characters import COMMON, script_of
from tokstat.corpus import Reading, open_corpus
from tokstat.errors import TokstatError
from tokstat.escapes import spreadsheet
from tokstat.extend.target import Role, Target, listing
from tokstat.files import expand_home
from tokstat.lists import abridged
from tokstat.progress import notice
from tokstat.tokenizer.base import Tokenizer

MAX_WORDS = 200_000
MAX_WORD_CHARACTERS = 100
_INVISIBLE = " \u200b\u200e\u200f"
"""A zero-width space or a direction mark is easily copied along with a word."""

WordList = str | Path | Iterable[str] | None
"""A text file with one word on each line, or the words themselves."""


@dataclass(frozen=True)
class WordLists:
    required: Sequence[str] = ()
    excluded: Sequence[str] = ()


def read_word_lists(require: WordList, exclude: WordList, reading: Reading) -> WordLists:
    lists = WordLists(_read(require, "--require", reading), _read(exclude, "--exclude", reading))
    excluded = set(lists.excluded)
    if both := [word for word in lists.required if not excluded.isdisjoint([word, *word.split()])]:
        raise TokstatError(f"--require and --exclude both list {named(both)}. Take each word off one of the lists.")
    return lists


def _read(given: WordList, option: str, reading: Reading) -> list[str]:
    if isinstance(given, str | Path):
        if not (path := expand_home(given)).exists() or path.is_dir():
            raise TokstatError(f"{option}: {given} is not a file. Give a text file with one word on each line.")
        try:
            corpus = open_corpus({"und": f"text:{path}"}, None, Reading(limit=MAX_WORDS + 1))
            lines = [text for batch in corpus.whole.batches() for text in batch.texts]
        except TokstatError as error:
            # --encoding is meant for the corpus, and would silently garble a list in UTF-8.
            cause = f"{given} is not UTF-8. Save it as UTF-8." if isinstance(error.__cause__, UnicodeError) else error
            raise TokstatError(f"{option}: {cause}") from error
    else:
        lines = list(given or ())
    words = [word for word in dict.fromkeys(_cleaned(line, bool(reading.normalize)) for line in lines) if word]
    if len(lines) > MAX_WORDS:
        raise TokstatError(f"{option} lists over {MAX_WORDS:,} words. Shorten the list.")
    if long := next((word for word in words if len(word) > MAX_WORD_CHARACTERS), None):
        raise TokstatError(
            f"{option}: {long[:30]!r}... is over {MAX_WORD_CHARACTERS} characters long. Put one word on each line."
        )
    return words


def _cleaned(line: str, normalize: bool) -> str:
    """Trim a line, which may be copied from tokens.tsv, and compose its letters.

    NFC also takes a few letters apart, such as Hindi's with a dot below. That is done only if the corpus is normalized.
    """
    word = " ".join(line.replace("▁", " ").split()).strip(_INVISIBLE)
    word = word[1:] if word and word == spreadsheet(word[1:]) else word
    composed = unicodedata.normalize("NFC", word)
    return composed if normalize or len(composed) < len(word) else word


def named(words: Sequence[str]) -> str:
    return abridged(list(map(repr, words)), 10)


def forms(base: Tokenizer, word: str) -> list[bytes]:
    """Spell a word as a plan does: normalized, both after a space and alone."""
    text = base.normalize(word).replace("▁", " ").strip().encode()
    return [b" " + text, text] if base.keeps_spaces else [text]


def required_pieces(base: Tokenizer, target: Target, words: Sequence[str], can_widen: bool) -> dict[bytes, str]:
    """Return the tokens that the words must become, each with its word. Refuse words that cannot be one token."""
    allowed = {COMMON, *target.scripts}
    if other := [word for word in words if not target.system_of(word) or not allowed.issuperset(map(script_of, word))]:
        raise TokstatError(
            f"--require: a new token is in one script, {listing(target.scripts)}, and these words are not: "
            f"{named(other)}. Take them off the list, or add their language to --lang. Nothing was written."
        )
    if not target.phrases and (phrases := [word for word in words if " " in word]):
        raise TokstatError(
            f"--require: these are several words: {named(phrases)}. Add --phrases, or put one word on each line. "
            "Nothing was written."
        )
    alone, spaced = base.count_pretokens(words), base.count_pretokens([f" {word}" for word in words])
    if split := [word for word, count in zip(words, alone, strict=True) if count != 1]:
        fix = "Remove any quotes or punctuation, or take them off the list"
        if can_widen:
            fix += ", or add --whole-words if they are cut at a mark, an apostrophe or a hyphen"
        raise TokstatError(
            f"--require: the pre-tokenizer of {base.name} splits these words, so they cannot be single tokens: "
            f"{named(split)}. {fix}. Nothing was written."
        )
    # Some pre-tokenizers keep the space apart, as DeepSeek's does before Chinese.
    pairs = zip(words, spaced, strict=True)
    return {piece: word for word, count in pairs for piece in forms(base, word)[0 if count == 1 else -1 :]}


def _could_be_learned(word: str, target: Target) -> bool:
    return target.role(word.replace(" ", "") if target.phrases else word) in (Role.ALONE, Role.WORD)


def excluded_words(base: Tokenizer, target: Target, words: Sequence[str]) -> frozenset[bytes]:
    """Return the words as the base normalizes them. Notices name those for which the list changes nothing."""
    if idle := [word for word in words if not _could_be_learned(word, target)]:
        notice(
            f"--exclude: these are not {listing(target.scripts)} {'phrases' if target.phrases else 'words'}, and would "
            f"not become tokens anyway: {named(idle)}. The list has one word on each line."
        )
    spelled = {word: forms(base, word) for word in words}
    known = set(base.plain_pieces().values()) if words else set()
    if old := [word for word, pieces in spelled.items() if not known.isdisjoint(pieces)]:
        notice(f"--exclude: {base.name} already has tokens for {named(old)}, and those stay.")
    return frozenset(pieces[-1] for pieces in spelled.values())
