"""`tokstat tune`: check the inputs, train, and write a plain checkpoint."""

import math
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tokstat.commands.evaluate import DEFAULT_CONTEXT, Paths, distinct_names
from tokstat.corpus import Corpus, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.corpus.shares import Sampling, check_languages, language_sizes, parse_sampling
from tokstat.errors import TokstatError, require_extra
from tokstat.files import check_folder, check_space, expand_home, new_folder, protect_inputs
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.model.held_out import HeldOut, check_held_out_options, open_held_out
from tokstat.model.process import running_models
from tokstat.model.saves import RUN_FILE, Saves, is_first_process
from tokstat.model.settings import Settings, Train, default_learning_rate
from tokstat.progress import notice
from tokstat.render.notes import LANGUAGE
from tokstat.render.views import Column, View, share
from tokstat.result import Result
from tokstat.tokenizer.configs import write_json

if TYPE_CHECKING:
    from transformers import TrainingArguments

    from tokstat.model.student import Student


@dataclass(frozen=True)
class _Job:
    """What one call of `tune` reads and writes."""

    checkpoint: str | Path
    from_config: Path | None
    teachers: list[str]
    corpus: Corpus
    sampling: Sampling
    held_out: HeldOut | None
    output: Path
    force: bool

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that the output must not replace."""
        paths = [*map(expand_home, [self.checkpoint, *self.teachers]), *self.corpus.paths]
        if self.from_config:
            paths.append(self.from_config)
        if self.held_out:
            paths += self.held_out.corpus.paths
        return paths


def tune(
    checkpoint: str | Path,
    corpus: CorpusSpec,
    output: str | Path,
    *,
    languages: str | Sequence[str] | None = None,
    sampling: str = "proportional",
    train: Train | None = None,
    teachers: Paths = None,
    alpha: float = Settings.alpha,
    temperature: float = Settings.temperature,
    from_config: str | Path | None = None,
    steps: int | None = None,
    batch_size: int = Settings.batch_size,
    accumulate: int = Settings.accumulate,
    length: int = Settings.length,
    row_rate: float = Settings.row_rate,
    learning_rate: float | None = None,
    lora_rank: int = Settings.lora_rank,
    held_out: CorpusSpec = None,
    held_out_languages: str | Sequence[str] | None = None,
    held_out_segments: int = Settings.held_out_segments,
    save_every: int = Settings.save_every,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Train a causal language model, and write it as a plain checkpoint. After an interruption, the same call resumes.

    Args:
        checkpoint: The model's folder or Hub id. Training only the new rows needs a folder from `export_checkpoint`.
        corpus: The text to train on: anything that `open_corpus` reads.
        output: The folder to write. Until it is complete, progress is saved beside it in `OUTPUT.partial`.
        languages: The languages of `corpus` to train on, or the language of a text that names none.
        sampling: How the languages share the training text, by bytes: "proportional", "alpha:EXPONENT" or
            "unimax:REPEATS". A language with less text than its share is repeated, and one with more is sampled.
        train: What trains: "rows" (the new tokens' rows), "lora" (those and LoRA) or "all". The default is "rows",
            or "all" with `from_config`.
        teachers: One or more models to distil from, each with the checkpoint's vocabulary or with its base's.
        alpha: With teachers, the weight of the cross-entropy on the text, from 0 to 1. Distillation gets the rest.
        temperature: The temperature of the teachers' soft labels.
        from_config: A config.json, its folder, or a JSON file of the settings that differ from the checkpoint's.
            That architecture is trained from random weights, with the checkpoint's tokenizer.
        steps: The number of optimiser steps. The default is one pass over the corpus.
        batch_size: The number of windows in a batch, in each process.
        accumulate: The number of batches in a step.
        length: The number of tokens in a window. It is lowered to the model's context if that is shorter.
        row_rate: The step size for the new rows, as a share of their matrix's standard deviation.
        learning_rate: The learning rate for the other weights. The default is 2e-4 for "lora", 2e-5 for "all" and
            1e-3 with `from_config`.
        lora_rank: The rank of LoRA.
        held_out: A corpus to measure bits per byte on during training. By default, segments are split off `corpus`.
        held_out_languages: The languages of `held_out` to measure. The default is all of them for your own text. For
            a named corpus it is `languages`, or else the languages of `corpus`.
        held_out_segments: The number of segments to measure in each language. If they are split off `corpus`, they
            are at most a tenth of it.
        save_every: The number of steps between saves. The held-out text is measured at each.
        force: Replace the files that tokstat wrote in `output`, and discard the saved progress of a different run.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed` (see `ReadingOptions`). All but `limit` and `sample` apply to `held_out` too. `seed`
            also seeds the training.

    Returns:
        A result with a row of held-out bits per byte for each language: at the start, at each save, and at the end.
    """
    require_extra("model", "tokstat tune", "torch", "transformers", "accelerate", "peft")
    train, options = train or ("all" if from_config else "rows"), Reading(**reading)
    if from_config and train != "all":
        raise TokstatError("--from-config starts from random weights, so all of them must train. Leave out --train.")
    if learning_rate is not None and train == "rows":
        raise TokstatError("--learning-rate is for --train lora and --train all. For the new rows, set --row-rate.")
    if not corpus:
        raise TokstatError("tune needs a --corpus to train on.")
    if sampling.partition(":")[0].strip().lower() == "parity":
        raise TokstatError(
            "--sampling parity chooses a tokenizer's merges, and tune learns none. To give the languages even shares, "
            "use --sampling unimax or --sampling alpha:0.3."
        )
    method = parse_sampling(sampling)
    check_held_out_options(held_out, held_out_languages, corpus)
    settings = Settings(
        train=train,
        alpha=alpha,
        temperature=temperature,
        steps=steps,
        batch_size=batch_size,
        accumulate=accumulate,
        length=length,
        row_rate=row_rate,
        learning_rate=default_learning_rate(train, bool(from_config)) if learning_rate is None else learning_rate,
        lora_rank=lora_rank,
        held_out_segments=held_out_segments,
        seed=options.seed,
        save_every=save_every,
    )
    opened = open_corpus(corpus, languages, options)
    if method.method != "proportional":  # if each row names its language, only reading shows which there are
        check_languages(method, opened.languages or language_sizes(opened))
    job = _Job(
        checkpoint=checkpoint,
        from_config=expand_home(from_config) if from_config else None,
        teachers=distinct_names(teachers),
        corpus=opened,
        sampling=method,
        held_out=open_held_out(held_out, held_out_languages, held_out_segments, opened, languages)
        if held_out
        else None,
        output=expand_home(output),
        force=force,
    )
    saves = Saves.beside(job.output)
    protect_inputs(saves.folder, job.inputs)
    with ExitStack() as stack:

        def claim_output() -> None:
            stack.enter_context(saves.locked(job.output))
            check_folder(job.output, force, job.inputs)

        # The first process claims the output for all of them, before the seconds that importing torch takes.
        if claimed := is_first_process():
            claim_output()
        stack.enter_context(running_models())
        from tokstat.model.training import trainer_arguments

        args = stack.enter_context(trainer_arguments(saves, settings))
        if args.should_save and not claimed:  # a scheduler gave a rank to a process that runs alone
            claim_output()
        return _train(job, settings, args, saves)


def _train(job: _Job, settings: Settings, args: "TrainingArguments", saves: Saves) -> Result:
    """Load the models and the text, train, and write the output."""
    from tokstat.model import training
    from tokstat.model.checkpoints import open_checkpoint
    from tokstat.model.distillation import Teacher, distillation_loss, teacher_alignment, teacher_spelling
    from tokstat.model.student import load_student, plan_of, with_config
    from tokstat.model.tasks import bits_per_byte, hash_json
    from tokstat.model.training_text import read_training_text

    source = open_checkpoint(job.checkpoint)
    if job.from_config:
        source = with_config(source, job.from_config)
    source.require_causal("tune")
    if not (plan := plan_of(source)) and settings.train == "rows":
        raise TokstatError(
            f"{source.name} has no new rows to train: it is not a folder that `tokstat export` wrote. "
            "Export an extension first, or add --train lora or --train all."
        )
    teachers = [(teacher, teacher_spelling(teacher, source, plan)) for teacher in map(open_checkpoint, job.teachers)]
    held_out = job.held_out.batches if job.held_out else settings.held_out_segments
    text = read_training_text(job.corpus, source, min(settings.length, source.context), held_out, job.sampling)
    args.max_steps = settings.steps or math.ceil(len(text) / training.windows_in_a_step(args))
    if args.max_steps == 1:
        args.warmup_steps = 0  # warm-up starts at a rate of 0, so the only step would change nothing
    signature = sign(
        model=hash_json(source.config.to_json_string()) if job.from_config else source.identity,
        teachers=[teacher.identity for teacher, _ in teachers] or None,
        corpus_hash=text.digest,
        **{"sampling": str(job.sampling)} if text.mixed else {},
        **job.held_out.signature() if job.held_out else {},
        **replace(settings, steps=args.max_steps, length=text.length).signature(),
        processes=args.world_size,
    )
    student = load_student(source, plan, settings, args.device, random_weights=bool(job.from_config))
    loaded = []
    for teacher, spelling in teachers:
        align = teacher_alignment(teacher, source, plan, spelling, job.corpus)
        loaded.append(Teacher(teacher.load(args.device), spelling, align, teacher.context))
    tokens = len(source.tokenizer.vocabulary.pieces)
    distillation = distillation_loss(loaded, student.network, tokens, settings.temperature)
    if args.should_save:
        check_space(job.output, student.size)
        student.check_files_to_copy()
    done = training.start_or_resume(saves, signature, job.force, args)

    def measure(step: int) -> list[Row]:
        outcomes = [bits_per_byte(source, student.network.eval(), batch, DEFAULT_CONTEXT) for batch in text.held_out]
        rows = [{"step": step} | outcome.row(outcome, settings.seed) for outcome in outcomes]
        figures = ", ".join(f"{row['bits_per_byte']:.3f} ({row['language']})" for row in rows)
        notice(f"step {step:,} of {args.max_steps:,}: held-out bits per byte {figures}")
        return rows

    objective = training.Objective(student, distillation, settings.alpha)
    rows = training.run_trainer(objective, text, settings, args, saves, done, measure)
    student.finish()
    rows += measure(args.max_steps)
    if args.should_save:
        _write(job, student, {"signature": signature, "results": rows}, saves)
    details: Row = {
        "output": str(job.output),
        "trained_parameters": sum(weight.numel() for weight in objective.trainable),
        "trained_tokens": args.max_steps * training.windows_in_a_step(args) * text.length,
    }
    if len(text.shares) > 1:
        details["mixture"] = text.shares
    return _result(job, rows, signature, details)


def _write(job: _Job, student: "Student", record: dict[str, Any], saves: Saves) -> None:
    """Write the checkpoint and tune.json, and only then remove the saves."""
    try:
        with new_folder(job.output, job.force, job.inputs) as folder:
            student.write(folder)
            write_json(folder / RUN_FILE, record)
    except TokstatError as error:
        if isinstance(error.__cause__, OSError):
            raise TokstatError(f"{error}{saves.resume_hint()}") from error
        raise
    saves.end()


def _result(job: _Job, rows: list[Row], signature: dict[str, Any], details: Row) -> Result:
    from tokstat.model.tasks import score_columns

    ordered = sorted(rows, key=lambda row: row["language"])
    columns = [Column("step", "step", ","), *score_columns("bits per byte", "bits_per_byte", ".3f", rows)]
    languages = dict.fromkeys(
        [*(row["language"] for row in ordered if row["language"] != UNKNOWN_LANGUAGE), "eng_Latn"]
    )
    summary = [
        f"Trained {details['trained_parameters']:,} parameters on {details['trained_tokens']:,} tokens, and wrote "
        f"{job.output}.",
        "Tuning can make other languages worse, and those in the same script much worse. Next: compare it with its "
        "base on English and on the script's other languages too: "
        f"`tokstat evaluate BASE {shlex.quote(str(job.output))} --lang {','.join(languages)},OTHERS`.",
    ]
    measured = job.held_out.corpus if job.held_out else job.corpus
    views = [View(f"Held-out text of {measured.title}", columns, ordered, group=LANGUAGE)]
    if mixture := details.get("mixture"):
        shown = [LANGUAGE, share("share of tokens", "token_share"), Column("times used", "repeats", ".2f")]
        views.append(View(f"One pass over the training text, with --sampling {job.sampling}", shown, mixture))
    return Result(rows, signature, views, summary, details).read_from(job.inputs)
