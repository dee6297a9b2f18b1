"""Recognises languages in the names of columns, sheets and files. docs/corpora.md states the rules.

ISO 639-3 gives nearly every three letters to some language, so a name that could be a code proves little. There are
three levels of confidence: `possible_language`, `known_language` and `is_unambiguous`. Throughout, `requested` holds
the items of --lang.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import accumulate, chain

from tokstat.characters import in_script
from tokstat.corpus.fields import TEXT_NAMES, plain_name
from tokstat.corpus.file import File, without_compression
from tokstat.corpus.named import catalog
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, macrolanguage, scripts_of

TextOf = Callable[[str], str]
"""Returns the start of the text in the file or sheet of a given name."""

_WORD = re.compile(r"[^\W_]+")
_DIGIT = re.compile(r"\d")
_SUBTAGS = re.compile(r"[-_](?:[A-Za-z]{4}|[A-Z]{2})(?![^\W_])")
_WORD_WITHOUT_DIGITS = re.compile(rf"(?<![^\W_])([^\W\d_]++)(?![^\W_])(?=({_SUBTAGS.pattern})?)")
_DIRECTION = re.compile(r"(?<![^\W_])([a-z]{2,3})[-_]([a-z]{2,3})(?=[-_.]([^/]*[-_.])?(\1|\2)(?![^\W_]))")
"""Matches the `sv-en` of `europarl.sv-en.en`, which names the language pair and not this file's language."""
_TREEBANK = re.compile(r"([a-z]{2,3})_\w+-ud-")
"""Universal Dependencies names its files like uk_iu-ud-test.conllu."""


def possible_language(name: str, requested: Sequence[str] = ()) -> str | None:
    """Return the language that `name` could stand for, however rare it is."""
    language = None if len(name) > 40 or name[:1].isdigit() else as_language(name, requested)
    return None if language == UNKNOWN_LANGUAGE else language


def known_language(name: str, requested: Sequence[str] = ()) -> str | None:
    """Return the language that `name` stands for, if the name is unambiguous or FLORES or NTREX has the language."""
    if not (language := possible_language(name, requested)):
        return None
    is_library_code = len(name) == 3 and name.lower() != language[:3]  # ISO 639-2/B: may for Malay, per for Persian
    is_common = language[:3] in _common_codes() and not is_library_code
    return language if is_common or is_unambiguous(name, requested) else None


def is_unambiguous(name: str, requested: Sequence[str] = ()) -> bool:
    """Whether a name is surely a language: it means English, it includes a script (`hsb_Latn`), or --lang lists it."""
    if not (language := possible_language(name, requested)):
        return False
    asked = {(as_language(item) or "")[:3] for item in requested if item != "all"}
    return language[:3] in {"eng", *asked} or name.replace("-", "_") == language


@cache
def _common_codes() -> frozenset[str | None]:
    codes = {language[:3] for language in (*catalog()["flores"]["languages"], *catalog()["ntrex"]["files"])}
    return frozenset({*codes, *map(macrolanguage, codes), "cmn"})


def is_in_script(text: str, language: str) -> bool:
    """Whether most letters at the start of `text` are in the language's script."""
    return in_script(text[:2000], scripts_of(language))


@lru_cache(maxsize=1024)
def is_language_column(column: str) -> bool:
    """Whether a column's name says that it holds each row's own language. `src_lang` and `user.lang` do not."""
    usual = r"(meta(data)?\.)?(lang(uage)?[-_ ]?(code|id|iso|name)?|locale|iso[-_ ]?639([-_ ]?\d)?)"
    return bool(re.fullmatch(usual, plain_name(column)))


@lru_cache(maxsize=1024)
def language_part(column: str) -> str:
    """Return the part of a column's name that may be a language, as in `text_uk`, `Ukrainian text` or `Target (uk)`."""
    word = "|".join([*TEXT_NAMES, "translation", "source", "target", "src", "tgt"])
    around = re.fullmatch(rf"(?:{word})[-_ :(]+(.+?)\)?|(.+?)[-_ ]+(?:{word})", column.strip(), re.IGNORECASE)
    return around[1] or around[2] if around else column.strip()


def languages_among(names: Collection[str], requested: Sequence[str], text_of: TextOf) -> dict[str, str]:
    """Return the language of each name that stands for one, if the set as a whole seems to be named for languages."""
    possible = [name for name in names if len(names) > 1 and possible_language(name)]
    if 2 * len(possible) < len(names):
        return {}
    known = {name: language for name in possible if (language := known_language(name, requested))}
    if any(is_unambiguous(name, requested if len(possible) > 1 else ()) for name in known):
        return known
    fitting = (is_in_script(text_of(name), language) for name, language in known.items())
    return known if len(set(known.values())) > 1 and 2 * len(known) > len(names) and any(fitting) else {}


@dataclass(frozen=True)
class LanguageSet:
    """Files whose paths differ only in a language code: x.ukr and x.eng, or uk/train.txt and en/train.txt."""

    languages: dict[str, str | None]
    """Each path's language. None if the word in the code's place is not a known language."""
    before: str
    """The path up to the code."""
    after: str
    """The rest of the file's or folder's name. A folder's ends in a slash."""

    @property
    def in_folder_name(self) -> bool:
        return self.after.endswith("/")

    @property
    def is_whole_name(self) -> bool:
        """Whether the code is the whole name, as in ukr.txt. Then nothing suggests that the files are one text."""
        return self.before[-1:] in ("", "/") and self.after.count(".") <= 1 and self.after[:1] in ("", ".")


def _words_of(path: str) -> Iterator[tuple[str, str, str]]:
    """Yield (the path before it, the word, the rest of that file's or folder's name) for each word, last first."""
    folder, slash, name = without_compression(path.replace("\\", "/")).rpartition("/")
    return chain(_last_words(folder + slash, name), _folder_words(folder + slash))


def _last_words(folder: str, name: str) -> Iterator[tuple[str, str, str]]:
    for word in reversed(list(_WORD.finditer(_DIRECTION.sub(lambda pair: "-" * len(pair[0]), name)))):
        start, end = word.span()
        if subtag := _SUBTAGS.match(name, end):
            yield folder + name[:start], word[0] + subtag[0], name[subtag.end() :].lower()
        yield folder + name[:start], word[0], name[end:].lower()


@lru_cache(maxsize=64)
def _folder_words(folder: str) -> tuple[tuple[str, str, str], ...]:
    names = [f"{name}/" for name in folder.split("/")[:-1]]
    parents = accumulate(names, initial="")
    return tuple(chain.from_iterable(reversed(list(map(_last_words, parents, names)))))


def _may_name_languages(paths: Collection[str], requested: Sequence[str]) -> bool:
    """Whether any word is a language, apart from the start and the extension that all the paths share.

    Ruling that out is much quicker than comparing the paths word by word.
    """
    if len(paths) < 2:
        return False
    shared = os.path.commonprefix(list(paths))  # noqa: RUF071
    start = len(re.sub(r"(?<![^\W_])[^\W_]+\Z", "", shared))
    if start and any(_SUBTAGS.match(path, start - 1) for path in paths):  # en-US.txt and en-GB.txt
        start = shared.rfind("/") + 1
    rests = [without_compression(path)[start:] for path in paths]
    extension = "".join(rests[0].rpartition(".")[1:])
    if extension[:1] == "." and extension[1:].isalnum() and all(rest.endswith(extension) for rest in rests):
        rests = [rest.removesuffix(extension) for rest in rests]
    found = set(_WORD_WITHOUT_DIGITS.findall("/".join(rests)))
    return any(known_language(word + end, requested) for word, subtag in found for end in {"", subtag})


def _word_languages(paths_by_word: dict[str, list[str]], requested: Sequence[str], text_of: TextOf) -> dict[str, str]:
    if len(paths_by_word) < 2 or 2 * sum(not _DIGIT.search(word) for word in paths_by_word) < len(paths_by_word):
        return {}
    return languages_among(paths_by_word, requested, lambda word: text_of(paths_by_word[word][0]))


def find_language_sets(paths: Collection[str], requested: Sequence[str], text_of: TextOf) -> list[LanguageSet]:
    """Find the sets of files that are named for languages.

    A file is in at most one set. A code in its own name wins over one in a folder's name.
    """
    if not _may_name_languages(paths, requested):
        return []
    templates: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for path in paths:
        for before, word, after in _words_of(path):
            templates[before, after].setdefault(word, []).append(path)
    found = []
    for (before, after), words in templates.items():
        if known := _word_languages(words, requested, text_of):
            languages = {path: known.get(word) for word, named in words.items() for path in named}
            found.append(LanguageSet(languages, before, after))
    taken: set[str] = set()
    kept = []
    for one in sorted(found, key=lambda one: (one.in_folder_name, -len(one.languages))):
        if free := {path: language for path, language in one.languages.items() if path not in taken}:
            taken.update(free)
            kept.append(replace(one, languages=free))
    return kept


def language_extensions(files: Sequence[File], requested: Sequence[str]) -> set[str]:
    """Return the extensions that are used as language codes, as in x.en and x.uk."""
    texts = {file.name: file for file in files if file.format == "text"}
    if len({file.extension for file in texts.values()}) < 2:
        return set()
    sets = find_language_sets(texts, requested, lambda path: texts[path].head())
    return {
        texts[path].extension for one in sets if one.before.endswith(".") and not one.after for path in one.languages
    }


def languages_of(
    paths: Collection[str], sets: Sequence[LanguageSet], requested: Sequence[str]
) -> dict[str, str | None]:
    """Return the language that each path's name gives it.

    That covers the files in `sets`, files named like them (test.uk beside train.uk and train.en), and treebanks.
    """
    languages = {path: language for one in sets for path, language in one.languages.items()}
    endings = {(language, one.after) for one in sets for language in one.languages.values() if language}
    afters = {one.after for one in sets if not one.in_folder_name}
    for path in paths:
        if endings and path not in languages:
            for _, word, after in _words_of(path):
                language = known_language(word, requested)
                if (language, after) in endings or (after in afters and is_unambiguous(word)):
                    languages.setdefault(path, language)
        if "-ud-" in path and (len(paths) > 1 or not requested):  # --lang labels a single file, whatever it is called
            treebank = _TREEBANK.match(re.split(r"[/\\]", path)[-1])
            if treebank and (language := possible_language(treebank[1], requested)):
                languages[path] = language
    return languages


def check_one_language(paths: Sequence[str], requested: Sequence[str], text_of: TextOf) -> None:
    """Raise if files that would get one label seem named for different languages: c4-en.01.gz and c4-sv.02.gz."""
    if not _may_name_languages(paths, requested):
        return
    patterns: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for path in paths:
        for before, word, after in _words_of(path):
            if " " in before[-1:] + after[:1]:  # a word of a title: The English Patient
                continue
            folder = before[: before.rfind("/") + 1]
            any_start = f"{folder}*{before[-1]}" if len(before) > len(folder) + 1 else before
            for key in ((before, after[:1] + "*"), (any_start, after)):
                patterns[key].setdefault(word, []).append(path)
    for (before, after), words in patterns.items():
        known = _word_languages(words, requested, text_of)
        if len(set(known.values())) > 1 and any(is_unambiguous(word, requested) for word in known):
            options = [f"--corpus '{language}={before}{word}{after}'" for word, language in list(known.items())[:4]]
            first, *_, last = (words[word][0] for word in known)
            raise TokstatError(
                f"{first} and {last} seem to be named for different languages, but their names differ in more than"
                f" that. If all the files are in one language, give them as LANG=PATH. Otherwise label them, as in"
                f" {' '.join(options)}, and add --parallel if they are translations."
            )
