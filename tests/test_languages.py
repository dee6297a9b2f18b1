import pytest

from tokstat import TokstatError
from tokstat.corpus.named import named_corpus
from tokstat.languages import parse_language, scripts_of, select

FLORES = named_corpus("flores").languages


@pytest.mark.parametrize(
    "typed", ["ukr", "uk", "UK", "ua", "uk-UA", "ukr_Cyrl", "ukr-cyrl", "Ukrainian", " ukrainian "]
)
def test_every_usual_spelling_is_one_language(typed):
    assert [parse_language(typed)] == select([typed], FLORES, "FLORES") == ["ukr_Cyrl"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Māori,Maori,mao", ["mri_Latn"]),
        ("Kashmiri", ["kas_Arab", "kas_Deva"]),
        ("zh", ["zho_Hans", "zho_Hant"]),
        ("zh-TW,Chinese (Traditional)", ["zho_Hant"]),
        ("Arabic (Egyptian),Norwegian (Nynorsk),Kashmiri (Devanagari)", ["arz_Arab", "nno_Latn", "kas_Deva"]),
        ("Norwegian", ["nno_Latn", "nob_Latn"]),
        ("sw,Greek,ko,Filipino", ["swh_Latn", "ell_Grek", "kor_Hang", "tgl_Latn"]),
        ("ar", ["arb_Arab", "arb_Latn"]),
    ],
)
def test_a_name_gets_each_script_and_member_that_it_can_mean(typed, expected):
    assert select([typed], FLORES, "FLORES") == expected


def test_an_unknown_language_gets_close_matches_and_an_absent_one_what_is_there():
    with pytest.raises(TokstatError, match="Did you mean Ukrainian"):
        select(["Ukranian"], FLORES, "FLORES")
    with pytest.raises(TokstatError, match=r"has no sr_Latn \(Serbian\). It has srp_Cyrl"):
        select(["sr_Latn"], FLORES, "FLORES")


def test_a_script_comes_from_its_code_and_not_from_how_the_code_begins():
    assert scripts_of("kor_Hang") == {"Hangul"}
    assert scripts_of("jpn_Jpan") == {"Han", "Hiragana", "Katakana"}
