"""Titles, notes and verdicts are true of exactly what they name."""

import html
import json
import re

import pytest

import tokstat


def said(result):
    return " ".join(result.render().split())


@pytest.mark.parametrize(("option", "words"), [("limit", "first 20 of 64"), ("sample", "random 20 of 64")])
@pytest.mark.parametrize(
    ("command", "options"),
    [("compare", {"metrics": "all", "context": 64, "price": 1}), ("scripts", {}), ("words", {})],
)
def test_every_caption_says_how_much_of_the_corpus_was_read(load, command, options, option, words):
    result = getattr(tokstat, command)("ukr,amh", load("mbert"), "sample", **options, **{option: 20})
    captions = re.findall(r"\\caption.*", result.render("latex"))
    assert captions and all(words in caption for caption in captions)


def test_a_plot_and_a_page_say_how_much_of_the_corpus_was_read(load, tmp_path):
    result = tokstat.report("ukr", load("mistral"), "sample", limit=20, output=tmp_path / "a.html")
    result.plot(tmp_path / "a.svg")
    assert all("first 20 of 64" in (tmp_path / name).read_text("utf-8") for name in ("a.html", "a.svg"))


def test_price_and_window_rank_tokenizers_as_their_tokens_do(load, mirror):
    result = tokstat.compare("mri", [load("mistral"), load("gpt4")], "flores", price=1, context=8192)
    texts = {
        code: (mirror / f"flores200_dataset/devtest/{code}_Latn.devtest").read_text("utf-8") for code in ("mri", "eng")
    }
    maori, english = (list(map(str.rstrip, text.splitlines())) for text in texts.values())
    tokens = [sum(map(len, load("mistral").processor.encode(maori)))]
    *counts, reference = (sum(len(load("gpt4").encoding.encode_ordinary(s)) for s in text) for text in (maori, english))
    tokens += counts
    assert tokens[1] < tokens[0] and result.rows[0]["premium"] < result.rows[1]["premium"]
    for row, count in zip(result.rows, tokens, strict=True):
        assert row["same_content_cost"] == pytest.approx(count / reference)
        assert row["same_content_share"] == pytest.approx(reference / count)
        assert row["cost_per_million_baseline_tokens"] == row["premium"]
        assert f" {count / reference:.2f} " in said(result) and f" {reference / count:.1%} " in said(result)
    assert "a million tokens in English under gpt4" in said(result)


def test_a_conversation_overflows_as_a_whole(load, sample, tmp_path):
    lines = sample("ukr_Cyrl")[:20]
    lengths = list(map(len, load("mistral").processor.encode(lines)))
    assert max(lengths) < 512 < sum(lengths)
    chats = [{"messages": [{"role": "user", "content": text} for text in texts]} for texts in (lines, lines[:2])]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    result = tokstat.compare("ukr", load("mistral"), tmp_path / "chats.jsonl", context=512)
    assert result.rows[0]["overflow_rate"] == 0.5
    assert "records that overflow" in result.render("markdown")


@pytest.fixture
def english_list(tmp_path):
    (tmp_path / "gold.csv").write_text("full_word,pt1,rest\nbookshelves,books,helves\n")
    return tmp_path / "gold.csv"


@pytest.mark.parametrize(
    ("languages", "label", "scored"),
    [
        ("ukr,swe,eng", "", []),
        ("ukr,swe,eng", "en=", ["eng_Latn"]),
        ("eng", "", ["eng_Latn"]),
        ("ukr", "", []),
        ("swe", "eng=", []),
    ],
)
def test_a_morpheme_score_is_on_the_lists_language_only(load, english_list, languages, label, scored):
    assert load("mbert").library.backend.encode("bookshelves").tokens == ["books", "##hel", "##ves"]
    result = tokstat.compare(languages, load("mbert"), "sample", morphemes=f"{label}{english_list}")
    assert [row["language"] for row in result.rows if row["morph_score"] is not None] == scored
    assert [(row["morph_score"], row["morph_precision"]) for row in result.details["morphemes"]] == [(1, 0.5)]
    assert "0.500" in result.render()


@pytest.mark.parametrize("saved_as", ["utf-8", "cp1251"])
def test_the_encoding_of_the_corpus_does_not_garble_the_word_list(load, tmp_path, saved_as):
    (tmp_path / "text.txt").write_text("Добрий день\n", encoding="cp1251")
    for name, encoding in (("plain.csv", "utf-8"), ("gold.csv", saved_as)):
        (tmp_path / name).write_text("full_word,pt1,rest\nкнижками,книж,ками\n", encoding=encoding)
    clean = tokstat.compare("ukr", load("mistral"), ["Добрий день"], morphemes=tmp_path / "plain.csv")
    result = tokstat.compare(
        "ukr", load("mistral"), tmp_path / "text.txt", morphemes=tmp_path / "gold.csv", encoding="cp1251"
    )
    assert result.signature["morphemes"]["gold.csv"] == clean.signature["morphemes"]["plain.csv"]


def test_a_tie_names_all_who_tie(load):
    result = tokstat.compare("ukr", dict.fromkeys("abc", load("mistral")), "sample")
    assert result.summary == ["a, b and c tie as cheapest for Ukrainian."]


def test_a_lead_that_was_not_tested_is_not_called_insignificant(load):
    (sentence,) = tokstat.compare("all", [load("mistral"), load("gpt2")], "sample", limit=4).summary
    assert "too little text to test" in sentence and "significant" not in sentence


def test_the_only_tokenizer_left_is_not_said_to_lead(load):
    (sentence,) = tokstat.compare("all", [load("mistral"), load("mbert")], "sample").summary
    assert "every tokenizer but mistral is lossy on" in sentence


def test_a_tokenizer_that_loses_the_baseline_has_no_figure_against_it(load):
    arguments = ("ukr", [load("mistral"), load("mbert")], "sample")
    assert "No premiums under mbert" in said(tokstat.compare(*arguments, baseline="amh"))
    rows = [row for row in tokstat.scripts(*arguments, baseline="amh").rows if row["script"] == "Cyrillic"]
    assert [row["oversegmentation"] is None for row in rows] == [False, True]


def test_scripts_and_words_say_that_text_is_lost(load):
    assert "Ethiopic †" in tokstat.scripts("amh", load("mbert"), "sample").render()
    assert "characters are lost (mbert on amh_Ethi)" in said(tokstat.words("amh", load("mbert"), "sample"))


def test_a_very_long_word_is_cut_short_in_the_table_only(load):
    result = tokstat.words(None, load("mistral"), ["a " + "qz" * 5000])
    assert len(result.render()) < 2000 and result.rows[0]["word"] == "qz" * 5000


def test_lines_that_are_not_translations_get_the_reason_and_nothing_that_needs_translations(load, sample, tmp_path):
    texts = {"eng": sample("eng_Latn"), "swe": sample("swe_Latn"), "ukr": sample("ukr_Cyrl")[::-1]}
    result = tokstat.compare(None, load("mistral"), texts, parallel=True, metrics="all", context=64, price=1)
    reason = result.details["not_translations"]["ukr_Cyrl"]
    fields = ("premium", "context_share", "same_content_share", "same_content_cost", "cost_per_million_baseline_tokens")
    assert [{row[field] is None for field in fields} for row in result.rows] == [{False}, {False}, {True}]
    assert reason in said(result) and "add --parallel" not in said(result) and "gini" not in result.rows[0]

    del texts["swe"]
    page = tmp_path / "a.html"
    result = tokstat.report(None, load("mistral"), texts, parallel=True, quote_sentences=True, output=page)
    text = html.unescape(page.read_text("utf-8"))
    assert reason in text and "--parallel" not in text and "times as many" not in text
    assert text.count('class="written"') == 2
