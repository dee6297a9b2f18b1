"""Distillation losses, for a student that has its teachers' vocabulary or an extension of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import kl_div, mse_loss

from tokstat.errors import TokstatError
from tokstat.extend.plan import Plan, fingerprint
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.inference import logits_at, padded
from tokstat.progress import notice
from tokstat.tokenizer.base import Tokenizer

Spelling = Mapping[int, tuple[int, ...]]
"""For each of the student's tokens that the teacher lacks, the teacher's tokens that spell it."""
HIDDEN_WEIGHT = 2.5
"""Scales the hidden-state loss to about the size of the soft-label loss."""


def _is_base(tokenizer: Tokenizer, plan: Plan) -> bool:
    """Tell whether the plan extends this tokenizer, which may have added tokens of its own below the new ids."""
    ids_are_free = plan.replacing or len(tokenizer.vocabulary.pieces) <= min(token.id for token in plan.tokens)
    return ids_are_free and fingerprint(tokenizer, plan.base.size) == plan.base.fingerprint


def teacher_spelling(teacher: Checkpoint, student: Checkpoint, plan: Plan | None) -> Spelling:
    """Return the new tokens' base pieces if the teacher lacks those tokens. Refuse an unrelated vocabulary."""
    teacher.require_causal("a teacher")
    # A fingerprint ignores special tokens, but the teacher must read these two in every window.
    knows_ends = max(student.start, student.end) < teacher.config.get_text_config().vocab_size
    if knows_ends and fingerprint(teacher.tokenizer) == fingerprint(student.tokenizer):
        return {}
    if not (plan and knows_ends and _is_base(teacher.tokenizer, plan)):
        base = f", nor that of its base, {plan.base.name}" if plan else ", which has no extension plan"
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


def hidden_at(network: Network, inputs: dict[str, Tensor], wanted: Tensor) -> Tensor:
    """Return the last hidden states at the positions where `wanted` is true, without running the head."""
    states = []

    def intercept(_: object, args: tuple[Tensor]) -> Tensor:
        states.append(args[0][wanted].float())
        return args[0][:, :0]

    with network.get_output_embeddings().register_forward_pre_hook(intercept):
        network(**inputs, use_cache=False)
    return states[0]


@dataclass(frozen=True)
class Teacher:
    network: Network
    spelling: Spelling
    context: int

    @torch.no_grad()
    def read(self, rows: Tensor, take: Callable[[Network, dict[str, Tensor], Tensor], Tensor] = logits_at) -> Tensor:
        """Run the teacher on the same text in its own tokens, and return its output where each student token ends."""
        outputs = []
        for row in rows.tolist():  # one at a time: respelled rows differ in length, and padding would be wasted
            spelled = [self.spelling.get(id, (id,)) for id in row]
            ids = [id for pieces in spelled for id in pieces]
            wanted = torch.zeros(len(ids), dtype=torch.bool, device=rows.device)
            wanted[[end - 1 for end in accumulate(map(len, spelled))]] = True
            # Respelled text may be longer than the teacher's context. Each further window begins with the start token.
            for begin in range(1, max(2, len(ids)), self.context - 1):
                end = begin + self.context - 1
                inputs = padded([ids[:1] + ids[begin:end]], rows.device)
                places = torch.cat([wanted[:1] & (begin == 1), wanted[begin:end]])
                outputs.append(take(self.network, inputs, places[None]))
        return torch.cat(outputs)

    def is_base_of(self, student: Network) -> bool:
        """Tell whether the two differ only in their embedding and head, so that their hidden states are comparable."""
        ours, theirs = _body(self.network), _body(student)
        same = len(ours) == len(theirs) and all(map(torch.equal, map(Tensor.float, ours), map(Tensor.float, theirs)))
        return bool(self.spelling) and same


def _body(network: Network) -> list[Tensor]:
    """Return all weights except the embedding, the head and LoRA's, which have no effect before training."""
    rows = [network.get_input_embeddings().weight, *network.get_output_embeddings().parameters()]
    named = network.named_parameters()
    return [weight for name, weight in named if ".lora_" not in name and all(weight is not other for other in rows)]


@dataclass(frozen=True)
class HiddenStateLoss:
    """The mean squared error of the last hidden states, over the variance of the teacher's."""

    teacher: Teacher

    def __call__(self, inputs: Tensor, hidden: Tensor, logits: Tensor) -> Tensor:
        target = self.teacher.read(inputs, hidden_at)
        return HIDDEN_WEIGHT * mse_loss(hidden.float(), target) / (target.var(dim=0, correction=0).mean() + 1e-6)


class SoftLabelLoss:
    """T² · KL(mean of the teachers' soft labels ‖ the student's), averaged over positions."""

    def __init__(self, teachers: Sequence[Teacher], tokens: int, temperature: float) -> None:
        self.teachers, self.temperature = teachers, temperature
        spelling = max((teacher.spelling for teacher in teachers), key=len)
        device = teachers[0].network.device
        self.new = torch.tensor(list(spelling), dtype=torch.long, device=device)
        self.first = torch.tensor([pieces[0] for pieces in spelling.values()], dtype=torch.long, device=device)
        # Leave out a matrix's padding rows: they stand for no token, and models differ in how many they have.
        rows = [len(teacher.network.get_output_embeddings().weight) for teacher in teachers]
        self.shared = min(tokens, *rows, *spelling)

    def _softened(self, logits: Tensor, extended: bool) -> Tensor:
        """Return softened log probabilities of the shared ids. A new token counts towards its first base piece."""
        shared = logits[:, : self.shared]
        if extended and len(self.new):
            # Sum before softening, so that a student that equals its teacher has zero loss.
            top = logits.detach().amax(dim=-1, keepdim=True)
            summed = (shared - top).exp().index_add(-1, self.first, (logits[:, self.new] - top).exp())
            shared = (summed + 1e-30).log()
        return (shared / self.temperature).log_softmax(-1)

    def __call__(self, inputs: Tensor, hidden: Tensor, logits: Tensor) -> Tensor:
        soft = [self._softened(teacher.read(inputs), not teacher.spelling).exp() for teacher in self.teachers]
        mean = torch.stack(soft).mean(dim=0)
        return self.temperature**2 * kl_div(self._softened(logits, True), mean, reduction="batchmean")


DistillationLoss = HiddenStateLoss | SoftLabelLoss


def distillation_loss(
    teachers: Sequence[Teacher], student: Network, tokens: int, temperature: float
) -> DistillationLoss | None:
    """Choose the loss. Hidden states train slightly better, but are comparable only with the student's own base."""
    if len(teachers) == 1 and teachers[0].is_base_of(student):
        notice("the teacher is the student's own base, so its hidden states are the target, with no temperature.")
        return HiddenStateLoss(teachers[0])
    return SoftLabelLoss(teachers, tokens, temperature) if teachers else None
