"""Files whose paths differ only in a language code: x.ukr and x.eng, or uk/train.txt and en/train.txt."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokstat.corpus.file import COMPRESSED_SUFFIXES
from tokstat.corpus.names import named_language

_WORD = re.compile(r"[^\W_]+")
_SUBTAGS = re.compile(r"[-_](?:[A-Za-z]{4}|[A-Z]{2})(?![^\W_])")


@dataclass(frozen=True)
class Siblings:
    languages: dict[str, str]
    """Each path's language."""
    before: str
    after: str

    @property
    def in_folder_name(self) -> bool:
        return "/" in self.after

    @property
    def bare(self) -> bool:
        """Whether the code is the whole name, as in ukr.txt: there is no shared name to say that it is one text."""
        return self.before[-1:] in ("", "/") and self.after.count(".") <= 1 and self.after[:1] in ("", ".")


def _slots(path: str) -> Iterator[tuple[str, str, str]]:
    """Each way to cut a path into a start, what could be a code, and an end. Later and longer codes come first."""
    path = re.sub(f"({'|'.join(map(re.escape, COMPRESSED_SUFFIXES))})$", "", path.replace("\\", "/"), flags=re.I)
    for word in reversed(list(_WORD.finditer(path))):
        subtag = _SUBTAGS.match(path, word.end())
        for end in [subtag.end(), word.end()] if subtag else [word.end()]:
            yield path[: word.start()], path[word.start() : end], path[end:].lower()


def find_siblings(paths: Sequence[str], typed: Sequence[str]) -> list[Siblings]:
    """Sets of two or more paths. Each path is in one set at most."""
    templates: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for path in paths:
        for before, code, after in _slots(path):
            templates[before, after][path] = code
    found = []
    for (before, after), codes in templates.items():
        if len(codes) < 2:
            continue
        readings = {path: reading for path, code in codes.items() if (reading := named_language(code, typed))}
        languages = {path: language for path, (language, _) in readings.items()}
        likely = [path for path in readings if readings[path][1]]
        # What `split` writes begins aa, ab, which are codes too; so do a few of any hundred short names.
        numbered = {"aa", "ab"} <= set(codes.values()) or 2 * len(readings) <= len(codes)
        if len(set(languages.values())) > 1 and likely and not numbered and 3 * len(likely) >= len(readings):
            found.append(Siblings(languages, before, after))
    taken: set[str] = set()
    kept = []
    for siblings in sorted(found, key=lambda siblings: (siblings.in_folder_name, -len(siblings.languages))):
        if taken.isdisjoint(siblings.languages):
            taken.update(siblings.languages)
            kept.append(siblings)
    return kept


def language_by_pattern(path: str, sets: Sequence[Siblings], typed: Sequence[str]) -> str | None:
    """The language of a path that has no sibling, but a code where its neighbours have theirs."""
    starts = {siblings.before for siblings in sets}
    readings = (named_language(code, typed) for before, code, _ in _slots(path) if before in starts)
    return next((reading[0] for reading in readings if reading and reading[1]), None)


def treebank_language(name: str) -> str | None:
    """Universal Dependencies names its files uk_iu-ud-test.conllu."""
    code = re.match(r"([a-z]{2,3})_\w+-ud-", name)
    reading = code and named_language(code[1], ())
    return reading[0] if reading else None
