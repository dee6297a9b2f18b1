"""The tables that `compare` adds when asked."""

import math
from collections.abc import Sequence

from tokstat.analyses.layout import LANGUAGE, TOKENIZER, lossy_notes, share, word_notes
from tokstat.analyses.verdicts import spoken_names
from tokstat.measure.distributions import RENYI_POWER
from tokstat.measure.morphemes import GoldWords
from tokstat.result import Column, Row, View

COLUMNS = {
    "bytes_per_token": Column("bytes per token", "bytes_per_token", ".2f"),
    "characters_per_token": Column("chars per token", "characters_per_token", ".2f"),
    "renyi_efficiency": Column("Rényi efficiency", "renyi_efficiency", ".3f"),
    "vocabulary_utilisation": share("vocabulary used", "vocabulary_utilisation"),
    "mean_token_rank": Column("mean rank", "mean_token_rank", ",.1f"),
}
_NOTES = {
    "renyi_efficiency": f"Rényi efficiency: entropy (power {RENYI_POWER}) over log of the full vocabulary size.",
    "vocabulary_utilisation": "Vocabulary used grows with the amount of text.",
    "mean_token_rank": "Mean rank: of tokens by frequency in this text; higher is more varied.",
}
_LANGUAGES_NAMED = 12


def metrics_view(rows: Sequence[Row], names: Sequence[str]) -> View:
    notes = [*(_NOTES[name] for name in names if name in _NOTES), *lossy_notes(rows)]
    return View("More metrics", [TOKENIZER, *(COLUMNS[name] for name in names)], rows, notes, LANGUAGE)


def _by_tokenizer(rows: Sequence[Row], lossy_field: str) -> list[Row]:
    """One row of each tokenizer, marked if any of its rows is."""
    lossy = {row["tokenizer"] for row in rows if row[lossy_field]}
    return list({row["tokenizer"]: row | {"lossy": row["tokenizer"] in lossy} for row in rows}.values())


def gini_view(rows: Sequence[Row]) -> View:
    names = list(spoken_names(list(dict.fromkeys(row["language"] for row in rows))).values())
    shown = _by_tokenizer(rows, "lossy")
    over = ", ".join(names) if len(names) <= _LANGUAGES_NAMED else "all those in this result"
    notes = [
        f"Taken over {len(names)} languages: {over}. 0 means that all cost the same, and {1 - 1 / len(names):.3f} "
        "is the most that so many can give. Compare only figures taken over the same languages.",
        *["† Lossy in some of them, which makes those look cheaper than they are."] * bool(lossy_notes(rows)),
    ]
    return View("Inequality of cost", [TOKENIZER, Column("Gini", "gini", ".3f")], shown, notes)


def context_view(rows: Sequence[Row], context: int, baseline: str | None) -> View:
    columns = [
        TOKENIZER,
        Column("words that fit", "context_words", ",.0f"),
        *[share(f"share of {baseline}", "context_share")] * bool(baseline),
        share("segments that overflow", "overflow_rate"),
    ]
    if baseline:
        note = f"Share: of the content that the window holds in {baseline}, under the same tokenizer."
    else:
        note = "No share of the baseline's content: that needs parallel text that includes the baseline language."
    notes = [note, *lossy_notes(rows), *word_notes(rows)]
    return View(f"A context window of {context:,} tokens", columns, rows, notes, LANGUAGE)


def _amounts(heading: str, field: str, rows: Sequence[Row]) -> Column:
    """Two decimals, or as many as give the smallest amount three digits."""
    smallest = min((row[field] for row in rows if row[field]), default=1)
    return Column(heading, field, f",.{min(max(2, 2 - math.floor(math.log10(smallest))), 12)}f")


def price_view(rows: Sequence[Row], price: float, baseline: str | None) -> View:
    columns = [TOKENIZER, _amounts("this corpus", "cost", rows)]
    if baseline:
        columns.append(_amounts("same content", "cost_per_million_baseline_tokens", rows))
        note = f"Same content: what takes a million tokens in {baseline}, under the same tokenizer."
    else:
        note = "No cost of the same content: that needs parallel text that includes the baseline language."
    return View(f"Cost at {price:,.10g} for a million tokens", columns, rows, [note, *lossy_notes(rows)], LANGUAGE)


def morpheme_view(rows: Sequence[Row], gold: GoldWords) -> View:
    columns = [
        TOKENIZER,
        Column("words", "morpheme_words", ","),
        Column("split", "morpheme_split_words", ","),
        Column("MorphScore", "morph_score", ".3f"),
        Column("precision", "morph_precision", ".3f"),
    ]
    note = (
        "MorphScore: the share of split words with a token boundary at the gold one. Cutting everywhere would score "
        "1, so read it beside precision: the share of token boundaries that are gold."
    )
    shown = _by_tokenizer(rows, "morpheme_lossy")
    notes = [note, *["† Lossy: over 1% of these words' characters are lost."] * bool(lossy_notes(shown))]
    return View(f"Morpheme boundaries in {gold.name}", columns, shown, notes)
