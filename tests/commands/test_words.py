import csv
import json
import pickle
import random
from collections import Counter
from functools import reduce
from itertools import pairwise
from operator import add

import polars as pl
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import tokstat
from tokstat.corpus import Batch
from tokstat.measure import word_counts
from tokstat.measure.counting import count_by_script
from tokstat.measure.encoding import encode
from tokstat.measure.word_counts import count_words, cut_table, read_cut, top_words
from tokstat.measure.words import find_words
from tokstat.render.pieces import spell


def counted(tokenizer, texts):
    batch = Batch("und", texts)
    return count_words(find_words(batch), encode(tokenizer, batch))


def test_extra_tokens_equal_a_count_from_sentencepiece(load, sample):
    lines = [" ".join(regex.findall(r"\p{L}+", line)) for line in sample("ukr_Cyrl")]
    processor, uses = load("mistral").processor, Counter(" ".join(lines).split())
    extra = {word: count * (len(processor.encode(word)) - 1) for word, count in uses.items()}
    expected = sorted((word for word in uses if extra[word]), key=lambda word: (-extra[word], word))
    rows = tokstat.words("ukr", load("mistral"), lines, top=10**9).rows
    assert [(row["word"], row["count"], row["extra_tokens"]) for row in rows] == [
        (word, uses[word], extra[word]) for word in expected
    ]
    assert rows[0]["extra_share"] == extra[expected[0]] / sum(map(len, processor.encode(lines)))
    for row in rows:
        pieces = [piece.lstrip("▁") or " " for piece in processor.encode(row["word"], out_type=str)]
        if not any(piece.startswith("<0x") for piece in pieces):
            assert [piece["text"] for piece in row["pieces"]] == pieces


def test_a_word_is_counted_in_context_and_shown_in_its_commonest_cut(load):
    backend = load("gpt2").library.backend
    assert backend.encode("kangaroo").tokens == ["k", "ang", "aroo"]
    assert backend.encode(" kangaroo").tokens == ["Ġk", "ang", "aroo"]
    assert backend.encode("tomorrow").tokens == ["tom", "orrow"]
    assert backend.encode(" tomorrow").tokens == ["Ġtomorrow"]
    rows = tokstat.words("eng", load("gpt2"), ["tomorrow, a kangaroo!", "tomorrow or tomorrow", "a kangaroo"]).rows
    assert [(row["word"], row["count"], row["tokens"], row["extra_tokens"], spell(row["pieces"])) for row in rows] == [
        ("kangaroo", 2, 6, 4, "k│ang│aroo"),
        ("tomorrow", 3, 5, 2, "tom│orrow"),
    ]


def test_a_mixed_script_word_is_listed_with_its_stray_letters(load):
    result = tokstat.words("ukr", load("mistral"), ["мiсто і мiсто, місто", "食べる iPhone"])
    (row,) = result.details["mixed"]
    assert (row["word"], row["count"], row["stray_letters"]) == ("мiсто", 2, "i")
    assert row["scripts"] == ["Cyrillic", "Latin"]


def test_lost_characters_are_those_that_sentencepiece_does_not_know(load, sample):
    t5, lines = load("t5"), sample("mri_Latn")
    known = set("".join(piece for piece, _ in t5.document["model"]["vocab"]))
    expected = Counter(character for character in "".join(lines) if character not in known and character != " ")
    rows = tokstat.words("mri", t5, lines, only="lost", top=100).rows
    assert expected["ā"] and {row["character"]: row["count"] for row in rows} == expected
    assert (rows[0]["code_point"], rows[0]["name"]) == ("U+0101", "LATIN SMALL LETTER A WITH MACRON")


def test_a_lost_character_is_marked_among_a_words_pieces(load):
    assert spell(tokstat.words("mri", load("t5"), ["te Māori"]).rows[0]["pieces"]) == "M│⟦ā⟧│ori"


@pytest.mark.parametrize("name", ["gpt2", "mistral", "mbert", "t5"])
@given(texts=st.lists(st.text("aб їi,🦔\x1c\x1f\x0b\u0301ﬁ中文ภาษ…\n").filter(str.strip), min_size=1, max_size=4))
def test_cuts_spell_their_words_and_hold_the_tokens_that_scripts_gives_them(load, name, texts):
    batch = Batch("und", texts)
    words, encoding, text = find_words(batch), encode(load(name), batch), "\n".join(texts)
    cuts = count_words(words, encoding).cuts
    found, tokens = Counter(), 0
    for cut, script, count in cuts.total.iter_rows():
        found["".join(piece["text"] for piece in read_cut(cut)).lstrip(" ")] += count
        tokens += count * sum(piece["tokens"] for piece in read_cut(cut)) * (script > 0)
    assert found == Counter(text[first:after] for first, after in zip(words.first, words.after, strict=True))
    assert tokens == count_by_script(words, encoding)[3, 1:].sum()
    assert tokens == cut_table(cuts).filter(pl.col("script") > 0)["tokens"].sum()


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_counts_are_the_same_however_the_corpus_is_cut_and_survive_pickling(load, sample, name):
    lines, generator = sample("ukr_Cyrl") + sample("tha_Thai") + ["..."], random.Random(0)
    whole = counted(load(name), lines)
    for shares in (2, 7, 40):
        edges = [0, *sorted(generator.sample(range(1, len(lines)), shares)), len(lines)]
        parts = [pickle.loads(pickle.dumps(counted(load(name), lines[a:b]))) for a, b in pairwise(edges)]
        generator.shuffle(parts)
        total = reduce(add, parts)
        assert total.cuts == whole.cuts != parts[0].cuts
        assert top_words(cut_table(total.cuts), "count", 50).equals(top_words(cut_table(whole.cuts), "count", 50))
        assert (total.tokens, total.lost.counts.tolist()) == (whole.tokens, whole.lost.counts.tolist())
        assert len(total.cuts.tables) < 8


def test_more_distinct_words_than_the_limit_are_refused(load, sample, monkeypatch):
    monkeypatch.setattr(word_counts, "MAX_CUTS", 100)
    with pytest.raises(tokstat.TokstatError, match=r"over 100 distinct words.*--sample"):
        tokstat.words("ukr", load("gpt2"), sample("ukr_Cyrl"))


def test_a_text_with_nothing_to_list_says_so(load):
    result = tokstat.words("eng", load("gpt2"), ["the end", "..."])
    assert result.rows == []
    assert "No character is lost." in result.render()


def test_a_language_whose_words_cannot_be_found_lists_none(load, mirror):
    result = tokstat.words("shn", load("gpt2"), "flores", limit=20)
    assert result.rows == []
    assert "Words cannot be found in shn_Mymr" in result.summary[0]


def test_the_command_fits_80_columns_and_keeps_words_as_text(cli, tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(f"{'довге' * 30} a\x1b[2Jb мiсто\n", encoding="utf-8")
    table = cli("words", "-c", path, "-t", "gpt2").stdout
    assert max(map(cell_len, table.splitlines())) <= 80 and "\x1b" not in table
    mixed = cli("words", "-c", path, "-t", "gpt2", "--only", "mixed", "-f", "csv").stdout
    assert [row["word"] for row in csv.DictReader(mixed.splitlines())] == ["мiсто"]


@pytest.mark.parametrize("name", ["gpt2", "mistral", "t5"])
def test_a_huge_word_is_counted_whole_and_split_only_at_its_start(load, name, monkeypatch):
    generator, tokenizer = random.Random(0), load(name)
    huge = ["".join(generator.choices("aaaabcdeeeeїሀ𐌰", k=length)) for length in (1000, 5000, 20_000)]
    result = tokstat.words(None, tokenizer, huge)
    assert [(row["word"], row["pieces_shortened"]) for row in result.rows] == [(w, len(w) > 1000) for w in huge[::-1]]
    monkeypatch.setattr(word_counts, "SPLIT_CHARACTERS", 20_000)
    unshortened = tokstat.words(None, tokenizer, huge)
    for row, whole in zip(result.rows, unshortened.rows, strict=True):
        *start, rest = pieces = row["pieces"]
        assert row["tokens"] == sum(piece["tokens"] for piece in pieces) == len(tokenizer.ids([row["word"]]).flat)
        assert "".join(piece["text"] for piece in pieces).lstrip() == row["word"]
        assert len(pieces) <= 1002 and start[:-1] == whole["pieces"][: len(start) - 1]
        assert len(row["word"]) - len(rest["text"]) < 1020
    assert result.rows[-1] == unshortened.rows[-1]
    for row in result.details["mixed"]:
        assert row["stray_letters"] == regex.sub("[a-z]", "", row["word"])
    for format in ("table", "markdown", "latex"):
        assert result.render(format) == unshortened.render(format)
        assert "…" in result.render(format) and len(result.render(format)) < 20_000
    assert json.loads(result.render("json"))["results"] == result.rows


def test_a_huge_word_that_is_one_unknown_token_marks_only_its_first_lost_characters(load):
    word = "aї" * 5000
    details = tokstat.words(None, load("mbert"), [word]).details
    assert details["mixed"][0]["pieces"] == [{"text": word, "tokens": 1, "lost": list(range(1000))}]
    assert details["mixed"][0]["pieces_shortened"]
    assert [row["count"] for row in details["lost"]] == [5000, 5000]
