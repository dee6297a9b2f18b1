"""Which of the files in a folder or a glob are the corpus. They are of one kind, and the rest are named."""

import json
import os
import re
from collections.abc import Collection, Sequence
from pathlib import PurePath

from tokstat.corpus.file import File
from tokstat.errors import TokstatError


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def is_aside(relative: str) -> bool:
    """Whether a path within a folder is hidden (`~$` is how Office hides its lock files), a README or a licence."""
    parts = PurePath(relative).parts
    hidden = any(part.startswith((".", "~$")) for part in parts)
    return hidden or bool(re.fullmatch(r"(readme|licen[cs]e)(\.\w+)?", parts[-1], re.IGNORECASE))


def beside_saved_datasets(files: Sequence[File]) -> list[File]:
    """What `datasets.save_to_disk` writes beside its data: descriptions, and the caches of later `map` calls.

    Its state.json lists the data files.
    """
    folders = {PurePath(file.name).parent for file in files if file.name.endswith(".arrow")}
    data = {}
    for file in files:
        if (path := PurePath(file.name)).name == "state.json" and path.parent in folders:
            try:
                data[path.parent] = {entry["filename"] for entry in json.loads("".join(file.blocks()))["_data_files"]}
            except (ValueError, LookupError, TypeError, RecursionError):
                continue  # another program's file, so it counts as a kind of its own

    def is_beside(path: PurePath) -> bool:
        if path.parent in data:
            return path.name not in data[path.parent]
        return path.name == "dataset_dict.json" and any(folder.parent == path.parent for folder in data)

    return [file for file in files if data and is_beside(PurePath(file.name))]


def _kind(file: File) -> str:
    """The extension, under any compression. Numbered parts, such as .001 and .002, are one kind."""
    suffix = file.extension.lower()
    if file.name.endswith("~") and not suffix.endswith("~"):  # an editor's backup of a file with no extension
        return "~"
    return "" if " " in suffix else re.sub(r"\d+", "N", suffix)


def check_one_kind(name: str, files: Sequence[File], codes: Collection[str]) -> None:
    """Refuse files of several kinds. `codes` holds the extensions that are language codes, which are one kind."""
    kinds: dict[str, list[File]] = {}
    stems: dict[PurePath, File] = {}
    for file in files:
        is_coded = file.format == "text" and file.extension in codes
        kinds.setdefault("a language code" if is_coded else _kind(file) or "no extension", []).append(file)
        if (other := stems.setdefault(PurePath(file.name).with_name(file.bare_name), file)) is not file:
            raise TokstatError(
                f"{name} holds both {other.name} and {file.name}, which would be measured twice if one is a copy of"
                f" the other. Name one kind with a glob: {_globs([file])}."
            )
    if len(kinds) > 1 and not files[0].stated:
        largest = sorted(kinds.items(), key=lambda item: -sum(file.size or 0 for file in item[1]))[:10]
        lines = [f"  {len(same):,} with {kind}, such as {same[0].name}: {_globs(same)}\n" for kind, same in largest]
        raise TokstatError(
            f"{name} holds {len(kinds)} kinds of file. Choose with a glob:\n{''.join(lines)}"
            f"To read them all as plain text, give text:{name} as the corpus."
        )


def _globs(files: Sequence[File]) -> str:
    """The options that name files like these."""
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
