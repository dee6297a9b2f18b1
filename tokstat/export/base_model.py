"""Opening a model's config and weights, and refusing formats that cannot be used. Nothing is run or unpickled."""

import os
import shlex
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError
from tokstat.export.tensors import Shard, read_shard
from tokstat.files import expand_home
from tokstat.progress import notice
from tokstat.tokenizer.configs import read_json, remaining_paths, text_config, write_json
from tokstat.tokenizer.model_folder import COMPANIONS, TOKENIZER_FILES, ModelFolder, code_files

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
_OTHER_WEIGHTS = (".gguf", ".bin", ".pt", ".pth", ".ckpt")


def open_model(spec: str | Path) -> ModelFolder:
    """Open a folder or a Hub id, and download its config and tokenizer files. `open_weights` gets the weights."""
    name, path = str(spec), expand_home(spec)
    if os.path.isfile(path):  # noqa: PTH113 (Path raises on a long name)
        raise _no_weights(name, [path.name]) if path.suffix in _OTHER_WEIGHTS else _not_a_model(name, "is a file")
    if not (model := ModelFolder.open(name)):
        raise _not_a_model(repr(name), "is neither a folder nor a Hub id")
    if not model.names("config.json"):
        if model.names("adapter_config.json"):
            raise TokstatError(f"{name} is a PEFT adapter. Merge it into its base, or give the base.")
        if model.names("plan.json", "training.json", "trimming.json"):
            raise TokstatError(
                f"{name} holds a tokenizer, and has no config.json or weights. To give it to a model, run "
                f"`tokstat export {shlex.quote(name)} --model MODEL -o FOLDER`."
            )
        raise _no_weights(name, model.names("*.gguf")) if model.names("*.gguf") else _not_a_model(name)
    parts = (model.config, text_config(model.config))
    if any(part.get("quantization_config") or part.get("quantization") for part in parts):
        raise TokstatError(f"{name} is quantized. Give the model that it was made from.")
    model.files(*TOKENIZER_FILES)
    return model


def _not_a_model(name: str, cause: str = "has no config.json") -> TokstatError:
    return TokstatError(f"{name} {cause}. Give a Hugging Face model's folder, or its Hub id (owner/name).")


def _no_weights(name: str, files: list[str]) -> TokstatError:
    if any(file.endswith(".gguf") for file in files):
        return TokstatError(f"{name} is GGUF, a format for quantized inference. Export the model it was made from.")
    return TokstatError(
        f"{name} has no {WEIGHTS}. Weights in .bin, .pt or .pth files are pickles, which can run code, so tokstat never"
        " opens them. If you trust them, load the model in transformers and call save_pretrained."
    )


def open_weights(model: ModelFolder) -> tuple[list[Shard], dict[str, Any] | None]:
    """Return the shards, and their index if they have one. As in transformers, a single file takes priority."""
    if single := model.file(WEIGHTS):
        return [read_shard(single)], None
    if not (path := model.file(INDEX)):
        raise _no_weights(model.name, model.names("*.gguf"))
    index = read_json(path)
    listed = index.get("weight_map")
    if not isinstance(listed, dict) or not listed:
        raise TokstatError(f"{path} lists no tensors. Get the file again.")
    shards = {}
    for name in sorted(set(map(str, listed.values()))):
        if Path(name).name != name or not name.endswith(".safetensors"):
            raise TokstatError(f"{path} names {name}, which is not a safetensors file beside it. Get the file again.")
        if not (file := model.file(name)):
            raise TokstatError(f"{model.name} lacks {name}, which its index lists. Download it again.")
        shards[name] = read_shard(file)
    if listed != {tensor.name: name for name, shard in shards.items() for tensor in shard.tensors}:
        raise TokstatError(f"{path} does not list the tensors that its shards hold. Download the model again.")
    return list(shards.values()), index


def copy_companions(model: ModelFolder, folder: Path) -> None:
    """Copy the files that a checkpoint needs apart from its weights, its config.json and its vocabulary."""
    model.copy([*COMPANIONS, *code_files(model)], folder)


def set_vocab_size(folder: Path, rows: int) -> None:
    """Give the new size to the config.json that was copied into `folder`, which has had its local paths removed."""
    config = read_json(folder / "config.json")
    # Gemma 3's published configs leave the size to a default, and LLaVA's state it twice.
    text_config(config)["vocab_size"] = rows
    for key in ("vocab_size", "decoder_vocab_size"):
        if config.get(key):
            config[key] = rows
    write_json(folder / "config.json", config)
    if keys := remaining_paths(config):
        notice(
            f"config.json keeps a local path in {', '.join(keys)}, which the model may need. "
            "Check it before you publish."
        )
