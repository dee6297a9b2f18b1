"""Teachers' soft labels, for a student with their vocabulary or with an extension of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from tokstat.errors import TokstatError
from tokstat.extend.plan import Plan, fingerprint
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.likelihood import logits_at, padded

Spelling = Mapping[int, tuple[int, ...]]
"""The teacher's ids for each of the student's that the teacher lacks."""


def teacher_spelling(teacher: Checkpoint, student: Checkpoint, plan: Plan | None) -> Spelling:
    """Empty for a teacher with the student's vocabulary; the new tokens' base pieces for the student's base."""
    teacher.require_causal("a teacher")
    vocabulary = fingerprint(teacher.tokenizer)
    # A fingerprint passes over control tokens, and these two are in every window.
    if max(student.start, student.end) >= teacher.config.get_text_config().vocab_size:
        vocabulary = ""
    if vocabulary == fingerprint(student.tokenizer):
        return {}
    if not plan or vocabulary != plan.base.fingerprint:
        base = f", nor that of its base, {plan.base.name}" if plan else ", which is no export of an extension"
        raise TokstatError(
            f"the teacher {teacher.name} does not have the vocabulary of {student.name}{base}. Their tokens cannot be "
            "aligned. Choose a teacher with the student's tokenizer, or the model that the student was exported from."
        )
    if plan.replacing:
        raise TokstatError(
            f"{student.name} was extended with --replace, so it lacks tokens of its base {teacher.name} and their "
            "positions do not align. Tune it without this teacher."
        )
    return {token.id: token.pieces for token in plan.tokens}


@dataclass(frozen=True)
class Teacher:
    network: Network
    spelling: Spelling
    context: int

    @torch.no_grad()
    def logits(self, rows: Tensor) -> Tensor:
        """What the teacher predicts after each of the student's tokens, having read the same text in its own."""
        logits = []
        for row in rows.tolist():  # one at a time: respelled rows differ in length, and padding would be wasted
            spelled = [self.spelling.get(id, (id,)) for id in row]
            ids = [id for pieces in spelled for id in pieces]
            wanted = torch.zeros(len(ids), dtype=torch.bool, device=rows.device)
            wanted[[end - 1 for end in accumulate(map(len, spelled))]] = True
            # Respelled text may outgrow the teacher's context. It then reads on from the start token.
            for begin in range(1, max(2, len(ids)), self.context - 1):
                end = begin + self.context - 1
                inputs = padded([ids[:1] + ids[begin:end]], rows.device)
                places = torch.cat([wanted[:1] & (begin == 1), wanted[begin:end]])
                logits.append(logits_at(self.network, inputs, places[None]))
        return torch.cat(logits)


class Distillation:
    """T² · KL(mean of the teachers' soft labels ‖ the student's), averaged over positions."""

    def __init__(self, teachers: Sequence[Teacher], tokens: int, temperature: float) -> None:
        self.teachers, self.temperature = teachers, temperature
        spelling = max((teacher.spelling for teacher in teachers), key=len)
        device = teachers[0].network.device
        self.new = torch.tensor(list(spelling), dtype=torch.long, device=device)
        self.first = torch.tensor([pieces[0] for pieces in spelling.values()], dtype=torch.long, device=device)
        # Rows that only pad a matrix out stand for no token, and models differ in how many they have.
        rows = [len(teacher.network.get_output_embeddings().weight) for teacher in teachers]
        self.shared = min(tokens, *rows, *spelling)

    def _softened(self, logits: Tensor, extended: bool) -> Tensor:
        """Log probabilities over the shared ids. A new token's goes to its first base piece."""
        shared = logits[:, : self.shared]
        if extended and len(self.new):
            # Summed before softening: only then does a student that equals its teacher have no loss.
            top = logits.detach().amax(dim=-1, keepdim=True)
            summed = (shared - top).exp().index_add(-1, self.first, (logits[:, self.new] - top).exp())
            shared = (summed + 1e-30).log()
        return (shared / self.temperature).log_softmax(-1)

    def __call__(self, inputs: Tensor, logits: Tensor) -> Tensor:
        soft = [self._softened(teacher.logits(inputs), not teacher.spelling).exp() for teacher in self.teachers]
        mean = torch.stack(soft).mean(dim=0)
        return self.temperature**2 * kl_div(self._softened(logits, True), mean, reduction="batchmean")
