"""--whole-words. The wider pattern is run by the libraries themselves: tokenizers, tiktoken and mistral-common."""

import json

import pytest
import regex
import tiktoken
from hypothesis import given
from hypothesis import strategies as st
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tokenizers import Tokenizer, pre_tokenizers
from transformers import AutoTokenizer

import tokstat
from tokstat.errors import TokstatError
from tokstat.extend.plan import read_plan
from tokstat.tokenizer.json_parts import split_step
from tokstat.tokenizer.ranks import read_ranks
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

BYTE_LEVEL = ["byte-level", "qwen", "ranks", "small-tekken"]
HINDI = ["किताबें", "धीरे-धीरे", "क्\u200dष", "हिन्दी'का"]
OTHER_TEXT = "abc XY'sé\u0301\u200d-’ 12.,(\n\r\t ж語ก\u0e31😀"


def library(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def ids(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def pretokens(tokenizer, text):
    return [text[start:end] for _, (start, end) in tokenizer.pre_tokenizer.pre_tokenize_str(text)]


def hindi(extend, name, **options):
    return extend(name, "hin_Deva", 300, whole_words=True, **options)


def with_steps(base, *steps):
    return JsonTokenizer(base.source, base.document | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}})


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_a_word_keeps_its_marks_joiners_apostrophes_and_hyphens(extend, sample, name):
    extension = hindi(extend, name)
    extended = library(extension.folder)
    assert pretokens(extended, " ".join(HINDI) + " 12")[:4] == [HINDI[0], *(f" {word}" for word in HINDI[1:])]
    assert len(ids(extended, " में")) == 1
    assert all(extended.decode(ids(extended, line)) == line for line in sample("hin_Deva"))
    assert "llama.cpp cannot follow" in " ".join(extension.result.summary)
    assert json.loads((extension.folder / "plan.json").read_bytes())["version"] == 2


@pytest.mark.parametrize("name", BYTE_LEVEL)
@pytest.mark.parametrize("phrases", [False, True])
def test_text_without_the_script_keeps_its_pre_tokens(extend, name, phrases):
    extension = hindi(extend, name, **{"phrases": True} if phrases else {})
    before, after = Tokenizer.from_str(json.dumps(extension.base.to_json())), library(extension.folder)

    @given(st.text(OTHER_TEXT, max_size=30))
    def check(text):
        assert pretokens(after, text) == pretokens(before, text)

    check()


@pytest.mark.parametrize("phrases", [False, True])
def test_tiktoken_mistral_common_and_tokenizers_agree_on_mixed_text(extend, phrases):
    ranks, tekken = (hindi(extend, name, **{"phrases": True} if phrases else {}).folder for name in BYTE_LEVEL[2:])
    settings = json.loads((ranks / "tiktoken.json").read_bytes())
    merges = read_ranks((ranks / "tokenizer.tiktoken").read_bytes())
    encoding = tiktoken.Encoding("new", pat_str=settings["pat_str"], mergeable_ranks=merges, special_tokens={})
    tekkenizer, as_json = Tekkenizer.from_file(tekken / "tekken.json"), [library(ranks), library(tekken)]

    @given(st.lists(st.sampled_from([*HINDI, *OTHER_TEXT, " में", " है।", "ि", "।"]), max_size=20).map("".join))
    def check(text):
        assert encoding.encode_ordinary(text) == ids(as_json[0], text)
        assert tekkenizer.encode(text, bos=False, eos=False) == ids(as_json[1], text)

    check()
    long = "कि " * 200_000 + "कि" * 400_000
    assert encoding.decode(encoding.encode_ordinary(long)) == long


def test_the_rank_file_is_measured_with_the_pattern_beside_it(extend, sample):
    folder, lines = hindi(extend, "ranks").folder, sample("hin_Deva")
    expected = sum(len(ids(library(folder), line)) for line in lines)
    for pattern in (None, "llama3"):
        rows = tokstat.compare(None, [folder / "tokenizer.tiktoken", folder], lines, pattern=pattern).rows
        assert [row["tokens"] for row in rows] == [expected] * 2


@pytest.mark.parametrize("name", ["byte-level", "qwen"])
def test_pieces_are_what_the_base_gives_for_a_tokens_text(extend, name):
    extension = hindi(extend, name)
    base = Tokenizer.from_file(str(extension.base.source.path))
    whole = [token for token in extension.plan.tokens if not token.partial]
    assert [list(token.pieces) for token in whole] == [ids(base, token.text) for token in whole]


def test_the_curve_and_a_cut_follow_the_pattern(extend, run, sample, tmp_path):
    extension, lines = hindi(extend, "qwen"), sample("hin_Deva")
    rows = run(base=extension.base, corpus=None, plan=extension.folder, tokens=300, held_out=lines).rows
    run(base=extension.base, corpus=None, plan=extension.folder, tokens=125, output=tmp_path / "cut")
    cut = AutoTokenizer.from_pretrained(tmp_path / "cut")
    assert read_plan(tmp_path / "cut").pattern == extension.plan.pattern
    (row,) = (row for row in rows if row["added_tokens"] == len(read_plan(tmp_path / "cut").tokens))
    assert row["tokens"] == sum(map(len, cut(lines, add_special_tokens=False)["input_ids"]))


def test_phrases_on_a_byte_level_base_span_words_and_widen_the_pattern(extend):
    extension = extend("byte-level", "ukr_Cyrl", 900, phrases=True)
    phrases = [token.text for token in extension.plan.tokens if regex.fullmatch(r" \w+,? \w+", token.text)]
    assert phrases and all(len(ids(library(extension.folder), phrase)) == 1 for phrase in phrases)
    assert extension.result.details["llama_cpp"]["status"] == "other_pattern"


@pytest.mark.parametrize(("name", "language"), [("mistral", "hin_Deva"), ("byte-level", "kor_Hang")])
def test_a_base_that_needs_nothing_says_so_and_is_extended_as_usual(extend, name, language):
    extension = extend(name, language, whole_words=True)
    assert "--whole-words changes nothing" in " ".join(extension.result.summary)
    assert extension.plan == extend(name, language).plan


def test_without_the_option_the_summary_blames_the_pre_tokenizer_and_gives_the_lower_floor(run, sample, small):
    lines = sample("hin_Deva")
    options = {"base": small("qwen"), "corpus": lines[:48], "held_out": lines[48:], "tokens": 5000, "force": True}
    result, wide = run(**options), run(**options, whole_words=True)
    floor, summary = wide.details["held_out"]["floor"], " ".join(result.summary)
    assert result.details["held_out"]["whole_words_floor"] == floor < 1.2
    assert "The limit is the pre-tokenizer, not the corpus" in summary and f"to {floor:.3f}" in summary
    assert "would need more text" not in summary
    assert "The limit is" not in " ".join(run(tokens=5000, force=True).summary)


def test_only_the_steps_that_cut_words_are_widened(run, small, sample, tmp_path):
    split, to_bytes = small("qwen").document["pre_tokenizer"]["pretokenizers"]
    digits = split_step(r"\p{N}{1,3}")
    run(base=with_steps(small("qwen"), digits, split, to_bytes), corpus=sample("hin_Deva"), whole_words=True)
    steps = json.loads((tmp_path / "out" / "tokenizer.json").read_bytes())["pre_tokenizer"]["pretokenizers"]
    assert (steps[0], steps[2]) == (digits, to_bytes)
    assert pretokens(library(tmp_path / "out"), HINDI[1]) == [HINDI[1]]


def test_a_step_that_is_no_pattern_and_still_cuts_words_is_named(run, small, sample, caplog):
    punctuation = json.loads(pre_tokenizers.Punctuation().__getstate__())
    base = with_steps(small("byte-level"), punctuation, small("byte-level").document["pre_tokenizer"])
    run(base=base, corpus=[f"{line} धीरे-धीरे" for line in sample("hin_Deva")], whole_words=True)
    assert "that is not a pattern still cuts" in caplog.text


def test_a_pre_tokenizer_that_cannot_be_widened_is_refused(run, small, sample, tmp_path):
    spaced = with_steps(small("byte-level"), small("byte-level").document["pre_tokenizer"] | {"add_prefix_space": True})
    for base in (small("wordpiece"), spaced):
        with pytest.raises(TokstatError, match=r"--whole-words cannot work with .* cuts Cyrillic words such as"):
            run(base=base, corpus=[f"{line} будь-що" for line in sample("ukr_Cyrl")], whole_words=True)
    assert not (tmp_path / "out").exists()


def test_a_second_script_adds_to_the_pattern(extend, run, sample, tmp_path):
    run(base=hindi(extend, "byte-level").folder, corpus=sample("tam_Taml"), whole_words=True)
    assert pretokens(library(tmp_path / "out"), "किताबें தமிழில்") == ["किताबें", " தமிழில்"]


@pytest.mark.slow
def test_tokens_that_fall_out_of_reach_are_replaced_by_the_next(run, load, mirror):
    """Three of these tokens are lost once the plan has its final order."""
    result = run(base=load("llama3"), corpus="ntrex", languages="ukr", tokens=4000, whole_words=True)
    assert (result.details["added_tokens"], result.details["shortfall"]) == (4000, None)
