"""A table or a list of records as a corpus: one text column, chat, translations, or a language for each row."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat, zip_longest
from typing import Any, Self

from tokstat.corpus.columns import Choices, Columns, dotted
from tokstat.corpus.fields import Field, fields_of, holds, is_list, is_phrase, texts_in, tool_traffic, value_at
from tokstat.corpus.file import File
from tokstat.corpus.formats import NotACorpusError
from tokstat.corpus.json_records import Record
from tokstat.corpus.names import CHAT_NAMES, ROLE_NAMES, TEXT_NAMES, languages_among, plain_name
from tokstat.corpus.options import Reading
from tokstat.corpus.records import Records, open_records
from tokstat.corpus.source import LeftOut, Rows, Source, gather
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, select


@lru_cache(maxsize=4096)
def _row_language(value: str, typed: tuple[str, ...]) -> str:
    return as_language(unicodedata.normalize("NFKC", value).strip(". "), typed) or UNKNOWN_LANGUAGE


@contextmanager
def _bounded_depth(file: File) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise TokstatError(f"{file.name}: a record is nested hundreds of levels deep. Flatten or remove it.") from error


def _fields_in(choices: Iterable[Choices]) -> list[Field]:
    return list(dict.fromkeys(field for groups in choices for group in groups for field in group))


@dataclass(frozen=True)
class Table(Source):
    records: Records
    languages: tuple[str, ...]
    choices: tuple[Choices, ...]
    """Where each language's text is."""
    beside: frozenset[Field] | None = None
    """The fields that are known not to be the text. None where all others are: for translations, and with --column."""
    language_field: Field | None = None
    """The column that names each row's language. It is used only where `languages` is empty."""
    language_is_doubtful: bool = False
    """Whether that column may mean something else, as `source_lang` may."""
    typed: tuple[str, ...] = ()
    """What --lang lists, which can give a row's language its script."""
    parallel: bool = False
    share: float = 1
    """How much of the file's text is in the selected languages."""
    inferred: bool = False
    """Whether its text column was chosen for what it holds, and not for its name."""
    notes: tuple[str, ...] = ()
    """What the user should hear of how the columns were chosen."""

    @property
    def size(self) -> int | None:
        size = self.records.file.text_size
        return size and int(size * self.share)

    def select(self, languages: Sequence[str]) -> Self:
        choices = tuple(self.choices[self.languages.index(language)] for language in languages)
        return replace(self, languages=tuple(languages), choices=choices, share=len(choices) / len(self.choices))

    def with_language_column(self, typed: Sequence[str]) -> Self:
        """For a table that has no label: --lang must not put one on rows that say they are in another language."""
        name = ".".join(self.language_field or ())
        if not typed:
            note = f"all rows are measured together. --lang-column {name} groups them by language."
            return replace(self, notes=(*self.notes, note))
        if self.language_is_doubtful:
            raise TokstatError(
                f"{self.records.file.name}: the column {name} names other languages. If it gives each row's own, add"
                f" --lang-column {name}. If all the text is in one language, write LANG={self.records.file.name}."
            )
        note = f"each row's language is taken from the column {name}."
        return replace(self, languages=(), typed=tuple(typed), notes=(*self.notes, note))

    def split(self, part_bytes: int) -> list[Source]:
        return [replace(self, records=share) for share in self.records.split(part_bytes)]

    def rows(self) -> Iterator[Rows]:
        with _bounded_depth(self.records.file):
            yield from gather(self.records.file, self._records())

    def _records(self) -> Iterator[tuple[int, tuple[str, ...], Iterable[Sequence[str]]]]:
        read = {field[0] for field in (*_fields_in(self.choices), self.language_field) if field}
        aside = {field[0] for field in self.beside or ()}
        role = next((key for key in ROLE_NAMES if key in aside), "")  # a record may be one turn of a chat
        aside.discard(role)
        languages = self.languages
        shapes: dict[tuple[str, ...], Choices] = {}
        # Nearly always each language is one string under one key, which needs none of the work below.
        keys = [choices[0][0][0] for choices in self.choices]
        plain = all(len(choices[0]) == len(choices[0][0]) == 1 for choices in self.choices)
        plain = plain and set(map(plain_name, keys)).isdisjoint(CHAT_NAMES)
        for line, record in self.records.read(lambda key: key in read or not (self.beside is None or key in aside)):
            if self.language_field and not self.languages:
                named = texts_in(value_at(record, self.language_field))  # not `str`: NaN would be Min Nan
                languages = (_row_language(named[0], self.typed) if len(named) == 1 else UNKNOWN_LANGUAGE,)
                listed = value_at(record, self.choices[0][0][0]) if len(named) > 1 else None
                if isinstance(listed, list) and len(listed) == len(named):  # a language for each text in a list
                    for code, item in zip(named, listed, strict=True):
                        yield line, (_row_language(code, self.typed),), zip(texts_in(item))
                    continue
            if role and (traffic := tool_traffic(str(record.get(role)))) is not None:
                yield line, languages, ([traffic],)
                continue
            if plain and set(map(type, values := list(map(record.get, keys, repeat(""))))) == {str} and all(values):
                yield line, languages, (values,)
                continue
            columns = [self._texts(line, record, choices) for choices in self.choices]
            if not any(columns):
                columns = [self._texts_elsewhere(line, record, shapes)] * len(columns)
            elif len(set(map(len, filter(None, columns)))) > 1:
                counts = ", ".join(f"{len(texts)} in {code}" for code, texts in zip(languages, columns, strict=True))
                raise TokstatError(f"{self.records.file.place(line)}: the translations differ in length: {counts}.")
            yield line, languages, zip_longest(*columns, fillvalue="")

    def _texts(self, line: int, record: Record, choices: Choices) -> list[str]:
        """An instruction's empty `input` is no loss, so it gives no blank, unless translations must stay in step."""
        for group in choices:
            texts = [text for field in group for text in texts_in(self._value(line, record, field))]
            if kept := [text for text in texts if text.strip() or isinstance(text, LeftOut)]:
                return texts if len(self.choices) > 1 else kept
        return []

    def _texts_elsewhere(self, line: int, record: Record, shapes: dict[tuple[str, ...], Choices]) -> list[str]:
        """For a record with nothing in the chosen fields: its text under another usual key, a blank, or an error.

        `shapes` remembers where records with the same keys have their text.
        """
        fields = _fields_in(self.choices)
        lacks_keys = not any(field[0] in record for field in fields)
        name = dotted(field for field in fields if field != ("system",))[0]
        if self.beside is not None:
            known = {field[0] for field in self.beside}
            if lacks_keys and (shape := tuple(record)) not in shapes and len(shapes) < 1000:
                new = {key: value for key, value in record.items() if key not in known}
                shapes[shape] = Columns.of(self.records.file, [new]).usual()
            if lacks_keys and (texts := self._texts(line, record, shapes.get(tuple(record), ()))):
                return texts
            for field in fields_of(record):
                could_be_text = field not in self.beside or (lacks_keys and plain_name(field[0]) in TEXT_NAMES)
                if could_be_text and holds(is_phrase, value_at(record, field)):
                    raise TokstatError(
                        f"{self.records.file.place(line)} has no text in {name}, but has some in {'.'.join(field)}."
                        f" Say what to measure with --column: --column {name} skips such records."
                    )
        return [LeftOut.of(f"record with no field {name}") if lacks_keys else ""]

    def _value(self, line: int, record: Record, field: Field) -> Any:
        """A spreadsheet can hold chat only as JSON in a cell."""
        value = value_at(record, field)
        if isinstance(value, str) and plain_name(field[-1]) in CHAT_NAMES and is_list(value):
            try:
                return json.loads(value, strict=False)
            except ValueError as error:
                place = self.records.file.place(line)
                raise TokstatError(f"{place}: {field[-1]} is not valid JSON. Export the chats as JSONL.") from error
        return value


def expected_columns(reading: Reading) -> list[str]:
    """The names that --column and --lang-column may mean, in lower case."""
    given = [reading.column or "", *(reading.column or "").split(","), reading.lang_column or ""]
    return [plain_name(name.rpartition("=")[2]) for name in given if name]


def open_tables(file: File, label: str | None, typed: Sequence[str], reading: Reading) -> list[Table]:
    """`label` is the LANG of LANG=PATH, and `typed` what --lang lists."""
    with _bounded_depth(file):
        sheets = {
            records.file.sheet or "": _table(records, label, typed, reading)
            for records in open_records(file, expected_columns(reading))
        }
    unlabelled = [name for name, table in sheets.items() if table.languages == (UNKNOWN_LANGUAGE,)]
    named = languages_among(unlabelled, typed, lambda name: sheets[name].first_text())
    if named and (others := [name for name in unlabelled if name not in named]):
        raise TokstatError(
            f"{file.name} has sheets that are named for languages, but {others[0]} names no common one. Name its"
            f" language with --lang, or give each sheet as 'LANG={file.name}#{others[0]}'."
        )
    return [replace(table, languages=(named[name],)) if name in named else table for name, table in sheets.items()]


def _table(records: Records, label: str | None, typed: Sequence[str], reading: Reading) -> Table:
    file, headerless = records.file, bool(records.header and not records.header.line)
    if not (head := records.head()):
        raise NotACorpusError(f"{file.name} holds no records. Check the path, or the export that wrote it.")
    named = [item for item in typed if item != "all"]
    columns = Columns.of(file, head, [label] if label else named, headerless)
    notes = ["there seems to be no header, so the first row is read as text."] if headerless else []
    if reading.column:
        chosen = columns.chosen(reading.column, label, bool(reading.lang_column or columns.language_column()))
        beside = None
    else:
        chosen = _default(columns, label, reading)
        groups = list(chosen.values())
        read = [field for field in _fields_in(groups if groups[1:] else [groups[0][:1]]) if field in columns.texts]
        beside = frozenset(columns.beside(read)) if len(chosen) == 1 else None
        if unread := dotted(field for field in columns.unread(read) if _is_passed_over(field, groups, beside)):
            fix = "--column LANG=NAME,LANG=NAME lists translations" if len(chosen) > 1 else "--column chooses others"
            notes.append(f"reading {', '.join(dotted(read))} and not {', '.join(unread[:5])}. {fix}.")
    table = Table(records, tuple(chosen), tuple(chosen.values()), beside, parallel=len(chosen) > 1, notes=tuple(notes))
    if not reading.column and not table.parallel and not headerless and not columns.usual():
        table = replace(table, inferred=True)
    if reading.lang_column:
        field = columns.find(reading.lang_column)
        values = columns.texts[field]
        if table.parallel:
            raise TokstatError(f"{file.name}: --lang-column goes with one text column. Choose it with --column NAME.")
        if values and not any(map(as_language, set(values))):
            raise TokstatError(
                f"{file.name}: the column {reading.lang_column} holds {values[0][:40]!r}, which names no language."
                " --lang-column takes a column of codes (ukr, uk) or English names."
            )
        return replace(table, languages=(), language_field=field, typed=tuple(named))
    if label and table.languages != (label,):
        return replace(table.select(select([label], table.languages, file.name)[:1]), parallel=False)
    found = columns.language_column()
    return replace(table, language_field=found, language_is_doubtful=bool(found and not columns.gives_language(found)))


def _is_passed_over(field: Field, groups: Sequence[Choices], beside: frozenset[Field] | None) -> bool:
    """A later choice is read in the records that lack the first, and passed over only where it stands beside it."""
    return beside is None or field in beside or field not in _fields_in(groups)


def _are_bare_rows(head: list[Record]) -> bool:
    """Arrays of equally many cells, as pandas's `split` and `values` write: ids, labels and translations, unnamed."""
    rows = [record.get("text") if len(record) == 1 else None for record in head]
    widths = {len(row) if isinstance(row, list) and dict not in map(type, row) else 0 for row in rows}
    return len(rows) > 1 and len(widths) == 1 and min(widths) > 1


def _default(columns: Columns, label: str | None, reading: Reading) -> dict[str, Choices]:
    if _are_bare_rows(columns.head):
        raise TokstatError(
            f"{columns.file.name} seems to hold a table's rows as arrays, with no column names. Save it as CSV, or as"
            " objects (in pandas, orient='records'). If every item is text to measure, add --column text."
        )
    named = {} if reading.lang_column else columns.languages(columns.texts)
    translations: dict[str, Choices] = {}
    for field, language in named.items():
        translations[language] = (*translations.get(language, ()), (field,))
    usual = columns.usual()
    asked = any(matches(item, list(translations)) for item in columns.typed)
    several = len(translations) > 1 or columns.file.format == "tmx"
    if asked or (several and named and (not usual or any(map(columns.is_sure, named)))):
        for choices in translations.values():
            fields = _fields_in([choices])
            if any(sum(bool(value_at(record, field)) for field in fields) > 1 for record in columns.head):
                columns.ambiguous(fields)  # two translations into one language: en-GB beside en-US
        return translations
    choices = usual or columns.only_text()
    read = [field for field in choices[0] if field in columns.texts and plain_name(field[-1]) not in CHAT_NAMES]
    columns.check_not_written_out(read)
    return translations if [choices] == list(translations.values()) else {label or UNKNOWN_LANGUAGE: choices}
