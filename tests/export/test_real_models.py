"""Real tokenizers, in the files that their models ship. Only SmolLM2's weights are real too."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import torch
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer

from tokstat import TokstatError, export_checkpoint, extend_tokenizer, tune
from tokstat.extend.conventions import read_conventions
from tokstat.extend.plan import Plan, describe_base, read_plan, write_plan
from tokstat.tokenizer.base import NewToken

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def few_probes(sample, monkeypatch):
    monkeypatch.setattr("tokstat.extend.verify.probe_texts", lambda *_: sample("ukr_Cyrl") + sample("eng_Latn"))


@pytest.fixture
def extend(load, sample, tmp_path):
    """A plan of five words that the base spells in two pieces. Learning one would double these tests' time."""

    def write(name):
        base = load(name)
        space = " " * (name in ("gemma3", "tekken"))
        words = [
            space + word for word in sorted(set(" ".join(sample("ukr_Cyrl")).split())) if re.fullmatch("[а-я]+", word)
        ]
        pairs = [tuple(ids) for ids in base.ids(words).tolist() if len(ids) == 2][:5]
        tokens = [
            NewToken(id, b"".join(base.vocabulary.pieces[piece] for piece in pair), pair, 2, pair, -9.0)
            for id, pair in enumerate(pairs, read_conventions(base).first_free_id)
        ]
        if base.algorithm != "unigram":
            tokens = [replace(token, score=None) for token in tokens]
        if base.algorithm != "bpe":
            tokens = [replace(token, parents=None) for token in tokens]
        write_plan(Plan(describe_base(base), tuple(tokens), scripts=("Cyrillic",)), tmp_path)
        return tmp_path / "plan.json"

    return write


@pytest.fixture
def check_auto_tokenizer(sample):
    """The model's own class must load the export, move no id, keep English and shorten Ukrainian."""

    def check(model, out):
        base, grown = AutoTokenizer.from_pretrained(model), AutoTokenizer.from_pretrained(out)
        assert type(grown) is type(base)
        assert sorted(grown.all_special_ids) == sorted(base.all_special_ids)
        assert grown(sample("eng_Latn"))["input_ids"] == base(sample("eng_Latn"))["input_ids"]
        before, after = (tokenizer(sample("ukr_Cyrl"))["input_ids"] for tokenizer in (base, grown))
        assert sum(map(len, after)) < sum(map(len, before))
        assert grown.decode(after, skip_special_tokens=True) == base.decode(before, skip_special_tokens=True)
        assert max(map(max, after)) < read_plan(out / "extension").size
        return base, grown

    return check


def test_smollm2_keeps_its_english_logits_and_generates(check_auto_tokenizer, sample, tmp_path):
    extend_tokenizer(SMOLLM2, sample("ukr_Cyrl"), language="ukr", tokens=500, output=(extension := tmp_path / "plan"))
    (row,) = export_checkpoint(extension, SMOLLM2, out := tmp_path / "out").rows
    assert (row["new_tokens"], row["rows"], row["added_parameters"]) == (500, 49_664, 512 * 576)
    old, tokenizer = check_auto_tokenizer(SMOLLM2, out)
    base, model = (AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32) for name in (SMOLLM2, out))

    chat = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    assert prompt["input_ids"].tolist() == [old.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]]
    with torch.no_grad():
        assert torch.equal(model(**prompt).logits[..., :49_152], base(**prompt).logits)
    assert "Paris" in tokenizer.decode(model.generate(**prompt, max_new_tokens=8, do_sample=False)[0])

    plain = Tokenizer(models.BPE.from_file(str(out / "vocab.json"), str(out / "merges.txt")))
    plain.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    line = max(sample("ukr_Cyrl"), key=lambda line: line.replace(" ", "").strip(".").isalpha())
    assert plain.encode(line).ids == tokenizer.encode(line)


@pytest.mark.parametrize(("with_json", "bos"), [(False, False), (False, True), (True, True)])
def test_mistrals_two_tokenizer_files_both_get_the_tokens(
    build, load, extend, check_auto_tokenizer, sample, tmp_path, with_json, bos
):
    model = build("mistral", rows=32_000)
    shutil.copy(load("mistral").source.path, model / "tokenizer.model")
    (model / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "LlamaTokenizer", "add_bos_token": bos})
    )
    if with_json:
        AutoTokenizer.from_pretrained(model).save_pretrained(model)
    export_checkpoint(extend("mistral"), model, out := tmp_path / "out")
    _, tokenizer = check_auto_tokenizer(model, out)
    pieces, lines = SentencePieceProcessor(str(out / "tokenizer.model")), sample("ukr_Cyrl")
    assert len(pieces) == len(tokenizer) == 32_005
    assert pieces.encode(lines) == tokenizer(lines, add_special_tokens=False)["input_ids"]


def test_gemma_3s_image_token_keeps_its_id_past_the_text_vocabulary(build, load, extend, tensors, sample, tmp_path):
    model = build("gemma3", rows=262_208, dtype="bfloat16", image_token_index=262_144)
    shutil.copy(load("gemma3").source.path, model / "tokenizer.model")
    (model / "added_tokens.json").write_text(json.dumps({"<image_soft_token>": 262_144}))
    export_checkpoint(extend("gemma3"), model, out := tmp_path / "out")
    tokenizer = Tokenizer.from_file(str(out / "tokenizer.json"))
    assert tokenizer.token_to_id("<image_soft_token>") == 262_144
    assert min(token.id for token in read_plan(out / "extension").tokens) == 262_145
    before, after = (tensors(folder)["language_model.model.embed_tokens.weight"] for folder in (model, out))
    assert (after != before).any(dim=1).nonzero().flatten().tolist() == list(range(262_145, 262_150))


def test_xlm_rs_sentencepiece_file_is_left_out_since_its_ids_are_not_the_models(
    build, extend, check_auto_tokenizer, tmp_path, caplog
):
    model = build("xlm-r", rows=250_002, dtype="float16")
    for name in ("tokenizer.json", "sentencepiece.bpe.model"):
        shutil.copy(hf_hub_download("FacebookAI/xlm-roberta-base", name), model / name)
    export_checkpoint(extend("xlm-r"), model, out := tmp_path / "out")
    assert check_auto_tokenizer(model, out)[1].mask_token_id == 250_001
    assert not (out / "sentencepiece.bpe.model").exists()
    assert "sentencepiece.bpe.model is left out" in caplog.text
    (model / "tokenizer.json").unlink()
    with pytest.raises(TokstatError, match="gives other ids than its SentencePiece"):
        export_checkpoint(out / "extension", model, tmp_path / "again")


@pytest.mark.parametrize("more", [["tokenizer.json"], []], ids=["with tokenizer.json", "alone"])
def test_mberts_vocabulary_file_grows_with_its_tokenizer(more, build, extend, check_auto_tokenizer, tmp_path):
    model = build("bert", rows=119_547, dtype="float16")
    for name in ("tokenizer_config.json", "vocab.txt", *more):
        shutil.copy(hf_hub_download("google-bert/bert-base-multilingual-cased", name), model / name)
    export_checkpoint(extend("mbert"), model, out := tmp_path / "out")
    assert (out / "vocab.txt").read_bytes().startswith((model / "vocab.txt").read_bytes())
    (out / "tokenizer.json").unlink()
    assert len(check_auto_tokenizer(model, out)[1]) == 119_552


def test_a_tekken_file_which_autotokenizer_prefers_is_not_stale(build, load, extend, check_auto_tokenizer, tmp_path):
    model = build("mistral", rows=131_072, dtype="bfloat16")
    shutil.copy(load("tekken").source.path, model / "tekken.json")
    export_checkpoint(extend("tekken"), model, out := tmp_path / "out")
    assert len(check_auto_tokenizer(model, out)[1]) == 131_077
    assert Tokenizer.from_file(str(out / "tokenizer.json")).get_vocab_size() == 131_077


def test_a_hub_model_that_the_plan_does_not_fit_is_refused(small, tmp_path):
    with pytest.raises(TokstatError, match=f"does not fit.*extend --base {SMOLLM2}"):
        export_checkpoint(small("bpe")[1], SMOLLM2, tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "file", "rows"), [("mistral", "tokenizer.model", 32_000), ("tekken", "tekken.json", 131_072)]
)
def test_an_export_with_a_real_tokenizer_is_tuned(build, load, extend, tensors, tmp_path, name, file, rows):
    model = build("mistral", rows=rows, dtype="bfloat16")
    shutil.copy(load(name).source.path, model / file)
    export_checkpoint(extend(name), model, out := tmp_path / "out")
    tune(out, "sample", tmp_path / "tuned", languages="ukr", limit=4, steps=2, length=8, batch_size=1)
    before, after = (tensors(folder)["lm_head.weight"] for folder in (out, tmp_path / "tuned"))
    assert (after != before).any(dim=1).nonzero().flatten().tolist() == list(range(rows, rows + 5))
