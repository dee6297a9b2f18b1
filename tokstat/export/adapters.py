"""PEFT configs that train the new rows."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokstat.export.layout import Layout
from tokstat.tokenizer.configs import write_json

_CAUSAL = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


def architecture(config: Mapping[str, Any]) -> str:
    """The model's class in transformers; empty if the config names none."""
    classes = config.get("architectures")
    return str(classes[0]) if isinstance(classes, list) and classes else ""


def is_causal(config: Mapping[str, Any]) -> bool:
    both_ways = config.get("use_bidirectional_attention") is True or config.get("is_causal") is False
    return architecture(config).endswith(_CAUSAL) and not both_ways


def unfit_for_lora(weights: Collection[str]) -> list[str]:
    """How the names end of the linear layers that LoRA cannot wrap, in a model with weights of these names."""
    # A Mamba mixer, which has the skip weight D, hands its output projection's matrix straight to a fused kernel.
    unfit = {f"{name.split('.')[-2]}.out_proj" for name in weights if name.endswith(".D")}
    if any(".experts." in name for name in weights):
        unfit.add("router")  # it returns its choice of experts, and not only a product
    return sorted(unfit)


def write_adapters(
    folder: Path, layout: Layout, ids: Sequence[int], config: Mapping[str, Any], weights: Collection[str]
) -> None:
    """Each has a folder to itself: beside the weights, transformers would take the checkpoint for an adapter."""
    task = "CAUSAL_LM" if is_causal(config) else None
    rows = {"peft_type": "TRAINABLE_TOKENS", "target_modules": layout.modules, "token_indices": ids}
    lora = {
        "peft_type": "LORA",
        "r": 16,
        "lora_alpha": 32,
        "target_modules": "all-linear",
        "exclude_modules": unfit_for_lora(weights) or None,
        # A plain list would skip an untied head, and `modules_to_save` would untie a tied one.
        "trainable_token_indices": dict.fromkeys(layout.modules, ids),
    }
    for name, adapter in (("peft-rows", rows), ("peft-lora", lora)):
        write_json(folder / name / "adapter_config.json", {"task_type": task, "inference_mode": False, **adapter})
