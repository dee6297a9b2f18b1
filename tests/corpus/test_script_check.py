import pytest

from tokstat.corpus import Findings, open_corpus, script_check
from tokstat.errors import TokstatError

SERBIAN = "Dobar dan, kako ste danas? Nadam se da je sve u redu."


def test_english_is_not_ukrainian_however_it_is_labelled(both, write, read, refusal):
    english, ukrainian = (
        write(f"{name}.txt", "\n".join(lines)) for name, lines in zip("ab", both.values(), strict=True)
    )
    table = write("a.jsonl", [{"src": en, "tgt": uk} for en, uk in zip(*both.values(), strict=True)])
    for message in (
        refusal(english, "ukr"),
        refusal([f"ukr={english}", f"eng={ukrainian}"], parallel=True),
        refusal([f"ukr={ukrainian}", f"ukr={english}"]),
        refusal(table, column="ukr=src,eng=tgt"),
        refusal({"ukr": both["eng_Latn"]}),
        refusal(both["eng_Latn"], "ukr", sample=2),
    ):
        assert "wrong script for Ukrainian" in message
        assert "--lang" in message
        assert "label it ukr_Latn" in message
    assert read(english, "ukr_Latn") == {"ukr_Latn": both["eng_Latn"]}


def test_each_of_the_samples_texts_fits_only_the_labels_of_its_script(sample, read):
    codes = open_corpus("sample").languages
    for code in codes:
        for label in codes:
            try:
                fits = bool(read({label: sample(code)[:20]}))
            except TokstatError:
                fits = False
            assert fits == (code[4:] == label[4:]), (code, label)


@pytest.mark.parametrize(
    ("label", "text"),
    [
        ("srp_Latn", SERBIAN),
        ("uzb_Cyrl", "Ассалому алайкум, ишларингиз қалай, яхшимисиз?"),
        ("zho", "這是一段用繁體字寫成的文字，裡面沒有任何別的文字系統。"),
        ("jpn", "ひらがなだけでかかれたぶんしょうもにほんごのぶんしょうです。"),
        ("jpn", "東京都千代田区霞関一丁目国土交通省総合政策局情報政策課"),
        ("kor", "大韓民國은 民主共和國이다. 大韓民國의 主權은 國民에게 있고, 모든 權力은 國民으로부터 나온다."),
        ("ukr", "Дивіться приклад: " + "https://example.org/docs/getting-started?ref=main " * 4),
        ("ukr", "OK, USB"),
        ("ukr", "1234567890 " * 9),
        ("und", SERBIAN),
        ("aii", "ܫܠܡܐ ܥܠܘܟܘܢ " * 9),  # no script is on record for it
    ],
)
def test_text_that_fits_is_read(label, text, read):
    assert list(read({label: [text]}).values()) == [[text]]


def test_a_languages_other_script_is_named_in_the_message(refusal):
    assert "label it srp_Latn" in refusal({"sr": [SERBIAN]})


def test_rows_are_checked_by_the_language_that_they_name(both, write, read, refusal, caplog):
    rows = [{"text": text, "lang": "en"} for text in both["eng_Latn"] * 3]
    write("a.jsonl", rows + [{"text": SERBIAN, "lang": "sr"}] * 30)
    assert "--lang all,srp_Latn" in refusal("a.jsonl", lang_column="lang")
    assert list(read("a.jsonl", "all,srp_Latn", lang_column="lang")) == ["eng_Latn", "srp_Latn"]
    assert list(read("a.jsonl", "eng", lang_column="lang")) == ["eng_Latn"]
    assert "wrong script" not in caplog.text
    assert len(read(write("b.jsonl", [*rows, {"text": SERBIAN, "lang": "sr"}]), lang_column="lang")) == 2
    assert "b.jsonl has rows in the wrong script for Serbian" in caplog.text


def test_a_stray_file_gets_a_notice(sample, write, read, caplog):
    files = [write("a.txt", "\n".join(sample("ukr_Cyrl"))), write("b.txt", sample("eng_Latn")[0])]
    assert len(read([f"ukr={name}" for name in files])["ukr_Cyrl"]) == 65
    assert "b.txt is in the wrong script" in caplog.text


def test_parts_are_judged_together(both, write):
    corpus = open_corpus(write("a.txt", "\n".join(both["eng_Latn"] + both["ukr_Cyrl"])), ["ukr"])
    findings = [Findings() for _ in corpus.parts(500)]
    for share, own in zip(corpus.parts(500), findings, strict=True):
        list(share.batches(own))
    corpus.report(sum(findings, Findings()))
    with pytest.raises(TokstatError, match="wrong script"):
        corpus.report(findings[0])


def test_a_large_file_is_refused_before_its_end(both, monkeypatch):
    monkeypatch.setattr(script_check, "EARLY_LETTERS", 100)
    monkeypatch.setattr(script_check, "_WAITING", 1)
    with pytest.raises(TokstatError, match="wrong script"):
        next(open_corpus({"ukr": both["eng_Latn"]}).batches())
