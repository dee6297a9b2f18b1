"""Which tokenizer is cheapest for a language, and whether its lead is more than chance."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokstat.languages import UNKNOWN_LANGUAGE, language_name
from tokstat.measure.counting import TokenCounts
from tokstat.measure.intervals import SIGNIFICANCE, paired_p_value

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


def judge(language: str, candidates: Mapping[str, TokenCounts], seed: int) -> Verdict:
    ranked = sorted(candidates, key=lambda name: candidates[name].tokens)
    if len(ranked) < 2:
        return Verdict(language, ranked[0] if ranked else None)
    first, second = candidates[ranked[0]], candidates[ranked[1]]
    p_value = paired_p_value(first.blocks.units(), second.blocks.units(), seed)
    significant = None if p_value is None else p_value < SIGNIFICANCE
    saving = 1 - first.tokens / second.tokens if second.tokens else 0.0
    return Verdict(language, ranked[0], ranked[1], saving, p_value, significant)


def spoken_names(languages: Sequence[str]) -> dict[str, str]:
    """Each language's name, with its code where two share one."""
    names = {code: "this text" if code == UNKNOWN_LANGUAGE else language_name(code) for code in languages}
    uses = Counter(names.values())
    return {code: name if uses[name] == 1 else f"{name} ({code})" for code, name in names.items()}


def _sentence(verdict: Verdict, name: str) -> str:
    if verdict.cheapest is None:
        return f"Every tokenizer loses over 1% of the characters in {name}, so none is ranked."
    if verdict.runner_up is None:
        return f"Only {verdict.cheapest} keeps {name} whole: the others lose over 1% of its characters."
    if not verdict.saving:
        return f"{verdict.cheapest} and {verdict.runner_up} tie as cheapest for {name}."
    saving = f"{verdict.saving:.1%}" if verdict.saving >= 0.0005 else "under 0.1%"
    lead = f"{verdict.cheapest} is cheapest for {name}, with {saving} fewer tokens than {verdict.runner_up}"
    if verdict.p_value is None:
        return f"{lead}; there is too little text to test the lead."
    p_value = "p < 0.001" if verdict.p_value < 0.001 else f"p = {verdict.p_value:.3f}"
    return (
        f"{lead}; the lead is {'significant' if verdict.significant else 'not significant'} (paired test, {p_value})."
    )


def summarise(verdicts: Sequence[Verdict]) -> list[str]:
    """A sentence for each of a few languages, or one for many."""
    if len(verdicts) <= _SENTENCES_UP_TO:
        names = spoken_names([verdict.language for verdict in verdicts])
        return [_sentence(verdict, names[verdict.language]) for verdict in verdicts]
    wins = Counter(verdict.cheapest for verdict in verdicts if verdict.cheapest and verdict.saving != 0)
    clear = Counter(verdict.cheapest for verdict in verdicts if verdict.significant)
    ties = Counter((verdict.cheapest, verdict.runner_up) for verdict in verdicts if verdict.saving == 0)
    parts = [
        f"{name} is cheapest for {count} ({clear[name]} with a significant lead)" for name, count in wins.most_common()
    ]
    parts += [f"{first} and {second} tie for {count}" for (first, second), count in ties.most_common()]
    if unranked := sum(verdict.cheapest is None for verdict in verdicts):
        parts.append(f"every tokenizer is lossy on {unranked}")
    return [f"Of {len(verdicts)} languages, {'; '.join(parts)}."]
