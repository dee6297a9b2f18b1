"""The training loop, on transformers' Trainer."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from tokstat.errors import TokstatError
from tokstat.measure.metrics import Row
from tokstat.model.distillation import Distillation
from tokstat.model.rows import RowOptimizer
from tokstat.model.saves import Saves
from tokstat.model.settings import Settings
from tokstat.model.student import Student
from tokstat.model.training_text import TrainingText
from tokstat.progress import notice, progress


class Objective(nn.Module):
    """α · CE + (1 − α) · distillation. It owns only what trains, so Trainer saves and synchronises nothing else."""

    def __init__(self, student: Student, distillation: Distillation | None, alpha: float) -> None:
        super().__init__()
        self.trainable = nn.ParameterList([*student.weights, *(student.rows.changes if student.rows else ())])
        self.student, self.distillation, self.alpha = student, distillation, alpha

    def forward(self, ids: Tensor) -> dict[str, Tensor]:
        inputs, targets, checkpoint = ids[:, :-1], ids[:, 1:], self.student.checkpoint
        network, states = self.student.network.train(), []
        with network.get_output_embeddings().register_forward_pre_hook(lambda _, given: states.append(given[0])):
            logits = network(input_ids=inputs, use_cache=False).logits.flatten(0, 1).float()
        # A start token that is not also the end token is given, never predicted.
        given = checkpoint.start if checkpoint.start != checkpoint.end else -1
        # Over all positions, given or not: a token then weighs the same however a step is shared among processes.
        loss = cross_entropy(logits, targets.flatten(), ignore_index=given, reduction="sum") / targets.numel()
        if self.distillation:
            loss = self.alpha * loss + (1 - self.alpha) * self.distillation(inputs, states[0].flatten(0, 1), logits)
        if not loss.isfinite():
            raise TokstatError("the loss is no longer finite. Lower --row-rate or --learning-rate, and add --force.")
        return {"loss": loss}


def arguments(saves: Saves, settings: Settings, save_every: int) -> TrainingArguments:
    """Making them also joins the other processes of `accelerate launch`."""
    gpu = torch.cuda.is_available()
    made = TrainingArguments(
        output_dir=str(saves.staging),
        per_device_train_batch_size=settings.batch_size,
        gradient_accumulation_steps=settings.accumulate,
        warmup_steps=0.05,
        seed=settings.seed % 2**32,
        use_cpu=not gpu,
        bf16=gpu and torch.cuda.is_bf16_supported(including_emulation=False),
        save_steps=save_every,
        logging_strategy="no",
        disable_tqdm=True,
        remove_unused_columns=False,
        ddp_find_unused_parameters=settings.train != "rows",  # a vision tower, or an expert that no token chose
    )
    made._n_gpu = min(made.n_gpu, 1)  # several GPUs are for `accelerate launch`, and not for DataParallel
    return made


def steps_in_a_pass(text: TrainingText, made: TrainingArguments) -> int:
    windows: int = made.train_batch_size * made.gradient_accumulation_steps * made.world_size
    return math.ceil(len(text) / windows)


def _wait_for_everyone(made: TrainingArguments) -> None:
    processes: Any = made.distributed_state
    processes.wait_for_everyone()


def begin(saves: Saves, run: dict[str, Any], force: bool, made: TrainingArguments) -> int:
    """The step to resume from, or 0."""
    done = saves.resume_from(run, force)
    _wait_for_everyone(made)
    if made.should_save:
        saves.begin(run, resuming=bool(done))
    _wait_for_everyone(made)
    if done:
        notice(f"resuming from step {done:,} of {run['steps']:,}, saved in {saves.folder}.")
    return done


class _Reporter(TrainerCallback):
    """Held-out figures go into Trainer's history, which is saved, so that a resumed run still has the earlier ones."""

    def __init__(self, saves: Saves, measure: Callable[[int], list[Row]], advance: Callable[[int], object]) -> None:
        self.saves, self.measure, self.advance = saves, measure, advance
        self.begun = self.saving = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.begun = True
        if not state.global_step:
            state.log_history += self.measure(0)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)
        # The last step is followed by the checkpoint itself.
        control.should_save &= state.global_step < state.max_steps
        if control.should_save:
            state.log_history += self.measure(state.global_step)
            self.saving = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        _wait_for_everyone(args)  # each process writes a file of its own
        if args.should_save:
            self.saves.keep(state.global_step)
        self.saving = False


def how_to_resume(saves: Saves) -> str:
    """A sentence, with a leading space, for a run that stops; empty if it has saved nothing."""
    steps = saves.steps()
    return f" The same command then resumes from step {steps[-1]:,}." if steps else ""


def run_trainer(
    objective: Objective,
    text: TrainingText,
    settings: Settings,
    made: TrainingArguments,
    saves: Saves,
    done: int,
    measure: Callable[[int], list[Row]],
) -> list[Row]:
    """Train on from step `done`, and return what `measure` gave at the start and at each save."""
    student = objective.student
    optimizer = RowOptimizer(student.rows, settings.row_rate, student.weights, settings.learning_rate)
    with progress("Tuning", made.max_steps - done, "step") as advance:
        reporter = _Reporter(saves, measure, advance)
        trainer = Trainer(objective, made, train_dataset=text, optimizers=(optimizer, None), callbacks=[reporter])
        trainer.remove_callback(PrinterCallback)
        try:
            trainer.train(resume_from_checkpoint=str(saves.of_step(done)) if done else None)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # safetensors and torch each report a failed write or read in a type of their own
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
            if reporter.saving:
                raise TokstatError(
                    f"{saves.folder}: the progress cannot be saved ({cause}). If the disk is full, free some space."
                    + how_to_resume(saves)
                ) from error
            if done and not reporter.begun:
                raise TokstatError(
                    f"{saves.of_step(done)} cannot be resumed from ({cause}). Delete it, and run the command again."
                ) from error
            raise
    return [row for row in trainer.state.log_history if "bits_per_byte" in row]
