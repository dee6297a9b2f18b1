"""A result on standard output or in a file, and the exit status that goes with it."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tokstat.errors import TokstatError

if TYPE_CHECKING:
    from tokstat.result import Result


def check_output(output: Path | None, format: str | None, *inputs: Iterable[str] | None) -> None:
    """Refuse, before the work, a file that has no format or is one of the `--corpus` or `--tokenizers` values."""
    from tokstat.atomic import protect_inputs
    from tokstat.corpus.locate import local_paths
    from tokstat.render.formats import format_of

    if output is None:
        return
    if format is None:
        format_of(output)
    typed = [value for values in inputs for value in values or ()]
    if output.exists():
        items = dict.fromkeys([*typed, *(item.strip() for value in typed for item in value.split(","))])
        protect_inputs(output, [*items, *(path for item in items for path in local_paths(item))])


def emit(result: "Result", format: str | None, output: Path | None = None) -> None:
    """Print or save the result. What could not be done is reported afterwards, and makes the exit status 1."""
    if output is not None:
        result.save(output, format)
    elif format in (None, "table"):
        from tokstat.render.terminal import print_result

        print_result(result, sys.stdout)
    else:
        sys.stdout.write(result.render(format))
    if result.failures:
        raise TokstatError("\n".join(result.failures))
