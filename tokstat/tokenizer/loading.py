"""A name, a path or a loaded object, as a `Tokenizer`."""

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.progress import notice
from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Source, Tokenizer
from tokstat.tokenizer.formats import DamagedFileError, load_file
from tokstat.tokenizer.hub import cached_commit, hub_file, parse_hub_id, snapshot_folder
from tokstat.tokenizer.model_folder import (
    CLASS_FILES,
    OTHER_TOKENIZERS,
    TOKENIZER_CONFIG,
    TOKENIZER_FILES,
    TOKENIZERS,
    ModelFolder,
    mirrored,
)
from tokstat.tokenizer.ranks import disagreement, has_tekkens_layout

TokenizerSpec = str | os.PathLike[str] | Tokenizer | object
"""An alias, a Hub id, a folder, a file, or an object of tokenizers, transformers, sentencepiece or tiktoken."""
TokenizerSpecs = Iterable[TokenizerSpec] | Mapping[str, TokenizerSpec] | TokenizerSpec

_NEED_TRANSFORMERS = (TOKENIZER_CONFIG, "vocab.txt", "vocab.json")


def load_tokenizer(spec: TokenizerSpec, pattern: str | None = None, name: str | None = None) -> Tokenizer:
    """Load one tokenizer. `pattern` is for a rank file that the catalog does not know. Objects are copied."""
    if isinstance(spec, Tokenizer):
        return spec if name in (None, spec.name) else spec.renamed(str(name))
    if not isinstance(spec, str | os.PathLike):
        return _from_object(spec, name)
    typed = os.fspath(spec)
    name, path = name or typed, Path(os.path.expanduser(typed))  # noqa: PTH111
    # An alias wins over a folder of the same name, which `./name` reaches.
    if isinstance(spec, str) and (entry := catalog.by_alias(typed)):
        return _from_alias(entry, name)
    # Path's own tests raise on a name that is too long, or in a folder that may not be read.
    if typed and os.path.isdir(path):  # noqa: PTH112
        return load_from(ModelFolder(name, path), pattern)
    if os.path.isfile(path):  # noqa: PTH113
        return load_file(path, Source(name, ""), pattern)
    if (
        isinstance(spec, str)
        and (hub_id := parse_hub_id(typed))
        and path.suffix not in (".json", ".model", ".tiktoken")
    ):
        return _from_hub(*hub_id, name, pattern)
    raise unknown_name(typed)


def unknown_name(typed: str) -> TokstatError:
    hint = f"Did you mean {alias}?" if (alias := catalog.misspelt(typed)) else "For another model, give its Hub id."
    return TokstatError(
        f"{typed!r} is not an alias, a Hub id (owner/name), a folder or a file. {hint} "
        "`tokstat list` shows the aliases."
    )


def _from_alias(entry: catalog.Entry, name: str) -> Tokenizer:
    source = Source(name, "", repository=entry.hub, revision=entry.revision)
    if entry.sha256:
        return load_file(catalog.fetch(entry), source if entry.companions else Source(name, ""))
    mirror = store.mirror()
    if mirror and (mirror / entry.file).is_file() and not mirrored(str(entry.hub), entry.revision, name):
        return load_file(mirror / entry.file, source)
    return _from_hub(str(entry.hub), entry.revision, name, None)


def _from_hub(repository: str, revision: str | None, name: str, pattern: str | None) -> Tokenizer:
    try:
        model = mirrored(repository, revision, name) or ModelFolder.on_hub(repository, revision, name)
    except TokstatError:
        if cached := _without_listing(Source(name, "", repository=repository, revision=revision), pattern):
            return cached
        raise
    return load_from(model, pattern)


def _without_listing(source: Source, pattern: str | None) -> Tokenizer | None:
    """A tokenizer can be measured from another program's cache, if no file that would take its place is unknown."""
    repository = str(source.repository)
    hub_file(repository, "tokenizer.json", source.revision)  # raises unless it is known whether there is one
    if not (commit := cached_commit(repository, source.revision)):
        return None
    cached = ModelFolder(source.name, snapshot_folder(repository, commit))
    if not cached.names(*TOKENIZERS):
        if not cached.names(*_NEED_TRANSFORMERS):
            return None
        hub_file(repository, TOKENIZER_CONFIG, commit)
    tokenizer = load_from(cached, pattern)
    if has_tekkens_layout(tokenizer) and hub_file(repository, "tekken.json", commit):
        tokenizer = load_from(cached, pattern)
    tokenizer.source = replace(tokenizer.source, repository=repository, revision=commit)
    return tokenizer


def load_from(model: ModelFolder, pattern: str | None = None) -> Tokenizer:
    """The model's own tokenizer."""
    names = model.names(*TOKENIZERS)
    if not names and len(names := model.names(*OTHER_TOKENIZERS)) > 1:
        raise TokstatError(f"{model.name} has several tokenizers: {', '.join(names)}. Give the file.")
    if names[:2] == ["tokenizer.json", "tekken.json"]:  # Mistral converts the first from the second
        tekken = load_member(model, "tekken.json")
        _compare_with_conversion(tekken, model)
        return tekken
    if names:
        return load_member(model, names[0], pattern)
    if not model.names(*_NEED_TRANSFORMERS):
        raise TokstatError(f"{model.name} has no tokenizer: none of {', '.join(TOKENIZERS + _NEED_TRANSFORMERS)}.")
    from tokstat.tokenizer.classes import load_with_transformers

    model.files(*TOKENIZER_FILES, *CLASS_FILES)
    return load_with_transformers(model.source(), model.folder)


def load_member(model: ModelFolder, name: str, pattern: str | None = None) -> Tokenizer:
    """One of the model's tokenizer files. One that is damaged in the Hub's cache is downloaded again."""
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
        return RankTokenizer(source(write_ranks(ranks)), ranks, loaded._pat_str, loaded._special_tokens)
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
    """The roles, padding and chat templates of an object of transformers, as tokenizer_config.json holds them."""
    config = dict(loaded.special_tokens_map)
    config["additional_special_tokens"] = [name for name in loaded.all_special_tokens if name not in config.values()]
    for name in ("padding_side", "truncation_side", "model_input_names", "model_max_length", "chat_template"):
        if value := getattr(loaded, name, None):
            config[name] = value
    if isinstance(templates := config.get("chat_template"), dict):
        config["chat_template"] = [{"name": name, "template": template} for name, template in templates.items()]
    return config


def _named(specs: TokenizerSpecs | None) -> list[tuple[str | None, TokenizerSpec]]:
    """Comma lists split, and each name once."""
    if isinstance(specs, Mapping):
        return list(specs.items())
    if isinstance(specs, Iterable) and not isinstance(specs, str):
        listed = list(specs)
    else:
        listed = [] if specs is None else [specs]
    found: list[TokenizerSpec] = []
    for spec in listed or catalog.DEFAULT_TOKENIZERS:
        is_list = isinstance(spec, str) and not os.path.exists(spec)  # noqa: PTH110 (Path raises on a long list)
        for item in filter(None, map(str.strip, str(spec).split(","))) if is_list else [spec]:
            if item not in found:
                found.append(item)
    return [(None, spec) for spec in found]


def _typed(name: str | None, spec: TokenizerSpec) -> str | None:
    return name or (os.fspath(spec) if isinstance(spec, str | os.PathLike) else None)


def typed_names(specs: TokenizerSpecs | None) -> list[str]:
    """The name of each tokenizer that was given by name or path."""
    return [typed for name, spec in _named(specs) if (typed := _typed(name, spec))]


def load_tokenizers(specs: TokenizerSpecs | None, pattern: str | None = None) -> tuple[list[Tokenizer], list[str]]:
    """The tokenizers that load, under distinct names, and a message for each other. None loading is an error."""
    loaded: dict[str, Tokenizer] = {}
    failures = []
    for name, spec in _named(specs):
        try:
            tokenizer = load_tokenizer(spec, pattern, name)
        except Exception as error:  # noqa: BLE001 (whatever a library raises, the other tokenizers are still measured)
            typed = _typed(name, spec) or type(spec).__name__
            message = str(error) if isinstance(error, TokstatError) else f"it cannot be loaded ({error!r})."
            failures.append(message if typed in message[: len(typed) + 1] else f"{typed}: {message}")
            continue
        if tokenizer.name in loaded:
            tokenizer = tokenizer.renamed(f"{tokenizer.name} ({len(loaded) + 1})")
        loaded[tokenizer.name] = tokenizer
    if not loaded:
        raise TokstatError("\n".join(failures) or "--tokenizers names no tokenizer. `tokstat list` shows the aliases.")
    return list(loaded.values()), failures
