"""A corpus: what the user named, opened and ready to be read."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

from tokstat.corpus.batch import Batch
from tokstat.corpus.named import Named
from tokstat.corpus.options import Reading
from tokstat.corpus.parallel import Aligned, check_lengths
from tokstat.corpus.part import Findings, Part
from tokstat.corpus.script_fit import check_labels
from tokstat.corpus.source import Source
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, parse_language, select
from tokstat.progress import notice

CHECKED_PAST_LIMIT = 256
"""How many rows after --limit help to judge whether those before it are aligned."""


@dataclass
class _Known:
    """What a corpus remembers of being read."""

    findings: Findings | None = None
    not_translations: dict[str, str] | None = None
    told: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Corpus:
    name: str
    credit: str
    parallel: bool
    """Whether it is laid out as translations. `not_translations` says whether the text bears that out."""
    languages: list[str]
    """The selected languages, in order; empty where rows name their own."""
    baseline: str | None
    """The baseline language if `batches` yields it, which it may do without its being selected."""
    size: int | None
    """About how many bytes of text `batches` yields."""
    paths: list[Path]
    """The local files and folders that it is read from, which no output may replace."""
    whole: Part = field(repr=False)
    piped: bool = False
    _known: _Known = field(default_factory=_Known, repr=False, compare=False)

    @property
    def reading(self) -> Reading:
        return self.whole.reading

    @property
    def public(self) -> bool:
        """Whether all of its text comes from named corpora."""
        return all(isinstance(source, Named) for source in self.whole.sources)

    @property
    def title(self) -> str:
        """The name, with the share that --limit and --sample leave. Ask after reading, when its size is known."""
        limit, sample, findings = self.reading.limit, self.reading.sample, self._known.findings
        read = max(findings.segments.values()) if findings else None
        total = sum(source.length for source in self.whole.sources if isinstance(source, Named)) if self.public else 0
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
        """What intervals and tests resample. Ask after reading, which shows whether records hold several segments."""
        if self.whole.has_documents:
            return "documents"
        findings, most = self._known.findings, self.reading.sample or inf
        if findings and any(findings.records[code] < min(count, most) for code, count in findings.segments.items()):
            return "records"
        return "runs of segments"

    @property
    def not_translations(self) -> dict[str, str]:
        """Each language whose lines do not match the baseline's (without one, the first language's), and why.

        It is known once the corpus has been read. Before that, asking costs a pass over it.
        """
        if self._known.not_translations is None:
            self._known.not_translations = self._check_alignment()
        return self._known.not_translations

    def _check_alignment(self) -> dict[str, str]:
        if not self.whole.reference:
            return {}
        findings, limit = self._known.findings, self.reading.limit
        if findings is None or (limit and limit in findings.segments.values()):
            findings = Findings()
            further = replace(self.reading, limit=limit and limit + CHECKED_PAST_LIMIT, sample=None)
            deque(replace(self.whole, reading=further).batches(findings), maxlen=0)
        by_names_alone = not self.reading.parallel and any(isinstance(one, Aligned) for one in self.whole.sources)
        return findings.alignment.objections(not by_names_alone, limit)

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
        """After all is read: refuse a language with no text or the wrong script, and give each notice once."""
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
        self._known.findings = findings
        for reason, count in findings.skipped.items():
            blank = "row with a blank in some language" if self.parallel else "blank segment"
            noun, with_, rest = (reason or blank).partition(" with ")
            what = f"{noun}{'s' * (count > 1)}{with_}{rest}"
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
        notices += [caveat for source in self.whole.sources if isinstance(source, Named) for caveat in source.caveats]
        if self.baseline:
            notices += _without_premium(self.not_translations)
        for message in notices:
            if message not in self._known.told:
                self._known.told.add(message)
                notice(message)


def _without_premium(reasons: dict[str, str]) -> list[str]:
    notices = [f"No premium for {language}. {reason}" for language, reason in reasons.items()]
    if len(notices) > 5:
        notices[3:] = [f"No premium for {', '.join(list(reasons)[3:])} either: their lines do not match."]
    return notices


def join_sources(
    name: str,
    sources: Sequence[Source],
    typed: Sequence[str],
    reading: Reading,
    baseline: str | None,
    paths: list[Path],
    piped: bool,
) -> Corpus:
    """One corpus of the sources, in the languages that `typed` selects."""
    available = list(dict.fromkeys(language for source in sources for language in source.languages))
    wanted = () if "all" in typed or all(source.languages for source in sources) else tuple(typed)
    if wanted:
        for item in wanted:
            parse_language(item)
        chosen = [language for item in wanted for language in matches(item, available)]
    else:
        chosen = _select(typed, available, name, bool(paths)) if typed and available else available
    sources = [source for source in sources if not source.languages or set(source.languages) & set(chosen)]
    parallel = all(source.parallel and set(chosen) <= set(source.languages) for source in sources)
    if not parallel and any(source.parallel for source in sources):
        notice(f"Not all of {name} is parallel text in the same languages, so there is no premium.")
    everywhere = [code for code in available if all(code in source.languages for source in sources)]
    base = _baseline(baseline, everywhere if parallel else chosen)
    read = list(dict.fromkeys([*chosen, base] if base else chosen))
    sources = [_selected(source, read) for source in sources]

    is_checked = parallel and len(read) > 1 and not all(source.clean for source in sources)
    has_documents = all(source.has_documents for source in sources)
    whole = Part(tuple(sources), reading, wanted, has_documents, (base or read[0]) if is_checked else None)
    return Corpus(
        name=name,
        credit="; ".join(dict.fromkeys(source.credit for source in sources if isinstance(source, Named))),
        parallel=parallel,
        languages=chosen if all(source.languages for source in sources) else [],
        baseline=base,
        size=_size(sources, reading, len(read)),
        paths=[*paths, *(folder for source in sources if isinstance(source, Named) for folder in source.folders)],
        whole=whole,
        piped=piped,
    )


def _select(typed: Sequence[str], available: Sequence[str], name: str, has_files: bool) -> list[str]:
    try:
        return select(typed, available, name)
    except TokstatError as error:
        if not has_files or len(typed) > 1 or not as_language(typed[0]):
            raise
        raise TokstatError(
            f"{error} If those names do not stand for languages, label the text yourself: --corpus {typed[0]}=PATH."
        ) from error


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
