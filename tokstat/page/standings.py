"""What a comparison comes to: one sentence, and each tokenizer's record over many languages."""

from collections import Counter
from collections.abc import Sequence
from math import inf
from statistics import median

from tokstat.analyses.verdicts import spoken_names
from tokstat.languages import language_name
from tokstat.render.scales import scale_of
from tokstat.result import UNKNOWN, Column, Result, Row, View, label

FEW = 6
"""Up to so many languages are shown together. Of more, the page gives medians, and one language at a time."""


def group(rows: Sequence[Row], field: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[field], []).append(row)
    return groups


def _compared(result: Result) -> list[Row]:
    """The rows without the baseline's, whose premium is 1 by definition."""
    baseline = result.signature["baseline"] if scale_of(result).field == "premium" else None
    return [row for row in result.rows if row["language"] != baseline]


def _median(rows: Sequence[Row], field: str) -> float | None:
    """A lossy row counts as the dearest. To leave it out would reward a tokenizer for failing on the hard languages."""
    middle = median(inf if row["lossy"] or row[field] is None else row[field] for row in rows)
    return None if middle == inf else middle


def cheapest(rows: Sequence[Row]) -> list[str]:
    """Of one language's rows, the tokenizers with the fewest tokens. Releases of one model often tie."""
    whole = [row for row in rows if not row["lossy"]]
    return [row["tokenizer"] for row in whole if row["tokens"] == min(other["tokens"] for other in whole)]


def _wins(result: Result) -> Counter[str]:
    return Counter(name for rows in group(result.rows, "language").values() for name in cheapest(rows))


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def headline(result: Result) -> str:
    """The range of the cost, for a few languages or for the median of many, and the tokenizer that spends least."""
    scale, rows = scale_of(result), _compared(result)
    names = list(spoken_names(list(group(rows, "language"))).values())
    subject = listed(names) if len(names) <= 2 else f"these {len(names)} languages"
    if many := len(names) > FEW:
        subject = "the median language"
        values = [_median(own, scale.field) for own in group(rows, "tokenizer").values()]
    else:
        values = [row[scale.field] for row in rows if not row["lossy"]]
    if not (known := sorted(value for value in values if value is not None)):
        return f"Every tokenizer here loses over 1% of the characters in {subject}."
    extent = " to ".join(dict.fromkeys(f"{value:.2f}" for value in (known[0], known[-1])))
    unit = scale.meaning.lower()
    if scale.field == "premium":
        unit = f"times as many tokens as {language_name(result.signature['baseline'])}"
    verb = "takes" if many or len(names) == 1 else "take"
    return f"{subject[0].upper()}{subject[1:]} {verb} {extent} {unit}{_winner(result)}."


def _winner(result: Result) -> str:
    tokenizers, languages = list(group(result.rows, "tokenizer")), len(group(result.rows, "language"))
    if len(tokenizers) == 1:
        return f" under {tokenizers[0]}"
    wins = _wins(result)
    leaders = [name for name, count in wins.items() if count == max(wins.values())]
    if len(leaders) != 1:
        return ", depending on the tokenizer"
    won = wins[leaders[0]]
    where = f" for {won} of {languages} languages" if won < languages else {1: "", 2: " for both"}.get(won, " for all")
    return f"; {leaders[0]} is the cheapest tokenizer{where}"


def standings(result: Result) -> View:
    """One row for each tokenizer, the lowest median first."""
    scale = scale_of(result)
    names = spoken_names(list(group(result.rows, "language")))
    wins = _wins(result)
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
    note = (
        "Cheapest for: the languages on which it spends the fewest tokens, ties included. Lossy on: those of which it "
        "loses over 1% of the characters. They count as the dearest in its median, and are left out of its highest."
    )
    return View(f"The tokenizers over {len(names)} languages", columns, sorted(rows, key=_by_median), [note])


def _by_median(row: Row) -> float:
    return inf if row["median"] is None else float(row["median"])
