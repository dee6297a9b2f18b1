"""`tokstat report`: makes the counts of `compare`, `scripts` and `words` in one pass, and writes them as a web page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar, Unpack

import polars as pl

from tokstat.commands.analysis import DEFAULT_BASELINE, input_paths, open_inputs
from tokstat.commands.compare import check_baseline, comparison, warn_of_lost_baseline
from tokstat.commands.report_bases import find_bases
from tokstat.commands.scripts import script_result
from tokstat.commands.words import top_rows
from tokstat.corpus import Batch, CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.files import check_file, write_file
from tokstat.measure.batch_counts import Counts
from tokstat.measure.counting import TokenCounts, count_by_script, count_tokens
from tokstat.measure.encoding import Encoding, tokenized
from tokstat.measure.metrics import Row, word_unit
from tokstat.measure.ranking import Verdict, cheapest
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.tally import Integers, Tally
from tokstat.measure.word_counts import Neighbours, WordCounts, count_words, cut_table
from tokstat.measure.words import Words, WordUnit
from tokstat.progress import notice
from tokstat.render.notes import spoken_names, without_folders
from tokstat.render.report_page import Page, Panel, Sentence, is_report, main_scripts, to_document
from tokstat.render.verdicts import summarise
from tokstat.render.views import group
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs, typed_names

T = TypeVar("T")
TOP_WORDS = 5
DEFAULT_PAGE = Path("report.html")
CANDIDATES = 40
"""The quoted sentence is chosen among this many segments at the start of a language."""
IDEAL_QUOTE, LONGEST_QUOTE = 70, 240
"""In characters. The segment nearest to the ideal length is chosen, and a longer one than the limit is shortened."""


@dataclass(frozen=True)
class ReportCounts(Tally):
    """The counts of `compare`, `scripts` and `words`, and those that decide which text is quoted."""

    tokens: TokenCounts
    scripts: Integers
    words: WordCounts | None
    neighbours: Neighbours | None
    segments: dict[int, str] | None
    """Candidates for the quoted sentence. Like `neighbours`, they are kept only with the first tokenizer's counts."""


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
    """Write one web page that shows what the languages cost under each tokenizer, and why.

    From FLORES, NTREX and the sample, the page quotes a sentence and the costliest words of each language. Any other
    text may be private, so by default only its common words are quoted.

    Args:
        languages: Codes or English names, as a list or with commas between, or "all".
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name.
        corpus: A corpus's name, a path or texts, in any form that `compare` takes. FLORES-200 devtest by default.
        output: The HTML file to write. The default, report.html, is replaced only if it is an earlier report.
        title: The page's heading. By default it names the languages.
        quotes: False keeps every word and sentence of the corpus off the page.
        quote_sentences: Quote a sentence of each language, even from your own corpus.
        baseline: The language that premiums are taken against. English by default.
        words: What counts as a word: "unicode", "whitespace", or "gold" for the tokens of a CoNLL-U treebank.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" encodes each distinct word once, where that is exact. "reference" encodes every segment whole.
        cluster: The address of a Dask scheduler whose workers should do the counting.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed`, as in `compare`.

    Returns:
        The result that `compare` would return. If a tokenizer extends another, `details["extends"]` maps its name to
        its base's.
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
    check_file(path, [*input_paths(loaded, opened), *failed])
    quoting = Quoting(quotes, quotes and not opened.public, quote_sentences or (quotes and opened.public))
    found = survey(opened, loaded, partial(_count, quoting=quoting, first=loaded[0].name), words, engine, cluster)
    result = comparison(_part(found, lambda counts: counts.tokens), failures)
    warn_of_lost_baseline(result)
    shown = without_folders([*(each.name for each in loaded), *failed])
    found = _renamed(found, shown)
    is_renamed = any(shown[each.name] != each.name for each in loaded)
    compared = comparison(_part(found, lambda counts: counts.tokens)) if is_renamed else result
    if bases := find_bases(loaded):
        result = _with_bases(result, bases)
        compared = _with_bases(compared, {shown[name]: shown[base] for name, base in bases.items()})
    scripts = script_result(_part(found, lambda counts: counts.scripts), baseline or DEFAULT_BASELINE)
    sentences = _sentences(found) if quoting.sentences else {}
    panels = _panels(found, compared, scripts, sentences)
    page = Page(title, compared, scripts, panels, [shown[name] for name in failed], quoting.only_common)
    write_file(path, to_document(page).encode())
    if quote_sentences and not opened.public:
        notice(f"{path} quotes a sentence of each language of {opened.name}. Read it before you send it.")
    return result


def _with_bases(result: Result, bases: Mapping[str, str]) -> Result:
    return replace(result, details={**result.details, "extends": bases})


def _count(words: Words, encoding: Encoding, position: int, quoting: Quoting, first: str) -> ReportCounts:
    is_first = encoding.tokenizer.name == first
    return ReportCounts(
        count_tokens(words, encoding, position),
        count_by_script(words, encoding),
        count_words(words, encoding) if quoting.words else None,
        Neighbours.of(words, position) if quoting.only_common and is_first else None,
        _candidates(words.batch, position) if quoting.sentences and is_first else None,
    )


def _candidates(batch: Batch, position: int) -> dict[int, str]:
    """Return the batch's candidate sentences by position. One extra character shows whether a segment is too long."""
    wanted = batch.texts[: max(CANDIDATES - position, 0)]
    return {position + index: text[: LONGEST_QUOTE + 1] for index, text in enumerate(wanted)}


def _renamed(found: Survey[T], names: Mapping[str, str]) -> Survey[T]:
    """Return the survey with its tokenizers renamed."""
    counts = {
        language: Counts(own.text, {names[name]: counts for name, counts in own.by_tokenizer.items()})
        for language, own in found.counts.items()
    }
    tokenizers = [
        each if names[each.name] == each.name else each.renamed(names[each.name]) for each in found.tokenizers
    ]
    return replace(found, tokenizers=tokenizers, counts=counts)


def _part(found: Survey[ReportCounts], pick: Callable[[ReportCounts], T | None]) -> Survey[T]:
    """Return the survey that one command would have made alone."""
    counts = {
        language: Counts(own.text, {name: pick(counts) for name, counts in own.by_tokenizer.items()})
        for language, own in found.counts.items()
    }
    return replace(found, counts=counts)  # type: ignore[arg-type, return-value]


def _sentences(found: Survey[ReportCounts]) -> dict[str, Sentence]:
    """Choose and tokenize a sentence of each language. In parallel text they are translations of each other."""
    first = found.tokenizers[0].name
    segments = {language: own.by_tokenizer[first].segments or {} for language, own in found.counts.items()}
    lead = found.corpus.baseline or found.languages[0]
    sentences = {}
    for language, own in segments.items():
        is_translated = found.corpus.parallel and language not in found.not_translations
        segment = own[_best_position(segments[lead] if is_translated else own)]
        text = _shortened(segment)
        pieces = {tokenizer.name: tokenized(tokenizer, [text])[0] for tokenizer in found.tokenizers}
        sentences[language] = Sentence(language, text, text != segment, pieces)
    return sentences


def _best_position(segments: Mapping[int, str]) -> int:
    return min(segments, key=lambda position: (abs(len(segments[position]) - IDEAL_QUOTE), position))


def _shortened(text: str) -> str:
    """Cut a long text to the limit, at a space if there is one in its second half."""
    if len(text) <= LONGEST_QUOTE:
        return text
    space = text.rfind(" ", LONGEST_QUOTE // 2)
    return text[: space if space > 0 else LONGEST_QUOTE]


def _costliest(found: Survey[ReportCounts], language: str) -> dict[str, list[Row]]:
    """Return, for each tokenizer, the costliest of the words that may be quoted."""
    own = found.counts[language]
    neighbours = own.by_tokenizer[found.tokenizers[0].name].neighbours
    may_be_quoted = (
        neighbours.is_common(pl.col("word")) if neighbours else pl.col("word").str.len_chars() <= LONGEST_QUOTE
    )
    lists = {
        name: top_rows(cut_table(words.cuts).filter(may_be_quoted), "extra_tokens", TOP_WORDS, words.tokens)
        for name, counts in own.by_tokenizer.items()
        if (words := counts.words) and word_unit(own.text, found.words)
    }
    return {name: rows for name, rows in lists.items() if rows}


def _panels(
    found: Survey[ReportCounts], result: Result, scripts: Result, sentences: dict[str, Sentence]
) -> list[Panel]:
    costs, by_script = group(result.rows, "language"), group(scripts.rows, "language")
    names, has_rivals = spoken_names(found.languages), len(found.tokenizers) > 1
    verdicts, winners = {one["language"]: Verdict(**one) for one in result.details["verdicts"]}, cheapest(result.rows)
    translation = sentences.get(found.baseline) if found.baseline else None
    return [
        Panel(
            language=language,
            name=names[language][0].upper() + names[language][1:],
            verdict=summarise([verdicts[language]])[0] if has_rivals else "",
            cheapest=winners[language] if has_rivals else [],
            rows=costs[language],
            scripts=main_scripts(by_script[language], found.counts[language].text.characters),
            sentence=sentences.get(language),
            translation=None if language == found.baseline or language in found.not_translations else translation,
            words=_costliest(found, language),
        )
        for language in found.languages
    ]
