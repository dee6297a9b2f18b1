"""Which new tokens training would see too seldom, and the size to recommend."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tokstat.errors import TokstatError
from tokstat.extend.plan import Plan
from tokstat.measure.metrics import Row

RARE_BELOW = 100
"""A token that training sees fewer times than this gives its embedding little to learn from."""
MOST_RARE = 0.25
"""At most this share of a recommended size's tokens are rare."""
LEAST_GAIN = 0.01
"""A size is not recommended if the whole extension saves less than this much more."""
SMALLEST = 64
"""A smaller size is not worth recommending."""
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def parse_train_tokens(typed: str | float) -> int:
    """Read a number of tokens.

    >>> parse_train_tokens("2B"), parse_train_tokens("1.5m"), parse_train_tokens("20,000"), parse_train_tokens(3e9)
    (2000000000, 1500000, 20000, 3000000000)
    """
    plain = re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", str(typed).strip().lower())
    found = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) ?([kmbgt]?)", plain)
    if not found or not 1 <= (number := float(found[1]) * _MULTIPLES[found[2]]) < 1e18:
        raise TokstatError(f"--train-tokens {typed} is not a number of tokens. Write it as in 2B, 500M or 80000000.")
    return round(number)


def find_rare(plan: Plan, train_tokens: int | None) -> list[bool]:
    """For each token, whether it is rare in the corpus, or in `train_tokens` tokens of text like the corpus."""
    length = sum(text.tokens * text.weight for text in plan.counted)
    least: dict[str | None, float] = {
        text.language: RARE_BELOW * (length / text.weight / train_tokens if train_tokens else text.share)
        for text in plan.counted
    }
    usual = next(iter(least.values()), RARE_BELOW * plan.counted_share)
    return [token.count < least.get(token.language, usual) for token in plan.tokens]


def rare_tokens(plan: Plan, train_tokens: int | None = None) -> int:
    return sum(find_rare(plan, train_tokens))


def round_sizes(below: int) -> list[int]:
    """Return round numbers of tokens, roughly doubling."""
    return [size for size in (1, 2, 4, 8, 16, 32, 64, *(125 << doublings for doublings in range(14))) if size < below]


def recommend(plan: Plan, rows: Sequence[Row], train_tokens: int | None) -> dict[str, Any]:
    """Choose the largest size at which few tokens are rare, unless a smaller one saves nearly as much.

    The `reason` is `whole` (the plan as it is), `rare`, `flat`, or `too_little_text` (no size will do).
    """
    whole, rare = len(plan.tokens), rare_tokens(plan, train_tokens)
    size = whole
    if rare > MOST_RARE * whole and plan.base.algorithm != "bpe":
        # Such a plan cannot be cut, so suppose that the tokens that are not rare would stay so.
        size = max(round_sizes(int((whole - rare) / (1 - MOST_RARE)) + 1), default=0)
    elif rare > MOST_RARE * whole:
        size = next((added for added, rare in _rare_by_size(plan, rows, train_tokens) if rare <= MOST_RARE * added), 0)
    size = size if size >= min(SMALLEST, whole) else 0
    reason = "whole" if size == whole else "rare" if size else "too_little_text"
    if rows[0]["tokens"] and not rows[0]["lost_character_rate"]:
        flat = (row for row in rows[1:] if row["tokens"] - rows[-1]["tokens"] < LEAST_GAIN * rows[-1]["tokens"])
        if (enough := min((row["added_tokens"] for row in flat), default=size)) < size:
            size, reason = enough, "flat"
    return {"tokens": size or None, "reason": reason}


def _rare_by_size(plan: Plan, rows: Sequence[Row], train_tokens: int | None) -> Iterator[tuple[int, int]]:
    """Yield (tokens, rare tokens) for the curve's sizes and then for those below it, largest first."""
    known = [(row["added_tokens"], row["rare_tokens"]) for row in reversed(rows) if row["added_tokens"]]
    yield from known
    for size in reversed(round_sizes(known[-1][0])):
        if (plan := plan.cut(size)).tokens:
            yield len(plan.tokens), rare_tokens(plan, train_tokens)
