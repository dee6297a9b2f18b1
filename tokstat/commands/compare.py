"""`tokstat compare`: what a language costs under each tokenizer. The formulas are in measure/metrics.py."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from tokstat.commands.analysis import DEFAULT_BASELINE, input_paths, open_inputs
from tokstat.commands.compare_options import (
    Amounts,
    Layout,
    Options,
    checked_layout,
    checked_power,
    metric_names,
    prices,
    windows,
)
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.files import check_file, expand_home
from tokstat.measure.counting import TokenCounts, count_in_detail, count_tokens
from tokstat.measure.language_groups import FAMILY_CREDIT, GroupSpec, describe, open_grouping
from tokstat.measure.metrics import (
    METRICS,
    Measured,
    Metric,
    Row,
    context_fit,
    conversation_cost,
    cost,
    cost_at_price,
    inequality,
    morph_score,
    premium,
)
from tokstat.measure.morphemes import GoldWords, count_morphemes, language_of, read_word_list
from tokstat.measure.ranking import Reference, cheapest, judge
from tokstat.measure.segments import check_segment_file
from tokstat.measure.signature import hash_texts
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.words import WordUnit
from tokstat.progress import notice
from tokstat.render import comparison as tables
from tokstat.render.notes import withheld_notes
from tokstat.render.verdicts import main_metric, standings, summarise
from tokstat.render.views import FEW_LANGUAGES, View, group
from tokstat.render.wide import check_names, wide_rows, wide_view
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs, typed_names


def compare(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    baseline: str | None = None,
    words: WordUnit = "unicode",
    metrics: str | Sequence[str] | None = None,
    renyi_power: float | None = None,
    context: Amounts | None = None,
    price: Amounts | None = None,
    morphemes: str | Path | None = None,
    group_by: GroupSpec | None = None,
    layout: Layout = "long",
    segments: str | Path | None = None,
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
            default, those that `price` or `context` names, or else gemma3, llama4, llama3, qwen, tekken and mistral.
        corpus: "flores" (the default), "flores:dev", "ntrex", "sample", a path or "LANG=PATH"; a list of those or of
            texts; a polars or pandas frame or a Hugging Face dataset; or a dictionary from languages to any of these.
        baseline: The language that premiums are taken against. English by default.
        words: What counts as a word: "unicode", "whitespace", or "gold" for the tokens of a CoNLL-U treebank.
        metrics: Optional metrics to add, such as "renyi_efficiency" or "gini", or "all". docs/more-metrics.md has them.
        renyi_power: The power of Rényi efficiency, from 0 to infinity; 2.5 by default. Giving it adds that metric.
        context: The size of a context window in tokens, such as 8192 or "128k", or a dictionary with one for each
            tokenizer. Adds how much text fits in it.
        price: The price of a million tokens in any currency, or a dictionary with one for each tokenizer. Adds what the
            text costs, and makes the verdict about money.
        morphemes: A word list with the columns full_word, pt1 and rest, as a path or "LANG=FILE". Adds MorphScore.
        group_by: "script", "family", a table of languages and their groups, or such a dictionary. Adds a summary of
            each group.
        layout: "wide" gives a row for each language and a column for each tokenizer, in the tables, CSV and `table`.
            It shows the premium, or else each of `metrics`.
        segments: A .csv, .tsv or .jsonl file to write each segment's counts to.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" encodes each distinct word once, where that is exact. "reference" encodes every segment whole.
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
    options = Options(
        metric_names(metrics, renyi_power),
        checked_power(renyi_power),
        windows(context),
        prices(price),
        None if morphemes is None else read_word_list(morphemes, reading.get("encoding")),
        None if group_by is None else open_grouping(group_by, reading.get("encoding")),
        checked_layout(layout),
    )
    if segment_file := None if segments is None else expand_home(segments):
        check_segment_file(segment_file)
    tokenizers = list(tokenizers) if isinstance(tokenizers, Iterator) else tokenizers
    tokenizers = options.named_tokenizers if tokenizers is None else tokenizers
    opened, loaded, failures = open_inputs(
        languages, tokenizers, corpus, pattern, reading, baseline or DEFAULT_BASELINE
    )
    check_baseline(opened, baseline)
    names = [tokenizer.name for tokenizer in loaded]
    options = options.for_inputs(opened, names, typed_names(tokenizers))
    if layout == "wide":
        check_names(names)
    if segment_file:
        check_file(segment_file, [*input_paths(loaded, opened), *options.paths])
    result = comparison(
        survey(opened, loaded, _counter(options), words, engine, cluster, segment_file), failures, options
    )
    warn_of_lost_baseline(result)
    return result


def _counter(options: Options) -> Callable[..., TokenCounts]:
    """Return the function that counts no more than the options need."""
    needs = {METRICS[name].needs for name in options.row_metrics} - {None}
    return partial(count_in_detail, graphemes="graphemes" in needs) if needs or options.context else count_tokens


def check_baseline(opened: Corpus, baseline: str | None) -> None:
    """Refuse a baseline that the user named if the corpus cannot give premiums against it."""
    if baseline and not (opened.parallel and opened.baseline):
        lack = f"has no {baseline}" if opened.parallel else "is not parallel text (for LANG=PATH files, add --parallel)"
        raise TokstatError(f"there can be no premiums against {baseline}: {opened.name} {lack}.")


def comparison(found: Survey[TokenCounts], failures: Sequence[str] = (), options: Options = Options()) -> Result:  # noqa: B008
    """Make the result of `compare` from its counts."""
    # A tokenizer that loses the baseline's text has no true count of it to divide by.
    lossy_on_baseline = [row["tokenizer"] for row in _baseline_costs(found) if row["lossy"]]
    reference = _reference(found)
    rows = [row | _optional_fields(row, found, options, reference) for row in _rows(found, lossy_on_baseline)]
    seed = found.corpus.reading.seed
    verdicts = [judge(own, found.counts[code].by_tokenizer, seed) for code, own in group(rows, "language").items()]
    details: dict[str, Any] = {
        "verdicts": list(map(asdict, verdicts)),
        "credit": found.corpus.credit or None,
        "family_credit": FAMILY_CREDIT,
        "corpus_title": found.title,
        "not_translations": dict(found.not_translations),
        "lossy_on_baseline": lossy_on_baseline,
    }
    if options.context or options.price:
        details["same_content"] = asdict(reference) if reference else None
    summary = summarise(verdicts) if len(found.tokenizers) > 1 else []
    result = Result(rows, found.signature(baseline=found.baseline, **options.facts), [], summary, details, failures)
    result = _with_groups(_with_morphemes(_with_gini(result, found, options), found, options.morphemes), options)
    result = replace(result, views=list(_views(result, found, options, reference)))
    return _with_summaries(result, options).read_from([*input_paths(found.tokenizers, found.corpus), *options.paths])


def warn_of_lost_baseline(result: Result) -> None:
    """Repeat the table's note on tokenizers that lose the baseline as a notice, since CSV has no notes."""
    if result.details["lossy_on_baseline"]:
        notice(withheld_notes(result)[-1])


# The rows


def _costs(found: Survey[TokenCounts], language: str) -> list[Row]:
    own, facts = found.counts[language], describe(language)
    return [
        {"tokenizer": name, "language": language} | facts | cost(own.text, counts, found.words)
        for name, counts in own.by_tokenizer.items()
    ]


def _baseline_costs(found: Survey[TokenCounts]) -> list[Row]:
    return _costs(found, found.baseline) if found.baseline else []


def _rows(found: Survey[TokenCounts], lossy_on_baseline: Sequence[str]) -> Iterator[Row]:
    """Yield the default fields for each language and tokenizer."""
    divisors = found.counts[found.baseline].by_tokenizer if found.baseline else {}
    has_conversations = any(one.conversations for own in found.counts.values() for one in own.by_tokenizer.values())
    for language in found.languages:
        for row in _costs(found, language):
            name = row["tokenizer"]
            has_premium = name not in lossy_on_baseline and language not in found.not_translations
            counts, divisor = found.counts[language].by_tokenizer[name], divisors.get(name) if has_premium else None
            row |= premium(counts, divisor, found.corpus.reading.seed)
            yield row | conversation_cost(counts.conversations) if has_conversations else row


def _reference(found: Survey[TokenCounts]) -> Reference | None:
    language = found.baseline
    if not language or not (winners := cheapest(_costs(found, language))[language]):
        return None
    return Reference(language, winners[0], found.counts[language].by_tokenizer[winners[0]].tokens)


def _optional_fields(row: Row, found: Survey[Any], options: Options, reference: Reference | None) -> Row:
    """Return the fields that --metrics, --context and --price add to a row."""
    own, name = found.counts[row["language"]], row["tokenizer"]
    counts = own.by_tokenizer[name]
    tokenizer = next(each for each in found.tokenizers if each.name == name)
    reference_tokens = reference.tokens if reference and row["language"] not in found.not_translations else None
    fields: Row = {}
    for formula in filter(None, (METRICS[metric].formula for metric in options.row_metrics)):
        fields |= formula(Measured(own.text, counts, tokenizer.vocabulary, options.renyi_power))
    if context := options.context:
        largest = max(map(context.of, own.by_tokenizer))
        fields |= context_fit(row, context.of(name), largest, counts.record_lengths, reference_tokens)
    if options.price:
        fields |= cost_at_price(row, options.price.of(name), reference_tokens)
    return fields


def _with_gini(result: Result, found: Survey[TokenCounts], options: Options) -> Result:
    if "gini" not in options.metrics:
        return result
    if found.not_translations.keys() & found.languages:
        notice(
            "The Gini coefficient is left out: it compares the cost of the same content, and not all of these lines "
            "are translations."
        )
        return result
    by_language = [found.counts[language].by_tokenizer for language in found.languages]
    scores = {
        name: inequality([own[name].blocks for own in by_language], found.corpus.reading.seed)
        for name in by_language[0]
    }
    rows = [row | scores[row["tokenizer"]] for row in result.rows]
    return replace(result, rows=rows, signature={**result.signature, "gini_languages": len(found.languages)})


def _with_morphemes(result: Result, found: Survey[Any], gold: GoldWords | None) -> Result:
    """Add each tokenizer's MorphScore: to the details, and to the rows of the word list's language."""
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
        signature={**result.signature, "morphemes": {gold.name: gold.sha256}},
        details={**result.details, "morphemes": table},
    )


def _with_groups(result: Result, options: Options) -> Result:
    if not (grouping := options.grouping):
        return result
    groups = grouping.of(list(group(result.rows, "language")))
    grouping.tell_of_missing(groups)
    rows = [row | {"group": groups[row["language"]]} for row in result.rows]
    fact = grouping.name if grouping.entries is None else {grouping.name: hash_texts(map(repr, sorted(groups.items())))}
    return replace(result, rows=rows, signature={**result.signature, "group_by": fact})


# The tables


def _shown(result: Result, options: Options) -> dict[str, Metric]:
    """Return the metrics that --layout wide shows. The summaries are of the first, in either layout."""
    shown = tables.named_metrics(result, options.metrics) if options.layout == "wide" else {}
    if options.price:
        shown["cost"] = tables.cost_metric(result.rows)
    if options.context and options.layout == "wide":
        shown["context_words"] = tables.context_metric(result.rows)
    return shown or tables.named_metrics(result, [main_metric(result)[0]])


def _views(result: Result, found: Survey[Any], options: Options, reference: Reference | None) -> Iterator[View]:
    rows, is_wide = result.rows, options.layout == "wide"
    if is_wide:
        yield from (
            wide_view(result, options.grouping, field, metric) for field, metric in _shown(result, options).items()
        )
    else:
        yield tables.cost_view(result, found)
    if "conversations" in rows[0]:
        yield tables.conversation_view(rows, found)
    if options.row_metrics and not is_wide:
        yield tables.metrics_view(rows, tables.named_metrics(result, options.row_metrics), found)
    if "gini" in rows[0]:
        yield tables.gini_view(rows, found)
    if options.context and not is_wide:
        yield tables.context_view(rows, found, reference)
    if options.price and not is_wide:
        yield tables.price_view(rows, found, reference)
    if options.morphemes:
        yield tables.morpheme_view(result.details["morphemes"], options.morphemes)


def _with_summaries(result: Result, options: Options) -> Result:
    """Add the tables that sum up each group and all the languages, and the wide form of the rows."""
    views, details, shown = list(result.views), dict(result.details), _shown(result, options)
    is_wide = options.layout == "wide"
    if options.grouping:
        views += [tables.group_view(result, options.grouping, *each, is_wide) for each in shown.items()]
        details["groups"] = [
            row for each in shown.items() for row in tables.group_rows(result, options.grouping, *each)
        ]
    if len(group(result.rows, "language")) > FEW_LANGUAGES:
        views.append(standings(result, next(iter(shown.items()))))
        details["standings"] = list(views[-1].rows)
    return replace(
        result, views=views, details=details, wide_rows=wide_rows(result.rows, list(shown)) if is_wide else None
    )
