"""Finds the files that a --corpus value names: a path, a folder, a glob, standard input or a URL."""

# pathlib would take several times as long for each file of a folder.
# ruff: noqa: PTH111, PTH112, PTH118, PTH120, PTH207

import glob
import json
import os
import re
import stat
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePath

from tokstat import store
from tokstat.corpus.file import COMPRESSED_SUFFIXES, File, as_text, unreadable, without_compression
from tokstat.corpus.formats import EXTENSIONS, FORMATS
from tokstat.corpus.named import corpus_names
from tokstat.corpus.options import CorpusName
from tokstat.corpus.streams import WEB_SCHEMES, Spool, filesystem_of, web_size
from tokstat.errors import TokstatError, suggest
from tokstat.languages import parse_language
from tokstat.lists import abridged
from tokstat.progress import notice

_URL = re.compile(r"(\w+::)*[a-z][a-z0-9+]+://")
_NUMBER = re.compile(r"(\d+)")
_README = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_HIDDEN = (".", "~$")
"""How the names of hidden files start. The second is for Office's lock files."""
_SUFFIXES = (".txt", ".text", ".dev", ".devtest", *EXTENSIONS, *COMPRESSED_SUFFIXES)


def locate(item: str | os.PathLike[str], encoding: str | None) -> list[File]:
    """Return the files that one --corpus value names. A notice lists the files of a folder that are left out."""
    files, ignored = _locate(item, encoding)
    if ignored:
        names = abridged(ignored, 5)
        notice(f"Not read: {names}. Hidden files, READMEs and licences are left out unless you name them.")
    if extras := _saved_dataset_extras(files):
        names = abridged([file.name for file in extras], 5)
        notice(f"Not read: {names}. A saved dataset's text is in the files that its state.json lists.")
        return [file for file in files if file not in extras]
    return files


def local_paths(item: str) -> list[Path]:
    """Return the files on this machine that a --corpus value names. Empty if it names none, or is not valid."""
    if "://" in item or (_exists(item) and not (Path(item).is_file() or Path(item).is_dir())):  # opening a pipe blocks
        return []
    try:
        return [Path(file.location) for file in _locate(item, None)[0] if not file.spool]
    except TokstatError:
        return []


def _locate(item: str | os.PathLike[str], encoding: str | None) -> tuple[list[File], list[str]]:
    """Parse `[LANG=][FORMAT:]PATH[#SHEET]`. Returns the files, and the names of those that are ignored."""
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
        files, ignored = [File("standard input", "-", spool=Spool(sys.stdin.buffer))], list[str]()
    elif isinstance(item, str) and _URL.match(name):
        files, ignored = _remote(name)
        name = _shown(name)
    else:
        files, ignored = _local(name, from_python=type(item) is str)
    origin = as_text(name)
    if not files:
        raise TokstatError(f"{origin} holds no files to read{' but ' + abridged(ignored, 5) if ignored else ''}.")
    return [
        file.changed(
            origin=origin, label=label, format=format, format_given=bool(format), encoding=encoding, sheet=sheet
        )
        for file in files
    ], ignored


def _exists(name: str) -> bool:
    """Whether a path exists. Unlike `Path`'s methods, this does not raise for `~nobody/a.txt` or a very long name."""
    return len(name) < 4096 and os.path.lexists(os.path.expanduser(name))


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
    """Whether a string could be a --corpus value, even a mistyped one such as `flroes` or `ukr=news`."""
    return _looks_like_path(re.sub(r"^\w+=", "", item)) or bool(re.fullmatch(r"-|\*|(\w+=)?[\w.:-]*\w", item, re.ASCII))


def are_paths(items: Sequence[object], named_corpora: bool) -> bool:
    """Whether a list from Python holds paths rather than texts. With `named_corpora`, a corpus's name counts too."""
    if any(isinstance(item, os.PathLike | CorpusName) for item in items):
        return True
    first = [item for item in items[:100] if isinstance(item, str)]
    if named_corpora:
        return bool(first) and 2 * sum(map(_looks_like_name, first)) >= len(first)
    return 2 * sum(map(_looks_like_path, first)) > len(first)


def _in_order(name: str) -> list[str | int]:
    """Return a sort key under which part2 comes before part10."""
    pieces = _NUMBER.split(name)
    pieces[1::2] = map(int, pieces[1::2])
    return pieces


def _local(name: str, from_python: bool) -> tuple[list[File], list[str]]:
    """Return the files that a path or a glob names, and the names of those that are ignored."""
    if not name.strip():
        raise TokstatError("--corpus is given no path. Write a name, a path or LANG=PATH.")
    expanded = os.path.expanduser(name)
    try:
        if _exists(name) and not Path(expanded).is_dir():
            return [_local_file(expanded)], []
        matched = [expanded] if _exists(name) else glob.glob(expanded, recursive=True)
        ignored: dict[str, bool] = {}
        for match in matched:
            ignored.update(_walk(match) if os.path.isdir(match) else [_matched_file(match)])
        if matched:
            names = sorted(ignored, key=_in_order)
            files = _local_files([name for name in names if not ignored[name]])
            return files, [as_text(name) for name in names if ignored[name]]
    except FileNotFoundError as error:
        raise TokstatError(f"{error.filename} is a link to a file that is not there. Fix or remove it.") from error
    except OSError as error:
        raise unreadable(error.filename or name, error) from error
    raise _not_found(name, expanded, from_python)


def _not_found(name: str, expanded: str, from_python: bool) -> TokstatError:
    """Return the error for a name that matches no file, with the likeliest fix."""
    if glob.has_magic(name):
        return TokstatError(f"no file matches {name}.")
    if name in corpus_names():
        return TokstatError(f"{name} is a named corpus, not a file. Give it alone, and choose languages with --lang.")
    if "," in name and ((first := name.partition(",")[0]) in corpus_names() or (first and _exists(first))):
        return TokstatError(f"{name[:300]}: no such file. --corpus takes no list with commas: repeat it for each item.")
    folder = os.path.dirname(expanded)
    beside = glob.glob(os.path.join(glob.escape(folder), "*"))[:2000] if len(name) < 256 else []
    near = suggest(Path(name).name, [*(Path(path).name for path in beside), *([] if folder else corpus_names())])
    fix = " To measure the strings themselves, pass tokstat.corpus.Texts([...])." if from_python else ""
    return TokstatError(f"{name[:300]}: no such file, folder or named corpus (flores, ntrex, sample).{near}{fix}")


def _walk(folder: str) -> Iterator[tuple[str, bool]]:
    """Yield (path, whether it is ignored) for each file below a folder, and for each hidden folder."""

    def fail(error: OSError) -> None:
        raise error

    seen, top = set(), Path(folder)
    for parent, folders, names in os.walk(top, onerror=fail, followlinks=True):
        seen.add(Path(parent).resolve())
        prefix, in_hidden = _prefix(parent), _is_ignored(str(Path(parent, "-").relative_to(top)))
        yield from ((prefix + name, True) for name in folders if name[0] == ".")
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() not in seen]
        yield from ((prefix + name, in_hidden or _is_ignored_name(name)) for name in names)


@lru_cache(maxsize=64)
def _prefix(folder: str) -> str:
    """Return what goes before a file's name to make its path, spelled as `Path` would: nothing for `.`."""
    return str(Path(folder, "-"))[:-1]


def _matched_file(path: str) -> tuple[str, bool]:
    """Return the path of a file that a glob matched, and whether it is ignored."""
    folder, name = os.path.split(path)
    return _prefix(folder) + name, _is_ignored_name(name)


def _local_files(names: Sequence[str]) -> list[File]:
    """Return the files of a folder or a glob. The links in each folder's path are resolved only once."""
    files, resolved, found = [], dict[str, str](), File("", named_directly=False)
    for name in names:
        status = os.lstat(name)
        if stat.S_ISREG(status.st_mode):
            folder, separator, base = name.rpartition(os.sep)
            if (folder := folder + separator) not in resolved:
                resolved[folder] = os.path.join(os.path.realpath(folder), "")
            files.append(found.changed(name=as_text(name), location=resolved[folder] + base, size=status.st_size))
        else:
            files.append(_local_file(name).changed(named_directly=False))
    return files


def _local_file(name: str) -> File:
    path = Path(name)
    size = path.stat().st_size
    if path.is_file():
        return File(as_text(name), str(path.resolve()), size)
    return File(as_text(name), name, spool=Spool(path.open("rb")))  # a pipe, as in <(zcat a.gz)


def _shown(url: str) -> str:
    """Remove any password or signed query from a URL, since file names end up in reports."""
    return re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*=.*", "", url)


def _remote(url: str) -> tuple[list[File], list[str]]:
    """Return the files that a URL names, and the names of those that are ignored."""
    if store.offline() and not url.startswith(("file://", "memory://")):
        raise TokstatError(f"{_shown(url)} is remote, and TOKSTAT_OFFLINE forbids downloads. Unset it, or use a copy.")
    try:
        if url.startswith(WEB_SCHEMES):
            return [File(_shown(url), url, web_size(url))], []
        filesystem, path = filesystem_of(url)
        is_glob = glob.has_magic(path)
        if not is_glob and (info := filesystem.info(path))["type"] != "directory":
            return [File(_shown(url), url, info.get("size"))], []
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0] if is_glob else path.rstrip("/")
        infos = filesystem.glob(path, detail=True) if is_glob else filesystem.find(path, detail=True)
    except ImportError as error:
        package = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}.get(url.split(":")[0])
        fix = f"Run: pip install {package}" if package else str(error)
        raise TokstatError(f"{_shown(url)} needs a package that is not installed. {fix}") from error
    except Exception as error:  # each file system has exceptions of its own
        raise unreadable(_shown(url), error) from error
    files, ignored = [], []
    for name in sorted(infos, key=_in_order):
        if infos[name]["type"] == "file":
            address = filesystem.unstrip_protocol(name)
            if _is_ignored(name.removeprefix(root).lstrip("/")):
                ignored.append(_shown(address))
            else:
                files.append(File(_shown(address), address, infos[name].get("size"), named_directly=False))
    return files, ignored


def _is_ignored(relative: str) -> bool:
    """Whether a path within a folder is hidden, a README or a licence."""
    *folders, name = PurePath(relative).parts
    return _is_ignored_name(name) or any(folder.startswith(_HIDDEN) for folder in folders)


def _is_ignored_name(name: str) -> bool:
    return name.startswith(_HIDDEN) or bool(_README.fullmatch(name))


def _saved_dataset_extras(files: Sequence[File]) -> list[File]:
    """Return the files of a `datasets.save_to_disk` folder that are not its data: metadata, and caches of `map`.

    The folder's state.json lists the data files.
    """
    folders = {PurePath(file.name).parent for file in files if file.name.endswith(".arrow")}
    data = {}
    for file in files if folders else ():
        if (path := PurePath(file.name)).name == "state.json" and path.parent in folders:
            try:
                data[path.parent] = {entry["filename"] for entry in json.loads("".join(file.blocks()))["_data_files"]}
            except (ValueError, LookupError, TypeError, RecursionError):
                continue  # some other program's state.json, which is treated like any other file

    def is_extra(path: PurePath) -> bool:
        if path.parent in data:
            return path.name not in data[path.parent]
        return path.name == "dataset_dict.json" and any(folder.parent == path.parent for folder in data)

    return [file for file in files if data and is_extra(PurePath(file.name))]


def _kind(file: File) -> str:
    """Return a file's extension, ignoring compression. Numbered parts, such as .001 and .002, are one kind."""
    suffix = file.extension.lower()
    if file.name.endswith("~") and not suffix.endswith("~"):  # an editor's backup of a file with no extension
        return "~"
    return "" if " " in suffix else _NUMBER.sub("N", suffix)


def check_one_kind(files: Sequence[File], codes: Collection[str]) -> None:
    """Raise if the files of a folder or a glob have different extensions, or one seems a compressed copy of another.

    `codes` holds the extensions that are language codes. They all count as one kind.
    """
    name = files[0].origin
    kinds: dict[str, list[File]] = {}
    stems: dict[str, File] = {}
    for file in files:
        is_coded = codes and file.format == "text" and file.extension in codes
        kinds.setdefault("a language code" if is_coded else _kind(file) or "no extension", []).append(file)
        if (other := stems.setdefault(without_compression(file.name), file)) is not file:
            raise TokstatError(
                f"{name} holds both {other.name} and {file.name}, which would be measured twice if one is a copy of"
                f" the other. Name one kind with a glob: {_globs([file])}."
            )
    if len(kinds) > 1 and not files[0].format_given:
        largest = sorted(kinds.items(), key=lambda item: -sum(file.size or 0 for file in item[1]))[:10]
        lines = [f"  {len(same):,} with {kind}, such as {same[0].name}: {_globs(same)}\n" for kind, same in largest]
        raise TokstatError(
            f"{name} holds {len(kinds)} kinds of file. Choose one or more, each with its own --corpus:\n"
            f"{''.join(lines)}To read them all as plain text, give text:{name} as the corpus."
        )


def _globs(files: Sequence[File]) -> str:
    """Suggest --corpus options with globs that match these files."""
    folders = {file.name.removesuffix(PurePath(file.name).name) for file in files}
    start = re.sub(r"[^/\\]*$", "", os.path.commonprefix(list(folders))) + ("**/" if len(folders) > 1 else "")  # noqa: RUF071
    names = (PurePath(file.name).name.removeprefix(PurePath(file.bare_name).stem) for file in files)
    ends = (
        f"*{end or _kind(file)}" if _kind(file) else PurePath(file.name).name
        for file, end in zip(files, names, strict=True)
    )
    numbered = (re.sub(r"(?<![a-z])\d+", "[0-9]*", end) for end in ends)
    # A star at the very end would also match a backup: wiki_00~.
    patterns = list(dict.fromkeys(re.sub(r"\[0-9\]\*$", "*[0-9]", pattern) for pattern in numbered))
    return " ".join(f"--corpus '{start}{pattern}'" for pattern in patterns[:4]) + (" ..." if patterns[4:] else "")
