"""The metrics of a row, each a ratio of sums. docs/metrics.md gives a worked example of each."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass


from tokstat.measure.counting import TextCounts, TokenCounts
from tokstat.measure.intervals import ratio_interval
from tokstat.measure.words import WordUnit

LOSSY_ABOVE = 0.01


def ratio(above: float | None, below: float | None) -> float | None:
    """Unknown where either is unknown or there is nothing to divide by."""
    return above / below if above is not None and below else None


def word_unit(text: TextCounts, unit: WordUnit) -> str | None:
    """What a word is in this text; None where its words cannot be found."""
    if unit != "unicode":
        return unit
    if text.uncut > 0.1 * text.visible:  # about two in five of Shan's characters are its own, the rest Burmese's
        return None
    return "syllable" if text.syllabic > 0.5 * text.visible else unit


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
) -> dict[str, Any]:
    """What a `compare` row and a `scripts` row share."""
    lost_character_rate = ratio(lost_characters, visible)
    return {
        "characters": characters,
        "words": words,
        "tokens": tokens,
        "tokens_per_word": ratio(tokens, words),
        "tokens_per_character": ratio(tokens, characters),
        "unk_tokens": unk_tokens,
        "unk_rate": ratio(unk_tokens, tokens),
        "lost_characters": lost_characters,
        "lost_character_rate": lost_character_rate,
        "lossy": (lost_character_rate or 0) > LOSSY_ABOVE,
        "partial_tokens": partial_tokens,
        "partial_character_rate": ratio(partial_tokens, tokens),
        "split_words": None if words is None else split_words,
        "split_word_rate": ratio(split_words, words),
    }


def cost(text: TextCounts, counts: TokenCounts, unit: WordUnit) -> dict[str, Any]:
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


def premium(counts: TokenCounts, baseline: TokenCounts | None, seed: int) -> dict[str, float | None]:
    """Tokens over the baseline language's tokens on the same segments."""
    interval = baseline and ratio_interval(counts.blocks.units(), baseline.blocks.units(), seed)
    low, high = interval or (None, None)
    return {
        "premium": ratio(counts.tokens, baseline.tokens if baseline else None),
        "premium_low": low,
        "premium_high": high,
    }


Row = dict[str, Any]
