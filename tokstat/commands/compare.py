"""`tokstat compare`: what a language costs under each tokenizer. The formulas are in measure/metrics.py."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Unpack

from tokstat.commands.analysis import DEFAULT_BASELINE, input_paths, open_inputs
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError, suggest
from tokstat.languages import language_name
from tokstat.lists import split_commas
from tokstat.measure.counting import TokenCounts, count_in_detail, count_tokens
from tokstat.measure.metrics import METRICS, Measured, Row, context_fit, cost, cost_at_price, gini, morph_score, premium
from tokstat.measure.morphemes import GoldWords, count_morphemes, language_of, read_word_list
from tokstat.measure.ranking import Verdict, cheapest, judge
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.words import WordUnit
from tokstat.progress import notice
from tokstat.render.notes import (
    LANGUAGE,
    TOKENIZER,
    lossy_notes,
    premium_caveat,
    spoken_names,
    withheld_notes,
    word_notes,
)
from tokstat.render.verdicts import summarise
from tokstat.render.views import UNKNOWN, Column, View, group, label, share
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs

_MAX_GINI_NAMES = 12
"""The Gini table names its languages if there are no more than this."""


def compare(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    baseline: str | None = None,
    words: WordUnit = "unicode",
    metrics: str | Sequence[str] | None = None,
    context: int | None = None,
    price: float | None = None,
    morphemes: str | Path | None = None,
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Measure fertility (tokens per word and per character), the premium and lost text under each tokenizer.

    Args:
        languages: Codes or English names, as a list or with commas between, or "all". They select from a corpus that
            has several languages, and label one that names none.
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name. By
            default, gemma3, llama4, llama3, tekken and mistral.
        corpus: "flores" (the default), "flores:dev", "ntrex", "sample", a path or "LANG=PATH"; a list of those or of
            texts; or a dictionary from languages to paths or lists of texts.
        baseline: The language that premiums are taken against. English by default.
        words: What counts as a word: "unicode", "whitespace", or "gold" for the tokens of a CoNLL-U treebank.
        metrics: Optional metrics to add, such as "renyi_efficiency" or "gini", or "all". docs/more-metrics.md has them.
        context: The size of a context window, in tokens. Adds how much text fits in it.
        price: The price of a million tokens, in any currency. Adds what the text costs.
        morphemes: A word list with the columns full_word, pt1 and rest, as a path or "LANG=FILE". Adds MorphScore.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" uses a faster encoder where that saves time. "reference" uses only each tokenizer's own library.
        cluster: The address of a Dask scheduler whose workers should do the counting.
        **reading: How to read the corpus:

            - column: The column or field that holds the text.
            - lang_column: The column or field that names each row's language.
            - encoding: The files' encoding, if it is not UTF-8.
            - parallel: Whether the texts of the languages are translations, line for line.
            - normalize: "nfc" to normalise the text first. By default it is measured as given.
            - limit: Use only this many segments from the start of each language.
            - sample: Use this many random segments of each language.
            - seed: The seed of the sample, the intervals and the tests. 0 by default.

    Returns:
        A result with one row for each language and tokenizer; docs/metrics.md defines the fields. A tokenizer that
        cannot be loaded is named in its `failures`, and the others are still measured.
    """
    options = _checked_options(metrics, context, price, morphemes, reading.get("encoding"))
    opened, loaded, failures = open_inputs(
        languages, tokenizers, corpus, pattern, reading, baseline or DEFAULT_BASELINE
    )
    check_baseline(opened, baseline)
    options = _for_corpus(options, opened)
    found = survey(opened, loaded, count_in_detail if options.needs_detail else count_tokens, words, engine, cluster)
    result = comparison(found, failures)
    warn_of_lost_baseline(result)
    return _with_morphemes(_with_options(result, found, options), found, options.morphemes)


def check_baseline(opened: Corpus, baseline: str | None) -> None:
    """Refuse a baseline that the user named if the corpus cannot give premiums against it."""
    if baseline and not (opened.parallel and opened.baseline):
        lack = f"has no {baseline}" if opened.parallel else "is not parallel text (for LANG=PATH files, add --parallel)"
        raise TokstatError(f"there can be no premiums against {baseline}: {opened.name} {lack}.")


def comparison(found: Survey[TokenCounts], failures: Sequence[str] = ()) -> Result:
    """Make the result of `compare` with its default metrics."""
    # A tokenizer that loses the baseline's text has no true count of it to divide by.
    lossy_on_baseline = [row["tokenizer"] for row in _baseline_costs(found) if row["lossy"]]
    divisors = found.counts[found.baseline].by_tokenizer if found.baseline else {}
    rows = []
    for language in found.languages:
        for row in _costs(found, language):
            name = row["tokenizer"]
            has_premium = name not in lossy_on_baseline and language not in found.not_translations
            counts, divisor = found.counts[language].by_tokenizer[name], divisors.get(name) if has_premium else None
            rows.append(row | premium(counts, divisor, found.corpus.reading.seed))
    verdicts = [verdict_of(found, language) for language in found.languages]
    details = {
        "verdicts": list(map(asdict, verdicts)),
        "credit": found.corpus.credit or None,
        "corpus_title": found.title,
        "not_translations": dict(found.not_translations),
        "lossy_on_baseline": lossy_on_baseline,
    }
    summary = summarise(verdicts) if len(found.tokenizers) > 1 else []
    result = Result(rows, found.signature(baseline=found.baseline), [], summary, details, failures)
    return replace(result, views=[_cost_view(result, found)]).read_from(input_paths(found.tokenizers, found.corpus))


def verdict_of(found: Survey[TokenCounts], language: str) -> Verdict:
    """Find a language's cheapest tokenizer, and test its lead."""
    return judge(_costs(found, language), found.counts[language].by_tokenizer, found.corpus.reading.seed)


def warn_of_lost_baseline(result: Result) -> None:
    """Repeat the table's note on tokenizers that lose the baseline as a notice, since CSV has no notes."""
    if result.details["lossy_on_baseline"]:
        notice(withheld_notes(result)[-1])


def _costs(found: Survey[TokenCounts], language: str) -> list[Row]:
    own = found.counts[language]
    return [
        {"tokenizer": name, "language": language} | cost(own.text, counts, found.words)
        for name, counts in own.by_tokenizer.items()
    ]


def _baseline_costs(found: Survey[TokenCounts]) -> list[Row]:
    return _costs(found, found.baseline) if found.baseline else []


# --metrics, --context, --price and --morphemes


@dataclass(frozen=True)
class _Options:
    """What to add to the default metrics."""

    metrics: tuple[str, ...]
    """Keys of METRICS, "gini" or "all"."""
    context: int | None
    price: float | None
    morphemes: GoldWords | None

    @property
    def row_metrics(self) -> list[str]:
        return [name for name in self.metrics if name in METRICS]

    @property
    def needs_detail(self) -> bool:
        return bool(self.context) or any(METRICS[name].needs_ids for name in self.row_metrics)


@dataclass(frozen=True)
class _Reference:
    """The baseline's tokens under the tokenizer that is cheapest on it. It is `same_content` in JSON."""

    language: str
    tokenizer: str
    tokens: int


def _checked_options(
    metrics: str | Sequence[str] | None, context: Any, price: Any, morphemes: str | Path | None, encoding: str | None
) -> _Options:
    """Check the options and read the word list, so that mistakes are found before any tokenizer is loaded."""
    names = tuple(dict.fromkeys(map(_metric_name, split_commas(metrics))))
    if context is not None and not (isinstance(context, Integral) and int(context) >= 1):
        raise TokstatError(f"--context is {context!r}. Give the window's size in tokens, such as 8192.")
    if price is not None and not (isinstance(price, Real) and 0 <= float(price) < 1e15):
        raise TokstatError(f"--price is {price!r}. Give the price of a million tokens, such as 2.5.")
    return _Options(
        names,
        None if context is None else int(context),
        None if price is None else float(price),
        None if morphemes is None else read_word_list(morphemes, encoding),
    )


def _metric_name(typed: str) -> str:
    known, aliases = [*METRICS, "gini"], {metric.alias: name for name, metric in METRICS.items()}
    name = typed.lower().replace("-", "_").replace("é", "e").replace("utilization", "utilisation")
    name = aliases.get(name, name)
    if name not in (*known, "all"):
        raise TokstatError(f"{typed!r} is not a metric.{suggest(name, known)} Use {', '.join(known)}, or all.")
    return name


def _for_corpus(options: _Options, corpus: Corpus) -> _Options:
    """Replace "all" by the metrics that the corpus supports. Refuse "gini" if it is not among them."""
    obstacle = _why_no_gini(corpus)
    if obstacle and "gini" in options.metrics:
        raise TokstatError(f"there can be no Gini coefficient: {obstacle}")
    if "all" not in options.metrics:
        return options
    if obstacle:
        notice(f"The Gini coefficient is left out: {obstacle}")
        return replace(options, metrics=tuple(METRICS))
    return replace(options, metrics=(*METRICS, "gini"))


def _why_no_gini(corpus: Corpus) -> str | None:
    if not corpus.parallel:
        return (
            f"it compares the cost of the same content across languages, and {corpus.name} is not parallel text. "
            "Use flores or ntrex, or LANG=PATH files with --parallel."
        )
    if len(corpus.languages) < 2:
        return "it is taken over the languages that --lang chooses, and there is only one. Choose more, or all."
    return None


def _reference(found: Survey[TokenCounts]) -> _Reference | None:
    language = found.baseline
    if not language or not (winners := cheapest(_costs(found, language))[language]):
        return None
    return _Reference(language, winners[0], found.counts[language].by_tokenizer[winners[0]].tokens)


def _with_options(result: Result, found: Survey[Any], options: _Options) -> Result:
    """Add the fields, tables and signature entries of --metrics, --context and --price."""
    reference = _reference(found)
    rows = [row | _optional_fields(row, found, options, reference) for row in result.rows]
    views, signature, details = list(result.views), dict(result.signature), dict(result.details)
    if options.row_metrics:
        views.append(_metrics_view(rows, options.row_metrics, found))
        for name in options.row_metrics:
            signature.update(METRICS[name].constants)
    if "gini" in options.metrics and _all_are_translations(found):
        for own in group(rows, "tokenizer").values():
            coefficient = gini([row["tokens"] for row in own])
            for row in own:
                row["gini"] = coefficient
        views.append(_gini_view(rows, found))
        signature["gini_languages"] = len(found.languages)
    if options.context:
        views.append(_context_view(rows, options.context, found, reference))
        signature["context"] = options.context
    if options.price is not None:
        views.append(_price_view(rows, options.price, found, reference))
        signature["price"] = options.price
    if options.context or options.price is not None:
        details["same_content"] = asdict(reference) if reference else None
    return replace(result, rows=rows, views=views, signature=signature, details=details)


def _all_are_translations(found: Survey[Any]) -> bool:
    """Return whether the count found every language to be a translation, as Gini needs. If not, say so."""
    if found.not_translations.keys() & found.languages:
        notice(
            "The Gini coefficient is left out: it compares the cost of the same content, and not all of these lines "
            "are translations."
        )
        return False
    return True


def _optional_fields(row: Row, found: Survey[Any], options: _Options, reference: _Reference | None) -> Row:
    own = found.counts[row["language"]]
    counts = own.by_tokenizer[row["tokenizer"]]
    tokenizer = next(each for each in found.tokenizers if each.name == row["tokenizer"])
    reference_tokens = reference.tokens if reference and row["language"] not in found.not_translations else None
    fields: Row = {}
    for name in options.row_metrics:
        fields |= METRICS[name].formula(Measured(own.text, counts, tokenizer.vocabulary))
    if options.context:
        fields |= context_fit(row, options.context, counts.record_lengths, reference_tokens)
    if options.price is not None:
        fields |= cost_at_price(row, options.price, reference_tokens)
    return fields


def _with_morphemes(result: Result, found: Survey[Any], gold: GoldWords | None) -> Result:
    """Add each tokenizer's MorphScore: in a table of its own, and to the rows of the word list's language."""
    if gold is None:
        return result
    scores = {tokenizer.name: morph_score(count_morphemes(tokenizer, gold)) for tokenizer in found.tokenizers}
    language = language_of(gold, found.languages)
    rows = []
    for row in result.rows:
        score = scores[row["tokenizer"]]
        rows.append(row | (score if row["language"] == language else dict.fromkeys(score)))
    table = [{"tokenizer": name, "language": language} | score for name, score in scores.items()]
    return replace(
        result,
        rows=rows,
        views=[*result.views, _morpheme_view(table, gold)],
        signature={**result.signature, "morphemes": {gold.name: gold.sha256}},
        details={**result.details, "morphemes": table},
    ).read_from([gold.path])


# The tables


def _cost_view(result: Result, found: Survey[TokenCounts]) -> View:
    rows = result.rows
    starred = cheapest(rows) if len(found.tokenizers) > 1 and len(found.languages) > 1 else {}

    def name(row: Row) -> str:
        return TOKENIZER.cell(row) + (" *" if row["tokenizer"] in starred.get(row["language"], ()) else "")

    premiums = [Column("premium", "premium", ".2f"), Column("95% interval", _interval)] if found.baseline else []
    columns = [
        label("tokenizer", name),
        Column("tokens", "tokens", ","),
        Column("per word", "tokens_per_word", ".2f"),
        Column("per char", "tokens_per_character", ".3f"),
        *premiums,
        share("UNK rate", "unk_rate"),
        share("lost chars", "lost_character_rate"),
        share("split words", "split_word_rate"),
    ]
    notes = ["Fertility: tokens per word, and per character.", *_premium_notes(found), *withheld_notes(result)]
    if any(starred.values()):
        notes.append("* Cheapest: the fewest tokens for this language.")
    notes += [*lossy_notes(rows), *word_notes(rows)]
    return View(f"Token cost on {found.title}", columns, rows, notes, LANGUAGE)


def _interval(row: Row) -> str:
    return UNKNOWN if row["premium_low"] is None else f"{row['premium_low']:.2f}–{row['premium_high']:.2f}"


def _premium_notes(found: Survey[TokenCounts]) -> list[str]:
    if baseline := found.baseline:
        meaning = f"Premium: tokens divided by those of the same text in {language_name(baseline)}."
        has_rivals = len(found.tokenizers) > 1 and found.languages != [baseline]
        return [f"{meaning} {premium_caveat(baseline)}" if has_rivals else meaning]
    if found.not_translations:
        return []
    if found.corpus.parallel:
        return ["No premiums: the corpus has no English. --baseline chooses another language."]
    hint = " If these are translations, line for line, add --parallel." if len(found.corpus.languages) > 1 else ""
    return [f"No premiums: they need parallel text.{hint}"]


def _metrics_view(rows: Sequence[Row], names: Sequence[str], found: Survey[Any]) -> View:
    columns = [TOKENIZER, *(Column(METRICS[name].heading, name, METRICS[name].spec) for name in names)]
    notes = [METRICS[name].note for name in names if METRICS[name].note]
    return View(f"More metrics on {found.title}", columns, rows, [*notes, *lossy_notes(rows)], LANGUAGE)


def _gini_view(rows: Sequence[Row], found: Survey[Any]) -> View:
    names = list(spoken_names(found.languages).values())
    shown = [own[0] | {"lossy": any(row["lossy"] for row in own)} for own in group(rows, "tokenizer").values()]
    over = ", ".join(names) if len(names) <= _MAX_GINI_NAMES else "all those in this result"
    notes = [
        f"Taken over {len(names)} languages: {over}. 0 means that all cost the same, and {1 - 1 / len(names):.3f} "
        "is the maximum for this many languages. Compare only figures taken over the same languages.",
    ]
    if any(row["lossy"] for row in shown):
        notes.append("† Lossy in some of the languages, which makes those look cheaper than they are.")
    return View(f"Inequality of cost on {found.title}", [TOKENIZER, Column("Gini", "gini", ".3f")], shown, notes)


def _context_view(rows: Sequence[Row], context: int, found: Survey[Any], reference: _Reference | None) -> View:
    columns, notes = [TOKENIZER, Column("words that fit", "context_words", ",.0f")], []
    if reference:
        baseline = language_name(reference.language)
        columns.append(share(f"share of {baseline}", "same_content_share"))
        notes.append(f"Share: of the content that the window holds in {baseline} under {reference.tokenizer}.")
    notes += _missing_reference_notes("share of the baseline's content", found, reference)
    has_records = any(own.text.records < own.text.segments for own in found.counts.values())
    columns.append(share(f"{'records' if has_records else 'segments'} that overflow", "overflow_rate"))
    if has_records:
        notes.append("A record, such as a conversation, overflows if its segments together do not fit.")
    notes += [*lossy_notes(rows), *word_notes(rows)]
    return View(f"A context window of {context:,} tokens, on {found.title}", columns, rows, notes, LANGUAGE)


def _price_view(rows: Sequence[Row], price: float, found: Survey[Any], reference: _Reference | None) -> View:
    columns, notes = [TOKENIZER, _money_column("this text", "cost", rows)], []
    if reference:
        columns.append(_money_column("same content", "same_content_cost", rows))
        baseline = language_name(reference.language)
        notes.append(f"Same content: what takes a million tokens in {baseline} under {reference.tokenizer}.")
    notes += [*_missing_reference_notes("cost of the same content", found, reference), *lossy_notes(rows)]
    return View(f"Cost at {price:,.10g} for a million tokens, on {found.title}", columns, rows, notes, LANGUAGE)


def _money_column(heading: str, field: str, rows: Sequence[Row]) -> Column:
    """Show two decimals, or as many as give the smallest amount three significant digits."""
    smallest = min((row[field] for row in rows if row[field]), default=1)
    return Column(heading, field, f",.{min(max(2, 2 - math.floor(math.log10(smallest))), 12)}f")


def _missing_reference_notes(what: str, found: Survey[Any], reference: _Reference | None) -> list[str]:
    if found.not_translations:
        return [f"No {what} where the lines are not translations."]
    if reference:
        return []
    if found.baseline:
        return [f"No {what}: every tokenizer here is lossy on the baseline."]
    return [f"No {what}: that needs parallel text that includes the baseline language."]


def _morpheme_view(scores: Sequence[Row], gold: GoldWords) -> View:
    columns = [
        TOKENIZER,
        Column("words", "morpheme_words", ","),
        Column("split", "morpheme_split_words", ","),
        Column("MorphScore", "morph_score", ".3f"),
        Column("precision", "morph_precision", ".3f"),
    ]
    notes = [
        "MorphScore: the share of split words with a token boundary at the gold one. Splitting everywhere would score "
        "1, so read it beside precision: the share of token boundaries that are gold."
    ]
    shown = [row | {"lossy": row["morpheme_lossy"]} for row in scores]
    if any(row["lossy"] for row in shown):
        notes.append("† Lossy: over 1% of these words' characters are lost.")
    return View(f"Morpheme boundaries in {gold.name}", columns, shown, notes)
