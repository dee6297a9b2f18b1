"""Distillation losses, for a student that has its teachers' vocabulary or one that `export` made from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import kl_div, mse_loss

from tokstat.corpus import Corpus
from tokstat.corpus.sampling import read_with_progress
from tokstat.errors import TokstatError
from tokstat.export.row_map import Change, RowMap, new_pieces
from tokstat.extend.plan import Plan, fingerprint
from tokstat.model.alignment import Alignment, Spelling, cut_differently, respell, retokenize
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.inference import Model, padded
from tokstat.progress import notice
from tokstat.tokenizer.base import Tokenizer

Align = Callable[[Sequence[int]], Alignment]
"""Puts a window of the student's tokens into the teacher's."""
HIDDEN_WEIGHT = 2.5
"""Scales the hidden-state loss to about the size of the soft-label loss."""
LEAST_VARIANCE = 1e-6


def _is_base(tokenizer: Tokenizer, change: Change) -> bool:
    """Tell whether the student was made from this tokenizer, which may have added tokens of its own."""
    if isinstance(change, RowMap):
        return fingerprint(tokenizer, change.base_size) == change.base_fingerprint
    ids_are_free = change.replacing or len(tokenizer.vocabulary.pieces) <= min(token.id for token in change.tokens)
    return ids_are_free and fingerprint(tokenizer, change.base.size) == change.base.fingerprint


def teacher_spelling(teacher: Checkpoint, student: Checkpoint, change: Change | None) -> Spelling:
    """Return the teacher's ids for each token that it lacks or numbers differently. Refuse an unrelated vocabulary."""
    student.require("learning from a teacher", "causal")
    teacher.require("a teacher", "causal")

    def knows_ends(spelling: Spelling) -> bool:
        """A fingerprint ignores special tokens, but the teacher must read these two in every window."""
        rows = teacher.config.get_text_config().vocab_size
        return all(min(spelling.get(id, (id,)), default=rows) < rows for id in (student.start, student.end))

    if fingerprint(teacher.tokenizer) == fingerprint(student.tokenizer) and knows_ends({}):
        return {}
    kept = {id: (base_id,) for id, base_id in change.kept.items()} if isinstance(change, RowMap) else {}
    if change and _is_base(teacher.tokenizer, change) and knows_ends(spelling := kept | new_pieces(change)):
        return spelling
    base = ", nor that of its base" if change else ", which `tokstat export` did not write"
    raise TokstatError(
        f"the teacher {teacher.name} does not have the vocabulary of {student.name}{base}. Their tokens cannot be "
        "aligned. Choose a teacher with the student's tokenizer, or the model that the student was exported from."
    )


def teacher_alignment(
    teacher: Checkpoint, student: Checkpoint, change: Change | None, spelling: Spelling, corpus: Corpus
) -> Align:
    """Choose how the teacher reads a window: token by token, unless the two tokenizers cut the text differently."""
    ours, theirs = student.tokenizer, teacher.tokenizer
    batches = read_with_progress(corpus.batches(), "Comparing the tokenizers", corpus.size)
    # Only if the student has all of the teacher's tokens and its pattern do a token's pieces hold in any text.
    only_adds = not spelling or (isinstance(change, Plan) and not change.pattern and not change.replacing)
    if only_adds and not cut_differently(ours, theirs, spelling, batches):
        return partial(respell, spelling=spelling)
    notice(
        f"the teacher {teacher.name} cuts text differently from {student.name}, so it reads the text in its own "
        "tokens, and teaches only where a token of each ends at the same byte."
    )
    ids = {student.start, student.end, *ours.vocabulary.special.nonzero()[0].tolist()}
    special = {id: (spelling.get(id, (id,)) or (teacher.start,))[0] for id in ids}
    return partial(retokenize, source=ours, target=theirs, special=special)


@dataclass(frozen=True)
class Teacher:
    model: Model
    spelling: Spelling
    align: Align

    def first_piece(self, id: int) -> int:
        """Return the teacher's token that begins one of the student's, or -1 if it has none."""
        first = (self.spelling.get(id, (id,)) or (-1,))[0]
        return first if first < self.model.head.size else -1

    @torch.no_grad()
    def states(self, windows: Tensor, same_next: bool = False) -> tuple[Tensor, Tensor]:
        """Run the teacher on the same text in its own tokens. Return its hidden states, and a flat mask of positions.

        They are the positions where a student's token and a teacher's end together. A window's last token is only
        predicted, so it has none. With `same_next`, the teacher's next token must also begin the student's: soft labels
        count a token towards its first piece, and elsewhere would teach a token that the student must not predict.
        """
        outputs, used = [], torch.zeros_like(windows[:, :-1], dtype=torch.bool)
        head, context = self.model.head, self.model.checkpoint.context
        for row, window in enumerate(windows.tolist()):  # one at a time: lengths differ, and padding would be wasted
            aligned = self.align(window)
            firsts, following = list(map(self.first_piece, window)), dict(enumerate(aligned.ids[1:]))
            ends = {
                ours: theirs
                for ours, theirs in aligned.ends.items()
                if ours + 1 < len(window) and (not same_next or following.get(theirs) == firsts[ours + 1])
            }
            # A chat may have special tokens that the teacher lacks. It reads the start token in their place.
            ids = [id if id < head.size else aligned.ids[0] for id in aligned.ids[: max(ends.values(), default=0) + 1]]
            wanted = torch.zeros(len(ids), dtype=torch.bool, device=windows.device)
            used[row, list(ends)] = wanted[list(ends.values())] = True
            # The text may be longer than the teacher's context. Each further window begins with the start token.
            for begin in range(1, max(2, len(ids)), context - 1):
                end = begin + context - 1
                inputs = padded([ids[:1] + ids[begin:end]], windows.device)
                places = torch.cat([wanted[:1] & (begin == 1), wanted[begin:end]])
                outputs.append(head.states(inputs, places[None]))
        return torch.cat(outputs), used.flatten()

    def is_base_of(self, student: Network) -> bool:
        """Tell whether the two differ only in their embedding and head, so that their hidden states are comparable."""
        ours, theirs = _body(self.model.network), _body(student)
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

    def __call__(self, windows: Tensor, hidden: Tensor) -> Tensor:
        states, used = self.teacher.states(windows)
        target = states.float()
        variance = target.var(dim=0, correction=0).mean()  # the start token's state is always among them
        if not used.all() and variance < LEAST_VARIANCE:  # it is the only one, so the error has no scale
            return target.new_zeros(())
        error = HIDDEN_WEIGHT * mse_loss(hidden[used].float(), target) / (variance + LEAST_VARIANCE)
        return error * (len(target) / len(used))


class SoftLabelLoss:
    """T² · KL(mean of the teachers' soft labels ‖ the student's), summed over positions.

    At each position, the mean is of the teachers that teach there. The labels are over the teachers' tokens that begin
    one of the student's. That leaves out a matrix's padding rows, of which models have different numbers.
    """

    def __init__(self, teachers: Sequence[Teacher], tokens: int, temperature: float) -> None:
        self.teachers, self.temperature = teachers, temperature
        coarsest = max(teachers, key=lambda teacher: len(teacher.spelling))
        tokens = min([tokens, *(teacher.model.head.size for teacher in teachers if not teacher.spelling)])
        first = torch.tensor(list(map(coarsest.first_piece, range(tokens))), device=coarsest.model.network.device)
        rows = min(teacher.model.head.size for teacher in teachers if bool(teacher.spelling) == bool(coarsest.spelling))
        self.known = ((first >= 0) & (first < rows)).nonzero().flatten()
        self.shared, self.classes = torch.unique(first[self.known], return_inverse=True)

    def _softened(self, logits: Tensor, as_student: bool) -> Tensor:
        """Return softened log probabilities of the shared tokens. A student's token counts towards its first piece."""
        if not as_student:
            shared = logits[:, self.shared]
        elif len(self.known) == len(self.shared):
            shared = logits[:, self.known[self.classes.argsort()]]
        else:
            # Sum before softening, so that a student that equals its teacher has zero loss.
            odds = (logits[:, self.known] - logits.detach().amax(dim=-1, keepdim=True)).exp()
            shared = (odds.new_zeros(len(odds), len(self.shared)).index_add(-1, self.classes, odds) + 1e-30).log()
        return (shared / self.temperature).log_softmax(-1)

    def on(self, windows: Tensor) -> Callable[[slice, Tensor], Tensor]:
        """Run the teachers' bodies. Return the loss of a chunk of positions, given the student's logits there."""
        read = [(teacher, *teacher.states(windows, same_next=True)) for teacher in self.teachers]

        def loss(chunk: slice, logits: Tensor) -> Tensor:
            total, count = logits.new_zeros(len(logits), len(self.shared)), logits.new_zeros(len(logits), 1)
            for teacher, states, used in read:
                if len(part := states[int(used[: chunk.start].sum()) : int(used[: chunk.stop].sum())]):
                    total[used[chunk]] += self._softened(teacher.model.head.logits(part), not teacher.spelling).exp()
                    count[used[chunk]] += 1
            # Labels that are all 0 add nothing to the divergence.
            mean = total / count.clamp(min=1)
            return self.temperature**2 * kl_div(self._softened(logits, True), mean, reduction="sum")

        return loss


DistillationLoss = HiddenStateLoss | SoftLabelLoss


def distillation_loss(
    teachers: Sequence[Teacher], student: Network, tokens: int, temperature: float
) -> DistillationLoss | None:
    """Choose the loss. Hidden states train slightly better, but are comparable only with the student's own base."""
    if len(teachers) == 1 and teachers[0].is_base_of(student):
        notice("the teacher is the student's own base, so its hidden states are the target, with no temperature.")
        return HiddenStateLoss(teachers[0])
    return SoftLabelLoss(teachers, tokens, temperature) if teachers else None
