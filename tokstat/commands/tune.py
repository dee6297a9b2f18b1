"""`tokstat tune`: check the options, claim the output, and run the job."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from tokstat.commands.evaluate import Paths, distinct_names
from tokstat.corpus import CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.corpus.shares import check_languages, language_sizes, parse_sampling
from tokstat.errors import TokstatError, require_extra
from tokstat.files import check_folder, expand_home, protect_inputs
from tokstat.model.held_out import check_held_out_options, open_held_out
from tokstat.model.process import running_models
from tokstat.model.saves import Saves, is_first_process
from tokstat.model.settings import Job, Settings, Train, default_learning_rate
from tokstat.result import Result
from tokstat.tokenizer.model_folder import CARD_FILE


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
    replay: float | None = None,
    gradient_checkpointing: bool = False,
    held_out: CorpusSpec = None,
    held_out_languages: str | Sequence[str] | None = None,
    held_out_segments: int = Settings.held_out_segments,
    base: str | Path | None = None,
    save_every: int = Settings.save_every,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Train a causal or masked language model, and write it with a card. After an interruption, the same call resumes.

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
        replay: The weight of the penalty that keeps the model's predictions on English as they are. The default is 1,
            but 0 with `from_config`, for a model that took a new tokenizer, and for a corpus of only English.
        gradient_checkpointing: Compute each layer's activations again in the backward pass, to save memory.
        held_out: A corpus to measure bits per byte on during training. By default, segments are split off `corpus`.
        held_out_languages: The languages of `held_out` to measure. The default is all of them for your own text. For
            a named corpus it is `languages`, or else the languages of `corpus`.
        held_out_segments: The number of segments to measure in each language. If they are split off `corpus`, they
            are at most a tenth of it.
        base: The model to compare the result with. The default is the one that the checkpoint was exported from.
        save_every: The number of steps between saves. The held-out text is measured at each.
        force: Replace the files that tokstat wrote in `output`, and discard the saved progress of a different run.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed` (see `ReadingOptions`). All but `limit` and `sample` apply to `held_out` too. `seed`
            also seeds the training.

    Returns:
        A result with a row of held-out bits per byte for each language: at the start, at each save, and at the end.
        `details["beside_base"]` compares the result with the base, also in English and in neighbouring languages.
    """
    require_extra("model", "tokstat tune", "torch", "transformers", "accelerate", "peft")
    train, options = train or ("all" if from_config else "rows"), Reading(**reading)
    if from_config and train != "all":
        raise TokstatError("--from-config starts from random weights, so all of them must train. Leave out --train.")
    if from_config and replay:
        raise TokstatError(
            "--from-config starts from random weights, which know no English to keep. Leave out --replay."
        )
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
        replay=replay or 0,
        gradient_checkpointing=gradient_checkpointing,
        seed=options.seed,
        save_every=save_every,
    )
    opened = open_corpus(corpus, languages, options)
    if method.method != "proportional":  # if each row names its language, only reading shows which there are
        check_languages(method, opened.languages or language_sizes(opened))
    job = Job(
        checkpoint=checkpoint,
        from_config=expand_home(from_config) if from_config else None,
        teachers=distinct_names(teachers),
        corpus=opened,
        sampling=method,
        held_out=open_held_out(held_out, held_out_languages, held_out_segments, opened, languages)
        if held_out
        else None,
        base=str(base) if base else None,
        replay=replay,
        output=expand_home(output),
        force=force,
    )
    saves = Saves.beside(job.output)
    protect_inputs(saves.folder, job.inputs)
    with ExitStack() as stack:

        def claim_output() -> None:
            stack.enter_context(saves.locked(job.output))
            check_folder(job.output, force, job.inputs, [CARD_FILE])

        # The first process claims the output for all of them, before the seconds that importing torch takes.
        if claimed := is_first_process():
            claim_output()
        stack.enter_context(running_models())
        from tokstat.model.training import trainer_arguments
        from tokstat.model.tuning import run_job

        args = stack.enter_context(trainer_arguments(saves, settings))
        if args.should_save and not claimed:  # a scheduler gave a rank to a process that runs alone
            claim_output()
        return run_job(job, settings, args, saves)
