"""Files and folders that appear whole or not at all, and never at the cost of a user's own files."""

import hashlib
import json
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from xxhash import xxh3_128

from tokstat.errors import TokstatError
from tokstat.progress import notice, progress

_LOCK = "tokstat.lock"


def _part_name(target: Path) -> str:
    return f".{target.name[:50]}.{secrets.token_hex(4)}.part"


def _is_part(path: Path, target: Path) -> bool:
    return bool(re.fullmatch(rf"\.{re.escape(target.name[:50])}\.[0-9a-f]{{8}}\.part", path.name))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TokstatError(
            f"{path}: cannot be written: {error.strerror or error}. Free some space or choose another place."
        ) from error


def _identity(path: str | Path | int) -> tuple[int, int] | None:
    """What all the names of one file share: links, mounts, and other letter cases where the disk ignores case."""
    try:
        status = os.stat(path)  # noqa: PTH116 (it may be a file descriptor)
    except (OSError, ValueError):
        return None
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else None


def _folders_above(path: Path) -> set[Path]:
    """Both spellings count: a Hub snapshot holds links to files that lie elsewhere."""
    named = path.absolute().parent.resolve()
    return {named, *named.parents, *path.resolve().parents}


def protect_inputs(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is an input, holds one, or is a file of an input folder. Standard input counts as one.

    Names that are not local paths are passed over.
    """
    if (target := _identity(output)) is None:
        return
    if target == _identity(0):
        raise TokstatError(
            f"{output}: writing there would destroy the input, which is read from it. Choose another -o."
        )
    is_folder = output.is_dir()
    above = set(map(_identity, _folders_above(output)))
    for source in inputs:
        if (identity := _identity(source)) is None:
            continue
        if identity == target or (is_folder and target in map(_identity, _folders_above(Path(source)))):
            raise TokstatError(f"{output}: writing there would destroy the input {source}. Choose another -o.")
        if not is_folder and identity in above:
            raise TokstatError(
                f"{output}: writing there would destroy a file of the input {source}. Choose another -o, or remove "
                "the file first."
            )


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def check_writable(folder: Path) -> None:
    """Refuse a folder in which no file can be made. One that does not exist yet is judged by where it would be made."""
    with _writing(folder):
        nearest = nearest_existing(folder)
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise TokstatError(f"{nearest}: cannot be written in: {error.strerror}. Choose another place.") from error


def check_file(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output file that may not or cannot be written. Call it before long work."""
    with _writing(path):
        if path.is_dir():
            raise TokstatError(f"{path} is a folder. Name a file to write.")
        protect_inputs(path, inputs)
        if path.exists() and not os.access(path, os.W_OK):
            raise TokstatError(f"{path} is read-only. Choose another file.")
        if path.is_file() or not path.exists():
            check_writable(Path(os.path.realpath(path)).parent)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    # Some disks keep no permissions, and only root may give a file away.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


def write_file(path: Path, content: bytes) -> None:
    """Write `content` beside `path`, then rename it into place. A file that is replaced passes on its permissions."""
    with _writing(path):
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced by a file
            path.write_bytes(content)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = target.with_name(_part_name(target))
        try:
            with staging.open("xb") as file:
                if target.exists():
                    _copy_permissions(target, staging)
                file.write(content)
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)


@contextmanager
def _workspace(target: Path) -> Iterator[Path]:
    """A hidden folder with `new/` and `old/` in it, locked for as long as this run lives.

    It lies inside a target that exists, since that may be a mount point or have a parent that cannot be written.
    """
    from filelock import FileLock

    workspace = (target if target.is_dir() else target.parent) / _part_name(target)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, workspace, ignore_errors=True)
        workspace.mkdir(parents=True)
        with suppress(NotImplementedError, OSError):  # where a disk has no locks, no other run clears this either
            stack.enter_context(FileLock(workspace / _LOCK))
        (workspace / "old").mkdir()
        (workspace / "new").mkdir()
        yield workspace


def _clear_dead_workspaces(target: Path) -> None:
    """Remove what killed runs left. `old/` is made once the lock is held, so a free lock beside it means a dead run."""
    from filelock import FileLock

    for workspace in (*target.parent.glob(".*.part"), *target.glob(".*.part")):
        with suppress(NotImplementedError, OSError):  # filelock's Timeout is an OSError
            if _is_part(workspace, target) and (workspace / _LOCK).is_file() and (workspace / "old").is_dir():
                with FileLock(workspace / _LOCK, timeout=0):
                    pass
                shutil.rmtree(workspace, ignore_errors=True)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _entries(path: Path) -> list[str]:
    """What a folder holds, apart from workspaces and what a freshly formatted disk comes with."""
    target = Path(os.path.realpath(path))
    names = sorted(entry.name for entry in target.iterdir() if not _is_part(entry, target))
    return [name for name in names if name != "lost+found"]


def check_can_be_folder(path: Path) -> None:
    if str(path) == "-" or (path.exists() and not path.is_dir()):
        what = "standard output" if str(path) == "-" else "a file"
        raise TokstatError(f"{path} is {what}, and the output is a folder. Choose another -o.")


def _replaceable(path: Path, force: bool) -> list[str]:
    """The files in `path` that a new output replaces: those that tokstat wrote, as long as they are unchanged."""
    check_can_be_folder(path)
    if not path.exists() or not (entries := _entries(path)):
        return []
    if (recorded := read_manifest(path)) is None:
        raise TokstatError(
            f"{path} exists, and holds files that tokstat has no record of writing ({_some(entries)}). It never "
            "replaces those. Name a new or empty folder with -o."
        )
    if not force:
        raise TokstatError(f"{path} exists. Choose another -o, or add --force to replace the files that tokstat wrote.")
    if changed := changed_files(path, recorded):
        raise TokstatError(
            f"{path} holds files that have been changed since tokstat wrote them ({_some(changed)}), and --force "
            "would destroy those changes. Move them away, or choose another -o."
        )
    return [*recorded, MANIFEST]


def check_folder(path: Path, force: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output folder that may not or cannot be written. Call it before long work."""
    with _writing(path):
        protect_inputs(path, inputs)
        target = Path(os.path.realpath(path))
        _clear_dead_workspaces(target)
        _replaceable(path, force)
        check_writable(target)


def _in_the_way(target: Path, name: str, replaced: Sequence[str]) -> bool:
    """Whether a user's file has this name, or that of a folder that leads to it."""
    if name in replaced:
        return False
    folders = (target / folder for folder in Path(name).parents)
    return os.path.lexists(target / name) or any(place.is_symlink() or place.is_file() for place in folders)


def _swap(workspace: Path, target: Path, replaced: Sequence[str]) -> None:
    """Move the old files out and then the new ones in, so that the two are never mixed. A failure undoes every move."""
    old, new = workspace / "old", workspace / "new"
    arriving = sorted(files_in(new), key=lambda name: name != MANIFEST)  # no file of ours is ever without its record
    for name in set(arriving) & set(replaced):
        _copy_permissions(target / name, new / name)
    moves = [(target / name, old / name) for name in replaced] + [(new / name, target / name) for name in arriving]
    with ExitStack() as undo:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
            undo.callback(destination.rename, source)
        undo.pop_all()
    for folder in sorted({folder for name in replaced for folder in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it is not empty
            (target / folder).rmdir()
    if kept := sorted(set(_entries(target)) - {Path(name).parts[0] for name in arriving}):
        notice(f"Kept the files in {target.name} that tokstat did not write: {_some(kept)}.")


@contextmanager
def new_folder(path: Path, force: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files go to `path` if the block ends well, and are removed if it does not.

    With `force` they replace the files that tokstat wrote there before. No other file is ever deleted or overwritten.
    """
    with _writing(path):
        protect_inputs(path, inputs)
        target = Path(os.path.realpath(path))
        _clear_dead_workspaces(target)
        with _workspace(target) as workspace:
            new = workspace / "new"
            yield new
            write_manifest(new)
            try:
                replaced = _replaceable(path, force)
                if taken := [name for name in files_in(new) if _in_the_way(target, name, replaced)]:
                    raise TokstatError(f"{path} holds {_some(taken)}, which tokstat did not write and never replaces.")
            except TokstatError as error:  # the work is done, and must not be lost
                rescued = new.rename(workspace.with_name(workspace.name[1:].removesuffix(".part")))
                raise TokstatError(f"{error}\nThe output is complete, and has been put in {rescued}.") from error
            if target.exists():
                _swap(workspace, target, replaced)
            else:
                new.rename(target)


MANIFEST = ".tokstat.json"

FORMAT, VERSION = "tokstat manifest", 1


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def _hashes(folder: Path, names: list[str]) -> dict[str, str]:
    hashes = {}
    with progress("checksums", sum((folder / name).stat().st_size for name in names)) as advance:
        for name in names:
            with (folder / name).open("rb") as file:
                digest: Any = xxh3_128
                hashes[name] = hashlib.file_digest(file, digest).hexdigest()
                advance(file.tell())
    return hashes


def write_manifest(folder: Path) -> None:
    """Record every file that is in `folder`, with its hash."""
    document = {"format": FORMAT, "version": VERSION, "xxh3_128": _hashes(folder, files_in(folder))}
    (folder / MANIFEST).write_text(json.dumps(document, indent=1) + "\n", encoding="ascii")


def read_manifest(folder: Path) -> dict[str, str] | None:
    """The hash of each recorded file that is still there, by name. None if tokstat has no record of the folder."""
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        if (document["format"], document["version"]) != (FORMAT, VERSION):
            return None
        recorded = dict(document["xxh3_128"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    # A name that leads through a link, or out of the folder, is not a file that tokstat wrote here.
    inside = folder.resolve()
    return {
        name: digest
        for name, digest in recorded.items()
        if (path := inside / name).is_file() and path.resolve() == path and path.is_relative_to(inside)
    }


def changed_files(folder: Path, recorded: dict[str, str]) -> list[str]:
    return [name for name, digest in _hashes(folder, list(recorded)).items() if digest != recorded[name]]


def check_space(output: Path, needed: int) -> None:
    nearest = nearest_existing(output.resolve())
    if needed > (free := shutil.disk_usage(nearest).free):
        raise TokstatError(
            f"{output}: the checkpoint needs {needed / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free."
            " Free some space or choose another place."
        )
