"""Which fields of a table hold the text, and in which languages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tokstat.corpus.file import File
from tokstat.corpus.json_records import Record
from tokstat.corpus.names import (
    CHAT_NAMES,
    INSTRUCTION_NAMES,
    LANGUAGE_NAMES,
    TEXT_NAMES,
    column_language,
    named_language,
    plain_name,
)
from tokstat.errors import TokstatError, suggest
from tokstat.feedback import notice
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, parse_language

Field = tuple[str, ...]
"""The keys that lead to a value, which users write with dots between: translation.en."""
Choices = tuple[tuple[Field, ...], ...]
"""Groups of fields. A record's text is that of the first group in which it has any."""
_TURN = ("system", "instruction", "input", "prompt", "human", "user", "output", "response", "assistant", "bot")
# Indonesian, Norwegian, Tongan, Tsonga, Catalan and so on, but more often not.
_ALSO_WORDS = ("id", "no", "to", "ts", "cat", "is", "or", "as", "run", "fin", "min")
_IDENTIFIER = re.compile(r"[\W\d_]*|(?=.*[\d_/@])[!-~]+|\d{4}-\d\d-\d\d[ T][\d:.+Z]+|true|false", re.IGNORECASE)


def texts_in(value: Any) -> list[str]:
    """The text in a value: a string, a list of them, or chat messages in any of the usual shapes."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple):
        return [text for item in value for text in texts_in(item)]
    if isinstance(value, dict):
        for keys in (
            ("reasoning_content", "thinking", "content"),
            ("value",),
            ("text",),
            ("parts",),
            ("message",),
            _TURN,
        ):
            if texts := [text for key in keys for text in texts_in(value.get(key))]:
                return texts
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and value == value  # NaN is a blank
    return [str(value)] if is_number else []


def is_list(value: Any) -> bool:
    """A list, or one written out in a cell."""
    return isinstance(value, list) or (isinstance(value, str) and bool(re.match(r"""\[\s*[{"']""", value)))


def value_at(record: Any, field: Field) -> Any:
    for key in field:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _fields(record: Record, parent: Field = ()) -> Iterator[Field]:
    for key, value in record.items():
        if isinstance(value, dict) and len(parent) < 4:
            yield from _fields(value, (*parent, key))
        else:
            yield (*parent, key)


@dataclass(frozen=True)
class Columns:
    """What the first records of a table show."""

    file: File
    texts: dict[Field, list[str]]
    lists: set[Field]
    typed: Sequence[str]
    """The languages that the user named."""
    headerless: bool

    @classmethod
    def of(cls, file: File, head: list[Record], typed: Sequence[str], headerless: bool) -> "Columns":
        texts: dict[Field, list[str]] = {}
        for record in head:
            for field in _fields(record):
                texts.setdefault(field, []).extend(filter(str.strip, texts_in(value_at(record, field))))
        lists = {field for record in head for field in _fields(record) if is_list(value_at(record, field))}
        return cls(file, texts, lists, typed, headerless)

    def _has_words(self, field: Field) -> bool:
        values = self.texts[field]
        return 2 * sum(not _IDENTIFIER.fullmatch(value.strip()[:200]) for value in values) > len(values)

    def _is_varied(self, field: Field) -> bool:
        return 2 * len(set(self.texts[field])) > len(self.texts[field])

    def _has_prose(self, field: Field) -> bool:
        """Words that are more than labels: varied, and spaced or in another script than ASCII."""
        values = self.texts[field]
        phrases = sum(" " in value.strip() or not value.isascii() for value in values)
        return self._has_words(field) and 2 * phrases > len(values) and self._is_varied(field)

    def _called(self, *names: str) -> tuple[Field, ...]:
        return tuple(field for name in names for field in self.texts if plain_name(".".join(field)) == name)

    def find(self, name: str) -> Field:
        """The column that a user means by a name in any letter case, or by its number."""
        fields = list(self.texts)
        if found := [field for field in fields if ".".join(field) == name] or self._called(plain_name(name)):
            return found[0]
        if name.isdecimal() and 0 < int(name) <= len(fields):
            return fields[int(name) - 1]
        near = suggest(name, map(".".join, fields))
        raise TokstatError(f"{self.file.name} has no column {name!r}.{near} Its columns:\n{self._listing()}")

    def _listing(self) -> str:
        shown = [
            f"  {'.'.join(field)}: {repr(texts[0][:50]) if texts else 'no text'}" for field, texts in self.texts.items()
        ]
        return "\n".join(shown[:30] + ([f"  and {len(shown) - 30} more"] if len(shown) > 30 else []))

    def chosen(self, column: str, label: str | None, rows_name_language: bool) -> dict[str, Choices]:
        """What --column asks for: a name, a list of names, or a list of LANG=NAME."""
        items = [column] if self._called(plain_name(column)) else [item.strip() for item in column.split(",")]
        in_order_of_lang = len(items) == len(self.typed) > 1 and not rows_name_language
        chosen: dict[str, tuple[Field, ...]] = {}
        for index, item in enumerate(items):
            code, _, name = ("", "", item) if self._called(plain_name(item)) else item.rpartition("=")
            field = self.find(name)
            if not code and in_order_of_lang and not column_language(field[-1], self.typed):
                code = self.typed[index]
            language = parse_language(code) if code else self._language_of(field) or label or UNKNOWN_LANGUAGE
            chosen[language] = (*chosen.get(language, ()), field)
        return {language: (tuple(dict.fromkeys(fields)),) for language, fields in chosen.items()}

    def _language_of(self, field: Field) -> str | None:
        if self.file.format == "tmx":
            return as_language(field[-1]) or as_language(field[-1].partition("-")[0])
        if not (found := column_language(field[-1], self.typed)):
            return None
        language, likely = found
        if not self.texts[field]:  # an empty translation is a fault to report, but an empty `id` is nothing
            return language if likely and plain_name(field[-1]) not in _ALSO_WORDS else None
        asked_for = any(matches(item, [language]) for item in self.typed)
        sure = asked_for or (likely and plain_name(field[-1]) not in _ALSO_WORDS)
        return language if (self._has_words(field) if sure else self._has_prose(field)) else None

    def by_language(self) -> dict[str, Choices]:
        """The columns that are named for languages."""
        found: dict[str, Choices] = {}
        for field in self.texts:
            if language := self._language_of(field):
                found[language] = (*found.get(language, ()), (field,))
        return found

    def language_column(self) -> Field | None:
        for field in self._called(*LANGUAGE_NAMES):
            if any(as_language(value) for value in set(self.texts[field])):
                return field
        return None

    def obvious(self) -> Choices:
        """Chat, instructions or a column called text; empty if the table has none of them."""
        groups = [self._called("system", name) for name in CHAT_NAMES if self.lists.intersection(self._called(name))]
        if self._called("instruction"):
            groups.append(self._called("system", *INSTRUCTION_NAMES))
        groups += [(field,) for field in self._called("text")]
        for prompt, reply in (("prompt", "completion"), ("prompt", "response"), ("input", "output")):
            if not groups and self._called(prompt) and self._called(reply):
                groups.append(self._called("system", prompt, reply))
        if groups and groups[0] != self._called("text"):
            self.tell_unread(groups[0], "--column chooses others")
        return tuple(groups)

    def tell_unread(self, read: Sequence[Field], fix: str) -> None:
        """Name the columns of prose that are left out."""
        if unread := [".".join(field) for field in self.texts if field not in read and self._has_prose(field)]:
            notice(
                f"{self.file.name}: reading {', '.join(map('.'.join, read))} and not {', '.join(unread[:5])}. {fix}."
            )

    def only_text(self) -> Choices:
        """The one column that can be the text, where none is obvious."""
        worded = [field for field in self.texts if self._has_words(field)]
        usual = [field for field in worded if plain_name(field[-1]) in TEXT_NAMES]
        varied = list(filter(self._is_varied, worded))
        candidates = usual or (worded if self.headerless or not varied else varied)
        if len(candidates) != 1:
            self.ambiguous(candidates)
        if len(worded) > 1:
            notice(f"{self.file.name}: reading the column {'.'.join(candidates[0])}. --column chooses another.")
        return ((candidates[0],),)

    def ambiguous(self, candidates: Sequence[Field]) -> NoReturn:
        names = [".".join(field) for field in candidates] or ["NAME"]
        names = [f"'{name}'" if " " in name else name for name in names]
        codes = [
            code for code in re.split(r"[\W_]", self.file.bare_name) if (found := named_language(code, ())) and found[1]
        ]
        first, second = codes if len(codes) == 2 else ("LANG", "LANG")
        fix = f"Choose one with --column {names[0]}"
        if len(names) > 1:
            fix += f", or give the languages of translations: --column {first}={names[0]},{second}={names[1]}"
        if self.headerless and not self.file.bare_name.lower().endswith((".tsv", ".csv", ".xlsx")):
            fix += f". To measure whole lines, write text:{self.file.name}"
        problem = "has no header, so its text column is unclear" if self.headerless else "has no obvious text column"
        raise TokstatError(f"{self.file.name} {problem}. Its columns:\n{self._listing()}\n{fix}.")
