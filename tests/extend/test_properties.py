"""What every extension promises, on random text and by their own libraries."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tokstat.store import sample_lines

BPE = [
    ("mistral", "ukr_Cyrl", {}),
    ("mistral", "amh_Ethi", {}),
    ("mistral", "ukr_Cyrl", {"phrases": True}),
    ("byte-level", "amh_Ethi", {}),
    ("byte-level", "hin_Deva", {}),
    ("byte-level", "zho_Hans", {}),
    ("byte-level", "mri_Latn", {}),
    ("qwen", "ukr_Cyrl", {}),
    ("ranks", "tha_Thai", {}),
]
ALL = [*BPE, ("unigram", "ukr_Cyrl", {}), ("wordpiece", "ukr_Cyrl", {}), ("wordpiece", "amh_Ethi", {})]
SCRIPTS = {"ukr": "Cyrillic", "amh": "Ethiopic", "hin": "Devanagari", "zho": "Han", "mri": "Latin", "tha": "Thai"}


def cases(listed):
    return pytest.mark.parametrize("extension", listed, ids=lambda case: "-".join([*case[:2], *case[2]]), indirect=True)


@pytest.fixture
def extension(request, extend):
    name, language, options = request.param
    return extend(name, language, **options)


def script(extension):
    return regex.compile(rf"\p{{Script={SCRIPTS[extension.plan.language[:3]]}}}")


def mixed_text(extension):
    """New tokens run together with each other, with punctuation and with any characters at all."""
    tokens = [token.text.removeprefix("##") for token in extension.plan.tokens if not token.partial]
    parts = st.sampled_from(tokens) | st.sampled_from(" ,.'-\n") | st.text(max_size=3)
    return st.lists(parts, min_size=1, max_size=20).map("".join)


def ids(tokenizer, text):
    return tokenizer.ids([text]).tolist()[0]


@cases(ALL)
def test_base_ids_stay_and_the_request_is_met(extension):
    old = extension.base.vocabulary.pieces
    assert extension.tokenizer.vocabulary.pieces[: len(old)] == old
    first = extension.plan.tokens[0].id
    assert [token.id for token in extension.plan.tokens] == list(range(first, first + 200))


@cases(ALL)
def test_every_token_holds_the_script_or_is_a_needed_step(extension):
    lefts = {token.parents[0] for token in extension.plan.tokens if token.parents}
    for token in extension.plan.tokens:
        if token.partial:
            assert token.id in lefts
            assert not 0x80 <= token.piece[0] < 0xC0, "a character is built from its lead byte"
        else:
            assert script(extension).search(token.piece.decode())
            assert extension.plan.phrases or b" " not in token.piece[1:]


@cases(BPE)
def test_every_token_is_reachable_with_ignore_merges_off(extension):
    loaded = Tokenizer.from_file(str(extension.folder / "tokenizer.json"))
    loaded.model.ignore_merges = False
    for token in extension.plan.tokens:
        assert [found.id for found in loaded.model.tokenize(loaded.id_to_token(token.id))] == [token.id]
        assert b"".join(extension.base.vocabulary.pieces[id] for id in token.pieces) == token.piece


@cases(ALL)
def test_the_language_gets_cheaper_or_stops_being_lost(extension):
    before, after = extension.result.rows[0], extension.result.rows[-1]
    if before["lost_character_rate"] > 0.1:
        assert after["lost_character_rate"] < before["lost_character_rate"] / 2
    else:
        assert after["tokens"] < 0.97 * before["tokens"]


@cases(BPE)
@given(data=st.data())
def test_no_text_gets_longer_and_decoding_agrees(extension, data):
    text = data.draw(mixed_text(extension))
    before, after = ids(extension.base, text), ids(extension.tokenizer, text)
    assert len(after) <= len(before)
    assert extension.tokenizer.decode([after]) == extension.base.decode([before])


@cases([case for case in ALL if case[1] != "mri_Latn"])
@given(text=st.text() | st.sampled_from(sample_lines()))
def test_text_without_the_script_keeps_its_ids_unless_it_shares_a_byte_prefix(extension, text):
    text = script(extension).sub("", text)
    prefixes = [token.piece.lstrip() for token in extension.plan.tokens if token.partial]
    if not any(prefix in text.encode() for prefix in prefixes):
        assert ids(extension.tokenizer, text) == ids(extension.base, text)


@pytest.fixture(scope="session")
def hub_file(load):
    return lambda extension: load(extension.folder / "tokenizer.json")


@cases([case for case in BPE if case[0] in ("mistral", "ranks")])
@given(data=st.data())
def test_both_formats_give_the_same_ids(extension, hub_file, data):
    text = regex.sub(" {2,}|^ ", "", data.draw(mixed_text(extension)))  # Mistral's runs of spaces tie in score
    assert ids(hub_file(extension), text) == ids(extension.tokenizer, text)


@given(data=st.data())
def test_replace_leaves_the_kept_scripts_no_longer(extend, data):
    extension = extend("mistral", replace=True, keep="Latin,Greek")
    kept = st.text(st.characters(max_codepoint=0x2AF) | st.sampled_from("αβγδεζηθλμοςΩ«»—")) | mixed_text(extension)
    text = regex.sub(r"[^\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}]", "", data.draw(kept))
    assert len(ids(extension.tokenizer, text)) <= len(ids(extension.base, text))


@given(text=st.text())
def test_replace_loses_no_text(extend, text):
    extension = extend("mistral", replace=True, keep="Latin,Greek")
    before, after = ids(extension.base, text), ids(extension.tokenizer, text)
    assert extension.tokenizer.decode([after]) == extension.base.decode([before])
