"""The fast encoder gives the same ids as the tokenizer's own library, or is set aside."""

import json

import numpy as np
import pytest
import tiktoken
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import tokstat
from tokstat.corpus import Batch, open_corpus
from tokstat.measure import fast
from tokstat.measure.fast import fast_ids
from tokstat.tokenizer import gigatoken_file

FRAGMENTS = [
    *"a A the 's 'LL 1234 ж Привіт 語 ไทย 😀 e\u0301 ſ . ! / < > ▁ ▁▁ \u0c5c \ua7ce \U000323b0 \U0010ffff".split(),  # noqa: SIM905
    *["<s>", "<bos>", "<table>", "[INST]", "<start_of_turn>", "<|endoftext|>", "<|eot_id|>", "<unk>", "<0x41>"],
    *[" ", " ", " ", "  ", " " * 17, "\n", "\n\n", "\r\n", "\t", "\u00a0", "\x00"],
]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS), min_size=1).map("".join).filter(str.strip), min_size=1)


@pytest.fixture
def always_fast(monkeypatch):
    monkeypatch.setattr(fast, "WORTHWHILE_BYTES", 0)


@pytest.mark.parametrize("name", ["gemma", "gemma3", "mistral", "mistral-v3", "llama3", "tekken", "gpt2"])
@given(texts=TEXTS)
def test_ids_equal_the_librarys_on_awkward_text(name, load, texts):
    assert fast_ids(load(name), Batch("und", texts * 3), 0).tolist() == load(name).ids(texts * 3).tolist()


@pytest.mark.parametrize("name", ["mistral", "llama3"])
def test_ids_equal_the_librarys_on_every_piece_of_the_vocabulary(name, load):
    vocabulary = load(name).vocabulary
    texts = [text for piece in vocabulary.pieces if (text := piece.decode(errors="ignore")).strip()]
    assert np.array_equal(fast_ids(load(name), Batch("und", texts), 0).flat, load(name).ids(texts).flat)


@pytest.mark.parametrize("name", ["gemma", "gemma3", "mistral", "gpt4", "gpt4o", "llama3", "llama4", "tekken", "gpt2"])
@pytest.mark.slow
def test_ids_equal_the_librarys_on_all_of_flores(name, load, mirror):
    segments = 0
    for split in ("flores", "flores:dev"):
        for batch in open_corpus(split, ["all"]).batches():
            ours, theirs = fast_ids(load(name), batch, 0), load(name).ids(batch.texts)
            assert np.array_equal(ours.flat, theirs.flat) and np.array_equal(ours.bounds, theirs.bounds)
            segments += len(batch.texts)
    assert segments == 204 * (1012 + 997)


def test_results_are_the_same_with_either_engine_also_where_it_has_no_support(always_fast, load):
    han_apart = r"\p{Han}+| ?[\p{L}&&[^\p{Han}]]+|\S|\s"
    own = load(tiktoken.Encoding("own", pat_str=han_apart, mergeable_ranks=load("llama3").ranks, special_tokens={}))
    loaded = [load("mistral"), load("llama3"), load("smollm2"), load("mbert"), own]
    results = [tokstat.compare("ukr,tha", loaded, "sample", engine=engine) for engine in ("auto", "reference")]
    assert results[0].render("json") == results[1].render("json")
    assert fast._encoders[load("mistral")] and fast._encoders[own] is None


def test_on_a_difference_the_work_is_redone_and_the_user_told(always_fast, monkeypatch, caplog):
    def with_half_the_merges(tokenizer):
        content, doubtful = gigatoken_file.converted(tokenizer)
        document = json.loads(content)
        del document["model"]["merges"][5000:]
        return json.dumps(document).encode(), doubtful

    monkeypatch.setattr(fast, "converted", with_half_the_merges)
    monkeypatch.setattr(fast.FastEncoder, "_with_disputed_characters", lambda *_: [])
    reference = tokstat.compare("deu", "mistral", "sample", engine="reference")
    assert "disagree" not in caplog.text
    assert tokstat.compare("deu", "mistral", "sample").rows == reference.rows
    assert "disagree" in caplog.text


def test_a_conversion_is_cached_and_a_damaged_one_is_made_again(load, tmp_path, monkeypatch):
    tokenizer = load("mistral")
    monkeypatch.setenv("TOKSTAT_HOME", str(tmp_path))
    first = gigatoken_file.converted(tokenizer)
    (path,) = (tmp_path / "converted").iterdir()
    written = path.stat().st_mtime_ns
    assert (gigatoken_file.converted(tokenizer), path.stat().st_mtime_ns) == (first, written)
    path.write_bytes(path.read_bytes().replace(b'"the"', b'"teh"'))
    assert gigatoken_file.converted(tokenizer) == first


@pytest.mark.parametrize("pipeline", ["nfc", "metaspace"])
def test_a_tokenizer_json_with_qwens_or_mistrals_pipeline_is_encoded_fast(pipeline, load, sample):
    if pipeline == "nfc":
        document = load("gpt2").document | {"normalizer": {"type": "NFC"}}
    else:
        metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
        document = load("mistral").to_json() | {"normalizer": None, "pre_tokenizer": metaspace}
    tokenizer = tokstat.load_tokenizer(tokenizers.Tokenizer.from_str(json.dumps(document)))
    texts = [*sample("ukr_Cyrl"), " led by a space", "cafe\u0301", "a <s> b <|endoftext|> c"]
    assert fast_ids(tokenizer, Batch("und", texts), 0).tolist() == tokenizer.ids(texts).tolist()
    space_marks = {"nfc": set(), "metaspace": {"▁"}}[pipeline]  # a byte-level tokenizer reads ▁ as any other character
    assert fast._encoders[tokenizer]._disputed == {gigatoken_file.SEPARATOR, *space_marks}


def test_the_encoder_is_loaded_anew_when_new_words_fill_its_cache_and_not_for_known_ones(load, sample, monkeypatch):
    monkeypatch.setattr(fast, "BYTES_PER_THREAD", 1 << 20)
    tokenizer = load("gpt2")
    engine, known = fast.FastEncoder(tokenizer), Batch("und", sample("eng_Latn") * 20)
    first = engine._engine
    for _ in range(20):
        engine.ids(tokenizer, known, 0)
    assert engine._engine is first
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (200, 100, 10), np.uint8)
    letters[:, :, 0] = ord(" ")
    engine.ids(tokenizer, Batch("und", [line.tobytes().decode() for line in letters]), 0)
    assert engine._engine is not first
    assert engine.ids(tokenizer, known, 0).tolist() == tokenizer.ids(known.texts).tolist()
