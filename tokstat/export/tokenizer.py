"""Apply the plan to each of the model's tokenizer files. A file that cannot take it is left out."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError, require_extra
from tokstat.export.carrying import other_vocabulary
from tokstat.export.gguf import Gguf, assess, probe_hash
from tokstat.export.row_map import Change
from tokstat.export.token_counts import count_tokens
from tokstat.extend.auto_tokenizer import AutoEncoder, auto_encoder
from tokstat.extend.conventions import Conventions, read_conventions
from tokstat.extend.conversion import convert, write_config
from tokstat.extend.fit import check_fit
from tokstat.extend.plan import Plan, fingerprint
from tokstat.extend.verify import Verified, verify_agreement, verify_auto_tokenizer, verify_conventions, verify_file
from tokstat.lists import split_commas
from tokstat.measure.metrics import Row
from tokstat.progress import notice, progress
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.configs import read_json, write_json
from tokstat.tokenizer.json_parts import keeps_matches, steps
from tokstat.tokenizer.loading import load_from, load_member
from tokstat.tokenizer.model_folder import TOKENIZER_CONFIG, TOKENIZERS, ModelFolder, code_files, files_named_in
from tokstat.tokenizer.ranks import RankTokenizer
from tokstat.tokenizer.tekken import disagreement
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

_MODULE = "tokenization_plain"
_MODULE_TEXT = '''"""Loads tokenizer.json as it is. The model's usual class would replace its split pattern."""

from transformers import PreTrainedTokenizerFast


class PlainTokenizer(PreTrainedTokenizerFast):
    pass
'''


@dataclass(frozen=True)
class WrittenTokenizer:
    """What the rest of an export needs to know of the tokenizer that was written."""

    change: Change
    size: int
    last_token: int
    """The highest id of the base that stands for text."""
    token_counts: list[Row]
    probe_hash: str | None
    gguf: Gguf
    notes: Sequence[str] = ()
    has_bases_pattern: bool = True
    """Whether `gguf` was judged by the base's hash, and not by another published tokenizer's."""


def open_base(
    model: ModelFolder, auto: AutoEncoder | None, check: Callable[[Tokenizer], None]
) -> tuple[str, Tokenizer, Conventions]:
    """Return the name of the file that determines the model's ids, its tokenizer, and the model's conventions."""
    name, base = _first_file(model, model.names(*TOKENIZERS))
    check(base)
    conventions = read_conventions(base, auto, model)
    # From a file of another name, a class may make other ids (XLM-R) or another pipeline (ALBERT).
    if name not in ("tokenizer.json", "tekken.json", "tokenizer.model") and not conventions.observed:
        raise _unsettled(model)
    return name, base, conventions


def write_tokenizer(plan: Plan, model: ModelFolder, folder: Path, tuned: ModelFolder | None) -> WrittenTokenizer:
    """Write each file, reload it and check it against its base. The plan must fit the first.

    `folder` already holds the model's configs and chat templates. `tuned` is the checkpoint that had the plan, if any.
    """
    if plan.pattern:  # only AutoTokenizer itself can show that it will follow the pattern
        require_extra("transformers", "Exporting a plan with whole words", "transformers")
    names = model.names(*TOKENIZERS)
    with auto_encoder() as auto, progress("Extending the tokenizer", len(names) + 1, "step") as advance:
        name, base, conventions = open_base(model, auto, lambda base: base.check_extendable())
        last_token = base.vocabulary.last_token
        if not plan.replacing:
            first_id = min(token.id for token in plan.tokens)
            conventions = conventions.without_tokens_past(first_id, len(base.vocabulary.pieces))
        if name == "tokenizer.json" and "tekken.json" in names:
            base = convert(base, conventions)  # it must add BOS and EOS itself, in case tekken.json is left out
        if tuned and fingerprint(base, plan.base.size) != plan.base.fingerprint:
            raise other_vocabulary(tuned, model)
        check_fit(plan, base, conventions)
        first = _extend_first(plan, base, conventions, folder, name)
        counts = count_tokens(split_commas(plan.language), base, first.tokenizer)
        known_hash = None if plan.pattern else probe_hash(base, conventions)
        del base
        advance(1)
        for other in names:
            if not (folder / other).exists():
                _extend_other(plan, model, conventions, folder / other, first)
                advance(1)
        lost_tekken = "tekken.json" in names and not (folder / "tekken.json").exists()
        if isinstance(first.tokenizer, JsonTokenizer) and (lost_tekken or plan.pattern):
            _write_config(plan, first.tokenizer, conventions, folder)
        if not plan.pattern:
            _check_code(model, folder)
        _check_as_base(plan, first, conventions, folder, auto)
        own_hash = probe_hash(first.tokenizer, conventions)
        gguf = Gguf("other_pattern") if plan.pattern else assess(first.tokenizer, own_hash, known_hash, folder, auto)
        advance(1)
    return WrittenTokenizer(plan, len(first.tokenizer.vocabulary.pieces), last_token, counts, own_hash, gguf)


def _unsettled(model: ModelFolder) -> TokstatError:
    return TokstatError(
        f"{model.name} has no tokenizer.json, and no other file that determines its ids. Load its tokenizer with"
        " transformers' AutoTokenizer, save_pretrained it and the model into one folder, and extend that folder."
    )


def _first_file(model: ModelFolder, names: list[str]) -> tuple[str, Tokenizer]:
    """Return the name of the file that determines the model's ids, and its tokenizer."""
    if not names and model.names("vocab.txt", "vocab.json"):  # as `extend` read them: through transformers
        return "tokenizer.json", load_from(model)
    if not names or names[0] == "tiktoken.model":
        raise _unsettled(model)
    base = load_member(model, names[0])
    if names[:2] != ["tokenizer.json", "tekken.json"]:
        return names[0], base
    tekken = load_member(model, "tekken.json")
    if not (difference := disagreement(tekken, base)):
        return names[0], base
    notice(
        f"{model.name}: tokenizer.json disagrees with tekken.json ({difference}). tekken.json is the model's own, so "
        "the exported tokenizer.json follows it."
    )
    assert isinstance(base, JsonTokenizer) and isinstance(tekken, RankTokenizer)
    corrected = JsonTokenizer(base.source, base.document | {"pre_tokenizer": tekken.json_pre_tokenizer()})
    return ("tekken.json", tekken) if disagreement(tekken, corrected) else (names[0], corrected)


def _write_checked(
    plan: Plan, base: Tokenizer, conventions: Conventions, path: Path, texts: Sequence[str] | None = None
) -> Verified:
    plan.apply(base, conventions.names).save(path)
    if isinstance(base, JsonTokenizer) and not plan.pattern:
        # Free the parsed merges, which are large for Gemma. The check encodes with the library's own copy.
        base.document["model"].pop("merges", None)
    return verify_file(plan, base, path, texts)


def _extend_first(plan: Plan, base: Tokenizer, conventions: Conventions, folder: Path, name: str) -> Verified:
    """Write the first file, a tokenizer.json if it is not one, and the plain vocabulary files that the model has."""
    assert conventions.model
    found = _write_checked(plan, base, conventions, folder / name)
    if isinstance(found.tokenizer, JsonTokenizer):
        if not plan.pattern:  # those files cannot hold it
            write_vocabularies(found.tokenizer, conventions.model, folder)
        return found
    # Code in the repository reads the model's own file, and beside a tokenizer.json transformers would withhold
    # add_bos_token from it. But if transformers converts that file, it ranks merges by id, which --replace breaks.
    if plan.replacing or plan.pattern or "auto_map" not in conventions.model.settings(TOKENIZER_CONFIG):
        as_json = convert(base, conventions, plan.phrases)
        verify_agreement(found, _write_checked(plan, as_json, conventions, folder / "tokenizer.json", found.texts))
        _write_config(plan, as_json, conventions, folder)
    return found


def _write_config(plan: Plan, tokenizer: JsonTokenizer, conventions: Conventions, folder: Path) -> None:
    """Write a config with the roles that the model's own file states and a tokenizer.json cannot.

    The model's class is kept, unless the plan has a pattern: a class builds its own pre-tokenizer.
    """
    kept = () if plan.pattern else ("tokenizer_class", "auto_map")
    own = {key: value for key, value in conventions.config.items() if key in kept}
    write_config(tokenizer, conventions, folder, **own)


def _extend_other(plan: Plan, model: ModelFolder, conventions: Conventions, path: Path, first: Verified) -> None:
    try:
        base = load_member(model, path.name)
        check_fit(plan, base, conventions)
        verify_agreement(first, _write_checked(plan, base, conventions, path, first.texts))
    except TokstatError:
        # XLM-R's SentencePiece file, for one, numbers every token one lower than the model does.
        path.unlink(missing_ok=True)
        notice(f"{path.name} is left out: with the new tokens, its ids would differ from those of {first.path.name}.")


def _check_code(model: ModelFolder, folder: Path) -> None:
    """Refuse a tokenizer that is code in the repository, if that code reads a file that was left out."""
    modules = code_files(model, [TOKENIZER_CONFIG])
    for name in files_named_in(model, modules):
        if not (folder / name).exists() and name != "config.json" and ".safetensors" not in name:
            raise TokstatError(
                f"{model.name}: its tokenizer is code ({modules[0]}) that reads {name}, and tokstat cannot give that "
                f"file the new tokens. If tokenizer.json alone will do, remove auto_map from its {TOKENIZER_CONFIG}."
            )


def _check_as_base(
    plan: Plan, first: Verified, conventions: Conventions, folder: Path, auto: AutoEncoder | None
) -> None:
    """Check the folder under AutoTokenizer: it behaves as the base does, and follows the plan's pattern."""
    if not conventions.observed:
        notice(f"the tokenizer was not compared with the base's under AutoTokenizer: {conventions.unobserved}.")
    if not auto or not (conventions.observed or plan.pattern):
        return
    loaded = auto(folder, list(first.texts) if plan.pattern else [])
    if plan.pattern and not _has_pattern(loaded, plan.pattern):
        name_own_class(folder)
        loaded = auto(folder, list(first.texts))
    if conventions.observed:
        verify_conventions(folder / "tokenizer.json", conventions, loaded)
    if plan.pattern:
        verify_auto_tokenizer(first, loaded, conventions.names)


def _has_pattern(loaded: Mapping[str, Any], pattern: str) -> bool:
    found = steps(loaded.get("stages", {}).get("pre_tokenizer"))
    return any(step["pattern"]["Regex"].startswith(pattern) for step in found if keeps_matches(step))


def name_own_class(folder: Path) -> None:
    """For some models, such as Qwen2, AutoTokenizer ignores `tokenizer_class` unless the config has an `auto_map`.

    It imports the module that the map names only if the user passes trust_remote_code=True.
    """
    (folder / f"{_MODULE}.py").write_text(_MODULE_TEXT, encoding="utf-8")
    auto_map = {"AutoTokenizer": [None, f"{_MODULE}.PlainTokenizer"]}
    write_json(folder / TOKENIZER_CONFIG, read_json(folder / TOKENIZER_CONFIG) | {"auto_map": auto_map})


def write_vocabularies(extended: JsonTokenizer, model: ModelFolder, folder: Path) -> None:
    """Write vocab.txt, or vocab.json and merges.txt, which older loaders read instead of tokenizer.json."""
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
