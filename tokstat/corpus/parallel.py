"""Files that are translations of each other, line for line: which files to pair, and reading them side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from tokstat.corpus.language_names import LanguageSet
from tokstat.corpus.reader import FileReader, Reader, Rows, TextColumn
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.lists import abridged
from tokstat.progress import notice

CHECKED_FIRST_BYTES = 1 << 30
"""Up to this total size, lengths are compared before any work. Above it, a difference shows when a file ends."""


@dataclass(frozen=True)
class ParallelReader(Reader):
    """Reads one file for each language, side by side."""

    sides: tuple[FileReader, ...]
    languages: tuple[str, ...]
    parallel = True

    @classmethod
    def of(cls, sides: Sequence[FileReader]) -> Self:
        return cls(tuple(sides), tuple(side.languages[0] for side in sides))

    @property
    def names(self) -> list[str]:
        return [side.file.name_without_sheet for side in self.sides]

    @property
    def size(self) -> int | None:
        sizes = [side.size for side in self.sides]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def has_documents(self) -> bool:
        return all(side.has_documents for side in self.sides)

    @property
    def quick_to_count(self) -> bool:
        return self.size is not None and self.size <= CHECKED_FIRST_BYTES

    def select(self, languages: Sequence[str]) -> Self:
        return self.of([self.sides[self.languages.index(language)] for language in languages])

    def rows(self) -> Iterator[Rows]:
        streams = [(rows[0] for rows in side.rows()) for side in self.sides]
        waiting: list[TextColumn | None] = [next(stream, None) for stream in streams]
        while len(columns := [column for column in waiting if column]) == len(streams):
            count = min(len(column.texts) for column in columns)
            # The languages are resampled together, so they must agree on what a record is.
            records = next((column.records[:count] for column in columns if column.records), None)
            yield [replace(column.take(slice(count)), records=records) for column in columns]
            waiting = [
                column.take(slice(count, None)) if len(column.texts) > count else next(stream, None)
                for column, stream in zip(columns, streams, strict=True)
            ]
        if any(any(column.texts) for column in chain(columns, *streams)):
            raise self._mismatch(self.lengths())

    def lengths(self) -> list[int]:
        """Count the rows of each file, which reads them all. Blank lines at the end do not count."""
        return [_length(side) for side in self.sides]

    def check_lengths(self) -> None:
        """Raise now if the lengths differ. Reading would find that out late, or with --limit not at all."""
        if not self.quick_to_count or len(set(lengths := self.lengths())) == 1:
            return
        # Files with equally many lines still align if the last lines are blank in only some of them.
        if len({sum(len(column.texts) for (column,) in side.rows()) for side in self.sides}) > 1:
            raise self._mismatch(lengths)

    def describe(self, lengths: list[int]) -> str:
        """State the first file's length and the lengths that differ from it, for a message."""
        pairs = list(zip(self.names, lengths, strict=True))
        shown = [pairs[0], *(pair for pair in pairs if pair[1] != lengths[0])][:6]
        return ", ".join(f"{name} has {length:,} {'line' if length == 1 else 'lines'}" for name, length in shown)

    def _mismatch(self, lengths: list[int]) -> TokstatError:
        return TokstatError(
            f"parallel files must be equally long, but {self.describe(lengths)}. Align them or, if they are not"
            " translations, give each as LANG=PATH without --parallel."
        )


def _length(side: Reader) -> int:
    length = seen = 0
    for (column,) in side.rows():
        last = next((index for index in reversed(range(len(column.texts))) if column.texts[index]), None)
        length = length if last is None else seen + last + 1
        seen += len(column.texts)
    return length


def pair_by_name(readers: Sequence[FileReader], sets: Sequence[LanguageSet]) -> list[FileReader | ParallelReader]:
    """Join the readers of each set of files whose names mark them as translations. The others are kept as they are."""
    set_of = {name: index for index, one in enumerate(sets) for name, language in one.languages.items() if language}
    groups: dict[int | str, list[FileReader]] = {}
    for reader in readers:
        name = reader.file.name_without_sheet
        groups.setdefault(set_of.get(name, name), []).append(reader)
    paired: list[FileReader | ParallelReader] = []
    for key, sides in groups.items():
        if isinstance(key, int) and _are_translations(sides, sets[key]):
            paired.append(ParallelReader.of(sides))
        else:
            paired += sides
    return paired


def _are_translations(sides: Sequence[FileReader], names: LanguageSet) -> bool:
    """Whether to pair a set's files. Names such as ukr.txt and eng.txt are weak evidence, so lengths must match too."""
    languages = {side.languages for side in sides}
    if names.in_folder_name or len(languages) != len(sides) or len(sides) < 2 or {1} != set(map(len, languages)):
        return False
    if not names.is_whole_name:
        return True
    joined = ParallelReader.of(sides)
    if not joined.quick_to_count:
        notice(f"{abridged(joined.names, 5)} are measured as separate texts. If they are translations, add --parallel.")
        return False
    if len(set(lengths := joined.lengths())) > 1:
        notice(f"{joined.describe(lengths)}, so they are measured as separate texts, with no premium.")
        return False
    return True


def pair_in_order(readers: Sequence[Reader]) -> list[Reader]:
    """Pair the files as --parallel asks: the first file of every language, then the second, and so on."""
    already_parallel = []
    by_language: dict[tuple[str, ...], list[FileReader]] = {}
    for reader in readers:
        if isinstance(reader, FileReader) and not reader.parallel:
            by_language.setdefault(reader.languages, []).append(reader)
        else:
            already_parallel.append(reader)
    if by_language and (len(by_language) < 2 or () in by_language or (UNKNOWN_LANGUAGE,) in by_language):
        raise TokstatError(
            "--parallel needs a file for each of two or more languages: --corpus eng=a.txt --corpus ukr=b.txt."
            " For a table's columns, write --column eng=NAME,ukr=NAME."
        )
    if len(set(map(len, by_language.values()))) > 1:
        counts = ", ".join(f"{language} has {len(files)}" for (language,), files in by_language.items())
        raise TokstatError(f"--parallel needs equally many files in each language, but {counts}.")
    return [*already_parallel, *map(ParallelReader.of, zip(*by_language.values(), strict=True))]
