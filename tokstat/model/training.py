"""The training loop, on transformers' Trainer, and the saved state that it resumes from."""

import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from tokstat.atomic import write_file
from tokstat.errors import TokstatError
from tokstat.export.source import read_json
from tokstat.feedback import notice, progress
from tokstat.model.distillation import Distillation
from tokstat.model.rows import RowOptimizer
from tokstat.model.settings import Settings
from tokstat.model.student import Student
from tokstat.model.training_text import TrainingText
from tokstat.result import Row

RUN_FILE = "tune.json"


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


def arguments(state: Path, settings: Settings, save_every: int) -> TrainingArguments:
    """Making them also joins the other processes of `accelerate launch`."""
    gpu = torch.cuda.is_available()
    made = TrainingArguments(
        output_dir=str(state),
        per_device_train_batch_size=settings.batch_size,
        gradient_accumulation_steps=settings.accumulate,
        warmup_steps=0.05,
        seed=settings.seed % 2**32,
        use_cpu=not gpu,
        bf16=gpu and torch.cuda.is_bf16_supported(including_emulation=False),
        save_steps=save_every,
        save_total_limit=2,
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


def _whole_saves(state: Path) -> dict[int, Path]:
    """By step. Trainer writes its own state last, so a save that was cut short has none."""
    saves = {}
    for path in state.glob("checkpoint-*/trainer_state.json"):
        try:
            saves[json.loads(path.read_bytes())["global_step"]] = path.parent
        except ValueError:
            continue
    return saves


def open_state(state: Path, run: dict[str, Any], force: bool, made: TrainingArguments) -> Path | None:
    """The save to resume from, if `state` holds an interrupted run with the same inputs and settings."""
    saved = read_json(state / RUN_FILE) if (state / RUN_FILE).is_file() else None
    is_ours = saved is not None and not (state / "config.json").exists()  # a finished checkpoint has a RUN_FILE too
    if not is_ours and state.exists() and (not state.is_dir() or any(state.iterdir())):
        raise TokstatError(f"{state} is in the way: tune keeps its progress there. Move it, or choose another -o.")
    saves = _whole_saves(state)
    if saved and saves and saved != run and not force:
        changed = ", ".join(name for name in run if run[name] != saved.get(name))
        raise TokstatError(
            f"{state} holds an interrupted run that differs in {changed}. Repeat that run's command to resume it, "
            "or add --force to discard it."
        )
    resume = saves[max(saves)] if saves and saved == run else None
    processes: Any = made.distributed_state
    processes.wait_for_everyone()
    if made.should_save:
        for path in set(state.glob("checkpoint-*")) - set(saves.values() if resume else ()):
            shutil.rmtree(path)
        write_file(state / RUN_FILE, json.dumps(run, indent=2).encode())
    processes.wait_for_everyone()
    if resume:
        notice(f"resuming from step {max(saves):,} of {run['steps']:,}, saved in {state}.")
    return resume


class _Reporter(TrainerCallback):
    """Held-out figures go into Trainer's history, which is saved, so that a resumed run still has the earlier ones."""

    def __init__(self, measure: Callable[[int], list[Row]], advance: Callable[[int], object]) -> None:
        self.measure, self.advance = measure, advance

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.global_step:
            state.log_history += self.measure(0)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)
        if control.should_save and state.global_step < state.max_steps:
            state.log_history += self.measure(state.global_step)
        # The last step is followed by the checkpoint itself.
        control.should_save &= state.global_step < state.max_steps


def run_trainer(
    objective: Objective,
    text: TrainingText,
    settings: Settings,
    made: TrainingArguments,
    resume: Path | None,
    measure: Callable[[int], list[Row]],
) -> list[Row]:
    """Train, and return what `measure` gave at the start and at each save."""
    student = objective.student
    optimizer = RowOptimizer(student.rows, settings.row_rate, student.weights, settings.learning_rate)
    done = int(resume.name.removeprefix("checkpoint-")) if resume else 0
    with progress("Tuning", made.max_steps - done, "step") as advance:
        reporter = _Reporter(measure, advance)
        trainer = Trainer(objective, made, train_dataset=text, optimizers=(optimizer, None), callbacks=[reporter])
        trainer.remove_callback(PrinterCallback)
        trainer.train(resume_from_checkpoint=str(resume) if resume else None)
    return [row for row in trainer.state.log_history if "bits_per_byte" in row]
