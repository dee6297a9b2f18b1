"""A folder of small files is measured like the same text in one file."""

import csv
import json

import pytest

import tokstat
from tokstat.corpus import joining


@pytest.fixture
def folder(tmp_path, sample):
    (folder := tmp_path / "texts").mkdir()
    for number in range(32):
        (folder / f"={number}.txt").write_text("\n\n".join(sample("ukr_Cyrl")[2 * number : 2 * number + 2]), "utf-8")
    return folder


def test_small_files_give_the_result_and_signature_of_one_file(folder, tmp_path, load, sample):
    (tmp_path / "one.txt").write_text("\n".join(sample("ukr_Cyrl")), "utf-8")
    many, one = (tokstat.compare("ukr", load("t5"), path, metrics="all") for path in (folder, tmp_path / "one.txt"))
    assert many.rows == one.rows
    assert many.signature == {**one.signature, "corpus": "texts/ (32 files)"}


def test_each_segments_row_names_its_own_file_and_line(folder, tmp_path, load, sample, monkeypatch):
    monkeypatch.chdir(folder)
    tokenizers = [load("gpt2"), load("t5")]
    tokstat.compare("ukr", tokenizers, ".", segments=tmp_path / "rows.csv")
    rows = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert [(row["source"], int(row["line"]), int(row["tokens"])) for row in rows] == [
        (f"'={index // 2}.txt", 1 + 2 * (index % 2), len(tokenizer.ids([text]).flat))
        for index, text in enumerate(sample("ukr_Cyrl"))
        for tokenizer in tokenizers
    ]


def test_chats_and_plain_records_in_one_batch_count_as_in_separate_ones(tmp_path, load, sample, monkeypatch):
    paths = [tmp_path / f"{number}.jsonl" for number in range(8)]
    for number, (path, text) in enumerate(zip(paths, sample("ukr_Cyrl"), strict=False)):
        record = {"text": text} if number % 2 else {"messages": [{"role": "user", "content": text}] * 3}
        path.write_text(f"{json.dumps(record)}\n" * 2)

    def run():
        result = tokstat.compare("ukr", load("gpt2"), paths, context=200, segments=tmp_path / "rows.csv")
        return result.render("json"), (tmp_path / "rows.csv").read_text()

    joined = run()
    monkeypatch.setattr(joining, "SMALL_CHARACTERS", 0)
    assert run() == joined
