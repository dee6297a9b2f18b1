import pickle
from collections import Counter

import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Findings, Reading, open_corpus, reader
from tokstat.errors import TokstatError


def placed(batches):
    found = {}
    for batch in batches:
        found.setdefault(batch.language, []).extend((text, batch.place(i)) for i, text in enumerate(batch.texts))
    return found


def in_parts(corpus, part_bytes):
    parts = pickle.loads(pickle.dumps(corpus.parts(part_bytes)))
    findings = [Findings() for _ in parts]
    found = placed(batch for part, own in zip(parts, findings, strict=True) for batch in part.batches(own))
    return found, sum(findings, Findings())


@given(st.text("aї😀 \ufeff\n\n\r", max_size=40), st.integers(1, 20), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_byte_ranges_give_each_line_once_with_its_true_number(write, text, part_bytes, encoding):
    corpus = open_corpus(write("a.txt", f"a{text}".encode(encoding)))
    whole = Findings()
    expected = placed(corpus.whole.batches(whole))
    found, findings = in_parts(corpus, part_bytes)
    assert (found, findings.skipped, findings.segments) == (expected, whole.skipped, whole.segments)


def test_parts_of_every_kind_chain_to_the_corpus(write, monkeypatch):
    records = [{"text": f"text {number}", "lang": ["en", "sv"][number % 2]} for number in range(200)]
    polars.DataFrame(records).write_parquet("a.parquet", row_group_size=30)
    corpora = [
        open_corpus(write("a.jsonl", records), reading=Reading(lang_column="lang")),
        open_corpus("a.parquet", ["sv"]),
        open_corpus("sample", ["uk,sv"], baseline="en"),
        open_corpus([record["text"] for record in records]),
    ]
    monkeypatch.chdir("..")
    for corpus in corpora:
        assert len(corpus.parts(300)) > 2
        assert in_parts(corpus, 300)[0] == placed(corpus.batches())


def test_a_part_holds_no_text_and_names_the_true_line(write):
    corpus = open_corpus(write("a.txt", b"a line of text\n" * 50_000 + b"\xff\n"))
    last = corpus.parts(100_000)[-1]
    assert len(pickle.dumps(last)) < 2000
    with pytest.raises(TokstatError, match="line 50001: not UTF-8"):
        list(last.batches())


def test_the_driver_reports_what_the_parts_found(write, caplog):
    corpus = open_corpus(write("a.txt", "one\n\ne\u0301\n" * 20))
    findings = in_parts(corpus, 30)[1]
    assert not caplog.text
    corpus.report(findings)
    assert "Skipped 20 blank" in caplog.text
    assert "NFC" in caplog.text


def test_a_limit_counts_segments_of_each_language_across_files(write, read):
    files = ["eng=" + write("a.txt", "a\n\nb\n"), "eng=" + write("b.txt", "c\nd\n"), "ukr=" + write("c.txt", "я\n")]
    assert read(files, limit=3) == {"eng_Latn": ["a", "b", "c"], "ukr_Cyrl": ["я"]}


def test_a_sample_is_seeded_ordered_aligned_and_free_of_the_batch_size(read, monkeypatch):
    texts = {"eng": [f"{n} a" for n in range(500)], "ukr": [f"{n} яяя" if n % 9 else "" for n in range(500)]}
    drawn = read(texts, parallel=True, sample=40, seed=1)
    english, ukrainian = ([int(text.split()[0]) for text in column] for column in drawn.values())
    assert english == ukrainian == sorted(set(english))
    assert len(english) == 40
    assert read(texts, parallel=True, sample=40, seed=2) != drawn
    monkeypatch.setattr(reader, "BATCH_BYTES", 50)
    assert read(texts, parallel=True, sample=40, seed=1) == drawn
    assert read(texts, sample=1000)["eng_Latn"] == texts["eng"]


def test_a_sample_favours_no_place(read, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_BYTES", 20)
    texts = {"und": list("abcdefghij")}
    counts = Counter(text for seed in range(300) for text in read(texts, sample=3, seed=seed)["und"])
    assert all(60 < counts[text] < 120 for text in texts["und"])  # 90 are expected, give or take 8


@pytest.mark.parametrize(
    ("corpus", "reading", "share"),
    [
        ("sample", {"limit": 10}, " (first 10 of 64 segments)"),
        ("sample", {"sample": 10}, " (a random 10 of 64 segments)"),
        ("sample", {"limit": 20, "sample": 10}, " (a random 10 of the first 20 segments)"),
        ("sample", {"limit": 64, "sample": 99}, ""),
        ({"und": list("abcdef")}, {"limit": 5}, " (first 5 segments)"),
        ({"und": list("abcdef")}, {"limit": 7}, ""),
    ],
)
def test_the_title_says_how_much_was_read(corpus, reading, share):
    opened = open_corpus(corpus, None, Reading(**reading))
    list(opened.batches())
    assert opened.title == opened.name + share
