"""From what the user typed to files: paths, folders, globs, standard input and URLs."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokstat import store
from tokstat.corpus.file import COMPRESSED_SUFFIXES, File, filesystem_of, unreadable
from tokstat.corpus.formats import EXTENSIONS, FORMATS
from tokstat.corpus.named import corpus_names
from tokstat.corpus.options import CorpusName
from tokstat.corpus.spool import Spool
from tokstat.errors import TokstatError, suggest
from tokstat.languages import parse_language

_URL = re.compile(r"(\w+::)*[a-z][a-z0-9+]+://")
_NOT_DATA = re.compile(
    r"[._]|~\$|(readme|licen[cs]e|copying|notice|citation|changelog)\b|dataset_infos?\.json$|.*\.(md5|sha256|crc)$",
    re.IGNORECASE,
)
_SUFFIXES = (".txt", ".text", ".dev", ".devtest", *EXTENSIONS, *COMPRESSED_SUFFIXES)


@dataclass(frozen=True)
class Found:
    file: File
    label: str | None
    """The LANG of LANG=PATH."""
    listed: bool
    """Whether the user named this very file, and not a folder or a pattern."""


def _exists(name: str) -> bool:
    return len(name) < 4096 and os.path.lexists(os.path.expanduser(name))  # noqa: PTH111


def _looks_like_path(item: str) -> bool:
    if not item.strip() or len(item) >= 4096 or "\n" in item:
        return False
    if item.lower() in map(str.lower, corpus_names()) or item == "-" or _exists(item):
        return True
    if item.lower().endswith(_SUFFIXES) or re.match(r"(~|\.{1,2})?/\w|[A-Za-z]:\\", item):
        return True
    return not re.search(r"\s", item) and bool(re.search(r"[/\\*=]|^[\w.:-]*\w$", item, re.ASCII))


def are_texts(items: Sequence[object]) -> bool:
    """Whether a Python list holds the segments themselves, and not names of corpora. docs/corpora.md has the rule."""
    if any(isinstance(item, os.PathLike | CorpusName) for item in items):
        return False
    first = [item for item in items[:100] if isinstance(item, str)]
    return 2 * sum(map(_looks_like_path, first)) < len(first) or not first


def are_files(items: Sequence[object]) -> bool:
    """Whether a list in a dict of languages holds paths. It is meant for texts, so every item must leave no doubt."""
    return bool(items) and all(
        isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.isfile(item))  # noqa: PTH113
        for item in items
    )


def locate(item: str | os.PathLike[str], encoding: str | None) -> list[Found]:
    """The files that one --corpus value names."""
    name, label, format, sheet = os.fspath(item), None, None, None
    if isinstance(item, str) and not _exists(name):
        code, equals, rest = name.partition("=")
        if equals and not re.search(r"[/\\*]", code):
            label, name = parse_language(code), rest
        prefix, _, rest = name.partition(":")
        if prefix in FORMATS and rest and not _exists(name):
            format, name = prefix, rest
    if not _exists(name) and (inside := re.fullmatch(r"(.+?\.xls[xm])#(.+)", name, re.IGNORECASE)):
        name, sheet = inside[1], inside[2]
    if name == "-" and isinstance(item, str):
        files, listed = [File("standard input", "-", spool=Spool(sys.stdin.buffer))], True
    elif isinstance(item, str) and _URL.match(name):
        files, listed = _remote(name)
    else:
        files, listed = _local(name, from_python=type(item) is str)
    return [Found(replace(file, format=format, encoding=encoding, sheet=sheet), label, listed) for file in files]


def local_paths(item: str) -> list[Path]:
    """The files on this machine that a value would be read from; none if it names no such files."""
    if "://" in item or (_exists(item) and not (Path(item).is_file() or Path(item).is_dir())):  # opening a pipe blocks
        return []
    try:
        return [Path(found.file.location) for found in locate(item, None) if not found.file.spool]
    except TokstatError:
        return []


def _in_order(name: str) -> list[str | int]:
    """part2 comes before part10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]


def _is_data(relative: str) -> bool:
    *folders, name = relative.replace("\\", "/").split("/")
    return not _NOT_DATA.match(name) and not any(folder.startswith((".", "__")) for folder in folders)


def _local(name: str, from_python: bool) -> tuple[list[File], bool]:
    if not name.strip():
        raise TokstatError("--corpus is given no path. Write a name, a path or LANG=PATH.")
    expanded = os.path.expanduser(name)  # noqa: PTH111
    try:
        if _exists(name) and not Path(expanded).is_dir():
            return [_local_file(expanded)], True
        matched = [expanded] if _exists(name) else glob.glob(expanded, recursive=True)  # noqa: PTH207
        names: list[str] = []
        for match in map(Path, matched):
            inside = (path for path in _walk(match) if _is_data(str(path.relative_to(match))))
            names += map(str, inside) if match.is_dir() else [str(match)] * _is_data(match.name)
        if names:
            return [_local_file(name) for name in sorted(set(names), key=_in_order)], False
    except FileNotFoundError as error:
        raise TokstatError(f"{error.filename} is a link to a file that is not there. Mend or remove it.") from error
    except OSError as error:
        raise unreadable(error.filename or name, error) from error
    if matched or glob.has_magic(name):
        raise TokstatError(f"{name} holds no files to read." if matched else f"no file matches {name}.")
    if name in corpus_names():
        raise TokstatError(f"{name} is a named corpus, not a file. Give it alone, and choose languages with --lang.")
    if "," in name and ((first := name.partition(",")[0]) in corpus_names() or (first and _exists(first))):
        raise TokstatError(f"{name[:300]}: no such file. --corpus takes no list with commas: repeat it for each item.")
    folder = os.path.dirname(expanded)  # noqa: PTH120
    beside = glob.glob(os.path.join(glob.escape(folder), "*"))[:2000] if len(name) < 256 else []  # noqa: PTH118, PTH207
    near = suggest(Path(name).name, [*(Path(path).name for path in beside), *([] if folder else corpus_names())])
    fix = ' To measure strings themselves, pass {"und": [...]}, or their language for "und".' if from_python else ""
    raise TokstatError(f"{name[:300]}: no such file, folder or named corpus (flores, ntrex, sample).{near}{fix}")


def _walk(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    paths, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True) if folder.is_dir() else ():
        seen.add(Path(parent).resolve())
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() not in seen]
        paths += [Path(parent, name) for name in names]
    return paths


def _local_file(name: str) -> File:
    path = Path(name)
    size = path.stat().st_size
    if path.is_file():
        return File(name, str(path.resolve()), size)
    return File(name, name, spool=Spool(path.open("rb")))  # a pipe, as in <(zcat a.gz)


def _shown(url: str) -> str:
    """A URL without the password or the signed query that it may carry, since names end up in reports."""
    return re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*=.*", "", url)


def _remote(url: str) -> tuple[list[File], bool]:
    if store.offline() and not url.startswith(("file://", "memory://")):
        raise TokstatError(f"{_shown(url)} is remote, and TOKSTAT_OFFLINE forbids downloads. Unset it, or use a copy.")
    try:
        filesystem, path = filesystem_of(url)
        pattern = glob.has_magic(path) and not url.startswith("http")
        if not pattern and (info := filesystem.info(path))["type"] != "directory":
            return [File(_shown(url), url, info.get("size"))], True
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0] if pattern else path.rstrip("/")
        infos = filesystem.glob(path, detail=True) if pattern else filesystem.find(path, detail=True)
    except ImportError as error:
        package = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}.get(url.split(":")[0])
        fix = f"Run: pip install {package}" if package else str(error)
        raise TokstatError(f"{_shown(url)} needs a package that is not installed. {fix}") from error
    except Exception as error:  # each file system has exceptions of its own
        raise unreadable(_shown(url), error) from error
    files = [
        File(_shown(address := filesystem.unstrip_protocol(name)), address, infos[name].get("size"))
        for name in sorted(infos, key=_in_order)
        if infos[name]["type"] == "file" and _is_data(name.removeprefix(root).lstrip("/"))
    ]
    if not files:
        raise TokstatError(f"{_shown(url)} holds no files to read.")
    return files, False
