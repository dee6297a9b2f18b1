from functools import cache

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import tokstat

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {**SIZES, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 256}
ARCHITECTURES = {
    "tied": ("llama", {**DECODER, "tie_word_embeddings": True}),
    "untied": ("llama", {**DECODER, "tie_word_embeddings": False}),
    "gemma": ("gemma2", DECODER),
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 40}),
    "masked": ("roberta", {**SIZES, "max_position_embeddings": 66}),
}


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Models this small only lose by more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, sample):
    """tiny("tied") is the folder of a model with seeded random weights and a byte-level BPE learned on the sample."""

    @cache
    def build(name, tokens=400, seed=0):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=tokens,
            special_tokens=["<s>", "<pad>", "</s>", "<mask>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(sample("eng_Latn") + sample("ukr_Cyrl")[:8] + sample("ell_Grek")[:20], trainer)
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)])
        folder = tmp_path_factory.mktemp(name)
        roles = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(folder)
        model_type, sizes = ARCHITECTURES[name]
        config = transformers.AutoConfig.for_model(
            model_type,
            vocab_size=tokens,
            bos_token_id=0,
            pad_token_id=1,
            eos_token_id=2,
            initializer_range=0.1,
            **sizes,
        )
        torch.manual_seed(seed)
        auto = transformers.AutoModelForMaskedLM if name == "masked" else transformers.AutoModelForCausalLM
        auto.from_config(config).to(torch.bfloat16 if name == "tied" else torch.float32).save_pretrained(folder)
        return folder

    return build


@pytest.fixture(scope="session")
def exported(tmp_path_factory, tiny, sample):
    """exported("tied") is that model with 30 Ukrainian tokens."""

    @cache
    def extension(replace):
        folder = tmp_path_factory.mktemp("extension")
        corpus = {"ukr": sample("ukr_Cyrl")}
        tokstat.extend_tokenizer(tiny("tied"), corpus, output=folder, tokens=5 if replace else 30, replace=replace)
        return folder

    @cache
    def build(name, replace=False):
        folder = tmp_path_factory.mktemp(f"{name}-ukr")
        tokstat.export_checkpoint(extension(replace), tiny(name), folder)
        return folder

    return build


@pytest.fixture(scope="session")
def direct():
    """direct(folder) is the model and an encoder of plain text, straight from transformers."""

    def load(folder, auto=transformers.AutoModelForCausalLM):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = auto.from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)
        return model, lambda text: tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    return load
