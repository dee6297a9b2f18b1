"""GGUF files without llama.cpp: each is written from a real tokenizer, and held against that tokenizer's library."""

import csv
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokstat
from tokstat.corpus import Batch
from tokstat.errors import TokstatError
from tokstat.measure.chunk_cache import ChunkCache
from tokstat.measure.chunk_encoder import ChunkEncoder
from tokstat.measure.chunk_stores import TokenStore
from tokstat.measure.encoding import encode, tokenized
from tokstat.tokenizer.json_parts import BYTE_LEVEL

TINY = {"model": "gpt2", "pre": "qwen2", "tokens": [*BYTE_LEVEL.values(), "ab", "<eos>"], "merges": ["a b"]}
CODES = ["eng_Latn", "ukr_Cyrl", "hin_Deva", "zho_Hans", "amh_Ethi", "kor_Hang"]
FRAGMENTS = [*" \n\t\x01▁'ſsab1ж語😀\u1c89", "  ", "\n\n", " the", "e\u0301", "<s>", "<think>", "bcd", "<|endoftext|>"]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS), min_size=1).map("".join).filter(str.strip), min_size=1)


@pytest.fixture
def converted(gguf_fields, write_gguf):
    return lambda name, **changes: write_gguf(gguf_fields(name), **changes)


def with_user_tokens(fields, names):
    changes = {"tokens": fields["tokens"] + names}
    changes["token_type"] = np.append(fields["token_type"], np.full(len(names), 4, np.int32))
    return fields | changes | ({"scores": np.pad(fields["scores"], (0, len(names)))} if "scores" in fields else {})


@pytest.mark.parametrize(
    ("name", "pre"),
    [
        ("gpt2", "gpt-2"),
        ("smollm2", "smollm"),
        ("mistral", None),
        ("t5", None),
        pytest.param("llama3", "llama-bpe", marks=pytest.mark.slow),
    ],
)
def test_ids_and_every_metric_equal_the_originals(name, pre, converted, load, sample):
    original, tokenizer = load(name), tokstat.load_tokenizer(converted(name, pre=pre), name=name)
    texts = [line for code in CODES for line in sample(code)]
    assert tokenizer.ids(texts).tolist() == original.ids(texts).tolist()
    assert name == "t5" or tokenizer.count_pretokens(texts) == original.count_pretokens(texts)
    ours, theirs = (tokstat.compare(CODES, [one], "sample").rows for one in (tokenizer, original))
    assert ours == theirs


def test_wordpiece_equals_the_originals_on_english_and_loses_what_llama_cpp_does(converted, load, sample):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    original, tokenizer, texts = load(name), tokstat.load_tokenizer(converted(name)), sample("eng_Latn")
    assert tokenized(tokenizer, texts) == tokenized(original, texts)
    assert tokenizer.ids(texts).tolist() == original.ids(texts).tolist()
    assert tokenizer.decode(tokenizer.ids(["Tokenizers work"]).tolist()) == ["tokenizers work"]
    assert tokenized(tokenizer, ["한"]) == [[{"text": "한", "tokens": 1, "lost": [0]}]]  # only its first letter is kept


@pytest.mark.parametrize(("name", "pre"), [("gpt2", "gpt-2"), ("mistral", None), ("mbert", None)])
def test_the_vocabulary_equals_the_originals(name, pre, converted, load):
    original, tokenizer = load(name), tokstat.load_tokenizer(converted(name, pre=pre))
    assert tokenizer.vocabulary.pieces == original.vocabulary.pieces
    assert np.array_equal(tokenizer.vocabulary.special, original.vocabulary.special)
    assert np.array_equal(tokenizer.byte_tokens(), original.byte_tokens())
    assert tokenizer.vocabulary.unk_id == original.vocabulary.unk_id
    assert tokenizer.plain_pieces() == original.plain_pieces()


def test_the_header_gives_roles_the_template_and_the_embeddings_rows(write_gguf):
    stated = {"eos_token_id": 257, "padding_token_id": 9000, "add_bos_token": False, "tokenizer.chat_template": "{{x}}"}
    tokenizer = tokstat.load_tokenizer(write_gguf(TINY, rows=320, **stated))
    assert tokenizer.source.config == {"eos_token": "<eos>", "add_bos_token": False, "chat_template": "{{x}}"}
    assert tokenizer.roles() == {"eos_token": "<eos>"} and tokenizer.token_id("<eos>") == 257
    assert tokenizer.header.special_ids == {"eos_token": 257, "pad_token": 9000}
    assert tokenizer.header.embedding_rows == 320
    assert tokstat.load_tokenizer(write_gguf(TINY)).header.embedding_rows is None


def test_the_weights_are_not_read_and_only_the_tokenizer_is_hashed(write_gguf):
    def sha256(path):
        return tokstat.load_tokenizer(path).source.sha256

    large = write_gguf(TINY, rows=320, **{"general.name": "Q4", "general.file_type": 15})
    with large.open("r+b") as file:
        file.truncate(40 << 30)  # a sparse file
    try:
        assert sha256(large) == sha256(write_gguf(TINY))
    finally:
        large.unlink()
    others = [{}, {"pre": "gpt-2"}, {"tokens": [*TINY["tokens"], "x1"]}, {"token_type": np.full(258, 4, np.int32)}]
    assert len({sha256(write_gguf(TINY, **changes)) for changes in others}) == 4


def test_a_byte_without_a_token_is_lost_and_stops_merges(write_gguf):
    tokens = [token for token in TINY["tokens"] if token != "-"]
    tokenizer = tokstat.load_tokenizer(write_gguf(TINY, tokens=tokens, pre="bloom"))
    assert tokenizer.ids(["a-b", "ab"]).tolist() == [[tokens.index("a"), tokens.index("b")], [tokens.index("ab")]]
    assert [(piece["text"], piece["lost"]) for piece in tokenized(tokenizer, ["a-b"])[0]] == [
        ("a", []),
        ("-", [0]),
        ("b", []),
    ]


def test_sentencepiece_without_a_byte_fails_as_llama_cpp_does(write_gguf):
    tokenizer = tokstat.load_tokenizer(write_gguf({"model": "llama", "tokens": ["<unk>", "▁", "a"]}))
    assert tokenizer.ids(["a a"]).tolist() == [[1, 2, 1, 2]]
    with pytest.raises(TokstatError, match="no token for one of its bytes"):
        tokenized(tokenizer, ["b"])


@pytest.mark.parametrize(
    ("name", "pre"), [("gpt2", "gpt-2"), ("gpt2", "qwen2"), ("mistral", None), ("t5", None), ("mbert", None)]
)
def test_awkward_text_with_user_defined_tokens(name, pre, gguf_fields, write_gguf, monkeypatch):
    monkeypatch.setattr("tokstat.measure.chunk_cache.MAX_NEW_SHARE", 1)
    fields = with_user_tokens(gguf_fields(name), ["<think>", "  ", "    ", "a\n", "\n\nb"])
    tokenizer = tokstat.load_tokenizer(write_gguf(fields, pre=pre))
    copy = pickle.loads(pickle.dumps(tokenizer))
    encoder = ChunkEncoder.of(tokenizer)
    assert (encoder is None) == (name == "t5")
    cache = encoder and ChunkCache([encoder], TokenStore)
    assert tokenizer.token_id("<think>") in tokenizer.ids(["a<think>b"]).flat

    @given(TEXTS)
    def check(texts):
        ids = tokenizer.ids(texts).tolist()
        assert copy.ids(texts).tolist() == tokenizer.pretokenize(texts)[0].tolist() == ids
        if cache:
            in_chunks = cache.get(batch := Batch("und", texts))[0]()
            assert (in_chunks.ids.tolist(), in_chunks.lost.tolist()) == (ids, encode(tokenizer, batch).lost.tolist())
        for text, row, pieces in zip(texts, ids, tokenized(tokenizer, texts), strict=True):
            assert "".join(piece["text"] for piece in pieces) == text
            assert sum(piece["tokens"] for piece in pieces) == len(row)
            assert name in ("t5", "mbert") or "▁" in text or not any(piece["lost"] for piece in pieces)

    check()


def test_every_measuring_command_takes_it(cli, converted, load, sample, tmp_path):
    path = converted("mistral")
    given = ["--tokenizers", path, "--corpus", "sample", "--lang", "ukr"]
    rows = csv.DictReader(cli("compare", *given, "--format", "csv").stdout.splitlines())
    expected = sum(map(len, load("mistral").processor.encode(sample("ukr_Cyrl"))))
    assert [int(row["tokens"]) for row in rows if row["language"] == "ukr_Cyrl"] == [expected]
    commands = [["words", *given], ["vocab", *given], ["scripts", *given], ["show", "Привіт", *given[:2]]]
    for command in [*commands, ["report", *given, "-o", tmp_path / "report.html"]]:
        done = cli(*command)
        assert done.returncode == 0 and path.name not in done.stderr, done.stderr


def test_it_cannot_be_extended_or_trimmed(write_gguf, sample, tmp_path):
    path, text = write_gguf(TINY), sample("ukr_Cyrl")
    with pytest.raises(TokstatError, match="can measure but not change"):
        tokstat.extend_tokenizer(path, text, tokens=10, output=tmp_path / "out")
    with pytest.raises(TokstatError, match="can measure but not change"):
        tokstat.trim_tokenizer(path, text, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"pre": None}, "names no pre-tokenizer"), ({"pre": "gpt-4o"}, "Later builds keep combining marks")],
)
def test_a_notice_says_where_the_counts_may_mislead(changes, words, write_gguf, cli):
    assert words in cli("show", "ab", "--tokenizers", write_gguf(TINY, **changes)).stderr


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pre": "superbpe"}, "the pre-tokenizer 'superbpe'"),
        ({"model": "rwkv"}, "of the type 'rwkv'"),
        ({"model": None}, "without a tokenizer"),
        ({"model": None, "split.no": np.uint16(1)}, "later part of a split"),
        ({"model": "bert", "tokenizer.ggml.normalizer.lowercase": False}, "set to false"),
        ({"tokenizer.ggml.metaspace.prepend_scheme": "first"}, 'prepend_scheme set to "first"'),
        ({"model": "t5", "token_type": np.full(258, 4, np.int32)}, "user-defined tokens that are not ASCII"),
        ({"model": "t5", "precompiled_charsmap": ["A"]}, "stored as text"),
        ({"model": "t5", "precompiled_charsmap": np.full(9, 255, np.uint8)}, "is damaged"),
        ({"model": "gemma4", "tokens": ["a", "b", "ab", "\n", "\n\n"]}, "line feeds"),
        ({"pre": "default", "scores": np.arange(258, dtype=np.float32)}, "Ollama's converter"),
        ({"tokens": None}, "lists no tokens"),
        ({"tokens": 3}, "tokens has the wrong type"),
        ({"tokens": ["a", "b", "a"]}, "'a' twice"),
        ({"merges": None}, "no merges"),
        ({"merges": ["b a"]}, "merge 'b a'"),
        ({"token_type": np.ones(3, np.int32)}, "3 values for 258 tokens"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(changes, words, write_gguf):
    with pytest.raises(TokstatError, match=words):
        tokstat.load_tokenizer(write_gguf(TINY, **changes))


def test_the_first_shard_loads(write_gguf):
    path = write_gguf(TINY, **{"split.no": np.uint16(0), "split.count": np.uint16(3)})
    assert tokstat.load_tokenizer(path).ids(["ab"]).tolist() == [[256]]


def test_ollamas_own_files_are_read_as_ollama_reads_them(write_gguf, gguf_fields, load, sample):
    written = {"general.architecture": "gptoss", "pre": "default", "scores": np.arange(258, dtype=np.float32)}
    assert tokstat.load_tokenizer(write_gguf(TINY, **written)).count_pretokens(["हिन्दी isn't camelCase"]) == [4]
    fields = {"model": "llama", "tokens": ["a", "b", "ab", "ba"], "merges": ["b a"], "general.architecture": "gemma4"}
    assert tokstat.load_tokenizer(write_gguf(fields)).ids(["aba"]).tolist() == [[0, 3]]
    path = write_gguf(gguf_fields("mistral"), model="gpt2", **{"general.architecture": "gemma3n"})
    texts = sample("eng_Latn")
    assert tokstat.load_tokenizer(path).ids(texts).tolist() == load("mistral").ids(texts).tolist()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (struct.pack("<IQQ", 3, 1 << 60, 0), "tensors"),
        (struct.pack("<IQQ", 3, 0, 1 << 60), "keys"),
        (struct.pack("<IQQ", 3, 0, 2), "twice"),
        (struct.pack("<IQQQ", 3, 0, 1, 1 << 62), "past the end"),
        (struct.pack("<IQQQ", 3, 0, 1, 300 << 20), "over 256 MB"),
        (struct.pack("<IQQQI", 3, 0, 1, 0, 77), "unknown type 77"),
        (struct.pack("<IQQQIIQ", 3, 0, 1, 0, 9, 8, 1 << 24), "strings"),
        (struct.pack("<IQQQIIQ", 3, 0, 1, 0, 9, 6, 1 << 61), "past the end"),
        (struct.pack("<IQQQI", 3, 1, 0, 0, 1 << 30), "dimensions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_absurd_header_is_refused(content, words, tmp_path):
    with (tmp_path / "model").open("wb") as file:
        file.write(b"GGUF" + content)
        file.truncate(1 << 30)
    with pytest.raises(TokstatError, match=words):
        tokstat.load_tokenizer(tmp_path / "model")


def test_a_file_that_is_cut_inside_its_header_is_refused(write_gguf):
    path = write_gguf(TINY, rows=320)
    content = path.read_bytes()[:-32]
    for size in [*range(4, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(TokstatError, match="runs past the end of the file"):
            tokstat.load_tokenizer(path)
