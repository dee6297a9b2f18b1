"""Distillation losses, for a student that has its teachers' vocabulary or an extension of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import kl_div, mse_loss

from tokstat.corpus import Corpus
from tokstat.corpus.sampling import read_with_progress
from tokstat.errors import TokstatError
from tokstat.extend.plan import Plan, fingerprint
from tokstat.model.alignment import Alignment, Spelling, cut_differently, respell, retokenize
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.inference import logits_at, padded
from tokstat.progress import notice
from tokstat.tokenizer.base import Tokenizer

Align = Callable[[Sequence[int]], Alignment]
"""Puts a window of the student's tokens into the teacher's."""
HIDDEN_WEIGHT = 2.5
"""Scales the hidden-state loss to about the size of the soft-label loss."""
LEAST_VARIANCE = 1e-6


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


def teacher_alignment(
    teacher: Checkpoint, student: Checkpoint, plan: Plan | None, spelling: Spelling, corpus: Corpus
) -> Align:
    """Choose how the teacher reads a window: token by token, unless the two tokenizers cut the text differently."""
    ours, theirs = student.tokenizer, teacher.tokenizer
    batches = read_with_progress(corpus.batches(), "Comparing the tokenizers", corpus.size)
    # The pieces of a whole-word token hold only for its text alone, whatever the teacher's pattern is.
    if not (spelling and plan and plan.pattern) and not cut_differently(ours, theirs, spelling, batches):
        return partial(respell, spelling=spelling)
    notice(
        f"the teacher {teacher.name} cuts text differently from {student.name}, so it reads the text in its own "
        "tokens, and teaches only where a token of each ends at the same byte."
    )
    special = {id: id for id in (student.start, student.end, ours.vocabulary.unk_id) if id is not None}
    return partial(retokenize, source=ours, target=theirs, special=special)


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
    align: Align
    context: int

    def hidden_states(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last hidden states wherever a student's token and a teacher's end together. See `_read`."""
        return self._read(windows, hidden_at, same_next=False)

    def logits(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits at those of these positions where the teacher's next token begins the student's.

        The soft labels count a student's token towards its first piece. Where the teacher goes on with another token,
        the two write the same text differently, and the labels would teach a token that the student must not predict.
        """
        return self._read(windows, logits_at, same_next=True)

    @torch.no_grad()
    def _read(
        self, windows: Tensor, take: Callable[[Network, dict[str, Tensor], Tensor], Tensor], same_next: bool
    ) -> tuple[Tensor, Tensor]:
        """Run the teacher on the same text in its own tokens. Return its outputs, and a flat mask of their positions.

        A window's last token is only predicted, so it has no position. It does show how the text goes on.
        """
        outputs, used = [], torch.zeros_like(windows[:, :-1], dtype=torch.bool)
        for row, window in enumerate(windows.tolist()):  # one at a time: lengths differ, and padding would be wasted
            aligned = self.align(window)
            firsts, following = [self.spelling.get(id, (id,))[0] for id in window], dict(enumerate(aligned.ids[1:]))
            ends = {
                ours: theirs
                for ours, theirs in aligned.ends.items()
                if ours + 1 < len(window) and (not same_next or following.get(theirs) == firsts[ours + 1])
            }
            ids = aligned.ids[: max(ends.values(), default=0) + 1]
            wanted = torch.zeros(len(ids), dtype=torch.bool, device=windows.device)
            used[row, list(ends)] = wanted[list(ends.values())] = True
            # The text may be longer than the teacher's context. Each further window begins with the start token.
            for begin in range(1, max(2, len(ids)), self.context - 1):
                end = begin + self.context - 1
                inputs = padded([ids[:1] + ids[begin:end]], windows.device)
                places = torch.cat([wanted[:1] & (begin == 1), wanted[begin:end]])
                outputs.append(take(self.network, inputs, places[None]))
        return torch.cat(outputs), used.flatten()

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
    """The mean squared error of the last hidden states, over the variance of the teacher's.

    In both losses, a position that no teacher teaches counts as 0, so the others keep their weight in any batch.
    """

    teacher: Teacher

    def __call__(self, windows: Tensor, hidden: Tensor, logits: Tensor) -> Tensor:
        target, used = self.teacher.hidden_states(windows)
        variance = target.var(dim=0, correction=0).mean()  # the start token's state is always among them
        if not used.all() and variance < LEAST_VARIANCE:  # it is the only one, so the error has no scale
            return logits.new_zeros(())
        error = HIDDEN_WEIGHT * mse_loss(hidden[used].float(), target) / (variance + LEAST_VARIANCE)
        return error * (len(target) / len(used))


class SoftLabelLoss:
    """T² · KL(mean of the teachers' soft labels ‖ the student's), averaged over positions.

    At each position, the mean is of the teachers that teach there.
    """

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

    def __call__(self, windows: Tensor, hidden: Tensor, logits: Tensor) -> Tensor:
        total, count = logits.new_zeros(len(logits), self.shared), logits.new_zeros(len(logits), 1)
        for teacher in self.teachers:
            found, used = teacher.logits(windows)
            total[used] += self._softened(found, not teacher.spelling).exp()
            count[used] += 1
        # Labels that are all 0 add nothing to the divergence.
        mean = total / count.clamp(min=1)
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
