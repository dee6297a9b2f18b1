"""Tokenizer files that are unusual but right are read as their own library reads them. Wrong ones get one message."""

import json
import sys

import pytest
import tiktoken
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tiktoken.load import load_tiktoken_bpe
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import tokstat
from tokstat.tokenizer import formats
from tokstat.tokenizer.ranks import read_ranks, write_ranks

BYTES = {bytes([byte]): byte for byte in range(256)}
HAN_APART = r"\p{Han}+| ?[\p{L}\p{M}&&[^\p{Han}]]+|[\x{30}-\x{39}]{1,3}|(?i:'ss)|[^\s]|\s"
TINY = json.loads(Tokenizer(models.BPE({"a": 0}, [])).to_str())
NESTED = "[" * 900 + "]" * 900


def test_whispers_empty_token_is_read_and_written_back(data, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    path = data / "tokenizers" / "whisper.tiktoken"
    ranks = tokstat.load_tokenizer(path, pattern="gpt4").ranks
    assert ranks == load_tiktoken_bpe(str(path)) and ranks[b""] == 50256
    assert write_ranks(ranks) == path.read_bytes()


def test_an_empty_token_shifts_none_of_those_after_it():
    ranks = BYTES | {b"": 256, b"ab": 257}
    assert read_ranks(write_ranks(ranks)) == ranks


def test_a_rank_file_with_an_empty_token_and_a_class_intersection_is_extended(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    (base := tmp_path / "ranks").write_bytes(write_ranks(BYTES | {b"": 256}))
    options = {"output": tmp_path / "out", "tokens": 20, "first_id": 300, "pattern": HAN_APART}
    tokstat.extend_tokenizer(base, {"ukr": sample("ukr_Cyrl")}, **options)
    ranks = load_tiktoken_bpe(str(tmp_path / "out" / "tokenizer.tiktoken"))
    assert (ranks[b""], len(ranks)) == (256, 277)
    library = tiktoken.Encoding("own", pat_str=HAN_APART, mergeable_ranks=ranks, special_tokens={})
    converted, text = Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json")), sample("ukr_Cyrl")[0]
    assert converted.encode(text).ids == library.encode(text) and max(library.encode(text)) >= 300


def test_a_rank_file_from_a_windows_editor_is_the_same(tmp_path):
    (path := tmp_path / "ranks").write_bytes(b"\xef\xbb\xbf" + write_ranks(BYTES).replace(b"\n", b"\r\n"))
    assert tokstat.load_tokenizer(path, pattern="gpt4").ranks == BYTES


def test_an_early_tekken_file_has_mistral_commons_names(load):
    path = load("tekken").source.path
    assert "special_tokens" not in json.loads(path.read_bytes())
    library = Tekkenizer.from_file(path)
    assert load("tekken").special_tokens == {library.id_to_piece(id_): id_ for id_ in range(1000)}
    assert load("tekken").special_tokens["[INST]"] == 3


def test_a_pattern_with_a_class_intersection_is_read_as_tiktoken_reads_it(tmp_path):
    splits = ["ab", "漢字", "Жук", " café", "123", "4", "'", "ß", "&", "]"]
    ranks = BYTES | {split.encode(): 256 + index for index, split in enumerate(splits) if len(split.encode()) > 1}
    (path := tmp_path / "ranks").write_bytes(write_ranks(ranks))
    library = tiktoken.Encoding("own", pat_str=HAN_APART, mergeable_ranks=ranks, special_tokens={})
    tokenizer, text = tokstat.load_tokenizer(path, pattern=HAN_APART), "".join(splits)
    assert tokenizer.ids([text]).tolist() == [library.encode(text)] == [[ranks[split.encode()] for split in splits]]
    assert tokenizer.splitter.findall(text) == splits


@pytest.mark.parametrize(("pattern", "cause"), [("(", "tiktoken reads"), ("lama3", "skip"), (r"\w*", "match none")])
def test_a_pattern_that_tiktoken_cannot_use_is_refused(pattern, cause, tmp_path):
    (path := tmp_path / "ranks").write_bytes(write_ranks(BYTES))
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.load_tokenizer(path, pattern=pattern)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(TINY | {"model": TINY["model"] | {"vocab": {"a": 2_000_000_000}}}), "id 2,000,000,000"),
        (json.dumps(TINY | {"model": TINY["model"] | {"vocab": {"a": -1}}}), "id -1"),
        (json.dumps({"config": {"default_num_special_tokens": 2_000_000_000}}), "id 2,000,000,000"),
        (write_ranks(BYTES | {b"ab": 2_000_000_000}).decode(), "id 2,000,000,000"),
        (NESTED, "not a SentencePiece model"),
        (json.dumps(TINY | {"decoder": "here"}).replace('"here"', NESTED), "damaged"),
        ('{"model": ' + "[" * 100_000, "nested too deeply"),
        (json.dumps(TINY | {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAA"}}), "damaged"),
    ],
    ids=["id", "negative id", "tekken", "rank", "lists", "lists inside", "more lists", "panic"],
)
def test_a_wrong_file_gets_one_message(content, cause, tmp_path):
    (path := tmp_path / "file").write_text(content)
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.load_tokenizer(path, pattern="gpt4")


def test_a_protobuf_that_sentencepiece_cannot_use_is_not_a_damaged_file(load, monkeypatch):
    path = load("mistral").source.path
    monkeypatch.delitem(sys.modules, "sentencepiece.sentencepiece_model_pb2")
    monkeypatch.setattr("google.protobuf.runtime_version.MAJOR", 5)
    with pytest.raises(tokstat.TokstatError, match="pip install --upgrade protobuf") as raised:
        tokstat.load_tokenizer(path)
    assert not isinstance(raised.value, formats.DamagedFileError)


@pytest.mark.parametrize(("error", "cause"), [(MemoryError(), "memory"), (ImportError("no _tiktoken"), "_tiktoken")])
def test_a_fault_of_the_machine_is_not_a_damaged_file(error, cause, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise error

    (path := tmp_path / "ranks").write_bytes(write_ranks(BYTES))
    monkeypatch.setattr(tiktoken, "Encoding", fail)
    with pytest.raises(tokstat.TokstatError, match=cause) as raised:
        tokstat.load_tokenizer(path, pattern="gpt4")
    assert not isinstance(raised.value, formats.DamagedFileError)


@pytest.fixture
def vocabulary_folder(tmp_path):
    def write(config="{}", last_id=4, **tokenizer_config):
        (tmp_path / "vocab.json").write_text(json.dumps({"a": 0, "b": 1, "ab": 2, "c": 3, "<|endoftext|>": last_id}))
        (tmp_path / "merges.txt").write_text("a b\n")
        (tmp_path / "config.json").write_text(config)
        (tmp_path / "tokenizer_config.json").write_text(
            json.dumps({"tokenizer_class": "GPT2Tokenizer"} | tokenizer_config)
        )
        (tmp_path / "own.py").write_text("raise SystemExit('the code was run')")
        return tmp_path

    return write


@pytest.mark.parametrize("infinity", ["Infinity", '{"__float__": "Infinity"}'])
def test_a_config_that_holds_infinity_loads(infinity, vocabulary_folder):
    folder = vocabulary_folder(f'{{"model_type": "mamba2", "time_step_limit": [0.0, {infinity}]}}')
    assert tokstat.load_tokenizer(folder).ids(["abc"]).tolist() == [[2, 3]]


def test_with_an_auto_map_a_class_of_transformers_loads_and_the_repositorys_own_does_not(vocabulary_folder):
    auto_map, config = {"AutoTokenizer": ["own.Own", None]}, '{"model_type": "gpt2"}'
    assert tokstat.load_tokenizer(vocabulary_folder(config, auto_map=auto_map)).ids(["abc"]).tolist() == [[2, 3]]
    with pytest.raises(tokstat.TokstatError, match="never runs"):
        tokstat.load_tokenizer(vocabulary_folder(config, auto_map=auto_map, tokenizer_class="Own"))


def test_a_folder_with_an_id_of_two_billion_gets_one_message(vocabulary_folder):
    with pytest.raises(tokstat.TokstatError, match="id 2,000,000,000"):
        tokstat.load_tokenizer(vocabulary_folder(last_id=2_000_000_000))


def test_fallback_bytes_that_a_trainer_marked_special_are_bytes(sample):
    own = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    own.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    own.train_from_iterator(sample("eng_Latn"), trainers.BpeTrainer(special_tokens=special, show_progress=False))
    texts = sample("jpn_Jpan")
    (row,) = tokstat.compare("jpn", own, texts).rows
    assert row["tokens"] == sum(len(found.ids) for found in own.encode_batch(texts))
    assert row["unk_tokens"] == row["lost_characters"] == 0


def test_a_tokenizer_that_needs_an_unk_token_and_has_none_is_told_so(sample, tmp_path):
    own = Tokenizer(models.Unigram([("a", -1.0)]))
    with pytest.raises(tokstat.TokstatError, match="has no UNK token"):
        tokstat.compare(None, own, ["Так, це так."])
    with pytest.raises(tokstat.TokstatError, match="Give its trainer an unk_token"):
        tokstat.extend_tokenizer(own, sample("ukr_Cyrl"), tokens=5, output=tmp_path / "out")
