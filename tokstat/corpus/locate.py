"""From what the user typed to files: paths, folders, globs, standard input and URLs."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokstat import store
from tokstat.corpus.file import COMPRESSED_SUFFIXES, File, as_text, filesystem_of, unreadable
from tokstat.corpus.folder import beside_saved_datasets, is_aside, listing
from tokstat.corpus.formats import EXTENSIONS, FORMATS
from tokstat.corpus.named import corpus_names
from tokstat.corpus.options import CorpusName
from tokstat.corpus.spool import Spool
from tokstat.errors import TokstatError, suggest
from tokstat.languages import parse_language
from tokstat.progress import notice

_URL = re.compile(r"(\w+::)*[a-z][a-z0-9+]+://")
_SUFFIXES = (".txt", ".text", ".dev", ".devtest", *EXTENSIONS, *COMPRESSED_SUFFIXES)


@dataclass(frozen=True)
class Found:
    file: File
    label: str | None
    """The LANG of LANG=PATH."""
    listed: bool
    """Whether the user named this very file, and not a folder or a pattern."""
    origin: str
    """The path, folder or pattern that the user wrote."""


def _exists(name: str) -> bool:
    return len(name) < 4096 and os.path.lexists(os.path.expanduser(name))  # noqa: PTH111


def _looks_like_path(item: str) -> bool:
    if len(item) >= 4096 or "\n" in item or not re.search(r"\w", item):
        return False
    if _exists(item) or item.lower().endswith(_SUFFIXES) or re.match(r"(~|\.{1,2})?/\w|[A-Za-z]:\\", item):
        return True
    has_extension, has_folder = re.search(r"[\w*]\.[a-z][a-z0-9]{1,7}$", item), re.search(r"\w[/\\][\w*]", item)
    if re.search(r"\s", item):
        return bool(has_folder and (has_extension or item.endswith("*")))
    return bool(has_extension or item.endswith("/") or (has_folder and re.search(r"[\w*]$", item)))


def _looks_like_name(item: str) -> bool:
    """Whether it could be a --corpus value, though mistyped: flroes, or ukr=news."""
    return _looks_like_path(re.sub(r"^\w+=", "", item)) or bool(re.fullmatch(r"-|\*|(\w+=)?[\w.:-]*\w", item, re.ASCII))


def are_paths(items: Sequence[object], named_corpora: bool) -> bool:
    """Whether a Python list names files, or with `named_corpora` any corpora, and does not hold the texts."""
    if any(isinstance(item, os.PathLike | CorpusName) for item in items):
        return True
    first = [item for item in items[:100] if isinstance(item, str)]
    if named_corpora:
        return bool(first) and 2 * sum(map(_looks_like_name, first)) >= len(first)
    return 2 * sum(map(_looks_like_path, first)) > len(first)


def locate(item: str | os.PathLike[str], encoding: str | None) -> list[Found]:
    """The files that one --corpus value names. A notice names what else its folder holds."""
    found, aside = _locate(item, encoding)
    if aside:
        notice(f"Not read: {listing(aside)}. Hidden files, READMEs and licences are left out unless you name them.")
    if unused := beside_saved_datasets([one.file for one in found]):
        names = [file.name for file in unused]
        notice(f"Not read: {listing(names)}. A saved dataset's text is in the files that its state.json lists.")
        return [one for one in found if one.file not in unused]
    return found


def _locate(item: str | os.PathLike[str], encoding: str | None) -> tuple[list[Found], list[str]]:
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
        if sys.stdin is None or getattr(sys.stdin, "closed", False):
            raise TokstatError("standard input is closed. Pipe the text in, or give --corpus a path.")
        files, aside, listed = [File("standard input", "-", spool=Spool(sys.stdin.buffer))], list[str](), True
    elif isinstance(item, str) and _URL.match(name):
        files, aside, listed = _remote(name)
        name = _shown(name)
    else:
        files, aside, listed = _local(name, from_python=type(item) is str)
    if not files:
        raise TokstatError(f"{as_text(name)} holds no files to read{' but ' + listing(aside) if aside else ''}.")
    files = [replace(file, format=format, stated=bool(format), encoding=encoding, sheet=sheet) for file in files]
    return [Found(file, label, listed, as_text(name)) for file in files], aside


def local_paths(item: str) -> list[Path]:
    """The files on this machine that a value would be read from; none if it names no such files."""
    if "://" in item or (_exists(item) and not (Path(item).is_file() or Path(item).is_dir())):  # opening a pipe blocks
        return []
    try:
        return [Path(found.file.location) for found in _locate(item, None)[0] if not found.file.spool]
    except TokstatError:
        return []


def _in_order(name: str) -> list[str | int]:
    """part2 comes before part10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]


def _local(name: str, from_python: bool) -> tuple[list[File], list[str], bool]:
    """The files, the names of those that are set aside, and whether `name` is one file's."""
    if not name.strip():
        raise TokstatError("--corpus is given no path. Write a name, a path or LANG=PATH.")
    expanded = os.path.expanduser(name)  # noqa: PTH111
    try:
        if _exists(name) and not Path(expanded).is_dir():
            return [_local_file(expanded)], [], True
        matched = [expanded] if _exists(name) else glob.glob(expanded, recursive=True)  # noqa: PTH207
        aside: dict[str, bool] = {}
        for match in map(Path, matched):
            for path in _walk(match) if match.is_dir() else [match]:
                aside[str(path)] = is_aside(str(path.relative_to(match)) if path != match else path.name)
        if matched:
            names = sorted(aside, key=_in_order)
            files = [_local_file(name) for name in names if not aside[name]]
            return files, [as_text(name) for name in names if aside[name]], False
    except FileNotFoundError as error:
        raise TokstatError(f"{error.filename} is a link to a file that is not there. Fix or remove it.") from error
    except OSError as error:
        raise unreadable(error.filename or name, error) from error
    if glob.has_magic(name):
        raise TokstatError(f"no file matches {name}.")
    if name in corpus_names():
        raise TokstatError(f"{name} is a named corpus, not a file. Give it alone, and choose languages with --lang.")
    if "," in name and ((first := name.partition(",")[0]) in corpus_names() or (first and _exists(first))):
        raise TokstatError(f"{name[:300]}: no such file. --corpus takes no list with commas: repeat it for each item.")
    folder = os.path.dirname(expanded)  # noqa: PTH120
    beside = glob.glob(os.path.join(glob.escape(folder), "*"))[:2000] if len(name) < 256 else []  # noqa: PTH118, PTH207
    near = suggest(Path(name).name, [*(Path(path).name for path in beside), *([] if folder else corpus_names())])
    fix = " To measure the strings themselves, pass tokstat.corpus.Texts([...])." if from_python else ""
    raise TokstatError(f"{name[:300]}: no such file, folder or named corpus (flores, ntrex, sample).{near}{fix}")


def _walk(folder: Path) -> list[Path]:
    """The files below a folder, and the hidden folders, which are not entered."""

    def fail(error: OSError) -> None:
        raise error

    paths, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        seen.add(Path(parent).resolve())
        paths += [Path(parent, name) for name in folders if name[0] == "."]
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() not in seen]
        paths += [Path(parent, name) for name in names]
    return paths


def _local_file(name: str) -> File:
    path = Path(name)
    size = path.stat().st_size
    if path.is_file():
        return File(as_text(name), str(path.resolve()), size)
    return File(as_text(name), name, spool=Spool(path.open("rb")))  # a pipe, as in <(zcat a.gz)


def _shown(url: str) -> str:
    """A URL without the password or the signed query that it may carry, since names end up in reports."""
    return re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*=.*", "", url)


def _remote(url: str) -> tuple[list[File], list[str], bool]:
    if store.offline() and not url.startswith(("file://", "memory://")):
        raise TokstatError(f"{_shown(url)} is remote, and TOKSTAT_OFFLINE forbids downloads. Unset it, or use a copy.")
    try:
        filesystem, path = filesystem_of(url)
        pattern = glob.has_magic(path) and not url.startswith("http")
        if not pattern and (info := filesystem.info(path))["type"] != "directory":
            return [File(_shown(url), url, info.get("size"))], [], True
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0] if pattern else path.rstrip("/")
        infos = filesystem.glob(path, detail=True) if pattern else filesystem.find(path, detail=True)
    except ImportError as error:
        package = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}.get(url.split(":")[0])
        fix = f"Run: pip install {package}" if package else str(error)
        raise TokstatError(f"{_shown(url)} needs a package that is not installed. {fix}") from error
    except Exception as error:  # each file system has exceptions of its own
        raise unreadable(_shown(url), error) from error
    files, aside = [], []
    for name in sorted(infos, key=_in_order):
        if infos[name]["type"] == "file":
            address = filesystem.unstrip_protocol(name)
            if is_aside(name.removeprefix(root).lstrip("/")):
                aside.append(_shown(address))
            else:
                files.append(File(_shown(address), address, infos[name].get("size")))
    return files, aside, False
