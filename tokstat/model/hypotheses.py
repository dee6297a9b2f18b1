"""Another system's translations, a line for each row of the corpus. Blank rows count, though they are not scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokstat.corpus import Corpus, Reading
from tokstat.corpus.formats import codec_name, identify
from tokstat.corpus.locate import locate
from tokstat.corpus.options import CorpusName
from tokstat.errors import TokstatError


@dataclass(frozen=True)
class Numbering:
    """How the pairs of a parallel corpus lie among the rows of its files."""

    rows: list[int]
    """Each pair's row, from 0. A row with a blank on either side is no pair."""
    count: int
    """The rows up to the last that holds any text."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str] | None]) -> "Numbering":
        pairs = [index for index, texts in enumerate(rows) if texts and all(texts)]
        return cls(pairs, max(index + 1 for index, texts in enumerate(rows) if texts and any(texts)))

    def first(self, limit: int | None) -> "Numbering":
        """Of the first `limit` rows only."""
        if limit is None or limit >= self.count:
            return self
        return Numbering([row for row in self.rows if row < limit], limit)


def _rows(corpus: Corpus, language: str) -> Iterator[Sequence[str] | None]:
    """Each row's texts, and None for each line of a table that the reader passes over, such as an empty row."""
    for source in corpus.whole.sources:
        expected = None
        for columns in source.rows():
            if all(column.language != language for column in columns):  # a named corpus gives one side at a time
                continue
            format = columns[0].file.format
            for line, *texts in zip(columns[0].lines, *(column.texts for column in columns), strict=True):
                if format in ("csv", "tsv", "xlsx", "jsonl") and expected is not None:
                    yield from [None] * (line - expected)
                expected = line + 1 + (sum(text.count("\n") for text in texts) if format in ("csv", "tsv") else 0)
                yield texts


def number_rows(corpus: Corpus, language: str) -> tuple[Numbering, Numbering]:
    """Without a table's empty lines, and with them: some programs that read a table keep them, and some do not."""
    rows = list(_rows(corpus, language))
    return Numbering.of([texts for texts in rows if texts is not None]), Numbering.of(rows)


def read_hypotheses(
    path: str | Path, corpus: str, numberings: tuple[Numbering, Numbering], reading: Reading
) -> list[str]:
    """A translation for each pair within --limit. An empty line is a failed translation."""
    files = [identify(found.file) for found in locate(CorpusName(path), codec_name(reading.encoding))]
    lines = [line.strip() for file in files for _, run in file.lines() for line in run]
    # Empty lines at the end may be failed translations, or may mean nothing.
    written = max((index + 1 for index, line in enumerate(lines) if line), default=0)
    plain, spaced = numberings
    limited = plain.first(reading.limit)
    pairs = len(limited.rows)
    fitting = [way for way in (plain, spaced, limited) if written <= way.count and way.rows[-1] < len(lines)]
    rule = "Give one line for each of the corpus's"
    rule += ", also for those with a blank side" if plain.count > len(plain.rows) else ""
    if not fitting:
        raise TokstatError(
            f"{path} has {len(lines):,} lines, and {corpus} has {plain.count:,}. {rule}; for the first N lines "
            "only, add --limit N."
        )
    found = fitting[0]
    if (plain in fitting) == (spaced in fitting):  # the file's length does not tell which of the two it follows
        moved = next((row for row, other in zip(limited.rows, spaced.rows, strict=False) if row != other), None)
        if moved is not None:
            raise TokstatError(
                f"{corpus} has an empty line, or a cell of several lines, after {moved:,} rows, and it is unclear "
                f"whether {path} has a line for that. Give a line for every row of the corpus, and none after them."
            )
    # A line for each pair, and then empty lines, would look the same, unless the blank rows have empty lines too.
    skipped = set(range(found.rows[-1])) - set(found.rows)
    if written == len(found.rows) and any(lines[row] for row in skipped):
        raise TokstatError(
            f"{path} ends in empty lines after line {written:,}, and as many lines of {corpus} have text on both "
            f"sides, so it is unclear whether it leaves out the others. {rule}, and leave those empty "
            f"(first: line {min(skipped) + 1:,})."
        )
    return [lines[row] for row in found.rows[:pairs]]
