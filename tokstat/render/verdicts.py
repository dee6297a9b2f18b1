"""Sums up a comparison: a verdict for each language, a headline, and the tokenizers' standings."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from statistics import median

from tokstat.languages import language_name
from tokstat.lists import listed
from tokstat.measure.metrics import Row
from tokstat.measure.ranking import Verdict, cheapest
from tokstat.render.notes import premium_caveat, spoken_names, withheld_notes
from tokstat.render.plots import scale_of
from tokstat.render.views import FEW_LANGUAGES, UNKNOWN, Column, ResultData, View, group, label

_MAX_LOSS_SENTENCES = 3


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


def _compared(result: ResultData) -> list[Row]:
    """Return the rows without the baseline's, whose premium is 1 by definition."""
    baseline = result.signature["baseline"] if scale_of(result).is_premium else None
    return [row for row in result.rows if row["language"] != baseline]


def _median(rows: Sequence[Row], field: str) -> float | None:
    """Return the median, with lossy rows as the most expensive. Leaving them out would reward losing hard languages."""
    values = [inf if row["lossy"] else row[field] for row in rows if row["lossy"] or row[field] is not None]
    return None if not values or median(values) == inf else float(median(values))


def _wins(rows: Sequence[Row]) -> Counter[str]:
    """Count the languages for which each tokenizer is cheapest, ties included."""
    return Counter(name for winners in cheapest(rows).values() for name in winners)


def headline(result: ResultData) -> str:
    """State the range of the cost and the cheapest tokenizer, then what those figures leave out, and why."""
    names = spoken_names(list(group(result.rows, "language")))
    is_many = len(group(_compared(result), "language")) > FEW_LANGUAGES
    cost, caveat = _of_many(result) if is_many else _of_few(result, names)
    losses = list(_losses(result.rows, names))
    return " ".join(filter(None, [cost, *losses, caveat if cost and losses else "", *withheld_notes(result)]))


def _of_few(result: ResultData, names: Mapping[str, str]) -> tuple[str, str]:
    """Return the sentence on the cost, and a caveat on lossy rows. Only languages that are in the range are named."""
    field = scale_of(result).field
    known = [row for row in _compared(result) if not row["lossy"] and row[field] is not None]
    if not (languages := list(group(known, "language"))):
        return "", ""
    subject = f"{listed([names[code] for code in languages])} {'take' if len(languages) > 1 else 'takes'}"
    contest = [row for row in result.rows if row["language"] in languages]
    figures = [(row["tokenizer"], row[field]) for row in known]
    return _cost(result, subject[0].upper() + subject[1:], figures, contest), "Those counts are left out."


def _of_many(result: ResultData) -> tuple[str, str]:
    """Like `_of_few`, but the range is that of the tokenizers' medians."""
    field = scale_of(result).field
    medians = {name: _median(own, field) for name, own in group(_compared(result), "tokenizer").items()}
    if not (figures := [(name, value) for name, value in medians.items() if value is not None]):
        return "", ""
    caveat = "In a median, a lost language counts as the most expensive."
    if without := [name for name, value in medians.items() if value is None]:
        caveat += f" There is no median under {listed(without)}."
    return _cost(result, "The median language takes", figures, result.rows), caveat


def _cost(result: ResultData, subject: str, figures: Sequence[tuple[str, float]], contest: Sequence[Row]) -> str:
    """Write the sentence on the cost. `figures` are (tokenizer, cost), and the cheapest is chosen from `contest`."""
    scale, values = scale_of(result), [value for _, value in figures]
    extent = " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values))))
    unit = scale.meaning.lower()
    if scale.is_premium:
        unit = f"times as many tokens as {language_name(result.signature['baseline'])}"
    tokenizers = list(dict.fromkeys(name for name, _ in figures))
    return f"{subject} {extent} {unit}{f' under {tokenizers[0]}' if len(tokenizers) == 1 else _winner(contest)}."


def _losses(rows: Sequence[Row], names: Mapping[str, str]) -> Iterator[str]:
    """Yield a sentence for each set of tokenizers that lose the same languages, or one for all if there are many."""
    lossy = group([row for row in rows if row["lossy"]], "tokenizer")
    losers: dict[tuple[str, ...], list[str]] = {}
    for tokenizer, own in lossy.items():
        losers.setdefault(tuple(names[row["language"]] for row in own), []).append(tokenizer)
    total = len(group(rows, "language"))
    if len(losers) > _MAX_LOSS_SENTENCES:
        counts = listed([f"{name} in {len(own)}" for name, own in lossy.items()])
        yield f"Some tokenizers lose over 1% of the characters in some of the {total} languages: {counts}."
        return
    for languages, tokenizers in losers.items():
        subject = f"{listed(tokenizers)} {'lose' if len(tokenizers) > 1 else 'loses'}"
        if 1 < len(tokenizers) == len(group(rows, "tokenizer")):
            subject = "Every tokenizer here loses"
        where = listed(languages) if len(languages) <= FEW_LANGUAGES else f"{len(languages)} of {total} languages"
        yield f"{subject} over 1% of the characters in {where}."


def _winner(rows: Sequence[Row]) -> str:
    """Return the clause that names the tokenizer that is cheapest for the most languages."""
    wins, languages = _wins(rows), len(group(rows, "language"))
    won = max(wins.values())
    leaders = [name for name in group(rows, "tokenizer") if wins[name] == won]
    where = f" for {won} of {languages} languages" if won < languages else {1: "", 2: " for both"}.get(won, " for all")
    if len(leaders) == 1:
        return f"; {leaders[0]} is the cheapest tokenizer{where}"
    return f"; {listed(leaders)} tie as the cheapest{where}" if won == languages else ", depending on the tokenizer"


def standings(result: ResultData) -> View:
    """Make a table with one row for each tokenizer, the lowest median first."""
    scale = scale_of(result)
    names = spoken_names(list(group(result.rows, "language")))
    wins = _wins(result.rows)
    lossy = Counter(row["tokenizer"] for row in result.rows if row["lossy"])
    rows: list[Row] = []
    for name, own in group(_compared(result), "tokenizer").items():
        ranked = [row for row in own if not row["lossy"] and row[scale.field] is not None]
        worst = max(ranked, key=lambda row: row[scale.field], default=None)
        rows.append(
            {"tokenizer": name, "median": _median(own, scale.field), "wins": wins[name], "lossy": lossy[name]}
            | {"highest": worst and worst[scale.field], "where": names[worst["language"]] if worst else UNKNOWN}
        )
    columns = [
        label("tokenizer", "tokenizer"),
        Column(f"median {scale.name.lower()}", "median", ".2f"),
        Column("cheapest for", "wins"),
        Column("lossy on", "lossy"),
        Column(f"highest {scale.name.lower()}", "highest", ".2f"),
        label("in", "where"),
    ]
    notes = [
        "Cheapest for: the languages on which it spends the fewest tokens, ties included. Lossy on: those of which it "
        "loses over 1% of the characters. They count as the most expensive in its median, so it has none if they are "
        "half or more. The highest figure ignores those languages."
    ]
    if scale.is_premium:
        notes.append(premium_caveat(result.signature["baseline"]) + " The medians leave out the baseline.")
    return View(f"The tokenizers over {len(names)} languages", columns, sorted(rows, key=_by_median), notes)


def _by_median(row: Row) -> float:
    return inf if row["median"] is None else float(row["median"])
