"""A checkpoint's `extension/` folder, which tells a trainer about the new tokens.

- `plan.json`, or `row_map.json` for a whole tokenizer: the new ids and their base pieces.
- `export.json`: how the new rows were made, and which tensors changed. Only an untrained export has one.
- `new_rows.safetensors`: `ids`, `input`, and `output` and `bias` if the model has them.
- `peft-rows/` and `peft-lora/`: PEFT configs that train the new rows, alone or with LoRA.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from tokstat.errors import TokstatError
from tokstat.export.layout import Layout, is_causal, is_seq2seq, unfit_for_lora
from tokstat.export.row_map import MAP_FILE, Change, new_pieces, read_row_map, write_row_map
from tokstat.export.tensors import Stream, Tensor, write_shard
from tokstat.export.weights import NewWeights
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan, write_plan
from tokstat.progress import progress
from tokstat.tokenizer.configs import write_json
from tokstat.tokenizer.hub import parse_hub_id
from tokstat.tokenizer.model_folder import ModelFolder

EXTENSION_FOLDER = "extension"
RECORD_FILE = "export.json"
RECORD_VERSION = 1


def stored_change(checkpoint: ModelFolder) -> Change | None:
    """Read how a checkpoint's vocabulary differs from its base's. None if tokstat did not change it."""
    if path := checkpoint.file(f"{EXTENSION_FOLDER}/{PLAN_FILE}"):
        return read_plan(path)
    return read_row_map(path) if (path := checkpoint.file(f"{EXTENSION_FOLDER}/{MAP_FILE}")) else None


def is_untrained(checkpoint: ModelFolder) -> bool:
    return bool(checkpoint.names(f"{EXTENSION_FOLDER}/{RECORD_FILE}"))


def untrained_plan(base: ModelFolder, later: Plan | None) -> Plan | None:
    """If `base` is an untrained export, return the plan of its new tokens followed by those of `later`.

    Refuse such a base if its untrained rows could no longer be told from the others.
    """
    if not is_untrained(base) or not (earlier := stored_change(base)):
        return None
    cause = "its new rows would be taken for trained ones. Train it first"
    if later and isinstance(earlier, Plan):
        try:
            return earlier.followed_by(later)
        except ValueError as error:
            cause = (
                f"its tokens cannot train in one plan with these ({error}). Train it first, or learn both in one "
                "`tokstat extend`"
            )
    raise TokstatError(
        f"{base.name} is an untrained export, and {cause}. If it has been trained, delete its "
        f"{EXTENSION_FOLDER}/{RECORD_FILE}."
    )


def write_extension_folder(
    checkpoint: Path, base: ModelFolder, change: Change, weights: NewWeights, written: Mapping[str, Tensor]
) -> None:
    """Write `extension/` for the new tokens of `change`. `written` has the tensors that are in `checkpoint`."""
    folder, layout, ids = checkpoint / EXTENSION_FOLDER, weights.layout, list(new_pieces(change))
    publish_change(change, checkpoint)
    if not ids:
        return
    _write_new_rows(folder / "new_rows.safetensors", layout, written, ids)
    _write_peft_configs(folder, layout, ids, base.config, list(written))
    if weights.trained:
        return
    record = {
        "format": "tokstat export",
        "version": RECORD_VERSION,
        "model": base.public_name,
        "revision": base.revision,
        "init": weights.init,
        "tied": layout.tied,
        "base_rows": weights.base_rows,
        "rows": weights.rows,
        "seed": weights.seed,
        "replacing": isinstance(change, Plan) and change.replacing,
        "tensors": [tensor.name for tensor in layout.tensors],
        "modules": layout.modules,
    }
    write_json(folder / RECORD_FILE, record)


def publish_change(change: Change, checkpoint: Path) -> None:
    """Write a plan or a row map into a checkpoint. That may be published, so a local path becomes `.../NAME`."""
    (folder := checkpoint / EXTENSION_FOLDER).mkdir(exist_ok=True)
    if not isinstance(change, Plan):
        write_row_map(change, folder)
        return
    name = change.base.name
    parts = PureWindowsPath(name).parts  # this class splits at both kinds of slash
    if len(parts) > 1 and (Path(name).exists() or not parse_hub_id(name)):
        change = replace(change, base=replace(change.base, name=f".../{parts[-1]}"))
    write_plan(change, folder)


def _write_new_rows(path: Path, layout: Layout, written: Mapping[str, Tensor], new_ids: Sequence[int]) -> None:
    """Copy the new rows out of the written checkpoint, under names that are the same for every model."""
    ids = np.array(new_ids, "<i8")

    def copy(name: str, tensor: Tensor) -> Stream:
        return tensor.with_rows(name, len(ids), (tensor.rows(ids[run]) for run in tensor.row_blocks(len(ids))))

    streams = [Stream("ids", "I64", ids.shape, ids.nbytes, [ids.tobytes()])]
    streams += [copy(name, written[tensor.name]) for name, tensor in layout.parts.items()]
    with progress("Writing the new rows", sum(stream.size for stream in streams)) as advance:
        write_shard(path, streams, {"format": "pt", "tokstat_version": "1"}, advance)


def _write_peft_configs(
    folder: Path, layout: Layout, ids: Sequence[int], config: Mapping[str, Any], weights: Collection[str]
) -> None:
    """Write each config in its own folder. Next to the weights, it would make transformers load an adapter."""
    task = "CAUSAL_LM" if is_causal(config) else "SEQ_2_SEQ_LM" if is_seq2seq(config) else None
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
