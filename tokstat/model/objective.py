"""The loss that `tune` lowers."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tokstat.errors import TokstatError
from tokstat.model.distillation import DistillationLoss, HiddenStateLoss, SoftLabelLoss
from tokstat.model.replay import Replay
from tokstat.model.student import Student

MASKED_SHARE = 0.15
_IGNORED = -100


class Objective(nn.Module):
    """α · CE + (1 − α) · distillation + the replay's divergence, as a module for Trainer.

    Its only parameters are those that train, so Trainer saves and synchronises nothing else.
    """

    def __init__(
        self,
        student: Student,
        distillation: DistillationLoss | None,
        alpha: float,
        replay: Replay | None = None,
        replay_weight: float = 0,
    ) -> None:
        super().__init__()
        self.trainable = nn.ParameterList([*student.weights, *(student.rows.changes if student.rows else ())])
        self.student, self.distillation, self.alpha = student, distillation, alpha if distillation else 1
        self.replay, self.replay_weight = replay, replay_weight
        self.head, self.body_trains = student.model.head, bool(student.weights)
        self.ordinary = torch.from_numpy(~student.checkpoint.tokenizer.vocabulary.special).to(student.network.device)

    def forward(self, ids: Tensor, index: Tensor | None = None) -> dict[str, Tensor]:
        """`ids` has a window in each row, and `index` has their numbers."""
        self.student.network.train()
        loss = self._masked_loss(ids) if self.student.checkpoint.kind == "masked" else self._causal_loss(ids)
        if self.replay and index is not None:
            loss = loss + self.replay_weight * self.replay.loss(index.tolist(), self.body_trains)
        if not loss.isfinite():
            raise TokstatError("the loss is no longer finite. Lower --row-rate or --learning-rate, and add --force.")
        return {"loss": loss}

    def _causal_loss(self, ids: Tensor) -> Tensor:
        inputs, targets, checkpoint = ids[:, :-1], ids[:, 1:].flatten(), self.student.checkpoint
        states = self.head.states({"input_ids": inputs}, torch.ones_like(inputs, dtype=torch.bool))
        if checkpoint.start != checkpoint.end:  # the start token is never a target, unless it is also the end token
            targets = targets.masked_fill(targets == checkpoint.start, _IGNORED)
        soft = self.distillation.on(ids) if isinstance(self.distillation, SoftLabelLoss) else None

        def chunk_loss(chunk: slice, logits: Tensor) -> Tensor:
            loss = self.alpha * cross_entropy(logits, targets[chunk], ignore_index=_IGNORED, reduction="sum")
            return loss + (1 - self.alpha) * soft(chunk, logits) if soft else loss

        # Divide by all positions, so that a token has the same weight however a step is split among processes.
        loss = self.head.total(chunk_loss, states) / len(targets)
        if isinstance(self.distillation, HiddenStateLoss):
            loss = loss + (1 - self.alpha) * self.distillation(ids, states)
        return loss

    def _masked_loss(self, ids: Tensor) -> Tensor:
        """BERT's task: predict 15% of the tokens, of which 80% are masked, 10% are replaced at random and 10% stay."""
        ordinary = self.ordinary[ids]
        count = max(1, round(MASKED_SHARE * int(ordinary.sum())))
        places = (torch.rand(ids.shape, device=ids.device) + ordinary).flatten().topk(count).indices
        chosen = torch.zeros(ids.numel(), dtype=torch.bool, device=ids.device).index_fill(0, places, True).view_as(ids)
        draw, others = torch.rand(ids.shape, device=ids.device), self.ordinary.nonzero().flatten()
        inputs = torch.where(chosen & (draw > 0.9), others[torch.randint_like(ids, len(others))], ids)
        inputs = inputs.masked_fill(chosen & (draw < 0.8), self.student.checkpoint.masking[1])
        states, targets = self.head.states({"input_ids": inputs}, chosen), ids[chosen]
        total = self.head.total(lambda chunk, logits: cross_entropy(logits, targets[chunk], reduction="sum"), states)
        return total / count
