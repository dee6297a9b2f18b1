"""Running a model in batches: the surprisal of token sequences, in nats, and greedy generation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from tokstat.errors import TokstatError
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.progress import progress

BATCH_TOKENS = {"cpu": 512, "cuda": 4096}


@dataclass(frozen=True, slots=True)
class Window:
    """One row of a forward pass. `targets` are predicted at the positions of `inputs` from `first` on."""

    sequence: int
    """The index of the sequence that the window was cut from."""
    inputs: list[int]
    first: int
    targets: list[int]


def padded(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> dict[str, torch.Tensor]:
    """Pad rows of ids to one length, and return them with their attention mask, as a model's keyword arguments."""
    ids = pad_sequence([torch.tensor(row) for row in rows], True, -1, "left" if left else "right").to(device)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}


def logits_at(network: Network, inputs: dict[str, torch.Tensor], wanted: torch.Tensor) -> torch.Tensor:
    """Return float32 logits at the positions where `wanted` is true. To save work, the head runs only on those."""
    with network.get_output_embeddings().register_forward_pre_hook(lambda _, args: args[0][wanted][None]):
        logits: torch.Tensor = network(**inputs, use_cache=False).logits
    # A few architectures use the head's weights without calling it.
    return (logits[wanted] if logits.shape[:2] == wanted.shape else logits.squeeze(0)).float()


def batches_by_length(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Yield batches of indexes, of about `tokens` tokens. The longest come first, so too little memory shows early."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    done = 0
    while done < len(order):
        size = max(1, tokens // lengths[order[done]])
        yield order[done : done + size]
        done += size


@torch.no_grad()
def _sum_windows(network: Network, windows: Sequence[Window], sequences: int, description: str) -> NDArray[np.float64]:
    nats, lengths = np.zeros(sequences), [len(window.inputs) for window in windows]
    with progress(description, sum(lengths), " tokens") as advance:
        for indexes in batches_by_length(lengths, BATCH_TOKENS[network.device.type]):
            batch = [windows[index] for index in indexes]
            inputs = padded([window.inputs for window in batch], network.device)
            wanted = torch.zeros_like(inputs["input_ids"], dtype=torch.bool)
            for row, window in zip(wanted, batch, strict=True):
                row[window.first : window.first + len(window.targets)] = True
            targets = torch.tensor([id for window in batch for id in window.targets], device=network.device)
            losses = cross_entropy(logits_at(network, inputs, wanted), targets, reduction="none")
            sources = np.repeat([window.sequence for window in batch], [len(window.targets) for window in batch])
            np.add.at(nats, sources, losses.cpu().numpy())
            advance(sum(lengths[index] for index in indexes))
    if not np.isfinite(nats).all():
        raise TokstatError(f"{description}: the model's output is not finite. Its weights are damaged, or it diverged.")
    return nats


def causal_windows(sequence: int, ids: list[int], given: int, start: int, size: int) -> Iterator[Window]:
    """Yield windows that predict each of `ids[given:]` once. Each begins with `start`, and they overlap by half."""
    while given < len(ids):
        end = min(len(ids), max(size, given + (size + 1) // 2))
        begin = max(0, end - size)
        yield Window(sequence, [start, *ids[begin : end - 1]], given - begin, ids[given:end])
        given = end


def surprisal(
    checkpoint: Checkpoint,
    network: Network,
    rows: Sequence[list[int]],
    context: int,
    description: str,
    given: Sequence[int] | None = None,
) -> NDArray[np.float64]:
    """Return each row's negative log probability. The first `given[i]` tokens of row `i` are only context."""
    size = min(context, checkpoint.context)
    windows = [
        window
        for sequence, ids in enumerate(rows)
        for window in causal_windows(sequence, ids, given[sequence] if given else 0, checkpoint.start, size)
    ]
    return _sum_windows(network, windows, len(rows), description)


def pseudo_surprisal(
    checkpoint: Checkpoint, network: Network, rows: Sequence[list[int]], description: str
) -> NDArray[np.float64]:
    """Return each row's negative pseudo-log-likelihood, in which each token is predicted with only itself masked."""
    mask = checkpoint.auto_tokenizer.mask_token_id
    framed = checkpoint.auto_tokenizer(checkpoint.auto_tokenizer.mask_token)["input_ids"]
    before, after = framed[: framed.index(mask)], framed[framed.index(mask) + 1 :]
    windows = [
        Window(sequence, [*before, *ids[:place], mask, *ids[place + 1 :], *after], len(before) + place, [ids[place]])
        for sequence, ids in enumerate(rows)
        for place in range(len(ids))
    ]
    return _sum_windows(network, windows, len(rows), description)


def generate_lines(
    checkpoint: Checkpoint, network: Network, prompts: Sequence[list[int]], limits: Sequence[int]
) -> list[str]:
    """Continue each prompt greedily, up to the first newline, the end of the text or its limit in tokens."""
    vocabulary, ends = checkpoint.tokenizer.vocabulary, network.generation_config.eos_token_id
    stops = {checkpoint.end, *(ends if isinstance(ends, list) else [ends])} - {None}
    stops |= {id for id, piece in enumerate(vocabulary.pieces) if b"\n" in piece}
    ordinary = {id: piece for id, piece in enumerate(vocabulary.pieces) if not vocabulary.special[id]}
    # A checkpoint's own sampling and penalties would make the models incomparable.
    network.generation_config = GenerationConfig(eos_token_id=sorted(stops), pad_token_id=checkpoint.end)  # type: ignore[no-untyped-call]
    lines = [""] * len(prompts)
    with progress(f"{checkpoint.name}, translating", len(prompts), " lines") as advance:
        for indexes in batches_by_length(list(map(len, prompts)), 8 * BATCH_TOKENS[network.device.type]):
            inputs = padded([prompts[index] for index in indexes], network.device, left=True)
            width, longest = inputs["input_ids"].shape[1], max(limits[index] for index in indexes)
            with torch.no_grad():
                generated = network.generate(**inputs, max_new_tokens=longest)
            for index, ids in zip(indexes, generated[:, width:].tolist(), strict=True):
                count = next((place + 1 for place, id in enumerate(ids) if id in stops), len(ids))
                text = b"".join(ordinary.get(id, b"") for id in ids[: min(count, limits[index])])
                lines[index] = text.partition(b"\n")[0].decode(errors="replace").strip()
            advance(len(indexes))
    return lines
