"""One pass over the corpus, and the page that is made from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar, Unpack

from tokstat.analyses.comparison import check_baseline, comparison
from tokstat.analyses.costly_words import word_result
from tokstat.analyses.inputs import DEFAULT_BASELINE, open_inputs
from tokstat.analyses.verdicts import Verdict, spoken_names, summarise
from tokstat.analyses.writing_systems import script_result
from tokstat.atomic import protect_inputs, write_file
from tokstat.corpus import CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.feedback import notice
from tokstat.loaders import TokenizerSpecs
from tokstat.measure.counting import TokenCounts, count_by_script, count_tokens
from tokstat.measure.encoding import Encoding
from tokstat.measure.tally import Integers, Tally
from tokstat.measure.word_counts import WordCounts, count_words
from tokstat.measure.words import Words, WordUnit
from tokstat.page.document import Page, to_document
from tokstat.page.panels import Panel, Sentence, main_scripts, sentence
from tokstat.page.quotes import candidates, choose
from tokstat.page.standings import cheapest, group
from tokstat.result import Result
from tokstat.survey import Counts, Engine, Survey, survey

T = TypeVar("T")
TOP_WORDS = 5


@dataclass(frozen=True)
class Everything(Tally):
    """The counts of `compare`, `scripts` and `words`, and the segments that could be shown."""

    tokens: TokenCounts
    scripts: Integers
    words: WordCounts | None
    segments: dict[int, str]


def report(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    output: str | Path = "report.html",
    title: str | None = None,
    quotes: bool = True,
    baseline: str | None = None,
    words: WordUnit = "unicode",
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Write the page to `output`, and return what `compare` would. The arguments are the command's options.

    The page quotes the corpus: a sentence and a few words of each language. With `quotes=False` it holds figures only.
    """
    path = Path(output)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise TokstatError(f"{path}: the report is a web page. Name a file that ends in .html.")
    opened, loaded, failures = open_inputs(
        languages, tokenizers, corpus, pattern, reading, baseline or DEFAULT_BASELINE
    )
    check_baseline(opened, baseline)
    protect_inputs(path, [*opened.paths, *filter(None, (tokenizer.source.path for tokenizer in loaded))])
    found = survey(opened, loaded, partial(_count, quotes=quotes), words, engine, cluster)
    result = comparison(_part(found, lambda counts: counts.tokens), failures)
    scripts = script_result(_part(found, lambda counts: counts.scripts), baseline or DEFAULT_BASELINE)
    sentences = _sentences(found) if quotes else {}
    page = Page(title, result, scripts, _panels(found, result, scripts, sentences), sentences.get(opened.baseline))
    write_file(path, to_document(page).encode())
    if quotes and (opened.paths or opened.piped or not opened.credit):
        notice(
            f"{path} quotes {opened.name}: a sentence and a few words of each language. "
            "If the text is private, read the page before you send it, or add --no-quotes."
        )
    return result


def _count(words: Words, encoding: Encoding, position: int, quotes: bool) -> Everything:
    return Everything(
        count_tokens(words, encoding, position),
        count_by_script(words, encoding),
        count_words(words, encoding) if quotes else None,
        candidates(words.batch, position),
    )


def _part(found: Survey[Everything], pick: Callable[[Everything], T | None]) -> Survey[T]:
    """The survey that one analysis would have made alone."""
    counts = {
        language: Counts(own.text, {name: pick(counts) for name, counts in own.by_tokenizer.items()})
        for language, own in found.counts.items()
    }
    return replace(found, counts=counts)  # type: ignore[arg-type, return-value]


def _sentences(found: Survey[Everything]) -> dict[str | None, Sentence]:
    """One for each language. In parallel text they are translations of each other."""
    segments = {language: own.by_tokenizer[found.tokenizers[0].name].segments for language, own in found.counts.items()}
    lead = (found.corpus.baseline or found.languages[0]) if found.corpus.parallel else None
    return {
        language: sentence(language, own[choose(segments[lead or language])], found.tokenizers)
        for language, own in segments.items()
    }


def _panels(
    found: Survey[Everything], result: Result, scripts: Result, sentences: dict[str | None, Sentence]
) -> list[Panel]:
    costliest = word_result(_part(found, lambda counts: counts.words), TOP_WORDS, "costliest").rows if sentences else []
    costs, by_script, words = (group(rows, "language") for rows in (result.rows, scripts.rows, costliest))
    names, has_rivals = spoken_names(found.languages), len(found.tokenizers) > 1
    return [
        Panel(
            language,
            names[language][0].upper() + names[language][1:],
            summarise([Verdict(**verdict)])[0] if has_rivals else "",
            cheapest(costs[language]) if has_rivals else [],
            costs[language],
            main_scripts(by_script[language], found.counts[language].text.characters),
            sentences.get(language),
            group(words.get(language, []), "tokenizer"),
        )
        for language, verdict in zip(found.languages, result.details["verdicts"], strict=True)
    ]
