import shutil
from functools import cache

import pytest

import tokstat

SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = SMALL | {"num_key_value_heads": 1, "head_dim": 8}
VISION = SMALL | {"image_size": 28, "patch_size": 14}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 2}
BART = {"d_model": 16, "max_position_embeddings": 300, "decoder_start_token_id": 1} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 24))
}
# Its class, its settings, and the algorithm of its tokenizer.
FAMILIES = {
    "gemma": ("GemmaForCausalLM", DECODER, "bpe"),
    "gemma3": ("Gemma3ForConditionalGeneration", DECODER, "bpe"),
    "gemma3n": ("Gemma3nForCausalLM", DECODER, "bpe"),
    "mistral": ("MistralForCausalLM", DECODER, "bpe"),
    "llama": ("LlamaForCausalLM", DECODER, "bpe"),
    "qwen": ("Qwen3ForCausalLM", DECODER | {"tie_word_embeddings": True}, "bpe"),
    "qwen2": ("Qwen2ForCausalLM", DECODER, "bpe"),
    "phi": ("PhiForCausalLM", SMALL, "bpe"),
    "neox": ("GPTNeoXForCausalLM", SMALL, "bpe"),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 16, "n_layer": 1, "n_head": 2}, "bpe"),
    "bert": ("BertForMaskedLM", SMALL, "wordpiece"),
    "xlm-r": ("XLMRobertaForMaskedLM", SMALL, "unigram"),
    "t5": ("T5ForConditionalGeneration", T5, "unigram"),
    "bart": ("BartForConditionalGeneration", BART, "bpe"),
    "nllb": ("M2M100ForConditionalGeneration", BART, "bpe"),
}


@pytest.fixture(scope="session")
def small(sample, tmp_path_factory):
    """small("bpe") is the folders of a 600-token tokenizer and of its extension by 40 Ukrainian tokens."""

    @cache
    def make(algorithm, replace=False):
        folder = tmp_path_factory.mktemp(algorithm)
        text = {"eng": sample("eng_Latn"), "ell": sample("ell_Grek"), "ukr": sample("ukr_Cyrl")[:8]}
        tokstat.train_tokenizer(text, folder / "base", algorithm=algorithm, vocab_size=600)
        options = {"replace": True, "keep": "Latin,Cyrillic"} if replace else {}
        tokstat.extend_tokenizer(
            folder / "base", sample("ukr_Cyrl"), language="ukr", tokens=40, output=folder / "extension", **options
        )
        return folder / "base", folder / "extension"

    return make


@pytest.fixture
def build(tmp_path):
    """A tiny model as transformers saves it, with every number drawn at random so that no two rows are alike."""

    def make(family, rows=600, dtype="float32", shard="1GB", **settings):
        import torch
        import transformers

        name, sizes, _ = FAMILIES[family]
        kind = getattr(transformers, name)
        if family == "bart":
            settings = {"forced_eos_token_id": 1, **settings}
        sizes = {**sizes, "vocab_size": rows, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2, **settings}
        if family == "gemma3":
            images = {"image_token_index": settings.get("image_token_index", 3), "mm_tokens_per_image": 4}
            sizes = {
                "text_config": sizes,
                "vision_config": VISION,
                "boi_token_index": 4,
                "eoi_token_index": 5,
                **images,
            }
            sizes["tie_word_embeddings"] = settings.get("tie_word_embeddings", True)
        torch.manual_seed(0)
        model = kind(kind.config_class(**sizes))
        for parameter in (*model.parameters(), *([model.final_logits_bias] if family == "bart" else [])):
            parameter.data.normal_(0.1, 0.3)
        model.to(getattr(torch, dtype)).save_pretrained(tmp_path / "model", max_shard_size=shard)
        return tmp_path / "model"

    return make


@pytest.fixture
def tiny(build, small, sample, monkeypatch):
    """The folders of an extension and of a tiny model that it fits."""
    # These tests are about the weights, and the full check of a tokenizer would take most of their time.
    monkeypatch.setattr("tokstat.extend.verify.probe_texts", lambda *_: sample("ukr_Cyrl")[:4])

    def make(family="llama", replace=False, **settings):
        base, extension = small(FAMILIES[family][2], replace)
        return extension, shutil.copytree(base, build(family, **settings), dirs_exist_ok=True)

    return make


@pytest.fixture(scope="session")
def tensors():
    """Every tensor of a folder, as the safetensors library reads it."""
    from safetensors.torch import load_file

    return lambda folder: {k: v for path in folder.glob("*.safetensors") for k, v in load_file(path).items()}


@pytest.fixture(scope="session")
def reload():
    """The model in a folder, which must load with no tensor missing, spare or of another shape."""

    def load(folder):
        import transformers

        kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
        model, problems = kind.from_pretrained(folder, output_loading_info=True)
        assert not any(problems.values()), problems
        return model

    return load
