import json
import re

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import tokstat
from tokstat.commands.show import MAX_CHARACTERS
from tokstat.measure.encoding import tokenized
from tokstat.render.pieces import spell

UNCASED = "sentence-transformers/all-MiniLM-L6-v2"
TEXT = "Їжак п'є 🦔 in Māori, ភាសា हिन्दी"
ANSI = re.compile(r"\x1b\[[0-9;]*m")


def shown(tokenizer, text):
    return spell(tokstat.show(text, tokenizer).rows[0]["pieces"])


@pytest.mark.parametrize("name", ["gpt2", "mbert"])
def test_ids_and_offsets_are_the_librarys(load, name):
    library = tokenizers.Tokenizer.from_file(str(load(name).source.path))
    library.post_processor = None
    expected = library.encode(TEXT)
    row = tokstat.show(TEXT, load(name)).rows[0]
    assert row["ids"] == expected.ids
    assert row["offsets"] == list(map(list, expected.offsets))
    assert (row["tokens"], row["characters"], row["bytes"]) == (len(expected.ids), len(TEXT), len(TEXT.encode()))


def test_a_character_split_over_tokens_is_shown_whole_with_its_count(load):
    assert load("mistral").processor.encode("a🦔", out_type=str) == ["▁a", "<0xF0>", "<0x9F>", "<0xA6>", "<0x94>"]
    assert shown(load("mistral"), "a🦔") == "a│🦔×4"


def test_a_space_that_the_tokenizer_puts_in_is_a_piece_with_no_text(load):
    assert load("mistral").processor.encode("1 2", out_type=str) == ["▁", "1", "▁", "2"]
    assert shown(load("mistral"), "1 2") == "▁│1│␣│2"


def test_lost_characters_are_marked_under_unk_and_where_the_normaliser_strips_them(load):
    assert shown(load("mbert"), "in ភាសា") == "in ⟦ភាសា⟧"
    assert shown(load(UNCASED), "Māori") == "M⟦ā⟧ori"
    assert tokstat.show("in ភាសា", load("mbert")).rows[0]["lost_characters"] == 4


def test_a_vowel_sign_that_starts_a_piece_gets_a_circle_to_sit_on(load):
    assert shown(load("mistral"), "हि") == "▁│ह│◌ि"


@pytest.mark.parametrize("name", ["gpt2", "mistral", "mbert", "t5", UNCASED])
@given(texts=st.lists(st.text(min_size=1) | st.text("aї 🦔\n\u0301ﬁ中▁…", min_size=1), min_size=1, max_size=3))
def test_pieces_join_to_the_text_and_hold_every_token(load, name, texts):
    for text, pieces in zip(texts, tokenized(load(name), texts), strict=True):
        assert "".join(piece["text"] for piece in pieces) == text
        assert sum(piece["tokens"] for piece in pieces) == len(load(name).ids([text]).flat)


def test_json_has_the_text_with_ids_and_offsets(cli):
    document = json.loads(cli("show", "Hello world", "-t", "gpt2", "-f", "json").stdout)
    assert document["text"] == "Hello world"
    assert document["results"][0]["ids"] == [15496, 995]
    assert document["results"][0]["offsets"] == [[0, 5], [5, 11]]


def test_colour_adds_nothing_that_the_plain_output_lacks_and_both_fit_80_columns(cli, sample):
    text = " ".join(sample(code)[0] for code in ("ukr_Cyrl", "zho_Hans", "hin_Deva")) + " \x1b[2J[bold]"
    plain = cli("show", text, "-t", "gpt2,mistral").stdout
    coloured = cli("show", text, "-t", "gpt2,mistral", env={"FORCE_COLOR": "1", "TERM": "xterm-256color"}).stdout
    assert coloured != plain == ANSI.sub("", coloured)
    assert "\x1b" not in plain and "\ufffd" not in plain and "bold" in plain
    assert max(map(cell_len, plain.splitlines())) <= 80


def test_standard_input_from_a_windows_editor_is_the_same_text(cli):
    document = json.loads(cli("show", "-t", "gpt2", "-f", "json", stdin="\ufeffone\r\ntwo\r\n").stdout)
    assert document["text"] == "one\ntwo"


def test_a_tokenizer_that_fails_does_not_hide_the_others(cli):
    done = cli("show", "Hello", "-t", "gpt2,nonesuch")
    assert done.returncode == 1
    assert "gpt2: 1 token, 5 characters" in done.stdout and "nonesuch" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no text"),
        ("a\udcff", "not valid Unicode"),
        ("a" * (MAX_CHARACTERS + 1), "too many"),
        (["a"], "one string"),
    ],
    ids=["empty", "surrogate", "long", "list"],
)
def test_text_that_cannot_be_shown_is_refused(text, cause):
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.show(text, "gpt2")
