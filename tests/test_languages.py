import pytest
import regex

from tokstat import TokstatError
from tokstat.characters import SCRIPT_NAMES, script_code, script_of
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


def test_a_scripts_name_gives_its_code_however_it_is_spaced():
    names = ["Cyrillic", "ol chiki", "Phags-pa", "Egyptian"]
    assert list(map(script_code, names)) == ["Cyrl", "Olck", "Phag", None]
    assert parse_language("Santali (Ol Chiki)") == "sat_Olck"


def test_a_character_has_its_unicode_script():
    scripts = ["Latin", "Cyrillic", "Han", "Ol Chiki", "Common", "Common", "Unknown"]
    assert list(map(script_of, "aї語ᱚ7\u0301\ue000")) == scripts


def test_the_table_of_names_has_every_script_that_regex_knows():
    """If this fails after an upgrade of regex, Unicode has new scripts: add them to unicode_scripts.tsv."""
    known = "".join(rf"\p{{Script={code}}}" for code in SCRIPT_NAMES)
    assert not regex.search(f"[^{known}]", "".join(map(chr, range(0x40000))))
    for code, name in SCRIPT_NAMES.items():
        regex.compile(rf"\p{{Script={name}}}")
        assert script_code(name) == code
