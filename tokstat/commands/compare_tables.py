"""The tables that `compare` adds when asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokstat.languages import language_name
from tokstat.measure.distributions import RENYI_POWER
from tokstat.measure.metrics import Row
from tokstat.measure.morphemes import GoldWords
from tokstat.measure.survey import Survey
from tokstat.render.notes import LANGUAGE, TOKENIZER, lossy_notes, spoken_names, word_notes
from tokstat.render.views import Column, View, share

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


@dataclass(frozen=True)
class Yardstick:
    """The baseline's text under the tokenizer that is cheapest on it: one amount of content for every row."""

    language: str
    tokenizer: str
    tokens: int


def metrics_view(rows: Sequence[Row], names: Sequence[str], corpus: str) -> View:
    notes = [*(_NOTES[name] for name in names if name in _NOTES), *lossy_notes(rows)]
    return View(f"More metrics on {corpus}", [TOKENIZER, *(COLUMNS[name] for name in names)], rows, notes, LANGUAGE)


def gini_view(rows: Sequence[Row], corpus: str) -> View:
    names = list(spoken_names(list(dict.fromkeys(row["language"] for row in rows))).values())
    lossy = {row["tokenizer"] for row in rows if row["lossy"]}
    shown = list({row["tokenizer"]: row | {"lossy": row["tokenizer"] in lossy} for row in rows}.values())
    over = ", ".join(names) if len(names) <= _LANGUAGES_NAMED else "all those in this result"
    notes = [
        f"Taken over {len(names)} languages: {over}. 0 means that all cost the same, and {1 - 1 / len(names):.3f} "
        "is the most that so many can give. Compare only figures taken over the same languages.",
    ]
    if lossy:
        notes.append("† Lossy in some of them, which makes those look cheaper than they are.")
    return View(f"Inequality of cost on {corpus}", [TOKENIZER, Column("Gini", "gini", ".3f")], shown, notes)


def _needs_translations(what: str, found: Survey[Any]) -> str:
    if found.not_translations:
        return f"No {what} where the lines are not translations."
    if found.baseline:
        return f"No {what}: every tokenizer here is lossy on the baseline."
    return f"No {what}: that needs parallel text that includes the baseline language."


def context_view(rows: Sequence[Row], context: int, found: Survey[Any], yardstick: Yardstick | None) -> View:
    columns, notes = [TOKENIZER, Column("words that fit", "context_words", ",.0f")], []
    if yardstick:
        baseline = language_name(yardstick.language)
        columns.append(share(f"share of {baseline}", "same_content_share"))
        notes.append(f"Share: of the content that the window holds in {baseline} under {yardstick.tokenizer}.")
    if not yardstick or found.not_translations:
        notes.append(_needs_translations("share of the baseline's content", found))
    has_records = any(own.text.records < own.text.segments for own in found.counts.values())
    columns.append(share(f"{'records' if has_records else 'segments'} that overflow", "overflow_rate"))
    if has_records:
        notes.append("A record, such as a conversation, overflows if its segments together do not fit.")
    notes += [*lossy_notes(rows), *word_notes(rows)]
    return View(f"A context window of {context:,} tokens, on {found.title}", columns, rows, notes, LANGUAGE)


def _amounts(heading: str, field: str, rows: Sequence[Row]) -> Column:
    """Two decimals, or as many as give the smallest amount three digits."""
    smallest = min((row[field] for row in rows if row[field]), default=1)
    return Column(heading, field, f",.{min(max(2, 2 - math.floor(math.log10(smallest))), 12)}f")


def price_view(rows: Sequence[Row], price: float, found: Survey[Any], yardstick: Yardstick | None) -> View:
    columns, notes = [TOKENIZER, _amounts("this text", "cost", rows)], []
    if yardstick:
        columns.append(_amounts("same content", "same_content_cost", rows))
        baseline = language_name(yardstick.language)
        notes.append(f"Same content: what takes a million tokens in {baseline} under {yardstick.tokenizer}.")
    if not yardstick or found.not_translations:
        notes.append(_needs_translations("cost of the same content", found))
    title = f"Cost at {price:,.10g} for a million tokens, on {found.title}"
    return View(title, columns, rows, [*notes, *lossy_notes(rows)], LANGUAGE)


def morpheme_view(scores: Sequence[Row], gold: GoldWords) -> View:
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
    shown, notes = [row | {"lossy": row["morpheme_lossy"]} for row in scores], [note]
    if lossy_notes(shown):
        notes.append("† Lossy: over 1% of these words' characters are lost.")
    return View(f"Morpheme boundaries in {gold.name}", columns, shown, notes)
