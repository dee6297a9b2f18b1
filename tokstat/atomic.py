"""Files and folders that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tokstat.errors import TokstatError


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def _cannot_write(path: Path, error: OSError) -> TokstatError:
    return TokstatError(
        f"{path}: cannot be written: {error.strerror or error}. Free some space or choose another place."
    )


def protect_inputs(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is, or holds, one of the inputs. Names that are not local paths are passed over."""
    target = output.resolve()
    for source in map(Path, inputs):
        # Both spellings count: a Hub snapshot holds links to files that lie elsewhere.
        places = (source.resolve(), source.absolute().parent.resolve() / source.name)
        if source.exists() and any(place.is_relative_to(target) for place in places):
            raise TokstatError(f"{output}: writing there would destroy the input {source}. Choose another -o.")


def write_file(path: Path, content: bytes) -> None:
    """Write `content` beside `path`, then rename it into place."""
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced by a file
            path.write_bytes(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = _beside(target)
        try:
            staging.write_bytes(content)
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot_write(path, error) from error


def check_folder(path: Path, force: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output folder that may not be written. Call it before long work."""
    protect_inputs(path, inputs)
    if Path.cwd().is_relative_to(path.resolve()):
        raise TokstatError(f"{path}: the output may not be the working folder or one above it. Name a new folder.")
    if path.exists() and not path.is_dir():
        raise TokstatError(f"{path} is a file, and the output is a folder. Choose another -o.")
    if path.exists() and any(path.iterdir()) and not force:
        raise TokstatError(f"{path} exists. Choose another -o, or add --force to replace it.")


@contextmanager
def new_folder(path: Path, force: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` if the block ends well, and is removed if it does not."""
    check_folder(path, force, inputs)
    target = path.resolve()
    staging, old = _beside(target), _beside(target)
    try:
        staging.mkdir(parents=True)
        yield staging
        check_folder(path, force)
        if target.exists():
            target.rename(old)
        staging.rename(target)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(staging, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
