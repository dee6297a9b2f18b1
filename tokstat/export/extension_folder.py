"""A checkpoint's `extension/` folder, which tells a trainer about the new tokens.

- `plan.json`: the plan. `read_plan(checkpoint / "extension")` gives the new ids and their base pieces.
- `export.json`: the base model, how the new rows were made, and which tensors grew.
- `new_rows.safetensors`: `ids`, `input`, and `output` and `bias` if the model has them.
- `peft-rows/` and `peft-lora/`: PEFT configs that train the new rows, alone or with LoRA.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from tokstat.errors import TokstatError
from tokstat.export.layout import Layout, is_causal, unfit_for_lora
from tokstat.export.tensors import Stream, Tensor, write_shard
from tokstat.export.weights import GrownWeights
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan, write_plan
from tokstat.progress import progress
from tokstat.tokenizer.configs import write_json
from tokstat.tokenizer.hub import parse_hub_id
from tokstat.tokenizer.model_folder import ModelFolder

EXTENSION_FOLDER = "extension"
RECORD_FILE = "export.json"
RECORD_VERSION = 1


def with_untrained_tokens(plan: Plan, base: ModelFolder) -> Plan:
    """Return the plan of all the tokens to train. If `base` is an untrained export, its new tokens come first.

    Only an untrained export has an export.json.
    """
    record = f"{EXTENSION_FOLDER}/{RECORD_FILE}"
    if not base.file(record) or not (earlier := base.file(f"{EXTENSION_FOLDER}/{PLAN_FILE}")):
        return plan
    try:
        return read_plan(earlier).followed_by(plan)
    except ValueError as error:
        raise TokstatError(
            f"{base.name} is an untrained export, and its tokens cannot train in one plan with these ({error}). Train"
            f" it first, or learn both in one `tokstat extend`. If it has been trained, delete its {record}."
        ) from error


def write_extension_folder(
    checkpoint: Path, base: ModelFolder, untrained: Plan, weights: GrownWeights, written: Mapping[str, Tensor]
) -> None:
    """Write `extension/` for the tokens of `untrained`. `written` has the tensors that are in `checkpoint`."""
    folder, layout = checkpoint / EXTENSION_FOLDER, weights.layout
    record = {
        "format": "tokstat export",
        "version": RECORD_VERSION,
        "model": base.repository or base.folder.resolve().name,
        "revision": base.revision,
        "init": weights.init,
        "tied": layout.tied,
        "base_rows": weights.base_rows,
        "rows": weights.rows,
        "seed": weights.seed,
        "replacing": weights.plan.replacing,
        "tensors": [tensor.name for tensor in layout.tensors],
        "modules": layout.modules,
    }
    write_json(folder / RECORD_FILE, record)
    publish_plan(untrained, checkpoint)
    ids = [token.id for token in untrained.tokens]
    _write_new_rows(folder / "new_rows.safetensors", layout, written, ids)
    _write_peft_configs(folder, layout, ids, base.config, list(written))


def publish_plan(plan: Plan, checkpoint: Path) -> None:
    """Write the plan into a checkpoint. That may be published, so a base's local path is shortened to `.../NAME`."""
    name = plan.base.name
    parts = PureWindowsPath(name).parts  # this class splits at both kinds of slash
    if len(parts) > 1 and (Path(name).exists() or not parse_hub_id(name)):
        plan = replace(plan, base=replace(plan.base, name=f".../{parts[-1]}"))
    (checkpoint / EXTENSION_FOLDER).mkdir(exist_ok=True)
    write_plan(plan, checkpoint / EXTENSION_FOLDER)


def _write_new_rows(path: Path, layout: Layout, written: Mapping[str, Tensor], new_ids: Sequence[int]) -> None:
    """Copy the new rows out of the written checkpoint, under names that are the same for every model."""
    ids = np.array(new_ids, "<i8")
    parts = {"input": layout.embedding, "output": None if layout.tied else layout.head}
    # An untied BERT stores a second bias that it does not use; the decoder's own has the longer name.
    parts["bias"] = max(layout.biases, key=lambda bias: len(bias.name), default=None)

    def copy(name: str, tensor: Tensor) -> Stream:
        return tensor.with_rows(name, len(ids), (tensor.rows(ids[run]) for run in tensor.row_blocks(len(ids))))

    streams = [Stream("ids", "I64", ids.shape, ids.nbytes, [ids.tobytes()])]
    streams += [copy(name, written[tensor.name]) for name, tensor in parts.items() if tensor]
    with progress("Writing the new rows", sum(stream.size for stream in streams)) as advance:
        write_shard(path, streams, {"format": "pt", "tokstat_version": "1"}, advance)


def _write_peft_configs(
    folder: Path, layout: Layout, ids: Sequence[int], config: Mapping[str, Any], weights: Collection[str]
) -> None:
    """Write each config in its own folder. Next to the weights, it would make transformers load an adapter."""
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
