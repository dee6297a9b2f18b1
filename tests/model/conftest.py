import gc
from functools import cache

import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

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


LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
VISION = {**SIZES, "num_hidden_layers": 1, "image_size": 28, "patch_size": 14}
QWEN_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
LLAMA4 = {**DECODER, **EXPERTS, "intermediate_size_mlp": 64, "attention_chunk_size": 16}
MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
ARCHITECTURES |= {
    "mixtral": ("mixtral", {**DECODER, **EXPERTS}),
    "phimoe": ("phimoe", {**DECODER, "num_local_experts": 4}),
    "llama4_text": ("llama4_text", LLAMA4),
    "falcon_h1": ("falcon_h1", {**DECODER, **MAMBA, "mamba_d_ssm": 64}),
    "granitemoehybrid": (
        "granitemoehybrid",
        {**DECODER, **MAMBA, **EXPERTS, "shared_intermediate_size": 32, "layer_types": ["mamba", "attention"]},
    ),
    "nemotron_h": (
        "nemotron_h",
        {**DECODER, "layers_block_type": ["mamba", "attention"], "mamba_num_heads": 4, "mamba_head_dim": 16}
        | {"ssm_state_size": 8, "n_groups": 1, "chunk_size": 16},
    ),
    "mamba2": (
        "mamba2",
        {"hidden_size": 32, "num_hidden_layers": 2, "num_heads": 4, "head_dim": 16}
        | {"state_size": 8, "n_groups": 1, "chunk_size": 16},
    ),
}
# The settings of the text model, of the vision tower, and of the model as a whole.
MULTIMODAL = {
    "mistral3": ({"model_type": "mistral", **DECODER}, {"model_type": "pixtral", **VISION, "head_dim": 16}, {}),
    "llava": ({"model_type": "llama", **DECODER}, {"model_type": "clip_vision_model", **VISION}, {}),
    "paligemma": ({"model_type": "gemma", **DECODER}, VISION, {"projection_dim": 32, "hidden_size": 32}),
    "gemma3": (DECODER, VISION, {"mm_tokens_per_image": 4, "boi_token_index": 3, "eoi_token_index": 3}),
    "qwen2_5_vl": ({**DECODER, "rope_parameters": MROPE}, QWEN_VISION, {}),
    "qwen3_vl": ({**DECODER, "rope_parameters": MROPE}, {**QWEN_VISION, "deepstack_visual_indexes": []}, {}),
    "qwen3_5": (
        {**DECODER, "layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8}
        | {"linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2},
        QWEN_VISION,
        {},
    ),
    "llama4": (LLAMA4, {**VISION, "vision_output_dim": 32, "projector_input_dim": 32, "projector_output_dim": 32}, {}),
}


def tiny_model(name, tokens):
    text = {"vocab_size": tokens, **IDS, "initializer_range": 0.1}
    if name in MULTIMODAL:
        sizes, vision, whole = MULTIMODAL[name]
        config = transformers.AutoConfig.for_model(name, text_config=text | sizes, vision_config=dict(vision), **whole)
        return transformers.AutoModelForImageTextToText.from_config(config)
    model_type, sizes = ARCHITECTURES[name]
    auto = transformers.AutoModelForMaskedLM if name == "masked" else transformers.AutoModelForCausalLM
    return auto.from_config(transformers.AutoConfig.for_model(model_type, **text, **sizes))


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """More threads only slow down models this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def quick_collection():
    """Trainer calls gc.collect(), which would spend most of a tiny run on scanning the imported libraries."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, sample):
    """tiny("tied") is the folder of a model with seeded random weights and a byte-level BPE learned on the sample.

    With `hindi` it has Llama 3's pattern, which cuts a Hindi word before each vowel sign, and merges for Hindi.
    """

    @cache
    def build(name, tokens=400, seed=0, hindi=False):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not hindi)
        if hindi:
            split = pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated")
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, tokenizer.pre_tokenizer])
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=tokens,
            special_tokens=["<s>", "<pad>", "</s>", "<mask>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        others = sample("hin_Deva") if hindi else sample("ukr_Cyrl")[:8] + sample("ell_Grek")[:20]
        tokenizer.train_from_iterator(sample("eng_Latn") + others, trainer)
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)])
        folder = tmp_path_factory.mktemp(name)
        roles = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(folder)
        torch.manual_seed(seed)
        tiny_model(name, tokens).to(torch.bfloat16 if name == "tied" else torch.float32).save_pretrained(folder)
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
        extended = extension(replace)
        with pytest.MonkeyPatch.context() as patch:  # the full check of the tokenizer would take most of the time
            patch.setattr("tokstat.extend.verify.probe_texts", lambda *_: sample("ukr_Cyrl")[:4])
            tokstat.export_checkpoint(extended, tiny(name), folder)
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
