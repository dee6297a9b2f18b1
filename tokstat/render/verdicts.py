"""Puts the verdicts of a comparison into sentences."""

import math
from collections import Counter
from collections.abc import Sequence

from tokstat.errors import listed
from tokstat.measure.ranking import Verdict
from tokstat.render.notes import spoken_names
from tokstat.render.views import FEW_LANGUAGES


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
    # Truncated rather than rounded, so that a significant 0.0497 does not read as 0.050.
    p_value = "p < 0.001" if verdict.p_value < 0.001 else f"p = {math.floor(verdict.p_value * 1000) / 1000:.3f}"
    return (
        f"{lead}; the lead is {'significant' if verdict.significant else 'not significant'} (paired test, {p_value})."
    )


def summarise(verdicts: Sequence[Verdict]) -> list[str]:
    """Return a sentence for each verdict if there are few, or else one sentence for all."""
    if len(verdicts) <= FEW_LANGUAGES:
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
