import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars
import pytest

from tokstat.corpus import Batch, Reading, open_corpus, parallel
from tokstat.corpus.sampling import split_held_out


@pytest.fixture
def pair(write, both):
    return lambda english, ukrainian: [
        write(name, "\n".join(lines)) for name, lines in zip((english, ukrainian), both.values(), strict=True)
    ]


@pytest.mark.parametrize(
    "names",
    [("x.eng", "x.ukr"), ("t.en-uk.en", "t.en-uk.uk"), ("eng_Latn.txt", "ukr_Cyrl.txt"), ("a_English.txt", "a_uk.TXT")],
)
def test_files_that_differ_only_in_a_code_are_parallel(pair, write, read, both, names):
    files = pair(*(f"set/{name}" for name in names))
    write("set/README.md", "Not text to measure.")
    write("set/.hidden", "Nor this.")
    for corpus in (files, "set", "set/*", Path("set")):
        assert read(corpus) == both
        assert open_corpus(corpus).parallel


@pytest.mark.parametrize(
    "names",
    [("one.txt", "two.txt"), ("dev.txt", "val.txt"), ("src.txt", "tgt.txt"), ("part-aa", "part-ab"), ("2", "10")],
)
def test_other_names_are_not_taken_for_codes(pair, read, both, names):
    pair(*(f"set/{name}" for name in names))
    assert read("set") == {"und": both["eng_Latn"] + both["ukr_Cyrl"]}


def test_labelled_files_and_folders_are_parallel_only_with_the_option(pair, read, both):
    pair("en/a.txt", "uk/a.txt")
    for corpus in (["eng=en/a.txt", "Ukrainian=uk/a.txt"], ["en", "uk/"], {"en": "en", "uk": Path("uk/a.txt")}):
        assert read(corpus) == both
        assert not open_corpus(corpus).parallel
        assert open_corpus(corpus, reading=Reading(parallel=True)).parallel


@pytest.mark.parametrize("checked_first", [0, 1000])
def test_parallel_files_of_different_lengths_give_both_counts(write, refusal, monkeypatch, checked_first):
    monkeypatch.setattr(parallel, "CHECKED_FIRST_BYTES", checked_first)
    files = [write("x.eng", "a\nb\nc\n"), write("x.ukr", "а\nб\n")]
    assert "x.eng has 3 lines, x.ukr has 2 lines" in refusal(files)


def test_a_limit_does_not_hide_misaligned_files(write, refusal):
    assert "equally long" in refusal({"eng": ["a", "b"], "ukr": ["а"]}, parallel=True, limit=1)


def test_files_named_only_for_languages_may_be_separate_texts(write, caplog):
    corpus = open_corpus([write("eng.txt", "a\nb\n"), write("ukr.txt", "а\n")])
    assert (corpus.parallel, corpus.languages) == (False, ["eng_Latn", "ukr_Cyrl"])
    assert "eng.txt has 2 lines, ukr.txt has 1 line" in caplog.text


def test_blank_rows_go_from_every_language_and_odd_breaks_misalign_nothing(write, read, caplog):
    files = [write("x.eng", "a\u2028a\n\nc\nd\n\n\n"), write("x.ukr", "а\r\nб\r\n \r\nг\fг")]
    assert read(files) == {"eng_Latn": ["a\u2028a", "d"], "ukr_Cyrl": ["а", "г\fг"]}
    assert "Skipped 2 rows" in caplog.text


def test_long_parallel_files_stay_aligned_across_batches(write, read):
    numbers = range(40_000)
    write("x.eng", "".join(f"{n} {'a' * 30}\n" if n % 7 else "\n" for n in numbers))
    write("x.ukr.gz", gzip.compress("".join(f"{n} {'я' * 40}\n" for n in numbers).encode(), 1))
    for texts in read("x.*").values():
        assert [int(text.split()[0]) for text in texts] == [n for n in numbers if n % 7]


def test_a_file_named_twice_is_read_once(write, read):
    write("set/a.txt", "one\n")
    Path("link.txt").symlink_to("set/a.txt")
    assert read(["set/a.txt", "set", "./set/*.txt", "link.txt"]) == {"und": ["one"]}
    assert read(["set", "ukr=set/a.txt"]) == {"ukr_Cyrl": ["one"]}
    assert open_corpus("link.txt").paths == [Path("set/a.txt").resolve()]


def test_lang_labels_one_file_but_cannot_guess_among_several_languages(write, read, refusal):
    write("a [1]=b.txt", "one\n")
    assert read("a [1]=b.txt", "uk") == {"ukr_Cyrl": ["one"]}
    assert "LANG=PATH" in refusal("a [1]=b.txt", "uk,en")
    assert "Did you mean Ukrainian" in refusal("a [1]=b.txt", "Ukranian")


def test_parallel_and_other_text_together_have_no_premium(write, read, sample, caplog):
    corpus = ["sample", "ukr=" + write("a.txt", "Моє.\n")]
    assert read(corpus, "ukr", "eng") == {"ukr_Cyrl": [*sample("ukr_Cyrl"), "Моє."]}
    assert "no premium" in caplog.text
    assert open_corpus(corpus).name == "the model-written sample + a.txt"


def test_a_folder_skips_what_is_not_text_and_says_so(write, read, caplog):
    for number in range(40):
        write(f"crawl/{number}.jsonl", [{"text": f"page {number}"}])
    write("crawl/logo.png", b"\x89PNG")
    write("crawl/40.jsonl", "")
    assert read("crawl") == {"und": [f"page {number}" for number in range(40)]}
    assert "Not read: crawl/40.jsonl is empty" in caplog.text
    assert "Not read: crawl/logo.png is a picture" in caplog.text


def test_a_folders_one_file_in_utf_16_is_to_be_converted(write, read, caplog):
    write("texts/a.txt", "one two\n")
    write("texts/b.txt", "one two\nthree\n".encode("utf-16-le"))
    assert read("texts") == {"und": ["one two"]} and "with no BOM, convert it to UTF-8" in caplog.text


@pytest.mark.parametrize(
    "texts", [["Hello, world. "], ["你好"], ["Yes and/or no", "sample", "See a.txt now"], ["a\nb"]]
)
def test_a_list_of_sentences_is_text(read, texts):
    assert read(texts) == read({"und": texts}) == read(polars.Series([*texts, None])) == {"und": texts}


@pytest.mark.parametrize(
    "corpus",
    [
        "my corpos",
        "~nobody-here/a.txt",
        [Path("~nobody-here")],
        ["my corpus.txt"],
        ["data/тексти"],
        ["flroes"],
        [Path("a b")],
    ],
)
def test_a_mistyped_path_is_never_text(refusal, corpus):
    assert "no such file" in refusal(corpus)


def test_a_mistyped_path_on_the_command_line_is_never_text(cli):
    done = cli("compare", "--corpus", "my corpos")
    assert done.returncode
    assert "no such file" in done.stderr


@pytest.mark.parametrize(
    ("corpus", "reading", "message"),
    [
        ([], {}, "no text"),
        ({"eng": ["a"], "ukr": [" "]}, {}, "no text in ukr_Cyrl"),
        ({"eng": ["a", 1]}, {}, "item 2"),
        (["a b \ud800"], {}, "item 1: the text holds a lone surrogate"),
        ("*.txt", {}, "no file matches"),
        ("flores:test", {}, "flores:devtest"),
        ("sample", {"limit": 0}, "--limit"),
        ("sample", {"normalize": "nfkc"}, "--normalize"),
        ({"eng": ["a"]}, {"parallel": True}, "two or more"),
        ("hf://datasets/a/b", {}, "TOKSTAT_OFFLINE"),
    ],
)
def test_bad_requests_get_one_message(refusal, corpus, reading, message):
    assert message in refusal(corpus, **reading)


def test_remote_files_and_folders_are_read(write, read, refusal, server):
    import fsspec

    write("a.jsonl.gz", gzip.compress(b'{"text": "one"}\n' * 3))
    polars.DataFrame({"text": ["one"] * 3}).write_parquet("a.parquet")
    assert read(f"{server}/a.jsonl.gz") == read(f"{server}/a.parquet") == {"und": ["one"] * 3}
    assert open_corpus(f"{server}/a.parquet?token=secret").name == "a.parquet"
    assert "not found" in refusal(f"{server}/b.txt")
    fsspec.filesystem("memory").pipe({"/set/x.eng": b"one", "/set/x.ukr": "один".encode(), "/set/README": b"no"})
    assert read("memory://set") == read("memory://set/x.*") == {"eng_Latn": ["one"], "ukr_Cyrl": ["один"]}


def test_the_held_out_share_depends_on_the_text_and_the_seed_alone():
    texts = [f"text {number}" for number in range(2000)]
    train, held = split_held_out(Batch("und", texts * 2), 0.1, 0)
    assert sorted(train + held) == sorted(texts * 2)
    assert not set(train) & set(held)
    assert 150 < len(set(held)) < 250
    assert [text for text in texts if split_held_out(Batch("und", [text]), 0.1, 0)[1]] * 2 == held
    assert split_held_out(Batch("und", texts * 2), 0.1, 1)[1] != held


def test_a_named_corpus_imports_no_table_library():
    code = "import sys, tokstat.corpus as c; list(c.open_corpus('sample', ['ukr']).batches()); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"polars", "pyarrow", "fsspec", "openpyxl", "requests"} & set(modules)


def test_files_listed_under_a_language_are_read_and_not_measured_as_names(write, read):
    names = [write("a.txt", "Так.\n"), write("b.txt", "Ні.\n")]
    assert read({"ukr": names}) == read({"ukr": map(Path, names)}) == {"ukr_Cyrl": ["Так.", "Ні."]}
    assert read({"ukr": ["a.txt", "Ні."]}) == {"ukr_Cyrl": ["a.txt", "Ні."]}


def test_a_file_named_for_ukraine_does_not_join_its_english_sibling(write, read):
    assert read([write("x.en", "Yes.\n"), write("x.ua", "Так.\n")], "ukr") == {"ukr_Cyrl": ["Так."]}


def test_a_list_with_commas_and_a_labelled_name_get_the_right_form_in_the_message(write, refusal):
    assert "repeat it" in refusal(f"eng={write('a.txt', 'Yes.')},ukr=b.txt")
    assert "--lang" in refusal("ukr=sample")


@pytest.mark.parametrize("reading", [{"seed": None}, {"column": ["en", "uk"]}])
def test_an_option_of_the_wrong_type_is_refused_by_name(refusal, reading):
    assert next(iter(reading)) in refusal("sample", **reading)


def test_the_documented_names_need_no_import_but_tokstat():
    code = "import tokstat; c = tokstat.corpus; print(c.open_corpus('sample', ['ukr'], c.Reading(limit=1)).languages)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "ukr_Cyrl" in done.stdout


def test_numpys_strings_can_be_normalised(read):
    assert read(np.array(["A cafe\u0301 is open."]), normalize="nfc") == {"und": ["A caf\u00e9 is open."]}


def test_texts_are_named_by_their_language_as_typed():
    assert open_corpus({"uk": ["Добрий день, друзі."]}).name == "the uk texts"
