"""The model being tuned: which of its weights train, and the plain checkpoint that it becomes."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from tokstat.errors import TokstatError
from tokstat.export.adapters import unfit_for_lora
from tokstat.export.record import EXTENSION_FOLDER, publish_plan
from tokstat.export.source import INDEX, copy_companions
from tokstat.extend.fit import check_spelling
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan
from tokstat.extend.stages import extendable, plain_pieces
from tokstat.model.checkpoints import Checkpoint, Network, explained, read_config
from tokstat.model.rows import NewRows
from tokstat.model.settings import Settings
from tokstat.model.stored_weights import StoredWeights
from tokstat.tokenizer.configs import read_json, text_config, without_local_paths, write_json
from tokstat.tokenizer.model_folder import TOKENIZERS, VOCABULARIES


def plan_of(checkpoint: Checkpoint) -> Plan | None:
    path = checkpoint.files.file(f"{EXTENSION_FOLDER}/{PLAN_FILE}")
    if not path:
        return None
    plan = read_plan(path)
    pieces = plain_pieces(extendable(checkpoint.tokenizer))
    if stray := next((new for new in plan.tokens if pieces.get(new.id) != new.piece), None):
        raise TokstatError(
            f"{path} is not the plan of {checkpoint.name}, whose token {stray.id} is not {stray.text!r}. "
            "Run `tokstat export` again."
        )
    check_spelling(plan, checkpoint.tokenizer)
    return plan


def with_config(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    """The checkpoint's tokenizer with another architecture: a whole config, or the settings that differ."""
    given = without_local_paths(read_json(path / "config.json" if path.is_dir() else path))
    own = checkpoint.config.get_text_config()
    inherited = {} if "model_type" in given else own.to_dict()
    if "num_hidden_layers" in given and inherited.get("layer_types"):
        inherited["layer_types"] = inherited["layer_types"][: given["num_hidden_layers"]]
    stored = inherited | given
    for name in ("vocab_size", "bos_token_id", "eos_token_id", "pad_token_id"):
        text_config(stored)[name] = getattr(own, name, None)
    with TemporaryDirectory() as folder:
        write_json(Path(folder) / "config.json", stored)
        config, kind = read_config(path, Path(folder), stored)
    return replace(checkpoint, config=config, kind=kind)


@dataclass(frozen=True)
class Student:
    checkpoint: Checkpoint
    plan: Plan | None
    network: Network
    rows: NewRows | None = None
    lora: Any = None
    stored: StoredWeights | None = None
    """None for a model that started from random weights."""

    @property
    def weights(self) -> list[nn.Parameter]:
        """What trains beside the new rows."""
        return [weight for weight in self.network.parameters() if weight.requires_grad]

    @property
    def size(self) -> int:
        """The bytes of the weights that will be written."""
        if self.stored:
            return sum(shard.path.stat().st_size for shard in self.checkpoint.shards)
        return sum(weight.nbytes for weight in self.network.parameters())

    @torch.no_grad()
    def finish(self) -> None:
        """Fold the changes into the weights and round those, so that what is measured next is what is written."""
        if self.rows:
            self.rows.merge()
        if self.lora:
            self.lora.merge_and_unload()
        if self.stored:
            self.stored.round()

    def write(self, folder: Path) -> None:
        files = self.checkpoint.files
        if self.stored:
            self.stored.write(folder)
            files.copy(["config.json", INDEX], folder)
        else:
            try:
                self.network.save_pretrained(folder)
            except SafetensorError as error:
                raise OSError(str(error)) from error
        copy_companions(files, folder)
        files.copy([*TOKENIZERS, *VOCABULARIES], folder)
        if self.plan:
            publish_plan(self.plan, folder)

    def check_companions(self) -> None:
        """Fetch and read the files that are copied, so that none of them fails once the training is done."""
        with TemporaryDirectory() as folder:
            copy_companions(self.checkpoint.files, Path(folder))


def _text_modules(network: Network) -> list[nn.Module]:
    """The whole network or, of a multimodal one, the parts that text passes through."""
    if network.config.get_text_config() is network.config:
        return [network]
    return [network.get_decoder(), network.get_input_embeddings(), network.get_output_embeddings()]


@torch.no_grad()
def _only_multiplies(layer: nn.Linear) -> bool:
    """Some layers derive from Linear and do more, which LoRA's wrapper cannot follow."""
    if type(layer).forward is nn.Linear.forward:
        return True
    given = layer.weight.new_ones(1, 1, layer.weight.shape[-1])
    try:
        found = layer(given)
    except (RuntimeError, TypeError, ValueError):
        return False
    return isinstance(found, torch.Tensor) and found.shape == (1, 1, len(layer.weight))


def _add_lora(checkpoint: Checkpoint, network: Network, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    text = {module for part in _text_modules(network) for module in part.modules()}
    excluded = unfit_for_lora([name for name, _ in network.named_parameters()])
    excluded += [
        name
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear) and not (module in text and _only_multiplies(module))
    ]
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        exclude_modules=excluded or None,
        fan_in_fan_out=any(isinstance(module, transformers.Conv1D) for module in text),
    )
    with explained(checkpoint.name, "add LoRA to it"):
        lora = get_peft_model(network, config)
    checkpoint.try_out(network.eval())
    return lora


def load_student(
    checkpoint: Checkpoint, plan: Plan | None, settings: Settings, device: torch.device, random: bool
) -> Student:
    transformers.set_seed(settings.seed)
    if random:
        with explained("--from-config", "build and run this model"):
            network = checkpoint.auto_class.from_config(
                checkpoint.config_for_text(), dtype=torch.float32, trust_remote_code=False
            )
            network.to(device).eval()(input_ids=torch.tensor([[checkpoint.start]], device=device), use_cache=False)
        checkpoint.try_out(network)
        return Student(checkpoint, plan, network)
    # Small steps vanish in bf16, so weights that train are held in float32.
    network = checkpoint.load(device, torch.float32 if settings.train == "all" else None)
    changing = _text_modules(network)
    if settings.train == "rows":
        changing = [network.get_input_embeddings(), network.get_output_embeddings()]
    stored = StoredWeights(checkpoint, network, changing)
    for module in changing:
        module.requires_grad_(settings.train == "all")
    lora = _add_lora(checkpoint, network, settings.lora_rank) if settings.train == "lora" else None
    rows = NewRows(network, [token.id for token in plan.tokens]) if plan else None
    return Student(checkpoint, plan, network, rows, lora, stored)
