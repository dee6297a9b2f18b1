"""`tune` and `evaluate`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tokstat.cli import options as o
from tokstat.cli.output import check_output, emit


def tune(
    checkpoint: Annotated[str, Argument(help="A folder that `tokstat export` wrote, or any causal model.")],
    corpus: o.Corpus,
    output: o.OutputFolder,
    train: Annotated[
        Literal["rows", "lora", "all"] | None, Option(help="What trains: by default, only the new rows.")
    ] = None,
    teacher: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="Distil from the base, or a model with this vocabulary. Repeatable."),
    ] = None,
    alpha: Annotated[
        float, Option(metavar="X", help="The text's share of the loss; the teachers have the rest.")
    ] = 0.5,
    temperature: Annotated[float, Option(metavar="X", help="How much the teachers' labels are softened.")] = 2.0,
    from_config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Start this architecture from random weights, with CHECKPOINT's tokenizer."),
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Steps to train: by default, one pass over the corpus.")
    ] = None,
    batch_size: Annotated[int, Option(metavar="N", help="Windows in a batch, on each device.")] = 4,
    accumulate: Annotated[int, Option(metavar="N", help="Batches in a step.")] = 1,
    length: Annotated[int, Option(metavar="N", help="Tokens in a window.")] = 256,
    row_rate: Annotated[float, Option(metavar="X", help="The new rows' step, as a share of a typical entry.")] = 0.02,
    learning_rate: Annotated[
        float | None, Option(metavar="X", help="For other weights: 2e-4 (lora), 2e-5 (all), 1e-3 (--from-config).")
    ] = None,
    lora_rank: Annotated[int, Option(metavar="N", help="The rank of --train lora.")] = 16,
    held_out: Annotated[
        int, Option(metavar="N", help="Segments of each language to measure on; a tenth at most.")
    ] = 50,
    save_every: Annotated[int, Option(metavar="N", help="Steps between saves, which also measure.")] = 100,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Replace the files that tokstat wrote in the output, and discard a different run's progress.",
        ),
    ] = False,
    format: o.Format = None,
    lang: o.Lang = None,
    parallel: o.Parallel = False,
    column: o.Column = None,
    lang_column: o.LangColumn = None,
    encoding: o.Encoding = None,
    normalize: o.Normalize = None,
    limit: o.Limit = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
) -> None:
    """Teach a model its new tokens.

    After an interruption, the same command resumes. For several GPUs: accelerate launch -m tokstat tune ...
    """
    from tokstat.commands.tune import tune
    from tokstat.model.saves import is_first_process

    reading = o.reading(locals())
    speaks = is_first_process()  # one voice, however many processes were launched
    if not speaks:
        logging.getLogger("tokstat").setLevel(logging.ERROR)
    result = tune(
        checkpoint,
        corpus,
        output,
        languages=lang,
        train=train,
        teachers=teacher,
        alpha=alpha,
        temperature=temperature,
        from_config=from_config,
        steps=steps,
        batch_size=batch_size,
        accumulate=accumulate,
        length=length,
        row_rate=row_rate,
        learning_rate=learning_rate,
        lora_rank=lora_rank,
        held_out=held_out,
        save_every=save_every,
        force=force,
        **reading,
    )
    if speaks:
        emit(result, format)


def evaluate(
    models: Annotated[list[str] | None, Argument(metavar="MODEL...", help="Folders or Hub ids.")] = None,
    corpus: o.Corpus = None,
    lang: o.Lang = None,
    pairs: Annotated[str | None, Option(metavar="FILE", help="Minimal pairs: good and bad columns, or DaLAJ.")] = None,
    choices: Annotated[str | None, Option(metavar="FILE", help="Multiple-choice questions.")] = None,
    translate: Annotated[
        str | None, Option(metavar="SOURCE:TARGET", help="Translate a parallel corpus: by default, FLORES.")
    ] = None,
    hypotheses: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Another system's translations, a line for each of the corpus's. Repeatable."),
    ] = None,
    shots: Annotated[int, Option(metavar="N", help="Examples in a translation's prompt.")] = 5,
    context: Annotated[int, Option(metavar="N", help="Longer texts are scored in windows of this many tokens.")] = 2048,
    format: o.Format = None,
    output: o.OutputFile = None,
    parallel: o.Parallel = False,
    column: o.Column = None,
    lang_column: o.LangColumn = None,
    encoding: o.Encoding = None,
    normalize: o.Normalize = None,
    limit: o.Limit = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
) -> None:
    """Did that work? Models side by side, with intervals.

    --corpus or --lang gives bits per byte. Each model is tested against the first.
    """
    from tokstat.commands.evaluate import evaluate

    reading = o.reading(locals())
    check_output(output, format, models, corpus, hypotheses, [path for path in (pairs, choices) if path])
    result = evaluate(
        models,
        corpus,
        lang,
        pairs=pairs,
        choices=choices,
        translate=translate,
        hypotheses=hypotheses,
        shots=shots,
        context=context,
        **reading,
    )
    emit(result, format, output)
