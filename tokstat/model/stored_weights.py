"""Writing trained weights back into a copy of the checkpoint's own files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from tokstat.errors import TokstatError
from tokstat.export.tensors import Tensor as StoredTensor
from tokstat.model.checkpoints import DTYPES, Checkpoint, Network, explained
from tokstat.progress import progress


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
