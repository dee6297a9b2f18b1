"""Loading a `Tokenizer` from an alias, a Hub id, a path or another library's object."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError
from tokstat.files import expand_home
from tokstat.lists import abridged
from tokstat.own_process import keep
from tokstat.progress import notice
from tokstat.tokenizer import catalog, ollama
from tokstat.tokenizer.base import Source, Tokenizer
from tokstat.tokenizer.formats import DamagedFileError, load_file
from tokstat.tokenizer.hub import hub_file, parse_hub_id
from tokstat.tokenizer.model_folder import (
    CLASS_FILES,
    CLASS_MARKERS,
    OTHER_TOKENIZERS,
    TOKENIZER_FILES,
    TOKENIZERS,
    ModelFolder,
)
from tokstat.tokenizer.specs import read_specs, typed_name

TokenizerSpec = str | os.PathLike[str] | Tokenizer | object
"""An alias, a Hub id, a folder, a file, or an object of tokenizers, transformers, sentencepiece or tiktoken."""
TokenizerSpecs = Iterable[TokenizerSpec] | Mapping[str, TokenizerSpec] | TokenizerSpec


def load_tokenizer(spec: TokenizerSpec, pattern: str | None = None, name: str | None = None) -> Tokenizer:
    """Load one tokenizer, to pass to the other functions or to use many times.

    Args:
        spec: An alias or a model's name, a Hub id (`owner/name[@revision]`), a folder, a file, `ollama:NAME`,
            or an object of tokenizers, transformers, sentencepiece or tiktoken. An object is copied, never changed.
        pattern: For a rank file that the catalog does not know: the regular expression that splits text, or an alias
            such as `llama3` whose expression to use.
        name: What results call the tokenizer. By default, `spec` as it was given.

    Returns:
        The tokenizer, set to encode plain text: no BOS, EOS, padding or truncation.
    """
    if isinstance(spec, Tokenizer):
        return spec if name in (None, spec.name) else spec.renamed(str(name))
    if isinstance(spec, catalog.Entry):
        return _from_alias(spec, name or spec.alias)
    if not isinstance(spec, str | os.PathLike):
        return _from_object(spec, name)
    typed = os.fspath(spec)
    name, path = name or typed, expand_home(typed)
    if isinstance(spec, str) and typed.startswith(ollama.PREFIX):
        return load_file(ollama.model_file(typed), Source(name, ""))
    if isinstance(spec, str) and (entry := _catalog_entry(typed)):
        return _from_alias(entry, name)
    # os.path's tests, unlike Path's, do not raise on a long name or an unreadable parent.
    if os.path.isfile(path):  # noqa: PTH113
        return load_file(path, Source(name, ""), pattern)
    may_be_hub_id = isinstance(spec, str) and path.suffix not in catalog.FILE_SUFFIXES
    if not may_be_hub_id and not os.path.isdir(path):  # noqa: PTH112
        raise catalog.unknown_name(typed)
    try:
        if model := ModelFolder.open(typed, name, tokenizer_only=True):
            return _from_model(model, pattern)
    except TokstatError as error:
        hub_id = None if os.path.isdir(path) else parse_hub_id(typed)  # noqa: PTH112
        if hint := hub_id and catalog.alias_hint(hub_id[0]):
            raise TokstatError(f"{error}{hint}") from error
        raise
    raise catalog.unknown_name(typed)


def _catalog_entry(typed: str) -> catalog.Entry | None:
    """Look a name up in the catalog, unless it names a tokenizer in the working folder.

    So a name that the catalog gains never changes what a command measures. Only the first aliases hide a path.
    """
    entry = catalog.by_alias(typed)
    if not entry or catalog.hides_path(typed):
        return entry
    is_folder = os.path.isdir(typed)  # noqa: PTH112
    in_folder = is_folder and ModelFolder(typed, Path(typed)).names(*TOKENIZERS, *OTHER_TOKENIZERS, *CLASS_MARKERS)
    if in_folder or os.path.isfile(typed):  # noqa: PTH113
        notice(
            f"{typed} is read from the {'folder' if is_folder else 'file'} ./{typed}. For the published tokenizer of "
            "that name, run the command in another folder."
        )
        return None
    return entry


def _from_alias(entry: catalog.Entry, name: str) -> Tokenizer:
    if entry.sha256:
        # Measuring needs only the file. The repository is noted so that `extend` can find the configs.
        source = (
            Source(name, "", repository=entry.hub, revision=entry.revision) if entry.companions else Source(name, "")
        )
        return load_file(catalog.fetch(entry), source)
    try:
        return _from_model(ModelFolder.of_alias(entry, name), None)
    except TokstatError as error:
        if not entry.without_hub:
            raise
        raise TokstatError(f"{error} `{entry.without_hub}` has the same vocabulary, and needs no Hub.") from error


def _from_model(model: ModelFolder, pattern: str | None) -> Tokenizer:
    tokenizer = load_from(model, pattern)
    if not model.is_unlisted:
        return tokenizer
    from tokstat.tokenizer.tekken import has_tekkens_layout

    # A tekken.json takes priority, so it must be known whether there is one. `hub_file` raises if it is not.
    if has_tekkens_layout(tokenizer) and hub_file(str(model.repository), "tekken.json", model.revision):
        return load_from(model, pattern)
    return tokenizer


def load_from(model: ModelFolder, pattern: str | None = None) -> Tokenizer:
    """Load a model's tokenizer from the file with the highest priority, or else through transformers."""
    names = model.names(*TOKENIZERS)
    if not names and len(names := model.names(*OTHER_TOKENIZERS)) > 1:
        raise TokstatError(f"{model.name} has several tokenizers: {', '.join(names)}. Give the file.")
    if names[:2] == ["tokenizer.json", "tekken.json"]:  # Mistral converts the first from the second
        tekken = load_member(model, "tekken.json")
        _compare_with_conversion(tekken, model)
        return tekken
    if names:
        return load_member(model, names[0], pattern)
    if not model.names(*CLASS_MARKERS) and (files := model.names("*.gguf", "*/*.gguf")):
        raise TokstatError(
            f"{model.name} holds only GGUF files: {abridged(files)}. Give the path of one on this disk, or the Hub id "
            "of the model that they were made from."
        )
    if not model.names(*CLASS_MARKERS):
        raise TokstatError(f"{model.name} has no tokenizer: none of {', '.join(TOKENIZERS + CLASS_MARKERS)}.")
    from tokstat.tokenizer.classes import load_with_transformers

    model.files(*TOKENIZER_FILES, *CLASS_FILES)
    return load_with_transformers(model.source(), model.folder)


def load_member(model: ModelFolder, name: str, pattern: str | None = None) -> Tokenizer:
    """Load one of the model's tokenizer files. If the cached download is damaged, it is fetched again."""
    try:
        return load_file(model.files(glob.escape(name))[name], model.source(), pattern)
    except DamagedFileError as damage:
        if not model.repository:
            raise
        try:
            path = model.file(name, fresh=True)
        except TokstatError:
            raise damage from None
        return load_file(Path(str(path)), model.source(), pattern)


def _compare_with_conversion(tekken: Tokenizer, model: ModelFolder) -> None:
    from tokstat.tokenizer.tekken import disagreement

    try:
        difference = disagreement(tekken, load_member(model, "tokenizer.json"))
    except TokstatError:
        difference = "it cannot be read"
    if difference:
        notice(
            f"{model.name}: tokenizer.json disagrees with tekken.json ({difference}). tekken.json is the model's own "
            "and is used. To measure the other, name that file."
        )


def _from_object(loaded: Any, name: str | None) -> Tokenizer:
    libraries = {kind.__module__.partition(".")[0] for kind in type(loaded).__mro__}
    name = name or getattr(loaded, "name_or_path", None) or getattr(loaded, "name", None) or type(loaded).__name__

    def source(state: bytes) -> Source:
        return Source(name, hashlib.sha256(state).hexdigest())

    if "sentencepiece" in libraries:
        from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer

        content = loaded.serialized_model_proto()
        return SentencePieceTokenizer(source(content), content)
    if "tiktoken" in libraries:
        from tokstat.tokenizer.ranks import RankTokenizer, write_ranks

        ranks = loaded._mergeable_ranks  # tiktoken's own docs name these three for building on an encoding
        return RankTokenizer(
            source(write_ranks(ranks)), ranks, loaded._pat_str, loaded._special_tokens, applies_nfc=False
        )
    if "transformers" in libraries and hasattr(loaded, "get_vocab"):
        from tokstat.tokenizer.classes import from_transformers

        return from_transformers(replace(source(b""), config=_config_of(loaded)), loaded)
    if "tokenizers" in libraries and hasattr(loaded, "to_str"):
        from tokstat.tokenizer.tokenizer_json import JsonTokenizer

        state = loaded.to_str()
        return JsonTokenizer(source(state.encode()), json.loads(state))
    raise TokstatError(
        f"a {type(loaded).__name__} is not a tokenizer of tokenizers, transformers, sentencepiece or tiktoken."
    )


def _config_of(loaded: Any) -> dict[str, Any]:
    """Return a transformers tokenizer's roles, padding and chat templates, in the form of tokenizer_config.json."""
    config = dict(loaded.special_tokens_map)
    config["additional_special_tokens"] = [name for name in loaded.all_special_tokens if name not in config.values()]
    for name in ("padding_side", "truncation_side", "model_input_names", "model_max_length", "chat_template"):
        if value := getattr(loaded, name, None):
            config[name] = value
    if isinstance(templates := config.get("chat_template"), dict):
        config["chat_template"] = [{"name": name, "template": template} for name, template in templates.items()]
    return config


def _named(specs: TokenizerSpecs | None) -> list[tuple[str | None, TokenizerSpec]]:
    """Return (label or None, spec) for each tokenizer. The defaults are entries, so that no folder can hide one."""
    given = read_specs(specs)
    return [(alias, catalog.by_alias(alias)) for alias in catalog.DEFAULT_TOKENIZERS] if given is None else given


def typed_names(specs: TokenizerSpecs | None) -> list[str]:
    """Return the names of the tokenizers that were given as names or paths, or with labels, without loading them."""
    return [typed for label, spec in _named(specs) if (typed := typed_name(label, spec))]


def load_tokenizers(specs: TokenizerSpecs | None, pattern: str | None = None) -> tuple[list[Tokenizer], list[str]]:
    """Return the tokenizers that load, under distinct names, and an error message for each that does not.

    A string may list several, each as TOKENIZER or LABEL=TOKENIZER. Raises TokstatError if none loads.
    """
    loaded: dict[str, Tokenizer] = {}
    failures = []
    named = _named(specs)
    labels = {label for label, _ in named}
    for label, spec in named:
        try:
            tokenizer = load_tokenizer(spec, pattern, label)
        except Exception as error:  # noqa: BLE001 (whatever a library raises, the other tokenizers are still measured)
            message = str(error) if isinstance(error, TokstatError) else f"it cannot be loaded ({error!r})."
            typed = typed_name(label, spec) or type(spec).__name__
            opens_with_name = (
                re.match(rf"{re.escape(typed)}[ :]", message) if label else typed in message[: len(typed) + 1]
            )
            failures.append(message if opens_with_name else f"{typed}: {message}")
            continue
        if tokenizer.name in loaded or (not label and tokenizer.name in labels):
            tokenizer = tokenizer.renamed(f"{tokenizer.name} ({len(loaded) + 1})")
        loaded[tokenizer.name] = tokenizer
    if not loaded:
        raise TokstatError("\n".join(failures) or "--tokenizers names no tokenizer. `tokstat list` shows the aliases.")
    keep(*loaded.values())
    return list(loaded.values()), failures
