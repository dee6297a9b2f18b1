"""From what the user named to the sources of a corpus."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tokstat.corpus.assemble import Opened, align_all, open_files, sole_language
from tokstat.corpus.corpus import Corpus, join_sources
from tokstat.corpus.file import as_text
from tokstat.corpus.formats import codec_name
from tokstat.corpus.locate import Found, are_paths, locate
from tokstat.corpus.named import UnavailableError, named_corpus
from tokstat.corpus.options import Reading, Texts
from tokstat.corpus.parallel import Aligned
from tokstat.corpus.source import Source
from tokstat.corpus.table import Table
from tokstat.corpus.text import strings
from tokstat.errors import TokstatError
from tokstat.languages import parse_language
from tokstat.progress import notice

CorpusSpec = str | Path | Iterable[str | Path] | Mapping[str, Iterable[str | Path] | str | Path] | None


def open_corpus(
    corpus: CorpusSpec = None,
    languages: Sequence[str] | None = None,
    reading: Reading = Reading(),  # noqa: B008
    baseline: str | None = None,
    need_columns: bool = True,
) -> Corpus:
    """Open names, paths and LANG=PATH values, a list of texts, or a mapping from languages to texts or paths.

    `languages` selects from a corpus that has several, and labels one that names none. A parallel corpus is read in
    `baseline` too. The default is FLORES, for which the sample stands in if it cannot be had. Without
    `need_columns`, --column and --lang-column apply to the corpus's tables, and it need not have any.
    """
    if corpus is not None:
        return _open(corpus, languages, _checked(reading), baseline, need_columns)
    try:
        return open_corpus("flores", languages, reading, baseline, need_columns)
    except UnavailableError as error:
        notice(f"FLORES-200 is not available, so the small, model-written sample stands in for it. Cause: {error}")
    sample = open_corpus("sample", languages, reading, baseline, need_columns)
    return replace(sample, name=f"{sample.name}, standing in for FLORES-200")


def _checked(reading: Reading) -> Reading:
    for name, least in (("limit", 1), ("sample", 1), ("seed", 0)):
        value = getattr(reading, name)
        if (value is not None or name == "seed") and not (hasattr(value, "__index__") and value >= least):
            raise TokstatError(f"--{name} must be a whole number of {least} or more, not {value!r}.")
    for name in ("column", "lang_column", "encoding", "normalize"):
        if not isinstance(value := getattr(reading, name), str | None):
            raise TokstatError(f"{name} takes one string, as on the command line, not {value!r}.")
    if reading.normalize and reading.normalize.lower() != "nfc":
        raise TokstatError(f"--normalize takes nfc, not {reading.normalize!r}.")
    return replace(reading, encoding=codec_name(reading.encoding), normalize=reading.normalize and "nfc")


def _resolve(
    corpus: CorpusSpec, typed: Sequence[str], encoding: str | None
) -> tuple[list[Opened], list[tuple[int, Found]]]:
    """Named corpora and texts in memory, and apart from them the files, each with its position in `corpus`."""
    opened: list[Opened] = []
    files: list[tuple[int, Found]] = []
    if isinstance(corpus, Mapping):
        for position, (code, value) in enumerate(corpus.items()):
            language = parse_language(code)
            items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            if isinstance(value, str) or (not isinstance(value, Texts) and are_paths(items, named_corpora=False)):
                files += [(position, replace(one, label=language)) for item in items for one in locate(item, encoding)]
            else:
                opened.append(Opened(f"the {code} texts", strings(items, language, f"the {code} texts"), position))
        return opened, files
    if not isinstance(corpus, Iterable | os.PathLike) or hasattr(corpus, "columns"):
        raise TokstatError("a corpus is a name, a path, a list of those or of texts, or a dict of lists by language.")
    items = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if isinstance(corpus, Texts) or not (isinstance(corpus, str) or are_paths(items, named_corpora=True)):
        return [Opened("the given texts", strings(items, sole_language("the list", typed), "the given texts"))], []
    for position, item in enumerate(dict.fromkeys(items)):
        if not (named := isinstance(item, str) and named_corpus(item)):
            files += [(position, one) for one in locate(item, encoding)]
        elif all(one.source != named for one in opened):
            opened.append(Opened(named.title, named, position))
    return opened, files


def _title(opened: Sequence[Opened], files: Sequence[tuple[int, Found]]) -> str:
    """Short, and without the folders that lead to a file, since it is published in the signature."""
    names = {one.position: one.name for one in opened}
    for position, group in groupby(files, key=lambda pair: pair[0]):
        paths = [Path(one.file.name).absolute() for _, one in group]
        few = " + ".join(path.name for path in paths[:2])
        names[position] = few if len(paths) <= 2 else f"{Path(os.path.commonpath(paths)).name}/ ({len(paths):,} files)"
    shown = [names[position] for position in sorted(names)]
    # The sample must be named wherever it is used.
    kept = [name for index, name in enumerate(shown) if index < 4 or "model-written" in name]
    return " + ".join(kept + ([f"{len(shown) - len(kept)} more"] if len(kept) < len(shown) else []))


def _open(
    corpus: CorpusSpec, languages: Sequence[str] | None, reading: Reading, baseline: str | None, need_columns: bool
) -> Corpus:
    listed = [languages] if isinstance(languages, str) else () if languages is None else languages
    typed = [item.strip() for group in listed for item in group.split(",") if item.strip()]
    typed = ["all" if item.lower() == "all" else item for item in typed]
    opened, files = _resolve(corpus, typed, reading.encoding)
    from_files = open_files(files, typed, reading)
    read = {
        name for one in from_files for name in (one.source.names if isinstance(one.source, Aligned) else [one.name])
    }
    name = as_text(_title(opened, [pair for pair in files if pair[1].file.name in read])) or "the corpus"
    opened = sorted([*opened, *from_files], key=lambda one: one.position)
    if not opened:
        raise TokstatError(f"{name} holds no text. Name files that do.")
    sources = [one.source for one in (align_all(opened) if reading.parallel else opened)]
    if need_columns and (reading.column or reading.lang_column) and not any(map(_has_columns, sources)):
        raise TokstatError(f"{name} has no columns to choose from. If it is a table, say which kind: csv:PATH.")
    paths = [Path(one.file.location) for _, one in files if not one.file.remote and not one.file.spool]
    given = corpus.values() if isinstance(corpus, Mapping) else [corpus]
    paths += [Path(one.name) for one in given if isinstance(one, io.TextIOWrapper) and _is_named(one)]
    return join_sources(name, sources, typed, reading, baseline, paths, any(one.file.spool for _, one in files))


def _is_named(opened: io.TextIOWrapper) -> bool:
    return isinstance(getattr(opened, "name", None), str)


def _has_columns(source: Source) -> bool:
    return any(map(_has_columns, source.sides)) if isinstance(source, Aligned) else isinstance(source, Table)
