"""Files whose paths differ only in a language code: x.ukr and x.eng, or uk/train.txt and en/train.txt."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tokstat.corpus.file import COMPRESSED_SUFFIXES, File
from tokstat.corpus.names import is_sure, known_language, languages_among, possible_language
from tokstat.errors import TokstatError

_WORD = re.compile(r"[^\W_]+")
_SUBTAGS = re.compile(r"[-_](?:[A-Za-z]{4}|[A-Z]{2})(?![^\W_])")
_DIRECTION = re.compile(r"(?<![^\W_])([a-z]{2,3})[-_]([a-z]{2,3})(?=[-_.]([^/]*[-_.])?(\1|\2)(?![^\W_]))")
"""The `sv-en` of `europarl.sv-en.en`, which names the pair and not this file's language."""
_FOLDER = "/"


@dataclass(frozen=True)
class Siblings:
    languages: dict[str, str | None]
    """Each path's language; None where its word names no known one."""
    before: str
    after: str

    @property
    def in_folder_name(self) -> bool:
        return self.after.endswith(_FOLDER)

    @property
    def bare(self) -> bool:
        """Whether the code is the whole name, as in ukr.txt: there is no shared name to say that it is one text."""
        return self.before[-1:] in ("", "/") and self.after.count(".") <= 1 and self.after[:1] in ("", ".")


def _slots(path: str) -> Iterator[tuple[str, str, str]]:
    """Each way to cut a path into a start, a word, and the rest of that file's or folder's name."""
    path = re.sub(f"({'|'.join(map(re.escape, COMPRESSED_SUFFIXES))})$", "", path.replace("\\", "/"), flags=re.I)
    for word in reversed(list(_WORD.finditer(_DIRECTION.sub(lambda pair: "-" * len(pair[0]), path)))):
        subtag = _SUBTAGS.match(path, word.end())
        for end in [subtag.end(), word.end()] if subtag else [word.end()]:
            yield path[: word.start()], path[word.start() : end], "".join(path[end:].lower().partition(_FOLDER)[:2])


def find_siblings(files: Sequence[File], typed: Sequence[str], text_of: Callable[[File], str]) -> list[Siblings]:
    """Sets of files that are named for languages. A file is in one set at most, by its own name before its folder's."""
    templates: dict[tuple[str, str], dict[str, list[File]]] = defaultdict(dict)
    for file in files:
        for before, word, after in _slots(file.name):
            templates[before, after].setdefault(word, []).append(file)
    found = []
    for (before, after), words in templates.items():
        if known := _languages(words, typed, text_of):
            languages = {file.name: known.get(word) for word, named in words.items() for file in named}
            found.append(Siblings(languages, before, after))
    taken: set[str] = set()
    kept = []
    for siblings in sorted(found, key=lambda siblings: (siblings.in_folder_name, -len(siblings.languages))):
        if free := {path: language for path, language in siblings.languages.items() if path not in taken}:
            taken.update(free)
            kept.append(Siblings(free, siblings.before, siblings.after))
    return kept


def _languages(words: dict[str, list[File]], typed: Sequence[str], text_of: Callable[[File], str]) -> dict[str, str]:
    return languages_among(words, typed, lambda word: text_of(words[word][0]))


def coded_extensions(files: Sequence[File], typed: Sequence[str]) -> set[str]:
    """The extensions that stand where language codes do: those of x.en and x.uk."""
    texts = {file.name: file for file in files if file.format == "text"}
    if len({file.extension for file in texts.values()}) < 2:
        return set()
    sets = find_siblings(list(texts.values()), typed, File.head)
    return {
        texts[path].extension for one in sets if one.before.endswith(".") and not one.after for path in one.languages
    }


def languages_of(files: Sequence[File], sets: Sequence[Siblings], typed: Sequence[str]) -> dict[str, str | None]:
    """The language of each file in a set, of test.uk beside train.uk and train.en, and of a treebank."""
    languages = {path: language for siblings in sets for path, language in siblings.languages.items()}
    endings = {(language, one.after) for one in sets for language in one.languages.values() if language}
    afters = {one.after for one in sets if not one.in_folder_name}
    for file in files:
        for _, word, after in _slots(file.name) if endings and file.name not in languages else ():
            if (language := known_language(word, typed), after) in endings or (after in afters and is_sure(word)):
                languages.setdefault(file.name, language)
        # Universal Dependencies names its files uk_iu-ud-test.conllu.
        treebank = re.match(r"([a-z]{2,3})_\w+-ud-", file.bare_name) if len(files) > 1 or not typed else None
        if treebank and (language := possible_language(treebank[1], typed)):
            languages[file.name] = language
    return languages


def check_one_language(files: Sequence[File], typed: Sequence[str], text_of: Callable[[File], str]) -> None:
    """Refuse to give one label to files that start or end alike but for a language: c4-en.01.gz and c4-sv.02.gz."""
    patterns: dict[tuple[str, str], dict[str, list[File]]] = defaultdict(dict)
    for file in files:
        for before, word, after in _slots(file.name):
            if " " in before[-1:] + after[:1]:  # a word of a title: The English Patient
                continue
            any_start = re.sub(r"[^/]+(?=[^/]$)", "*", before)
            for key in ((before, after[:1] + "*"), (any_start, after)):
                patterns[key].setdefault(word, []).append(file)
    for (before, after), words in patterns.items():
        known = _languages(words, typed, text_of)
        if len(set(known.values())) > 1 and any(is_sure(word, typed) for word in known):
            options = [f"--corpus '{language}={before}{word}{after}'" for word, language in list(known.items())[:4]]
            first, *_, last = (words[word][0].name for word in known)
            raise TokstatError(
                f"{first} and {last} seem to be named for different languages, but their names differ in more than"
                f" that. If all the files are in one language, give them as LANG=PATH. Otherwise label them, as in"
                f" {' '.join(options)}, and add --parallel if they are translations."
            )
