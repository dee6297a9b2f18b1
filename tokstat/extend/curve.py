"""Measure a plan on held-out text: the fertility at each size, the lowest possible, and the effect on English."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tokstat.corpus import Batch
from tokstat.extend.plan import Plan
from tokstat.measure.counting import count_text, count_tokens
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import Row, cost, fertility, ratio
from tokstat.measure.words import WordUnit, find_words
from tokstat.tokenizer.base import Tokenizer

RARE_BELOW = 100
"""A token that the corpus holds fewer times than this gives its embedding little to learn from."""
CURVE_POINTS = 7
_MEASURED = ("tokens", "tokens_per_word", "tokens_per_character", "unk_tokens", "lost_character_rate")


def rare_tokens(plan: Plan) -> int:
    return sum(token.count < RARE_BELOW * plan.counted_share for token in plan.tokens)


def curve_sizes(tokens: int) -> list[int]:
    """Return the sizes to measure: round numbers below the plan's size, roughly doubling."""
    sizes = [1, 2, 4, 8, 16, 32, 64, *(125 << doublings for doublings in range(14))]
    return [size for size in sizes if size < tokens][1 - CURVE_POINTS :]


def measure(
    plan: Plan, base: Tokenizer, whole: Tokenizer, texts: list[str], unit: WordUnit
) -> tuple[list[Row], dict[str, Any] | None]:
    """Return a row each for the base, for smaller cuts and for the whole plan; and the text's size and floor."""

    def row(cut: Plan, figures: dict[str, Any]) -> Row:
        # A shortened plan's token counts can be derived from the full plan's only for BPE.
        rare = rare_tokens(cut) if base.algorithm == "bpe" or len(cut.tokens) in (0, len(plan.tokens)) else None
        return {"added_tokens": len(cut.tokens), **{name: figures.get(name) for name in _MEASURED}, "rare_tokens": rare}

    if not texts:
        return [row(plan, {})], None
    batch = Batch(plan.language or "und", texts, "the held-out text")
    words = find_words(batch, unit)
    text = count_text(words, 0)

    def costs(tokenizer: Tokenizer) -> dict[str, Any]:
        return cost(text, count_tokens(words, encode(tokenizer, batch), 0), unit)

    before, after = costs(base), costs(whole)
    undone = None if before["unk_tokens"] else _totals_by_size(plan, whole, texts)
    rows = [row(plan.cut(0), before)]
    for cut in map(plan.cut, curve_sizes(len(plan.tokens))):
        if len(cut.tokens) == rows[-1]["added_tokens"]:
            continue
        if undone and undone[0] == before["tokens"]:
            total = undone[len(cut.tokens)]
            rates = fertility(total, before["words"], before["characters"])
            rows.append(row(cut, before | rates | {"tokens": total}))
        else:
            rows.append(row(cut, costs(cut.apply(base))))
    rows.append(row(plan, after))
    facts = {name: before[name] for name in ("segments", "bytes", "characters", "words", "word_unit")}
    return rows, facts | {"floor": ratio(floor(base, texts, plan.phrases), before["words"])}


def _totals_by_size(plan: Plan, whole: Tokenizer, texts: Sequence[str]) -> list[int] | None:
    """BPE: count the texts' tokens at every size by undoing later merges, without building a tokenizer for each.

    The counts are valid only if undoing every merge gives the base's count. That fails if a new token completed or
    replaced an old one.
    """
    if plan.base.algorithm != "bpe":
        return None
    ids = whole.ids(texts).flat
    made, totals = np.bincount(ids, minlength=plan.size).tolist(), [len(ids)]
    for token in reversed(plan.tokens):
        for parent in token.parents or ():
            made[parent] += made[token.id]
        totals.append(totals[-1] + made[token.id] * (len(token.parents or token.pieces) - 1))
    return totals[::-1]


def floor(base: Tokenizer, texts: Sequence[str], phrases: bool) -> int | None:
    """The fewest tokens that any extension could give: one per pre-token, or per word without a pre-tokenizer."""
    if base.splits_at_spaces:
        return int(base.pretokenize(texts)[1].sum())
    return None if phrases else sum(len(text.split()) for text in texts)


def english_drift(base: Tokenizer, whole: Tokenizer, texts: Sequence[str], corpus: str) -> dict[str, Any]:
    before, after = base.ids(texts).tolist(), whole.ids(texts).tolist()
    changed = sum(old != new for old, new in zip(before, after, strict=True))
    return {"corpus": corpus, "segments": len(texts), "changed": changed, "changed_rate": ratio(changed, len(texts))}
