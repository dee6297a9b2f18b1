"""A result on standard output or in a file, and the exit status that goes with it."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tokstat.errors import TokstatError

if TYPE_CHECKING:
    from tokstat.result import Result


def is_printed(output: Path | None) -> bool:
    """Whether `-o` means standard output. Saving to /dev/stdout would replace the log that it is appended to."""
    return output is None or str(output) in ("-", "/dev/stdout")


def check_output(output: Path | None, format: str | None, *inputs: Iterable[str] | None) -> None:
    """Refuse, before the work, a file that has no format, cannot be written or is one of the inputs."""
    from tokstat.atomic import protect_inputs
    from tokstat.corpus.locate import local_paths
    from tokstat.render.formats import format_of

    if output is None or is_printed(output):
        return
    nearest = next(place for place in (output, *output.absolute().parents) if os.path.exists(place))  # noqa: PTH110
    if nearest == output and output.is_dir():
        raise TokstatError(f"{output} is a folder. Name a file to write.")
    if nearest != output and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise TokstatError(
            f"{output}: cannot be written, as {nearest} is no folder that you may write in. Choose another."
        )
    if format is None:
        format_of(output)
    typed = [value for values in inputs for value in values or ()]
    if nearest == output:
        items = dict.fromkeys([*typed, *(item.strip() for value in typed for item in value.split(","))])
        protect_inputs(output, [*items, *(path for item in items for path in local_paths(item))])


def emit(result: "Result", format: str | None, output: Path | None = None) -> None:
    """Print or save the result. What could not be done is reported afterwards, and makes the exit status 1."""
    if output is not None and not is_printed(output):
        result.save(output, format)
    elif format in (None, "table"):
        from tokstat.render.terminal import print_result

        print_result(result, sys.stdout)
    else:
        sys.stdout.write(result.render(format))
    if result.failures:
        raise TokstatError("\n".join(result.failures))
