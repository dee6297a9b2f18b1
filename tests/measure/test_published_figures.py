"""Figures from the tokenizers' own libraries, from Petrov et al. 2023 and from Universal Dependencies."""

import csv
import statistics

import polars as pl
import pytest

import tokstat

UNCASED = "google-bert/bert-base-uncased"


def test_token_counts_on_flores(mirror, load):
    result = tokstat.compare(
        ["eng,ukr,mri,nob,swe"], [load("gemma"), load("mistral"), load("gpt4")], words="whitespace"
    )
    assert result.table["tokens"].reshape((5, 3)).to_list() == [
        [27_036, 29_997, 27_182],
        [44_728, 58_039, 80_599],
        [55_846, 68_776, 64_154],
        [36_230, 47_575, 42_441],
        [35_303, 46_187, 42_861],
    ]
    assert (result.rows[3]["characters"], result.rows[3]["words"]) == (134_446, 19_181)
    mistral, gpt4 = result.rows[7:9]
    assert mistral["premium"] < gpt4["premium"]
    assert tokstat.compare("mri", [load("mistral"), load("gpt4")]).summary[0].startswith("gpt4 is cheapest")


@pytest.mark.slow
def test_petrovs_counts_for_all_204_languages(data, mirror, load):
    with (data / "published" / "petrov-2023.csv").open() as file:
        published = {row["language"]: [int(row["cl100k_base"]), int(row["gpt2"])] for row in csv.DictReader(file)}

    def one_string(language):
        files = (mirror / "flores200_dataset" / split / f"{language}.{split}" for split in ("dev", "devtest"))
        return " ".join(line for path in files for line in path.read_text(encoding="utf-8").split("\n"))

    corpus = {language: [one_string(language)] for language in published}
    rows = tokstat.compare(None, [load("gpt4"), load("gpt2")], corpus, words="whitespace", engine="reference").rows
    found = {
        first["language"]: [first["tokens"], second["tokens"]]
        for first, second in zip(rows[::2], rows[1::2], strict=True)
    }
    assert len(published) == 204
    assert found == published


def test_unk_hides_loss(mirror, load):
    rows = tokstat.compare("khm,tha,amh", [load("mbert")]).rows
    assert [round(100 * row["lost_character_rate"], 1) for row in rows] == [94.6, 9.9, 98.0]
    assert all(row["lossy"] for row in rows)
    assert round(100 * rows[1]["unk_rate"], 2) == 0.14


def test_uncased_berts_normaliser_deletes_a_fifth_of_hindi(mirror, load):
    text = "".join((mirror / "flores200_dataset/devtest/hin_Deva.devtest").read_text(encoding="utf-8").split())
    deleted = [character for character in text if not load(UNCASED).library.backend.normalizer.normalize_str(character)]
    assert round(100 * len(deleted) / len(text)) == 19
    assert tokstat.compare("hin", [load(UNCASED)]).rows[0]["lost_character_rate"] > len(deleted) / len(text)


def test_english_fertility_is_that_in_context(mirror, load):
    assert round(tokstat.compare("eng", [load("gpt2")], words="whitespace").rows[0]["tokens_per_word"], 2) == 1.23


def test_tibetan_counts_syllables_and_shan_has_no_words(mirror, load):
    tibetan, shan, burmese = tokstat.compare("bod,shn,mya", [load("gemma")]).rows
    assert (tibetan["word_unit"], burmese["word_unit"]) == ("syllable", "unicode")
    assert (shan["words"], shan["tokens_per_word"], shan["split_word_rate"]) == (None, None, None)
    assert burmese["words"] and shan["premium"]


@pytest.mark.parametrize("treebank", ["zh_gsdsimp", "ja_gsd", "th_pud", "uk_parlamint"])
def test_word_counts_are_within_15_percent_of_the_treebanks(treebank, data, load):
    path = data / "gold" / f"{treebank}-ud-test.conllu"
    lines = [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n")]
    theirs = sum(fields[0].isdigit() and any(map(str.isalnum, fields[1])) for fields in lines if len(fields) == 10)
    ours, gold = (
        tokstat.compare(None, [load("mistral")], path, words=unit).rows[0]["words"] for unit in ("unicode", "gold")
    )
    assert ours == pytest.approx(theirs, rel=0.15)
    assert gold == pytest.approx(theirs, rel=0.005)  # a multiword token counts once in gold


@pytest.mark.slow
def test_the_samples_premiums_are_near_those_of_flores(mirror, load):
    tokenizers = [load("gemma"), load("mistral"), load("llama3")]
    sample = tokstat.compare("all", tokenizers, "sample").table.filter(pl.col("language") != "eng_Latn")
    flores = tokstat.compare(sample["language"].unique(maintain_order=True).to_list(), tokenizers).table
    assert statistics.median((sample["premium"] / flores["premium"] - 1).abs()) < 0.1
