"""Reads text from the records of any table format: one column, chat, translations, or a language for each row."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat, zip_longest
from typing import Any, Self

from tokstat.corpus.columns import Choices, TableHead, fields_in
from tokstat.corpus.fields import (
    CHAT_NAMES,
    ROLE_NAMES,
    TEXT_NAMES,
    Field,
    Record,
    any_string,
    dotted,
    fields_of,
    is_list,
    is_phrase,
    is_serialized,
    plain_name,
    texts_in,
    texts_under,
    tool_marker,
    value_at,
)
from tokstat.corpus.file import File
from tokstat.corpus.formats import NotACorpusError, find_tables, first_records, records_of, split_table
from tokstat.corpus.language_names import is_language_column, languages_among
from tokstat.corpus.options import Reading
from tokstat.corpus.reader import FileReader, LeftOut, Reader, Rows, Turn, gather
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, select


@lru_cache(maxsize=4096)
def _row_language(value: str, requested: tuple[str, ...]) -> str:
    return as_language(unicodedata.normalize("NFKC", value).strip(". "), requested) or UNKNOWN_LANGUAGE


@contextmanager
def _bounded_depth(file: File) -> Iterator[None]:
    """Turn the `RecursionError` from a deeply nested record into a message."""
    try:
        yield
    except RecursionError as error:
        raise TokstatError(f"{file.name}: a record is nested hundreds of levels deep. Flatten or remove it.") from error


@dataclass(frozen=True)
class TableReader(FileReader):
    """Reads the chosen fields of each record."""

    choices: tuple[Choices, ...]
    """The fields that hold the text, for each of `languages`."""
    other_fields: frozenset[Field] | None = None
    """The fields that are known not to be the text. Text in any other unread field is an error.

    None turns that check off, as for translations and with --column.
    """
    language_field: Field | None = None
    """The column that names each row's language. It is used only if `languages` is empty."""
    language_is_doubtful: bool = False
    """Whether that column may mean something else, as `source_lang` may."""
    requested: tuple[str, ...] = ()
    """The items of --lang, which can supply the script of a row's language."""
    parallel: bool = False
    share: float = 1
    """The share of the file's text that is in the selected languages."""
    inferred: bool = False
    """Whether the text column was chosen by its contents rather than by its name."""
    notes: tuple[str, ...] = ()
    """Notices about how the columns were chosen."""
    keeps_chats: bool = False
    """Whether a chat's segments are `Turn`s."""

    @property
    def size(self) -> int | None:
        size = self.file.text_size
        return size and int(size * self.share)

    def select(self, languages: Sequence[str]) -> Self:
        if tuple(languages) == self.languages and self.share == 1:
            return self
        choices = tuple(self.choices[self.languages.index(language)] for language in languages)
        return replace(self, languages=tuple(languages), choices=choices, share=len(choices) / len(self.choices))

    def with_language_column(self, requested: Sequence[str]) -> Self:
        """Return a reader in which --lang selects rows by the language column, instead of labelling them all."""
        name = ".".join(self.language_field or ())
        if not requested:
            note = f"all rows are measured together. --lang-column {name} groups them by language."
            return replace(self, notes=(*self.notes, note))
        if self.language_is_doubtful:
            raise TokstatError(
                f"{self.file.name}: the column {name} names other languages. If it gives each row's own, add"
                f" --lang-column {name}. If all the text is in one language, write LANG={self.file.name}."
            )
        note = f"each row's language is taken from the column {name}."
        return replace(self, languages=(), requested=tuple(requested), notes=(*self.notes, note))

    def split(self, part_bytes: int) -> list[Reader]:
        return [replace(self, file=part) for part in split_table(self.file, part_bytes)]

    def rows(self) -> Iterator[Rows]:
        with _bounded_depth(self.file):
            yield from gather(self.file, self._records())

    def _records(self) -> Iterator[tuple[int, tuple[str, ...], Iterable[Sequence[str]]]]:
        """Yield (line number, languages, rows of text) for each record, as `gather` takes them."""
        read = {field[0] for field in (*fields_in(self.choices), self.language_field) if field}
        read |= {"tools"} if self.keeps_chats else set()
        ignored = {field[0] for field in self.other_fields or ()}
        role = next((key for key in ROLE_NAMES if key in ignored), "")  # a record may be one turn of a chat
        ignored.discard(role)
        languages = self.languages
        shapes: dict[tuple[str, ...], Choices] = {}
        # A fast path for the usual case, in which each language's text is one string under one key.
        keys = [choices[0][0][0] for choices in self.choices]
        plain = all(len(choices[0]) == len(choices[0][0]) == 1 for choices in self.choices)
        plain = plain and set(map(plain_name, keys)).isdisjoint(CHAT_NAMES)

        def is_wanted(key: str) -> bool:
            return key in read or not (self.other_fields is None or key in ignored)

        for line, record in records_of(self.file, is_wanted):
            if self.language_field and not self.languages:
                named = texts_in(value_at(record, self.language_field))  # str() would make NaN "nan", Min Nan's code
                languages = (_row_language(named[0], self.requested) if len(named) == 1 else UNKNOWN_LANGUAGE,)
                listed = value_at(record, self.choices[0][0][0]) if len(named) > 1 else None
                if isinstance(listed, list) and len(listed) == len(named):  # a language for each text in a list
                    for code, item in zip(named, listed, strict=True):
                        yield line, (_row_language(code, self.requested),), zip(texts_in(item))
                    continue
            if role and (marker := tool_marker(str(record.get(role)))) is not None:
                yield line, languages, ([marker],)
                continue
            if plain and set(map(type, values := list(map(record.get, keys, repeat(""))))) == {str} and all(values):
                yield line, languages, (values,)
                continue
            columns = [self._texts(line, record, choices) for choices in self.choices]
            if not any(columns):
                columns = [self._texts_elsewhere(line, record, shapes)] * len(columns)
            elif len(set(map(len, filter(None, columns)))) > 1:
                counts = ", ".join(f"{len(texts)} in {code}" for code, texts in zip(languages, columns, strict=True))
                raise TokstatError(f"{self.file.place(line)}: the translations differ in length: {counts}.")
            yield line, languages, zip_longest(*columns, fillvalue="")

    def _texts(self, line: int, record: Record, choices: Choices) -> list[str]:
        """Return the texts of the first group of fields that has any.

        Empty fields, such as an instruction's `input`, are dropped unless translations need them to stay in step.
        """
        for group in choices:
            values = [(field[-1] if len(group) > 1 else "", self._value(line, record, field)) for field in group]
            texts = [text for key, value in values for text in texts_under(key, value)]
            if kept := [text for text in texts if text.strip() or isinstance(text, LeftOut)]:
                return self._as_turns(line, record, group, texts if len(self.choices) > 1 else kept)
        return []

    def _as_turns(self, line: int, record: Record, group: Sequence[Field], texts: list[str]) -> list[str]:
        """Attach the chat to its texts, if chats are wanted and one of the fields is a list of turns with roles."""
        for value in (self._value(line, record, field) for field in group) if self.keeps_chats else ():
            turns = value if isinstance(value, list) else []
            if turns and all(isinstance(turn, dict) and not turn.keys().isdisjoint(ROLE_NAMES) for turn in turns):
                chat = {"messages": turns, "system": record.get("system"), "tools": record.get("tools")}
                return [text and Turn.of(text, chat) for text in texts]
        return texts

    def _texts_elsewhere(self, line: int, record: Record, shapes: dict[tuple[str, ...], Choices]) -> list[str]:
        """Handle a record with nothing in the chosen fields: return its text under another standard key, or a blank.

        Raises if it has text in an unknown field. `shapes` caches the fields to read for each set of keys.
        """
        fields = fields_in(self.choices)
        lacks_keys = not any(field[0] in record for field in fields)
        name = dotted(field for field in fields if field != ("system",))[0]
        if self.other_fields is not None:
            known = {field[0] for field in self.other_fields}
            if lacks_keys and (shape := tuple(record)) not in shapes and len(shapes) < 1000:
                new = {key: value for key, value in record.items() if key not in known}
                shapes[shape] = TableHead.of(self.file, [new]).standard_text
            if lacks_keys and (texts := self._texts(line, record, shapes.get(tuple(record), ()))):
                return texts
            for field in fields_of(record):
                could_be_text = field not in self.other_fields or (lacks_keys and plain_name(field[0]) in TEXT_NAMES)
                if could_be_text and any_string(is_phrase, value_at(record, field)):
                    raise TokstatError(
                        f"{self.file.place(line)} has no text in {name}, but has some in {'.'.join(field)}."
                        f" Say what to measure with --column: --column {name} skips such records."
                    )
        return [LeftOut.of(f"record with no field {name}") if lacks_keys else ""]

    def _value(self, line: int, record: Record, field: Field) -> Any:
        """Return a field's value. A chat that is stored as JSON text, whole or turn by turn, is parsed."""
        value = value_at(record, field)
        if plain_name(field[-1]) not in CHAT_NAMES:
            return value
        try:
            if isinstance(value, str) and is_list(value):
                value = json.loads(value, strict=False)
            if isinstance(value, list) and all(isinstance(turn, str) and is_serialized(turn) for turn in value):
                value = [json.loads(turn, strict=False) for turn in value]
        except ValueError as error:
            place = self.file.place(line)
            raise TokstatError(f"{place}: {field[-1]} is not valid JSON. Export the chats as JSONL.") from error
        return value


def expected_columns(reading: Reading) -> list[str]:
    """Return every column name that --column and --lang-column may refer to, in lower case."""
    given = [reading.column or "", *(reading.column or "").split(","), reading.lang_column or ""]
    return [plain_name(name.rpartition("=")[2]) for name in given if name]


def open_tables(file: File, requested: Sequence[str], reading: Reading) -> list[TableReader]:
    """Return a reader for each table in a file. Sheets that are named for languages are labelled with them."""
    with _bounded_depth(file):
        sheets = {
            table.sheet or "": _open_table(table, requested, reading)
            for table in find_tables(file, expected_columns(reading))
        }
    unlabelled = [name for name, table in sheets.items() if table.languages == (UNKNOWN_LANGUAGE,)]
    named = languages_among(unlabelled, requested, lambda name: sheets[name].first_text())
    if named and (others := [name for name in unlabelled if name not in named]):
        raise TokstatError(
            f"{file.name} has sheets that are named for languages, but {others[0]} names no common one. Name its"
            f" language with --lang, or give each sheet as 'LANG={file.name}#{others[0]}'."
        )
    return [replace(table, languages=(named[name],)) if name in named else table for name, table in sheets.items()]


def _open_table(file: File, requested: Sequence[str], reading: Reading) -> TableReader:
    """Choose a table's text columns and its language column, from the options and its first records."""
    if not (records := first_records(file)):
        raise NotACorpusError(f"{file.name} holds no records. Check the path, or the export that wrote it.")
    languages = tuple(item for item in requested if item != "all")
    head = TableHead.of(file, records, [file.label] if file.label else languages)
    table = _with_text_columns(head, reading)
    if reading.lang_column:
        field = head.find(reading.lang_column)
        values = head.texts[field]
        if table.parallel:
            raise TokstatError(f"{file.name}: --lang-column goes with one text column. Choose it with --column NAME.")
        if values and not any(map(as_language, set(values))):
            raise TokstatError(
                f"{file.name}: the column {reading.lang_column} holds {values[0][:40]!r}, which names no language."
                " --lang-column takes a column of codes (ukr, uk) or English names."
            )
        return replace(table, languages=(), language_field=field, requested=languages)
    if file.label and table.languages != (file.label,):
        return replace(table.select(select([file.label], table.languages, file.name)[:1]), parallel=False)
    found = head.language_column()
    if not (found or file.label) and languages and table.languages == (UNKNOWN_LANGUAGE,):
        _check_no_numbered_languages(head, file)
    return replace(table, language_field=found, language_is_doubtful=bool(found and not head.gives_language(found)))


def _check_no_numbered_languages(head: TableHead, file: File) -> None:
    """Refuse to put one label on rows whose languages are given as numbers, since they may be several."""
    for field, values in head.texts.items():
        if is_language_column(name := ".".join(field)) and values and all(map(str.isdecimal, values)):
            raise TokstatError(
                f"{file.name}: the column {name} holds numbers, so --lang cannot select rows by it. Replace them by"
                " language codes or, if all the text is in one language, give the corpus as LANG=PATH."
            )


def _with_text_columns(head: TableHead, reading: Reading) -> TableReader:
    """Return a reader of the columns that --column names, or else of those that the rules choose."""
    notes = ["there seems to be no header, so the first row is read as text."] if head.headerless else []
    others, inferred = None, False
    if reading.column:
        chosen = head.from_option(reading.column, bool(reading.lang_column or head.language_column()))
    else:
        chosen = head.by_default(bool(reading.lang_column))
        groups = list(chosen.values())
        read = [field for field in fields_in(groups if groups[1:] else [groups[0][:1]]) if field in head.texts]
        unread = head.unread(read)
        if len(chosen) == 1:
            others, inferred = frozenset(head.other_fields(read)), not head.headerless and not head.standard_text
            # A later choice is read in the records that lack the first. It goes unread only where a record has both.
            unread = [field for field in unread if field in others or field not in fields_in(groups)]
        if unread:
            fix = "--column LANG=NAME,LANG=NAME lists translations" if len(chosen) > 1 else "--column chooses others"
            notes.append(f"reading {', '.join(dotted(read))} and not {', '.join(dotted(unread[:5]))}. {fix}.")
    return TableReader(
        head.file,
        tuple(chosen),
        tuple(chosen.values()),
        others,
        parallel=len(chosen) > 1,
        inferred=inferred,
        notes=tuple(notes),
    )
