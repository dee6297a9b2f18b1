"""Measure a plan on held-out text: the fertility at each size and in each language, and the lowest possible."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tokstat.corpus import Batch
from tokstat.extend.plan import Plan
from tokstat.extend.rarity import rare_tokens, round_sizes
from tokstat.extend.whole_words import try_widening, word_pattern
from tokstat.measure.counting import count_text, count_tokens
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import Row, cost, fertility, ratio
from tokstat.measure.words import WordUnit, find_words
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.configs import text_config
from tokstat.tokenizer.model_folder import ModelFolder

CURVE_POINTS = 7
_MEASURED = ("tokens", "tokens_per_word", "tokens_per_character", "unk_tokens", "lost_character_rate")
_WIDTHS = ("embedding_size", "word_embed_proj_dim", "hidden_size", "n_embd", "d_model", "dim")
"""The names that transformers' configs have for an embedding's width. The first two override the model's."""


def _coster(language: str, texts: list[str], unit: WordUnit) -> Callable[[Tokenizer], dict[str, Any]]:
    """Return a function that gives the figures of `compare` for these texts."""
    batch = Batch(language, texts, "the held-out text")
    words = find_words(batch, unit)
    text = count_text(words, 0)
    return lambda tokenizer: cost(text, count_tokens(words, encode(tokenizer, batch), 0), unit)


def measure(
    plan: Plan, base: Tokenizer, whole: Tokenizer, texts: list[str], unit: WordUnit, train_tokens: int | None = None
) -> tuple[list[Row], dict[str, Any] | None]:
    """Return a row each for the base, for smaller cuts and for the whole plan; and the text's size and floors."""

    def row(cut: Plan, figures: dict[str, Any]) -> Row:
        # A shortened plan's token counts can be derived from the full plan's only for BPE.
        is_known = base.algorithm == "bpe" or len(cut.tokens) in (0, len(plan.tokens))
        measured = {name: figures.get(name) for name in _MEASURED}
        rare = rare_tokens(cut, train_tokens) if is_known else None
        return {"added_tokens": len(cut.tokens), **measured, "rare_tokens": rare}

    if not texts:
        return [row(plan, {})], None
    costs, wide = _coster(plan.language or "und", texts, unit), plan.widened(base)
    before, after = costs(base), costs(whole)
    undone = None if before["unk_tokens"] else _totals_by_size(plan, whole, texts)
    if undone and undone[0] != (len(wide.ids(texts).flat) if plan.pattern else before["tokens"]):
        undone = None
    rows, cut = [row(plan, after)], plan
    for size in round_sizes(len(plan.tokens))[:-CURVE_POINTS:-1]:
        cut = cut.cut(size)
        if len(cut.tokens) in (0, rows[0]["added_tokens"]):
            continue
        if undone:
            total = undone[len(cut.tokens)]
            rates = fertility(total, before["words"], before["characters"])
            rows.insert(0, row(cut, before | rates | {"tokens": total}))
        else:
            rows.insert(0, row(cut, costs(cut.apply(base))))
    facts = {name: before[name] for name in ("segments", "bytes", "characters", "words", "word_unit")}
    floors = {"floor": floor(plan, base, texts), "whole_words_floor": whole_words_floor(plan, base, texts)}
    floors["base_floor"] = sum(base.count_pretokens(texts)) if plan.pattern else None
    facts |= {name: ratio(tokens, before["words"]) for name, tokens in floors.items()}
    return [row(replace(plan, tokens=()), before), *rows], facts


def by_language(
    plan: Plan, base: Tokenizer, whole: Tokenizer, held_out: Mapping[str, list[str]], unit: WordUnit
) -> list[Row]:
    """Return a row for each language, if there are several. A token counts for the language that uses it most."""
    counted = {text.language: text for text in plan.counted}
    languages = sorted({*held_out, *(counted if len(counted) > 1 else ())})
    new, length = Counter(token.language for token in plan.tokens), sum(t.tokens * t.weight for t in plan.counted)
    rows = []
    for language in languages if len(languages) > 1 else ():
        costs = _coster(language, held_out[language], unit) if held_out.get(language) else lambda _: {}
        before, after, text = costs(base), costs(whole), counted.get(language)
        rows.append(
            {
                "language": language,
                "share": text and text.tokens * text.weight / length,
                "new_tokens": text and new[language] + new[None],
                "segments": before.get("segments", 0),
                "word_unit": before.get("word_unit"),
                **{f"{name}_before": before.get(name) for name in ("tokens", "tokens_per_word")},
                **{f"{name}_after": after.get(name) for name in ("tokens", "tokens_per_word")},
            }
        )
    return rows


def added_parameters(plan: Plan, model: ModelFolder | None, added: int) -> int | None:
    """The parameters that the first `added` tokens add to the model, before any padding. None if it has no config."""
    config = {**model.config, **text_config(model.config)} if model else {}
    width = next((config[name] for name in _WIDTHS if name in config), None)
    if not model or not model.vocab_size or type(width) is not int:
        return None
    rows = 0 if plan.replacing or not added else max(0, plan.tokens[added - 1].id + 1 - model.vocab_size)
    return rows * width * (1 if model.config.get("tie_word_embeddings", config.get("tie_word_embeddings", True)) else 2)


def _totals_by_size(plan: Plan, whole: Tokenizer, texts: Sequence[str]) -> list[int] | None:
    """BPE: count the texts' tokens at every size by undoing later merges, without building a tokenizer for each.

    The counts are valid only if undoing every merge gives the base's count. That fails if a new token completed or
    replaced an old one. With required words, a cut is not the plan's first tokens.
    """
    if plan.base.algorithm != "bpe" or any(token.required for token in plan.tokens):
        return None
    ids = whole.ids(texts).flat
    made, totals = np.bincount(ids, minlength=plan.size).tolist(), [len(ids)]
    for token in reversed(plan.tokens):
        for parent in token.parents or ():
            made[parent] += made[token.id]
        totals.append(totals[-1] + made[token.id] * (len(token.parents or token.pieces) - 1))
    return totals[::-1]


def floor(plan: Plan, base: Tokenizer, texts: Sequence[str]) -> int | None:
    """The fewest tokens that any extension could give: one per pre-token, or per word without a pre-tokenizer."""
    if plan.pattern or base.byte_level or base.splits_at_spaces:
        return sum(plan.widened(base).count_pretokens(texts))
    return None if plan.phrases else sum(len(text.split()) for text in texts)


def whole_words_floor(plan: Plan, base: Tokenizer, texts: Sequence[str]) -> int | None:
    """The floor that `--whole-words` would allow. None if the plan has it, or the base has no pattern to widen."""
    wide = None if plan.pattern else try_widening(base, word_pattern(base, plan.scripts, False), plan.scripts)
    return sum(wide.count_pretokens(texts)) if wide else None
