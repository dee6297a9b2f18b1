"""Which fields of a table hold the text, and in which languages. docs/corpora.md states the rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from tokstat.corpus.fields import (
    Field,
    fields_of,
    has_words,
    is_list,
    is_passage,
    is_phrase,
    is_sentence,
    is_written_out,
    texts_in,
    value_at,
)
from tokstat.corpus.file import File
from tokstat.corpus.json_records import Record
from tokstat.corpus.names import (
    CHAT_NAMES,
    INSTRUCTION_NAMES,
    TEXT_NAMES,
    is_in_script,
    is_language_column,
    is_sure,
    known_language,
    language_part,
    plain_name,
    possible_language,
)
from tokstat.errors import TokstatError, suggest
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, parse_language

Choices = tuple[tuple[Field, ...], ...]
"""Groups of fields. A record's text is that of the first group in which it has any."""


def dotted(fields: Iterable[Field]) -> list[str]:
    return [".".join(field) for field in fields]


def _is_id(text: str) -> bool:
    return not has_words(text) and any(map(str.isalnum, text))


def _without_placeholder(texts: list[str]) -> list[str]:
    """An unfinished translation repeats one text, such as `-` or `TODO`, among others that all differ."""
    counts = Counter(texts)
    commonest = max(counts, key=counts.__getitem__, default="")
    others = [text for text in texts if text != commonest]
    is_placeholder = counts[commonest] > 2 and len(set(others)) >= max(3, 0.9 * len(others))
    return others if is_placeholder else texts


@dataclass(frozen=True)
class Columns:
    """What the first records of a table show."""

    file: File
    head: list[Record]
    texts: dict[Field, list[str]]
    typed: Sequence[str]
    """The languages that the user named."""
    headerless: bool

    @classmethod
    def of(cls, file: File, head: list[Record], typed: Sequence[str] = (), headerless: bool = False) -> "Columns":
        texts: dict[Field, list[str]] = {}
        for record in head:
            for field in fields_of(record):
                texts.setdefault(field, []).extend(filter(str.strip, texts_in(value_at(record, field))))
        return cls(file, head, texts, typed, headerless)

    def _mostly(self, test: Callable[[str], bool], field: Field) -> bool:
        return 2 * sum(map(test, self.texts[field])) > len(self.texts[field])

    def _is_varied(self, field: Field) -> bool:
        return 2 * len(set(self.texts[field])) > len(self.texts[field])

    def _is_numbered(self, field: Field) -> bool:
        """Whether its values repeat but for their numbers, as "Article 12" does."""
        return 2 * len({re.sub(r"\d+", "", text) for text in self.texts[field]}) <= len(self.texts[field])

    def _has_prose(self, field: Field) -> bool:
        return self._is_varied(field) and self._mostly(is_phrase, field)

    def _could_be_missed(self, field: Field) -> bool:
        """Prose, even if it repeats, as a passage does beside each of its questions."""
        return self._has_prose(field) or self._mostly(is_passage, field)

    def _holds_labels(self, field: Field) -> bool:
        """A few values over and over, such as the grades in a column called `french`."""
        texts = self.texts[field]
        return len(texts) >= max(8, 4 * len(set(texts))) and not self._mostly(is_passage, field)

    def _length(self, field: Field) -> float:
        return len("".join(self.texts[field]).encode(errors="replace")) / max(1, len(self.texts[field]))

    def _called(self, *names: str) -> tuple[Field, ...]:
        return tuple(field for name in names for field in self.texts if plain_name(".".join(field)) == name)

    def _filled(self, records: Sequence[Record]) -> list[Field]:
        return [field for field in self.texts if any(value_at(one, field) not in (None, "", []) for one in records)]

    def beside(self, read: Sequence[Field]) -> list[Field]:
        """The other fields that are filled in records that have text in `read`."""
        records = [record for record in self.head if any(any(texts_in(value_at(record, field))) for field in read)]
        return [field for field in self._filled(records) if field not in read]

    def unread(self, read: Sequence[Field]) -> list[Field]:
        """The columns that a user may expect to be read too: those of prose, and those named for a language or text."""

        def is_named(field: Field) -> bool:
            texts, is_language = self.texts[field], known_language(language_part(field[-1]))
            among_translations = all(known_language(language_part(other[-1])) for other in read)
            if not texts:
                return bool(is_language)
            return field in self._called("text") or bool(
                is_language and among_translations and any(map(has_words, texts))
            )

        prose = list(filter(self._could_be_missed, self.beside(read)))
        return [field for field in self.texts if field in prose or (field not in read and is_named(field))]

    def find(self, name: str) -> Field:
        """The column that a user means by a name in any letter case, or by its number."""
        fields = list(self.texts)
        if found := [field for field in fields if ".".join(field) == name] or self._called(plain_name(name)):
            return found[0]
        if name.isdecimal() and 0 < int(name) <= len(fields):
            return fields[int(name) - 1]
        near = suggest(name, dotted(fields))
        raise TokstatError(f"{self.file.name} has no column {name!r}.{near} Its columns:\n{self._listing()}")

    def _within_turns(self, name: str) -> Field | None:
        """A conversation is one column, but the keys of its turns can be named too."""
        field = tuple(name.split("."))
        is_nested = any(field[:depth] in self.texts for depth in range(1, len(field)))
        return field if is_nested and any(any(texts_in(value_at(record, field))) for record in self.head) else None

    def _listing(self) -> str:
        shown = [
            f"  {'.'.join(field)}: {repr(texts[0][:50]) if texts else 'no text'}" for field, texts in self.texts.items()
        ]
        return "\n".join(shown[:30] + ([f"  and {len(shown) - 30} more"] if len(shown) > 30 else []))

    def chosen(self, column: str, label: str | None, rows_name_language: bool) -> dict[str, Choices]:
        """What --column asks for: a name, a list of names, or a list of LANG=NAME."""
        items = [column] if self._called(plain_name(column)) else [item.strip() for item in column.split(",")]
        split = [("", "", item) if self._called(plain_name(item)) else item.rpartition("=") for item in items]
        fields = [self._within_turns(name) or self.find(name) for *_, name in split]
        named = self.languages(field for field in fields if field in self.texts)
        in_order_of_lang = len(items) == len(self.typed) > 1 and not rows_name_language
        chosen: dict[str, tuple[Field, ...]] = {}
        for index, ((code, *_), field) in enumerate(zip(split, fields, strict=True)):
            if not code and in_order_of_lang and field not in named:
                code = self.typed[index]
            language = parse_language(code) if code else named.get(field) or label or UNKNOWN_LANGUAGE
            chosen[language] = (*chosen.get(language, ()), field)
        if len(chosen) > 1 and UNKNOWN_LANGUAGE in chosen:
            name = dotted(chosen[UNKNOWN_LANGUAGE])[0]
            raise TokstatError(f"{self.file.name}: nothing says which language {name} is in. Write it as LANG={name}.")
        return {language: (tuple(dict.fromkeys(fields)),) for language, fields in chosen.items()}

    def is_sure(self, field: Field) -> bool:
        return self.file.format == "tmx" or is_sure(language_part(field[-1]), self.typed)

    def languages(self, fields: Iterable[Field]) -> dict[Field, str]:
        """Those of `fields` that are named for a known language, and hold what could be text in it."""
        if self.file.format == "tmx":
            tags = {f: as_language(f[-1], self.typed) or as_language(f[-1].partition("-")[0]) for f in fields}
            return {field: language for field, language in tags.items() if language}
        fields = list(fields)
        named = {field: found for field in fields if (found := known_language(language_part(field[-1]), self.typed))}
        done = replace(self, texts=self.texts | {field: _without_placeholder(self.texts[field]) for field in named})
        worded = [field for field in fields if done._mostly(has_words, field) and not done._holds_labels(field)]
        texts = [field for field in worded if field in named or field in self._called(*TEXT_NAMES)]
        longest = max(texts, key=done._length, default=())
        # An empty translation is a fault to report, but an empty `id` is nothing.
        found_in = {
            field: language
            for field, language in named.items()
            if (field in worded and done._is_like(field, longest)) or (not self.texts[field] and self.is_sure(field))
        }
        shown = (self.is_sure(f) or is_in_script(" ".join(self.texts[f]), code) for f, code in found_in.items())
        return found_in if any(shown) else {}

    def _is_like(self, field: Field, text: Field) -> bool:
        """Whether a column could translate `text`. `id`, `no` and `cat` are codes too, but hold keys and labels."""
        name = language_part(field[-1])
        if len(name) > 3 or is_sure(name) or (self.is_sure(field) and self._is_varied(field)):
            return True
        single_words = self._mostly(lambda value: value.count(" ") > 1, text) and not self._mostly(is_phrase, field)
        repeated = len(self.texts[field]) >= 8 and self._is_varied(text) and not self._is_varied(field)
        # In bytes, no language of FLORES is six times as long as another.
        return not single_words and not repeated and 6 * self._length(field) > self._length(text)

    def language_column(self) -> Field | None:
        """The column that may give each row's language, if there is one. One that surely does comes first."""
        found = filter(self._lists_languages, sorted(self.texts, key=len))
        return max(found, key=self.gives_language, default=None)

    def _lists_languages(self, field: Field) -> bool:
        name, values = ".".join(field), set(self.texts[field])
        # UK and DE are countries as well, and Lua and Go are codes of ISO 639.
        has_sure = any(is_sure(value, () if value.isupper() else self.typed) for value in values)
        if is_language_column(name):
            return has_sure or self._mostly(lambda value: bool(as_language(value)), field)
        is_likely = "lang" in plain_name(field[-1]) or (has_sure and len(values) > 1)
        return is_likely and self._mostly(lambda value: bool(known_language(value, self.typed)), field)

    def gives_language(self, field: Field) -> bool:
        """Whether --lang can select rows by it: its name says so, or the first rows are all in those languages."""
        found = sorted({as_language(value, self.typed) or UNKNOWN_LANGUAGE for value in set(self.texts[field])})
        asked = {language for item in self.typed for language in matches(item, found)}
        return is_language_column(".".join(field)) or asked == set(found)

    def usual(self) -> Choices:
        """Chat, instructions or a column with a usual name for text; empty if the table has none of them."""

        def group(*names: str) -> tuple[Field, ...]:
            """A field that the first records lack may come later."""
            return tuple(field for name in names for field in self._called(name) or [(name,)])

        chats = [field for field in self._called(*CHAT_NAMES) if any(is_list(value_at(r, field)) for r in self.head)]
        groups = [(*group("system"), field) for field in chats]
        named = list(filter(self._could_be_the_text, self._called(*TEXT_NAMES)))
        if self._called("instruction") and (self._called("instances", "output", "response") or not named):
            groups.append(group("system", *INSTRUCTION_NAMES))
        groups += [(field,) for field in self._called("text") if field in named]
        for prompt, reply in (("prompt", "completion"), ("prompt", "response"), ("input", "output")):
            if not groups and self._called(reply) and any(not self._mostly(_is_id, f) for f in self._called(prompt)):
                groups.append(group("system", prompt, reply))
        if len(named) > 1:  # Common Voice has `sentence`, and a `segment` that is empty or holds a label
            named = list(filter(self._has_prose, named))
        return tuple(groups) or (((named[0],),) if len(named) == 1 else ())

    def _could_be_the_text(self, field: Field) -> bool:
        """A column called `text` or `document` may hold an id, a label or a title."""
        if not self.texts[field] or len(self.texts) == 1 or self._mostly(is_sentence, field):
            return True
        longer = [other for other in self.texts if self._length(other) > 2 * self._length(field)]
        if field in self._called("text") and self._has_prose(field) and not self._is_numbered(field):
            longer = [other for other in longer if other in self._called(*TEXT_NAMES)]
        return not self._mostly(_is_id, field) and not any(map(self._has_prose, longer))

    def only_text(self) -> Choices:
        """The only column, or the only one with sentences. An empty one may be the text, so it leaves that open."""
        filled = self._filled(self.head)
        empty = [field for field in self.texts if field not in filled and not field[-1].isdecimal()]
        worded = [field for field in filled if self._mostly(has_words, field)]
        prose = list(filter(self._could_be_missed, worded))
        if len(worded) > 1 and (called_text := [field for field in self._called("text") if field in worded]):
            self.ambiguous(list(dict.fromkeys([*called_text, *prose])))  # words or labels, beside longer text
        if not empty and len(filled) == len(worded) == 1:
            return ((worded[0],),)
        if not empty and len(prose) == 1 and self._is_varied(prose[0]) and self._mostly(is_passage, prose[0]):
            return ((prose[0],),)
        self.check_not_written_out(prose)
        self.ambiguous([field for field in worded if self._is_varied(field) or field in prose] or worded)

    def check_not_written_out(self, fields: Sequence[Field]) -> None:
        """Beside a prompt, an object may be the reply. As the only text, it is data that was flattened on saving."""
        if len(fields) == 1 and self._mostly(is_written_out, fields[0]):
            name = dotted(fields)[0]
            raise TokstatError(
                f"{self.file.name}: {name} holds objects that were saved as text, whose keys and brackets would be"
                " counted. Save the data as JSONL or Parquet with the objects nested or, to measure the cells as they"
                f" are, add --column {name}."
            )

    def ambiguous(self, candidates: Sequence[Field]) -> NoReturn:
        names = [f"'{name}'" if " " in name else name for name in dotted(candidates)] or ["NAME"]
        codes = list(filter(known_language, re.split(r"[\W_]", self.file.bare_name)))
        first, second = codes if len(codes) == 2 else ("LANG", "LANG")
        order = sorted(range(len(candidates)), key=lambda index: self._is_numbered(candidates[index]))
        likeliest = next((index for index in order if self._mostly(is_passage, candidates[index])), 0)
        fix = f"Choose one with --column {names[likeliest]}"
        if likeliest and candidates[0] in self._called("text"):
            fix = f"Choose one with --column {names[0]} or --column {names[likeliest]}"
        if len(order) > 1:
            one, other = (names[index] for index in sorted(order[:2]))
            fix += f", several with --column {one},{other}"
            fix += f", or give the languages of translations: --column {first}={one},{second}={other}"
        if any(map(self.is_sure, candidates)) and any(possible_language(n) and not known_language(n) for n in names):
            fix += ". A column that is named for a rare language is read as one when --lang names it"
        if self.headerless and not self.file.bare_name.lower().endswith((".tsv", ".csv", ".xlsx")):
            fix += f". To measure whole lines, write text:{self.file.name}"
        problem = (
            "seems to have no header, so its text column is unclear"
            if self.headerless
            else "has no obvious text column"
        )
        raise TokstatError(f"{self.file.name} {problem}. Its columns:\n{self._listing()}\n{fix}.")
