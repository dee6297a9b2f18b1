"""Writing outputs safely: a file or folder appears complete or not at all, and a user's own files are never lost.

Each output folder has a manifest of the files that tokstat wrote, with their hashes. Only those can be replaced.
"""

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from xxhash import xxh3_128

from tokstat.errors import TokstatError
from tokstat.lists import abridged
from tokstat.progress import notice, progress

MANIFEST = ".tokstat.json"
_MANIFEST_FORMAT = "tokstat manifest"
_MANIFEST_VERSION = 1
_LOCK = "tokstat.lock"


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~` as a shell does. `Path.expanduser` raises for an unknown user; this leaves the name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TokstatError(
            f"{path}: cannot be written: {error.strerror or error}. Free some space or choose another place."
        ) from error


def _file_id(path: str | Path | int) -> tuple[int, int] | None:
    """Return the device and inode, which identify a file or folder across links, mounts and letter case."""
    try:
        status = os.stat(path)  # noqa: PTH116 (it may be a file descriptor)
    except (OSError, ValueError):
        return None
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else None


def _folders_above(path: Path) -> set[Path]:
    """Return the folders that contain `path` or the file that it links to. A Hub snapshot is a folder of links."""
    named = path.absolute().parent.resolve()
    return {named, *named.parents, *path.resolve().parents}


def protect_inputs(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is an input, contains an input, or is a file in an input folder.

    Standard input counts as an input. Names that are not local paths are ignored.
    """
    if (target := _file_id(output)) is None:
        return
    if target == _file_id(0):
        raise TokstatError(
            f"{output}: writing there would destroy the input, which is read from it. Choose another -o."
        )
    is_folder = output.is_dir()
    above = set(map(_file_id, _folders_above(output)))
    for source in inputs:
        if (identity := _file_id(source)) is None:
            continue
        if identity == target or (is_folder and target in map(_file_id, _folders_above(Path(source)))):
            raise TokstatError(f"{output}: writing there would destroy the input {source}. Choose another -o.")
        if not is_folder and identity in above:
            raise TokstatError(
                f"{output}: writing there would destroy a file of the input {source}. Choose another -o, or remove "
                "the file first."
            )


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def _check_writable(folder: Path) -> None:
    """Refuse a folder in which no file can be created. If it does not exist yet, test its nearest parent."""
    with _explain_write_errors(folder):
        nearest = _nearest_existing(folder)
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise TokstatError(f"{nearest}: cannot be written in: {error.strerror}. Choose another place.") from error


def check_space(output: Path, needed: int) -> None:
    """Refuse to write `needed` bytes to a disk that has less free space."""
    nearest = _nearest_existing(output.resolve())
    if needed > (free := shutil.disk_usage(nearest).free):
        raise TokstatError(
            f"{output}: the checkpoint needs {needed / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free."
            " Free some space or choose another place."
        )


def check_file(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output file that is an input or cannot be written. Call this before any long work."""
    with _explain_write_errors(path):
        if path.is_dir():
            raise TokstatError(f"{path} is a folder. Name a file to write.")
        protect_inputs(path, inputs)
        if path.exists() and not os.access(path, os.W_OK):
            raise TokstatError(f"{path} is read-only. Choose another file.")
        if path.is_file() or not path.exists():
            _check_writable(Path(os.path.realpath(path)).parent)


def _temporary_name(target: Path) -> str:
    return f".{target.name[:50]}.{os.urandom(4).hex()}.part"


def _is_temporary(path: Path, target: Path) -> bool:
    return bool(re.fullmatch(rf"\.{re.escape(target.name[:50])}\.[0-9a-f]{{8}}\.part", path.name))


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    # Some file systems have no permissions, and only root may change a file's owner.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


@contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file, and rename it to `path` if the block succeeds. An existing file's permissions are kept."""
    with _explain_write_errors(path):
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced by a file
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = target.with_name(_temporary_name(target))
        try:
            with staging.open("xb") as file:
                if target.exists():
                    _copy_permissions(target, staging)
                yield file
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Write a file completely or not at all."""
    with staged_file(path) as file:
        file.write(content)


def _files_in(folder: Path) -> list[str]:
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


def _write_manifest(folder: Path) -> None:
    """Record every file that is in `folder`, with its hash."""
    document = {
        "format": _MANIFEST_FORMAT,
        "version": _MANIFEST_VERSION,
        "xxh3_128": _hashes(folder, _files_in(folder)),
    }
    (folder / MANIFEST).write_text(json.dumps(document, indent=1) + "\n", encoding="ascii")


def _read_manifest(folder: Path) -> dict[str, str] | None:
    """Return {name: hash} for the recorded files that still exist, or None if the folder has no valid manifest."""
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        if (document["format"], document["version"]) != (_MANIFEST_FORMAT, _MANIFEST_VERSION):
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


def _changed_files(folder: Path, recorded: dict[str, str]) -> list[str]:
    return [name for name, digest in _hashes(folder, list(recorded)).items() if digest != recorded[name]]


@contextmanager
def _workspace(target: Path) -> Iterator[Path]:
    """Yield a hidden folder with `new/` and `old/` in it, locked until this run ends.

    If `target` exists, the folder is made inside it, since `target` may be a mount point or have a read-only parent.
    """
    from filelock import FileLock

    workspace = (target if target.is_dir() else target.parent) / _temporary_name(target)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, workspace, ignore_errors=True)
        workspace.mkdir(parents=True)
        with suppress(NotImplementedError, OSError):  # without file locks, other runs cannot remove it either
            stack.enter_context(FileLock(workspace / _LOCK))
        (workspace / "old").mkdir()
        (workspace / "new").mkdir()
        yield workspace


def _remove_abandoned_workspaces(target: Path) -> None:
    """Remove the workspaces of killed runs. `old/` is made under the lock, so if the lock is free its run is dead."""
    from filelock import FileLock

    for workspace in (*target.parent.glob(".*.part"), *target.glob(".*.part")):
        with suppress(NotImplementedError, OSError):  # filelock's Timeout is an OSError
            if _is_temporary(workspace, target) and (workspace / _LOCK).is_file() and (workspace / "old").is_dir():
                with FileLock(workspace / _LOCK, timeout=0):
                    pass
                shutil.rmtree(workspace, ignore_errors=True)


def _entries(path: Path) -> list[str]:
    """List a folder, without workspaces and the `lost+found` of a newly formatted disk."""
    target = Path(os.path.realpath(path))
    names = sorted(entry.name for entry in target.iterdir() if not _is_temporary(entry, target))
    return [name for name in names if name != "lost+found"]


def check_can_be_folder(path: Path) -> None:
    if str(path) == "-" or (path.exists() and not path.is_dir()):
        what = "standard output" if str(path) == "-" else "a file"
        raise TokstatError(f"{path} is {what}, and the output is a folder. Choose another -o.")


def _files_to_replace(path: Path, force: bool) -> list[str]:
    """Return the files that tokstat wrote in `path`. Refuse if they were changed since, or without `force`."""
    check_can_be_folder(path)
    if not path.exists() or not (entries := _entries(path)):
        return []
    if (recorded := _read_manifest(path)) is None:
        raise TokstatError(
            f"{path} exists, and holds files that tokstat has no record of writing ({abridged(entries)}). It never "
            "replaces those. Name a new or empty folder with -o."
        )
    if not force:
        raise TokstatError(f"{path} exists. Choose another -o, or add --force to replace the files that tokstat wrote.")
    if changed := _changed_files(path, recorded):
        raise TokstatError(
            f"{path} holds files that have been changed since tokstat wrote them ({abridged(changed)}), and --force "
            "would destroy those changes. Move them away, or choose another -o."
        )
    return [*recorded, MANIFEST]


def check_folder(path: Path, force: bool, inputs: Iterable[str | Path] = (), writes: Iterable[str] = ()) -> None:
    """Refuse an output folder that `new_folder` would refuse. Call this before any long work.

    `writes` names files that will be written and that a user may well have put there, such as a README.
    """
    with _explain_write_errors(path):
        protect_inputs(path, inputs)
        target = Path(os.path.realpath(path))
        _remove_abandoned_workspaces(target)
        _check_not_taken(path, writes, _files_to_replace(path, force))
        _check_writable(target)


def _would_overwrite(target: Path, name: str, replaced: Sequence[str]) -> bool:
    """Return whether a user's file has this name, or the name of one of its parent folders."""
    if name in replaced:
        return False
    folders = (target / folder for folder in Path(name).parents)
    return os.path.lexists(target / name) or any(place.is_symlink() or place.is_file() for place in folders)


def _check_not_taken(path: Path, names: Iterable[str], replaced: Sequence[str]) -> None:
    if taken := [name for name in names if _would_overwrite(Path(os.path.realpath(path)), name, replaced)]:
        raise TokstatError(
            f"{path} holds {abridged(taken)}, which tokstat did not write and never replaces. Move it away, or choose "
            "another -o."
        )


def _swap_files(workspace: Path, target: Path, replaced: Sequence[str]) -> None:
    """Move the old files out and then the new ones in, so that the two are never mixed. A failure undoes every move."""
    old, new = workspace / "old", workspace / "new"
    arriving = sorted(_files_in(new), key=lambda name: name != MANIFEST)  # the manifest first: it lists the rest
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
        notice(f"Kept the files in {target.name} that tokstat did not write: {abridged(kept)}.")


@contextmanager
def new_folder(path: Path, force: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Yield an empty folder. Its files move to `path` if the block succeeds, and are removed if it raises.

    With `force` they replace the files that tokstat wrote there before. No other file is ever deleted or overwritten.
    """
    with _explain_write_errors(path):
        protect_inputs(path, inputs)
        target = Path(os.path.realpath(path))
        _remove_abandoned_workspaces(target)
        with _workspace(target) as workspace:
            new = workspace / "new"
            yield new
            _write_manifest(new)
            try:
                replaced = _files_to_replace(path, force)
                _check_not_taken(path, _files_in(new), replaced)
            except TokstatError as error:  # the work is done, and must not be lost
                rescued = new.rename(workspace.with_name(workspace.name[1:].removesuffix(".part")))
                raise TokstatError(f"{error}\nThe output is complete, and has been put in {rescued}.") from error
            if target.exists():
                _swap_files(workspace, target, replaced)
            else:
                new.rename(target)
