"""The plan applied to each of the model's own tokenizer files. A file is extended or left out, never left stale."""

import json
from collections.abc import Sequence
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.export.source import TOKENIZERS, Model, read_json, write_json
from tokstat.extend import apply
from tokstat.extend.companions import CONFIG_FILE, write_config
from tokstat.extend.plan import Plan
from tokstat.extend.stages import Extendable
from tokstat.extend.verify import Verified, verify_agreement, verify_file
from tokstat.feedback import notice, progress
from tokstat.loaders.files import load_file
from tokstat.loaders.tokenizer import Source
from tokstat.loaders.tokenizer_json import JsonTokenizer


def write_tokenizer(plan: Plan, model: Model, folder: Path) -> int:
    """Write each file, reload it and check it against its base. The plan must fit the first, whose size is returned."""
    names = [name for name in TOKENIZERS if (model.folder / name).is_file()]
    # From the other files, a class in transformers makes other ids (XLM-R) or another pipeline (ALBERT).
    standalone = ["tokenizer.json", "tekken.json"]
    if not model.settings(CONFIG_FILE).get("add_eos_token"):
        standalone.append("tokenizer.model")
    if not names or names[0] not in standalone:
        raise TokstatError(
            f"{model.name} has no tokenizer.json, and no other file that settles its ids. Load its tokenizer with"
            " transformers' AutoTokenizer, save_pretrained it into the model's folder, and extend that folder."
        )
    with progress("Extending the tokenizer", len(names), "file") as advance:
        first = _extend_first(plan, model, names[0], folder)
        advance(1)
        for name in names[1:]:
            try:
                verify_agreement(first, _write_checked(plan, _load(plan, model, name), folder, name, first.texts))
            except TokstatError:
                # XLM-R's SentencePiece file, for one, numbers every token one lower than the model does.
                (folder / name).unlink(missing_ok=True)
                notice(f"{name} is left out: it cannot take the plan and give the same ids as {names[0]}.")
            advance(1)
    return len(first.tokenizer.vocabulary.pieces)


def _write_checked(
    plan: Plan, base: Extendable, folder: Path, name: str, texts: Sequence[str] | None = None
) -> Verified:
    path = apply.write_tokenizer(apply.extended(plan, base), folder, name)
    if isinstance(base, JsonTokenizer):
        # The check encodes with the library's own copy, and Gemma's parsed merges weigh as much as a small matrix.
        base.document["model"].pop("merges", None)
    return verify_file(plan, base, path, texts)


def _check_reserved(plan: Plan, model: Model) -> None:
    reserved = model.reserved_ids()
    if taken := next((token.id for token in plan.tokens if token.id in reserved), None):
        moved = f"move the plan with `tokstat extend --plan FOLDER --first-id {max(reserved) + 1}`"
        raise TokstatError(
            f"the plan gives id {taken:,} to a new token, and {model.name} uses it as {reserved[taken]}. "
            f"To mend that, {'extend it without --replace' if plan.replacing else moved}."
        )


def _load(plan: Plan, model: Model, name: str) -> Extendable:
    source = Source(model.name, "", repository=model.repository or str(model.folder), revision=model.revision)
    return apply.check_fit(plan, load_file(model.folder / name, source))


def _extend_first(plan: Plan, model: Model, name: str, folder: Path) -> Verified:
    """Write that file, a tokenizer.json if it is not one, and the plain vocabulary files that the model has."""
    base = _load(plan, model, name)
    _check_reserved(plan, model)
    found = _write_checked(plan, base, folder, name)
    if isinstance(found.tokenizer, JsonTokenizer):
        _write_vocabularies(found.tokenizer, model, folder)
    else:
        # Left to convert the file itself, transformers would rank merges by id, which is wrong after --replace.
        config, twin = model.settings(CONFIG_FILE), apply.as_json(base)
        if base.format == "sentencepiece" and not config.get("add_bos_token"):
            twin.document["post_processor"] = None
        verify_agreement(found, _write_checked(plan, twin, folder, "tokenizer.json", found.texts))
        write_config(twin, folder)  # a tokenizer.json does not say which tokens are BOS and EOS
        own_class = {key: value for key, value in config.items() if key == "tokenizer_class"}
        write_json(folder / CONFIG_FILE, read_json(folder / CONFIG_FILE) | own_class)
    return found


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
