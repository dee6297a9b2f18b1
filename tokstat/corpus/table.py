"""A table or a list of records as a corpus: one text column, chat, translations, or a language for each row."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat, zip_longest
from typing import Any, Self

from tokstat.corpus.columns import Choices, Columns, Field, is_list, texts_in, value_at
from tokstat.corpus.file import File
from tokstat.corpus.formats import NotACorpusError
from tokstat.corpus.json_records import Record
from tokstat.corpus.names import CHAT_NAMES, named_language, plain_name
from tokstat.corpus.options import Reading
from tokstat.corpus.records import Records, open_records
from tokstat.corpus.source import Rows, Source, gather
from tokstat.errors import TokstatError
from tokstat.feedback import notice
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, select


@lru_cache(maxsize=4096)
def _row_language(value: str) -> str:
    return as_language(unicodedata.normalize("NFKC", value).strip(". ")) or UNKNOWN_LANGUAGE


@dataclass(frozen=True)
class Table(Source):
    records: Records
    languages: tuple[str, ...]
    choices: tuple[Choices, ...]
    """Where each language's text is."""
    language_field: Field | None = None
    parallel: bool = False
    share: float = 1
    """How much of the file's text is in the selected languages."""

    @property
    def size(self) -> int | None:
        size = self.records.file.text_size
        return size and int(size * self.share)

    def select(self, languages: Sequence[str]) -> Self:
        choices = tuple(self.choices[self.languages.index(language)] for language in languages)
        return replace(self, languages=tuple(languages), choices=choices, share=len(choices) / len(self.choices))

    def split(self, part_bytes: int) -> list[Source]:
        return [replace(self, records=share) for share in self.records.split(part_bytes)]

    def rows(self) -> Iterator[Rows]:
        return gather(self.records.file, self._single_rows())

    def _single_rows(self) -> Iterator[tuple[int, tuple[str, ...], Iterable[Sequence[str]]]]:
        fields = [field for choices in self.choices for group in choices for field in group]
        languages = self.languages
        # Nearly always each language is one string under one key, which needs none of the work below.
        keys = [choices[0][0][0] for choices in self.choices]
        plain = all(len(choices[0]) == len(choices[0][0]) == 1 for choices in self.choices)
        plain = plain and set(map(plain_name, keys)).isdisjoint(CHAT_NAMES)
        for line, record in self.records.read([field[0] for field in (*fields, self.language_field) if field]):
            if self.language_field:
                named = texts_in(value_at(record, self.language_field))  # not `str`: NaN would be Min Nan
                languages = (_row_language(named[0]) if len(named) == 1 else UNKNOWN_LANGUAGE,)
            if plain and set(map(type, values := list(map(record.get, keys, repeat(""))))) == {str} and all(values):
                yield line, languages, (values,)
                continue
            columns = [self._texts(line, record, choices) for choices in self.choices]
            if len(columns) > 1 and len({len(texts) for texts in columns if texts != [""]}) > 1:
                counts = ", ".join(f"{len(texts)} in {code}" for code, texts in zip(languages, columns, strict=True))
                raise TokstatError(f"{self.records.file.place(line)}: the translations differ in length: {counts}.")
            yield line, languages, zip_longest(*columns, fillvalue="")

    def _texts(self, line: int, record: Record, choices: Choices) -> list[str]:
        """A record with no text gives one blank, to be counted. An instruction's empty `input` is no loss."""
        for group in choices:
            texts = [text for field in group for text in texts_in(self._value(line, record, field))]
            if filled := list(filter(str.strip, texts)):
                return texts if len(self.choices) > 1 else filled
        return [""]

    def _value(self, line: int, record: Record, field: Field) -> Any:
        """A spreadsheet can hold chat only as JSON in a cell."""
        value = value_at(record, field)
        if isinstance(value, str) and is_list(value) and plain_name(field[-1]) in CHAT_NAMES:
            try:
                return json.loads(value, strict=False)
            except (ValueError, RecursionError) as error:
                place = self.records.file.place(line)
                raise TokstatError(f"{place}: {field[-1]} is not valid JSON. Export the chats as JSONL.") from error
        return value


def expected_columns(reading: Reading) -> list[str]:
    """The names that --column and --lang-column may mean, in lower case."""
    given = [reading.column or "", *(reading.column or "").split(","), reading.lang_column or ""]
    return [plain_name(name.rpartition("=")[2]) for name in given if name]


def open_tables(file: File, label: str | None, typed: Sequence[str], reading: Reading) -> list[Table]:
    """`label` is the language that was given for this file, and `typed` what --lang lists."""
    sheets = open_records(file, expected_columns(reading))
    tables = []
    for records in sheets:
        by_sheet = len(sheets) > 1 and named_language(records.file.sheet or "", typed)
        tables.append(_table(records, by_sheet[0] if by_sheet and by_sheet[1] else label, typed, reading))
    return tables


def _table(records: Records, label: str | None, typed: Sequence[str], reading: Reading) -> Table:
    file, headerless = records.file, bool(records.header and not records.header.line)
    if not (head := records.head()):
        raise NotACorpusError(f"{file.name} holds no records. Check the path, or the export that wrote it.")
    named = [item for item in typed if item != "all"]
    columns = Columns.of(file, head, [label] if label else named, headerless)
    if reading.column:
        chosen = columns.chosen(reading.column, label, bool(reading.lang_column or columns.language_column()))
    else:
        chosen = _default(columns, head, label, reading)
    if headerless:
        notice(f"{file.name} seems to have no header, so its first row is read as text.")
    languages, choices = tuple(chosen), tuple(chosen.values())
    if reading.lang_column:
        field = columns.find(reading.lang_column)
        values = columns.texts[field]
        if len(languages) > 1:
            raise TokstatError(f"{file.name}: --lang-column goes with one text column. Choose it with --column NAME.")
        if values and not any(map(as_language, set(values))):
            raise TokstatError(
                f"{file.name}: the column {reading.lang_column} holds {values[0][:40]!r}, which names no language."
                " --lang-column takes a column of codes (ukr, uk) or English names."
            )
        return Table(records, (), choices, field)
    if languages == (UNKNOWN_LANGUAGE,) and (found := columns.language_column()):
        # --lang must not put its label on rows that say they are in another language.
        if typed:
            notice(f"{file.name}: each row's language is taken from the column {found[-1]}.")
            return Table(records, (), choices, found)
        notice(f"{file.name}: all rows are measured together. --lang-column {found[-1]} groups them by language.")
    if label and languages != (label,):
        only = select([label], languages, file.name)[0]
        return Table(records, (only,), (chosen[only],))
    return Table(records, languages, choices, parallel=len(languages) > 1)


def _are_bare_rows(head: list[Record]) -> bool:
    """Arrays of equally many cells, as pandas's `split` and `values` write: ids, labels and translations, unnamed."""
    rows = [record.get("text") if len(record) == 1 else None for record in head]
    widths = {len(row) if isinstance(row, list) and dict not in map(type, row) else 0 for row in rows}
    return len(rows) > 1 and len(widths) == 1 and min(widths) > 1


def _default(columns: Columns, head: list[Record], label: str | None, reading: Reading) -> dict[str, Choices]:
    if _are_bare_rows(head):
        raise TokstatError(
            f"{columns.file.name} seems to hold a table's rows as arrays, with no column names. Save it as CSV, or as"
            " objects (in pandas, orient='records'). If every item is text to measure, add --column text."
        )
    translations = {} if reading.lang_column else columns.by_language()
    if len(translations) > 1 or (translations and columns.file.format == "tmx"):
        for choices in translations.values():
            fields = [field for (field,) in choices]
            if any(sum(bool(value_at(record, field)) for field in fields) > 1 for record in head):
                columns.ambiguous(fields)  # two translations into one language: en-GB beside en-US
        read = [field for choices in translations.values() for (field,) in choices]
        columns.tell_unread(read, "For more translations, list all as --column LANG=NAME,LANG=NAME")
        return translations
    if any(matches(item, list(translations)) for item in columns.typed):
        return translations
    choices = columns.obvious() or columns.only_text()
    return translations if choices in translations.values() else {label or UNKNOWN_LANGUAGE: choices}
