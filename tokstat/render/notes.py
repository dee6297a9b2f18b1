"""Columns and notes that the analyses' tables share."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tokstat.languages import UNKNOWN_LANGUAGE, language_name
from tokstat.measure.metrics import Row
from tokstat.render.views import ResultData, label

_MOST_REASONS = 3
LANGUAGE = label("language", lambda row: f"{language_name(row['language'])} ({row['language']})")
TOKENIZER = label("tokenizer", lambda row: row["tokenizer"] + (" †" if row.get("lossy") else ""))


def lossy_notes(rows: Sequence[Row]) -> list[str]:
    """What TOKENIZER's mark means, if a row has it."""
    note = "† Lossy: over 1% of the characters are lost, so the count flatters it and it is not ranked."
    return [note] if any(row["lossy"] for row in rows) else []


def premium_caveat(baseline: str) -> str:
    """For wherever the premiums of several tokenizers stand side by side."""
    return (
        f"The lowest premium need not be the fewest tokens, since tokenizers differ on {language_name(baseline)} too."
    )


def withheld_notes(result: ResultData, shown: Mapping[str, str] | None = None) -> list[str]:
    """Why some of `compare`'s rows have no premium. `shown` renames the tokenizers."""
    reasons = list(result.details.get("not_translations", {}).items())
    notes = [f"No premium for {language_name(code)}. {reason}" for code, reason in reasons[:_MOST_REASONS]]
    if more := len(reasons[_MOST_REASONS:]):
        notes.append(f"No premium for {more} more of the languages either: their lines do not match.")
    if names := [(shown or {}).get(name, name) for name in result.details.get("lossy_on_baseline", ())]:
        baseline = language_name(result.signature["baseline"])
        notes.append(f"No premiums under {', '.join(names)}: over 1% of the baseline, {baseline}, is lost.")
    return notes


def word_notes(rows: Sequence[Row]) -> list[str]:
    """Where the figures per word mean something else, or nothing."""
    notes = []
    if codes := dict.fromkeys(row["language"] for row in rows if row["word_unit"] == "syllable"):
        notes.append(f"Syllables stand for words in {', '.join(codes)}.")
    if codes := dict.fromkeys(row["language"] for row in rows if row["words"] is None):
        notes.append(f"Words cannot be found in {', '.join(codes)}, which has no spaces and no ICU dictionary.")
    return notes


def spoken_names(languages: Sequence[str]) -> dict[str, str]:
    """Each language's name, with its code where two share one."""
    names = {code: "this text" if code == UNKNOWN_LANGUAGE else language_name(code) for code in languages}
    uses = Counter(names.values())
    return {code: name if uses[name] == 1 else f"{name} ({code})" for code, name in names.items()}
