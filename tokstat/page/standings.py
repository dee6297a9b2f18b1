"""What a comparison comes to: one sentence, and each tokenizer's record over many languages."""

from collections import Counter
from collections.abc import Sequence
from math import inf
from statistics import median

from tokstat.analyses.verdicts import spoken_names
from tokstat.languages import language_name
from tokstat.render.scales import scale_of
from tokstat.result import UNKNOWN, Column, Result, Row, View, label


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


def headline(result: Result) -> str:
    """The range of the cost, from the best tokenizer to the worst, for the one language or for the median one."""
    scale, rows = scale_of(result), _compared(result)
    names = list(spoken_names(list(group(rows, "language"))).values())
    medians = {name: _median(own, scale.field) for name, own in group(rows, "tokenizer").items()}
    ranked = sorted((value, name) for name, value in medians.items() if value is not None)
    if not ranked:
        where = names[0] if len(names) == 1 else f"at least half of these {len(names)} languages"
        return f"Every tokenizer here loses over 1% of the characters in {where}."
    subject = {1: names[0], 2: f"on average, {' or '.join(names)}"}.get(len(names))
    subject = subject or f"the median of these {len(names)} languages"
    if scale.field == "premium":
        unit = f"times as many tokens as {language_name(result.signature['baseline'])}"
    else:
        unit = scale.meaning.lower()
    sentence = f"{subject[0].upper()}{subject[1:]} takes {ranked[0][0]:.2f} {unit} under {ranked[0][1]}"
    return sentence + (f", and {ranked[-1][0]:.2f} under {ranked[-1][1]}." if len(ranked) > 1 else ".")


def standings(result: Result) -> View:
    """One row for each tokenizer, the lowest median first."""
    scale = scale_of(result)
    names = spoken_names(list(group(result.rows, "language")))
    wins = Counter(verdict["cheapest"] for verdict in result.details["verdicts"] if verdict["saving"] != 0)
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
        "Cheapest for, lossy on: numbers of languages; a tie counts for neither. "
        "In the median a lossy language counts as the dearest, so a tokenizer that is lossy on half of them has none."
    )
    return View(f"The tokenizers over {len(names)} languages", columns, sorted(rows, key=_by_median), [note])


def _by_median(row: Row) -> float:
    return inf if row["median"] is None else float(row["median"])
