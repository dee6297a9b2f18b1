import bz2
import gzip
import io
import lzma
import sys
import unicodedata
from pathlib import Path

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import open_corpus
from tokstat.corpus.file import SEGMENT_BYTES, File

LINES = ["Перший рядок", "  indented", "one\u2028line\x85with\fbreaks", "😀 last"]
TEXT = "\n".join(LINES) + "\n"


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-32"),
        ("\ufeff" + TEXT).encode("utf-32-be"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \t\n\n \n").encode(),
        TEXT.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_lines(write, read, content):
    assert read(write("a.TXT", content)) == {"und": LINES}


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd])
def test_compression_is_detected_from_content_and_a_cut_file_is_refused(write, read, refusal, compress):
    packed = compress(TEXT.encode())
    assert read(write("a.txt", packed + packed)) == {"und": LINES + LINES}
    assert "cut off" in refusal(write("b.txt", packed[:-6]))


@given(st.lists(st.text("aї😀 \u2028\ufeff")), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 9))
def test_lines_do_not_depend_on_where_blocks_end(lines, end, size):
    lines = ["first", *lines]
    Path("a").write_bytes((end.join(lines) + end).encode())
    assert [line for _, run in File("a", "a").lines(size=size) for line in run] == lines


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_bad_byte_is_named_by_its_line(write, refusal, end):
    content = (b"a line of plain text" + end) * 70_000 + "Привіт".encode("cp1251")
    message = refusal(write("a.txt", content))
    assert "a.txt, line 70001: not UTF-8" in message
    assert "--encoding" in message


def test_other_encodings_are_named(write, read, refusal):
    assert read(write("a.txt", "Привіт\n".encode("cp1251")), encoding="Windows-1251") == {"und": ["Привіт"]}
    assert "unknown encoding" in refusal("a.txt", encoding="hex")
    assert "Check --encoding" in refusal(write("b.txt", "ab\n".encode("utf-16-le")), encoding="utf-16")


def test_utf16_with_no_bom_is_not_taken_for_utf8(write, read, refusal):
    write("a.txt", "один два\nтри\n".encode("utf-16-le"))
    assert "--encoding utf-16-le" in refusal("a.txt")
    assert read("a.txt", encoding="utf-16-le") == {"und": ["один два", "три"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"\xef\xbb\xbf \n\n", "is empty"), (b"%PDF-1.7\n", "PDF"), (b"PK\x03\x04", "as xlsx")],
)
def test_a_file_with_no_text_is_refused(write, refusal, content, cause):
    assert cause in refusal(write("a.txt", content))


def test_the_longest_segment_is_read_and_a_longer_one_refused(write, read, refusal):
    longest = "ї" * (SEGMENT_BYTES // 2)
    assert read(write("a.txt", f"short\n{longest}\n")) == {"und": ["short", longest]}
    assert "b.txt, line 2: a segment is over the limit of 16 MiB" in refusal(write("b.txt", f"short\n{longest}!\n"))


class Endless(io.RawIOBase):
    def __init__(self, pattern):
        self.pattern, self.given = pattern, 0

    def read(self, size):
        self.given += size
        return self.pattern * (size // len(self.pattern))


def test_an_endless_pipe_ends_at_the_limit_or_at_an_overlong_line(monkeypatch, read, refusal):
    monkeypatch.setattr(sys, "stdin", type("Pipe", (), {"buffer": Endless(b"y\n")}))
    assert read("-", limit=3) == {"und": ["y"] * 3}
    monkeypatch.setattr(sys, "stdin", type("Pipe", (), {"buffer": Endless(b"y")}))
    assert "standard input, line 1: a segment is over" in refusal("-")
    assert sys.stdin.buffer.given < 2 * SEGMENT_BYTES


@pytest.mark.parametrize(
    "content",
    [
        b"a b\nc d\n",
        b'{"text": "a b"}\n{"text": "c d"}\n',
        b"id,text\n1,a b\n2,c d\n",
        gzip.compress(b'["a b", "c d"]', mtime=0),  # a timestamp would give each worker another test id
    ],
)
def test_standard_input_is_detected_from_content_and_can_be_read_twice(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    corpus = open_corpus("-")
    assert [[batch.texts for batch in corpus.batches()] for _ in range(2)] == [[["a b", "c d"]]] * 2


def test_text_is_measured_as_given_with_one_notice_unless_normalised(write, read, caplog):
    decomposed = unicodedata.normalize("NFD", "한국어")
    corpus = open_corpus(write("a.txt", f"fine\n\n{decomposed}\n"))
    for _ in range(2):
        (batch,) = corpus.batches()
    assert (batch.texts, batch.place(1)) == (["fine", decomposed], "a.txt, line 3")
    assert caplog.text.count("NFC form (first: a.txt, line 3)") == caplog.text.count("Skipped 1 blank") == 1
    assert read("a.txt", normalize="nfc") == {"und": ["fine", "한국어"]}


def test_a_prefix_overrides_the_format(write, read):
    write("a.json", '{"text": "a"}\n')
    assert read("ukr=text:a.json") == {"ukr_Cyrl": ['{"text": "a"}']}


MARKUP = {
    "srt": "1\r\n00:00:00,000 --> 00:00:00,900\r\nТак.\r\n",
    "vtt": "WEBVTT\n\n00:00.000 --> 00:00.900\nТак.\n",
    "html": "<!DOCTYPE html>\n<p>Так.</p>\n",
    "htm": "<p>Так.</p>\n<p>Ні.</p>\n",
    "xml": '<doc id="1" title="Так">\nТак.\n</doc>\n',
    "xlf": '<?xml version="1.0"?>\n<xliff><source>Yes.</source></xliff>\n',
    "po": '# A comment\n\nmsgid "Yes."\nmsgstr "Так."\n',
}


@pytest.mark.parametrize("extension", MARKUP)
def test_timings_and_tags_are_measured_only_when_asked(write, read, refusal, monkeypatch, extension):
    content = MARKUP[extension].encode("utf-8-sig")
    for name in (write(f"a.{extension}", content), write("a.txt", content), write("a.gz", gzip.compress(content))):
        assert f"text:{name}" in refusal(name)
        assert read(f"text:{name}") == {"und": list(filter(None, MARKUP[extension].splitlines()))}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert "text:-" in refusal("-")


@pytest.mark.parametrize("line", ["<s> Так. </s>", "<3 Так.", "<Оля> Так.", "12:30 --> дім", "\x01\x02\x03 Так."])
def test_text_that_only_begins_like_markup_is_text(write, read, line):
    assert read(write("a.txt", f"{line}\n{line}\n")) == {"und": [line] * 2}
