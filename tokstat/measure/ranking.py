"""Which tokenizer is cheapest for a language, and whether its lead is more than chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tokstat.measure.counting import TokenCounts
from tokstat.measure.intervals import SIGNIFICANCE, paired_p_value
from tokstat.measure.metrics import Row


@dataclass(frozen=True)
class Verdict:
    """One language's cheapest tokenizer and its lead. `cheapest` is None if every tokenizer is lossy."""

    language: str
    cheapest: str | None = None
    runner_up: str | None = None
    saving: float | None = None
    """The share of the runner-up's tokens that the cheapest saves; 0 for a tie."""
    p_value: float | None = None
    significant: bool | None = None
    tied: list[str] = field(default_factory=list)
    """All the tokenizers that share the fewest tokens, if several do."""


def cheapest(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Return, for each language of `compare`'s rows, the tokenizers with the fewest tokens that are not lossy on it.

    The list has several names for a tie, in the order of the rows, and none if every tokenizer is lossy.
    """
    winners: dict[str, list[str]] = {row["language"]: [] for row in rows}
    fewest: dict[str, int] = {}
    for row in sorted((row for row in rows if not row["lossy"]), key=lambda row: row["tokens"]):
        if row["tokens"] == fewest.setdefault(row["language"], row["tokens"]):
            winners[row["language"]].append(row["tokenizer"])
    return winners


def judge(rows: Sequence[Row], counts: Mapping[str, TokenCounts], seed: int) -> Verdict:
    """Find the cheapest tokenizer in one language's rows, and test its lead. `counts` are by tokenizer."""
    language = rows[0]["language"]
    winners = cheapest(rows)[language]
    if not winners:
        return Verdict(language)
    runners_up = cheapest([row for row in rows if row["tokenizer"] != winners[0]]).get(language)
    if not runners_up:
        return Verdict(language, winners[0])
    first, second = counts[winners[0]], counts[runners_up[0]]
    p_value = paired_p_value(first.blocks.units(), second.blocks.units(), seed)
    return Verdict(
        language,
        cheapest=winners[0],
        runner_up=runners_up[0],
        saving=1 - first.tokens / second.tokens if second.tokens else 0.0,
        p_value=p_value,
        significant=None if p_value is None else p_value < SIGNIFICANCE,
        tied=winners if len(winners) > 1 else [],
    )
