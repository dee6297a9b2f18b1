"""The list of the files that tokstat wrote in a folder. Only these may ever be replaced."""

import hashlib
import json
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from tokstat.feedback import progress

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
