"""Which of the files in a folder or a glob are the corpus. They are of one kind, and the rest are named."""

import json
import os
import re
from collections import Counter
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
    return "" if " " in suffix else re.sub(r"\d+", "[0-9]*", suffix)


def check_one_kind(name: str, files: Sequence[File], coded: Collection[str]) -> None:
    """Refuse files of several kinds. `coded` holds the files whose extension is a language code, which are one kind."""
    kinds = {file.name: "a language code" if file.name in coded else _kind(file) or "no extension" for file in files}
    stems: dict[PurePath, str] = {}
    for file in files:
        if (other := stems.setdefault(PurePath(file.name).with_name(file.bare_name), file.name)) != file.name:
            raise TokstatError(
                f"{name} holds both {other} and {file.name}, which would be measured twice if one is a copy of the"
                f" other. Name one kind with a glob: --corpus '{_glob(files, file)}'."
            )
    counts = Counter(kinds.values())
    if len(counts) > 1 and not all(file.stated for file in files):
        examples = {kinds[file.name]: file for file in reversed(files)}
        lines = [
            f"  {count:,} with {kind}, such as {examples[kind].name}: --corpus '{_glob(files, examples[kind], coded)}'"
            for kind, count in counts.most_common(10)
        ]
        raise TokstatError(
            "\n".join([f"{name} holds {len(counts)} kinds of file. Choose with a glob:", *lines])
            + f"\nTo read them all as plain text, write text:{name}."
        )


def _glob(files: Sequence[File], example: File, coded: Collection[str] = ()) -> str:
    """A pattern for the files that are of the same kind as `example`."""
    folders = {file.name[: -len(PurePath(file.name).name)] for file in files}
    common = re.sub(r"[^/\\]*$", "", os.path.commonprefix(list(folders)))  # noqa: RUF071
    whole, kind = PurePath(example.name).name, _kind(example)
    if example.name in coded:
        pattern = PurePath(example.bare_name).stem + ".*"
    elif kind:
        pattern = (
            "*" + kind.replace(example.extension.lower(), example.extension) + whole.removeprefix(example.bare_name)
        )
    else:
        pattern = re.sub(r"\d+", "*", whole)
    return common + ("**/" if len(folders) > 1 else "") + pattern
