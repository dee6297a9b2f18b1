"""Loss is judged in context. Expected values come from each library's decoder, or from what is set to be deleted."""

import re
import unicodedata
from functools import cache

import pytest
import sentencepiece
import tiktoken
from hypothesis import assume, given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import ByT5Tokenizer

import tokstat
from tokstat.corpus import Batch
from tokstat.measure import survey
from tokstat.measure.encoding import encode
from tokstat.tokenizer.hub import hub_file

WORDS = [
    *"the Māori Été e\u0301 a\u0302\u0323 \u212b don't Привіт и\u0306 Ελλάς Tiếng हिन्दी क़ \u0958".split(),  # noqa: SIM905
    *["\u0628\u0651\u064e", "한국어", "\u1112\u1161\u11ab", "が", "か\u3099", "漢字", "ไม่", "«", "-", "##", "<s>"],
]
DELETED = "7!😀жŋ$"


def texts(*fragments):
    words = st.lists(st.sampled_from([*fragments, *[" "] * 10]), min_size=1, max_size=8)
    return st.lists(words.map("".join).filter(str.strip), min_size=1, max_size=4)


def lost(tokenizer, segments):
    """For each segment, the indexes of its lost characters."""
    indexes, found, start = encode(tokenizer, Batch("und", segments)).lost.tolist(), [], 0
    for text in segments:
        found.append([index - start for index in indexes if start <= index < start + len(text)])
        start += len(text) + 1
    return found


def row(tokenizer, *segments, **options):
    return tokstat.compare(tokenizers=[tokenizer], corpus={"und": list(segments)}, **options).rows[0]


def visible(text):
    return "".join(unicodedata.normalize("NFD", text).split())


@pytest.fixture(scope="module")
def edited(load):
    """edited("gpt2", step) is that tokenizer with a normalizer or pre-tokenizer put before its own."""

    def edit(name, step):
        library = Tokenizer.from_file(str(load(name).source.path))
        if isinstance(step, normalizers.Normalizer):
            own = library.normalizer
            library.normalizer = step if own is None else normalizers.Sequence([step, own])
        else:
            library.pre_tokenizer = pre_tokenizers.Sequence([step, library.pre_tokenizer])
        return tokstat.load_tokenizer(library)

    return edit


@pytest.fixture(scope="module")
def real(load, edited):
    @cache
    def get(name):
        if name.startswith("gpt2 "):
            return edited("gpt2", getattr(normalizers, name.split()[1])())
        if name == "sentencepiece unigram":
            return load(hub_file("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"))
        return tokstat.load_tokenizer(ByT5Tokenizer()) if name == "byt5" else load(name)

    return get


def decoded(tokenizer, text):
    if tokenizer.format == "tokenizer.json":
        return tokenizer.library.backend.decode(tokenizer.library.backend.encode(text).ids)
    ids = tokenizer.ids([text]).tolist()[0]
    library = {"sentencepiece": "processor", "ranks": "encoding", "class": "wrapped"}[tokenizer.format]
    return getattr(tokenizer, library).decode(ids)


@pytest.mark.parametrize(
    "name", ["gpt2 NFC", "gpt2 NFD", "smollm2", "llama3", "mistral", "xlm-r", "sentencepiece unigram", "mbert", "byt5"]
)
@given(segments=texts(*WORDS))
def test_a_text_that_the_library_decodes_back_loses_nothing_whatever_is_beside_it(name, real, segments):
    tokenizer = real(name)
    returns = [visible(decoded(tokenizer, text)) == visible(text) for text in segments]
    assume(any(returns))
    found = lost(tokenizer, ["\x01𓀀 e\u0302\u0301", *segments])[1:]
    assert not any(indexes for indexes, returned in zip(found, returns, strict=True) if returned)


@pytest.fixture(scope="module")
def deleting(load, edited):
    """Tokenizers of each family that delete the characters of DELETED, each at another stage."""
    any_of = Regex(f"[{DELETED}]")

    @cache
    def get(name, stage):
        if stage == "normalizer":
            return edited(name, normalizers.Replace(any_of, ""))
        if stage == "normalizer, for a space":
            return edited(name, normalizers.Replace(any_of, " "))
        if stage == "pre-tokenizer":
            return edited(name, pre_tokenizers.Split(any_of, "removed"))
        if stage == "pattern":
            pattern, ranks = rf" ?[\S&&[^{DELETED}]]+|\s", load(name).ranks
            return load(tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={}))
        if stage == "model":
            alphabet = sorted({*"".join(WORDS), "th", "the"})
            library = Tokenizer(models.BPE(dict(map(reversed, enumerate(alphabet))), [("t", "h"), ("th", "e")]))
            return tokstat.load_tokenizer(library)
        proto = type(load(name).proto).FromString(load(name).content)
        rules = sentencepiece.SentencePieceNormalizer(norm_map=[(character, "") for character in DELETED])
        spec = type(proto.normalizer_spec).FromString(rules.serialized_normalizer_spec())
        proto.normalizer_spec.precompiled_charsmap = spec.precompiled_charsmap
        return tokstat.load_tokenizer(sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString()))

    return get


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        *[("gpt2", stage) for stage in ("normalizer", "normalizer, for a space", "pre-tokenizer")],
        *[("mbert", "normalizer"), ("mbert", "pre-tokenizer")],
        pytest.param("xlm-r", "normalizer", marks=pytest.mark.slow),
        *[("llama3", "pattern"), ("mistral", "rules"), ("bpe without unk", "model")],
    ],
)
@given(segments=texts(*DELETED * 2, "the", "t", "he", "Māori", "Привіт", "e\u0301", "漢字", "हिन्दी", "-"))
def test_a_tokenizer_that_deletes_a_character_loses_that_character_and_no_other(name, stage, deleting, segments):
    expected = [[index for index, character in enumerate(text) if character in DELETED] for text in segments]
    assert lost(deleting(name, stage), segments) == expected


def test_one_line_that_is_not_nfc_does_not_make_accents_lost(real):
    assert row(real("gpt2 NFC"), *["Été déjà là, près du café."] * 5, "cafe\u0301")["lost_characters"] == 0


@pytest.mark.slow
def test_a_byte_level_bpe_with_nfc_loses_nothing_of_flores(data, mirror, load):
    rows = tokstat.compare("all", [load(data / "tokenizers" / "neox.json")], limit=40, words="whitespace").rows
    assert [found["lost_characters"] for found in rows] == [0] * 204


def test_deleting_digits_does_not_make_a_tokenizer_the_cheapest(load, edited):
    tokenizers = {"deletes": edited("gpt2", normalizers.Replace(Regex(r"\d"), "")), "keeps": load("gpt2")}
    result = tokstat.compare(tokenizers=tokenizers, corpus={"eng": ["Call 555 0123 now."]})
    assert [(found["lost_characters"], found["lossy"]) for found in result.rows] == [(7, True), (0, False)]
    assert "deletes is cheapest" not in " ".join(result.summary)


@pytest.mark.parametrize(
    ("pattern", "content", "text", "marked"),
    [
        (r"www\.", "", "we www.site w.", "we ____site w."),
        (r"(?<=\d),", "", "a, 1,000, b,", "a, 1_000_ b,"),
        (r"<\w+>", "", "in bob<b> <i>bob", "in bob___ ___bob"),
        (r"\(c\)", "c", "cat(c) c", "cat_c_ c"),
        (r"\d", "0", "in 1905", "in __0_"),
        ("I", "ı", "IRMAK", "IRMAK"),
    ],
)
def test_what_is_deleted_or_replaced_in_one_context_is_lost_only_there(pattern, content, text, marked, edited):
    tokenizer = edited("gpt2", normalizers.Replace(Regex(pattern), content))
    assert lost(tokenizer, [text]) == [[found.start() for found in re.finditer("_", marked)]]


@given(text=st.text("Aaß ẞİıΣςǅﬁ½²㈱ﷺｶﾞ…ำ\u0301\u0345Ⅻᾳ한", min_size=1))
def test_folding_case_and_compatibility_forms_lose_nothing(folding, text):
    assert lost(folding, [text]) == [[]]


@pytest.fixture(scope="module")
def folding(edited):
    return edited("gpt2", normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()]))


def test_xlm_r_loses_the_tone_marks_that_it_deletes_from_decomposed_vietnamese(load, real, sample):
    segments = [unicodedata.normalize("NFD", text) for text in sample("vie_Latn")]
    deleted = sum(len(visible(text)) - len(visible(decoded(load("xlm-r"), text))) for text in segments)
    found = row(load("xlm-r"), *segments)
    assert found["lost_characters"] == deleted > 0 and found["lossy"]
    assert row(load("xlm-r"), *sample("vie_Latn"))["lost_characters"] == 0
    assert row(real("sentencepiece unigram"), *segments)["lost_characters"] == 0


@pytest.mark.parametrize("name", ["xlm-r", "mbert", "sentencepiece unigram"])
def test_an_invisible_character_that_is_cleaned_away_is_not_lost_and_a_visible_one_is(name, real):
    assert lost(real(name), ["a\u200cb \x01c \ufeffd", "a \ufffd b"]) == [[], [2]]


@pytest.mark.parametrize("name", ["xlm-r", "t5"])
@pytest.mark.parametrize("controls", ["\x01", "\x02\x1b\x7f", "\x01 \x02"])
def test_control_characters_at_the_start_of_a_line_move_no_offset(name, controls, load, sample):
    plain, led = sample("eng_Latn"), [controls + text for text in sample("eng_Latn")]
    fields = ("tokens", "split_words", "lost_characters")
    assert [row(load(name), *led)[field] for field in fields] == [row(load(name), *plain)[field] for field in fields]
    shown = tokstat.show(controls + "big world", load(name)).rows[0]
    assert [(controls + "big world")[start:end] for start, end in shown["offsets"]] == ["big", " world"]


@pytest.mark.parametrize("scheme", ["always", "first"])
@pytest.mark.parametrize("text", ["\x01big world", " \x01 big world", "\x01big world \x01", "\x01\x02 big world \x01 "])
def test_nor_do_they_if_white_space_is_stripped_first(scheme, text, load):
    library = Tokenizer.from_file(str(load("t5").source.path))
    library.normalizer = normalizers.Sequence([normalizers.Strip(), library.normalizer])
    library.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    offsets = tokstat.show(text, library).rows[0]["offsets"]
    assert [text[start:end].strip() for start, end in offsets[:2]] == ["big", "world"]


@pytest.mark.parametrize("opening", ["", " "])
def test_unigrams_fallback_bytes_each_cover_their_own_character(opening):
    pieces = ["<unk>", "▁", "a", *(f"<0x{byte:02X}>" for byte in range(256))]
    library = Tokenizer(models.Unigram([(piece, -1) for piece in pieces], 0, byte_fallback=True))
    library.pre_tokenizer = pre_tokenizers.Metaspace()
    text = f"{opening}a 都bж!"
    assert [text[start:end] for start, end in tokstat.show(text, library).rows[0]["offsets"][3:]] == [*"都都都bжж!"]
    assert tokstat.compare(None, library, {"und": [text]}, metrics="all").rows[0]["split_graphemes"] == 3


def test_what_a_bpe_model_without_unk_drops_moves_no_offset(load):
    library = Tokenizer(models.BPE({"a": 0, "b": 1, " ": 2, "ab": 3}, [("a", "b")]))
    assert tokstat.show("жж ab aжb", library).rows[0]["offsets"] == [[2, 3], [3, 5], [5, 6], [6, 9]]
    found = row(library, "жж ab ab", "語 ab")
    assert (found["words"], found["split_words"], found["lost_characters"]) == (5, 0, 3)
    assert tokstat.show("a\x04\x04..", load("smollm2")).rows[0]["offsets"] == [[0, 1], [3, 5]]


@pytest.mark.parametrize("step", [pre_tokenizers.Split("www.", "removed"), normalizers.Replace("www.", "")])
def test_chunks_hide_no_loss(step, load, monkeypatch):
    monkeypatch.setattr(survey, "WORTHWHILE_BYTES", 0)
    library = Tokenizer.from_file(str(load("gpt2").source.path))
    split = pre_tokenizers.Split(Regex(load("llama3").pattern), "isolated")
    own = [split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    if isinstance(step, normalizers.Normalizer):
        library.normalizer, library.pre_tokenizer = step, pre_tokenizers.Sequence(own)
    else:
        library.pre_tokenizer = pre_tokenizers.Sequence([step, *own])
    assert row(library, *["one two"] * 999, "www.a")["lost_characters"] == 4


def test_a_byte_level_model_that_lacks_a_byte_at_the_end_of_a_word_loses_it_only_there():
    names = [*pre_tokenizers.ByteLevel.alphabet(), "a</w>"]
    library = Tokenizer(models.BPE(dict(map(reversed, enumerate(names))), [], end_of_word_suffix="</w>"))
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert lost(tokstat.load_tokenizer(library), ["ba ab"]) == [[4]]
