"""The model being tuned: which of its weights train, and how they are written back as a plain checkpoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from tokstat.errors import TokstatError
from tokstat.export.base_model import INDEX, copy_companions
from tokstat.export.extension_folder import EXTENSION_FOLDER, publish_plan
from tokstat.export.layout import unfit_for_lora
from tokstat.export.tensors import Tensor as StoredTensor
from tokstat.extend.fit import check_spelling
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan
from tokstat.model.checkpoints import DTYPES, Checkpoint, Network, explained, read_config
from tokstat.model.settings import Settings
from tokstat.progress import progress
from tokstat.tokenizer.configs import read_json, text_config, without_local_paths, write_json
from tokstat.tokenizer.model_folder import TOKENIZERS, VOCABULARIES


def plan_of(checkpoint: Checkpoint) -> Plan | None:
    """Return the extension plan of an exported model, checked against its tokenizer, or None if it has no plan."""
    path = checkpoint.files.file(f"{EXTENSION_FOLDER}/{PLAN_FILE}")
    if not path:
        return None
    plan = read_plan(path)
    checkpoint.tokenizer.check_extendable()
    pieces = checkpoint.tokenizer.plain_pieces()
    if stray := next((new for new in plan.tokens if pieces.get(new.id) != new.piece), None):
        raise TokstatError(
            f"{path} is not the plan of {checkpoint.name}, whose token {stray.id} is not {stray.text!r}. "
            "Run `tokstat export` again."
        )
    check_spelling(plan, checkpoint.tokenizer)
    return plan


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


def _blocks(tensor: StoredTensor, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield (stored values, the network's values), one block at a time."""
    flat, done = values.reshape(-1), 0
    for block in tensor.blocks():
        stored = torch.frombuffer(bytearray(block), dtype=DTYPES[tensor.dtype])
        yield stored, flat[done : done + len(stored)]
        done += len(stored)


def _same(stored: Tensor, loaded: Tensor) -> Tensor:
    """Return a mask of the values that are unchanged since they were loaded, possibly into a narrower dtype."""
    return stored.to(loaded.dtype).isclose(loaded, rtol=0, atol=0, equal_nan=True)


def _trained(tensor: StoredTensor, values: Tensor) -> Iterator[bytes]:
    """Yield a tensor's new bytes. Values that training did not change keep their stored bits."""
    for stored, trained in _blocks(tensor, values):
        yield torch.where(_same(stored, trained), stored, trained.to(stored.dtype)).view(torch.uint8).numpy().tobytes()


class StoredWeights:
    """Maps the weights of some modules to their tensors in the checkpoint's files, to write them back in place.

    `save_pretrained` would drop what transformers did not load, such as vision towers and multi-token heads, and would
    change names, dtypes and shards. Create this before training: it checks the mapping by comparing the values.
    """

    def __init__(self, checkpoint: Checkpoint, network: Network, modules: Iterable[nn.Module]) -> None:
        self._checkpoint, self._network = checkpoint, network
        chosen = {id(weight) for module in modules for weight in module.parameters() if weight.is_floating_point()}
        named = network.named_parameters(remove_duplicate=False)
        self._names = [name for name, weight in named if id(weight) in chosen]
        with explained(checkpoint.name, "convert its weights back to their stored form"):
            places, self._dtypes = self._places()
        for tensor, values in places.items():
            if not all(_same(*pair).all() for pair in _blocks(tensor, values)):
                raise self._cannot_store(tensor.name)

    def _cannot_store(self, name: str) -> TokstatError:
        return TokstatError(
            f"{self._checkpoint.name}: transformers changes {name} on loading it, so the trained weight could not be "
            "stored in its place. Load the model in transformers, call save_pretrained, and tune that folder."
        )

    def _places(self) -> tuple[dict[StoredTensor, Tensor], dict[str, torch.dtype]]:
        """Return the current values of each stored tensor, and the stored dtype of each of the network's weights."""
        weights = {name: self._network.get_parameter(name) for name in self._names}
        copies = {id(weight): weight.detach().cpu() for weight in weights.values()}  # tied weights share one copy
        loaded = {name: copies[id(weight)] for name, weight in weights.items()}
        # On loading, transformers renames weights, fuses experts, and adds or drops the base model's prefix.
        reverted = revert_weight_conversion(self._network, dict(loaded))
        stored = {tensor.name: tensor for shard in self._checkpoint.shards for tensor in shard.tensors}
        prefix, places = f"{self._network.base_model_prefix}.", {}
        for name, values in [*loaded.items(), *reverted.items()]:
            spellings = (name, prefix + name, name.removeprefix(prefix))
            tensor = next((stored[spelling] for spelling in spellings if spelling in stored), None)
            if tensor and tensor.shape == values.shape and tensor.dtype in DTYPES:
                places[tensor] = values
        dtypes = {values.data_ptr(): DTYPES[tensor.dtype] for tensor, values in places.items()}
        for name, values in reverted.items():
            if values.data_ptr() not in dtypes:
                raise self._cannot_store(name)
        usual = self._checkpoint.stored_dtype
        return places, {name: dtypes.get(values.data_ptr(), usual) for name, values in loaded.items()}

    @torch.no_grad()
    def round(self) -> None:
        """Round each weight to its stored dtype."""
        for name, dtype in self._dtypes.items():
            weight = self._network.get_parameter(name)
            weight.copy_(weight.to(dtype))

    def write(self, folder: Path) -> None:
        """Write each shard under its own name. Only the values that training changed differ from the input's."""
        places, shards = self._places()[0], self._checkpoint.shards
        with progress("Writing the weights", sum(shard.path.stat().st_size for shard in shards)) as advance:
            for shard in shards:
                with shard.path.open("rb") as source, (folder / shard.path.name).open("wb") as file:
                    file.write(source.read(shard.tensors[0].start if shard.tensors else -1))
                    for tensor in shard.tensors:
                        for block in _trained(tensor, places[tensor]) if tensor in places else tensor.blocks():
                            advance(file.write(block))


@dataclass(frozen=True)
class Student:
    """A loaded model, with the parts of it that train."""

    checkpoint: Checkpoint
    plan: Plan | None
    network: Network
    rows: NewRows | None = None
    lora: Any = None
    stored: StoredWeights | None = None
    """None for a model that started from random weights."""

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
        """Write the weights into `folder`, with copies of the configs, the tokenizer and the plan."""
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
    checkpoint.check_predicts_text(network.eval())
    return lora


def load_student(
    checkpoint: Checkpoint, plan: Plan | None, settings: Settings, device: torch.device, random_weights: bool
) -> Student:
    """Load the checkpoint, or build it with random weights, and unfreeze what `settings.train` names."""
    transformers.set_seed(settings.seed)
    if random_weights:
        with explained("--from-config", "build and run this model"):
            network = checkpoint.auto_class.from_config(
                checkpoint.config_for_text(), dtype=torch.float32, trust_remote_code=False
            )
            network.to(device).eval()(input_ids=torch.tensor([[checkpoint.start]], device=device), use_cache=False)
        checkpoint.check_predicts_text(network)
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
