"""What of a user's own text, and of their disk, the page may hold."""

import html
import json
import random
import re
import shutil
from functools import reduce
from operator import add

import polars as pl
import pytest

import tokstat
from tokstat.corpus import Batch
from tokstat.measure.word_counts import Neighbours
from tokstat.measure.words import find_words

KEY, ACCOUNT = "Xq4fQ9zX2LmP8vR1tY6bN3cK7wE5uH0aJd", "UA001234567890123456789012345"
PASSWORD = "zqxjkvwyfh"


def whole(path):
    """The file as it is, and as it reads: a quoted word is cut by the tags round its tokens."""
    source = path.read_text(encoding="utf-8")
    return source + html.unescape(re.sub(r"<sup>\d+</sup>|<[^>]*>", "", source))


def quoted_words(path):
    boxes = re.findall(r'<bdi class="cut">(.*?)</bdi> <small>', path.read_text(encoding="utf-8"))
    return {html.unescape(re.sub(r"<sup>\d+</sup>|<[^>]*>", "", box)).strip() for box in boxes}


def inserted(lines, text):
    """Each line with the text between two of its words."""
    generator = random.Random(0)
    return [
        " ".join([*words[: (at := generator.randrange(1, len(words)))], text, *words[at:]])
        for words in map(str.split, lines)
    ]


@pytest.fixture(scope="module")
def lines(sample):
    return sample("ukr_Cyrl")


def test_by_default_only_short_words_of_many_lines_are_quoted(make, lines):
    path = make("ukr", [f"Вигаданий пароль {KEY}, рахунок {ACCOUNT}.", *lines])[0]
    assert not any(secret in whole(path) for secret in (KEY[:8], ACCOUNT[:8], "Вигаданий"))
    assert not any(line[:30] in whole(path) for line in lines)
    assert "що" in quoted_words(path)
    for word in quoted_words(path):
        assert sum(word in re.findall(r"\w+", line) for line in lines) >= 5
    assert "a few common words of each language" in whole(path)


@pytest.mark.parametrize("secret", [KEY, "4929173650", "olena@firma.example", "XqfQzXLmPvRt", "QXZJKVWY", "zqxj" * 6])
def test_a_key_number_or_address_is_not_quoted_however_many_lines_hold_it(make, lines, secret):
    assert secret not in whole(make("ukr", inserted(lines, secret))[0])


def test_a_plain_word_that_many_lines_hold_is_quoted(make, lines):
    assert PASSWORD in quoted_words(make("ukr", inserted(lines, PASSWORD))[0])


@pytest.mark.parametrize(
    "private",
    [
        lambda lines: [" ".join(inserted(lines[:12], PASSWORD))] * 30,
        lambda lines: [f"12:{n:02} id{n} {PASSWORD} {n * 37}ms" for n in range(60)],
        lambda lines: inserted(lines, f"пароль: {PASSWORD}"),
        lambda lines: [f"{line} {PASSWORD}" for line in lines],
    ],
    ids=["a repeated line", "a log", "after its label", "a signature"],
)
def test_a_password_of_plain_letters_is_not_quoted_for_being_repeated(make, lines, private):
    assert PASSWORD not in whole(make("ukr", lines + private(lines))[0])


def test_what_one_conversation_repeats_is_not_quoted(make, lines, tmp_path):
    records = [inserted(lines, PASSWORD), *([line] for line in lines)]
    chats = [{"messages": [{"role": "user", "content": text} for text in texts]} for texts in records]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    path = make("ukr", tmp_path / "chats.jsonl")[0]
    assert PASSWORD not in whole(path) and "що" in quoted_words(path)


def test_common_words_do_not_depend_on_the_batches(lines):
    def common(size):
        parts = [
            Neighbours.of(find_words(Batch("und", lines[at : at + size])), at) for at in range(0, len(lines), size)
        ]
        words = pl.DataFrame({"word": sorted(set(" ".join(lines).split()))})
        return words.filter(reduce(add, parts).is_common(pl.col("word")))["word"].to_list()

    assert "на" in common(64) and common(1) == common(7) == common(64)


def test_a_sentence_is_quoted_when_asked_for_and_with_a_notice(make, lines, caplog):
    path = make("ukr", lines, quote_sentences=True)[0]
    assert sum(line in whole(path) for line in lines) == 1
    assert "Read it before you send it" in caplog.text


@pytest.mark.parametrize("sentences", [False, True])
def test_a_long_run_is_never_quoted_whole(make, tokenizers, sentences):
    blob = "".join(random.Random(0).choices("ABCDEFabcdef012345+/", k=20_000))
    path = make(None, [blob], tokenizers=tokenizers["mistral"], quote_sentences=sentences)[0]
    assert (blob[:200] in whole(path), blob[250:270] in whole(path)) == (sentences, False)


def test_no_quotes_means_none_even_of_a_public_corpus(make):
    text = whole(make("ukr", quotes=False)[0])
    assert not re.search("[а-я]", text) and "holds no text of the corpus" in text
    with pytest.raises(tokstat.TokstatError, match="Give one of them"):
        make("ukr", quotes=False, quote_sentences=True)


def test_a_public_corpus_beside_a_private_one_does_not_make_it_public(make, tmp_path):
    (tmp_path / "own.txt").write_text(f"Пароль {KEY}\n" * 9, encoding="utf-8")
    assert KEY[:8] not in whole(make("ukr", ["sample", f"ukr={tmp_path / 'own.txt'}"])[0])


def test_the_page_names_files_without_their_folders(make, tokenizers, lines, tmp_path):
    home = tmp_path / "my clients"
    for name in ("a", "b"):
        (home / name).mkdir(parents=True)
        shutil.copy(tokenizers["mistral"].source.path, home / name / "tokenizer.model")
    (home / "text.txt").write_text("\n".join(lines), encoding="utf-8")
    typed = [str(home / "a" / "tokenizer.model"), str(home / "b" / "tokenizer.model"), str(home / "gone.json")]
    path, result = make("ukr", home / "text.txt", tokenizers=typed)
    text = whole(path)
    assert "clients" not in text and tmp_path.name not in text
    assert "a/tokenizer.model and b/tokenizer.model tie" in text and "did not load: gone.json" in text
    assert [row["tokenizer"] for row in result.rows] == typed[:2]


def test_the_page_does_not_replace_a_tokenizer_that_failed_to_load(tokenizers, tmp_path):
    (page := tmp_path / "saved.html").write_text("mine")
    with pytest.raises(tokstat.TokstatError, match="destroy the input"):
        tokstat.report("ukr", [tokenizers["gpt2"], page], "sample", output=page)
    assert page.read_text() == "mine"


def test_a_name_is_not_quoted_however_many_lines_hold_it(make, lines):
    assert "Zqxjkenko" not in whole(make("ukr", inserted(lines, "Zqxjkenko"))[0])


def test_the_default_name_replaces_only_an_earlier_report(tokenizers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for title in ("First", "Second"):
        tokstat.report("ukr", tokenizers["gpt2"], "sample", title=title)
    page = tmp_path / "report.html"
    assert "<title>Second" in page.read_text(encoding="utf-8")
    page.write_text("mine")
    with pytest.raises(tokstat.TokstatError, match="did not write it"):
        tokstat.report("ukr", tokenizers["gpt2"], "sample")
    assert page.read_text() == "mine"
