"""From files to sources: each file's format and language, and which files are translations of each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from tokstat.corpus.conllu import treebank
from tokstat.corpus.file import File
from tokstat.corpus.formats import NotACorpusError, identify
from tokstat.corpus.locate import Found
from tokstat.corpus.options import Reading
from tokstat.corpus.parallel import Aligned
from tokstat.corpus.siblings import Siblings, find_siblings, language_by_pattern, treebank_language
from tokstat.corpus.source import Source
from tokstat.corpus.table import Table, expected_columns, open_tables
from tokstat.corpus.text import Text
from tokstat.errors import TokstatError
from tokstat.feedback import notice, progress
from tokstat.languages import UNKNOWN_LANGUAGE, parse_language

_SHARDS_LOOKED_INTO = 32


@dataclass(frozen=True)
class Opened:
    name: str
    source: Source
    position: int = 0
    """Which --corpus value it came from."""


def _listing(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def sole_language(name: str, typed: Sequence[str]) -> str:
    """The language that --lang gives to text that does not name its own."""
    languages = list(dict.fromkeys(parse_language(item) for item in typed if item != "all"))
    if len(languages) > 1:
        raise TokstatError(
            f"--lang names {len(languages)} languages, and nothing says which one {name} is in. Give each file as"
            " LANG=PATH, or name a table's language column with --lang-column."
        )
    return languages[0] if languages else UNKNOWN_LANGUAGE


def _open(file: File, label: str | None, typed: Sequence[str], reading: Reading) -> list[Source]:
    file = identify(file, expected_columns(reading))
    if file.format == "text":
        return [Text(file, (label or sole_language(file.name, typed),))]
    if file.format == "conllu":
        return [treebank(file, label or sole_language(file.name, typed))]
    return [
        replace(table, languages=(sole_language(file.name, typed),))
        if table.languages == (UNKNOWN_LANGUAGE,) and not label
        else table
        for table in open_tables(file, label, typed, reading)
    ]


def _once(found: Sequence[tuple[int, Found]]) -> list[tuple[int, Found]]:
    """A file that is named twice, by any path, is read once: under its label if it has one."""
    labelled = {one.file.location for _, one in found if one.label}
    kept: dict[tuple[str, str | None, str | None], tuple[int, Found]] = {}
    for position, one in found:
        if one.label or one.file.location not in labelled:
            kept.setdefault((one.file.location, one.file.sheet, one.label), (position, one))
    return list(kept.values())


def _labels(found: Sequence[Found], typed: Sequence[str]) -> tuple[dict[str, str], list[Siblings]]:
    """The languages that the names of unlabelled files give."""
    files = [one.file for one in found if not one.label]
    sets = find_siblings([file.name for file in files], typed)
    labels = {name: language for siblings in sets for name, language in siblings.languages.items()}
    for file in files:
        by_treebank = treebank_language(file.bare_name) if len(files) > 1 or not typed else None
        if file.name not in labels and (language := by_treebank or language_by_pattern(file.name, sets, typed)):
            labels[file.name] = language
    return labels, sets


def open_files(found: Sequence[tuple[int, Found]], typed: Sequence[str], reading: Reading) -> list[Opened]:
    """`found` holds each file after the position of the --corpus value that named it."""
    found = _once(found)
    labels, sets = ({}, []) if reading.lang_column else _labels([one for _, one in found], typed)
    # Beside files that are named for languages, one that is not must not join them under --lang's label.
    strays = labels and (2 * len(labels) > len(found) or set(typed) - {"all"})
    opened: list[Opened] = []
    passed_over: list[tuple[str, str]] = []
    shards: dict[tuple[object, ...], list[Source]] = {}
    with progress("Opening files", len(found), "file") as advance:
        for position, one in found:
            file, label = one.file, one.label or labels.get(one.file.name)
            kind = (PurePath(file.name).parent, PurePath(file.name).suffix, label)
            try:
                if strays and not label and not one.listed:
                    raise NotACorpusError(f"{file.name} has no language code in its name, as the files beside it do.")
                sources = _like(shards.get(kind, []), file) or _open(file, label, typed, reading)
            except NotACorpusError as error:
                if one.listed or len(found) == 1:
                    raise
                passed_over.append((file.name, str(error)))
                continue
            shards.setdefault(kind, []).extend(sources)
            opened += [Opened(file.name, source, position) for source in sources]
            advance(1)
    if passed_over:
        notice(f"Not read: {_listing([name for name, _ in passed_over])}. {passed_over[0][1]}")
    return opened if reading.parallel else _align_siblings(opened, sets)


def _like(shards: Sequence[Source], file: File) -> list[Source]:
    """A crawl has thousands of shards. Once enough agree on their columns, the rest are not opened to look."""
    tables = [shard for shard in shards[:_SHARDS_LOOKED_INTO] if isinstance(shard, Table)]
    kinds = {(t.choices, t.languages, t.records.file.format, t.records.file.compression) for t in tables}
    if len(tables) < _SHARDS_LOOKED_INTO or len(kinds) > 1 or not file.size:
        return []
    model = tables[0].records
    if model.file.format not in ("jsonl", "parquet"):
        return []
    file = replace(file, format=model.file.format, compression=model.file.compression)
    return [replace(tables[0], records=replace(model, file=file))]


def _aligned(sides: Sequence[Opened]) -> Aligned:
    sources = tuple(side.source for side in sides)
    return Aligned(sources, tuple(side.name for side in sides), tuple(source.languages[0] for source in sources))


def _align_siblings(opened: list[Opened], sets: Sequence[Siblings]) -> list[Opened]:
    set_of = {name: index for index, siblings in enumerate(sets) for name in siblings.languages}
    groups: dict[int | str, list[Opened]] = {}
    for one in opened:
        groups.setdefault(set_of.get(one.name, one.name), []).append(one)
    result = []
    for key, sides in groups.items():
        together = isinstance(key, int) and _are_translations(sides, sets[key])
        result += [replace(sides[0], source=_aligned(sides))] if together else sides
    return result


def _are_translations(sides: Sequence[Opened], siblings: Siblings) -> bool:
    languages = {one.source.languages for one in sides}
    if siblings.in_folder_name or len(languages) != len(sides) or len(sides) < 2 or {1} != set(map(len, languages)):
        return False
    aligned = _aligned(sides)
    if siblings.bare and not aligned.quick_to_count:
        notice(f"{_listing(aligned.names)} are measured as separate texts. If they are translations, add --parallel.")
        return False
    if siblings.bare and len(set(lengths := aligned.lengths())) > 1:
        notice(f"{aligned.describe(lengths)}, so they are measured as separate texts, with no premium.")
        return False
    return True


def align_all(opened: Sequence[Opened]) -> list[Opened]:
    """What --parallel asks: each language's first file goes with the others' first, and so on."""
    kept = [one for one in opened if one.source.parallel]
    by_language: dict[tuple[str, ...], list[Opened]] = {}
    for one in opened:
        if not one.source.parallel:
            by_language.setdefault(one.source.languages, []).append(one)
    if by_language and (len(by_language) < 2 or () in by_language or (UNKNOWN_LANGUAGE,) in by_language):
        raise TokstatError(
            "--parallel needs a file for each of two or more languages: --corpus eng=a.txt --corpus ukr=b.txt."
            " For a table's columns, write --column eng=NAME,ukr=NAME."
        )
    if len(set(map(len, by_language.values()))) > 1:
        counts = ", ".join(f"{language} has {len(files)}" for (language,), files in by_language.items())
        raise TokstatError(f"--parallel needs equally many files in each language, but {counts}.")
    return kept + [replace(sides[0], source=_aligned(sides)) for sides in zip(*by_language.values(), strict=True)]
