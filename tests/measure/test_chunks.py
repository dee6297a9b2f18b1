"""Text in chunks gives the same numbers as whole segments, which the tokenizer's own library encodes."""

import io
import json
import random

import numpy as np
import pytest
import sentencepiece
import tokenizers

import tokstat
from tokstat.characters import CharacterTable
from tokstat.corpus import Batch, joining, open_corpus, reader
from tokstat.measure import chunk_cache, survey
from tokstat.measure.chunk_cache import ChunkCache, may_gain
from tokstat.measure.chunk_encoder import ChunkEncoder
from tokstat.measure.chunk_index import ChunkIndex, ChunkKeys
from tokstat.measure.chunk_stores import TokenStore
from tokstat.measure.chunks import Chunks
from tokstat.tokenizer.cuts import CutRule

FAMILIES = ["gemma3", "mistral-v3", "llama3", "qwen", "tekken", "gpt2", "smollm2", "mbert", "bert-base-uncased", "t5"]


@pytest.fixture
def always_in_chunks(monkeypatch):
    monkeypatch.setattr(survey, "WORTHWHILE_BYTES", 0)
    monkeypatch.setattr(chunk_cache, "MAX_NEW_SHARE", 1)


def in_lists(texts, size=100):
    return [texts[start : start + size] for start in range(0, len(texts), size)]


@pytest.mark.parametrize("name", FAMILIES)
def test_awkward_text(name, load, awkward, assert_same_in_chunks):
    assert assert_same_in_chunks(load(name), in_lists(awkward(1000))) >= 8


@pytest.mark.parametrize("name", ["mistral", "gemma3"])
def test_every_piece_of_the_vocabulary_that_holds_a_space_or_a_sign(name, load, assert_same_in_chunks):
    texts = (piece.decode(errors="ignore") for piece in load(name).vocabulary.pieces)
    chosen = [f"a{text} b {text}, c{text}. d" for text in texts if not text.removeprefix(" ").isalpha()]
    assert assert_same_in_chunks(load(name), [chosen]) == 1


def test_a_converted_sentencepiece_model(load, awkward, assert_same_in_chunks):
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    for changes in ({}, {"normalizer": None, "pre_tokenizer": metaspace}):
        library = tokenizers.Tokenizer.from_str(json.dumps(load("mistral").to_json() | changes))
        assert assert_same_in_chunks(tokstat.load_tokenizer(library), in_lists(awkward(600))) == 6


@pytest.mark.parametrize("byte_fallback", [False, True])
@pytest.mark.parametrize("rule", ["nmt_nfkc", "nmt_nfkc_cf", "identity"])
def test_sentencepiece_bpe_with_a_normalizer(rule, byte_fallback, awkward, assert_same_in_chunks):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(awkward(1000, seed=1)),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=500,
        character_coverage=0.98,
        byte_fallback=byte_fallback,
        normalization_rule_name=rule,
        user_defined_symbols=["<table>"],
        minloglevel=2,
    )
    tokenizer = tokstat.load_tokenizer(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()))
    assert assert_same_in_chunks(tokenizer, in_lists(awkward(600))) >= 5


@pytest.fixture(scope="module")
def made(sample, tmp_path_factory):
    """made("extend", ...) is the tokenizer that this command makes from the sample's Ukrainian and Hindi."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "text.txt").write_text("\n".join((sample("ukr_Cyrl") + sample("hin_Deva")) * 5), encoding="utf-8")

    def make(command, **options):
        out = tmp_path_factory.mktemp("made") / "out"
        getattr(tokstat, f"{command}_tokenizer")(corpus=folder / "text.txt", output=out, **options)
        return tokstat.load_tokenizer(out)

    return make


MADE = [
    *[("extend", {"base": base, "tokens": 200}) for base in ("mistral", "smollm2", "mbert", "t5")],
    ("extend", {"base": "gpt2", "tokens": 200, "whole_words": True}),
    *[("train", {"algorithm": algorithm, "vocab_size": 600}) for algorithm in ("bpe", "unigram", "wordpiece")],
]


@pytest.mark.parametrize(("command", "options"), MADE, ids=str)
def test_extended_and_trained_tokenizers(command, options, made, sample, awkward, assert_same_in_chunks):
    lists = [sample("ukr_Cyrl"), sample("hin_Deva"), *in_lists(awkward(300))]
    assert assert_same_in_chunks(made(command, **options), lists) >= 4


def test_tokens_that_span_words_leave_the_other_tokenizers_their_cuts(made, load, always_in_chunks):
    phrases = made("extend", base="mistral", tokens=1500, phrases=True)
    assert any(b" " in piece.strip() for piece in phrases.vocabulary.pieces)
    assert ChunkEncoder.of(phrases) is None
    auto, whole = (
        tokstat.compare("ukr", [phrases, load("mistral")], "sample", engine=e) for e in ("auto", "reference")
    )
    assert auto.render("json") == whole.render("json")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma", "mistral", "gpt4o", "qwen", "smollm2", "mbert", "xlm-r"])
def test_all_of_flores(name, load, mirror, always_in_chunks, caplog):
    auto, whole = (tokstat.compare("all", load(name), "flores", engine=engine) for engine in ("auto", "reference"))
    assert len(auto.rows) == 204 and auto.render("json") == whole.render("json") and "again" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "llama4", "bert-base-uncased", "t5"])
def test_each_token_in_every_language_of_flores(name, load, mirror, assert_same_in_chunks):
    lists = [batch.texts[:40] for batch in open_corpus("flores:dev", ["all"]).batches()]
    assert assert_same_in_chunks(load(name), lists) == len(lists) >= 204


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("compare", {}),
        ("compare", {"words": "whitespace"}),
        ("compare", {"metrics": "all"}),
        ("scripts", {}),
        ("words", {"top": 500}),
    ],
)
def test_commands_give_the_same_with_either_engine(command, options, load, always_in_chunks, caplog):
    whole_text = tokenizers.Tokenizer.from_str(json.dumps(load("t5").document | {"pre_tokenizer": None}))
    loaded = [load("mistral"), load(whole_text), load("smollm2"), load("mbert")]
    assert [ChunkEncoder.of(tokenizer) is None for tokenizer in loaded] == [False, True, False, False]
    run = getattr(tokstat, command)
    auto, whole = (run("ukr,tha,hin", loaded, "sample", engine=engine, **options) for engine in ("auto", "reference"))
    assert auto.render("json") == whole.render("json") and "again" not in caplog.text


def test_each_segments_counts_are_the_same_with_either_engine(load, always_in_chunks, tmp_path):
    for engine in ("auto", "reference"):
        loaded = [load("mistral"), load("mbert")]
        tokstat.compare("ukr,amh", loaded, "sample", engine=engine, segments=tmp_path / f"{engine}.csv")
    assert (tmp_path / "auto.csv").read_bytes() == (tmp_path / "reference.csv").read_bytes()


@pytest.mark.parametrize("command", ["compare", "scripts"])
def test_if_a_rule_is_wrong_the_text_is_counted_again_whole(command, load, always_in_chunks, monkeypatch, caplog):
    library = tokenizers.Tokenizer.from_file(str(load("gpt2").source.path))
    library.normalizer = tokenizers.normalizers.Replace(tokenizers.Regex("(?<=[b-z] )[a-z]"), "q")
    tokenizer, run = tokstat.load_tokenizer(library), getattr(tokstat, command)
    whole = run("eng", tokenizer, "sample")
    assert "again" not in caplog.text
    monkeypatch.setattr(tokenizer, "cut_rule", CutRule())
    assert run("eng", tokenizer, "sample").rows == whole.rows
    assert "counted again" in caplog.text


def test_a_text_that_the_library_refuses_is_named_by_its_line(always_in_chunks, tmp_path):
    library = tokenizers.Tokenizer(tokenizers.models.WordPiece({"a": 0, "b": 1}, unk_token="[UNK]"))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    (tmp_path / "text.txt").write_text("a b\nb a\na c b\n")
    with pytest.raises(tokstat.TokstatError, match=r"text\.txt, line 3: .* cannot encode"):
        tokstat.compare(None, library, tmp_path / "text.txt")


def test_threads_can_share_a_cache_that_keeps_filling_up(load, awkward, monkeypatch, always_in_chunks):
    monkeypatch.setattr(chunk_cache, "MAX_CHUNKS", 1500)
    monkeypatch.setattr(reader, "BATCH_BYTES", 3000)
    monkeypatch.setattr(joining, "BATCH_BYTES", 3000)
    loaded, texts = [load("mistral"), load("mbert")], {"und": awkward(2500)}
    for run in (tokstat.compare, tokstat.scripts):
        assert run(None, loaded, texts).rows == run(None, loaded, texts, engine="reference").rows


def test_text_of_new_words_is_left_whole_until_words_repeat(load, sample):
    cache, usual = ChunkCache([ChunkEncoder.of(load("mistral"))], TokenStore), sample("eng_Latn") * 3
    assert cache.get(Batch("eng", [" ".join(f"w{number}" for number in range(2000))])) is None
    found = [cache.get(Batch("eng", [*usual, "w1 w2 w3"])) for _ in range(20)]
    assert found[0] is None and found[-1][0]().ids.tolist() == load("mistral").ids([*usual, "w1 w2 w3"]).tolist()


def test_text_without_spaces_between_words_is_left_whole(load, sample):
    def tried(name, texts):
        return may_gain([load(name)], Batch("und", texts))

    assert tried("mistral", sample("eng_Latn")) and tried("qwen", sample("hin_Deva"))
    assert not tried("mistral", sample("tha_Thai")) and not tried("qwen", sample("tha_Thai"))
    assert not tried("mbert", ["語言" * 100]) and tried("mbert", ["語言 " * 100])


def test_the_library_gets_a_repeated_word_only_once(load, sample, monkeypatch):
    tokenizer, given = load("mistral").renamed("counted"), []
    monkeypatch.setattr(tokenizer, "ids", lambda texts: given.extend(texts) or load("mistral").ids(texts))
    cache = ChunkCache([ChunkEncoder.of(tokenizer)], TokenStore)
    for _ in range(3):
        cache.get(Batch("und", ["one zebra and a zebra here", "two zebra crossings"] * 50))
    assert " ".join(given).count("zebra") == 1


@pytest.mark.parametrize("limit", ["MAX_CHUNKS", "MAX_TEXT_BYTES", "MAX_STORED_BYTES"])
def test_a_full_cache_starts_again(limit, load, awkward, assert_same_in_chunks, monkeypatch):
    monkeypatch.setattr(chunk_cache, limit, 600)
    cache, sizes = ChunkCache([ChunkEncoder.of(load("mbert"))], TokenStore), []
    for start in range(0, 5000, 100):
        cache.get(Batch("und", [f"word {number}" for number in range(start, start + 100)]))
        sizes.append(cache._current.index.size)
    assert 100 < max(sizes) <= 600
    assert assert_same_in_chunks(load("mbert"), in_lists(awkward(500))) == 5


def test_chunks_get_the_same_number_exactly_when_they_are_equal():
    draw, index, known = random.Random(0), ChunkIndex(1 << 13), {}
    solid = CharacterTable(CutRule().ends_solid, np.uint8)
    stems = ["", "\x00", "x" * 13, "ж" * 6, "x" * 45, "ж" * 22]  # on both sides of each width of a key
    for _ in range(20):
        words = [draw.choice(stems) + "".join(draw.choices("ab\x00c", k=draw.randint(1, 4))) for _ in range(300)]
        keys = ChunkKeys.of(Chunks.of(Batch("und", [" ".join(words[:100]), " ".join(words[100:])]), solid))
        narrow, wide = (one._replace(hashes=one.hashes | np.uint64((1 << 61) - 1)) for one in (keys.narrow, keys.wide))
        numbers = index.numbers(keys._replace(narrow=narrow, wide=wide))  # many collide
        for place, (word, number) in enumerate(zip(words, numbers.tolist(), strict=True)):
            assert known.setdefault((place in (0, 100), word), number) == number
    assert len(set(known.values())) == len(known) > 1000
