"""One run of `tune`: open the models and the text, train, compare with the base, and write the checkpoint."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from transformers import TrainingArguments

from tokstat.errors import TokstatError
from tokstat.export.card import write_card
from tokstat.export.origin import Origin, origin_of
from tokstat.export.row_map import Change, RowMap, new_pieces
from tokstat.extend.neighbours import ENGLISH
from tokstat.files import check_space, new_folder
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.model import training, tune_summary
from tokstat.model.alignment import Spelling
from tokstat.model.beside_base import Reference, open_base, other_languages
from tokstat.model.checkpoints import Checkpoint, open_checkpoint
from tokstat.model.distillation import Teacher, distillation_loss, teacher_alignment, teacher_spelling
from tokstat.model.inference import Model
from tokstat.model.objective import Objective
from tokstat.model.replay import Replay
from tokstat.model.saves import RUN_FILE, Saves
from tokstat.model.settings import DEFAULT_CONTEXT, DEFAULT_REPLAY, Job, Settings
from tokstat.model.student import Student, change_of, load_student, with_config
from tokstat.model.tasks import Outcome, bits_per_byte, hash_json
from tokstat.model.training_text import TrainingText, read_training_text
from tokstat.progress import notice
from tokstat.result import Result
from tokstat.tokenizer.configs import write_json


def _open_student(job: Job, settings: Settings) -> tuple[Checkpoint, Change | None]:
    source = open_checkpoint(job.checkpoint)
    if job.from_config:
        source = with_config(source, job.from_config)
    source.require("tune", "causal", "masked")
    if not new_pieces(change := change_of(source)) and settings.train == "rows":
        cause = "every token kept its row" if change else "it is not a folder that `tokstat export` wrote"
        raise TokstatError(
            f"{source.name} has no new rows to train: {cause}. Export an extension first, or add --train lora or "
            "--train all."
        )
    return source, change


def _replay_weight(job: Job, change: Change | None, text: TrainingText) -> float:
    """English is held still, unless it is what is being trained or the model's own English is not yet there."""
    if job.replay is not None:
        return job.replay
    has_new_tokenizer = isinstance(change, RowMap) and bool(change.pieces)
    is_english = all(row["language"] == ENGLISH for row in text.shares)
    return 0 if job.from_config or has_new_tokenizer or is_english else DEFAULT_REPLAY


@dataclass(frozen=True)
class _Run:
    """A job whose inputs have been opened and checked. No weights are loaded yet."""

    job: Job
    settings: Settings
    """With the steps, the length and the replay weight that the corpus and the model settled."""
    source: Checkpoint
    change: Change | None
    origin: Origin
    base: Checkpoint | None
    teachers: list[tuple[Checkpoint, Spelling]]
    text: TrainingText

    @property
    def languages(self) -> list[str]:
        return [row["language"] for row in self.text.shares]

    def signature(self, processes: int) -> dict[str, Any]:
        job, source = self.job, self.source
        return sign(
            model=hash_json(source.config.to_json_string()) if job.from_config else source.identity,
            teachers=[teacher.identity for teacher, _ in self.teachers] or None,
            corpus_hash=self.text.digest,
            **{"sampling": str(job.sampling)} if self.text.mixed else {},
            **job.held_out.signature() if job.held_out else {},
            **self.settings.signature(),
            processes=processes,
        )


def _prepare(job: Job, settings: Settings, args: TrainingArguments) -> _Run:
    source, change = _open_student(job, settings)
    origin = origin_of(source.files)
    teachers = [(one, teacher_spelling(one, source, change)) for one in map(open_checkpoint, job.teachers)]
    base = open_base(source, origin, job.base)
    held_out = job.held_out.batches if job.held_out else settings.held_out_segments
    text = read_training_text(job.corpus, source, settings.length, held_out, job.sampling)
    args.max_steps = settings.steps or math.ceil(len(text) / training.windows_in_a_step(args))
    if args.max_steps == 1:
        args.warmup_steps = 0  # warm-up starts at a rate of 0, so the only step would change nothing
    settings = replace(settings, steps=args.max_steps, length=text.length, replay=_replay_weight(job, change, text))
    return _Run(job, settings, source, change, origin, base, teachers, text)


def run_job(job: Job, settings: Settings, args: TrainingArguments, saves: Saves) -> Result:
    run = _prepare(job, settings, args)
    signature, windows = run.signature(args.world_size), args.max_steps * training.windows_in_a_step(args)
    saves.resume_from(signature, job.force)  # refuses another run's saves before any model is loaded
    student, reference = _load(run, args)
    objective = _objective(run, student, min(windows, len(run.text)))
    done = training.start_or_resume(saves, signature, job.force, args)
    rows, last = _train(objective, run.text, run.settings, args, saves, done)
    details: Row = {
        "output": str(job.output),
        "trained_parameters": sum(weight.numel() for weight in objective.trainable),
        "trained_tokens": windows * run.text.length,
        "chats": run.text.chats,
        "base": run.base and run.base.name,
        "beside_base": reference.compare(student.model, last, run.languages, settings.seed) if reference else [],
        **({"mixture": run.text.shares} if len(run.languages) > 1 else {}),
    }
    measured = job.held_out.corpus if job.held_out else job.corpus
    views = [tune_summary.progress_view(rows, measured.title, run.source.kind)]
    if "mixture" in details:
        views.append(tune_summary.mixture_view(run.text.shares, str(job.sampling)))
    if reference:
        views.append(tune_summary.comparison_view(details["beside_base"], run.source.kind))
    summary = tune_summary.summary(details, run.origin, job.output, run.source.kind)
    result = Result(rows, signature, views, summary, details).read_from(job.inputs)
    if args.should_save:
        _write(run, student, result, saves)
    return result


def _load(run: _Run, args: TrainingArguments) -> tuple[Student, Reference | None]:
    """Load the student, and score what it will be compared with. Only the process that writes the result does that."""
    job, settings = run.job, run.settings
    load = partial(load_student, run.source, run.change, settings, args.device, random_weights=bool(job.from_config))
    if not args.should_save:
        return load(), None
    others = other_languages(run.source, run.change, job.corpus, run.text, settings.held_out_segments)
    watched = [*run.text.held_out, *others]
    reference = run.base and Reference.of_base(run.base, watched, args.device)
    student = load()
    check_space(job.output, student.size)
    student.check_files_to_copy()
    return student, reference or Reference.of("before tuning", student.model, watched)


def _objective(run: _Run, student: Student, windows: int) -> Objective:
    """`windows` is how many different windows the run trains on."""
    settings, teachers = run.settings, []
    for teacher, spelling in run.teachers:
        align = teacher_alignment(teacher, run.source, run.change, spelling, run.job.corpus)
        teachers.append(Teacher(Model(teacher, teacher.load(student.network.device)), spelling, align))
    tokens = len(run.source.tokenizer.vocabulary.pieces)
    distillation = distillation_loss(teachers, student.network, tokens, settings.temperature)
    replay = None
    if settings.replay:
        replay = Replay.record(student.model, new_pieces(run.change), windows, settings.length, settings.seed)
    return Objective(student, distillation, settings.alpha, replay, settings.replay)


def _train(
    objective: Objective, text: TrainingText, settings: Settings, args: TrainingArguments, saves: Saves, done: int
) -> tuple[list[Row], list[Outcome]]:
    """Train from step `done`. Return the held-out rows, and the outcomes of the weights as they will be written."""
    student, latest = objective.student, list[Outcome]()

    def measure(step: int) -> list[Row]:
        student.network.eval()
        latest[:] = [bits_per_byte(student.model, batch, DEFAULT_CONTEXT) for batch in text.held_out]
        rows = [{"step": step} | outcome.row(outcome, settings.seed) for outcome in latest]
        figures = ", ".join(f"{row['bits_per_byte']:.3f} ({row['language']})" for row in rows)
        notice(f"step {step:,} of {args.max_steps:,}: held-out bits per byte {figures}")
        return rows

    rows = training.run_trainer(objective, text, settings, args, saves, done, measure)
    student.finish()
    return [*rows, *measure(args.max_steps)], latest


def _write(run: _Run, student: Student, result: Result, saves: Saves) -> None:
    """Write the checkpoint, tune.json and the card, and only then remove the saves."""
    job, compared = run.job, result.details["beside_base"]
    record = {"signature": result.signature, "results": result.rows, "base": run.base and run.base.identity}
    teachers = [teacher.files.public_name for teacher, _ in run.teachers]
    change = tune_summary.describe_run(job, run.settings, result.details["trained_tokens"], teachers)
    origin = run.origin.then(change, run.languages, trained=[*run.origin.trained, run.settings.train])
    try:
        with new_folder(job.output, job.force, job.inputs) as folder:
            student.write(folder)
            write_json(folder / RUN_FILE, record | {"beside_base": compared})
            view = tune_summary.comparison_view(compared, run.source.kind)
            write_card(folder, job.output.resolve().name, origin, result.signature, [view])
    except TokstatError as error:
        if isinstance(error.__cause__, OSError):
            raise TokstatError(f"{error}{saves.resume_hint()}") from error
        raise
    saves.end()
