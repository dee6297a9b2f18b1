"""What is known of a language (its name, script and family), and the groups that `compare --group-by` makes."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tokstat.corpus import read_list
from tokstat.corpus.fields import plain_name
from tokstat.corpus.formats import EXTENSIONS
from tokstat.errors import TokstatError, suggest
from tokstat.files import expand_home
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, language_name, matches, relatives, scripts_of
from tokstat.lists import abridged
from tokstat.measure.metrics import Row
from tokstat.progress import notice

FAMILY_CREDIT = "Language families: Glottolog 5.1 (Hammarström, Forkel, Haspelmath and Bank 2024), CC BY 4.0."
GroupSpec = str | os.PathLike[str] | Mapping[str, Any]
"""The word script or family, the path of a table, or a dictionary from languages to groups."""

_FACTS = ("script", "family")
_LAYOUT = "It must have a line for each language, in two columns: the language and its group."


@cache
def _families() -> dict[str, str]:
    lines = Path(__file__).with_name("language_families.tsv").read_text(encoding="utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {code: family for family, codes in rows for code in codes.split()}


@cache
def family_of(code: str) -> str | None:
    """Return a language's top-level family. Glottolog lacks most macrolanguages: they have their members' family."""
    if code in _families():
        return _families()[code]
    found = {_families()[relative] for relative in relatives(code) if relative in _families()}
    return found.pop() if len(found) == 1 else None


def describe(language: str) -> Row:
    """Return the name, script and family of a language such as `ukr_Cyrl`. What is not known is None."""
    scripts = scripts_of(language)
    return {
        "language_name": None if language == UNKNOWN_LANGUAGE else language_name(language),
        "script": "Japanese" if language.endswith("_Jpan") else min(scripts, default=None),
        "family": family_of(language[:3]),
    }


@dataclass(frozen=True)
class Grouping:
    """How to group languages: by one of their own facts, or by the user's list of (language as typed, group)."""

    name: str
    """The fact (script or family), or what messages call the list."""
    entries: Sequence[tuple[str, str]] | None = None
    first_line: tuple[str, str] | None = None
    """The file's first line, which may be its header or an entry."""
    path: Path | None = None

    @property
    def heading(self) -> str:
        """What the groups are: script, family, or the name of the file's column."""
        if self.entries is None:
            return self.name
        return self.first_line[1] if self.first_line and not as_language(self.first_line[0]) else "group"

    def title(self, group: str | None) -> str:
        """Return a group's name for a table: `Cyrillic`, `class 3`."""
        return f"no {self.heading}" if group is None else f"{self.heading} {group}" if group.isdecimal() else group

    def ordered(self, rows: Sequence[Row]) -> list[Row]:
        """Sort rows by their `group`: numbers by value, others as the list has them or else by name, and None last."""
        listed = [group for _, group in [*filter(None, [self.first_line]), *(self.entries or ())]]
        places = {group: place for place, group in enumerate(dict.fromkeys(listed))}

        def key(row: Row) -> tuple[bool, float, int, str]:
            name = row["group"] or ""
            return not name, float(name) if name.isdecimal() else math.inf, places.get(name, 0), name

        return sorted(rows, key=key)

    def of(self, languages: Sequence[str]) -> dict[str, str | None]:
        """Return each language's group, or None if it has none."""
        if self.entries is None:
            return {language: describe(language)[self.name] for language in languages}
        self._check_is_by_language(self.entries, languages)
        named: dict[str, list[tuple[str, str]]] = {language: [] for language in languages}
        for typed, group in self.entries:
            for language in matches(typed, languages):
                named[language].append((typed, group))
        # A header's `id` or `iso` is also a language's code, so the first line counts only where no other does.
        if first := self.first_line:
            for language in matches(first[0], languages):
                named[language] = named[language] or [first]
        groups = {language: self._closest(language, own) for language, own in named.items()}
        if not any(groups.values()):
            raise TokstatError(f"{self.name} has none of the measured languages: {abridged(languages)}.{self._typos}")
        return groups

    def _check_is_by_language(self, entries: Sequence[tuple[str, str]], languages: Sequence[str]) -> None:
        """Refuse a table with a column for each group, whose "groups" are further languages, each named once."""
        groups, listed = [group for _, group in entries], {as_language(typed) for typed, _ in entries}
        further = {as_language(group) for group in groups} - {None} - listed
        if len(further) == len(groups) and any(matches(group, languages) for group in groups):
            raise TokstatError(f"{self.name} has languages in both columns. {_LAYOUT}")

    @property
    def _typos(self) -> str:
        unknown = [typed for typed, _ in self.entries or () if not as_language(typed)]
        return f" These are not known as languages: {abridged(unknown)}." if unknown else ""

    def tell_of_missing(self, groups: Mapping[str, str | None]) -> None:
        if missing := abridged([language for language, group in groups.items() if group is None], 10):
            own = f"{self.name} gives no group for {missing}.{self._typos}"
            notice(f"The {self.name} of {missing} is not known." if self.entries is None else own)

    def _closest(self, language: str, entries: Sequence[tuple[str, str]]) -> str | None:
        """Return the group of the entry that names the language most exactly: `zho_Hant` wins over `zho`."""

        def exactness(typed: str) -> tuple[bool, bool]:
            names_script = not matches(typed, [f"{language[:3]}_Zxxx"])
            is_same = (as_language(typed) or "")[:3] == language[:3]
            return is_same, is_same and names_script

        best = max((exactness(typed) for typed, _ in entries), default=None)
        groups = list(dict.fromkeys(group for typed, group in entries if exactness(typed) == best))
        if len(groups) > 1:
            raise TokstatError(
                f"{language} is in several groups in {self.name}: {abridged(groups)}. List it once, as {language}."
            )
        return groups[0] if groups else None


def open_grouping(spec: GroupSpec, encoding: str | None = None) -> Grouping:
    """Read the value of --group-by."""
    if isinstance(spec, Mapping):
        return Grouping("group_by", list(_pairs(spec)))
    if not isinstance(spec, str | os.PathLike):
        raise TokstatError(f"group_by is {spec!r}. Use script, family, a file, or a dictionary of languages' groups.")
    if isinstance(spec, str) and spec.lower() in _FACTS:
        return Grouping(spec.lower())
    if not os.path.isfile(path := expand_home(spec)):  # noqa: PTH113 (Path raises on a long name)
        raise TokstatError(
            f"--group-by {spec} is not script, family or a file.{suggest(os.fspath(spec), _FACTS)} A file has two "
            "columns: a language and its group."
        )
    format = EXTENSIONS.get(path.suffix.lower(), "csv")
    records = [record for _, record in read_list(f"{format}:{path}", encoding)]
    if format == "json" and len(records) == 1:
        return Grouping(path.name, list(_pairs(records[0])), path=path)
    language, group = _columns(records, path.name)
    entries = [pair for record in records for pair in _pairs({str(record.get(language) or ""): record.get(group)})]
    return Grouping(path.name, entries, (language.strip(), group.strip()), path)


def _pairs(groups: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    """Yield (language, group), without the entries that lack either. A list is of the languages of one group."""
    for key, value in groups.items():
        for pair in [(item, key) for item in value] if isinstance(value, list | tuple | set) else [(key, value)]:
            language, group = ("" if cell is None or cell != cell else str(cell).strip() for cell in pair)  # NaN
            if language and group:
                yield language, re.sub(r"^(\d+)\.0$", r"\1", group)  # pandas makes floats of a column with a gap


def _columns(records: Sequence[Mapping[str, Any]], name: str) -> tuple[str, str]:
    """Return the column of languages, which is the one that names the most, and the column of groups."""
    names = [
        column
        for column in (records[0] if records else ())
        if any(row.get(column) not in (None, "") for row in records)
    ]
    if len(names) > 2:  # a column without a heading has its number for a name, as the index that pandas writes does
        names = [column for column in names if not column.isdecimal()]

    def languages_in(column: str) -> int:
        return len({as_language(str(record.get(column))) for record in records} - {None})

    others = [column for column in names if plain_name(column) != "group"]
    language = max(others, key=languages_in, default=None)
    groups = [column for column in names if column not in others] or [each for each in names if each != language]
    if language is None or len(groups) != 1:
        found = f"has the columns {abridged(names, 10)}" if names else "lists no languages"
        raise TokstatError(f"{name} {found}. {_LAYOUT} If it has more, name one of them `group`.")
    return language, groups[0]
