"""What a comparison comes to: a headline, and each tokenizer's record over many languages."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from statistics import median

from tokstat.errors import listed
from tokstat.languages import language_name
from tokstat.measure.metrics import Row
from tokstat.measure.ranking import cheapest
from tokstat.render.notes import premium_caveat, spoken_names, withheld_notes
from tokstat.render.scales import scale_of
from tokstat.render.views import UNKNOWN, Column, ResultData, View, label

FEW = 6
"""Up to so many languages are shown together. Of more, the page gives medians, and one language at a time."""
_MOST_LOSSES = 3


def group(rows: Sequence[Row], field: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[field], []).append(row)
    return groups


def _compared(result: ResultData) -> list[Row]:
    """The rows without the baseline's, whose premium is 1 by definition."""
    baseline = result.signature["baseline"] if scale_of(result).field == "premium" else None
    return [row for row in result.rows if row["language"] != baseline]


def _median(rows: Sequence[Row], field: str) -> float | None:
    """A lossy row counts as the most expensive. To leave it out would reward failing on the hard languages."""
    values = [inf if row["lossy"] else row[field] for row in rows if row["lossy"] or row[field] is not None]
    return None if not values or median(values) == inf else float(median(values))


def _wins(rows: Sequence[Row]) -> Counter[str]:
    return Counter(tokenizer for _, tokenizer in cheapest(rows))


def headline(result: ResultData) -> str:
    """The range of the cost and the tokenizer that spends least; then what that leaves out, and why."""
    names = spoken_names(list(group(result.rows, "language")))
    cost, caveat = _of_many(result) if len(group(_compared(result), "language")) > FEW else _of_few(result, names)
    losses = list(_losses(result.rows, names))
    return " ".join(filter(None, [cost, *losses, caveat if cost and losses else "", *withheld_notes(result)]))


def _of_few(result: ResultData, names: Mapping[str, str]) -> tuple[str, str]:
    """The sentence on the cost, and one on what it does with lossy rows. It names only the languages in its range."""
    field = scale_of(result).field
    known = [row for row in _compared(result) if not row["lossy"] and row[field] is not None]
    if not (languages := list(group(known, "language"))):
        return "", ""
    subject = f"{listed([names[code] for code in languages])} {'take' if len(languages) > 1 else 'takes'}"
    contest = [row for row in result.rows if row["language"] in languages]
    figures = [(row["tokenizer"], row[field]) for row in known]
    return _cost(result, subject[0].upper() + subject[1:], figures, contest), "Those counts are left out."


def _of_many(result: ResultData) -> tuple[str, str]:
    """As `_of_few`, with a range of the tokenizers' medians."""
    field = scale_of(result).field
    medians = {name: _median(own, field) for name, own in group(_compared(result), "tokenizer").items()}
    if not (figures := [(name, value) for name, value in medians.items() if value is not None]):
        return "", ""
    caveat = "In a median, a lost language counts as the most expensive."
    if without := [name for name, value in medians.items() if value is None]:
        caveat += f" There is no median under {listed(without)}."
    return _cost(result, "The median language takes", figures, result.rows), caveat


def _cost(result: ResultData, subject: str, figures: Sequence[tuple[str, float]], contest: Sequence[Row]) -> str:
    """`figures` are each under a tokenizer, and `contest` holds the rows among which one is cheapest."""
    scale, values = scale_of(result), [value for _, value in figures]
    extent = " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values))))
    unit = scale.meaning.lower()
    if scale.field == "premium":
        unit = f"times as many tokens as {language_name(result.signature['baseline'])}"
    tokenizers = list(dict.fromkeys(name for name, _ in figures))
    return f"{subject} {extent} {unit}{f' under {tokenizers[0]}' if len(tokenizers) == 1 else _winner(contest)}."


def _losses(rows: Sequence[Row], names: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each set of tokenizers that lose the same languages, or one for all if the sets are many."""
    lossy = group([row for row in rows if row["lossy"]], "tokenizer")
    losers: dict[tuple[str, ...], list[str]] = {}
    for tokenizer, own in lossy.items():
        losers.setdefault(tuple(names[row["language"]] for row in own), []).append(tokenizer)
    total = len(group(rows, "language"))
    if len(losers) > _MOST_LOSSES:
        counts = listed([f"{name} in {len(own)}" for name, own in lossy.items()])
        yield f"Some tokenizers lose over 1% of the characters in some of the {total} languages: {counts}."
        return
    for languages, tokenizers in losers.items():
        subject = f"{listed(tokenizers)} {'lose' if len(tokenizers) > 1 else 'loses'}"
        if 1 < len(tokenizers) == len(group(rows, "tokenizer")):
            subject = "Every tokenizer here loses"
        where = listed(languages) if len(languages) <= FEW else f"{len(languages)} of {total} languages"
        yield f"{subject} over 1% of the characters in {where}."


def _winner(rows: Sequence[Row]) -> str:
    wins, languages = _wins(rows), len(group(rows, "language"))
    won = max(wins.values())
    leaders = [name for name in group(rows, "tokenizer") if wins[name] == won]
    where = f" for {won} of {languages} languages" if won < languages else {1: "", 2: " for both"}.get(won, " for all")
    if len(leaders) == 1:
        return f"; {leaders[0]} is the cheapest tokenizer{where}"
    return f"; {listed(leaders)} tie as the cheapest{where}" if won == languages else ", depending on the tokenizer"


def standings(result: ResultData) -> View:
    """One row for each tokenizer, the lowest median first."""
    scale = scale_of(result)
    names = spoken_names(list(group(result.rows, "language")))
    wins = _wins(result.rows)
    lossy = Counter(row["tokenizer"] for row in result.rows if row["lossy"])
    rows: list[Row] = []
    for name, own in group(_compared(result), "tokenizer").items():
        whole = [row for row in own if not row["lossy"] and row[scale.field] is not None]
        worst = max(whole, key=lambda row: row[scale.field], default=None)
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
        "half or more, and they are left out of its highest."
    ]
    if scale.field == "premium":
        notes.append(premium_caveat(result.signature["baseline"]) + " The medians leave out the baseline.")
    return View(f"The tokenizers over {len(names)} languages", columns, sorted(rows, key=_by_median), notes)


def _by_median(row: Row) -> float:
    return inf if row["median"] is None else float(row["median"])
