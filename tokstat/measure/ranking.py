"""Which tokenizer is cheapest for a language, and whether its lead is more than chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tokstat.measure.counting import TokenCounts
from tokstat.measure.intervals import SIGNIFICANCE, paired_p_value
from tokstat.measure.metrics import Row, cost
from tokstat.measure.survey import Survey


@dataclass(frozen=True)
class Verdict:
    """Cheapest means fewest tokens on the same text, among the tokenizers that are not lossy."""

    language: str
    cheapest: str | None = None
    runner_up: str | None = None
    saving: float | None = None
    """The share of the runner-up's tokens that the cheapest saves; 0 for a tie."""
    p_value: float | None = None
    significant: bool | None = None
    tied: list[str] = field(default_factory=list)
    """All the tokenizers that share the fewest tokens, if several do."""


def whole_counts(found: Survey[TokenCounts], language: str) -> dict[str, TokenCounts]:
    """A language's counts under the tokenizers that are not lossy on it."""
    own = found.counts[language]
    return {
        name: counts for name, counts in own.by_tokenizer.items() if not cost(own.text, counts, found.words)["lossy"]
    }


def judge(language: str, candidates: Mapping[str, TokenCounts], seed: int) -> Verdict:
    ranked = sorted(candidates, key=lambda name: candidates[name].tokens)
    if len(ranked) < 2:
        return Verdict(language, ranked[0] if ranked else None)
    first, second = candidates[ranked[0]], candidates[ranked[1]]
    p_value = paired_p_value(first.blocks.units(), second.blocks.units(), seed)
    significant = None if p_value is None else p_value < SIGNIFICANCE
    saving = 1 - first.tokens / second.tokens if second.tokens else 0.0
    tied = [name for name in ranked if candidates[name].tokens == first.tokens] if saving == 0 else []
    return Verdict(language, ranked[0], ranked[1], saving, p_value, significant, tied)


def cheapest(rows: Sequence[Row]) -> set[tuple[str, str]]:
    """Each language of `compare`'s rows with its cheapest tokenizer, or with all those that tie."""
    ranked = sorted((row for row in rows if not row["lossy"]), key=lambda row: -row["tokens"])
    fewest = {row["language"]: row["tokens"] for row in ranked}
    return {(row["language"], row["tokenizer"]) for row in ranked if row["tokens"] == fewest[row["language"]]}
