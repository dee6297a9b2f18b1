"""Qwen's rank file, which is the one that needs NFC first."""

import json
import pickle
import shutil
import unicodedata

import pytest
import tiktoken
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tiktoken.load import load_tiktoken_bpe

import tokstat
from tokstat.corpus import Batch
from tokstat.extend.conventions import read_conventions
from tokstat.measure.encoding import cut_segments, encode, tokenized
from tokstat.store import sample_lines
from tokstat.tokenizer.nfc import origins

# Characters that NFC composes, reorders, splits or replaces. U+0899 and U+1E131 are marks of recent Unicode versions.
AWKWARD = (
    "ae Aa.'1\n\u0301\u0323\u0308\u0344\u0345\u03b1\u09af\u09bc\u09df\u09c7\u09be\u0958\u1100\u1161\u11a8\uac00"
    "\u212b\u2000\uf900\u0f73\u0f71\u0899\U0001e131\U0001d15e\u00e9=\u0338"
)
TEXTS = st.lists(st.text(AWKWARD, min_size=1, max_size=30), min_size=1, max_size=20)


def nfc(text):
    return unicodedata.normalize("NFC", text)


@pytest.fixture(scope="module")
def qwen(load):
    return load("qwen")


@pytest.fixture(scope="module")
def expected(qwen):
    """The ids as Qwen's own code finds them: NFC, then tiktoken, with the pattern that transformers has for Qwen2."""
    pattern = pytest.importorskip("transformers.models.qwen2.tokenization_qwen2").PRETOKENIZE_REGEX
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", "")
        ranks = load_tiktoken_bpe(str(qwen.source.path))
    encoding = tiktoken.Encoding("qwen", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return lambda texts: [encoding.encode_ordinary(nfc(text)) for text in texts]


@pytest.fixture(scope="module")
def decomposed():
    return [unicodedata.normalize("NFD", line) for line in sample_lines()[::4]]


@pytest.mark.parametrize("engine", ["auto", "reference"])
def test_flores_has_the_counts_of_qwens_own_code(engine, qwen, mirror, monkeypatch):
    monkeypatch.setattr("tokstat.measure.survey.WORTHWHILE_BYTES", 0)
    rows = tokstat.compare("ukr,ben", qwen, "flores", engine=engine).rows
    assert [(row["tokens"], row["lost_character_rate"]) for row in rows] == [(68_988, 0), (138_814, 0)]


def test_a_copy_and_a_pickle_have_tiktokens_ids(qwen, expected, decomposed, tmp_path):
    copy = tokstat.load_tokenizer(shutil.copy(qwen.source.path, tmp_path / "file"))
    texts = [*decomposed, "<|im_start|> <think>"]
    assert pickle.loads(pickle.dumps(copy)).ids(texts).tolist() == expected(texts)
    assert len(qwen.vocabulary.pieces) == 151_669


def test_a_tiktoken_object_with_the_same_ranks_is_measured_as_it_encodes(qwen):
    text = "cafe\u0301"
    assert tokstat.load_tokenizer(qwen.encoding).ids([text]).tolist() == [qwen.encoding.encode_ordinary(text)]


@given(TEXTS)
def test_text_that_is_not_nfc_has_tiktokens_ids_and_loses_nothing(qwen, expected, texts):
    batch = Batch("und", texts)
    encoding = encode(qwen, batch)
    assert encoding.ids.tolist() == expected(texts)
    assert not len(encoding.lost)
    pieces = cut_segments(encoding)
    assert ["".join(piece["text"] for piece in segment) for segment in pieces] == texts
    assert all(piece["tokens"] for segment in pieces for piece in segment)
    assert qwen.pretokenize(texts)[1].sum() == sum(qwen.count_pretokens(texts))


@given(st.text(AWKWARD, max_size=30))
def test_the_origins_of_normalised_characters_spell_them(text):
    spans = list(dict.fromkeys(zip(*origins(text), strict=True)))
    assert "".join(text[start:end] for start, end in spans) == text
    assert "".join(nfc(text[start:end]) for start, end in spans) == nfc(text)


def test_show_keeps_an_accent_with_its_letter(qwen):
    (pieces,) = tokenized(qwen, ["un cafe\u0301 noir"])
    assert [(piece["text"], piece["tokens"]) for piece in pieces] == [("un", 1), (" cafe\u0301", 1), (" noir", 1)]


@pytest.mark.slow
def test_an_extension_normalises_in_both_formats_and_on_a_worker(qwen, sample, tmp_path):
    lines = [unicodedata.normalize("NFD", line) for line in sample("ukr_Cyrl")]
    tokstat.extend_tokenizer(qwen, lines, language="ukr", tokens=50, output=tmp_path / "out")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json"))
    ids = [one.ids for one in theirs.encode_batch(lines)]
    assert ids == [one.ids for one in theirs.encode_batch(list(map(nfc, lines)))]
    assert min(id for row in ids for id in row if id >= 151_643) >= 151_669
    sent = pickle.dumps(tokstat.load_tokenizer(tmp_path / "out" / "tokenizer.tiktoken"))
    shutil.rmtree(tmp_path / "out")
    ranks = pickle.loads(sent)
    assert ranks.ids(lines).tolist() == ids


def test_new_ids_start_after_the_special_ids_of_the_model_that_holds_the_file(qwen, tmp_path):
    assert read_conventions(qwen).first_free_id == 151_669
    shutil.copy(qwen.source.path, tmp_path)  # Qwen 1 has 208 special ids, which only its code lists
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen", "vocab_size": 151_936}))
    assert read_conventions(tokstat.load_tokenizer(tmp_path)).first_free_id == 151_936
