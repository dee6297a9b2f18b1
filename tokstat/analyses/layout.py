"""Columns and notes that the analyses' tables share."""

from collections.abc import Sequence

from tokstat.languages import language_name
from tokstat.result import UNKNOWN, Column, Row, label

LANGUAGE = label("language", lambda row: f"{language_name(row['language'])} ({row['language']})")
TOKENIZER = label("tokenizer", lambda row: row["tokenizer"] + (" †" if row.get("lossy") else ""))


def percent(rate: float | None) -> str:
    """Only a true zero reads as zero."""
    if rate is None:
        return UNKNOWN
    return "0%" if rate == 0 else "<0.1%" if rate < 0.0005 else f"{rate:.1%}"


def share(heading: str, field: str) -> Column:
    return Column(heading, lambda row: percent(row[field]))


def lossy_notes(rows: Sequence[Row]) -> list[str]:
    """What TOKENIZER's mark means, if a row has it."""
    note = "† Lossy: over 1% of the characters are lost, so the count flatters it and it is not ranked."
    return [note] if any(row["lossy"] for row in rows) else []


def word_notes(rows: Sequence[Row]) -> list[str]:
    """Where the figures per word mean something else, or nothing."""
    notes = []
    if codes := dict.fromkeys(row["language"] for row in rows if row["word_unit"] == "syllable"):
        notes.append(f"Syllables stand for words in {', '.join(codes)}.")
    if codes := dict.fromkeys(row["language"] for row in rows if row["words"] is None):
        notes.append(f"Words cannot be found in {', '.join(codes)}, which has no spaces and no ICU dictionary.")
    return notes
