"""Small files are read by a shorter route and share batches. Neither may change what is read."""

import gzip
import pickle
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Findings, Reading, file, joining, open_corpus
from tokstat.corpus.script_check import Labelled, LetterCounter
from tokstat.errors import TokstatError


def segments(batches):
    return [
        (batch.language, text, batch.place(index), batch.records[index])
        for batch in batches
        for index, text in enumerate(batch.texts)
    ]


@pytest.fixture
def folder(write, sample):
    """Writes 60 files with blank lines, some with no last line feed, and returns the segments that they hold."""
    generator, expected = random.Random(0), []
    for number in range(60):
        lines = ["так", *generator.choices([*sample("ukr_Cyrl"), *[""] * 20], k=generator.randint(0, 5))]
        name = write(f"texts/{number // 25}/doc{number}.txt", "\n".join(lines) + generator.choice(["", "\n"]))
        expected += [(text, f"{name}, line {line}") for line, text in enumerate(lines, 1) if text]
    return [("ukr_Cyrl", text, place, record) for record, (text, place) in enumerate(expected)]


@pytest.mark.parametrize("corpus", ["texts", "./texts/", "texts/*/*.txt", "./texts//**"])
def test_small_files_share_a_batch_and_keep_their_places(corpus, folder):
    opened = open_corpus(corpus, ["ukr"])
    (batch,) = opened.in_full_batches(True).batches()
    assert opened.name == "texts/ (60 files)"
    assert segments([batch]) == segments(opened.batches()) == folder
    assert [name for name, _ in batch.sources()] == [f"texts/{n // 25}/doc{n}.txt" for n in range(60)]


@pytest.mark.parametrize("size", [1, 2000, 9000])
def test_a_joined_batch_stays_within_the_batch_size(size, folder, monkeypatch):
    monkeypatch.setattr(joining, "BATCH_BYTES", size)
    batches = list(open_corpus("texts", ["ukr"]).in_full_batches(True).batches())
    assert segments(batches) == folder
    assert len(batches) > 2 and all(len(batch.data) <= size for batch in batches if batch.later_sources)


def test_small_files_share_the_parts_of_a_cluster(folder, write):
    write("texts/1/doc30-long.txt", "довгий рядок\n" * 900)
    corpus = open_corpus("texts", ["ukr"])
    parts = pickle.loads(pickle.dumps(corpus.parts(8000)))
    found = [segment[:3] for part in parts for segment in segments(part.batches(Findings()))]
    assert found == [segment[:3] for segment in segments(corpus.batches())]
    assert 5 < len(parts) < 15


def test_languages_in_turn_are_regrouped_only_on_request(write, both, monkeypatch):
    for number, pair in enumerate(zip(*both.values(), strict=True)):
        for code, text in zip(("en", "uk"), pair, strict=True):
            write(f"pairs/{number}.{code}", f"{text}\n")
    corpus = open_corpus("pairs")
    assert [batch.language for batch in corpus.in_full_batches(True).batches()] == list(both) * 12
    assert [(batch.language, batch.texts) for batch in corpus.in_full_batches(False).batches()] == list(both.items())
    monkeypatch.setattr(joining, "MOST_WAITING", 1500)
    batches = list(corpus.in_full_batches(False).batches())
    assert 2 < len(batches) < 24
    in_order = sorted(segments(corpus.batches()), key=lambda segment: segment[0])
    assert sorted(segments(batches), key=lambda segment: segment[0]) == in_order


def test_a_record_that_is_cut_short_ends_its_batch(write):
    for number in range(9):
        write(f"chats/{number}.jsonl", [{"messages": [{"role": "user", "content": f"turn {n}"} for n in "abc"]}] * 2)
    (batch,) = open_corpus("chats", None, Reading(limit=14)).in_full_batches(True).batches()
    assert len(batch.sources()) == 3 and batch.cut
    for seed in range(8):
        batches = list(open_corpus("chats", None, Reading(sample=14, seed=seed)).in_full_batches(True).batches())
        lengths = Counter(record for batch in batches for record in batch.records)
        assert [batch.records[-1] for batch in batches if batch.cut] == [n for n in lengths if lengths[n] == 2]


def test_lines_and_items_keep_their_own_units(write):
    batches = open_corpus({"eng": write("a.txt", "one\n"), "en": ["two", "three"]}).in_full_batches(True).batches()
    assert [place for _, _, place, _ in segments(batches)] == [
        "a.txt, line 1",
        *(f"the en texts, item {n}" for n in "12"),
    ]


def test_each_small_file_is_checked_for_its_own_script(folder, write, sample, caplog):
    write("texts/1/doc31a.txt", sample("eng_Latn")[0])
    list(open_corpus("texts", ["ukr"]).batches())
    assert "texts/1/doc31a.txt is in the wrong script for Ukrainian" in caplog.text
    assert "more of the files" not in caplog.text


@given(st.lists(st.text("abяї語ก1 ", min_size=1), min_size=1))
def test_letters_that_are_counted_together_stay_apart(texts):
    scripts = {"a": "Latin", "b": "Latin", "я": "Cyrillic", "ї": "Cyrillic", "語": "Han", "ก": "Thai"}
    found, expected = {}, {}
    counter = LetterCounter(found)
    for number, text in enumerate(texts):
        label = Labelled("ukr_Cyrl", str(number % 3), by_row=False)
        counter.add(label, [text], checks_early=False)
        expected.setdefault(label, Counter()).update(scripts[letter] for letter in text if letter in scripts)
    counter.flush()
    assert found == expected


@given(
    st.text("aї😀 \u3000\ufeff\n\n\n\r", max_size=40), st.integers(1, 30), st.sampled_from([3, 1 << 16]), st.booleans()
)
def test_lines_are_those_that_python_reads(write, text, block, small, compressed):
    content = f"{text}a".encode()
    with Path(write("plain.txt", content)).open(encoding="utf-8-sig") as stream:
        expected = [(line.rstrip(), number) for number, line in enumerate(stream, 1) if line.strip()]
    corpus = open_corpus(f"text:{write('a.txt.gz', gzip.compress(content)) if compressed else 'plain.txt'}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file, "BATCH_BYTES", block)
        patch.setattr(file, "HEAD_BYTES", small)
        batches = list(corpus.whole.batches())
    assert [pair for batch in batches for pair in zip(batch.texts, batch.lines, strict=True)] == expected


def test_a_small_gzip_file_is_read_to_its_end_and_checked(write, read, refusal):
    packed = gzip.compress(b"one\n")
    assert read(write("two.txt.gz", packed + gzip.compress(b"two\n"))) == {"und": ["one", "two"]}
    assert read(write("dense.txt.gz", gzip.compress(b"line\n" * 50_000))) == {"und": ["line"] * 50_000}
    for damaged in (packed[:-3], packed[:-8] + b"\0" * 4 + packed[-4:]):
        assert "cannot be read as gzip" in refusal(write("bad.txt.gz", damaged))


def test_a_file_that_changes_after_opening_is_read_as_it_now_is(write):
    corpus = open_corpus(write("a.txt", "one\n"))
    write("a.txt", "one\ntwo\nthree\n")
    assert [batch.texts for batch in corpus.batches()] == [["one", "two", "three"]]
    write("a.txt", b"a\n\xff\n")
    with pytest.raises(TokstatError, match=r"a\.txt, line 2: not UTF-8"):
        list(corpus.batches())
    Path("a.txt").unlink()
    with pytest.raises(TokstatError, match=r"a\.txt: not found"):
        list(corpus.batches())
