"""The formula of every metric. docs/metrics.md and docs/more-metrics.md give a worked example of each.

Every rate is a ratio of sums over the corpus. A value that cannot be known is None, never 0.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokstat.corpus.batch import ROLES
from tokstat.measure.counting import ConversationCounts, DetailedCounts, MorphemeCounts, TextCounts, TokenCounts
from tokstat.measure.intervals import ratio_interval, statistic_interval
from tokstat.measure.tally import Blocks, Histogram
from tokstat.measure.words import WordUnit
from tokstat.tokenizer.vocabulary import Vocabulary

Row = dict[str, Any]
"""One line of a result: its fields, by the names that they have in JSON."""

LOSSY_ABOVE = 0.01
RENYI_POWER = 2.5
UNCUT_ABOVE = 0.1
"""Words cannot be found in a text with a larger share of characters that ICU cannot split.

It is low because only about 40% of Shan's characters are specific to it. The rest are Burmese.
"""


def ratio(above: float | None, below: float | None) -> float | None:
    """Divide, or return None if either side is unknown or the divisor is 0."""
    return above / below if above is not None and below else None


def is_lossy(lost_characters: int, visible: int) -> bool:
    """Return whether over 1% of a text's visible characters are lost. A lossy count is shown but never ranked."""
    return lost_characters > LOSSY_ABOVE * visible


def loss(lost_characters: int, visible: int) -> Row:
    """Return the share of a text's visible characters that are lost, and whether that makes its count lossy."""
    return {"lost_character_rate": ratio(lost_characters, visible), "lossy": is_lossy(lost_characters, visible)}


def fertility(tokens: int, words: int | None, characters: int) -> Row:
    """Return the tokens per word and per character."""
    return {"tokens_per_word": ratio(tokens, words), "tokens_per_character": ratio(tokens, characters)}


def word_unit(text: TextCounts, unit: WordUnit) -> str | None:
    """Return what counts as a word in this text: `unit`, "syllable", or None if its words cannot be found."""
    if unit != "unicode":
        return unit
    if text.uncut > UNCUT_ABOVE * text.visible:
        return None
    return "syllable" if text.syllabic > 0.5 * text.visible else unit


# The default metrics of `compare` and `scripts`


def rates(
    *,
    characters: int,
    visible: int,
    words: int | None,
    tokens: int,
    unk_tokens: int,
    partial_tokens: int,
    lost_characters: int,
    split_words: int,
) -> Row:
    """Return fertility and the other rates of a text or a script, with the counts behind them."""
    return {
        "characters": characters,
        "words": words,
        "tokens": tokens,
        **fertility(tokens, words, characters),
        "unk_tokens": unk_tokens,
        "unk_rate": ratio(unk_tokens, tokens),
        "lost_characters": lost_characters,
        **loss(lost_characters, visible),
        "partial_tokens": partial_tokens,
        "partial_character_rate": ratio(partial_tokens, tokens),
        "split_words": None if words is None else split_words,
        "split_word_rate": ratio(split_words, words),
    }


def cost(text: TextCounts, counts: TokenCounts, unit: WordUnit) -> Row:
    """Return the size of a text and its `rates` under one tokenizer."""
    found_unit = word_unit(text, unit)
    return {"segments": text.segments, "bytes": text.bytes, "word_unit": found_unit or unit} | rates(
        characters=text.characters,
        visible=text.visible,
        words=text.words if found_unit else None,
        tokens=counts.tokens,
        unk_tokens=counts.unk_tokens,
        partial_tokens=counts.partial_tokens,
        lost_characters=counts.lost_characters,
        split_words=counts.split_words,
    )


def premium(counts: TokenCounts, baseline: TokenCounts | None, seed: int) -> Row:
    """Divide a language's tokens by the baseline language's tokens on the same segments, with a 95% interval."""
    interval = baseline and ratio_interval(counts.blocks.units(), baseline.blocks.units(), seed)
    low, high = interval or (None, None)
    return {
        "premium": ratio(counts.tokens, baseline.tokens if baseline else None),
        "premium_low": low,
        "premium_high": high,
    }


def conversation_cost(counts: ConversationCounts | None) -> Row:
    """Return the tokens of each role, and the conversations' lengths in tokens. All are None if there are none."""
    by_role = counts.by_role.tolist() if counts else [None] * len(ROLES)
    return {
        "conversations": counts and int(counts.lengths.counts.sum()),
        **{f"{role}_tokens": tokens for role, tokens in zip(ROLES, by_role, strict=True)},
        "conversation_median": counts and counts.lengths.quantile(0.5),
        "conversation_p95": counts and counts.lengths.quantile(0.95),
    }


def oversegmentation(script: Mapping[str, int], baseline: Mapping[str, int] | None) -> float | None:
    """Divide a script's tokens per character by those of the baseline language's main script."""
    if baseline is None:
        return None
    return ratio(ratio(script["tokens"], script["characters"]), ratio(baseline["tokens"], baseline["characters"]))


# `compare --metrics`


def renyi_efficiency(ids: Histogram, size: int, power: float = RENYI_POWER) -> float | None:
    """Divide the Rényi entropy of the token frequencies by that of `size` equally frequent tokens."""
    if not len(ids.keys) or size < 2:
        return None
    shares = ids.counts / ids.counts.sum()
    highest = shares.max()
    if math.isclose(power, 1, abs_tol=1e-8):  # the limit is Shannon's entropy
        entropy = -np.sum(shares * np.log(shares))
    elif power > 1e15:  # the limit is the min-entropy
        entropy = -np.log(highest)
    else:  # the highest share is taken out of the sum, which would underflow at a high power
        entropy = (power * np.log(highest) + np.log(np.sum((shares / highest) ** power))) / (1 - power)
    return abs(float(entropy / np.log(size)))  # a text of one token would give -0.0


def vocabulary_size(vocabulary: Vocabulary) -> int:
    """Count the tokens, special ones included. An id that no token has is not counted."""
    return int(np.count_nonzero((vocabulary.lengths > 0) | ~vocabulary.special))


def utilisation(ids: Histogram, vocabulary: Vocabulary) -> Row:
    """Return how many of the vocabulary's tokens occur in a text. UNK does not count."""
    used, size = int(np.count_nonzero(~vocabulary.special[ids.keys])), vocabulary_size(vocabulary)
    return {"vocabulary_size": size, "tokens_used": used, "vocabulary_utilisation": used / size}


def mean_token_rank(ids: Histogram) -> float | None:
    """Rank the distinct tokens by frequency, from 1, and return the mean rank over the text."""
    if not len(ids.keys):
        return None
    return float(np.average(np.arange(1, len(ids.keys) + 1), weights=np.sort(ids.counts)[::-1]))


def gini(costs: ArrayLike) -> float | None:
    """Divide half the mean absolute difference between two costs by the mean cost. Equal costs give 0."""
    ordered = np.sort(costs)
    size, total = len(ordered), ordered.sum()
    if size < 2 or not total:
        return None
    return float(np.sum((2 * np.arange(size) + 1 - size) * ordered) / (size * total))


def inequality(languages: Sequence[Blocks], seed: int) -> Row:
    """Return the Gini coefficient of one tokenizer's counts of a parallel text, with a 95% interval."""
    blocks = np.column_stack([own.units() for own in languages]).astype(np.float64)
    bounds = (0.0, 1 - 1 / len(languages))
    interval = statistic_interval(blocks[blocks.any(axis=1)], lambda costs: gini(costs) or 0.0, seed, bounds)
    low, high = interval or (None, None)
    return {"gini": gini(blocks.sum(axis=0)), "gini_low": low, "gini_high": high}


@dataclass(frozen=True)
class Measured:
    """What an optional metric is computed from: one language's text under one tokenizer."""

    text: TextCounts
    counts: TokenCounts
    vocabulary: Vocabulary
    renyi_power: float = RENYI_POWER

    @property
    def detail(self) -> DetailedCounts:
        """The further counts. They are made only for a metric that `needs` them."""
        assert isinstance(self.counts, DetailedCounts)
        return self.counts


@dataclass(frozen=True)
class Metric:
    """A figure that `compare` can show. Its `formula` returns fields for a row, one of which has the metric's name."""

    heading: str
    spec: str
    """How its column is formatted, as in `render.views.Column`."""
    formula: Callable[[Measured], Row] | None = None
    """None for a metric that every row has."""
    best: Literal["lowest", "highest"] = "lowest"
    note: str = ""
    """Printed under the table. A key of the signature in braces stands for its value."""
    alias: str | None = None
    """Another name that --metrics also accepts."""
    needs: Literal["ids", "graphemes"] | None = None


DEFAULT_METRICS = {
    "premium": Metric("premium", ".2f"),
    "tokens": Metric("tokens", ","),
    "tokens_per_word": Metric("tokens per word", ".2f", alias="fertility"),
    "tokens_per_character": Metric("tokens per character", ".3f"),
    "unk_rate": Metric("UNK rate", "%"),
    "lost_character_rate": Metric("lost characters", "%"),
    "partial_character_rate": Metric("tokens that hold part of a character", "%"),
    "split_word_rate": Metric("split words", "%"),
}
"""The metrics that every row has. Naming one in --metrics chooses it for --layout wide."""

METRICS = {
    "bytes_per_token": Metric(
        formula=lambda of: {"bytes_per_token": ratio(of.text.bytes, of.counts.tokens)},
        heading="bytes per token",
        spec=".2f",
        best="highest",
    ),
    "characters_per_token": Metric(
        formula=lambda of: {"characters_per_token": ratio(of.text.characters, of.counts.tokens)},
        heading="chars per token",
        spec=".2f",
        best="highest",
        alias="chars_per_token",
    ),
    "split_grapheme_rate": Metric(
        formula=lambda of: {
            "split_graphemes": of.detail.split_graphemes,
            "split_grapheme_rate": ratio(of.detail.split_graphemes, of.counts.tokens),
        },
        heading="split graphemes",
        spec="%",
        note="Split graphemes: tokens that start inside what a reader sees as one character.",
        alias="graphemes",
        needs="graphemes",
    ),
    "renyi_efficiency": Metric(
        formula=lambda of: {
            "renyi_efficiency": renyi_efficiency(of.detail.ids, vocabulary_size(of.vocabulary), of.renyi_power),
            "renyi_efficiency_observed": renyi_efficiency(of.detail.ids, len(of.detail.ids.keys), of.renyi_power),
        },
        heading="Rényi efficiency",
        spec=".3f",
        best="highest",
        note="Rényi efficiency: entropy (power {renyi_power}) over log of the full vocabulary size.",
        alias="renyi",
        needs="ids",
    ),
    "vocabulary_utilisation": Metric(
        formula=lambda of: utilisation(of.detail.ids, of.vocabulary),
        heading="vocabulary used",
        spec="%",
        best="highest",
        note="Vocabulary used grows with the amount of text.",
        alias="utilisation",
        needs="ids",
    ),
    "mean_token_rank": Metric(
        formula=lambda of: {"mean_token_rank": mean_token_rank(of.detail.ids)},
        heading="mean rank",
        spec=",.1f",
        best="highest",
        note="Mean rank: tokens are ranked by frequency in this text; higher means more varied.",
        alias="rank",
        needs="ids",
    ),
}
"""The optional metrics of one language under one tokenizer. A new one is one more entry.

`gini` is not here, since it is taken over all the languages and has a table of its own.
"""


# `compare --context`, `--price` and `--morphemes`


def context_fit(row: Row, window: int, largest: int, record_lengths: Histogram, reference_tokens: int | None) -> Row:
    """Return how much of a `compare` row's text fits in a context window.

    `reference_tokens` is the baseline's count under the tokenizer that is cheapest on it. Unlike the premium's divisor,
    it is the same for every row, so the `same_content` fields can be compared across tokenizers. For the same reason,
    the share is of the content that the `largest` of the tokenizers' windows holds.
    """
    overflowing = int(record_lengths.counts[record_lengths.keys > window].sum())
    return {
        "context": window,
        "context_words": ratio(window, row["tokens_per_word"]),
        "context_share": ratio(1, row["premium"]),
        "same_content_share": ratio(window / largest, ratio(row["tokens"], reference_tokens)),
        "overflow_rate": ratio(overflowing, int(record_lengths.counts.sum())),
    }


def cost_at_price(row: Row, price: float, reference_tokens: int | None) -> Row:
    """Return what a `compare` row's text costs at `price` per million tokens. `context_fit` explains the reference."""
    relative = ratio(row["tokens"], reference_tokens)
    return {
        "price": price,
        "cost": price * row["tokens"] / 1e6,
        "cost_per_million_baseline_tokens": None if row["premium"] is None else price * row["premium"],
        "same_content_cost": None if relative is None else price * relative,
    }


def morph_score(counts: MorphemeCounts) -> Row:
    """Return MorphScore and its precision. As in MorphScore, a word that is one token is not scored."""
    return {
        "morpheme_words": counts.words,
        "morpheme_split_words": counts.split_words,
        "morph_score": ratio(counts.gold_boundaries, counts.split_words),
        "morph_precision": ratio(counts.gold_boundaries, counts.boundaries),
        "morpheme_lossy": is_lossy(counts.lost_characters, counts.characters),
    }


# `words` and `vocab`


def word_cost(count: int, tokens: int, extra_tokens: int, text_tokens: int) -> Row:
    """Return the cost of a word that occurs `count` times. Extra tokens are those beyond the first of each use."""
    return {
        "count": count,
        "tokens": tokens,
        "tokens_per_word": tokens / count,
        "extra_tokens": extra_tokens,
        "extra_share": ratio(extra_tokens, text_tokens),
    }


def overlap(first: set[bytes], second: set[bytes]) -> Row:
    """Return how many tokens two vocabularies share, as a count, as a share of each, and as the Jaccard index."""
    shared = len(first & second)
    return {
        "shared_tokens": shared,
        "share_of_tokenizer": ratio(shared, len(first)),
        "share_of_other": ratio(shared, len(second)),
        "jaccard": ratio(shared, len(first) + len(second) - shared),
    }


def jensen_shannon(histograms: Sequence[Histogram]) -> NDArray[np.float64]:
    """Return the divergence in bits between each pair of histograms: 0 if they are equal, 1 if they share no key.

    Only shared keys take it below 1, so a pair takes time in proportion to one histogram. An empty histogram gives NaN.
    """
    shares = [histogram.counts / histogram.counts.sum() for histogram in histograms]
    divergences = np.zeros((len(histograms), len(histograms)))
    size = 1 + max(histogram.keys.max(initial=0) for histogram in histograms)
    for row, histogram in enumerate(histograms):
        dense = np.zeros(size)
        dense[histogram.keys] = shares[row]
        for column in range(row):
            theirs = dense.take(histograms[column].keys)
            p, q = theirs[theirs > 0], shares[column][theirs > 0]
            divergences[row, column] = 1 + np.sum(p * np.log2(p / (p + q)) + q * np.log2(q / (p + q))) / 2
    empty = np.array([not len(histogram.keys) for histogram in histograms])
    divergences[empty] = np.nan
    return np.clip(divergences + divergences.T, 0, 1)
