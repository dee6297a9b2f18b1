"""Running a model in batches: the surprisal of token sequences, in nats, and greedy generation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from tokstat.errors import TokstatError
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.head import Head
from tokstat.progress import progress

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 512, 4096
MASK_EVERY = 7
"""Masking every seventh token hides about the 15% that masked models are trained on."""


@dataclass(frozen=True)
class Model:
    """A checkpoint whose weights are loaded."""

    checkpoint: Checkpoint
    network: Network
    batch_size: int | None = None
    """How many sequences run at once. By default, that depends on their length."""

    @cached_property
    def head(self) -> Head:
        return Head(self.network.eval(), self.checkpoint.last_token)

    def batches(self, lengths: Sequence[int], scale: int = 1) -> Iterator[list[int]]:
        """Yield batches of indexes. The longest sequences come first, so too little memory shows early."""
        tokens = scale * (CPU_BATCH_TOKENS if self.network.device.type == "cpu" else GPU_BATCH_TOKENS)
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        done = 0
        while done < len(order):
            size = self.batch_size or max(1, tokens // lengths[order[done]])
            yield order[done : done + size]
            done += size


@dataclass(frozen=True, slots=True)
class Window:
    """One row of a forward pass. `targets` are predicted at every `step`th position of `inputs`, from `first` on."""

    sequence: int
    """The index of the sequence that the window was cut from."""
    inputs: list[int]
    first: int
    targets: list[int]
    step: int = 1


def padded(rows: Sequence[Sequence[int]], device: torch.device, left: bool = False) -> dict[str, torch.Tensor]:
    """Pad rows of ids to one length, and return them with their attention mask, as a model's keyword arguments."""
    ids = pad_sequence([torch.tensor(row) for row in rows], True, -1, "left" if left else "right").to(device)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}


def states_of(model: Model, windows: Sequence[Window]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the hidden states from which the windows' targets are predicted, and the targets, one after another."""
    inputs = padded([window.inputs for window in windows], model.network.device)
    wanted = torch.zeros_like(inputs["input_ids"], dtype=torch.bool)
    for row, window in zip(wanted, windows, strict=True):
        row[window.first : window.first + len(window.targets) * window.step : window.step] = True
    targets = torch.tensor([id for window in windows for id in window.targets], device=model.network.device)
    return model.head.states(inputs, wanted), targets


@torch.no_grad()
def _sum_windows(model: Model, windows: Sequence[Window], sequences: int, description: str) -> NDArray[np.float64]:
    nats, lengths = np.zeros(sequences), [len(window.inputs) for window in windows]
    with progress(description, sum(lengths), " tokens") as advance:
        for indexes in model.batches(lengths):
            batch = [windows[index] for index in indexes]
            states, targets = states_of(model, batch)
            sources = np.repeat([window.sequence for window in batch], [len(window.targets) for window in batch])
            for chunk in model.head.chunks(len(states)):
                losses = cross_entropy(model.head.logits(states[chunk]), targets[chunk], reduction="none")
                np.add.at(nats, sources[chunk], losses.cpu().numpy())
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


def masked_windows(sequence: int, ids: list[int], checkpoint: Checkpoint, step: int, size: int) -> Iterator[Window]:
    """Yield windows that predict each of `ids` once, with every `step`th token masked. A long text is cut in parts."""
    before, mask, after = checkpoint.masking
    room = max(1, size - len(before) - len(after))
    for part in (ids[begin : begin + room] for begin in range(0, len(ids), room)):
        for first in range(min(step, len(part))):
            hidden = [mask if place % step == first else id for place, id in enumerate(part)]
            yield Window(sequence, [*before, *hidden, *after], len(before) + first, part[first::step], step)


def surprisal(
    model: Model, rows: Sequence[list[int]], context: int, description: str, given: Sequence[int] | None = None
) -> NDArray[np.float64]:
    """Return each row's negative log probability. The first `given[i]` tokens of row `i` are only context."""
    size = min(context, model.checkpoint.context)
    windows = [
        window
        for sequence, ids in enumerate(rows)
        for window in causal_windows(sequence, ids, given[sequence] if given else 0, model.checkpoint.start, size)
    ]
    return _sum_windows(model, windows, len(rows), description)


def masked_surprisal(
    model: Model, rows: Sequence[list[int]], description: str, step: int | None = None
) -> NDArray[np.float64]:
    """Return each row's masked-token loss. Without `step`, tokens are masked singly: the pseudo-log-likelihood."""
    checkpoint = model.checkpoint
    windows = [
        window
        for sequence, ids in enumerate(rows)
        for window in masked_windows(sequence, ids, checkpoint, step or len(ids), checkpoint.context)
    ]
    return _sum_windows(model, windows, len(rows), description)


def generate_lines(model: Model, prompts: Sequence[list[int]], limits: Sequence[int]) -> list[str]:
    """Continue each prompt greedily, up to the first newline, the end of the text or its limit in tokens."""
    checkpoint, network = model.checkpoint, model.network
    vocabulary, ends = checkpoint.tokenizer.vocabulary, network.generation_config.eos_token_id
    stops = {checkpoint.end, *(ends if isinstance(ends, list) else [ends])} - {None}
    stops |= {id for id, piece in enumerate(vocabulary.pieces) if b"\n" in piece}
    ordinary = {id: piece for id, piece in enumerate(vocabulary.pieces) if not vocabulary.special[id]}
    # A checkpoint's own sampling and penalties would make the models incomparable.
    network.generation_config = GenerationConfig(eos_token_id=sorted(stops), pad_token_id=checkpoint.end)  # type: ignore[no-untyped-call]
    lines = [""] * len(prompts)
    with progress(f"{checkpoint.name}, translating", len(prompts), " lines") as advance:
        for indexes in model.batches(list(map(len, prompts)), 8):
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
