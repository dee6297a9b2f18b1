"""A corpus: what the user named, opened and ready to be read."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from tokstat.corpus.assemble import Opened, align_all, open_files, sole_language
from tokstat.corpus.batch import Batch
from tokstat.corpus.formats import codec_name
from tokstat.corpus.locate import Found, are_files, are_texts, locate
from tokstat.corpus.named import Named, UnavailableError, named_corpus
from tokstat.corpus.options import Reading
from tokstat.corpus.parallel import Aligned, check_lengths
from tokstat.corpus.part import Findings, Part
from tokstat.corpus.source import Source
from tokstat.corpus.table import Table
from tokstat.corpus.text import strings
from tokstat.errors import TokstatError
from tokstat.feedback import notice
from tokstat.languages import UNKNOWN_LANGUAGE, matches, parse_language, select

CorpusSpec = str | Path | Iterable[str | Path] | Mapping[str, Iterable[str | Path] | str | Path] | None


@dataclass(frozen=True)
class Corpus:
    name: str
    credit: str
    parallel: bool
    languages: list[str]
    """The selected languages, in order; empty where rows name their own."""
    baseline: str | None
    """The baseline language if `batches` yields it, which it may do without its being selected."""
    size: int | None
    """About how many bytes of text `batches` yields."""
    paths: list[Path]
    whole: Part = field(repr=False)
    piped: bool = False
    _told: set[str] = field(default_factory=set, repr=False, compare=False)

    @property
    def reading(self) -> Reading:
        return self.whole.reading

    def batches(self) -> Iterator[Batch]:
        """Every segment once, each language in corpus order. It can be called again."""
        findings = Findings()
        yield from self.whole.batches(findings)
        self.report(findings)

    def parts(self, part_bytes: int) -> list[Part]:
        """Shares of about `part_bytes` that, chained, give what `batches` does. Pass their findings to `report`."""
        if self.piped:
            raise TokstatError("a cluster's workers cannot read a pipe. Save it to a file that they all can reach.")
        whole = self.whole
        # A limit, a sample and the numbers of documents all depend on what came before.
        if self.reading.limit or self.reading.sample or (whole.has_documents and len(whole.sources) > 1):
            return [whole]
        return [replace(whole, sources=(share,)) for source in whole.sources for share in source.split(part_bytes)]

    def report(self, findings: Findings) -> None:
        """After all is read: refuse a corpus or a language with no text, and give each notice once."""
        found = [language for language, count in findings.segments.items() if count]
        if self.whole.wanted and (found or findings.unselected):
            select(self.whole.wanted, [*found, *sorted(findings.unselected)], self.name)
        if self.parallel and not found and findings.blanks:
            raise TokstatError(
                f"no row of {self.name} has text in all of its languages. Choose with --lang those that go together."
            )
        missing = [language for language in self.languages if language not in found]
        if missing or not found:
            which = f" in {', '.join(missing)}" if found else ""
            raise TokstatError(f"there is no text{which} in {self.name}. Check it, and --column if it is a table.")
        notices = []
        if count := findings.blanks:
            plural = "s" * (count > 1)
            what = f"row{plural} with a blank in some language" if self.parallel else f"blank segment{plural}"
            notices.append(f"Skipped {count:,} {what} (first: {findings.first_blank}).")
        if findings.first_not_nfc:
            notices.append(
                f"Some text is not in Unicode's NFC form (first: {findings.first_not_nfc}), which can cost more tokens."
                " It is measured as given; --normalize nfc composes it."
            )
        if not self.languages and (count := findings.segments[UNKNOWN_LANGUAGE]):
            notices.append(f"The language column names no known language for {count:,} of the segments: they are und.")
        if UNKNOWN_LANGUAGE in findings.unselected:
            notices.append("Rows whose language column names no known language are left out. --lang all shows them.")
        for message in notices:
            if message not in self._told:
                self._told.add(message)
                notice(message)


def open_corpus(
    corpus: CorpusSpec = None,
    languages: Sequence[str] | None = None,
    reading: Reading = Reading(),  # noqa: B008
    baseline: str | None = None,
) -> Corpus:
    """Open names, paths and LANG=PATH values, a list of texts, or a mapping from languages to texts or paths.

    `languages` selects from a corpus that has several, and labels one that names none. A parallel corpus is read in
    `baseline` too. The default is FLORES, for which the sample stands in if it cannot be had.
    """
    if corpus is not None:
        return _open(corpus, languages, _checked(reading), baseline)
    try:
        return open_corpus("flores", languages, reading, baseline)
    except UnavailableError as error:
        notice(f"FLORES-200 is not available, so the small, model-written sample stands in for it. Cause: {error}")
    sample = open_corpus("sample", languages, reading, baseline)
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
            if isinstance(value, str) or are_files(items):
                files += [(position, replace(one, label=language)) for item in items for one in locate(item, encoding)]
            else:
                opened.append(Opened(f"the {code} texts", strings(items, language, f"the {code} texts"), position))
        return opened, files
    if not isinstance(corpus, Iterable | os.PathLike) or hasattr(corpus, "columns"):
        raise TokstatError("a corpus is a name, a path, a list of those or of texts, or a dict of lists by language.")
    items = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if not isinstance(corpus, str) and are_texts(items):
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


def _open(corpus: CorpusSpec, languages: Sequence[str] | None, reading: Reading, baseline: str | None) -> Corpus:
    listed = [languages] if isinstance(languages, str) else () if languages is None else languages
    typed = [item.strip() for group in listed for item in group.split(",") if item.strip()]
    typed = ["all" if item.lower() == "all" else item for item in typed]
    opened, files = _resolve(corpus, typed, reading.encoding)
    name = _title(opened, files) or "the corpus"
    opened = sorted([*opened, *open_files(files, typed, reading)], key=lambda one: one.position)
    if not opened:
        raise TokstatError(f"{name} holds no text. Name files that do.")
    sources = [one.source for one in (align_all(opened) if reading.parallel else opened)]
    if (reading.column or reading.lang_column) and not any(map(_has_columns, sources)):
        raise TokstatError(f"{name} has no columns to choose from. If it is a table, say which kind: csv:PATH.")

    available = list(dict.fromkeys(language for source in sources for language in source.languages))
    wanted = () if "all" in typed or all(source.languages for source in sources) else tuple(typed)
    if wanted:
        for item in wanted:
            parse_language(item)
        chosen = [language for item in wanted for language in matches(item, available)]
    else:
        chosen = select(typed, available, name) if typed and available else available
    sources = [source for source in sources if not source.languages or set(source.languages) & set(chosen)]
    parallel = all(source.parallel and set(chosen) <= set(source.languages) for source in sources)
    if not parallel and any(source.parallel for source in sources):
        notice(f"Not all of {name} is parallel text in the same languages, so there is no premium.")
    everywhere = [code for code in available if all(code in source.languages for source in sources)]
    base = _baseline(baseline, everywhere if parallel else chosen)
    read = list(dict.fromkeys([*chosen, base] if base else chosen))
    sources = [_selected(source, read) for source in sources]

    whole = Part(tuple(sources), reading, wanted, all(source.has_documents for source in sources))
    return Corpus(
        name=name,
        credit="; ".join(dict.fromkeys(source.credit for source in sources if isinstance(source, Named))),
        parallel=parallel,
        languages=chosen if all(source.languages for source in sources) else [],
        baseline=base,
        size=_size(sources, reading, len(read)),
        paths=[Path(one.file.location) for _, one in files if not one.file.remote and not one.file.spool],
        whole=whole,
        piped=any(one.file.spool for _, one in files),
    )


def _has_columns(source: Source) -> bool:
    return any(map(_has_columns, source.sides)) if isinstance(source, Aligned) else isinstance(source, Table)


def _baseline(typed: str | None, available: Sequence[str]) -> str | None:
    if typed is None:
        return None
    usual, found = parse_language(typed), matches(typed, available)
    return usual if usual in found else next(iter(found), None)


def _selected(source: Source, languages: Sequence[str]) -> Source:
    if source.languages:
        source = source.select([language for language in languages if language in source.languages])
    if isinstance(source, Aligned):
        check_lengths(source)
    return source


def _size(sources: Sequence[Source], reading: Reading, languages: int) -> int | None:
    sizes = [source.size for source in sources]
    total = None if None in sizes else sum(filter(None, sizes))
    if segments := min(filter(None, (reading.limit, reading.sample)), default=0):
        guess = segments * max(1, languages) * 300  # bytes in a usual segment
        return min(total or guess, guess)
    return total
