"""Which tokenizer is cheapest for a language, and whether its lead is more than chance."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tokstat.languages import UNKNOWN_LANGUAGE, language_name
from tokstat.measure.counting import TokenCounts
from tokstat.measure.intervals import SIGNIFICANCE, paired_p_value
from tokstat.measure.metrics import cost
from tokstat.result import Row
from tokstat.survey import Survey

_SENTENCES_UP_TO = 6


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


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def spoken_names(languages: Sequence[str]) -> dict[str, str]:
    """Each language's name, with its code where two share one."""
    names = {code: "this text" if code == UNKNOWN_LANGUAGE else language_name(code) for code in languages}
    uses = Counter(names.values())
    return {code: name if uses[name] == 1 else f"{name} ({code})" for code, name in names.items()}


def _sentence(verdict: Verdict, name: str) -> str:
    if verdict.cheapest is None:
        return f"Every tokenizer loses over 1% of the characters in {name}, so none is ranked."
    if verdict.runner_up is None:
        return f"Only {verdict.cheapest} is ranked for {name}: every other tokenizer loses over 1% of its characters."
    if not verdict.saving:
        return f"{listed(verdict.tied)} tie as cheapest for {name}."
    saving = f"{verdict.saving:.1%}" if verdict.saving >= 0.0005 else "under 0.1%"
    lead = f"{verdict.cheapest} is cheapest for {name}, with {saving} fewer tokens than {verdict.runner_up}"
    if verdict.p_value is None:
        return f"{lead}; there is too little text to test the lead."
    # Cut and not rounded, so that a significant 0.0497 does not read as 0.050.
    p_value = "p < 0.001" if verdict.p_value < 0.001 else f"p = {math.floor(verdict.p_value * 1000) / 1000:.3f}"
    return (
        f"{lead}; the lead is {'significant' if verdict.significant else 'not significant'} (paired test, {p_value})."
    )


def summarise(verdicts: Sequence[Verdict]) -> list[str]:
    """A sentence for each of a few languages, or one for many."""
    if len(verdicts) <= _SENTENCES_UP_TO:
        names = spoken_names([verdict.language for verdict in verdicts])
        return [_sentence(verdict, names[verdict.language]) for verdict in verdicts]
    wins = Counter(verdict.cheapest for verdict in verdicts if verdict.saving)
    tested = {verdict.cheapest for verdict in verdicts if verdict.saving and verdict.p_value is not None}
    clear = Counter(verdict.cheapest for verdict in verdicts if verdict.significant)
    ties = Counter(listed(verdict.tied) for verdict in verdicts if verdict.tied)
    alone = Counter(verdict.cheapest for verdict in verdicts if verdict.cheapest and not verdict.runner_up)
    parts = []
    for name, count in wins.most_common():
        test = f"{clear[name]} with a significant lead" if name in tested else "too little text to test the lead"
        parts.append(f"{name} is cheapest for {count} ({test})")
    parts += [f"{names} tie for {count}" for names, count in ties.most_common()]
    parts += [f"every tokenizer but {name} is lossy on {count}" for name, count in alone.most_common()]
    if unranked := sum(verdict.cheapest is None for verdict in verdicts):
        parts.append(f"every tokenizer is lossy on {unranked}")
    return [f"Of {len(verdicts)} languages, {'; '.join(parts)}."]
