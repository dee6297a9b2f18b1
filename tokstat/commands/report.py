"""One pass over the corpus, and the page that is made from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar, Unpack

import polars as pl

from tokstat.commands.compare import check_baseline, comparison, tell_lost_baseline
from tokstat.commands.inputs import DEFAULT_BASELINE, files_of, open_inputs
from tokstat.commands.scripts import script_result
from tokstat.commands.words import top_rows
from tokstat.corpus import CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.files import check_file, write_file
from tokstat.measure.common_words import Uses
from tokstat.measure.counting import TokenCounts, count_by_script, count_tokens
from tokstat.measure.encoding import Encoding
from tokstat.measure.metrics import Row, word_unit
from tokstat.measure.ranking import Verdict, cheapest
from tokstat.measure.survey import Counts, Engine, Survey, survey
from tokstat.measure.tally import Integers, Tally
from tokstat.measure.word_counts import WordCounts, count_words, cut_table
from tokstat.measure.words import Words, WordUnit
from tokstat.progress import notice
from tokstat.render.names import without_folders
from tokstat.render.notes import spoken_names
from tokstat.render.page.document import Page, is_report, to_document
from tokstat.render.page.panels import Panel, Sentence, main_scripts, sentence
from tokstat.render.page.quotes import LONGEST, candidates, choose
from tokstat.render.page.standings import group
from tokstat.render.verdicts import summarise
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs, typed_names

T = TypeVar("T")
TOP_WORDS = 5
DEFAULT_PAGE = Path("report.html")


@dataclass(frozen=True)
class Everything(Tally):
    """The counts of `compare`, `scripts` and `words`, and what says which text may be shown."""

    tokens: TokenCounts
    scripts: Integers
    words: WordCounts | None
    uses: Uses | None
    segments: dict[int, str] | None
    """These two are of the text alone, so only the first tokenizer's counts hold them."""


@dataclass(frozen=True)
class Quoting:
    """Which of the corpus's text goes on the page."""

    words: bool
    only_common: bool
    sentences: bool


def report(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    output: str | Path | None = None,
    title: str | None = None,
    quotes: bool = True,
    quote_sentences: bool = False,
    baseline: str | None = None,
    words: WordUnit = "unicode",
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Write the page to `output`, and return what `compare` would. The arguments are the command's options.

    By default it is `report.html`, which is replaced only if it is an earlier report.

    Of FLORES, NTREX and the sample, the page quotes a sentence and the costliest words of each language. Of any other
    text it quotes only common words, and a sentence only with `quote_sentences`. With `quotes=False` it quotes nothing.
    """
    path = Path(output or DEFAULT_PAGE)
    if not output and path.is_file() and not is_report(path):
        raise TokstatError(f"{path} exists, and tokstat did not write it. Name the page to write with -o.")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise TokstatError(f"{path}: the report is a web page. Name a file that ends in .html.")
    if quote_sentences and not quotes:
        raise TokstatError("--quote-sentences puts text on the page, and --no-quotes keeps it off. Give one of them.")
    tokenizers = list(tokenizers) if isinstance(tokenizers, Iterator) else tokenizers
    opened, loaded, failures = open_inputs(
        languages, tokenizers, corpus, pattern, reading, baseline or DEFAULT_BASELINE
    )
    check_baseline(opened, baseline)
    failed = [name for name in typed_names(tokenizers) if name not in [each.name for each in loaded]]
    check_file(path, [*files_of(opened, loaded), *failed])
    quoting = Quoting(quotes, quotes and not opened.public, quote_sentences or (quotes and opened.public))
    found = survey(opened, loaded, partial(_count, quoting=quoting, first=loaded[0].name), words, engine, cluster)
    result = comparison(_part(found, lambda counts: counts.tokens), failures)
    tell_lost_baseline(result)
    shown = without_folders([*(each.name for each in loaded), *failed])
    found = _renamed(found, shown)
    is_renamed = any(shown[each.name] != each.name for each in loaded)
    compared = comparison(_part(found, lambda counts: counts.tokens)) if is_renamed else result
    scripts = script_result(_part(found, lambda counts: counts.scripts), baseline or DEFAULT_BASELINE)
    sentences = _sentences(found) if quoting.sentences else {}
    panels = _panels(found, compared, scripts, sentences)
    page = Page(title, compared, scripts, panels, [shown[name] for name in failed], quoting.only_common)
    write_file(path, to_document(page).encode())
    if quote_sentences and not opened.public:
        notice(f"{path} quotes a sentence of each language of {opened.name}. Read it before you send it.")
    return result


def _count(words: Words, encoding: Encoding, position: int, quoting: Quoting, first: str) -> Everything:
    is_first = encoding.tokenizer.name == first
    return Everything(
        count_tokens(words, encoding, position),
        count_by_script(words, encoding),
        count_words(words, encoding) if quoting.words else None,
        Uses.of(words, position) if quoting.only_common and is_first else None,
        candidates(words.batch, position) if quoting.sentences and is_first else None,
    )


def _renamed(found: Survey[T], names: Mapping[str, str]) -> Survey[T]:
    counts = {
        language: Counts(own.text, {names[name]: counts for name, counts in own.by_tokenizer.items()})
        for language, own in found.counts.items()
    }
    tokenizers = [
        each if names[each.name] == each.name else each.renamed(names[each.name]) for each in found.tokenizers
    ]
    return replace(found, tokenizers=tokenizers, counts=counts)


def _part(found: Survey[Everything], pick: Callable[[Everything], T | None]) -> Survey[T]:
    """The survey that one analysis would have made alone."""
    counts = {
        language: Counts(own.text, {name: pick(counts) for name, counts in own.by_tokenizer.items()})
        for language, own in found.counts.items()
    }
    return replace(found, counts=counts)  # type: ignore[arg-type, return-value]


def _sentences(found: Survey[Everything]) -> dict[str, Sentence]:
    """One for each language. In parallel text they are translations of each other."""
    first = found.tokenizers[0].name
    segments = {language: own.by_tokenizer[first].segments or {} for language, own in found.counts.items()}
    lead = found.corpus.baseline or found.languages[0]
    sentences = {}
    for language, own in segments.items():
        is_translated = found.corpus.parallel and language not in found.not_translations
        sentences[language] = sentence(
            language, own[choose(segments[lead] if is_translated else own)], found.tokenizers
        )
    return sentences


def _costliest(found: Survey[Everything], language: str) -> dict[str, list[Row]]:
    """By tokenizer, the costliest of the words that may be quoted."""
    own = found.counts[language]
    uses = own.by_tokenizer[found.tokenizers[0].name].uses
    may_be_quoted = uses.is_common(pl.col("word")) if uses else pl.col("word").str.len_chars() <= LONGEST
    lists = {
        name: top_rows(cut_table(words.cuts).filter(may_be_quoted), "extra_tokens", TOP_WORDS, words.tokens)
        for name, counts in own.by_tokenizer.items()
        if (words := counts.words) and word_unit(own.text, found.words)
    }
    return {name: rows for name, rows in lists.items() if rows}


def _panels(found: Survey[Everything], result: Result, scripts: Result, sentences: dict[str, Sentence]) -> list[Panel]:
    costs, by_script = group(result.rows, "language"), group(scripts.rows, "language")
    names, has_rivals = spoken_names(found.languages), len(found.tokenizers) > 1
    best = cheapest(result.rows) if has_rivals else set()
    translation = sentences.get(found.baseline) if found.baseline else None
    return [
        Panel(
            language,
            names[language][0].upper() + names[language][1:],
            summarise([Verdict(**verdict)])[0] if has_rivals else "",
            [each.name for each in found.tokenizers if (language, each.name) in best],
            costs[language],
            main_scripts(by_script[language], found.counts[language].text.characters),
            sentences.get(language),
            None if language == found.baseline or language in found.not_translations else translation,
            _costliest(found, language),
        )
        for language, verdict in zip(found.languages, result.details["verdicts"], strict=True)
    ]
