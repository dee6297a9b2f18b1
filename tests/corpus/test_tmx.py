from xml.etree import ElementTree

import pytest


def tmx(*units, doctype=""):
    body = "\n".join(
        "<tu>" + "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items()) + "</tu>"
        for unit in units
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>{doctype}\n<tmx version="1.4"><header/><body>\n{body}\n</body></tmx>'


@pytest.mark.parametrize(("name", "encoding"), [("a.tmx", "utf-8"), ("a.xml", "utf-16")])
def test_units_are_rows_without_their_formatting_codes(write, read, name, encoding):
    content = tmx(
        {"EN-US": 'Salt &amp; <bpt i="1">&lt;b&gt;</bpt><hi>pepper</hi><ept i="1">&lt;/b&gt;</ept>', "uk": "Сіль"},
        {"en-US": "Untranslated"},
        {"uk": "Чай", "en-GB": "Tea"},
        doctype='<!DOCTYPE tmx SYSTEM "tmx14.dtd">',
    )
    assert read(write(name, content.encode(encoding))) == {
        "eng_Latn": ["Salt & pepper", "Tea"],
        "ukr_Cyrl": ["Сіль", "Чай"],
    }


@pytest.mark.parametrize("declaration", ['[<!ENTITY a "aaaa">]', '[<!ENTITY a SYSTEM "b.txt">]', 'SYSTEM "tmx14.dtd"'])
def test_entities_are_neither_expanded_nor_dropped(write, refusal, declaration):
    content = tmx({"en": "&a;", "uk": "б"}, doctype=f"<!DOCTYPE tmx {declaration}>")
    assert "allows no entity 'a'" in refusal(write("a.tmx", content))


def test_a_cut_file_is_refused_by_line(write, refusal):
    assert "a.tmx, line 4: not valid XML" in refusal(write("a.tmx", tmx({"en": "a", "uk": "б"})[:-4]))


def test_a_real_translation_memory(data, read):
    path = data / "files" / "tico19-en-hi.tmx"
    segments = [seg.text.rstrip() for seg in ElementTree.parse(path).iter("seg")]
    assert read(path) == {"eng_Latn": segments[::2], "hin_Deva": segments[1::2]}
