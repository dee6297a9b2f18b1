"""A name, a path or a loaded object, as a `Tokenizer`."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError, suggest
from tokstat.loaders import catalog
from tokstat.loaders.files import DamagedFileError, load_file
from tokstat.loaders.hub import hub_file, parse_hub_id
from tokstat.loaders.tokenizer import Source, Tokenizer

__all__ = ["Tokenizer", "TokenizerSpec", "TokenizerSpecs", "load_tokenizer", "load_tokenizers"]

TokenizerSpec = str | os.PathLike[str] | Tokenizer | object
"""An alias, a Hub id, a folder, a file, or an object of tokenizers, transformers, sentencepiece or tiktoken."""
TokenizerSpecs = Iterable[TokenizerSpec] | Mapping[str, TokenizerSpec] | TokenizerSpec

# The first of these that a repository has is loaded.
_FILES = ("tokenizer.json", "tekken.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
_NEED_TRANSFORMERS = ("tokenizer_config.json", "vocab.txt", "vocab.json")


def load_tokenizer(spec: TokenizerSpec, pattern: str | None = None, name: str | None = None) -> Tokenizer:
    """Load one tokenizer. `pattern` is for a rank file that the catalog does not know. Objects are copied."""
    if isinstance(spec, Tokenizer):
        return spec if name in (None, spec.name) else spec.renamed(str(name))
    if not isinstance(spec, str | os.PathLike):
        return _from_object(spec, name)
    typed = os.fspath(spec)
    source, path = Source(name or typed, sha256=""), Path(os.path.expanduser(typed))  # noqa: PTH111
    # An alias wins over a folder of the same name, which `./name` reaches.
    if isinstance(spec, str) and (entry := catalog.by_alias(typed)):
        hub_source = replace(source, repository=entry.hub, revision=entry.revision)
        return load_file(catalog.fetch(entry), hub_source if entry.member == "tokenizer.json" else source)
    # Path's own tests raise on a name that is too long, or in a folder that may not be read.
    if typed and os.path.isdir(path):  # noqa: PTH112
        return _from_repository(replace(source, repository=str(path)), lambda file: _existing(path / file), pattern)
    if os.path.isfile(path):  # noqa: PTH113
        return load_file(path, source, pattern)
    if (
        isinstance(spec, str)
        and (hub_id := parse_hub_id(typed))
        and path.suffix not in (".json", ".model", ".tiktoken")
    ):
        return _from_hub(replace(source, repository=hub_id[0], revision=hub_id[1]), pattern)
    aliases = [alias for entry in catalog.entries() for alias in (entry.alias, *entry.also)]
    raise TokstatError(
        f"{typed!r} is not an alias, a Hub id (owner/name), a folder or a file.{suggest(typed, aliases)} "
        "`tokstat list` shows the aliases."
    )


def _existing(path: Path) -> Path | None:
    return path if path.is_file() else None


def _from_hub(source: Source, pattern: str | None) -> Tokenizer:
    def load(fresh: bool) -> Tokenizer:
        repository = str(source.repository)
        return _from_repository(source, lambda file: hub_file(repository, file, source.revision, fresh), pattern)

    try:
        return load(fresh=False)
    except DamagedFileError:
        return load(fresh=True)


def _from_repository(source: Source, find: Callable[[str], Path | None], pattern: str | None) -> Tokenizer:
    for filename in _FILES:
        if path := find(filename):
            return load_file(path, source, pattern)
    if not any(map(find, _NEED_TRANSFORMERS)):
        raise TokstatError(f"{source.name} has no tokenizer: none of {', '.join(_FILES + _NEED_TRANSFORMERS)}.")
    from tokstat.loaders.classes import load_with_transformers

    return load_with_transformers(source)


def _from_object(loaded: Any, name: str | None) -> Tokenizer:
    libraries = {kind.__module__.partition(".")[0] for kind in type(loaded).__mro__}
    name = name or getattr(loaded, "name_or_path", None) or getattr(loaded, "name", None) or type(loaded).__name__

    def source(state: bytes) -> Source:
        return Source(name, hashlib.sha256(state).hexdigest())

    if "sentencepiece" in libraries:
        from tokstat.loaders.sentencepiece import SentencePieceTokenizer

        content = loaded.serialized_model_proto()
        return SentencePieceTokenizer(source(content), content)
    if "tiktoken" in libraries:
        from tokstat.loaders.ranks import RankTokenizer, write_ranks

        ranks = loaded._mergeable_ranks  # tiktoken's own docs name these three for building on an encoding
        return RankTokenizer(source(write_ranks(ranks)), ranks, loaded._pat_str, loaded._special_tokens)
    if "transformers" in libraries and hasattr(loaded, "get_vocab"):
        from tokstat.loaders.classes import from_transformers

        return from_transformers(source(b""), loaded)
    if "tokenizers" in libraries and hasattr(loaded, "to_str"):
        from tokstat.loaders.tokenizer_json import JsonTokenizer

        state = loaded.to_str()
        return JsonTokenizer(source(state.encode()), json.loads(state))
    raise TokstatError(
        f"a {type(loaded).__name__} is not a tokenizer of tokenizers, transformers, sentencepiece or tiktoken."
    )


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


def load_tokenizers(specs: TokenizerSpecs | None, pattern: str | None = None) -> tuple[list[Tokenizer], list[str]]:
    """The tokenizers that load, under distinct names, and a message for each other. None loading is an error."""
    loaded: dict[str, Tokenizer] = {}
    failures = []
    for name, spec in _named(specs):
        try:
            tokenizer = load_tokenizer(spec, pattern, name)
        except TokstatError as error:
            typed = name or (os.fspath(spec) if isinstance(spec, str | os.PathLike) else type(spec).__name__)
            failures.append(str(error) if typed in str(error)[: len(typed) + 1] else f"{typed}: {error}")
            continue
        if tokenizer.name in loaded:
            tokenizer = tokenizer.renamed(f"{tokenizer.name} ({len(loaded) + 1})")
        loaded[tokenizer.name] = tokenizer
    if not loaded:
        raise TokstatError("\n".join(failures) or "--tokenizers names no tokenizer. `tokstat list` shows the aliases.")
    return list(loaded.values()), failures
