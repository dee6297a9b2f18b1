"""The optimiser and the training loop, which is transformers' Trainer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from accelerate.state import AcceleratorState, PartialState  # type: ignore[import-untyped]
from torch import Tensor, nn
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from tokstat.errors import TokstatError
from tokstat.measure.metrics import Row
from tokstat.model.devices import best_device, has_bf16
from tokstat.model.objective import Objective
from tokstat.model.process import restoring
from tokstat.model.saves import Saves
from tokstat.model.settings import Settings
from tokstat.model.student import NewRows
from tokstat.model.training_text import TrainingText
from tokstat.progress import notice, progress

MUON_MOMENTUM = 0.9


def orthogonalize(matrix: Tensor) -> Tensor:
    """Bring a matrix's singular values near 1, by the Newton-Schulz steps of Muon (Jordan et al. 2024)."""
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if has_bf16(matrix.device) else torch.float32)
    for _ in range(5):
        gram = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrix.float()


class RowOptimizer(torch.optim.AdamW):
    """Muon for the new rows, and AdamW for the other weights.

    Hidden states have one dominant direction in common, and Adam wastes its steps on the rows along it. torch's own
    Muon is not used: it computes in bf16, which most CPUs emulate, and Trainer takes only one optimiser.
    """

    def __init__(self, rows: NewRows | None, row_rate: float, weights: Sequence[nn.Parameter], rate: float) -> None:
        groups: list[dict[str, Any]] = [{"params": weights}] if weights else []
        for matrix, change in zip(rows.matrices, rows.changes, strict=True) if rows else ():
            # A step then moves an entry by about `row_rate` standard deviations, whatever the model's scale.
            scale = matrix.detach().std().item() * max(change.shape) ** 0.5
            groups.append({"params": [change], "lr": row_rate * scale, "muon": True})
        super().__init__(groups, lr=rate, weight_decay=0)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group.get("muon"):
                (change,) = group["params"]
                state = self.state[change]
                state["step"] = state.get("step", torch.tensor(0.0)) + 1  # AdamW loads no state without it
                state["momentum"] = MUON_MOMENTUM * state.get("momentum", 0) + change.grad
                change -= group["lr"] * orthogonalize(state["momentum"])
                change.grad = None
        super().step()


class _OneGpuArguments(TrainingArguments):
    """Keeps each process to one GPU. Several GPUs are used through `accelerate launch`, and not DataParallel."""

    @property
    def n_gpu(self) -> int:
        return min(int(super().n_gpu), 1)


@contextmanager
def trainer_arguments(saves: Saves, settings: Settings) -> Iterator[TrainingArguments]:
    """Yield Trainer's arguments, having joined the other processes of `accelerate launch`, if there are any.

    Trainer resets accelerate's process-wide state, which the caller's own `Accelerator` shares, so it is restored.
    """
    device = best_device()
    with restoring(PartialState._shared_state), restoring(AcceleratorState._shared_state):
        yield _OneGpuArguments(
            output_dir=str(saves.staging),
            per_device_train_batch_size=settings.batch_size,
            gradient_accumulation_steps=settings.accumulate,
            warmup_steps=0.05,
            seed=settings.seed % 2**32,
            use_cpu=device.type == "cpu",
            bf16=has_bf16(device),
            save_steps=settings.save_every,
            logging_strategy="no",
            disable_tqdm=True,
            remove_unused_columns=False,
            dataloader_pin_memory=device.type == "cuda",
            ddp_find_unused_parameters=settings.train != "rows",  # a vision tower, or an expert that no token chose
        )


def windows_in_a_step(args: TrainingArguments) -> int:
    """Return the number of windows that one optimiser step trains on, in all processes together."""
    return int(args.train_batch_size * args.gradient_accumulation_steps * args.world_size)


def _wait_for_everyone(args: TrainingArguments) -> None:
    processes: Any = args.distributed_state
    processes.wait_for_everyone()


def start_or_resume(saves: Saves, run: dict[str, Any], force: bool, args: TrainingArguments) -> int:
    """Prepare the folder of saves, and return the step to resume from, or 0."""
    done = saves.resume_from(run, force)
    _wait_for_everyone(args)
    if args.should_save:
        saves.begin(run, resuming=bool(done))
    _wait_for_everyone(args)
    if done:
        notice(f"resuming from step {done:,} of {run['steps']:,}, saved in {saves.folder}.")
    return done


class _MeasureAndSave(TrainerCallback):
    """Measures the held-out text at the start and before each save, and moves each finished save into place.

    The figures go into Trainer's log history, which is part of a save, so a resumed run still has the earlier ones.
    """

    def __init__(self, saves: Saves, measure: Callable[[int], list[Row]], advance: Callable[[int], object]) -> None:
        self.saves, self.measure, self.advance = saves, measure, advance
        self.begun = self.saving = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.begun = True
        if not state.global_step:
            state.log_history += self.measure(0)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)
        # The last step needs no save, since the output is written next.
        control.should_save &= state.global_step < state.max_steps
        if control.should_save:
            state.log_history += self.measure(state.global_step)
            self.saving = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        _wait_for_everyone(args)  # each process writes a file of its own
        if args.should_save:
            self.saves.keep(state.global_step)
        self.saving = False


def run_trainer(
    objective: Objective,
    text: TrainingText,
    settings: Settings,
    args: TrainingArguments,
    saves: Saves,
    done: int,
    measure: Callable[[int], list[Row]],
) -> list[Row]:
    """Train from step `done` to the end, and return the rows that `measure` gave at the start and at each save."""
    student = objective.student
    optimizer = RowOptimizer(student.rows, settings.row_rate, student.weights, settings.learning_rate)
    with progress("Tuning", args.max_steps - done, "step") as advance:
        callback = _MeasureAndSave(saves, measure, advance)
        trainer = Trainer(objective, args, train_dataset=text, optimizers=(optimizer, None), callbacks=[callback])
        trainer.remove_callback(PrinterCallback)
        try:
            trainer.train(resume_from_checkpoint=str(saves.of_step(done)) if done else None)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # safetensors and torch each have their own exception for a failed write or read
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
            if callback.saving:
                raise TokstatError(
                    f"{saves.folder}: the progress cannot be saved ({cause}). If the disk is full, free some space."
                    + saves.resume_hint()
                ) from error
            if done and not callback.begun:
                raise TokstatError(
                    f"{saves.of_step(done)} cannot be resumed from ({cause}). Delete it, and run the command again."
                ) from error
            raise
    return [row for row in trainer.state.log_history if "bits_per_byte" in row]
