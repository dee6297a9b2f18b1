"""Keeping English as it was. Each step also replays a little English, and is penalised if its predictions have moved.

The model writes that text itself before training, so no corpus is needed and no test set is trained on. The target is
the model's own distribution and not the next token, so a small amount of text cannot be learned by heart.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from transformers import GenerationConfig

from tokstat.extend.neighbours import ENGLISH
from tokstat.model.alignment import retokenize
from tokstat.model.checkpoints import explained
from tokstat.model.inference import MASK_EVERY, Model, Window, masked_windows, states_of
from tokstat.progress import progress
from tokstat.store import sample_lines

MOST_WINDOWS = 256
LONGEST = 128
LIKELIEST = 32
"""At each position, this many tokens keep their own probability. The other old tokens count as one."""
_OPENING = 3
_ROWS_AT_ONCE = 64


def replayed_lines() -> list[str]:
    """Half of the sample's English. The other half is left for measuring."""
    return sample_lines(ENGLISH)[::2]


@torch.no_grad()
def _write(model: Model, old: Tensor, count: int, length: int) -> list[Window]:
    """Sample text in the old tokens, after the first few of a line of the sample, and encode it as training text is."""
    checkpoint, network = model.checkpoint, model.network
    openings = [ids[:_OPENING] for ids in checkpoint.tokenizer.ids(replayed_lines()).tolist()]
    prompts = torch.tensor([[checkpoint.start, *openings[row % len(openings)]] for row in range(count)])
    special = {id: id for id in checkpoint.tokenizer.vocabulary.special.nonzero()[0].tolist()}
    settings = {"do_sample": True, "top_k": 0, "suppress_tokens": (~old).nonzero().flatten().tolist() or None}
    own, network.generation_config = network.generation_config, GenerationConfig(**settings)  # type: ignore[no-untyped-call]
    windows, more = list[Window](), max(1, length - _OPENING)
    with progress("Writing English to replay", count, " texts") as advance:
        for part in torch.split(prompts.to(network.device), _ROWS_AT_ONCE):
            with explained(checkpoint.name, "write text to replay (--replay 0 turns that off)"):
                rows = network.generate(part, attention_mask=torch.ones_like(part), max_new_tokens=more).tolist()
            for row in rows:
                ids = retokenize(row, checkpoint.tokenizer, checkpoint.tokenizer, special).ids[: length + 1]
                windows.append(Window(len(windows), ids[:-1], 0, ids[1:]))
            advance(len(part))
    network.generation_config = own
    return windows


def _mask(model: Model, count: int) -> list[Window]:
    """A masked model cannot write, so it replays the sample's own lines."""
    checkpoint = model.checkpoint
    rows = checkpoint.tokenizer.ids(replayed_lines()).tolist()
    size = min(LONGEST, checkpoint.context)
    windows = [window for ids in rows for window in masked_windows(0, ids, checkpoint, MASK_EVERY, size)]
    return [windows[index] for index in torch.randperm(len(windows))[:count].tolist()]


@dataclass(frozen=True)
class Replay:
    """Windows of English, and what the model predicted in each before training."""

    model: Model
    windows: Sequence[Window]
    tokens: Sequence[Tensor]
    """For each window, the likeliest ids at each of its targets."""
    probabilities: Sequence[Tensor]
    """Theirs, and then the sum of the other old tokens'."""
    old: Tensor
    """For each row of the head, whether it is a token that is not new."""
    new: frozenset[int]

    @classmethod
    @torch.no_grad()
    def record(cls, model: Model, new: Collection[int], windows: int, length: int, seed: int) -> Self:
        """Prepare for a run of `windows` training windows of `length` tokens."""
        torch.manual_seed(seed)
        network, count = model.network.eval(), min(windows, MOST_WINDOWS)
        old = torch.arange(model.head.size, device=network.device) < len(model.checkpoint.tokenizer.vocabulary.pieces)
        old[list(new)] = False
        length = min(max(length // 4, 2 * _OPENING), LONGEST, length)
        found = _write(model, old, count, length) if model.checkpoint.kind == "causal" else _mask(model, count)
        found.sort(key=lambda window: -len(window.inputs))  # the order in which `batches` yields them
        labels = []
        with progress("Recording its predictions", len(found), " texts") as advance:
            for indexes in model.batches([len(window.inputs) for window in found]):
                states, targets = states_of(model, [found[index] for index in indexes])
                for chunk in model.head.chunks(len(states)):
                    labels.append(_labels(model.head.logits(states[chunk]), targets[chunk], old))
                advance(len(indexes))
        sizes = [len(window.targets) for window in found]
        tokens, probabilities = (torch.split(torch.cat(part), sizes) for part in zip(*labels, strict=True))
        return cls(model, found, tokens, probabilities, old, frozenset(new))

    def loss(self, indexes: Sequence[int], body_trains: bool) -> Tensor:
        """Return the mean KL divergence from the recorded predictions, on a window for each training window."""
        chosen = [index % len(self.windows) for index in indexes]
        windows = [self.windows[index] for index in chosen]
        # If only the new rows train and the text has none of them, the body needs no backward pass.
        with torch.set_grad_enabled(body_trains or not all(self.new.isdisjoint(one.inputs) for one in windows)):
            states = states_of(self.model, windows)[0]
        tokens, wanted = (torch.cat([part[index] for index in chosen]) for part in (self.tokens, self.probabilities))
        weights = torch.cat([torch.full([len(one.targets)], 1 / len(one.targets)) for one in windows]).to(wanted.device)

        def divergence(chunk: slice, logits: Tensor) -> Tensor:
            rest = logits.scatter(-1, tokens[chunk], -torch.inf).masked_fill(~self.old, -torch.inf).logsumexp(-1, True)
            found = torch.cat([logits.gather(-1, tokens[chunk]), rest], -1) - logits.logsumexp(-1, True)
            return (torch.xlogy(wanted[chunk], wanted[chunk]) - wanted[chunk] * found).sum(-1) @ weights[chunk]

        return self.model.head.total(divergence, states) / len(windows)


def _labels(logits: Tensor, targets: Tensor, old: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distribution among the old tokens. Where the text goes on with a new token, that one is the target."""
    probabilities, tokens = logits.masked_fill(~old, -torch.inf).softmax(-1).topk(min(LIKELIEST, int(old.sum()) - 1))
    probabilities = torch.cat([probabilities, (1 - probabilities.sum(-1, keepdim=True)).clamp(min=0)], -1)
    is_new = ~old[targets]
    probabilities[is_new] = 0
    probabilities[is_new, 0], tokens[is_new, 0] = 1, targets[is_new]
    return tokens, probabilities
