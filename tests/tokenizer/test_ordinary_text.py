"""Tokens are what the tokenizer's library gives for ordinary text, whatever the file or object was set to do."""

import json

import pytest
import sentencepiece
import tiktoken
import tokenizers
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tiktoken_ext.openai_public import r50k_pat_str
from transformers import AutoTokenizer, ByT5Tokenizer

import tokstat
from tokstat.tokenizer.hub import hub_file

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def count(tokenizer, texts):
    return tokstat.compare(tokenizers=[tokenizer], corpus={"eng": texts}).rows[0]["tokens"]


def test_stored_padding_and_truncation_are_off_and_the_callers_object_is_unchanged(sample):
    theirs = tokenizers.Tokenizer.from_file(str(hub_file(MINILM, "tokenizer.json")))
    before = theirs.to_str()
    assert theirs.padding and theirs.truncation
    texts = ["Short.", " ".join(sample("eng_Latn"))]
    by_name, by_object = count(MINILM, texts), count(theirs, texts)
    assert theirs.to_str() == before
    theirs.no_padding()
    theirs.no_truncation()
    assert by_name == by_object == sum(len(theirs.encode(text, add_special_tokens=False)) for text in texts) > 256


@pytest.mark.parametrize("name", ["gemma", "gemma3", "gemma4", "mistral", "mistral-v3"])
def test_sentencepiece_gives_the_librarys_ids_without_bos_or_eos(name, load, sample):
    texts = [*sample("ukr_Cyrl"), "<s> a </s> <bos> <start_of_turn>user\n[INST]"]
    maker = sentencepiece.SentencePieceProcessor(model_file=str(load(name).source.path))
    assert load(name).ids(texts).tolist() == maker.encode(texts)
    assert not {maker.bos_id(), maker.eos_id()} & set(load(name).ids(texts).flat)


def test_an_object_set_to_add_bos_or_to_sample_is_measured_as_ordinary_text(load, sample):
    path = str(load("mistral").source.path)
    eager = sentencepiece.SentencePieceProcessor(model_file=path, add_bos=True, add_eos=True)
    assert count(eager, sample("swe_Latn")) == sum(len(ids) - 2 for ids in eager.encode(sample("swe_Latn")))
    dropping = tokenizers.Tokenizer.from_file(str(load("gpt2").source.path))
    plain = sum(map(len, dropping.encode_batch(sample("swe_Latn"))))
    dropping.model.dropout = 0.5
    assert count(dropping, sample("swe_Latn")) == plain


@pytest.mark.parametrize("name", ["xlm-r", "mbert", "t5", "smollm2"])
def test_tokenizer_json_gives_the_librarys_ids_without_bos_or_eos(name, load, sample):
    texts = sample("eng_Latn") + sample("tha_Thai") + sample("amh_Ethi")
    maker = tokenizers.Tokenizer.from_file(str(load(name).source.path))
    assert load(name).ids(texts).tolist() == [maker.encode(text, add_special_tokens=False).ids for text in texts]


def test_a_control_tokens_spelling_is_nine_plain_tokens_under_gpt2_through_either_library(load):
    pieces = load("gpt2").vocabulary.pieces
    ranks = {piece: id_ for id_, piece in enumerate(pieces[:50256])}
    encoding = tiktoken.Encoding(
        "gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 50256}
    )
    assert count("gpt2", ["a <|endoftext|> b"]) == count(encoding, ["a <|endoftext|> b"]) == 9


@pytest.mark.parametrize("spelling", ["<s>", "</s>", "<pad>", "<unk>", "<mask>"])
def test_xlm_r_reads_control_tokens_as_sentencepiece_does(spelling, load):
    maker = sentencepiece.SentencePieceProcessor(
        model_file=str(hub_file("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"))
    )
    text = f"a {spelling} b"
    assert load("xlm-r").ids([text]).tolist() == [[id_ + 1 for id_ in maker.encode(text)]]  # fairseq shifts ids by one


def test_a_special_token_that_is_also_an_ordinary_piece_stays_one(load):
    padded = tokenizers.Tokenizer.from_file(str(load("gpt2").source.path))
    expected = padded.encode("Hello!").ids
    padded.add_special_tokens(["!"])
    assert tokstat.load_tokenizer(padded).ids(["Hello!"]).tolist() == [expected]
    assert tokstat.compare(tokenizers=[padded], corpus={"eng": ["Hello!"]}).rows[0]["lost_character_rate"] == 0


def test_a_byte_level_tokenizer_has_no_unk():
    theirs = AutoTokenizer.from_pretrained("openai-community/gpt2")
    assert theirs.unk_token == "<|endoftext|>"
    row = tokstat.compare(tokenizers=[theirs], corpus={"eng": ["<|endoftext|> ᚠ 𓀀"]}).rows[0]
    assert (row["unk_tokens"], row["lost_character_rate"]) == (0, 0)


def test_tekken_uses_only_its_active_ranks(load, sample):
    maker = Tekkenizer.from_file(load("tekken").source.path)
    texts = sample("ukr_Cyrl") + sample("kor_Hang")
    assert load("tekken").ids(texts).tolist() == [maker.encode(text, bos=False, eos=False) for text in texts]
    assert len(load("tekken").vocabulary.pieces) == maker.n_words == 131_072


def test_the_file_is_loaded_itself_and_not_rebuilt_from_its_class(tmp_path, load, sample):
    (tmp_path / "tokenizer.json").write_bytes(load("smollm2").source.path.read_bytes())
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    maker = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    texts = sample("eng_Latn")
    assert tokstat.load_tokenizer(tmp_path).ids(texts).tolist() == [found.ids for found in maker.encode_batch(texts)]


def test_a_repositorys_code_is_never_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: ...")
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(tokstat.TokstatError, match="never runs"):
        tokstat.load_tokenizer(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_repository_with_only_a_class_counts_bytes(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    for spec in (tmp_path, ByT5Tokenizer()):
        row = tokstat.compare(tokenizers=[spec], corpus={"ukr": ["Ні </s> a"]}).rows[0]
        assert (row["tokens"], row["partial_tokens"], row["split_words"]) == (11, 4, 1)


@pytest.mark.parametrize(
    ("repository", "files"),
    [
        ("google-bert/bert-base-cased", ["vocab.txt", "tokenizer_config.json", "config.json"]),
        ("openai-community/gpt2", ["vocab.json", "merges.txt", "config.json"]),
    ],
)
def test_a_folder_of_plain_vocabulary_files_gives_the_ids_of_its_tokenizer_json(repository, files, tmp_path, sample):
    for file in files:
        (tmp_path / file).write_bytes(hub_file(repository, file).read_bytes())
    maker = tokenizers.Tokenizer.from_file(str(hub_file(repository, "tokenizer.json")))
    texts = sample("deu_Latn")
    expected = [maker.encode(text, add_special_tokens=False).ids for text in texts]
    assert tokstat.load_tokenizer(tmp_path).ids(texts).tolist() == expected
