"""Expected ids and outputs come from `tokenizers` and transformers, on the base's own files."""

import json
import shutil
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoModel, AutoTokenizer, M2M100Config, M2M100Model, NllbTokenizer

import tokstat
from tokstat import TokstatError, export_checkpoint, trim_tokenizer
from tokstat.store import sample_lines

KINDS = ["bpe", "unigram", "wordpiece", "characters"]


def library(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def cut(tokenizer, text):
    return tokenizer.encode(text).tokens


@pytest.fixture(scope="module")
def trimmed(sample, tmp_path_factory):
    """trimmed("bpe", 700) is the folders of a base for four languages and of its Ukrainian part, and the result."""

    @cache
    def base(kind):
        folder, text = tmp_path_factory.mktemp(kind), ["eng", "ukr", "ell", "hin"]
        if kind != "characters":
            tokstat.train_tokenizer("sample", folder, languages=text, algorithm=kind, vocab_size=2000)
            return folder
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))  # without bytes to fall back on, as NLLB's is
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.BpeTrainer(vocab_size=2000, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
        tokenizer.train_from_iterator(sample("eng_Latn") + sample("ukr_Cyrl") + sample("ell_Grek"), trainer)
        tokenizer.save(str(folder / "tokenizer.json"))
        return folder

    @cache
    def make(kind, tokens=None):
        folder = tmp_path_factory.mktemp("trimmed")
        return base(kind), folder, trim_tokenizer(base(kind), {"ukr": sample("ukr_Cyrl")}, folder, tokens=tokens)

    return make


@pytest.mark.parametrize("kind", KINDS)
def test_the_corpus_is_cut_as_before_with_fewer_tokens(kind, trimmed, sample):
    base, small, result = trimmed(kind)
    old, new = library(base), library(small)
    assert [cut(new, line) for line in sample("ukr_Cyrl")] == [cut(old, line) for line in sample("ukr_Cyrl")]
    assert new.get_vocab_size() == result.details["vocab_size"] < 0.7 * old.get_vocab_size()
    assert sorted(new.get_vocab(), key=new.token_to_id) == sorted(new.get_vocab(), key=old.token_to_id)
    assert result.details["keeps_corpus_cut"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tokens", [None, 560])
@given(st.text(st.sampled_from(sorted(set("".join(sample_lines()[::9])))) | st.characters(codec="utf-8")))
def test_any_text_is_as_lossless_as_before(kind, tokens, trimmed, text):
    old, new = map(library, trimmed(kind, tokens)[:2])
    assert new.decode(new.encode(text).ids).replace(" ", "") == old.decode(old.encode(text).ids).replace(" ", "")


@pytest.mark.parametrize("kind", KINDS)
def test_tokens_goes_down_to_exactly_that_size_and_keeps_the_commonest(kind, trimmed, sample):
    base, small, result = trimmed(kind, 560)
    old, new = library(base), library(small)
    used = [token for line in sample("ukr_Cyrl") for token in cut(old, line)]
    commonest = sorted(set(used), key=used.count)[-20:]
    assert new.get_vocab_size() == 560 and set(commonest) <= new.get_vocab().keys()
    assert not result.details["keeps_corpus_cut"] and "outputs will change" in " ".join(result.summary)
    if kind in ("bpe", "characters"):
        names = [name for name in new.get_vocab() if not name.startswith("<")]
        assert all(len(new.model.tokenize(name)) == 1 for name in names)


def test_held_out_fertility_is_the_librarys_and_is_not_flattered_by_the_corpus(trimmed, sample, tmp_path):
    base = trimmed("bpe")[0]
    rows = trim_tokenizer(base, "sample", tmp_path / "split", languages="eng,ell,hin", limit=25).rows
    assert sum(row["tokens"] - row["base_tokens"] for row in rows if row["segments"]) > 0
    lines = sample("ukr_Cyrl")
    (row,) = trim_tokenizer(base, {"ukr": lines[:32]}, out := tmp_path / "out", held_out={"ukr": lines[32:]}).rows
    counts = [
        sum(len(library(one).encode(line, add_special_tokens=False)) for line in lines[32:]) for one in (base, out)
    ]
    assert [row["base_tokens"], row["tokens"]] == counts and row["tokens_per_word"] == counts[1] / row["words"]


def test_a_size_that_would_lose_text_is_refused(trimmed, tmp_path):
    with pytest.raises(TokstatError, match=r"--tokens 200 is too few: .* needs 259"):
        trim_tokenizer(trimmed("bpe")[0], "sample", tmp_path / "out", languages="ukr", tokens=200)
    assert not list(tmp_path.iterdir())


def assert_same_states(base, small, lines, **more):
    states = []
    for folder in (base, small):
        inputs = AutoTokenizer.from_pretrained(folder, **more)(lines, padding=True, return_tensors="pt")
        model = AutoModel.from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)
        decoder = {"decoder_input_ids": inputs["input_ids"]} if model.config.is_encoder_decoder else {}
        states.append(model(**inputs, **decoder).last_hidden_state)
    assert states[0].equal(states[1])


def test_nllbs_language_tokens_and_positions_survive(trimmed, sample, tmp_path):
    stored = json.loads((trimmed("characters")[0] / "tokenizer.json").read_bytes())["model"]
    tokenizer = NllbTokenizer(vocab=stored["vocab"], merges=list(map(tuple, stored["merges"])))
    tokenizer.save_pretrained(base := tmp_path / "nllb")
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    M2M100Model(M2M100Config(vocab_size=len(tokenizer), **sizes)).save_pretrained(base)
    lines = sample("ukr_Cyrl")[:8]
    saved = trim_tokenizer(base, lines, tmp_path / "small").details["parameters_saved"]
    (row,) = export_checkpoint(tmp_path / "small", base, out := tmp_path / "out", pad_to=1).rows
    assert saved == -row["added_parameters"] > 0 and not row["needs_training"]
    new = AutoTokenizer.from_pretrained(out, src_lang="ukr_Cyrl")
    assert type(new) is NllbTokenizer and new.convert_ids_to_tokens(new("")["input_ids"]) == ["ukr_Cyrl", "</s>"]
    assert_same_states(base, out, lines, src_lang="ukr_Cyrl")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["intfloat/e5-small-v2", "FacebookAI/xlm-roberta-base", "distilbert/distilgpt2", "google-t5/t5-small"]
)
def test_a_real_model_has_the_same_hidden_states_on_the_corpus(name, sample, tmp_path):
    lines = sample("ukr_Cyrl")[:8] + sample("eng_Latn")[:8]
    trim_tokenizer(name, lines, tmp_path / "small")
    (row,) = export_checkpoint(tmp_path / "small", name, out := tmp_path / "out").rows
    assert row["rows"] < row["base_rows"] / 4
    assert type(AutoTokenizer.from_pretrained(out)) is type(AutoTokenizer.from_pretrained(name))
    assert_same_states(name, out, lines, **{"pad_token": "<|endoftext|>"} if "gpt2" in name else {})
    shutil.rmtree(out)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mistral", "llama3"])
def test_other_file_formats_are_trimmed_to_a_tokenizer_json(name, load, sample, tmp_path):
    lines = sample("ukr_Cyrl")
    trim_tokenizer(load(name), lines, tmp_path)
    new = AutoTokenizer.from_pretrained(tmp_path)
    assert [len(new.tokenize(line)) for line in lines] == load(name).ids(lines).counts.tolist()
    others = sample("tha_Thai") + sample("eng_Latn")
    assert new.decode(new(others)["input_ids"], skip_special_tokens=True) == others and len(new) < 4000


def test_a_chat_template_keeps_its_words_whatever_the_corpus_is(trimmed, tmp_path):
    base = shutil.copytree(trimmed("bpe")[0], tmp_path / "base")
    (base / "chat_template.jinja").write_text(
        "{% if messages[0].role != 'system' %}You are the workers' friend.</s>{% endif %}"
        "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}<s>with the answer{% endif %}"
    )
    trim_tokenizer(base, ["Добрий день", "Так"], tmp_path / "small")
    old, new = (AutoTokenizer.from_pretrained(folder) for folder in (base, tmp_path / "small"))
    prompt = new.apply_chat_template([{"role": "user", "content": "Так"}], add_generation_prompt=True, tokenize=False)
    assert new.tokenize(prompt) == old.tokenize(prompt) and len(new) < 320
