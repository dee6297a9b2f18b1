"""How probable a model finds a text, in nats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from tokstat.errors import TokstatError
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.progress import progress

BATCH_TOKENS = {"cpu": 512, "cuda": 4096}


@dataclass(frozen=True, slots=True)
class Window:
    """One row of a forward pass: `targets` are scored at the positions of `inputs` from `first` on."""

    owner: int
    inputs: list[int]
    first: int
    targets: list[int]


def padded(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> dict[str, torch.Tensor]:
    """A model's arguments for rows of several lengths."""
    ids = pad_sequence([torch.tensor(row) for row in rows], True, -1, "left" if left else "right").to(device)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}


def logits_at(network: Network, inputs: dict[str, torch.Tensor], wanted: torch.Tensor) -> torch.Tensor:
    """A row of float32 logits for each true place in `wanted`. The head, a large part of the work, sees only those."""
    with network.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][wanted][None]):
        logits: torch.Tensor = network(**inputs, use_cache=False).logits
    # A few architectures use the head's weights without calling it.
    return (logits[wanted] if logits.shape[:2] == wanted.shape else logits.squeeze(0)).float()


def batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Indexes in groups of like length, the longest first, so that a lack of memory shows at once."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    done = 0
    while done < len(order):
        size = max(1, tokens // lengths[order[done]])
        yield order[done : done + size]
        done += size


@torch.no_grad()
def _sum_windows(network: Network, windows: Sequence[Window], owners: int, description: str) -> NDArray[np.float64]:
    nats, lengths = np.zeros(owners), [len(window.inputs) for window in windows]
    with progress(description, sum(lengths), " tokens") as advance:
        for indexes in batches(lengths, BATCH_TOKENS[network.device.type]):
            batch = [windows[index] for index in indexes]
            inputs = padded([window.inputs for window in batch], network.device)
            wanted = torch.zeros_like(inputs["input_ids"], dtype=torch.bool)
            for row, window in zip(wanted, batch, strict=True):
                row[window.first : window.first + len(window.targets)] = True
            targets = torch.tensor([id for window in batch for id in window.targets], device=network.device)
            losses = cross_entropy(logits_at(network, inputs, wanted), targets, reduction="none")
            owner = np.repeat([window.owner for window in batch], [len(window.targets) for window in batch])
            np.add.at(nats, owner, losses.cpu().numpy())
            advance(sum(lengths[index] for index in indexes))
    if not np.isfinite(nats).all():
        raise TokstatError(f"{description}: the model's output is not finite. Its weights are damaged, or it diverged.")
    return nats


def causal_windows(owner: int, ids: list[int], given: int, start: int, size: int) -> Iterator[Window]:
    """Windows that score each of `ids[given:]` once. Each opens with `start`, and a later one is half context."""
    while given < len(ids):
        end = min(len(ids), max(size, given + (size + 1) // 2))
        begin = max(0, end - size)
        yield Window(owner, [start, *ids[begin : end - 1]], given - begin, ids[given:end])
        given = end


def surprisal(
    checkpoint: Checkpoint,
    network: Network,
    rows: Sequence[list[int]],
    context: int,
    description: str,
    given: Sequence[int] | None = None,
) -> NDArray[np.float64]:
    """For each row, minus the log probability of its tokens after the first `given`."""
    size = min(context, checkpoint.context)
    windows = [
        window
        for owner, ids in enumerate(rows)
        for window in causal_windows(owner, ids, given[owner] if given else 0, checkpoint.start, size)
    ]
    return _sum_windows(network, windows, len(rows), description)


def pseudo_surprisal(
    checkpoint: Checkpoint, network: Network, rows: Sequence[list[int]], description: str
) -> NDArray[np.float64]:
    """For each row, the sum over its tokens of minus the log probability of that token when it alone is masked."""
    mask = checkpoint.wrapped.mask_token_id
    framed = checkpoint.wrapped(checkpoint.wrapped.mask_token)["input_ids"]
    before, after = framed[: framed.index(mask)], framed[framed.index(mask) + 1 :]
    windows = [
        Window(owner, [*before, *ids[:place], mask, *ids[place + 1 :], *after], len(before) + place, [ids[place]])
        for owner, ids in enumerate(rows)
        for place in range(len(ids))
    ]
    return _sum_windows(network, windows, len(rows), description)
