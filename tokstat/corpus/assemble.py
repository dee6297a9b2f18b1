"""From files to sources: each file's format and language, and which files are translations of each other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

from tokstat.corpus.conllu import treebank
from tokstat.corpus.file import File
from tokstat.corpus.folder import check_one_kind, listing
from tokstat.corpus.formats import NotACorpusError, identify
from tokstat.corpus.locate import Found
from tokstat.corpus.options import Reading
from tokstat.corpus.parallel import Aligned
from tokstat.corpus.siblings import Siblings, check_one_language, coded_extensions, find_siblings, languages_of
from tokstat.corpus.source import Source
from tokstat.corpus.table import Table, expected_columns, open_tables
from tokstat.corpus.text import Text
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, parse_language
from tokstat.progress import notice, progress

_SHARDS_LOOKED_INTO = 32


@dataclass(frozen=True)
class Opened:
    name: str
    source: Source
    position: int = 0
    """Which --corpus value it came from."""


def sole_language(name: str, typed: Sequence[str]) -> str:
    """The language that --lang gives to text that does not name its own."""
    languages = list(dict.fromkeys(parse_language(item) for item in typed if item != "all"))
    if len(languages) > 1:
        raise TokstatError(
            f"--lang names {len(languages)} languages, and nothing says which one {name} is in. Give each file as"
            " LANG=PATH, or name a table's language column with --lang-column."
        )
    return languages[0] if languages else UNKNOWN_LANGUAGE


def _once(found: Sequence[tuple[int, Found]]) -> list[tuple[int, Found]]:
    """A file that is named twice, by any path, is read once: under its label if it has one."""
    labelled = {one.file.location for _, one in found if one.label}
    kept: dict[tuple[str, str | None, str | None], tuple[int, Found]] = {}
    for position, one in found:
        if one.label or one.file.location not in labelled:
            kept.setdefault((one.file.location, one.file.sheet, one.label), (position, one))
    return list(kept.values())


def open_files(found: Sequence[tuple[int, Found]], typed: Sequence[str], reading: Reading) -> list[Opened]:
    """`found` holds (position of the --corpus value, file) pairs."""
    found = _once(found)
    not_read: dict[str, str] = {}
    with progress("Opening files", len(found), "file") as advance:
        found = list(_identified(found, reading, not_read, advance))
    codes = coded_extensions([one.file for _, one in found if not one.label], typed)
    values = {}
    for position, group in groupby(found, key=itemgetter(0)):
        members = [one for _, one in group]
        check_one_kind(members[0].origin, [one.file for one in members], codes)
        values[position] = _sources(members, typed, reading, not_read)
    unlabelled = {
        one.file: source
        for sources in values.values()
        for one, source in sources
        if len(source.languages) == 1 and not one.label
    }
    sets = find_siblings(list(unlabelled), typed, lambda file: unlabelled[file].first_text())
    named = languages_of(list(unlabelled), sets, typed)
    nameless = [file for file, source in unlabelled.items() if file.name not in named and not _names_language(source)]
    check_one_language(nameless, typed, lambda file: unlabelled[file].first_text())
    opened = [
        Opened(one.file.name, source, position)
        for position, sources in values.items()
        for one, source in _labelled(sources, named, typed, not_read)
    ]
    if not_read and not opened:
        raise TokstatError("\n".join(_grouped(not_read.items())))
    for message in _grouped(not_read.items()):
        notice(f"Not read: {message}")
    tables = [one.source for one in opened if isinstance(one.source, Table)]
    notes = [(name := table.records.file.name, f"{name}: {note}") for table in tables for note in table.notes]
    for message in _grouped(notes):
        notice(message)
    return opened if reading.parallel else _align_siblings(opened, sets)


def _names_language(source: Source) -> bool:
    return source.languages != (UNKNOWN_LANGUAGE,) or bool(isinstance(source, Table) and source.language_field)


def _grouped(messages: Iterable[tuple[str, str]]) -> list[str]:
    """One message for all the files of which the same is said. `messages` holds (file name, message) pairs."""
    groups: dict[str, tuple[str, list[str]]] = {}
    for name, message in messages:
        groups.setdefault(message.removeprefix(name).removesuffix(f"{name}."), (message, []))[1].append(name)
    return [
        f"{message} The same goes for {listing(names[1:])}." if names[1:] else message
        for message, names in groups.values()
    ]


def _identified(
    found: Sequence[tuple[int, Found]], reading: Reading, not_read: dict[str, str], advance: Callable[[int], object]
) -> Iterator[tuple[int, Found]]:
    """The files that hold text, with their formats. The others go into `not_read`, with the reason."""
    shards: dict[tuple[int, str, str], list[File]] = {}
    for position, one in found:
        file = replace(one.file, alone=len(found) == 1)
        earlier = shards.setdefault((position, file.extension, PurePath(file.name).suffix), [])
        try:
            if file.size and _are_shards(earlier) and len({other.compression for other in earlier}) == 1:
                file = replace(file, format=earlier[0].format, compression=earlier[0].compression)
            else:
                earlier.append(file := identify(file, expected_columns(reading)))
                del earlier[_SHARDS_LOOKED_INTO:]
            yield position, replace(one, file=file)
        except NotACorpusError as error:
            if one.listed:
                raise
            not_read[file.name] = str(error)
        advance(1)


def _are_shards(files: Sequence[File]) -> bool:
    """A crawl has thousands of shards. Once enough agree, the rest are not opened until they are read."""
    return len(files) >= _SHARDS_LOOKED_INTO and {file.format for file in files} in ({"jsonl"}, {"parquet"})


def _sources(
    members: Sequence[Found], typed: Sequence[str], reading: Reading, not_read: dict[str, str]
) -> list[tuple[Found, Source]]:
    """The sources in the files of one --corpus value. One that does not name its own language has its label, or und."""
    sources: list[tuple[Found, Source]] = []
    shards: dict[PurePath, list[Table]] = {}
    with progress("Finding the text", len(members), "file") as advance:
        for one in members:
            file, language = one.file, one.label or UNKNOWN_LANGUAGE
            earlier = shards.setdefault(PurePath(file.name).parent, [])
            if file.format == "text":
                sources.append((one, Text(file, (language,))))
            elif file.format == "conllu":
                sources.append((one, treebank(file, language)))
            elif _agree(earlier, file):
                sources.append((one, replace(earlier[0], records=replace(earlier[0].records, file=file))))
            else:
                try:
                    tables = open_tables(file, one.label, typed, reading)
                except NotACorpusError as error:
                    if one.listed:
                        raise
                    not_read[file.name] = str(error)
                else:
                    earlier += tables[: max(0, _SHARDS_LOOKED_INTO - len(earlier))]
                    sources += [(one, table) for table in tables]
            advance(1)
    _check_one_layout([source for _, source in sources if isinstance(source, Table)], members[0].origin)
    return sources


def _check_one_layout(tables: Sequence[Table], origin: str) -> None:
    """Beside files with a usual text column, one without it may as well be a log or a description of the data."""
    odd, usual = [table for table in tables if table.inferred], [table for table in tables if not table.inferred]
    if odd and usual and (name := odd[0].records.file.name) != usual[0].records.file.name:
        raise TokstatError(
            f"{origin} holds files with different columns: {name} has no usual text column, unlike "
            f"{usual[0].records.file.name}. Name the files to measure with a glob, or each with its own --corpus."
        )


def _agree(tables: Sequence[Table], file: File) -> bool:
    """Whether a shard can be read as those before it. If its records differ, `Table` finds their text or refuses."""
    alike = len({(table.choices, table.languages) for table in tables}) == 1 and not tables[0].parallel
    return (
        alike and _are_shards([table.records.file for table in tables]) and file.format == tables[0].records.file.format
    )


def _labelled(
    sources: Sequence[tuple[Found, Source]],
    named: dict[str, str | None],
    typed: Sequence[str],
    not_read: dict[str, str],
) -> list[tuple[Found, Source]]:
    """Give the sources that have no language the one in their file's name, or else --lang's."""
    by_name = sum(bool(named.get(one.file.name)) for one, _ in sources)
    labelled = []
    for one, source in sources:
        name = one.file.name
        unlabelled = source.languages == (UNKNOWN_LANGUAGE,) and not one.label
        if unlabelled and isinstance(source, Table) and source.language_field and not named.get(name):
            source = source.with_language_column(typed)
        elif unlabelled:
            # Beside files that are named for languages, one that is not must not join them under --lang's label.
            if not named.get(name) and (by_name or name in named):
                not_read[name] = (
                    f"{name} has no common language's code in its name, but the files beside it are labelled by theirs."
                    f" If it has a rare language's code, add that to --lang. Otherwise give its language: LANG={name}."
                )
                if 2 * by_name <= len(sources):
                    raise TokstatError(f"{not_read[name]} If all are in one language, write LANG=FOLDER.")
                continue
            source = replace(source, languages=(named.get(name) or sole_language(name, typed),))  # type: ignore[type-var]
        labelled.append((one, source))
    return labelled


def _aligned(sides: Sequence[Opened]) -> Aligned:
    sources = tuple(side.source for side in sides)
    return Aligned(sources, tuple(side.name for side in sides), tuple(source.languages[0] for source in sources))


def _align_siblings(opened: list[Opened], sets: Sequence[Siblings]) -> list[Opened]:
    set_of = {
        name: index for index, siblings in enumerate(sets) for name, language in siblings.languages.items() if language
    }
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
        notice(f"{listing(aligned.names)} are measured as separate texts. If they are translations, add --parallel.")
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
