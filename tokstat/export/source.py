"""What `export` is given: a plan, a tuned checkpoint, or any tokenizer."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.export.base_model import INDEX, WEIGHTS
from tokstat.export.extension_folder import EXTENSION_FOLDER, is_untrained, stored_change
from tokstat.export.row_map import Change, RowMap, new_pieces
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan
from tokstat.files import expand_home
from tokstat.languages import UNKNOWN_LANGUAGE, as_language
from tokstat.lists import split_commas
from tokstat.progress import notice
from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import load_tokenizer
from tokstat.tokenizer.model_folder import ModelFolder

RECORDS = ("training.json", "trimming.json")
"""The results that `train` and `trim` keep beside their tokenizers."""


@dataclass(frozen=True)
class NewVocabulary:
    tokens: Plan | Tokenizer
    languages: list[str] = field(default_factory=list)
    """Those that it was made for, as far as its files say."""
    tuned: ModelFolder | None = None
    """The checkpoint that has trained rows for it."""
    tuned_map: RowMap | None = None
    """If that checkpoint took a whole tokenizer: which of its rows are new."""
    is_trimmed: bool = False
    is_published: bool = False
    """Whether it is the tokenizer of a model in the catalog or on the Hub."""


def _is_plan(path: Path) -> bool:
    if os.path.isdir(path):  # noqa: PTH112 (Path raises on a long name)
        return (path / PLAN_FILE).exists()
    return path.name == PLAN_FILE or (os.path.isfile(path) and b'"tokstat plan"' in path.read_bytes())  # noqa: PTH113


def _known(names: Iterable[str]) -> list[str]:
    return [code for name in names if name != UNKNOWN_LANGUAGE and (code := as_language(name))]


def _recorded_languages(folder: ModelFolder) -> list[str]:
    rows = [row for name in RECORDS for row in folder.settings(name).get("results", ())]
    return _known(str(row.get("language")) for row in rows if isinstance(row, dict))


def _of_checkpoint(checkpoint: ModelFolder, change: Change) -> NewVocabulary:
    if is_untrained(checkpoint):
        given = f"{checkpoint.name}/{EXTENSION_FOLDER}" if isinstance(change, Plan) else "the tokenizer that it took"
        raise TokstatError(
            f"{checkpoint.name} is an untrained export, so it has no trained rows to carry over. Tune it first. To "
            f"give another model the same tokens untrained, export {given}."
        )
    if isinstance(change, Plan):
        return NewVocabulary(change, _known(split_commas(change.language)), checkpoint)
    return NewVocabulary(load_tokenizer(checkpoint.name), [], checkpoint, change)


def open_vocabulary(spec: str | Path) -> NewVocabulary:
    """Tell the three kinds apart by their files."""
    path = expand_home(spec)
    if _is_plan(path):
        plan = read_plan(path)
        return NewVocabulary(plan, _known(split_commas(plan.language)))
    if not os.path.exists(path) and catalog.by_alias(str(spec)):  # noqa: PTH110
        return NewVocabulary(load_tokenizer(str(spec)), is_published=True)
    if os.path.isfile(path) or not (folder := ModelFolder.open(spec)):  # noqa: PTH113
        if not os.path.exists(path):  # noqa: PTH110
            raise TokstatError(
                f"{spec} does not exist. Name a folder that `tokstat extend`, `train`, `trim` or `tune` wrote, or any "
                "tokenizer."
            )
        return NewVocabulary(load_tokenizer(path, name=str(spec)))
    change = stored_change(folder)
    if change and new_pieces(change):
        return _of_checkpoint(folder, change)
    tokenizer = load_tokenizer(str(spec) if folder.repository else path, name=str(spec))
    if folder.names(WEIGHTS, INDEX):
        notice(
            f"only the tokenizer of {folder.name} is used. Its weights are not, since `tokstat tune` did not write it."
        )
    is_trimmed, is_published = bool(folder.names(RECORDS[1])), bool(folder.repository and not change)
    return NewVocabulary(tokenizer, _recorded_languages(folder), is_trimmed=is_trimmed, is_published=is_published)
