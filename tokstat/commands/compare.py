"""`tokstat compare`: what a language costs under each tokenizer."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

from tokstat.commands.compare_extras import Extras
from tokstat.commands.inputs import DEFAULT_BASELINE, files_of, open_inputs
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.languages import language_name
from tokstat.measure.counting import TokenCounts
from tokstat.measure.metrics import Row, cost, premium
from tokstat.measure.ranking import cheapest, judge, whole_counts
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.words import WordUnit
from tokstat.progress import notice
from tokstat.render.notes import LANGUAGE, TOKENIZER, lossy_notes, premium_caveat, withheld_notes, word_notes
from tokstat.render.verdicts import summarise
from tokstat.render.views import UNKNOWN, Column, View, label, share
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs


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
    """One row for each language and tokenizer. The arguments are the command's options.

    A tokenizer that cannot be loaded is named in the result's `failures`, and the others are still measured.
    """
    extras = Extras.of(metrics, context, price, morphemes, reading.get("encoding"))
    opened, loaded, failures = open_inputs(
        languages, tokenizers, corpus, pattern, reading, baseline or DEFAULT_BASELINE
    )
    check_baseline(opened, baseline)
    extras = extras.supported_by(opened)
    found = survey(opened, loaded, extras.count, words, engine, cluster)
    result = comparison(found, failures)
    tell_lost_baseline(result)
    return extras.added_to(result, found)


def check_baseline(opened: Corpus, baseline: str | None) -> None:
    """Refuse a baseline that the user named and the corpus cannot serve."""
    if baseline and not (opened.parallel and opened.baseline):
        lack = f"has no {baseline}" if opened.parallel else "is not parallel text (for LANG=PATH files, add --parallel)"
        raise TokstatError(f"there can be no premiums against {baseline}: {opened.name} {lack}.")


def comparison(found: Survey[TokenCounts], failures: Sequence[str] = ()) -> Result:
    corpus, baseline = found.corpus, found.baseline
    rows: list[Row] = []
    verdicts = []
    # A tokenizer that loses the baseline's text has no count of it to divide by.
    yardsticks = whole_counts(found, baseline) if baseline else {}
    for language in found.languages:
        counts = found.counts[language]
        for name, tokens in counts.by_tokenizer.items():
            against = None if language in found.not_translations else yardsticks.get(name)
            rows.append(
                {"tokenizer": name, "language": language}
                | cost(counts.text, tokens, found.words)
                | premium(tokens, against, corpus.reading.seed)
            )
        verdicts.append(judge(language, whole_counts(found, language), corpus.reading.seed))
    details: dict[str, Any] = {
        "verdicts": list(map(asdict, verdicts)),
        "credit": corpus.credit or None,
        "corpus_title": found.title,
        "not_translations": dict(found.not_translations),
        "lossy_on_baseline": [each.name for each in found.tokenizers if baseline and each.name not in yardsticks],
    }
    summary = summarise(verdicts) if len(found.tokenizers) > 1 else []
    result = Result(rows, found.signature(baseline=baseline), [], summary, details, failures)
    return replace(result, views=[_view(result, found)], inputs=files_of(corpus, found.tokenizers))


def tell_lost_baseline(result: Result) -> None:
    """A notice too, since CSV has no room for the table's notes."""
    if result.details["lossy_on_baseline"]:
        notice(withheld_notes(result)[-1])


def _interval(row: Row) -> str:
    return UNKNOWN if row["premium_low"] is None else f"{row['premium_low']:.2f}–{row['premium_high']:.2f}"


def _premium_notes(found: Survey[TokenCounts]) -> list[str]:
    if baseline := found.baseline:
        meaning = f"Premium: tokens over those of the same text in {language_name(baseline)}."
        has_rivals = len(found.tokenizers) > 1 and found.languages != [baseline]
        return [f"{meaning} {premium_caveat(baseline)}" if has_rivals else meaning]
    if found.not_translations:
        return []
    if found.corpus.parallel:
        return ["No premiums: the corpus has no English. --baseline chooses another language."]
    hint = " If these are translations, line for line, add --parallel." if len(found.corpus.languages) > 1 else ""
    return [f"No premiums: they need parallel text.{hint}"]


def _view(result: Result, found: Survey[TokenCounts]) -> View:
    rows, baseline = result.rows, found.baseline
    starred = cheapest(rows) if len(found.tokenizers) > 1 and len(found.languages) > 1 else set()

    def name(row: Row) -> str:
        return TOKENIZER.cell(row) + (" *" if (row["language"], row["tokenizer"]) in starred else "")

    premiums = [Column("premium", "premium", ".2f"), Column("95% interval", _interval)] if baseline else []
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
    notes = [*_premium_notes(found), *withheld_notes(result)]
    if starred:
        notes.append("* Cheapest: the fewest tokens for this language.")
    return View(
        f"Token cost on {found.title}", columns, rows, [*notes, *lossy_notes(rows), *word_notes(rows)], LANGUAGE
    )
