"""`tokstat compare`: what a language costs under each tokenizer."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

from tokstat.analyses.extras import Extras
from tokstat.analyses.inputs import DEFAULT_BASELINE, open_inputs
from tokstat.analyses.layout import LANGUAGE, TOKENIZER, lossy_notes, share, word_notes
from tokstat.analyses.verdicts import judge, summarise
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.feedback import notice
from tokstat.languages import language_name
from tokstat.loaders import TokenizerSpecs
from tokstat.measure.counting import TokenCounts
from tokstat.measure.metrics import cost, premium
from tokstat.measure.words import WordUnit
from tokstat.result import UNKNOWN, Column, Result, Row, View, label
from tokstat.survey import Engine, Survey, survey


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
    return extras.added_to(comparison(found, failures), found)


def check_baseline(opened: Corpus, baseline: str | None) -> None:
    """Refuse a baseline that the user named and the corpus cannot serve."""
    if baseline and not (opened.parallel and opened.baseline):
        lack = f"has no {baseline}" if opened.parallel else "is not parallel text (for LANG=PATH files, add --parallel)"
        raise TokstatError(f"there can be no premiums against {baseline}: {opened.name} {lack}.")


def comparison(found: Survey[TokenCounts], failures: Sequence[str] = ()) -> Result:
    corpus = found.corpus
    baseline = corpus.baseline if corpus.parallel else None
    rows: list[Row] = []
    verdicts = []
    yardsticks = _whole_baselines(found, baseline) if baseline else {}
    for language in found.languages:
        counts = found.counts[language]
        costs = {name: cost(counts.text, tokens, found.words) for name, tokens in counts.by_tokenizer.items()}
        for name, tokens in counts.by_tokenizer.items():
            against = yardsticks.get(name)
            rows.append(
                {"tokenizer": name, "language": language} | costs[name] | premium(tokens, against, corpus.reading.seed)
            )
        whole = {name: tokens for name, tokens in counts.by_tokenizer.items() if not costs[name]["lossy"]}
        verdicts.append(judge(language, whole, corpus.reading.seed))
    details: dict[str, Any] = {"verdicts": list(map(asdict, verdicts)), "credit": corpus.credit or None}
    summary = summarise(verdicts) if len(found.tokenizers) > 1 else []
    several = len(found.tokenizers) > 1 and len(found.languages) > 1
    view = _view(rows, corpus, baseline, _cheapest(rows) if several else set())
    return Result(rows, found.signature(baseline=baseline), [view], summary, details, failures)


def _whole_baselines(found: Survey[TokenCounts], baseline: str) -> dict[str, TokenCounts]:
    """A tokenizer that loses the baseline's text has no count of it to divide by."""
    counts = found.counts[baseline]
    lossy = [name for name, tokens in counts.by_tokenizer.items() if cost(counts.text, tokens, found.words)["lossy"]]
    if lossy:
        notice(f"No premiums under {', '.join(lossy)}: over 1% of the baseline, {language_name(baseline)}, is lost.")
    return {name: tokens for name, tokens in counts.by_tokenizer.items() if name not in lossy}


def _interval(row: Row) -> str:
    return UNKNOWN if row["premium_low"] is None else f"{row['premium_low']:.2f}–{row['premium_high']:.2f}"


def _cheapest(rows: Sequence[Row]) -> set[tuple[str, str]]:
    """Each language with its cheapest tokenizer, or with all those that tie."""
    ranked = sorted((row for row in rows if not row["lossy"]), key=lambda row: -row["tokens"])
    fewest = {row["language"]: row["tokens"] for row in ranked}
    return {(row["language"], row["tokenizer"]) for row in ranked if row["tokens"] == fewest[row["language"]]}


def _view(rows: list[Row], corpus: Corpus, baseline: str | None, cheapest: set[tuple[str, str]]) -> View:
    def name(row: Row) -> str:
        return TOKENIZER.cell(row) + " *" * ((row["language"], row["tokenizer"]) in cheapest)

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
    if baseline:
        note = f"Premium: tokens over those of the same text in {language_name(baseline)}."
    elif corpus.parallel:
        note = "No premiums: the corpus has no English. --baseline chooses another language."
    else:
        hint = " If these are translations, line for line, add --parallel." * (len(corpus.languages) > 1)
        note = f"No premiums: they need parallel text.{hint}"
    notes = [note, *["* Cheapest: the fewest tokens for this language."] * bool(cheapest)]
    return View(
        f"Token cost on {corpus.name}", columns, rows, [*notes, *lossy_notes(rows), *word_notes(rows)], LANGUAGE
    )
