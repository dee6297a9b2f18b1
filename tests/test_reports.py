"""The committed reports agree with today's code, with the tokenizers' own libraries, and with each other."""

import csv
import importlib.util
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

import tokstat

REPORTS = Path(__file__).parent.parent / "reports"
TABLE = list(csv.DictReader((REPORTS / "flores.csv").read_text(encoding="utf-8").splitlines()))
ROWS = {(row["language"], row["tokenizer"]): row for row in TABLE}
LANGUAGES = ["eng_Latn", "ukr_Cyrl", "mri_Latn", "tha_Thai", "amh_Ethi"]
"""The baseline, two languages with spaces, one without, and one that mbert loses."""
TOKENIZERS = ["mistral", "gpt2", "mbert"]


def own_library_count(path, lines):
    if path.suffix == ".json":
        encodings = Tokenizer.from_file(str(path)).encode_batch(lines, add_special_tokens=False)
    else:
        encodings = SentencePieceProcessor(str(path)).encode(lines)
    return sum(map(len, encodings))


@pytest.mark.parametrize("name", TOKENIZERS)
def test_the_table_has_the_counts_of_the_tokenizers_own_library(name, mirror, load):
    counts = {}
    for language in LANGUAGES:
        text = (mirror / "flores200_dataset" / "devtest" / f"{language}.devtest").read_text(encoding="utf-8")
        lines = [line.rstrip() for line in text.split("\n")]
        counts[language] = own_library_count(load(name).source.path, lines)
        row = ROWS[language, name]
        assert (int(row["tokens"]), int(row["characters"])) == (counts[language], sum(map(len, lines)))
        assert float(row["premium"]) == round(counts[language] / counts["eng_Latn"], 4)


def test_counting_again_gives_the_rows_of_the_table(mirror, load):
    rows = tokstat.compare(LANGUAGES, list(map(load, TOKENIZERS)), "flores").rows
    assert len(rows) == len(LANGUAGES) * len(TOKENIZERS)
    for row in rows:
        committed = ROWS[row["language"], row["tokenizer"]]
        assert {field: as_cell(row[field]) for field in committed} == committed


def as_cell(value):
    if isinstance(value, bool):
        return str(value).lower()
    return str(round(value, 4) if isinstance(value, float) else value)


def test_the_page_agrees_with_the_table():
    assert len({row["language"] for row in TABLE}) == 204
    served = {row["language"] for row in TABLE if row["lossy"] == "false" and float(row["premium"]) <= 1.5}
    assert f" {204 - len(served)} languages need more than 1.5 times" in (REPORTS / "flores.md").read_text("utf-8")


def test_the_script_builds_the_same_table_rows_again(mirror, tmp_path):
    spec = importlib.util.spec_from_file_location("build", REPORTS / "build.py")
    build = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(build)
    build.HERE, build.aliases = tmp_path, lambda: ["mistral", "gpt2"]
    build.four()
    (page,) = tmp_path.iterdir()
    rows = [line for line in page.read_text("utf-8").splitlines() if line.startswith(("| mistral ", "| gpt2 "))]
    assert len(rows) == 2 * 5
    assert set(rows) <= set((REPORTS / page.name).read_text("utf-8").splitlines())


@pytest.mark.parametrize("base", [pytest.param("llama3", marks=pytest.mark.slow), "mistral"])
def test_extending_again_gives_the_row_of_the_whole_words_table(base, mirror, load, tmp_path):
    table = csv.DictReader((REPORTS / "whole-words.csv").read_text(encoding="utf-8").splitlines())
    (row,) = (row for row in table if (row["language"], row["base"]) == ("tam_Taml", base))
    tokstat.extend_tokenizer(load(base), "ntrex", languages="tam", tokens=4000, whole_words=True, output=tmp_path / "x")
    text = (mirror / "flores200_dataset" / "devtest" / "tam_Taml.devtest").read_text(encoding="utf-8")
    lines = [line.rstrip() for line in text.split("\n")]
    assert int(row["tokens_after"]) == own_library_count(tmp_path / "x" / "tokenizer.json", lines)
