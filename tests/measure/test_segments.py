"""`compare --segments`, and the graphemes that tokens split, against plain loops over the tokenizers' libraries."""

import csv
import json
from itertools import accumulate

import polars as pl
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import tokstat
from tokstat.corpus import Texts


def test_a_row_has_its_line_and_the_librarys_count(load, sample, tmp_path):
    lines = sample("ukr_Cyrl")[:5]
    (tmp_path / "a.txt").write_text("\n\n".join(lines), encoding="utf-8")
    tokstat.compare("ukr", load("mistral"), tmp_path / "a.txt", words="whitespace", segments=tmp_path / "a.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text("utf-8").splitlines()]
    fields = ("line", "segment", "tokens", "characters", "bytes", "words")
    assert [[row[field] for field in fields] for row in rows] == [
        [
            2 * at + 1,
            at + 1,
            len(load("mistral").processor.encode(text)),
            len(text),
            len(text.encode()),
            len(text.split()),
        ]
        for at, text in enumerate(lines)
    ]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.TSV", "\t")])
def test_the_segments_add_up_to_the_result(load, tmp_path, name, separator):
    result = tokstat.compare("all", [load("mbert"), load("gpt2")], "sample", sample=20, segments=tmp_path / name)
    table = pl.read_csv(tmp_path / name, separator=separator)
    fields = ["tokens", "words", "characters", "bytes", "unk_tokens", "lost_characters", "split_words"]
    sums = table.group_by("language", "tokenizer").agg(pl.col(fields).sum()).sort("language", "tokenizer")
    assert sums.rows() == result.table.select(sums.columns).sort("language", "tokenizer").rows()
    assert table["line"].n_unique() == 20 < table["line"].max()


def test_batches_keep_their_order_under_one_header(load, tmp_path):
    texts = [f"line {number} " + "word " * 200 for number in range(3000)]
    tokstat.compare("eng", {"=a": load("gpt2")}, texts, segments=tmp_path / "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [int(row["line"]) for row in rows] == list(range(1, 3001)) and rows[0]["tokenizer"] == "'=a"


def test_turns_have_their_record_and_role_and_unknown_words_are_empty(load, tmp_path):
    chat = {"messages": [{"role": "user", "content": "Hello there."}, {"role": "assistant", "content": "ꆈꌠꁱꂷ"}]}
    (tmp_path / "a.json").write_text(json.dumps([chat, chat]))
    tokstat.compare(None, load("gpt2"), tmp_path / "a.json", segments=tmp_path / "a.csv")
    rows = pl.read_csv(tmp_path / "a.csv").select("record", "role", "words").rows()
    assert rows == [(1, "user", 2), (1, "assistant", None), (2, "user", 2), (2, "assistant", None)]


def test_a_failed_run_leaves_the_old_file_and_no_input_is_replaced(load, tmp_path, cli):
    (tmp_path / "old.csv").write_text("text\nKeep this sentence.\n")
    (tmp_path / "bad.txt").write_bytes(b"fine text\n" * 200_000 + b"\xff\n")
    for corpus, cause in (("bad.txt", "not UTF-8"), ("old.csv", "destroy")):
        with pytest.raises(tokstat.TokstatError, match=cause):
            tokstat.compare("eng", load("gpt2"), tmp_path / corpus, segments=tmp_path / "old.csv")
    assert (tmp_path / "old.csv").read_text() == "text\nKeep this sentence.\n" and len(list(tmp_path.iterdir())) == 2
    assert "both name" in cli("compare", "--segments", "a.csv", "-o", "./a.csv", cwd=tmp_path).stderr
    assert ".csv, .tsv, .jsonl" in cli("compare", "--segments", "a.xlsx", cwd=tmp_path).stderr


def split_graphemes(tokenizer, text):
    """Count the tokens of a byte-level tokenizer that start where regex's \\X finds no cluster starting."""
    clusters = set(accumulate((len(cluster.encode()) for cluster in regex.findall(r"\X", text)), initial=0))
    starts = list(accumulate(map(len, tokenizer.library.backend.encode(text).tokens), initial=0))[:-1]
    return sum(start not in clusters for start in starts)


# A virama stays with its consonant here, since Unicode's versions differ on one that stands alone.
PARTS = st.sampled_from([*"aé \r\nकषिं한\u1112\u1161\u0301\u200d👩🇺🇦นำ\u0e49", "क्"])


@given(st.lists(st.lists(PARTS).map("".join).filter(str.strip), min_size=1, max_size=4))
def test_split_graphemes_equal_a_plain_loop(load, texts):
    (row,) = tokstat.compare(None, load("gpt2"), Texts(texts), metrics="split_grapheme_rate").rows
    assert row["split_graphemes"] == sum(split_graphemes(load("gpt2"), text) for text in texts)


@pytest.mark.parametrize(
    ("name", "text", "pieces", "split"),
    [
        ("mistral", "ሰ कि", ["▁", "<0xE1>", "<0x88>", "<0xB0>", "▁", "क", "ि"], 3),
        ("mbert", "ठू a", ["ठ", "##ू", "a"], 1),
    ],
)
def test_split_graphemes_under_other_families(load, name, text, pieces, split):
    own = load(name)
    found = own.processor.encode(text, out_type=str) if name == "mistral" else own.library.backend.encode(text).tokens
    assert found == pieces
    (row,) = tokstat.compare(None, own, Texts([text]), metrics="graphemes").rows
    assert row["split_grapheme_rate"] == split / len(pieces)
