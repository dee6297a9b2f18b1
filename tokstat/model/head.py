"""Running a model in two steps, its body and then its head, so that logits can be made a few positions at a time.

A row of logits has a number for each id. For a large vocabulary and a long window, all rows together take more memory
than the rest of a training step.
"""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from tokstat.model.checkpoints import Network

CPU_LOGITS, GPU_LOGITS = 1 << 25, 1 << 27
"""The most logits to hold at once: 134 MB and 537 MB of float32."""


def _with_states(output: Any, states: Tensor) -> Any:
    """Copy a body's output, with other hidden states. They are its first entry."""
    changed = copy.copy(output)
    changed[next(iter(output.keys()))] = states
    return changed


class Head:
    """Everything that a model does after its last hidden states.

    That is more than its output matrix: Gemma caps its logits, Granite scales them, and BERT has a layer before the
    matrix. So the model's own forward pass runs, while its body is replaced by the hidden states. In a model that
    cannot be split so, the logits themselves serve as the hidden states.
    """

    @torch.no_grad()
    def __init__(self, network: Network, token: int) -> None:
        """`token` is any ordinary id. The network must be in evaluation mode."""
        self._network, self._ids = network, torch.full((1, 2), token, device=network.device)
        outputs: dict[nn.Module, Any] = {}
        with ExitStack() as hooks:
            for module in (candidates := _around_embedding(network)):
                hooks.enter_context(module.register_forward_hook(lambda one, _, found: outputs.update({one: found})))
            whole = self._run(input_ids=self._ids)[0].float()
        self.size = whole.shape[-1]
        self._body: Any = next((one for one in candidates if isinstance(outputs.get(one), Mapping)), None)
        self._output = outputs[self._body] if self._body else None
        if self._body and not self._gives(whole):
            self._body = None

    def _gives(self, logits: Tensor) -> bool:
        """Whether the two steps give these logits for the probe. The rows are reversed, so none is a leftover."""
        states = self.states({"input_ids": self._ids}, torch.ones_like(self._ids, dtype=torch.bool))
        found = self.logits(states[[1, 0, 0]])
        rounding = 1e-3 if self._network.dtype == torch.float32 else 0.05
        return len(found) == 3 and bool((found[:2].flip(0) - logits).abs().max() <= rounding * logits.abs().max())

    def _run(self, **inputs: Tensor) -> Tensor:
        logits: Tensor = self._network(**inputs, use_cache=False, return_dict=True).logits
        return logits

    def states(self, inputs: Mapping[str, Tensor], wanted: Tensor) -> Tensor:
        """Return the last hidden states at the positions where `wanted` is true."""
        if not self._body:
            return self._run(**inputs)[wanted]
        found: list[Tensor] = []

        def take(_module: nn.Module, _args: object, output: Any) -> Any:
            found.append(output[0][wanted])
            return _with_states(output, output[0][:1, :1].detach())

        with self._body.register_forward_hook(take):
            self._run(**inputs)
        return found[0]

    def logits(self, states: Tensor) -> Tensor:
        """Return float32 logits for a chunk of hidden states."""
        if not self._body:
            return states.float()
        self._body.forward = lambda *_, **__: _with_states(self._output, states[None])
        try:
            return self._run(input_ids=self._ids)[0].float()
        finally:
            del self._body.forward

    def chunks(self, positions: int) -> list[slice]:
        """Split positions into runs whose logits fit the limit."""
        step = max(1, (CPU_LOGITS if self._ids.device.type == "cpu" else GPU_LOGITS) // self.size)
        return [slice(start, start + step) for start in range(0, positions, step)]

    def total(self, loss: Callable[[slice, Tensor], Tensor], states: Tensor) -> Tensor:
        """Sum `loss(chunk, its logits)` over the chunks. The backward pass makes each chunk's logits again."""

        def of_chunk(chunk: slice, part: Tensor) -> Tensor:
            return loss(chunk, self.logits(part))

        if len(chunks := self.chunks(len(states))) == 1:
            return of_chunk(chunks[0], states)
        parts = zip(chunks, torch.split(states, chunks[0].stop), strict=True)
        return torch.stack([checkpoint(of_chunk, *part, use_reentrant=False) for part in parts]).sum()


def _around_embedding(network: Network) -> list[nn.Module]:
    """Return the modules that hold the embedding and not the output matrix, from the outermost in."""
    embedding, matrix = network.get_input_embeddings(), network.get_output_embeddings()
    path = next((name for name, module in network.named_modules() if module is embedding), "").split(".")
    around = [network.get_submodule(".".join(path[:depth])) for depth in range(1, len(path))]
    return [module for module in around if all(inner is not matrix for inner in module.modules())]
