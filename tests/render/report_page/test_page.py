import html
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

import tokstat
from tokstat.measure.encoding import tokenized
from tokstat.render.headline import headline
from tokstat.render.report_page import attributes
from tokstat.render.token_boxes import cut, signs
from tokstat.render.verdicts import standings
from tokstat.result import Result


def shown(path):
    return html.unescape(re.sub(r"<[^>]*>", "", path.read_text(encoding="utf-8")))


def comparison(premiums):
    """From {language: {tokenizer: premium}}, where -1 loses a tenth of the text, and English takes 100 tokens."""
    rows = [
        {"language": code, "tokenizer": name, "premium": abs(value), "tokens": abs(value) * 100, "lossy": value < 0}
        | {"lost_character_rate": max(0, -value / 10)}
        for code, own in premiums.items()
        for name, value in own.items()
    ]
    return Result(rows, {"baseline": "eng_Latn"})


@pytest.mark.parametrize(
    ("premiums", "expected"),
    [
        ({"ukr_Cyrl": {"a": 2}}, "Ukrainian takes 2.0 times as many tokens as English under a."),
        (
            {"tha_Thai": {"a": 3, "b": 2, "c": -1}},
            "Thai takes 2.0 to 3.0 times as many tokens as English; b is the cheapest tokenizer. "
            "c loses 10.0% of the characters in Thai. Those counts are left out.",
        ),
        (
            {"tha_Thai": {"a": 3, "b": 2}, "swe_Latn": {"a": 1.5, "b": 4}},
            "Thai and Swedish take 1.5 to 4.0 times as many tokens as English, depending on the tokenizer.",
        ),
        ({"amh_Ethi": {"a": -1, "b": -2}}, "Every tokenizer here loses 10.0% to 20.0% of the characters in Amharic."),
        ({"swe_Latn": {"a": 1.03}}, "Swedish takes 1.03 times as many tokens as English under a."),
        (
            {"swe_Latn": {"a": 1.48, "b": 1.53}},
            "Swedish takes 1.48 to 1.53 times as many tokens as English; a is the cheapest tokenizer.",
        ),
        ({"amh_Ethi": {"a": -1}}, "a loses 10.0% of the characters in Amharic."),
        (
            {"khm_Khmr": {"a": -1}, "ukr_Cyrl": {"a": 1.53}},
            "Ukrainian takes 1.5 times as many tokens as English under a. "
            "a loses 10.0% of the characters in Khmer. Those counts are left out.",
        ),
        (
            {"khm_Khmr": {"a": -1, "b": -1}, "ukr_Cyrl": {"a": 2, "b": 3}},
            "Ukrainian takes 2.0 to 3.0 times as many tokens as English; a is the cheapest tokenizer. "
            "Every tokenizer here loses 10.0% of the characters in Khmer. Those counts are left out.",
        ),
        (
            {"ukr_Cyrl": {"a": 2, "twin": 2}},
            "Ukrainian takes 2.0 times as many tokens as English; a and twin tie as the cheapest.",
        ),
        (
            {"ukr_Cyrl": {"a": 3, "b": 2}, "eng_Latn": {"a": 1, "b": 1.1}},
            "Ukrainian takes 2.0 to 3.0 times as many tokens as English; b is the cheapest tokenizer.",
        ),
    ],
)
def test_the_headline_is_true_of_exactly_those_that_it_names(premiums, expected):
    assert headline(comparison(premiums)) == expected


def test_losing_the_hard_languages_does_not_lower_a_median():
    codes = ["swe_Latn", "deu_Latn", "ukr_Cyrl", "hin_Deva", "tha_Thai", "tam_Taml", "amh_Ethi"]
    lossy = [1, 2, 3, 5.5, -1, -1, -1]
    result = comparison({code: {"a": at + 1.5, "b": lossy[at], "c": -1} for at, code in enumerate(codes)})
    fields = ("tokenizer", "median", "wins", "lossy_languages", "worst", "worst_language")
    assert [tuple(map(row.get, fields)) for row in standings(result).rows] == [
        ("a", 4.5, 4, 0, 7.5, "amh_Ethi"),
        ("b", 5.5, 3, 3, 5.5, "hin_Deva"),
        ("c", None, 0, 7, None, None),
    ]
    assert headline(result) == (
        "The median language takes 4.50 to 5.50 times as many tokens as English; "
        "a is the cheapest tokenizer for 4 of 7 languages. "
        "c loses 10.0% of the characters in 7 of 7 languages. "
        "b loses 10.0% of the characters in Thai, Tamil and Amharic. "
        "A language whose text a tokenizer loses counts as its most expensive. There is no median under c."
    )


def test_a_twin_takes_no_wins_from_a_tokenizer():
    result = comparison({"swe_Latn": {"a": 1, "twin": 1, "b": 2}, "tha_Thai": {"a": 2, "twin": 2, "b": 3}})
    assert [row["wins"] for row in standings(result).rows] == [2, 2, 0]


def test_the_page_has_the_signature_the_credit_and_one_sentence_a_language(many, sample):
    text, result = shown(many[0]), many[1]
    assert result.signature["corpus_hash"][:12] in text
    assert "Model-written and model-translated" in text
    for code in ("eng_Latn", "ukr_Cyrl", "heb_Hebr"):
        assert sum(line in text for line in sample(code)) == 1


def test_the_same_input_gives_the_same_page(make, few):
    assert make("ukr,arb")[0].read_bytes() == few[0].read_bytes()


def test_a_long_document_is_not_quoted_whole(make):
    assert "the end" not in shown(
        make("eng", ["Unbelievably extraordinarily " * 30 + "the end"], quote_sentences=True)[0]
    )


@pytest.mark.parametrize(
    ("corpus", "measure"),
    [
        ({"swe": ["Vi ses i morgon."]}, "Tokens per word"),
        (["!!! ???"], "Tokens per character"),
        ({"shn": ["ၵႂၢမ်းတႆးၼႆႉ ပဵၼ်ၽႃႇသႃႇ"]}, "Tokens per character"),
        (["\u200b"], "Tokens per character"),
    ],
)
def test_text_with_no_premium_shows_its_fertility(make, corpus, measure):
    text = shown(make(None, corpus)[0])
    assert measure in text
    assert not re.search(r"Premium|\bNone\b|\bnan\b|\binf\b", text)


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from(" <>&'"), min_size=1).filter(str.strip))
def test_boxes_spell_the_text_and_count_its_tokens(tokenizers, text):
    markup = str(cut(tokenized(tokenizers["gpt2"], [text])[0]))
    further = sum(int(count) - 1 for count in re.findall(r"<sup>(\d+)</sup>", markup))
    assert markup.count("</b>") + further == len(tokenizers["gpt2"].library.backend.encode(text).ids)
    assert html.unescape(re.sub(r"<sup>\d+</sup>|</?b[^>]*>|<wbr>", "", markup)) == text


def test_lost_and_shapeless_characters_can_be_seen():
    pieces = [("a\u0101", 1, [1]), ("\u200c", 2, []), ("\u0301", 1, []), ("x\u202e", 1, [])]
    assert cut({"text": text, "tokens": tokens, "lost": lost} for text, tokens, lost in pieces) == (
        "<b>a<s>ā</s></b><b><bdi>U+200C</bdi><sup>2</sup></b><b>◌\u0301</b><b>x<bdi>U+202E</bdi></b>"
    )


def test_the_signs_in_use_are_explained_and_no_others(make):
    def meanings(*texts):
        return list(signs({"text": text, "tokens": 1, "lost": []} for text in texts).values())

    assert meanings("plain", " a\u200cb") == []
    assert meanings("\u200b", "a\n", "\x1b") == [
        "an invisible character (control code)",
        "an invisible character (zero width space)",
        "a line break",
    ]
    text = shown(make("hin", ["कि\u200bताब\tघर"], quote_sentences=True)[0])
    for explained in ("U+200B an invisible character (zero width space)", "⇥ a tab", "◌ the place of a letter"):
        assert explained in text
    assert "↵" not in text and "ताब⇥घर" in text and "\\t" not in text


def test_each_language_opens_with_its_range(make, tokenizers, sample):
    def tokens(name, code):
        return sum(len(encode[name](line)) for line in sample(code))

    encode = {
        "gpt2": lambda line: tokenizers["gpt2"].library.backend.encode(line).ids,
        "mistral": SentencePieceProcessor(str(tokenizers["mistral"].source.path)).encode,
    }
    text = shown(make("mri,amh,eng", tokenizers={name: tokenizers[name] for name in encode})[0])
    low, high = sorted(tokens(name, "amh_Ethi") / tokens(name, "eng_Latn") for name in encode)
    assert f"amh_Ethi\nAmharic takes {low:.1f} to {high:.1f} times as many tokens as English.\n" in text
    assert re.search(r"English, which the other languages are compared with, takes [\d. to]+ tokens per word", text)
    assert text.index("small pieces called tokens") < text.index("Heat map")


def test_a_lossy_tokenizer_comes_last_in_its_language_with_no_bar(make, tokenizers):
    path, result = make("amh", tokenizers={name: tokenizers[name] for name in ("mbert", "gpt2")})
    section = shown(path).split("amh_Ethi")[1].split("All figures")[0]
    lossy = result.rows[0]
    assert f"mbert loses {lossy['lost_character_rate']:.1%} of Amharic, so it is not ranked." in section
    assert f"{lossy['premium']:.2f}" not in section
    for part in ("Tokens for the same text", "token by token", "The costliest words", "How finely"):
        assert re.search("gpt2|mbert", section[section.index(part) :])[0] == "gpt2"


def test_one_language_has_no_heat_map(make, few):
    assert 'class="heat' in few[0].read_text(encoding="utf-8")
    assert not re.search('class="heat|#map', make("ukr")[0].read_text(encoding="utf-8"))


def test_labels_are_shown_as_given_but_one_that_is_a_path_loses_its_folders(make, tokenizers):
    labels = {"/home/olena/old": tokenizers["gpt2"], "v2/New one": tokenizers["mistral"], "gone": "/no such/file.json"}
    text = shown(make("ukr", tokenizers=labels)[0])
    assert "v2/New one is cheapest" in text and "than old;" in text and "did not load: gone\n" in text
    assert "olena" not in text


def test_a_failed_tokenizer_keeps_the_spaces_in_its_name(make, tokenizers, tmp_path):
    (damaged := tmp_path / "my new tokenizer.json").write_text("{")
    text = shown(make("ukr", tokenizers=[tokenizers["gpt2"], damaged, str(tmp_path / "no such" / "it is gone")])[0])
    assert re.findall("did not load: (.*)", text) == ["my new tokenizer.json", "it is gone"]


def test_most_letters_set_the_direction():
    assert attributes("heb_Hebr", "NASA שלחה חללית לירח")["dir"] == "rtl"
    assert attributes("und", "שלום means peace")["dir"] == "ltr"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "report.pdf"}, "ends in .html"),
        ({"output": "page.html"}, "destroy the input"),
        ({"baseline": "swe"}, "not parallel"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(options, message, tokenizers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text("Some text.\n")
    (tmp_path / "page.html").symlink_to("text.txt")
    with pytest.raises(tokstat.TokstatError, match=message):
        tokstat.report("eng", tokenizers, "text.txt", **options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        ["text.txt", "page.html"], "Some text.\n"
    )


def test_the_command_writes_the_page_and_names_a_tokenizer_that_failed(cli, tmp_path):
    done = cli("report", "-l", "swe", "-c", "sample", "-t", "mistral,mistrall", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.startswith("Swedish takes ")
    assert "mistrall" in done.stderr
    assert "did not load: mistrall" in shown(tmp_path / "report.html")


def test_no_plot_library_is_imported_until_a_plot_is_drawn(tmp_path):
    program = """
import sys, pathlib, tokstat
tokstat.compare("swe", "mistral", "sample").render()
assert not {"vl_convert", "jinja2"} & set(sys.modules)
result = tokstat.report("swe", "mistral", "sample")
from tokstat.render import plots
plots.check_plot(pathlib.Path("a.svg"))
assert "vl_convert" not in sys.modules
result.plot("a.svg")
assert "vl_convert" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
