"""PEFT configs that train the new rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokstat.export.layout import Layout
from tokstat.export.source import write_json

_TASKS = {"ForCausalLM": "CAUSAL_LM", "LMHeadModel": "CAUSAL_LM", "ForConditionalGeneration": "CAUSAL_LM"}


def write_adapters(folder: Path, layout: Layout, ids: Sequence[int], config: Mapping[str, Any]) -> None:
    """Each has a folder to itself: beside the weights, transformers would take the checkpoint for an adapter."""
    architecture = str(next(iter(config.get("architectures") or ()), ""))
    task = next((task for ending, task in _TASKS.items() if architecture.endswith(ending)), None)
    rows = {"peft_type": "TRAINABLE_TOKENS", "target_modules": layout.modules, "token_indices": ids}
    lora = {
        "peft_type": "LORA",
        "r": 16,
        "lora_alpha": 32,
        "target_modules": "all-linear",
        # A plain list would skip an untied head, and `modules_to_save` would untie a tied one.
        "trainable_token_indices": dict.fromkeys(layout.modules, ids),
    }
    for name, adapter in (("peft-rows", rows), ("peft-lora", lora)):
        write_json(folder / name / "adapter_config.json", {"task_type": task, "inference_mode": False, **adapter})
