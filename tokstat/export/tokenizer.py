"""The plan applied to each of the model's own tokenizer files. A file is extended or left out, never left stale."""

import json
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.export.source import TOKENIZERS, Model, reserved_ids
from tokstat.extend import apply
from tokstat.extend.plan import Plan
from tokstat.feedback import notice, progress
from tokstat.loaders.files import load_file
from tokstat.loaders.tokenizer import Source
from tokstat.loaders.tokenizer_json import JsonTokenizer


def write_tokenizer(plan: Plan, model: Model, folder: Path) -> None:
    """The first file is the one that transformers goes by, so the plan must fit it."""
    names = [name for name in TOKENIZERS if (model.folder / name).is_file()]
    if not names:
        raise TokstatError(
            f"{model.name} has none of {', '.join(TOKENIZERS)}. Put the model's tokenizer in its folder: in"
            " transformers, AutoTokenizer's save_pretrained writes a tokenizer.json."
        )
    with progress("Extending the tokenizer", len(names), "file") as advance:
        for name in names:
            _extend_file(plan, model, name, folder, required=name == names[0])
            advance(1)
    reserved = reserved_ids(model)
    if taken := next((token.id for token in plan.tokens if token.id in reserved), None):
        moved = f"move the plan with `tokstat extend --plan FOLDER --first-id {max(reserved) + 1}`"
        raise TokstatError(
            f"the plan gives id {taken:,} to a new token, and {model.name} uses it as {reserved[taken]}. "
            f"To mend that, {'extend it without --replace' if plan.replacing else moved}."
        )


def _extend_file(plan: Plan, model: Model, name: str, folder: Path, required: bool) -> None:
    source = Source(model.name, "", repository=model.repository or str(model.folder), revision=model.revision)
    try:
        extended = apply.extended(plan, apply.check_fit(plan, load_file(model.folder / name, source)))
        apply.write_tokenizer(extended, folder, name)
    except TokstatError:
        if required:
            raise
        # XLM-R's SentencePiece file, for one, numbers every token one lower than the model does.
        notice(f"{name} is left out: it cannot take the plan with the same ids as the model's other tokenizer file.")
        return
    if required:
        as_json = apply.as_json(extended)
        if as_json is not extended:
            apply.write_tokenizer(as_json, folder)
        _write_vocabularies(as_json, model, folder)


def _write_vocabularies(extended: JsonTokenizer, model: Model, folder: Path) -> None:
    """Older loaders and converters read these instead of tokenizer.json."""
    stored = extended.document["model"]
    files = {}
    if extended.algorithm == "wordpiece":
        files["vocab.txt"] = sorted(stored["vocab"], key=stored["vocab"].get)
    elif extended.algorithm == "bpe" and (model.folder / "merges.txt").is_file():
        merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in stored["merges"]]
        files = {
            "vocab.json": [json.dumps(stored["vocab"], ensure_ascii=False)],
            "merges.txt": ["#version: 0.2", *merges],
        }
    for name, lines in files.items():
        if (model.folder / name).is_file():
            (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
