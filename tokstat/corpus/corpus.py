"""`open_corpus`, and the `Corpus` that it returns."""

import io
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from math import inf
from pathlib import Path

from tokstat.corpus.batch import Batch
from tokstat.corpus.batching import Findings, Part
from tokstat.corpus.file import File, as_text
from tokstat.corpus.formats import codec_name
from tokstat.corpus.formats.text import StringReader
from tokstat.corpus.named import Named, UnavailableError
from tokstat.corpus.open_files import open_files
from tokstat.corpus.options import Reading
from tokstat.corpus.parallel import ParallelReader, pair_in_order
from tokstat.corpus.reader import Reader
from tokstat.corpus.resolve import CorpusSpec, resolve
from tokstat.corpus.script_check import check_labels
from tokstat.corpus.table import TableReader
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, parse_language, select
from tokstat.lists import split_commas
from tokstat.progress import notice

CHECKED_PAST_LIMIT = 256
"""How many rows after --limit are also read, to help judge whether the rows before it are aligned."""
_TYPICAL_SEGMENT_BYTES = 300


@dataclass
class _Cache:
    """What a `Corpus` remembers between readings."""

    findings: Findings | None = None
    not_translations: dict[str, str] | None = None
    notices_given: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Corpus:
    """An opened corpus. `batches` reads it."""

    name: str
    credit: str
    """The authors and licences of the named corpora in it."""
    parallel: bool
    """Whether it is laid out as translations. `not_translations` lists the languages whose text is not."""
    languages: list[str]
    """The selected languages, in order. Empty if each row names its own language."""
    baseline: str | None
    """The baseline language, if `batches` yields it. In a parallel corpus it need not be among `languages`."""
    size: int | None
    """About how many bytes of text `batches` yields."""
    paths: list[Path]
    """The local files and folders that it is read from. No output may overwrite them."""
    whole: Part = field(repr=False)
    piped: bool = False
    """Whether any of it comes from a pipe."""
    _cache: _Cache = field(default_factory=_Cache, repr=False, compare=False)

    @property
    def reading(self) -> Reading:
        return self.whole.reading

    @property
    def public(self) -> bool:
        """Whether all of its text comes from named corpora."""
        return all(isinstance(reader, Named) for reader in self.whole.readers)

    @property
    def title(self) -> str:
        """The name, and how much of the corpus --limit and --sample keep. The counts are known only after reading."""
        limit, sample, findings = self.reading.limit, self.reading.sample, self._cache.findings
        read = max(findings.segments.values()) if findings else None
        total = sum(reader.length for reader in self.whole.readers if isinstance(reader, Named)) if self.public else 0
        limited = limit and (limit < total if total else read in (None, limit))
        if sample and (read is None or sample < read):
            among = f"the first {limit:,} " if limited else f"{read:,} " if read else "its "
            if findings and len(set(findings.segments.values())) > 1:
                among = "each language's "
            return f"{self.name} (a random {sample:,} of {among}segments)"
        if limited:
            return f"{self.name} (first {limit:,} {f'of {total:,} ' if total else ''}segments)"
        return self.name

    @property
    def resampling(self) -> str:
        """The unit that intervals and tests resample. Only reading shows whether records hold several segments."""
        if self.whole.has_documents:
            return "documents"
        findings, most = self._cache.findings, self.reading.sample or inf
        if findings and any(findings.records[code] < min(count, most) for code, count in findings.segments.items()):
            return "records"
        return "runs of segments"

    @property
    def not_translations(self) -> dict[str, str]:
        """The languages whose lines do not match the baseline's (or the first language's), each with the reason.

        If the corpus has not been read yet, this reads it.
        """
        if self._cache.not_translations is None:
            self._cache.not_translations = self._check_alignment()
        return self._cache.not_translations

    def _check_alignment(self) -> dict[str, str]:
        if not self.whole.reference:
            return {}
        findings, limit = self._cache.findings, self.reading.limit
        if findings is None or (limit and limit in findings.segments.values()):
            findings = Findings()
            further = replace(self.reading, limit=limit and limit + CHECKED_PAST_LIMIT, sample=None)
            deque(replace(self.whole, reading=further).batches(findings), maxlen=0)
        has_paired_files = any(isinstance(reader, ParallelReader) for reader in self.whole.readers)
        stated = self.reading.parallel or not has_paired_files
        return findings.alignment.failures(stated, limit) if findings.alignment else {}

    def batches(self) -> Iterator[Batch]:
        """Yield every segment, each language in corpus order, and then `report`. Each call reads the corpus again."""
        findings = Findings()
        yield from self.whole.batches(findings)
        self.report(findings)

    def with_chats(self) -> "Corpus":
        """Return the same corpus, in which each segment of a chat is a `Turn` that has the whole chat."""
        readers = (
            replace(one, keeps_chats=True) if isinstance(one, TableReader) else one for one in self.whole.readers
        )
        return replace(self, whole=replace(self.whole, readers=tuple(readers)))

    def in_full_batches(self, keeps_order: bool) -> "Corpus":
        """Return the same corpus, with its small files joined into batches of the usual size.

        Without `keeps_order`, they are joined even where languages alternate. Each language always keeps its order.
        """
        return replace(self, whole=replace(self.whole, joins=True, keeps_order=keeps_order))

    def parts(self, part_bytes: int) -> list[Part]:
        """Split the corpus into parts of about `part_bytes`, which together yield the same segments as `batches`.

        Small files share a part. After reading the parts, pass the sum of their findings to `report`.
        """
        if self.piped:
            raise TokstatError("a cluster's workers cannot read a pipe. Save it to a file that they all can reach.")
        whole = self.whole
        # A limit, a sample and the numbers of documents all depend on what came before.
        if self.reading.limit or self.reading.sample or (whole.has_documents and len(whole.readers) > 1):
            return [whole]
        groups: list[list[Reader]] = []
        room: float = 0
        for reader in whole.readers:
            for piece in (pieces := reader.split(part_bytes)):
                size = inf if len(pieces) > 1 or piece.size is None else piece.size
                if size > room or not groups:
                    groups.append([])
                    room = part_bytes
                groups[-1].append(piece)
                room -= size
        return [replace(whole, readers=tuple(group)) for group in groups]

    def report(self, findings: Findings) -> None:
        """Check what reading found: raise if a language has no text or the wrong script, and give each notice once."""
        found = [language for language, count in findings.segments.items() if count]
        if self.whole.wanted and (found or findings.unselected):
            select(self.whole.wanted, [*found, *sorted(findings.unselected)], self.name)
        if self.parallel and not found and findings.skipped:
            raise TokstatError(
                f"no row of {self.name} has text in all of its languages. Choose with --lang those that go together."
            )
        missing = [language for language in self.languages if language not in found]
        if missing or not found:
            which = f" in {', '.join(missing)}" if found else ""
            raise TokstatError(f"there is no text{which} in {self.name}. Check it, and --column if it is a table.")
        notices = check_labels(findings.letters)
        self._cache.findings = findings
        for reason, count in findings.skipped.items():
            blank = "row with a blank in some language" if self.parallel else "blank segment"
            noun, with_, rest = (reason or blank).partition(" with ")
            what = f"{noun}{'s' if count > 1 else ''}{with_}{rest}"
            notices.append(f"Skipped {count:,} {what} (first: {findings.first_skipped[reason]}).")
        if findings.first_not_nfc:
            notices.append(
                f"Some text is not in Unicode's NFC form (first: {findings.first_not_nfc}), which can cost more tokens."
                " It is measured as given; --normalize nfc composes it."
            )
        if not self.languages and (count := findings.segments[UNKNOWN_LANGUAGE]):
            notices.append(f"The language column names no known language for {count:,} of the segments: they are und.")
        if UNKNOWN_LANGUAGE in findings.unselected:
            notices.append("Rows whose language column names no known language are left out. --lang all shows them.")
        notices += [caveat for reader in self.whole.readers if isinstance(reader, Named) for caveat in reader.caveats]
        if self.baseline:
            notices += _without_premium(self.not_translations)
        for message in notices:
            if message not in self._cache.notices_given:
                self._cache.notices_given.add(message)
                notice(message)


def _without_premium(reasons: dict[str, str]) -> list[str]:
    notices = [f"No premium for {language}. {reason}" for language, reason in reasons.items()]
    if len(notices) > 5:
        notices[3:] = [f"No premium for {', '.join(list(reasons)[3:])} either: their lines do not match."]
    return notices


def open_corpus(
    corpus: CorpusSpec = None,
    languages: Sequence[str] | None = None,
    reading: Reading = Reading(),  # noqa: B008
    baseline: str | None = None,
    need_columns: bool = True,
) -> Corpus:
    """Open a corpus: find its files, and detect their formats, text columns and languages.

    Example:
        >>> corpus = open_corpus("sample", ["ukr"], Reading(limit=2))
        >>> [(batch.language, len(batch.texts)) for batch in corpus.batches()]
        [('ukr_Cyrl', 2)]

    Args:
        corpus: What to read. It may be a named corpus (`"flores"`, `"ntrex"`, `"sample"`), a path, a folder, a glob, a
            URL, `"-"` for standard input, `"LANG=PATH"`, or a list of those. It may also be a list of texts, a polars
            or pandas frame, a Hugging Face dataset, or a mapping from languages to any of these. Wrap texts that look
            like paths in `Texts`. The default is FLORES, or the sample if FLORES can be neither found nor downloaded.
        languages: Language codes or English names, or `"all"`. They select from a corpus that has several languages,
            and label text that does not name its own. By default every language is read, and such text is `und`.
        reading: How to read it: columns, encoding, limit and sample. `ReadingOptions` describes each option.
        baseline: The language that others are compared with. A parallel corpus is read in it even if `languages` does
            not list it.
        need_columns: Whether it is an error to set `reading.column` or `reading.lang_column` when the corpus has no
            table. Pass False when the same options apply to several corpora.

    Returns:
        A `Corpus`, whose `batches()` yields the segments in batches of about 1 MiB.

    Raises:
        TokstatError: If the corpus cannot be found or read, or it is unclear which of its text to read.
    """
    if corpus is not None:
        wanted = ["all" if item.lower() == "all" else item for item in split_commas(languages)]
        return _open(corpus, wanted, _checked(reading), baseline, need_columns)
    try:
        return open_corpus("flores", languages, reading, baseline, need_columns)
    except UnavailableError as error:
        notice(f"FLORES-200 is not available, so the small, model-written sample stands in for it. Cause: {error}")
    sample = open_corpus("sample", languages, reading, baseline, need_columns)
    return replace(sample, name=f"{sample.name}, standing in for FLORES-200")


def _checked(reading: Reading) -> Reading:
    """Validate the options, and return them with `encoding` and `normalize` in their standard spelling."""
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


def _open(
    corpus: CorpusSpec, requested: Sequence[str], reading: Reading, baseline: str | None, need_columns: bool
) -> Corpus:
    ready, files = resolve(corpus, requested, reading.encoding)
    positioned: list[tuple[int, Reader]] = list(ready.items())
    read: set[str] = set()
    for reader in open_files(files, requested, reading):
        sides = reader.sides if isinstance(reader, ParallelReader) else (reader,)
        positioned.append((sides[0].file.position, reader))
        read.update(side.file.name_without_sheet for side in sides)
    name = as_text(_name(ready, [file for file in files if file.name in read])) or "the corpus"
    readers = [reader for _, reader in sorted(positioned, key=lambda pair: pair[0])]
    if not readers:
        raise TokstatError(f"{name} holds no text. Name files that do.")
    if reading.parallel:
        readers = pair_in_order(readers)
    if need_columns and (reading.column or reading.lang_column) and not any(map(_has_columns, readers)):
        raise TokstatError(f"{name} has no columns to choose from. If it is a table, say which kind: csv:PATH.")
    paths = [Path(file.location) for file in files if not (file.remote or file.spool or file.frame)]
    for value in corpus.values() if isinstance(corpus, Mapping) else [corpus]:
        if isinstance(value, io.TextIOWrapper) and isinstance(getattr(value, "name", None), str):  # an open file
            paths.append(Path(value.name))
    return _join(name, readers, requested, reading, baseline, paths, any(file.spool for file in files))


def _name(ready: Mapping[int, Named | StringReader], files: Sequence[File]) -> str:
    """Return a short name for the corpus. It leaves out the files' folders, since signatures get published."""
    names = {position: one.title if isinstance(one, Named) else one.file.name for position, one in ready.items()}
    for position, group in groupby(files, key=lambda file: file.position):
        paths = [file.name for file in group]
        if len(paths) <= 2:
            names[position] = " + ".join(Path(path).absolute().name for path in paths)
        else:
            # Two files stand for the rest of their folder, since they have no more than the folder in common.
            by_folder = (islice(same, 2) for _, same in groupby(paths, key=lambda path: path.rpartition(os.sep)[0]))
            common = os.path.commonpath([Path(path).absolute() for path in chain.from_iterable(by_folder)])
            names[position] = f"{Path(common).name}/ ({len(paths):,} files)"
    shown = [names[position] for position in sorted(names)]
    # The sample must be named wherever it is used.
    kept = [name for index, name in enumerate(shown) if index < 4 or "model-written" in name]
    if len(kept) < len(shown):
        kept.append(f"{len(shown) - len(kept)} more")
    return " + ".join(kept)


def _has_columns(reader: Reader) -> bool:
    sides = reader.sides if isinstance(reader, ParallelReader) else (reader,)
    return any(isinstance(side, TableReader) for side in sides)


def _join(
    name: str,
    readers: Sequence[Reader],
    requested: Sequence[str],
    reading: Reading,
    baseline: str | None,
    paths: list[Path],
    piped: bool,
) -> Corpus:
    """Make one corpus of the readers, in the languages that `requested` selects and the baseline."""
    available = list(dict.fromkeys(language for reader in readers for language in reader.languages))
    wanted = () if "all" in requested or all(reader.languages for reader in readers) else tuple(requested)
    if wanted:
        for item in wanted:
            parse_language(item)
        chosen = [language for item in wanted for language in matches(item, available)]
    else:
        chosen = _select(requested, available, name, bool(paths)) if requested and available else available
    selected = set(chosen)
    readers = [reader for reader in readers if not reader.languages or not selected.isdisjoint(reader.languages)]
    parallel = all(reader.parallel and selected <= set(reader.languages) for reader in readers)
    if not parallel and any(reader.parallel for reader in readers):
        notice(f"Not all of {name} is parallel text in the same languages, so there is no premium.")
    everywhere = [code for code in available if all(code in reader.languages for reader in readers)]
    base = _baseline(baseline, everywhere if parallel else chosen)
    read = list(dict.fromkeys([*chosen, base] if base else chosen))
    readers = [_selected(reader, read) for reader in readers]

    is_checked = parallel and len(read) > 1 and not all(reader.clean for reader in readers)
    has_documents = all(reader.has_documents for reader in readers)
    whole = Part(tuple(readers), reading, wanted, has_documents, (base or read[0]) if is_checked else None)
    return Corpus(
        name=name,
        credit="; ".join(dict.fromkeys(reader.credit for reader in readers if isinstance(reader, Named))),
        parallel=parallel,
        languages=chosen if all(reader.languages for reader in readers) else [],
        baseline=base,
        size=_size(readers, reading, len(read)),
        paths=[*paths, *(folder for reader in readers if isinstance(reader, Named) for folder in reader.folders)],
        whole=whole,
        piped=piped,
    )


def _select(requested: Sequence[str], available: Sequence[str], name: str, has_files: bool) -> list[str]:
    try:
        return select(requested, available, name)
    except TokstatError as error:
        if not has_files or len(requested) > 1 or not as_language(requested[0]):
            raise
        raise TokstatError(
            f"{error} If those names do not stand for languages, label the text yourself: --corpus {requested[0]}=PATH."
        ) from error


def _baseline(requested: str | None, available: Sequence[str]) -> str | None:
    """Return the available language that --baseline means, preferring its usual script."""
    if requested is None:
        return None
    usual, found = parse_language(requested), matches(requested, available)
    return usual if usual in found else next(iter(found), None)


def _selected(reader: Reader, languages: Sequence[str]) -> Reader:
    if reader.languages:
        reader = reader.select([language for language in languages if language in reader.languages])
    if isinstance(reader, ParallelReader):
        reader.check_lengths()
    return reader


def _size(readers: Sequence[Reader], reading: Reading, languages: int) -> int | None:
    """Estimate how many bytes of text will be read, for progress bars and for planning the work."""
    sizes = [reader.size for reader in readers]
    total = None if None in sizes else sum(filter(None, sizes))
    if segments := min(filter(None, (reading.limit, reading.sample)), default=0):
        guess = segments * max(1, languages) * _TYPICAL_SEGMENT_BYTES
        return min(total or guess, guess)
    return total
