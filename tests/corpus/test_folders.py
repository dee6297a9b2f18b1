"""Which files of a folder are read, and in which language."""

import gzip
import json
import os
import random
import re
import sys
import wave
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import pyarrow.feather
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Texts, open_corpus
from tokstat.errors import TokstatError
from tokstat.measure.signature import sign
from tokstat.result import Result

PAIRS = ["".join(pair) for pair in product(ascii_lowercase, repeat=2)]
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


@pytest.fixture
def clean(sample):
    return sample("ukr_Cyrl")[:20]


@pytest.mark.parametrize("code", ["ukr_Cyrl", "eng_Latn"])
@pytest.mark.parametrize(
    "names",
    [
        [f"news_{month}.txt" for month in MONTHS],
        [f"news_{month}.txt" for month in MONTHS[:5]],
        ["news_mar.txt", "news_may.txt"],
        ["jan.txt", "feb.txt"],
        ["dev.txt", "new.txt"],
        ["pro/a.txt", "con/a.txt"],
        ["cat.txt", "dog.txt"],
        [f"{day}.txt" for day in ("mon", "tue", "wed", "thu", "fri", "sat", "sun")],
        ["AA/wiki_00", "AB/wiki_00"],
        [f"{pair.upper()}/wiki_00" for pair in PAIRS[:130]],
        [f"part_{pair}" for pair in PAIRS[:26]],
        ["It was night.txt", "No way.txt"],
        ["_intro.txt", "notice-1.txt", "license-2.txt", "Citation needed.txt", "__notes__/changelog.txt"],
        ["corpus.001", "corpus.002"],
    ],
    ids=lambda names: names[-1],
)
def test_a_name_alone_neither_makes_a_language_nor_drops_a_file(write, read, sample, caplog, names, code):
    lines = [f"{sample(code)[number % 64]} {number}" for number in range(len(names))]
    for name, line in zip(names, lines, strict=True):
        write(f"set/{name}", line)
    for corpus, label, language in (("set", None, "und"), ("set/*", code, code)):
        assert {key: sorted(texts) for key, texts in read(corpus, label).items()} == {language: sorted(lines)}
    assert not caplog.text


def test_common_codes_are_languages_only_if_some_text_is_in_their_script(write, read, sample):
    for name, code in (("a/x.sv", "swe_Latn"), ("a/x.uk", "ukr_Cyrl"), ("b/sat", "ukr_Cyrl"), ("b/sun", "ukr_Cyrl")):
        write(name, "\n".join(sample(code)))
    assert list(read("a")) == ["swe_Latn", "ukr_Cyrl"]
    for name in ("c/sat.jsonl", "c/sun.jsonl"):
        write(name, [{"text": text} for text in sample("ukr_Cyrl")])
    assert list(read("b")) == list(read("c")) == ["und"]


def test_a_rare_code_is_a_language_with_its_script_or_with_lang(write, read, refusal, caplog):
    files = [write("a/x.en", "Yes.\n"), write("a/x.hsb", "Haj.\n")]
    assert "--lang" in refusal(files) == refusal("a")
    assert read("a", "hsb", "eng") == {"hsb_Latn": ["Haj."], "eng_Latn": ["Yes."]}
    assert list(read([write("eng_Latn.txt", "Yes."), write("hsb_Latn.txt", "Haj.")])) == ["eng_Latn", "hsb_Latn"]
    write("a/x.uk", "Так.\n")
    assert list(read("a")) == ["eng_Latn", "ukr_Cyrl"]
    assert "Not read: a/x.hsb" in caplog.text


def test_lang_gives_its_script_to_a_code_that_has_none(write, read):
    expected = {"srp_Latn": ["Dobro jutro."]}
    assert read([write("x.en", "Good morning."), write("x.sr", "Dobro jutro.")], "srp_Latn") == expected
    assert read(write("a.csv", "en,sr\nGood morning.,Dobro jutro.\n"), "srp_Latn") == expected
    assert read(write("b.csv", "lang,text\nsr,Dobro jutro.\n"), "srp_Latn") == expected


def test_a_language_folder_labels_all_that_is_in_it(write, read):
    write("set/en/a.txt", "Yes.")
    write("set/uk/b/c.txt", "Так.")
    assert read("set") == {"eng_Latn": ["Yes."], "ukr_Cyrl": ["Так."]}


def test_a_file_with_no_sibling_takes_the_code_that_its_neighbours_have(write, read):
    for name, text in (("train.en", "Yes."), ("train.uk", "Так."), ("test.uk", "Ні.")):
        write(f"set/{name}", text)
    assert read("set") == {"eng_Latn": ["Yes."], "ukr_Cyrl": ["Ні.", "Так."]}


@pytest.mark.parametrize("record", [lambda code, text: {"lang": code, "text": text}, lambda code, text: {code: text}])
def test_tables_of_one_language_each_are_paired_by_name(write, both, caplog, record):
    for code, texts in both.items():
        write(f"set/x.{code}.jsonl", [record(code, text) for text in texts])
    assert open_corpus("set").parallel and open_corpus("set", ["ukr"], baseline="eng").parallel
    assert not caplog.text


def test_tables_keep_their_own_languages_whatever_they_are_called(write, read):
    write("set/en-uk.tsv", "en\tuk\nYes.\tТак.\n")
    write("set/en-sv.tsv", "en\tsv\nNo.\tNej.\n")
    assert read("set") == {"eng_Latn": ["No.", "Yes."], "swe_Latn": ["Nej."], "ukr_Cyrl": ["Так."]}


@pytest.mark.parametrize("side", ["crawl.log", "a.txt.bak", "a.txt~", "a.txt.1", "a.txt.gz", "result.json", "Makefile"])
@pytest.mark.parametrize("corpus", ["set", "set/*", "ukr=set"])
def test_several_kinds_of_file_are_listed_with_a_glob_that_works(write, read, refusal, clean, side, corpus):
    write("set/a.txt", "\n".join(clean))
    write(f"set/{side}", gzip.compress(b"Other text.") if side.endswith("gz") else '{"a": "Other text."}')
    message = refusal(corpus)
    assert side in message
    readings = [read(pattern) for pattern in re.findall(r"--corpus '(.*?)'", message)]
    assert readings and all(len(texts["und"]) in (1, 20) for texts in readings)


def test_the_globs_offered_for_translations_leave_out_a_backup(write, read, refusal):
    for name, text in (("x.en", "Yes."), ("x.uk", "Так."), ("x.uk.bak", "Ні.")):
        write(f"set/{name}", text)
    assert "--corpus 'set/*.en' --corpus 'set/*.uk'" in refusal("set")
    assert open_corpus(["set/*.en", "set/*.uk"]).parallel


def test_a_stated_format_makes_files_one_kind(write, read):
    assert len(read("text:" + os.path.commonpath([write("set/a.src", "One."), write("set/a.tgt", "Two.")]))["und"]) == 2


def save_wave(name):
    with wave.open(name, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(random.Random(0).randbytes(8000))
    return name


def test_what_is_not_read_is_named_with_its_reason(write, read, refusal, clean, caplog):
    write("set/a.txt", "\n".join(clean))
    write("set/report.html", "<!doctype html>\n<p>Tokens</p>")
    write("set/b.mp3", b"ID3\x04" + random.Random(0).randbytes(8000))
    for name in ("README.md", "LICENSE", ".git/config", "~$a.xlsx"):
        write(f"set/{name}", "Other text.")
    assert "--encoding" not in refusal(save_wave("set/a.wav"))
    assert read("set") == read("set", encoding="utf-8") == {"und": clean}
    assert open_corpus("set").name == "a.txt"
    assert (
        "set/a.wav is not text, but binary data. Name the files that hold the text. The same goes for set/b.mp3"
        in caplog.text
    )
    assert "set/report.html is HTML" in caplog.text
    assert "set/.git, set/LICENSE, set/README.md, set/~$a.xlsx" in caplog.text


STEMS = ["a", "en", "uk", "mar", "may", "dev", "README", "_x", ".x", "x_en", "x_uk", "en/a", "uk/a", "AA/a"]


@given(
    st.sets(st.tuples(st.sampled_from(STEMS), st.sampled_from([".txt", ".txt", ".en", ".bak"])), min_size=1, max_size=4)
)
def test_every_file_is_measured_or_named(write, read, caplog, tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("set")
    paths = [write(f"{folder}/{stem}{extension}", f"{stem}{extension} 1") for stem, extension in sorted(names)]
    try:
        measured = [text for texts in read(folder).values() for text in texts]
    except TokstatError:
        return
    assert all(Path(path).read_text() in measured or path in caplog.text for path in paths)


def test_a_saved_dataset_is_its_arrow_files_without_the_caches(write, read, clean, caplog):
    write("set/dataset_dict.json", '{"splits": ["test", "train"]}')
    for split, lines in (("test", clean[:5]), ("train", clean[5:])):
        write(f"set/{split}/state.json", json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}))
        write(f"set/{split}/dataset_info.json", '{"description": "Some news."}')
        table = pyarrow.table({"id": range(len(lines)), "text": lines})
        for name in ("data-00000-of-00001.arrow", "cache-1f.arrow"):
            with pyarrow.ipc.new_stream(f"set/{split}/{name}", table.schema) as stream:
                stream.write_table(table, 4)
    assert read("set") == {"und": clean}
    assert "set/test/cache-1f.arrow" in caplog.text
    pyarrow.feather.write_feather(table, "a.feather")
    assert read("set/train") == read("a.feather") == {"und": clean[5:]}


def test_one_file_in_another_encoding_is_to_be_converted(write, refusal, clean):
    write("set/new.txt", clean[0])
    write("set/old.txt", clean[1].encode("cp1251"))
    message = refusal("set")
    assert message.startswith("set/old.txt, line 1: not UTF-8. Convert this file")
    assert "applies to all" in message and "cp1251" not in message


@pytest.mark.parametrize("paths", [["uk/a.txt"], ["новини.uk"], ["my texts/a.uk", "b.txt"], ["uk/"], ["uk/*"]])
def test_paths_from_the_wrong_folder_are_not_measured_as_text(read, refusal, paths):
    assert "no " in refusal({"ukr": paths}) == refusal(paths)
    assert read(Texts(paths)) == read({"und": Texts(paths)}) == {"und": paths}


@pytest.mark.parametrize("texts", [["cat", "dog"], ["他/她来了。"], ["</s>"], ["."], ["3.14"], ["Visit example.com"]])
def test_words_and_sentences_under_a_language_are_text(read, texts):
    assert read({"und": texts}) == {"und": texts}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only valid names")
def test_a_name_that_is_not_utf8_becomes_valid_text(write, read):
    for name, text in (("я", "One."), ("ю", "Two.")):
        write(os.fsdecode(f"set/{name}.txt".encode("cp1251")), text)
    assert open_corpus("set").name == "%FE.txt + %FF.txt"
    assert read("set") == {"und": ["Two.", "One."]}


def test_closed_standard_input_gets_one_message(monkeypatch, refusal):
    monkeypatch.setattr(sys, "stdin", None)
    assert "standard input is closed" in refusal("-")


@pytest.mark.parametrize(("name", "format"), [("result.txt", "table"), ("result.md", "markdown"), ("r.json", "json")])
def test_an_earlier_result_in_the_folder_is_named_and_not_measured(write, read, clean, name, format, caplog):
    write("set/a.txt", "\n".join(clean))
    signature = sign() | {"tokenizers": {"mistral": "0" * 64}}
    write(f"set/{name}", Result([], signature, summary=["A verdict."]).render(format))
    assert read("set") == {"und": clean} and f"{name} is a result that tokstat wrote" in caplog.text


def test_a_backup_of_a_file_with_no_extension_is_another_kind(write, read, refusal, clean):
    for name in ("wiki_00", "wiki_00~"):
        write(f"set/{name}", "\n".join(clean))
    globs = re.findall(r"--corpus '(.*?)'", refusal("set"))
    assert [read(pattern) for pattern in globs] == [{"und": clean}] * 2


@pytest.mark.parametrize("text", ["[00:01.000 --> 00:02.000] Добрий день\n", "WARC/1.0\nWARC-Type: conversion\n"])
def test_a_transcript_with_timings_and_a_web_archive_are_refused(write, refusal, text):
    assert "would be counted as text" in refusal(write("a.txt", text))


def test_names_that_only_look_like_languages_can_be_overruled_as_the_message_says(write, read, refusal, sample):
    for state in ("ca", "ga"):
        write(f"states/{state}/news.txt", "\n".join(sample("eng_Latn")))
    assert "--corpus eng=PATH" in refusal("states", "eng")
    assert len(read("eng=states")["eng_Latn"]) == 128


def test_the_pair_in_a_name_is_not_the_files_language(write, read, sample):
    english, swedish, ukrainian = (sample(code) for code in ("eng_Latn", "swe_Latn", "ukr_Cyrl"))
    for name, texts in (("sv-en.sv", swedish[:30]), ("sv-en.en", english[:30])):
        write(f"set/news.{name}", "\n".join(texts))
    for name, texts in (("uk-en.uk", ukrainian[30:]), ("uk-en.en", english[30:])):
        write(f"set/news.{name}", "\n".join(texts))
    assert read("set", "swe", "eng") == {"swe_Latn": swedish[:30], "eng_Latn": english[:30]}
    assert read("set") == {"eng_Latn": english, "swe_Latn": swedish[:30], "ukr_Cyrl": ukrainian[30:]}
    assert read("set/*.en", "eng") == {"eng_Latn": english}


@pytest.mark.parametrize("lang", [None, "swe"])
@pytest.mark.parametrize(
    "names",
    [
        ("news-src.eng.txt", "news-ref.swe.txt"),
        ("c4-en.part-0-of-9.txt", "c4-sv.part-0-of-2.txt"),
        ("eng_news_2020.txt", "swe_news_2022.txt"),
        ("en_us/test.txt", "sv_se/test.txt"),
        ("en_us/en_1.txt", "sv_se/sv_2.txt"),
        ("test.en-sv.src.en", "test.en-sv.ref.A.sv"),
    ],
    ids=lambda names: names[-1],
)
def test_files_named_for_several_languages_never_get_one_label(write, read, refusal, sample, names, lang):
    texts = {code: sample(code) for code in ("eng_Latn", "swe_Latn")}
    files = [write(f"set/{name}", "\n".join(lines)) for name, lines in zip(names, texts.values(), strict=True)]
    advised = re.findall(r"--corpus '(.*?)'", refusal(files, lang))
    assert read(advised) == read(advised, parallel=True) == texts
    assert len(read([f"und={name}" for name in files])["und"]) == 128


def test_the_english_source_is_read_beside_its_references(write, read, sample):
    for name, code in (("src.eng", "eng_Latn"), ("ref.swe", "swe_Latn"), ("ref.ukr", "ukr_Cyrl")):
        write(f"set/news-{name}.txt", "\n".join(sample(code)))
    assert read("set") == {code: sample(code) for code in ("eng_Latn", "swe_Latn", "ukr_Cyrl")}


@pytest.mark.parametrize("start", ["wavs/A01-{:04}.wav|", "spk1-utt{:05} ", "[01.02.2023, 10:{:02}:00] Оля: "])
def test_lines_that_begin_with_an_id_or_a_time_are_refused(write, read, refusal, clean, start):
    lines = [start.format(number) + text for number, text in enumerate(clean)]
    assert "write text:a.txt" in refusal(write("a.txt", "\n".join(lines)))
    assert read("text:a.txt") == {"und": lines}


@pytest.mark.parametrize("start", ["{}. ", "12.10.{}) ", "19{:02} ", "(1.1{}) ", "Art.{} ", "Speaker{}: "])
def test_numbered_paragraphs_are_text(write, read, clean, start):
    lines = [start.format(number) + text for number, text in enumerate(clean)]
    assert read(write("a.txt", "\n".join(lines))) == {"und": lines}


def test_a_language_in_a_title_is_no_label(write, read, sample):
    for title in ("The English Patient", "The Spanish Tragedy"):
        write(f"my books/{title}.txt", sample("eng_Latn")[0])
    expected = {"eng_Latn": sample("eng_Latn")[:1] * 2}
    assert read("my books", "eng") == read(["eng=my books/The *"]) == read(["eng=my books"]) == expected
