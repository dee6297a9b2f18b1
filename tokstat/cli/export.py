"""`tokstat export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tokstat.cli import options
from tokstat.cli.output import emit


def export(
    extension: Annotated[Path, Argument(metavar="EXTENSION", help="A folder that `tokstat extend` wrote.")],
    model: Annotated[str, Option(metavar="HUB_ID|FOLDER", help="The model to extend, with safetensors weights.")],
    output: options.OutputFolder,
    init: Annotated[
        Literal["mean", "weighted", "random"] | None,
        Option(help="New rows from the base pieces' rows: mean if tied, weighted by position if not; or random."),
    ] = None,
    pad_to: Annotated[int, Option(metavar="N", help="Round the matrix up to a multiple of N rows.")] = 64,
    seed: options.Seed = 0,
    force: options.Force = False,
    format: options.Format = None,
) -> None:
    """Give a model the new tokens, as a checkpoint ready to train.

    Example: tokstat export smol-ukr --model HuggingFaceTB/SmolLM2-135M-Instruct -o smol-ukr-model
    """
    from tokstat.commands.export import export_checkpoint

    emit(export_checkpoint(extension, model, output, init=init, pad_to=pad_to, seed=seed, force=force), format)
