"""Turns a corpus's files into readers: detects each file's format, chooses its reader and gives it a language.

Throughout, `requested` holds the items of --lang, and `skipped` collects the reason for each file that is not read.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tokstat.corpus.fields import Record
from tokstat.corpus.file import File, without_compression
from tokstat.corpus.formats import NotACorpusError, codec_name, find_tables, identify, records_of
from tokstat.corpus.formats.conllu import open_treebank
from tokstat.corpus.formats.text import TextReader
from tokstat.corpus.language_names import check_one_language, find_language_sets, language_extensions, languages_of
from tokstat.corpus.locate import check_one_kind, locate
from tokstat.corpus.options import CorpusName, Reading
from tokstat.corpus.parallel import ParallelReader, pair_by_name
from tokstat.corpus.reader import FileReader
from tokstat.corpus.table import TableReader, expected_columns, open_tables
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, parse_language
from tokstat.lists import abridged
from tokstat.progress import notice, progress

_SHARDS_EXAMINED = 32
"""A crawl has thousands of shards. Once this many agree, the rest are not opened until they are read."""


def open_files(
    files: Sequence[File], requested: Sequence[str], reading: Reading
) -> Sequence[FileReader | ParallelReader]:
    """Return readers for the files. Without --parallel, files whose names mark them as translations are paired."""
    skipped: dict[str, str] = {}
    files = _identify_all(_without_repeats(files), reading, skipped)
    extensions = language_extensions([file for file in files if not file.label], requested)
    values = []
    for _, group in groupby(files, key=lambda file: file.position):
        members = list(group)
        check_one_kind(members, extensions)
        values.append(_choose_readers(members, requested, reading, skipped))

    unlabelled = {
        reader.file.name_without_sheet: reader
        for readers in values
        for reader in readers
        if len(reader.languages) == 1 and not reader.file.label
    }
    sets = find_language_sets(unlabelled, requested, lambda path: unlabelled[path].first_text())
    by_name = languages_of(unlabelled, sets, requested)
    unknown = [path for path, reader in unlabelled.items() if path not in by_name and not _knows_language(reader)]
    check_one_language(unknown, requested, lambda path: unlabelled[path].first_text())
    labelled = [reader for readers in values for reader in _label(readers, by_name, requested, skipped)]

    _give_notices(labelled, skipped)
    return labelled if reading.parallel else pair_by_name(labelled, sets)


def read_records(path: str | Path, encoding: str | None = None) -> Iterator[tuple[int, Record]]:
    """Yield (line or record number, record) from a file of any format. Plain text gives `{"text": line}`.

    Cells of CSV, TSV and xlsx are strings, under the header's names as written; JSON and Parquet keep their types.
    """
    for file in map(identify, locate(CorpusName(path), codec_name(encoding))):
        if file.format in ("text", "conllu"):
            lines = (pair for first, run in file.lines() for pair in enumerate(map(str.rstrip, run), first))
            yield from ((number, {"text": line}) for number, line in lines if line)
        else:
            for table in find_tables(file, needs_header=True):
                yield from records_of(table)


def read_list(path: str | Path, encoding: str | None) -> list[tuple[int, Record]]:
    """Read a small table that goes with a corpus, as UTF-8, or failing that in `encoding`.

    UTF-8 comes first because --encoding is meant for the corpus, and would silently garble a list in UTF-8.
    """
    try:
        return list(read_records(path))
    except TokstatError:
        if not encoding:
            raise
    records = list(read_records(path, encoding))
    notice(f"{path} is not UTF-8, so it is read as {encoding}, like the corpus.")
    return records


def sole_language(name: str, requested: Sequence[str]) -> str:
    """Return the language that --lang gives to unlabelled text, or `und`. Raises if --lang lists several."""
    languages = list(dict.fromkeys(parse_language(item) for item in requested if item != "all"))
    if len(languages) > 1:
        raise TokstatError(
            f"--lang names {len(languages)} languages, and nothing says which one {name} is in. Give each file as"
            " LANG=PATH, or name a table's language column with --lang-column."
        )
    return languages[0] if languages else UNKNOWN_LANGUAGE


def _without_repeats(files: Sequence[File]) -> list[File]:
    """Keep one entry for a file that is named twice, by any path. An entry with a label wins."""
    labelled = {file.location for file in files if file.label}
    kept: dict[tuple[str, str | None, str | None], File] = {}
    for file in files:
        if file.label or file.location not in labelled:
            kept.setdefault((file.location, file.sheet, file.label), file)
    return list(kept.values())


def _skip(file: File, error: NotACorpusError, skipped: dict[str, str]) -> None:
    """Note why a file in a folder is not read. If the user named the file itself, raise instead."""
    if file.named_directly:
        raise error
    skipped[file.name] = str(error)


def _identify_all(files: Sequence[File], reading: Reading, skipped: dict[str, str]) -> list[File]:
    """Return the files that hold text, with their formats filled in."""
    identified = []
    examined = defaultdict[tuple[int, str, str], list[File]](list)
    shards: dict[tuple[int, str, str], File] = {}
    expected = expected_columns(reading)
    with progress("Opening files", len(files), "file") as advance:
        for file in files:
            file = file.changed(only_file=len(files) == 1)
            kind = file.position, file.extension, file.name.removeprefix(without_compression(file.name))
            try:
                if file.size and (shard := shards.get(kind)):
                    file = file.changed(format=shard.format, compression=shard.compression)
                else:
                    file = identify(file, expected)
                    if len(earlier := examined[kind]) < _SHARDS_EXAMINED:
                        earlier.append(file)
                        if _are_shards(earlier) and len({other.compression for other in earlier}) == 1:
                            shards[kind] = earlier[0]
                identified.append(file)
            except NotACorpusError as error:
                _skip(file, error, skipped)
            advance(1)
    return identified


def _are_shards(files: Sequence[File]) -> bool:
    return len(files) >= _SHARDS_EXAMINED and {file.format for file in files} in ({"jsonl"}, {"parquet"})


def _choose_readers(
    files: Sequence[File], requested: Sequence[str], reading: Reading, skipped: dict[str, str]
) -> list[FileReader]:
    """Return readers for the files of one --corpus value. Text of no known language is `und` until `_label` runs."""
    readers: list[FileReader] = []
    examined = defaultdict[str, list[TableReader]](list)
    shards: dict[str, TableReader] = {}
    with progress("Finding the text", len(files), "file") as advance:
        for file in files:
            language = file.label or UNKNOWN_LANGUAGE
            folder = file.name.rpartition("/" if file.remote else os.sep)[0]
            if file.format == "text":
                readers.append(TextReader(file, (language,)))
            elif file.format == "conllu":
                readers.append(open_treebank(file, language))
            elif (shard := shards.get(folder)) and file.format == shard.file.format:
                readers.append(replace(shard, file=file))
            else:
                try:
                    tables = open_tables(file, requested, reading)
                except NotACorpusError as error:
                    _skip(file, error, skipped)
                else:
                    readers += tables
                    if len(earlier := examined[folder]) < _SHARDS_EXAMINED:
                        earlier += tables[: _SHARDS_EXAMINED - len(earlier)]
                        if _are_read_alike(earlier):
                            shards[folder] = earlier[0]
            advance(1)
    _check_same_columns([reader for reader in readers if isinstance(reader, TableReader)])
    return readers


def _are_read_alike(tables: Sequence[TableReader]) -> bool:
    """Whether later shards can be read like these. `TableReader` still checks each of their records."""
    if not _are_shards([table.file for table in tables]) or tables[0].parallel:
        return False
    return len({(table.choices, table.languages) for table in tables}) == 1


def _check_same_columns(tables: Sequence[TableReader]) -> None:
    """Raise if only some tables have a standard text column. The others may be logs or descriptions of the data."""
    odd = [table.file for table in tables if table.inferred]
    standard = [table.file for table in tables if not table.inferred]
    if odd and standard and odd[0].name != standard[0].name:
        raise TokstatError(
            f"{odd[0].origin} holds files with different columns: {odd[0].name} has no usual text column, unlike "
            f"{standard[0].name}. Name the files to measure with a glob, or each with its own --corpus."
        )


def _knows_language(reader: FileReader) -> bool:
    """Whether a file's contents give its language, through the name of its text column or a language column."""
    return reader.languages != (UNKNOWN_LANGUAGE,) or bool(isinstance(reader, TableReader) and reader.language_field)


def _label(
    readers: Sequence[FileReader], by_name: dict[str, str | None], requested: Sequence[str], skipped: dict[str, str]
) -> Iterator[FileReader]:
    """Give each reader that has no language one: from its file's name, else its language column, else --lang."""
    named_count = sum(bool(by_name.get(reader.file.name_without_sheet)) for reader in readers)
    sole = None
    for reader in readers:
        name = reader.file.name_without_sheet
        if reader.languages != (UNKNOWN_LANGUAGE,) or reader.file.label:
            yield reader
        elif language := by_name.get(name):
            yield replace(reader, languages=(language,))
        elif isinstance(reader, TableReader) and reader.language_field:
            yield reader.with_language_column(requested)
        elif named_count or name in by_name:
            # Its neighbours are named for their languages, so it is probably in yet another, whatever --lang says.
            skipped[name] = (
                f"{name} has no common language's code in its name, but the files beside it are labelled by theirs."
                f" If it has a rare language's code, add that to --lang. Otherwise give its language: LANG={name}."
            )
            if 2 * named_count <= len(readers):
                raise TokstatError(f"{skipped[name]} If all are in one language, write LANG=FOLDER.")
        else:
            sole = sole or sole_language(name, requested)
            yield replace(reader, languages=(sole,))


def _give_notices(readers: Sequence[FileReader], skipped: dict[str, str]) -> None:
    """Say which files were skipped and which columns were chosen. Raises if every file was skipped."""
    if skipped and not readers:
        raise TokstatError("\n".join(_grouped(skipped.items())))
    for message in _grouped(skipped.items()):
        notice(f"Not read: {message}")
    tables = [reader for reader in readers if isinstance(reader, TableReader)]
    notes = [(table.file.name, f"{table.file.name}: {note}") for table in tables for note in table.notes]
    for message in _grouped(notes):
        notice(message)


def _grouped(messages: Iterable[tuple[str, str]]) -> list[str]:
    """Merge messages that differ only in the file's name. `messages` holds (file name, message) pairs."""
    groups: dict[str, tuple[str, list[str]]] = {}
    for name, message in messages:
        groups.setdefault(message.removeprefix(name).removesuffix(f"{name}."), (message, []))[1].append(name)
    return [
        f"{message} The same goes for {abridged(names[1:], 5)}." if names[1:] else message
        for message, names in groups.values()
    ]
