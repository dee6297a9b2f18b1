"""A name or a path -> batches of segments."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokstat.corpus.batch import Batch
from tokstat.corpus.corpus import Corpus
from tokstat.corpus.formats import codec_name, identify
from tokstat.corpus.locate import locate
from tokstat.corpus.named import corpus_names, named_corpus
from tokstat.corpus.opening import CorpusSpec, open_corpus
from tokstat.corpus.options import CorpusName, Reading, ReadingOptions, Texts
from tokstat.corpus.part import Findings, Part
from tokstat.corpus.records import open_records
from tokstat.corpus.sampling import split_held_out

__all__ = [
    "Batch",
    "Corpus",
    "CorpusSpec",
    "Findings",
    "Part",
    "Reading",
    "ReadingOptions",
    "Texts",
    "corpus_names",
    "named_corpus",
    "open_corpus",
    "read_records",
    "split_held_out",
]


def read_records(path: str | Path, encoding: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields (line or record number, record). Plain text gives `{"text": line}`.

    Cells of CSV, TSV and xlsx are strings, under the header's names as written; JSON and Parquet keep their types.
    """
    for found in locate(CorpusName(path), codec_name(encoding)):
        file = identify(found.file)
        if file.format in ("text", "conllu"):
            lines = (pair for first, run in file.lines() for pair in enumerate(map(str.rstrip, run), first))
            yield from ((number, {"text": line}) for number, line in lines if line)
        else:
            for table in open_records(file, needs_header=True):
                yield from table.read()
