import re
from pathlib import Path

import pytest
import regex
from iso639 import Lang, iter_langs
from langcodes import Language
from langcodes.data_dicts import LIKELY_SUBTAGS

import tokstat
from tokstat import TokstatError
from tokstat.characters import SCRIPT_NAMES, script_code, script_of
from tokstat.corpus.named import named_corpus
from tokstat.languages import has_usual_script, language_name, matches, parse_language, scripts_of, select, spellings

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


def test_spellings_are_the_codes_and_names_that_select_a_language():
    listed = spellings(FLORES)
    assert {"uk", "ua", "ukr", "ukrainian"} <= set(listed["ukr_Cyrl"])
    assert {"fa", "fas", "per", "farsi", "persian"} <= set(listed["pes_Arab"])
    assert {"zh", "cmn", "mandarin", "traditional chinese"} <= set(listed["zho_Hant"])
    assert {"filipino", "tl"} <= set(listed["tgl_Latn"]) and "iw" in listed["heb_Hebr"]
    assert "chinese" not in listed["yue_Hant"] and "traditional chinese" not in listed["zho_Hans"]


def test_no_code_or_name_of_iso_639_is_missing_from_the_spellings():
    available = ["cmn_Hans", "fas_Arab", "nor_Latn", "fil_Latn", "arb_Arab", "arz_Arab", "swh_Latn"]
    listed, checked = spellings(available), 0
    for language in iter_langs():
        for typed in filter(None, [language.pt1, language.pt2b, language.pt3, language.name.lower()]):
            for code in matches(typed, available) if re.fullmatch("[a-z ]+", typed) else ():
                assert typed in listed[code]
                checked += 1
    assert checked > 30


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


def test_every_name_that_is_printed_finds_its_language():
    assert [one for one in FLORES if one not in matches(language_name(one), FLORES)] == []


def test_the_table_of_common_languages_says_what_the_libraries_say():
    lines = Path(tokstat.__file__).with_name("common_languages.tsv").read_text("utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    assert {"eng", "ukr", "zho"} < {row[0] for row in rows}
    for row in rows:
        language, tag = Lang(pt3=row[0]), Language.get(row[0])
        members = " ".join(sorted(member.pt3 for member in language.individuals()))
        macro, script = language.macro(), tag.maximize().script.replace("Kore", "Hang")
        assert row == [language.pt3, language.pt1, macro.pt3 if macro else "", members, script, language.name]
        assert {tag.language, tag.prefer_macrolanguage().language} & LIKELY_SUBTAGS.keys()


def test_a_script_is_known_for_some_languages_outside_the_table():
    assert [has_usual_script(code) for code in ("ukr", "chr", "qaa")] == [True, True, False]
