"""Each segment's own counts, which `compare --segments` writes to a file as the corpus is read."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from tokstat.corpus.batch import ROLES, Batch
from tokstat.errors import TokstatError
from tokstat.escapes import encodable, printable, spreadsheet
from tokstat.files import staged_file
from tokstat.measure.counting import TEXT_FIELDS, TOKEN_FIELDS
from tokstat.measure.metrics import UNCUT_ABOVE
from tokstat.measure.tally import Integers
from tokstat.measure.words import WordUnit

Columns = dict[str, NDArray[np.integer]]
_WRITTEN = ("tokens", "unk_tokens", "lost_characters", "split_words")
_EXTENSIONS = (".csv", ".tsv", ".jsonl")


@dataclass(frozen=True)
class SegmentCounts:
    """Where each segment of a batch is from, its size, and its counts under each tokenizer."""

    language: str
    sources: list[tuple[str, slice]]
    """The name of each file, with the slice of its segments."""
    places: Columns
    roles: NDArray[np.intp] | None
    sizes: Columns
    has_words: NDArray[np.bool_]
    """Whether each segment's words can be found."""
    by_tokenizer: Mapping[str, Columns]

    @classmethod
    def of(cls, batch: Batch, unit: WordUnit, position: int, text: Integers, tokens: Mapping[str, Integers]) -> Self:
        """`text` is from `text_by_segment`, and `tokens` has what `tokens_by_segment` gives for each tokenizer."""
        segments = position + 1 + np.arange(len(batch.texts))
        places: Columns = {
            "line": segments if batch.lines is None else np.fromiter(batch.lines, np.int64),
            "record": batch.record_numbers(position) + 1,
            "segment": segments,
        }
        own = dict(zip(TEXT_FIELDS, text, strict=True))
        sizes: Columns = {"bytes": np.diff(batch.starts) - 1, "characters": own["characters"], "words": own["words"]}
        has_words = (own["uncut"] <= UNCUT_ABOVE * own["visible"]) | (unit != "unicode")
        by_tokenizer = {name: {key: rows[TOKEN_FIELDS.index(key)] for key in _WRITTEN} for name, rows in tokens.items()}
        return cls(batch.language, batch.sources(), places, batch.roles, sizes, has_words, by_tokenizer)


def check_segment_file(path: Path) -> None:
    """Refuse a file name that implies no format for the segments' counts."""
    if path.suffix.lower() not in _EXTENSIONS:
        raise TokstatError(
            f"{path}: --segments writes {', '.join(_EXTENSIONS)}. Give the file one of those extensions."
        )


def _write(counts: SegmentCounts, file: BinaryIO, extension: str, header: bool) -> None:
    """Write a row for each segment and tokenizer, in the order of the segments."""
    import polars as pl

    def escaped(value: str) -> str:
        return encodable(value) if extension == ".jsonl" else spreadsheet(printable(value))

    def text(value: str) -> Any:
        return pl.lit(escaped(value))

    source_of = np.repeat(np.arange(len(counts.sources)), [rows.stop - rows.start for _, rows in counts.sources])
    sources = pl.Series("source", [escaped(name) for name, _ in counts.sources]).gather(source_of)
    roles = pl.lit(None, pl.String) if counts.roles is None else pl.Series([None, *ROLES]).gather(counts.roles + 1)
    tables = [
        pl.DataFrame(counts.places | counts.sizes | own)
        .select(
            text(counts.language).alias("language"),
            sources,
            *counts.places,
            roles.alias("role"),
            text(name).alias("tokenizer"),
            *(pl.col(column).cast(pl.Int64) for column in (*counts.sizes, *own)),
        )
        .with_columns(
            pl.when(pl.Series(counts.has_words)).then(pl.col(column)).alias(column)
            for column in ("words", "split_words")
        )
        for name, own in counts.by_tokenizer.items()
    ]
    table = pl.concat(tables).sort("segment", maintain_order=True)
    separator = "\t" if extension == ".tsv" else ","
    lines = (
        table.write_ndjson() if extension == ".jsonl" else table.write_csv(include_header=header, separator=separator)
    )
    file.write(lines.encode())


@contextmanager
def segment_writer(path: Path | None) -> Iterator[Callable[[SegmentCounts], None]]:
    """Yield a function that appends a batch's rows to the file. The file appears only if the block succeeds."""
    if path is None:
        yield lambda _: None
        return
    with staged_file(path) as file:
        header = True

        def write(counts: SegmentCounts) -> None:
            nonlocal header
            _write(counts, file, path.suffix.lower(), header)
            header = False

        yield write
