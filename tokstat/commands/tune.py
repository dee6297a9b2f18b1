"""`tokstat tune`: check the inputs, train, and write a plain checkpoint."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

from tokstat.commands.evaluate import CONTEXT, Paths, names
from tokstat.corpus import CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError, require_extra
from tokstat.files import check_folder, new_folder, protect_inputs
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.model.saves import RUN_FILE, Saves, is_first_process
from tokstat.model.scores import content_hash, score_columns
from tokstat.model.settings import Settings, Train
from tokstat.progress import notice
from tokstat.render.notes import LANGUAGE
from tokstat.render.views import Column, View
from tokstat.result import Result
from tokstat.tokenizer.configs import write_json


def tune(
    checkpoint: str | Path,
    corpus: CorpusSpec,
    output: str | Path,
    *,
    languages: str | Sequence[str] | None = None,
    train: Train | None = None,
    teachers: Paths = None,
    alpha: float = 0.5,
    temperature: float = 2.0,
    from_config: str | Path | None = None,
    steps: int | None = None,
    batch_size: int = 4,
    accumulate: int = 1,
    length: int = 256,
    row_rate: float = 0.02,
    learning_rate: float | None = None,
    lora_rank: int = 16,
    held_out: CorpusSpec = None,
    held_out_languages: str | Sequence[str] | None = None,
    held_out_segments: int = 50,
    save_every: int = 100,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Train a causal model into the folder `output`. The arguments are the command's options.

    The rows give each language's held-out bits per byte: at the start, at each save, and as written.
    """
    require_extra("model", "tokstat tune", "torch", "transformers", "accelerate", "peft")
    train, options = train or ("all" if from_config else "rows"), Reading(**reading)
    if isinstance(held_out, int):
        raise TokstatError(f"--held-out takes a corpus. For a number of segments, use --held-out-segments {held_out}.")
    if from_config and train != "all":
        raise TokstatError("--from-config starts from random weights, so all of them must train. Leave out --train.")
    if learning_rate is not None and train == "rows":
        raise TokstatError("--learning-rate is for --train lora and --train all. For the new rows, set --row-rate.")
    if not corpus or save_every < 1:
        raise TokstatError("tune needs a --corpus to train on." if not corpus else "--save-every must be above 0.")
    if learning_rate is None:
        learning_rate = 1e-3 if from_config else 2e-4 if train == "lora" else 2e-5
    settings = Settings(
        train,
        alpha,
        temperature,
        steps,
        batch_size,
        accumulate,
        length,
        row_rate,
        learning_rate,
        lora_rank,
        held_out_segments,
        options.seed,
    )
    opened = open_corpus(corpus, languages, options)
    output, teachers = Path(output).expanduser(), names(teachers)
    inputs = [Path(path).expanduser() for path in (checkpoint, *teachers, *names(from_config), *opened.paths)]
    saves = Saves.beside(output)
    protect_inputs(saves.folder, inputs)
    with ExitStack() as stack:

        def claim() -> None:
            stack.enter_context(saves.held(output))
            check_folder(output, force, inputs)

        # The first process acts for all of a run's. It does so at once, since importing torch takes seconds.
        if claimed := is_first_process():
            claim()

        from tokstat.files import check_space
        from tokstat.model import training
        from tokstat.model.checkpoints import open_checkpoint, running_models
        from tokstat.model.distillation import Teacher, distil, teacher_spelling
        from tokstat.model.student import load_student, plan_of, with_config
        from tokstat.model.tasks import bits_per_byte
        from tokstat.model.training_text import read_training_text

        stack.enter_context(running_models())
        made = training.arguments(saves, settings, save_every)
        if made.should_save and not claimed:  # a scheduler gave a rank to a process that runs alone
            claim()
        source = open_checkpoint(checkpoint)
        source = with_config(source, Path(from_config).expanduser()) if from_config else source
        source.require_causal("tune")
        if not (plan := plan_of(source)) and train == "rows":
            raise TokstatError(
                f"{source.name} has no new rows to train: it is not a folder that `tokstat export` wrote. "
                "Export an extension first, or add --train lora or --train all."
            )
        guides = [(guide, teacher_spelling(guide, source, plan)) for guide in map(open_checkpoint, teachers)]
        text = read_training_text(opened, source, min(length, source.context), held_out_segments)
        made.max_steps = steps or training.steps_in_a_pass(text, made)
        run = sign(
            model=content_hash(source.config.to_json_string()) if from_config else source.identity,
            teachers=[guide.identity for guide, _ in guides] or None,
            corpus_hash=text.digest,
            **asdict(settings) | {"steps": made.max_steps, "length": text.length},
            processes=made.world_size,
        )
        student = load_student(source, plan, settings, made.device, random=bool(from_config))
        loaded = [Teacher(guide.load(made.device), spelling, guide.context) for guide, spelling in guides]
        distillation = distil(loaded, student.network, len(source.tokenizer.vocabulary.pieces), temperature)
        if made.should_save:
            check_space(output, student.size)
            student.check_companions()
        done = training.begin(saves, run, force, made)

        def measure(step: int) -> list[Row]:
            outcomes = [bits_per_byte(source, student.network.eval(), batch, CONTEXT) for batch in text.held_out]
            rows = [{"step": step} | outcome.fields(outcome, settings.seed) for outcome in outcomes]
            figures = ", ".join(f"{row['bits_per_byte']:.3f} ({row['language']})" for row in rows)
            notice(f"step {step:,} of {made.max_steps:,}: held-out bits per byte {figures}")
            return rows

        objective = training.Objective(student, distillation, alpha)
        rows = training.run_trainer(objective, text, settings, made, saves, done, measure)
        student.finish()
        rows += measure(made.max_steps)
        facts = {
            "output": str(output),
            "trained_parameters": sum(weight.numel() for weight in objective.trainable),
            "trained_tokens": made.max_steps * batch_size * accumulate * made.world_size * text.length,
        }
        if made.should_save:
            try:
                with new_folder(output, force, inputs) as folder:
                    student.write(folder)
                    write_json(folder / RUN_FILE, {"signature": run, "results": rows})
            except TokstatError as error:
                if isinstance(error.__cause__, OSError):
                    raise TokstatError(f"{error}{training.how_to_resume(saves)}") from error
                raise
            saves.end()
    return _describe(rows, run, facts, opened.title).read_from(inputs)


def _describe(rows: list[Row], signature: dict[str, Any], facts: Row, corpus: str) -> Result:
    ordered = sorted(rows, key=lambda row: row["language"])
    columns = [Column("step", "step", ","), *score_columns("bits per byte", "bits_per_byte", ".3f", rows)]
    languages = dict.fromkeys(
        [*(row["language"] for row in ordered if row["language"] != UNKNOWN_LANGUAGE), "eng_Latn"]
    )
    summary = [
        f"Trained {facts['trained_parameters']:,} parameters on {facts['trained_tokens']:,} tokens, and wrote "
        f"{facts['output']}.",
        "Tuning can make other languages worse, and those in the same script much worse. Next: compare it with its "
        "base on English and on the script's other languages too: "
        f"`tokstat evaluate BASE {shlex.quote(facts['output'])} --lang {','.join(languages)},OTHERS`.",
    ]
    view = View(f"Held-out text of {corpus}", columns, ordered, group=LANGUAGE)
    return Result(rows, signature, [view], summary, facts)
