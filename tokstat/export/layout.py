"""A model's architecture: what kind of model it is, and which of its tensors have a row for each token."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tokstat.errors import TokstatError
from tokstat.export.tensors import FLOATS, Tensor
from tokstat.tokenizer.configs import nested_items, text_config

# Suffixes of module names. The prefixes differ between a bare model, its task classes and multimodal wrappers.
EMBEDDINGS = ("embed_tokens", "wte", "word_embeddings", "tok_embeddings", "embed_in", "backbone.embeddings")
HEADS = {
    # The name in the file: the module's name once transformers has loaded it.
    "lm_head": "lm_head",
    "lm_head.decoder": "lm_head.decoder",
    "predictions.decoder": "predictions.decoder",
    "vocab_projector": "vocab_projector",
    "embed_out": "lm_head",
    "decoder": "decoder",
}
BIASES = (*HEADS, "predictions")
_CAUSAL_CLASSES = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


@dataclass(frozen=True)
class Layout:
    """The tensors that have a row for each token."""

    embedding: Tensor
    head: Tensor | None
    """The output head. Most tied models do not store one, and some store a copy of the embedding."""
    biases: list[Tensor]
    tied: bool
    """Whether there is one matrix to train: the head is the embedding, or the model has no head."""
    copies: Sequence[Tensor] = ()
    """An encoder-decoder may store its shared embedding again, under the encoder's name and the decoder's."""

    @property
    def tensors(self) -> list[Tensor]:
        return [self.embedding, *self.copies, *([self.head] if self.head else []), *self.biases]

    @property
    def modules(self) -> list[str]:
        """The names of the modules to train, for PEFT. PEFT finds a tied head by itself."""
        modules = [self.embedding.name.split(".")[-2]]
        if self.head and not self.tied:
            modules.append(HEADS[str(_module_of(self.head, tuple(HEADS), "weight"))])
        return modules

    @property
    def parameters_per_row(self) -> int:
        if self.tied:  # a second bias is then the first under another name
            return self.embedding.width + bool(self.biases)
        return sum(tensor.width for tensor in self.tensors if tensor not in self.copies)

    @property
    def has_own_output(self) -> bool:
        """Whether it stores a head or a bias. A masked model that has neither was saved without its head."""
        return bool(self.head or self.biases)

    @property
    def parts(self) -> dict[str, Tensor]:
        """The tensors that a trainer needs, under names that are the same for every model."""
        # An untied BERT stores a second bias that it does not use; the decoder's own has the longer name.
        bias = max(self.biases, key=lambda bias: len(bias.name), default=None)
        parts = {"input": self.embedding, "output": None if self.tied else self.head, "bias": bias}
        return {name: tensor for name, tensor in parts.items() if tensor}

    def part_of(self, tensor: Tensor) -> str:
        """Say which of `parts` a tensor is, or is a copy of."""
        if tensor in self.biases:
            return "bias"
        return "output" if tensor == self.head and not self.tied else "input"


def architecture(config: Mapping[str, Any]) -> str:
    """Return the name of the model's class in transformers, or an empty string if the config names none."""
    classes = config.get("architectures")
    return str(classes[0]) if isinstance(classes, list) and classes else ""


def is_causal(config: Mapping[str, Any]) -> bool:
    bidirectional = config.get("use_bidirectional_attention") is True or config.get("is_causal") is False
    return architecture(config).endswith(_CAUSAL_CLASSES) and not (bidirectional or config.get("is_encoder_decoder"))


def is_seq2seq(config: Mapping[str, Any]) -> bool:
    """Whether it is an encoder-decoder that writes text."""
    return bool(config.get("is_encoder_decoder")) and architecture(config).endswith("ForConditionalGeneration")


def is_masked(config: Mapping[str, Any]) -> bool:
    return architecture(config).endswith(("ForMaskedLM", "ForPreTraining"))


def _module_of(tensor: Tensor, modules: Sequence[str], kind: str) -> str | None:
    """Return the first of `modules` that has `tensor` as its `kind`, "weight" or "bias"."""
    return next((module for module in modules if f".{tensor.name}".endswith(f".{module}.{kind}")), None)


def _unknown(model: str, config: Mapping[str, Any], reason: str) -> TokstatError:
    return TokstatError(
        f"{model}: export does not know the layout of {config.get('model_type', 'this model')}: {reason}. It supports"
        " models laid out like Llama, Gemma, Mistral, Qwen, GPT-2, BERT, XLM-R, T5, BART or NLLB."
    )


def check_architecture(model: str, config: Mapping[str, Any]) -> None:
    """Refuse what the config alone rules out, before any weights are downloaded."""
    if not config.get("is_encoder_decoder"):
        return
    sizes = {value for key, value in nested_items(config) if key.endswith("vocab_size") and value}
    if sizes != {config.get("vocab_size")} or isinstance(config.get("decoder"), dict):
        raise _unknown(model, config, "its encoder and its decoder do not share one vocabulary")


def _is_indexed_by_token(tensor: Tensor, config: Mapping[str, Any], tokens: int, rows: int) -> bool:
    """Guess whether another tensor has an entry for each token. Its padding may differ from the embedding's."""
    *parents, module = tensor.name.removesuffix(".weight").split(".")
    if {"pos", "position", "positions", "positional", "wpe"} & set(module.split("_")):
        return False
    sizes = [(key, value) for key, value in nested_items(config) if type(value) is int]
    # A dimension that equals one of the model's widths is no evidence, even if it is also the vocabulary's size.
    widths = {value for key, value in sizes if not any(word in key for word in ("vocab", "token", "position"))}
    widths.add(len(config.get("id2label") or ()))
    in_a_layer = any(map(str.isdigit, [*parents, module]))
    if in_a_layer:  # fused projections are several widths wide
        widths |= {width * parts for width in widths for parts in (2, 3, 4)} - {tokens, rows}
    # Special tokens at the end of a vocabulary, a hundredth of it at most, may have no entry.
    least = 0.99 * min(tokens, rows)
    if any(least <= size <= rows and size not in widths for size in tensor.shape):
        return True
    if len(tensor.shape) != 2:
        return False
    count = tensor.shape[0]
    if module.startswith(EMBEDDINGS):
        return True
    if any(value == count and key.endswith("_vocab_size") for key, value in sizes):  # a vocabulary of entities or audio
        return False
    return count >= least and ("emb" in module or not (in_a_layer or count in widths))


def _same_bytes(one: Tensor, other: Tensor) -> bool:
    return one.size == other.size and all(map(bytes.__eq__, one.blocks(), other.blocks()))


def _embeddings(model: str, config: Mapping[str, Any], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return the token embedding, and then an encoder-decoder's copies of it."""
    is_shared = bool(config.get("is_encoder_decoder"))
    matrices = [tensor for tensor in tensors if len(tensor.shape) == 2]
    modules = ("shared", *EMBEDDINGS) if is_shared else EMBEDDINGS
    found = [tensor for module in modules for tensor in matrices if _module_of(tensor, [module], "weight")]
    if not found:
        raise _unknown(model, config, "no tensor is named as its embedding")
    if not all(is_shared and _same_bytes(found[0], other) for other in found[1:]):
        names = " and ".join(tensor.name for tensor in tensors if tensor in found)
        raise _unknown(model, config, f"it has several token embeddings, {names}")
    return found


def find_layout(model: str, config: dict[str, Any], tensors: Sequence[Tensor], tokens: int) -> Layout:
    """Find the layout of a model whose tokenizer has `tokens` ids. Refuse the model if there is any doubt.

    A tensor left at its old size would make a checkpoint that does not load, or that fails on a new token.
    """
    unknown = partial(_unknown, model, config)
    embedding, *copies = _embeddings(model, config, tensors)
    heads = [tensor for tensor in tensors if _module_of(tensor, tuple(HEADS), "weight")]
    biases = [tensor for tensor in tensors if _module_of(tensor, BIASES, "bias")]
    # BART's bias is a matrix of one row. It has the same bytes as a vector.
    biases += [replace(one, shape=one.shape[1:]) for one in tensors if one.name.endswith("final_logits_bias")]
    for tensor in (embedding, *heads, *biases):
        if tensor.dtype not in FLOATS:
            raise TokstatError(f"{model} is quantized: {tensor.name} is {tensor.dtype}. Export the unquantized model.")

    rows = embedding.shape[0]
    if (stated := text_config(config).get("vocab_size", rows)) != rows:
        raise unknown(f"its vocab_size is {stated}, and {embedding.name} has {rows} rows")
    for tensor in (*heads, *biases):
        if tensor.shape[:1] != (rows,) or tensor in heads[1:]:
            raise unknown(f"{tensor.name} is a second output head, or has other rows than {embedding.name}")
    known = {tensor.name for tensor in (embedding, *copies, *heads, *biases)}
    for tensor in tensors:
        if tensor.name not in known and _is_indexed_by_token(tensor, config, tokens, rows):
            raise unknown(f"{tensor.name} also has an entry for each token")

    if not heads:
        return Layout(embedding, None, biases, True, copies)
    # As transformers does, tie a stored head only if the config allows it and the numbers are the same.
    allowed = config.get("tie_word_embeddings", text_config(config).get("tie_word_embeddings", True))
    return Layout(embedding, heads[0], biases, bool(allowed) and _same_bytes(heads[0], embedding), copies)


def unfit_for_lora(weights: Collection[str]) -> list[str]:
    """Given a model's weight names, return the name suffixes of the linear layers that LoRA cannot wrap."""
    # A Mamba mixer, which has the skip weight D, passes its output projection's matrix straight to a fused kernel.
    unfit = {f"{name.split('.')[-2]}.out_proj" for name in weights if name.endswith(".D")}
    if any(".experts." in name for name in weights):
        unfit.add("router")  # it returns the chosen experts as well as its logits
    return sorted(unfit)
