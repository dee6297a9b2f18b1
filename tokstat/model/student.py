"""The model being tuned: which of its weights train, and the plain checkpoint that it becomes."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tokstat.export.checkpoint import EXTENSION_FOLDER
from tokstat.export.layout import find_layout, text_config
from tokstat.export.source import INDEX, TOKENIZERS, VOCABULARIES, copy_companions, read_json
from tokstat.export.tensors import FLOATS, Tensor
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan
from tokstat.model.checkpoints import Checkpoint, Network, explained, parse_config
from tokstat.model.rows import NewRows
from tokstat.model.settings import Settings


def plan_of(checkpoint: Checkpoint) -> Plan | None:
    path = checkpoint.files.file(f"{EXTENSION_FOLDER}/{PLAN_FILE}")
    return read_plan(path) if path else None


def with_config(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    """The checkpoint's tokenizer with another architecture: a whole config, or the settings that differ."""
    given, own = read_json(path / "config.json" if path.is_dir() else path), checkpoint.config.get_text_config()
    inherited = {} if "model_type" in given else own.to_dict()
    if "num_hidden_layers" in given and inherited.get("layer_types"):
        inherited["layer_types"] = inherited["layer_types"][: given["num_hidden_layers"]]
    stored = inherited | given
    for name in ("vocab_size", "bos_token_id", "eos_token_id", "pad_token_id"):
        text_config(stored)[name] = getattr(own, name, None)
    config, kind = parse_config(path, stored)
    return replace(checkpoint, config=config, kind=kind)


def _row_tensors(checkpoint: Checkpoint) -> list[Tensor]:
    """The stored embedding, then the stored head if there is one."""
    tensors = [tensor for shard in checkpoint.shards for tensor in shard.tensors]
    layout = find_layout(checkpoint.name, checkpoint.files.config, tensors)
    return [layout.embedding, *filter(None, [layout.head])]


@dataclass(frozen=True)
class Student:
    checkpoint: Checkpoint
    network: Network
    dtype: torch.dtype
    """Of the weights as they will be written."""
    rows: NewRows | None
    lora: Any
    row_tensors: list[Tensor]
    """The only tensors that change, where only rows train."""

    @property
    def weights(self) -> list[torch.nn.Parameter]:
        """What trains beside the new rows."""
        return [weight for weight in self.network.parameters() if weight.requires_grad]

    @torch.no_grad()
    def finish(self) -> None:
        """Fold the changes into the weights and round those, so that what is measured next is what is written."""
        if self.rows:
            self.rows.merge()
        if self.lora:
            self.lora.merge_and_unload()
        for weight in self.network.parameters():
            weight.copy_(weight.to(self.dtype))

    def write(self, folder: Path) -> None:
        source = self.checkpoint.files.folder
        if self.rows and self.row_tensors:
            self._write_rows(self.rows, folder)
        else:
            self.network.to(self.dtype).save_pretrained(folder)
        copy_companions(self.checkpoint.files, folder)
        for name in (*TOKENIZERS, *VOCABULARIES, f"{EXTENSION_FOLDER}/{PLAN_FILE}"):
            if (source / name).is_file():
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source / name, folder / name)

    def _write_rows(self, rows: NewRows, folder: Path) -> None:
        """Copy the files and overwrite the new rows in place: no other byte can then differ."""
        source = self.checkpoint.files.folder
        for path in (source / "config.json", source / INDEX, *(shard.path for shard in self.checkpoint.shards)):
            if path.is_file():
                shutil.copyfile(path, folder / path.name)
        for tensor, matrix in zip(self.row_tensors, [rows.matrices[0], rows.matrices[-1]], strict=False):
            values = np.asarray(matrix[rows.ids].float().cpu()).astype(FLOATS[tensor.dtype])
            with (folder / tensor.path.name).open("r+b") as file:
                for id, row in zip(rows.ids.tolist(), values, strict=True):
                    file.seek(tensor.start + id * tensor.row_bytes)
                    file.write(row.tobytes())


def load_student(
    checkpoint: Checkpoint, plan: Plan | None, settings: Settings, device: torch.device, random: bool
) -> Student:
    transformers.set_seed(settings.seed)
    if random:
        auto: Any = transformers.AutoModelForCausalLM
        with explained("--from-config", "build and run this model"):
            network = auto.from_config(checkpoint.config, dtype=torch.float32, trust_remote_code=False).to(device)
            network(torch.tensor([[checkpoint.start]], device=device))
        return Student(checkpoint, network, torch.float32, None, None, [])
    row_tensors = _row_tensors(checkpoint) if settings.train == "rows" else []
    # Small steps vanish in bf16, so weights that train are held in float32.
    network = checkpoint.load(device, torch.float32 if settings.train == "all" else None)
    network.requires_grad_(settings.train == "all")
    lora = None
    if settings.train == "lora":
        from peft import LoraConfig, get_peft_model

        rank, conv = settings.lora_rank, any(isinstance(part, transformers.Conv1D) for part in network.modules())
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=conv)
        lora = get_peft_model(network, config)
    rows = NewRows(network, [token.id for token in plan.tokens]) if plan else None
    return Student(checkpoint, network, checkpoint.stored_dtype, rows, lora, row_tensors)
