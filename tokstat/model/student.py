"""The model being tuned: which of its weights train, and which files it is written as."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn

from tokstat.errors import TokstatError
from tokstat.export.base_model import INDEX, copy_companions
from tokstat.export.extension_folder import EXTENSION_FOLDER, publish_change, stored_change
from tokstat.export.layout import unfit_for_lora
from tokstat.export.row_map import MAP_FILE, Change, RowMap, new_pieces
from tokstat.extend.fit import check_spelling
from tokstat.extend.plan import PLAN_FILE, Plan, fingerprint
from tokstat.model.checkpoints import Checkpoint, Network, explained, read_config
from tokstat.model.devices import working_dtype
from tokstat.model.inference import Model
from tokstat.model.settings import Settings
from tokstat.model.stored_weights import StoredWeights
from tokstat.tokenizer.configs import read_json, text_config, without_local_paths, write_json
from tokstat.tokenizer.model_folder import TOKENIZERS, VOCABULARIES


def change_of(checkpoint: Checkpoint) -> Change | None:
    """Return how `export` changed a model's vocabulary, checked against its tokenizer, or None if it did not."""
    change, again = stored_change(checkpoint.files), "Run `tokstat export` again."
    if isinstance(change, RowMap) and change.fingerprint != fingerprint(checkpoint.tokenizer):
        raise TokstatError(f"{checkpoint.name}: {EXTENSION_FOLDER}/{MAP_FILE} is not the map of its tokenizer. {again}")
    if isinstance(change, Plan):
        checkpoint.tokenizer.check_extendable()
        pieces = checkpoint.tokenizer.plain_pieces()
        if stray := next((new for new in change.tokens if pieces.get(new.id) != new.piece), None):
            raise TokstatError(
                f"{EXTENSION_FOLDER}/{PLAN_FILE} is not the plan of {checkpoint.name}, whose token {stray.id} is not "
                f"{stray.text!r}. {again}"
            )
        check_spelling(change, checkpoint.tokenizer)
    return change


def with_config(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    """Return the checkpoint with another architecture. `path` holds a whole config, or the settings that differ."""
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


class NewRows:
    """A trainable offset to the new tokens' rows in the embedding and the head. Tied matrices share one offset.

    Hooks add the offset in each forward pass, so the full matrices need no gradient and no optimiser state.
    """

    def __init__(self, network: Network, ids: Sequence[int]) -> None:
        embedding, head = network.get_input_embeddings(), network.get_output_embeddings()
        self.ids = torch.tensor(ids, device=network.device)
        self.matrices = [embedding.weight] if head.weight is embedding.weight else [embedding.weight, head.weight]
        self.changes = [
            nn.Parameter(torch.zeros_like(matrix[self.ids], dtype=torch.float32)) for matrix in self.matrices
        ]
        self._slots = torch.full((len(embedding.weight),), -1, device=network.device)
        self._slots[self.ids] = torch.arange(len(ids), device=network.device)
        self._hooks = [embedding.register_forward_hook(self._embed), head.register_forward_hook(self._predict)]

    def _embed(self, module: nn.Module, args: tuple[Tensor], vectors: Tensor) -> Tensor:
        slots = self._slots[args[0]]
        scale: Any = getattr(module, "embed_scale", 1)  # Gemma scales the vectors inside its embedding module
        change: Tensor = nn.functional.embedding(slots.clamp(min=0), self.changes[0]) * (slots >= 0)[..., None] * scale
        return vectors + change.to(vectors.dtype)

    def _predict(self, module: nn.Module, args: tuple[Tensor], logits: Tensor) -> Tensor:
        return logits.index_add(-1, self.ids, (args[0].float() @ self.changes[-1].T).to(logits.dtype))

    @torch.no_grad()
    def merge(self) -> None:
        """Add the offsets to the matrices, and remove the hooks."""
        for hook in self._hooks:
            hook.remove()
        for matrix, change in zip(self.matrices, self.changes, strict=True):
            matrix[self.ids] = (matrix[self.ids] + change).to(matrix.dtype)


@dataclass(frozen=True)
class Student:
    """A loaded model, with the parts of it that train."""

    checkpoint: Checkpoint
    change: Change | None
    network: Network
    rows: NewRows | None = None
    lora: Any = None
    stored: StoredWeights | None = None
    """None for a model that started from random weights."""

    @cached_property
    def model(self) -> Model:
        return Model(self.checkpoint, self.network)

    @property
    def weights(self) -> list[nn.Parameter]:
        """The weights that train, other than the new rows."""
        return [weight for weight in self.network.parameters() if weight.requires_grad]

    @property
    def size(self) -> int:
        """The size in bytes of the weights that will be written."""
        if self.stored:
            return sum(shard.path.stat().st_size for shard in self.checkpoint.shards)
        return sum(weight.nbytes for weight in self.network.parameters())

    @torch.no_grad()
    def finish(self) -> None:
        """Merge what was trained into the weights and round them, so that the model in memory equals the output."""
        if self.rows:
            self.rows.merge()
        if self.lora:
            self.lora.merge_and_unload()
        if self.stored:
            self.stored.round()

    def write(self, folder: Path) -> None:
        """Write the weights into `folder`, with copies of the configs, the tokenizer and the plan or row map."""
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
        if self.change:
            publish_change(self.change, folder)

    def check_files_to_copy(self) -> None:
        """Fetch and read the files that `write` copies, so that a bad one is found before training and not after."""
        with TemporaryDirectory() as folder:
            copy_companions(self.checkpoint.files, Path(folder))


def _text_modules(network: Network) -> list[nn.Module]:
    """Return the modules that text passes through: the whole network, unless it is multimodal."""
    if network.config.get_text_config() is network.config:
        return [network]
    return [network.get_decoder(), network.get_input_embeddings(), network.get_output_embeddings()]


@torch.no_grad()
def _only_multiplies(layer: nn.Linear) -> bool:
    """Tell whether a layer acts as a plain Linear. LoRA cannot wrap subclasses that do more, such as routers."""
    if type(layer).forward is nn.Linear.forward:
        return True
    given = layer.weight.new_ones(1, 1, layer.weight.shape[-1])
    try:
        found = layer(given)
    except (RuntimeError, TypeError, ValueError):
        return False
    return isinstance(found, Tensor) and found.shape == (1, 1, len(layer.weight))


def _add_lora(checkpoint: Checkpoint, network: Network, rank: int) -> Any:
    """Add LoRA to the text model's linear layers, in place, and return PEFT's wrapper."""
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
    if checkpoint.kind == "causal":
        checkpoint.check_predicts_text(network.eval())
    return lora


def _from_random_weights(checkpoint: Checkpoint, device: torch.device) -> Network:
    with explained("--from-config", "build and run this model"):
        network = checkpoint.auto_class.from_config(
            checkpoint.config_for_text(), dtype=torch.float32, trust_remote_code=False
        )
        network.to(device).eval()(input_ids=torch.tensor([[checkpoint.last_token]], device=device), use_cache=False)
    if checkpoint.kind == "causal":
        checkpoint.check_predicts_text(network)
    return network


@torch.no_grad()
def _calls_head(network: Network, token: int) -> bool:
    """Some models use their head's weights without calling it, so the hooks of `NewRows` would not reach them."""
    calls = []
    with network.get_output_embeddings().register_forward_hook(lambda *_: calls.append(True)):
        network(input_ids=torch.tensor([[token]], device=network.device), use_cache=False)
    return bool(calls)


def load_student(
    checkpoint: Checkpoint, change: Change | None, settings: Settings, device: torch.device, random_weights: bool
) -> Student:
    """Load the checkpoint, or build it with random weights, and unfreeze what `settings.train` names."""
    transformers.set_seed(settings.seed)
    if random_weights:
        student = Student(checkpoint, change, _from_random_weights(checkpoint, device))
    else:
        student = _load_trained(checkpoint, change, settings, device)
    if settings.gradient_checkpointing:
        # The method's newer name is not in every version of transformers that tokstat supports.
        quietly = warnings.catch_warnings(action="ignore", category=FutureWarning)
        with explained(checkpoint.name, "use --gradient-checkpointing with it"), quietly:
            student.network.gradient_checkpointing_enable({"use_reentrant": False})
    return student


def _load_trained(checkpoint: Checkpoint, change: Change | None, settings: Settings, device: torch.device) -> Student:
    # Small steps vanish in bf16, so weights that train are held in float32.
    frozen = working_dtype(device, checkpoint.stored_dtype, training=True)
    network = checkpoint.load(device, torch.float32 if settings.train == "all" else frozen)
    changing, new = _text_modules(network), list(new_pieces(change))
    if settings.train == "rows":
        changing = [network.get_input_embeddings(), network.get_output_embeddings()]
    if new and not _calls_head(network, checkpoint.last_token):
        if settings.train != "all":
            raise TokstatError(
                f"{checkpoint.name}: tune cannot train the new rows of a {checkpoint.config.model_type} model apart "
                "from the others. Add --train all."
            )
        new = []
    stored = StoredWeights(checkpoint, network, changing)
    for module in changing:
        module.requires_grad_(settings.train == "all")
    lora = _add_lora(checkpoint, network, settings.lora_rank) if settings.train == "lora" else None
    return Student(checkpoint, change, network, NewRows(network, new) if new else None, lora, stored)
