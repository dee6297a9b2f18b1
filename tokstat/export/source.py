"""The base model's files, in a folder or on the Hub. Nothing in them is run or unpickled."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.export.layout import settings, text_config
from tokstat.export.tensors import Shard, read_shard
from tokstat.loaders.hub import hub_errors, hub_file, parse_hub_id

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
TOKENIZERS = ("tokenizer.json", "tekken.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
_OTHER_WEIGHTS = (".gguf", ".bin", ".pt", ".pth", ".ckpt")
VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt")
# Only what is known to say nothing of the vocabulary's size: ONNX copies, params.json and the like would be stale.
COMPANIONS = (
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
    "*processor_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
    "configuration_*.py",
    "modeling_*.py",
    "LICEN[CS]E*",
    "NOTICE*",
    "USE_POLICY*",
)


@dataclass(frozen=True)
class Model:
    name: str
    """As the user typed it."""
    folder: Path
    config: dict[str, Any]
    repository: str | None = None
    revision: str | None = None
    """The commit, for a model on the Hub."""

    def file(self, name: str) -> Path | None:
        if (self.folder / name).is_file():
            return self.folder / name
        return hub_file(self.repository, name, self.revision) if self.repository else None

    def settings(self, name: str) -> dict[str, Any]:
        """A companion JSON file; empty if the model has none."""
        return read_json(self.folder / name) if (self.folder / name).is_file() else {}


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise TokstatError(f"{path} cannot be read as JSON ({error}). Get the file again.") from error
    if not isinstance(content, dict):
        raise TokstatError(f"{path} does not hold a JSON object. Get the file again.")
    return content


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(json.dumps(content, indent=2).encode() + b"\n")


def _download_small_files(repository: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

    small = ["config.json", *TOKENIZERS, *VOCABULARIES, *COMPANIONS]
    with hub_errors(repository):
        found = snapshot_download(
            repository, revision=revision, allow_patterns=small, local_files_only=store.offline(), tqdm_class=Silent
        )
    return Path(found)


def open_model(spec: str | Path) -> Model:
    """A model's config and small files. Its weights wait until the plan is known to fit."""
    name, folder = str(spec), Path(spec).expanduser()
    repository = revision = None
    if folder.is_file():
        raise _no_weights(name, [folder]) if folder.suffix in _OTHER_WEIGHTS else _not_a_model(name, "is a file")
    if not name or not folder.is_dir():
        if not (hub_id := parse_hub_id(name)):
            raise _not_a_model(repr(name), "is neither a folder nor a Hub id")
        repository, folder = hub_id[0], _download_small_files(*hub_id)
        revision = folder.name
    if not (folder / "config.json").is_file():
        if (folder / "adapter_config.json").is_file():
            raise TokstatError(f"{name} is a PEFT adapter. Merge it into its base, or give the base.")
        raise _no_weights(name, [*folder.glob("*.gguf")]) if any(folder.glob("*.gguf")) else _not_a_model(name)
    config = read_json(folder / "config.json")
    if any(part.get("quantization_config") or part.get("quantization") for part in (config, text_config(config))):
        raise TokstatError(f"{name} is quantized. Give the model that it was made from.")
    return Model(name, folder, config, repository, revision)


def _not_a_model(name: str, cause: str = "has no config.json") -> TokstatError:
    return TokstatError(f"{name} {cause}. Give a Hugging Face model's folder, or its Hub id (owner/name).")


def _no_weights(name: str, files: list[Path]) -> TokstatError:
    if any(file.suffix == ".gguf" for file in files):
        return TokstatError(f"{name} is GGUF, a format for quantized inference. Export the model it was made from.")
    return TokstatError(
        f"{name} has no {WEIGHTS}. Weights in .bin, .pt or .pth files are pickles, which can run code, so tokstat never"
        " opens them. If you trust them, load the model in transformers and call save_pretrained."
    )


def open_weights(model: Model) -> tuple[list[Shard], dict[str, Any] | None]:
    """The shards, and their index if they have one. As in transformers, a single file wins."""
    if single := model.file(WEIGHTS):
        return [read_shard(single)], None
    if not (path := model.file(INDEX)):
        raise _no_weights(model.name, [*model.folder.glob("*.gguf")])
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


def reserved_ids(model: Model) -> dict[int, str]:
    """The ids that the model's configs give a meaning, whether or not its tokenizer file has them."""
    reserved: dict[int, str] = {}
    for file in ("config.json", "generation_config.json"):
        for key, value in settings(model.settings(file)):
            if key.endswith(("_token_id", "_token_ids", "_token_index")):
                ids = value if isinstance(value, list) else [value]
                reserved |= {id: f"{key} in {file}" for id in ids if type(id) is int}
    return reserved


def copy_companions(model: Model, folder: Path) -> None:
    for pattern in COMPANIONS:
        for path in filter(Path.is_file, model.folder.glob(pattern)):
            target = folder / path.relative_to(model.folder)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
