"""Training the new tokens' rows by themselves: nothing as large as the matrix gets a gradient or optimiser state."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tokstat.model.checkpoints import Network

MOMENTUM = 0.9


class NewRows:
    """A trainable change to some rows of the embedding and the head. Tied matrices share one change."""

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

    def _embed(self, module: nn.Module, given: tuple[Tensor], vectors: Tensor) -> Tensor:
        slots = self._slots[given[0]]
        scale: Any = getattr(module, "embed_scale", 1)  # Gemma multiplies within its embedding
        change: Tensor = nn.functional.embedding(slots.clamp(min=0), self.changes[0]) * (slots >= 0)[..., None] * scale
        return vectors + change.to(vectors.dtype)

    def _predict(self, module: nn.Module, given: tuple[Tensor], logits: Tensor) -> Tensor:
        return logits.index_add(-1, self.ids, (given[0].float() @ self.changes[-1].T).to(logits.dtype))

    @torch.no_grad()
    def merge(self) -> None:
        for hook in self._hooks:
            hook.remove()
        for matrix, change in zip(self.matrices, self.changes, strict=True):
            matrix[self.ids] = (matrix[self.ids] + change).to(matrix.dtype)


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by the Newton-Schulz steps of Muon (Jordan et al. 2024)."""
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if matrix.is_cuda else torch.float32)
    for _ in range(5):
        gram = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrix.float()


class RowOptimizer(torch.optim.AdamW):
    """Muon for the new rows, and AdamW for the other weights.

    Hidden states share one direction that holds most of their length, and Adam spends its steps along it. torch's own
    Muon works in bf16, which most CPUs emulate, and cannot share a Trainer with a second optimiser.
    """

    def __init__(self, rows: NewRows | None, row_rate: float, weights: Sequence[nn.Parameter], rate: float) -> None:
        groups: list[dict[str, Any]] = [{"params": weights}] if weights else []
        for matrix, change in zip(rows.matrices, rows.changes, strict=True) if rows else ():
            # So that a step moves an entry by about `row_rate` of a typical one, in any model.
            scale = matrix.detach().std().item() * max(change.shape) ** 0.5
            groups.append({"params": [change], "lr": row_rate * scale, "muon": True})
        super().__init__(groups, lr=rate, weight_decay=0)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group.get("muon"):
                (change,) = group["params"]
                state = self.state[change]
                state["step"] = state.get("step", torch.tensor(0.0)) + 1  # AdamW loads no state without it
                state["momentum"] = MOMENTUM * state.get("momentum", 0) + change.grad
                change -= group["lr"] * orthogonalize(state["momentum"])
                change.grad = None
        super().step()
