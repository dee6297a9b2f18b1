"""Chooses the columns of a table that hold the text, and their languages. docs/corpora.md states the rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

from tokstat.corpus.fields import (
    CHAT_NAMES,
    INSTRUCTION_NAMES,
    TEXT_NAMES,
    Field,
    Record,
    dotted,
    fields_of,
    has_words,
    is_list,
    is_passage,
    is_phrase,
    is_sentence,
    is_serialized,
    plain_name,
    texts_in,
    value_at,
)
from tokstat.corpus.file import File
from tokstat.corpus.language_names import (
    is_in_script,
    is_language_column,
    is_unambiguous,
    known_language,
    language_part,
    possible_language,
)
from tokstat.errors import TokstatError, suggest
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, parse_language

Choices = tuple[tuple[Field, ...], ...]
"""Where one language's text is: groups of fields, of which the first that has text in a record is read."""


def fields_in(choices: Iterable[Choices]) -> list[Field]:
    """Return every field that the choices mention, once each."""
    return list(dict.fromkeys(field for groups in choices for group in groups for field in group))


def _are_bare_rows(records: list[Record]) -> bool:
    """Whether the records are arrays of unnamed cells, as pandas writes with `orient` set to `split` or `values`."""
    rows = [record.get("text") if len(record) == 1 else None for record in records]
    widths = {len(row) if isinstance(row, list) and dict not in map(type, row) else 0 for row in rows}
    return len(rows) > 1 and len(widths) == 1 and min(widths) > 1


def _is_id(text: str) -> bool:
    return not has_words(text) and any(map(str.isalnum, text))


def _without_placeholder(texts: list[str]) -> list[str]:
    """Drop the placeholder of an unfinished translation: a text such as `TODO` that repeats while the rest differ."""
    counts = Counter(texts)
    commonest = max(counts, key=counts.__getitem__, default="")
    others = [text for text in texts if text != commonest]
    is_placeholder = counts[commonest] > 2 and len(set(others)) >= max(3, 0.9 * len(others))
    return others if is_placeholder else texts


@dataclass(frozen=True)
class TableHead:
    """The first records of a table, from which its columns are chosen."""

    file: File
    records: list[Record]
    texts: dict[Field, list[str]]
    """The texts of each field in those records, without blanks."""
    requested: Sequence[str]
    """The languages that the user named."""

    @classmethod
    def of(cls, file: File, records: list[Record], requested: Sequence[str] = ()) -> "TableHead":
        texts: dict[Field, list[str]] = {}
        for record in records:
            for field in fields_of(record):
                texts.setdefault(field, []).extend(filter(str.strip, texts_in(value_at(record, field))))
        return cls(file, records, texts, requested)

    @property
    def headerless(self) -> bool:
        return bool(self.file.layout and not self.file.layout.header_line)

    def _mostly(self, test: Callable[[str], bool], field: Field) -> bool:
        return 2 * sum(map(test, self.texts[field])) > len(self.texts[field])

    def _is_varied(self, field: Field) -> bool:
        """Whether most of a field's values are distinct."""
        return 2 * len(set(self.texts[field])) > len(self.texts[field])

    def _is_numbered(self, field: Field) -> bool:
        """Whether a field's values mostly differ only in a number, as "Article 12" and "Article 13" do."""
        return 2 * len({re.sub(r"\d+", "", text) for text in self.texts[field]}) <= len(self.texts[field])

    def _has_prose(self, field: Field) -> bool:
        """Whether a field mostly holds phrases, and most of them differ."""
        return self._is_varied(field) and self._mostly(is_phrase, field)

    def _has_any_prose(self, field: Field) -> bool:
        """Like `_has_prose`, but passages count even if they repeat, as one does for each question about it."""
        return self._has_prose(field) or self._mostly(is_passage, field)

    def _holds_labels(self, field: Field) -> bool:
        """Whether a field repeats a few short values, such as the grades in a column called `french`."""
        texts = self.texts[field]
        return len(texts) >= max(8, 4 * len(set(texts))) and not self._mostly(is_passage, field)

    def _length(self, field: Field) -> float:
        """Return the mean length of a field's texts, in bytes."""
        return len("".join(self.texts[field]).encode(errors="replace")) / max(1, len(self.texts[field]))

    def _named(self, *names: str) -> tuple[Field, ...]:
        plain = [(plain_name(".".join(field)), field) for field in self.texts]
        return tuple([field for name in names for own, field in plain if own == name])

    def _filled(self, records: Sequence[Record]) -> list[Field]:
        return [field for field in self.texts if any(value_at(one, field) not in (None, "", []) for one in records)]

    def other_fields(self, read: Sequence[Field]) -> list[Field]:
        """Return the other fields that have a value in the records that have text in `read`."""
        records = [record for record in self.records if any(any(texts_in(value_at(record, field))) for field in read)]
        return [field for field in self._filled(records) if field not in read]

    def unread(self, read: Sequence[Field]) -> list[Field]:
        """Return the other columns that a user may expect to be read: prose, `text`, and those named for a language."""

        def is_named(field: Field) -> bool:
            texts, is_language = self.texts[field], known_language(language_part(field[-1]))
            among_translations = all(known_language(language_part(other[-1])) for other in read)
            if not texts:
                return bool(is_language)
            return field in self._named("text") or bool(
                is_language and among_translations and any(map(has_words, texts))
            )

        prose = list(filter(self._has_any_prose, self.other_fields(read)))
        return [field for field in self.texts if field in prose or (field not in read and is_named(field))]

    def find(self, name: str) -> Field:
        """Return the column with this name, in any letter case, or with this number. Raises if there is none."""
        fields = list(self.texts)
        if found := [field for field in fields if ".".join(field) == name] or self._named(plain_name(name)):
            return found[0]
        if name.isdecimal() and 0 < int(name) <= len(fields):
            return fields[int(name) - 1]
        near = suggest(name, dotted(fields))
        raise TokstatError(f"{self.file.name} has no column {name!r}.{near} Its columns:\n{self._listing()}")

    def _within_turns(self, name: str) -> Field | None:
        """Return the field for a key inside a conversation's turns, such as `messages.content`, if `name` is one."""
        field = tuple(name.split("."))
        is_nested = any(field[:depth] in self.texts for depth in range(1, len(field)))
        return field if is_nested and any(any(texts_in(value_at(record, field))) for record in self.records) else None

    def _listing(self) -> str:
        shown = [
            f"  {'.'.join(field)}: {repr(texts[0][:50]) if texts else 'no text'}" for field, texts in self.texts.items()
        ]
        return "\n".join(shown[:30] + ([f"  and {len(shown) - 30} more"] if len(shown) > 30 else []))

    def from_option(self, column: str, rows_name_language: bool) -> dict[str, Choices]:
        """Parse --column (a name, a list of names, or a list of LANG=NAME) into each language's fields."""
        items = [column] if self._named(plain_name(column)) else [item.strip() for item in column.split(",")]
        split = [("", "", item) if self._named(plain_name(item)) else item.rpartition("=") for item in items]
        fields = [self._within_turns(name) or self.find(name) for *_, name in split]
        named = self._languages(field for field in fields if field in self.texts)
        in_order_of_lang = len(items) == len(self.requested) > 1 and not rows_name_language
        chosen: dict[str, tuple[Field, ...]] = {}
        for index, ((code, *_), field) in enumerate(zip(split, fields, strict=True)):
            if not code and in_order_of_lang and field not in named:
                code = self.requested[index]
            language = parse_language(code) if code else named.get(field) or self.file.label or UNKNOWN_LANGUAGE
            chosen[language] = (*chosen.get(language, ()), field)
        if len(chosen) > 1 and UNKNOWN_LANGUAGE in chosen:
            name = dotted(chosen[UNKNOWN_LANGUAGE])[0]
            raise TokstatError(f"{self.file.name}: nothing says which language {name} is in. Write it as LANG={name}.")
        return {language: (tuple(dict.fromkeys(fields)),) for language, fields in chosen.items()}

    def by_default(self, rows_name_language: bool) -> dict[str, Choices]:
        """Choose each language's fields when there is no --column. Raises if the rules do not settle it."""
        if _are_bare_rows(self.records):
            raise TokstatError(
                f"{self.file.name} seems to hold a table's rows as arrays, with no column names. Save it as CSV, or as"
                " objects (in pandas, orient='records'). If every item is text to measure, add --column text."
            )
        named = {} if rows_name_language else self._languages(self.texts)
        translations: dict[str, Choices] = {}
        for field, language in named.items():
            translations[language] = (*translations.get(language, ()), (field,))
        asked = translations and any(matches(item, list(translations)) for item in self.requested)
        several = len(translations) > 1 or self.file.format == "tmx"
        if asked or (several and named and (not self.standard_text or any(map(self._is_surely_language, named)))):
            for choices in translations.values():
                fields = fields_in([choices])
                if any(sum(bool(value_at(record, field)) for field in fields) > 1 for record in self.records):
                    self._refuse(fields)  # two translations into one language, such as en-GB and en-US
            return translations
        choices = self.standard_text or self._only_text()
        read = [field for field in choices[0] if field in self.texts and plain_name(field[-1]) not in CHAT_NAMES]
        self._check_not_serialized(read)
        if [choices] == list(translations.values()):
            return translations
        return {self.file.label or UNKNOWN_LANGUAGE: choices}

    def _is_surely_language(self, field: Field) -> bool:
        return self.file.format == "tmx" or is_unambiguous(language_part(field[-1]), self.requested)

    def _languages(self, fields: Iterable[Field]) -> dict[Field, str]:
        """Return the language of each field that is named for one, and whose values could be text in it."""
        if self.file.format == "tmx":
            tags = {f: as_language(f[-1], self.requested) or as_language(f[-1].partition("-")[0]) for f in fields}
            return {field: language for field, language in tags.items() if language}
        fields = list(fields)
        named = {
            field: found for field in fields if (found := known_language(language_part(field[-1]), self.requested))
        }
        if not named:
            return {}
        cleaned = replace(self, texts=self.texts | {field: _without_placeholder(self.texts[field]) for field in named})
        worded = [field for field in fields if cleaned._mostly(has_words, field) and not cleaned._holds_labels(field)]
        texts = [field for field in worded if field in named or field in self._named(*TEXT_NAMES)]
        longest = max(texts, key=cleaned._length, default=())
        # An empty translation is kept, so that it gets reported. An empty `id` is not taken for Indonesian.
        found_in = {
            field: language
            for field, language in named.items()
            if (field in worded and cleaned._could_translate(field, longest))
            or (not self.texts[field] and self._is_surely_language(field))
        }
        shown = (
            self._is_surely_language(f) or is_in_script(" ".join(self.texts[f]), code) for f, code in found_in.items()
        )
        return found_in if any(shown) else {}

    def _could_translate(self, field: Field, text: Field) -> bool:
        """Whether `field` could be a translation of `text`. `id`, `no` and `cat` are codes, but often hold labels."""
        name = language_part(field[-1])
        if len(name) > 3 or is_unambiguous(name) or (self._is_surely_language(field) and self._is_varied(field)):
            return True
        single_words = self._mostly(lambda value: value.count(" ") > 1, text) and not self._mostly(is_phrase, field)
        repeated = len(self.texts[field]) >= 8 and self._is_varied(text) and not self._is_varied(field)
        # In bytes, no language of FLORES is six times as long as another.
        return not single_words and not repeated and 6 * self._length(field) > self._length(text)

    def language_column(self) -> Field | None:
        """Return a column that may give each row's language. One that passes `gives_language` is preferred."""
        found = filter(self._lists_languages, sorted(self.texts, key=len))
        return max(found, key=self.gives_language, default=None)

    def _lists_languages(self, field: Field) -> bool:
        name, values = ".".join(field), set(self.texts[field])
        # UK and DE are countries as well, and Lua and Go are codes of ISO 639.
        has_sure = any(is_unambiguous(value, () if value.isupper() else self.requested) for value in values)
        if is_language_column(name):
            return has_sure or self._mostly(lambda value: bool(as_language(value)), field)
        is_likely = "lang" in plain_name(field[-1]) or (has_sure and len(values) > 1)
        return is_likely and self._mostly(lambda value: bool(known_language(value, self.requested)), field)

    def gives_language(self, field: Field) -> bool:
        """Whether --lang may select rows by `field`: its name says so, or its first values are all in --lang."""
        found = sorted({as_language(value, self.requested) or UNKNOWN_LANGUAGE for value in set(self.texts[field])})
        asked = {language for item in self.requested for language in matches(item, found)}
        return is_language_column(".".join(field)) or asked == set(found)

    @cached_property
    def standard_text(self) -> Choices:
        """The fields with standard names for chat, instructions or text. Empty if the table has none."""

        def group(*names: str) -> tuple[Field, ...]:
            """Return the fields of these names, even those that the first records lack: later ones may have them."""
            return tuple(field for name in names for field in self._named(name) or [(name,)])

        chats = [field for field in self._named(*CHAT_NAMES) if any(is_list(value_at(r, field)) for r in self.records)]
        groups = [(*group("system"), field) for field in chats]
        named = list(filter(self._could_be_the_text, self._named(*TEXT_NAMES)))
        if self._named("instruction") and (self._named("instances", "output", "response") or not named):
            groups.append(group("system", *INSTRUCTION_NAMES))
        groups += [(field,) for field in self._named("text") if field in named]
        for prompt, reply in (("prompt", "completion"), ("prompt", "response"), ("input", "output")):
            if not groups and self._named(reply) and any(not self._mostly(_is_id, f) for f in self._named(prompt)):
                groups.append(group("system", prompt, reply))
        if len(named) > 1:  # Common Voice has `sentence`, and a `segment` that is empty or holds a label
            named = list(filter(self._has_prose, named))
        return tuple(groups) or (((named[0],),) if len(named) == 1 else ())

    def _could_be_the_text(self, field: Field) -> bool:
        """Whether a column called `text`, `document` or the like holds the text, and not ids, labels or titles."""
        if not self.texts[field] or len(self.texts) == 1 or self._mostly(is_sentence, field):
            return True
        longer = [other for other in self.texts if self._length(other) > 2 * self._length(field)]
        if field in self._named("text") and self._has_prose(field) and not self._is_numbered(field):
            longer = [other for other in longer if other in self._named(*TEXT_NAMES)]
        return not self._mostly(_is_id, field) and not any(map(self._has_prose, longer))

    def _only_text(self) -> Choices:
        """Return the only column, or the only one with sentences. Otherwise raise.

        It also raises if a column is empty in the first records, since that one could be the text.
        """
        filled = self._filled(self.records)
        empty = [field for field in self.texts if field not in filled and not field[-1].isdecimal()]
        worded = [field for field in filled if self._mostly(has_words, field)]
        prose = list(filter(self._has_any_prose, worded))
        if len(worded) > 1 and (called_text := [field for field in self._named("text") if field in worded]):
            self._refuse(list(dict.fromkeys([*called_text, *prose])))  # words or labels, beside longer text
        if not empty and len(filled) == len(worded) == 1:
            return ((worded[0],),)
        if not empty and len(prose) == 1 and self._is_varied(prose[0]) and self._mostly(is_passage, prose[0]):
            return ((prose[0],),)
        self._check_not_serialized(prose)
        self._refuse([field for field in worded if self._is_varied(field) or field in prose] or worded)

    def _check_not_serialized(self, fields: Sequence[Field]) -> None:
        """Raise if the only text field holds objects saved as strings. Beside a prompt, they may be real replies."""
        if len(fields) == 1 and self._mostly(is_serialized, fields[0]):
            name = dotted(fields)[0]
            raise TokstatError(
                f"{self.file.name}: {name} holds objects that were saved as text, whose keys and brackets would be"
                " counted. Save the data as JSONL or Parquet with the objects nested or, to measure the cells as they"
                f" are, add --column {name}."
            )

    def _refuse(self, candidates: Sequence[Field]) -> NoReturn:
        """Raise an error that lists the columns, and the --column values that choose among `candidates`."""
        names = [f"'{name}'" if " " in name else name for name in dotted(candidates)] or ["NAME"]
        codes = list(filter(known_language, re.split(r"[\W_]", self.file.bare_name)))
        first, second = codes if len(codes) == 2 else ("LANG", "LANG")
        order = sorted(range(len(candidates)), key=lambda index: self._is_numbered(candidates[index]))
        likeliest = next((index for index in order if self._mostly(is_passage, candidates[index])), 0)
        fix = f"Choose one with --column {names[likeliest]}"
        if likeliest and candidates[0] in self._named("text"):
            fix = f"Choose one with --column {names[0]} or --column {names[likeliest]}"
        if len(order) > 1:
            one, other = (names[index] for index in sorted(order[:2]))
            fix += f", several with --column {one},{other}"
            fix += f", or give the languages of translations: --column {first}={one},{second}={other}"
        has_rare_code = any(possible_language(name) and not known_language(name) for name in names)
        if has_rare_code and any(map(self._is_surely_language, candidates)):
            fix += ". A column that is named for a rare language is read as one when --lang names it"
        if self.headerless and not self.file.bare_name.lower().endswith((".tsv", ".csv", ".xlsx")):
            fix += f". To measure whole lines, write text:{self.file.name}"
        problem = (
            "seems to have no header, so its text column is unclear"
            if self.headerless
            else "has no obvious text column"
        )
        raise TokstatError(f"{self.file.name} {problem}. Its columns:\n{self._listing()}\n{fix}.")
