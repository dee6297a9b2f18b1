"""Sorts what the user gave as a corpus into named corpora, texts in memory, frames and files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokstat.corpus.file import File
from tokstat.corpus.formats.frames import frame_file, is_frame, texts_of_column
from tokstat.corpus.formats.text import StringReader, open_strings
from tokstat.corpus.locate import are_paths, locate
from tokstat.corpus.named import Named, named_corpus
from tokstat.corpus.open_files import sole_language
from tokstat.corpus.options import Texts
from tokstat.errors import TokstatError
from tokstat.languages import parse_language

CorpusSpec = str | Path | Iterable[Any] | Mapping[str, Any] | None
"""Anything that `open_corpus` accepts as a corpus. Data frames and datasets are among the iterables."""


def resolve(
    corpus: CorpusSpec, requested: Sequence[str], encoding: str | None
) -> tuple[dict[int, Named | StringReader], list[File]]:
    """Return readers for the named corpora and the texts in memory, by their position in `corpus`, and the files."""
    ready: dict[int, Named | StringReader] = {}
    files: list[File] = []
    for position, code, value in _entries(corpus):
        label = None if code is None else parse_language(code)
        if frame := frame_file(value, position, label):
            files.append(frame)
        elif isinstance(value, Texts):
            language = label or sole_language("the list", requested)
            ready[position] = open_strings(value, language, f"the {code or 'given'} texts")
        elif not (named := not label and isinstance(value, str) and named_corpus(value)):
            found = locate(value, encoding)
            if position or label:
                found = [file.changed(position=position, label=label or file.label) for file in found]
            files += found
        elif named not in ready.values():
            ready[position] = named
    return ready, files


def _entries(corpus: Any) -> list[tuple[int, str | None, Any]]:
    """Return (position, language as typed or None, value) for each name, path, frame and `Texts` in a corpus."""
    if isinstance(corpus, Mapping) and not is_frame(corpus):
        return [
            (position, code, item)
            for position, (code, value) in enumerate(corpus.items())
            for item in _items(value, named_corpora=False)
        ]
    return [(position, None, item) for position, item in enumerate(_items(corpus, named_corpora=True))]


def _items(value: Any, named_corpora: bool) -> list[Any]:
    """Return the names, paths and frames in a value, each once, or else all its strings as one `Texts`."""
    if is_frame(value) or isinstance(value, str | os.PathLike | Texts):
        return [value]
    if (column := texts_of_column(value)) is not None:
        return [column]
    # Iterating over another library's frame would give the names of its columns.
    if not isinstance(value, Iterable) or hasattr(value, "columns"):
        raise TokstatError(
            "a corpus is a name, a path, a polars or pandas frame, a dataset, a list of those or of texts, or a dict of"
            f" them by language. This is a {type(value).__name__}."
        )
    items = list(value)
    if any(map(is_frame, items[:100])):
        return items
    return list(dict.fromkeys(items)) if are_paths(items, named_corpora) else [Texts(items)]
