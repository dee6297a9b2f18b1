"""The committed reports, against the makers' libraries and each other."""

import csv
from pathlib import Path

from sentencepiece import SentencePieceProcessor

REPORTS = Path(__file__).parent.parent / "reports"


def rows():
    return list(csv.DictReader((REPORTS / "flores.csv").read_text(encoding="utf-8").splitlines()))


def test_the_table_has_the_makers_counts(mirror, load):
    processor = SentencePieceProcessor(str(load("mistral").source.path))
    counts = {row["language"]: int(row["tokens"]) for row in rows() if row["tokenizer"] == "mistral"}
    assert len(counts) == 204
    for code in ("ukr_Cyrl", "mri_Latn", "tha_Thai"):
        lines = (mirror / "flores200_dataset" / "devtest" / f"{code}.devtest").read_text(encoding="utf-8").split("\n")
        assert counts[code] == sum(len(processor.encode(line.rstrip())) for line in lines)


def test_the_reading_agrees_with_the_table():
    whole = [row for row in rows() if row["lossy"] == "false"]
    served = {row["language"] for row in whole if float(row["premium"]) <= 1.5}
    assert f" {204 - len(served)} languages need more than 1.5 times" in (REPORTS / "flores.md").read_text("utf-8")
