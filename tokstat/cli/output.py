"""A result on standard output or in a file, and the exit status that goes with it."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tokstat.errors import TokstatError

if TYPE_CHECKING:
    from tokstat.result import Result


def is_printed(output: Path | None) -> bool:
    """Whether `-o` means standard output. Saving to /dev/stdout would replace the log that it is appended to."""
    return output is None or str(output) in ("-", "/dev/stdout")


def check_output(output: Path | None, format: str | None, *inputs: Iterable[str | Path] | None) -> None:
    """Refuse, before the work, a file that has no format, cannot be written or belongs to one of the inputs."""
    from tokstat.files import check_file
    from tokstat.render.formats import format_of

    if output is None or is_printed(output):
        return
    check_file(output, _local_inputs(str(value) for values in inputs for value in values or ()))
    if format is None:
        format_of(output)


def _local_inputs(typed: Iterable[str]) -> Iterator[str | Path]:
    """The files and folders that option values may name. An alias or a named corpus wins over a folder of its name."""
    from tokstat.corpus import corpus_names
    from tokstat.corpus.locate import local_paths
    from tokstat.tokenizer.catalog import by_alias
    from tokstat.tokenizer.model_folder import TOKENIZER_FILES, TOKENIZERS

    for value in typed:
        for item in dict.fromkeys([value, *map(str.strip, value.split(","))]):
            yield from local_paths(item)
            if not by_alias(item) and item not in corpus_names():
                yield os.path.expanduser(item)  # noqa: PTH111 (Path raises on an unknown user)
            if Path(item).name in TOKENIZERS:  # its model's other files lie beside it
                yield from (Path(item).parent / name for name in TOKENIZER_FILES)


@contextmanager
def printing() -> Iterator[None]:
    """Flush standard output after the block, so that a full disk is an error and not a result cut short."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; typer ends quietly
        raise
    except OSError as error:
        # Python flushes again as it exits, and would print the failure a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise TokstatError(f"standard output cannot be written: {error.strerror}.") from error


def emit(result: "Result", format: str | None, output: Path | None = None) -> None:
    """Print or save the result. What could not be done is reported afterwards, and makes the exit status 1."""
    if output is not None and not is_printed(output):
        result.save(output, format)
    elif format in (None, "table"):
        from tokstat.render.terminal import print_result

        with printing():
            print_result(result, sys.stdout)
    else:
        with printing():
            sys.stdout.write(result.render(format))
    if result.failures:
        raise TokstatError("\n".join(result.failures))
