"""A model's files, in a folder, on the Hub or pinned in the catalog. Nothing in them is run or unpickled."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.files import expand_home
from tokstat.tokenizer import catalog, hub
from tokstat.tokenizer.base import Source
from tokstat.tokenizer.configs import ID_KEYS, nested_items, read_json, text_config, without_local_paths, write_json

TOKENIZERS = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tiktoken.model",
)
OTHER_TOKENIZERS = ("*.tiktoken", "tokenizer.model.v*")
"""Tokenizer files whose names vary: Qwen's qwen.tiktoken, Mistral's tokenizer.model.v3."""
VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt")
TOKENIZER_CONFIG = "tokenizer_config.json"
CARD_FILE = "README.md"
TOKENIZER_SETTINGS = (TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json")
MODEL_SETTINGS = ("config.json", "generation_config.json")
TEMPLATES = ("chat_template.jinja", "additional_chat_templates/*.jinja")
TOKENIZER_FILES = (*TOKENIZERS, *VOCABULARIES, *TOKENIZER_SETTINGS, *MODEL_SETTINGS, *TEMPLATES)
"""All the files that `extend` and `AutoTokenizer` read."""
CLASS_FILES = ("*.model", "*.spm", "*.codes", "*.tokenizer", "*.json", "dict.txt")
"""The files that a tokenizer class of transformers may read, in a model that has none of `TOKENIZERS`."""
CLASS_MARKERS = (TOKENIZER_CONFIG, "vocab.txt", "vocab.json")
"""With one of these, transformers may be able to build a tokenizer for such a model."""
COMPANIONS = (
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
    "*processor_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
    "configuration_*.py",
    "modeling_*.py",
    "LICEN[CS]E*",
    "NOTICE*",
    "USE_POLICY*",
)
"""What `export` copies. Other files, such as ONNX copies and params.json, may describe the old vocabulary."""
_CONFIGS_WITH_CODE = ("config.json", TOKENIZER_CONFIG, "*processor_config.json")
_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.(\w*)\s+import\s+(\([^)]*|.*)", re.MULTILINE)


@dataclass(frozen=True)
class ModelFolder:
    """A model's files. Those on the Hub are downloaded when they are first asked for.

    Each file either exists or is known not to. If that cannot be found out, asking for the file is an error.
    """

    name: str
    """As the user typed it."""
    folder: Path
    """Where the files are, once `file` or `files` has returned them."""
    repository: str | None = None
    revision: str | None = None
    """The commit, for a model on the Hub."""
    listing: list[str] | None = None
    """The names of all the files. None means the files that are in `folder`."""
    pinned: Mapping[str, Path] = field(default_factory=dict)
    """An alias's files, which have other names in the cache and the mirror."""

    @classmethod
    def open(cls, spec: str | Path, name: str | None = None, *, tokenizer_only: bool = False) -> Self | None:
        """Open a folder or a Hub id. Return None if `spec` is neither.

        With `tokenizer_only`, a copy that lacks the model's other files will do, such as the mirror's.
        """
        typed = str(spec)
        name, folder = name or typed, expand_home(typed)
        if typed and os.path.isdir(folder):  # noqa: PTH112 (Path raises on a long name or an unreadable parent)
            return cls(name, folder)
        if not (hub_id := hub.parse_hub_id(typed)):
            return None
        return cls._for_tokenizer(*hub_id, name) if tokenizer_only else cls.on_hub(*hub_id, name)

    @classmethod
    def on_hub(cls, repository: str, revision: str | None = None, name: str | None = None) -> Self:
        """Open a repository on the Hub, by getting its list of files."""
        listing = hub.list_files(repository, revision)
        folder = hub.snapshot_folder(repository, listing.commit)
        model = cls(name or repository, folder, repository, listing.commit, listing.files)
        if hub.cached_commit(repository, revision) != listing.commit:
            # huggingface_hub learns a branch's commit only from a download by the branch's name.
            for first in model.names(*TOKENIZERS, *TOKENIZER_SETTINGS, *MODEL_SETTINGS)[:1]:
                if not (folder / first).is_file():
                    hub.hub_file(repository, first, revision)
        return model

    @classmethod
    def _for_tokenizer(cls, repository: str, revision: str | None, name: str) -> Self:
        try:
            if copy := store.mirrored_repository(repository, revision):
                return cls(name, copy)
            return cls.on_hub(repository, revision, name)
        except TokstatError:
            if cached := cls._unlisted(repository, revision, name):
                return cached
            raise

    @classmethod
    def _unlisted(cls, repository: str, revision: str | None, name: str) -> Self | None:
        """Open the files that another program left in huggingface_hub's cache, when their list is not available."""
        # `hub_file` raises if it is unknown whether the file exists. A tokenizer of lower priority must then not load.
        hub.hub_file(repository, "tokenizer.json", revision)
        if not (commit := hub.cached_commit(repository, revision)):
            return None
        model = cls(name, hub.snapshot_folder(repository, commit), repository, commit)
        if not model.names(*TOKENIZERS):
            if not model.names(*CLASS_MARKERS):
                return None
            hub.hub_file(repository, TOKENIZER_CONFIG, commit)
        return model

    @classmethod
    def of_alias(cls, entry: catalog.Entry, name: str | None = None) -> Self:
        """Open the tokenizer and the configs of an alias."""
        name, repository = name or entry.alias, str(entry.hub)
        if entry.sha256:
            pinned = {entry.member: catalog.fetch(entry), **catalog.fetch_companions(entry)}
        elif (file := store.mirrored_file(entry.file)) and not store.mirrored_repository(repository, entry.revision):
            pinned = {entry.member: file}
        else:
            return cls._for_tokenizer(repository, entry.revision, name)
        return cls(name, pinned[entry.member].parent, entry.hub, entry.revision, list(pinned), pinned)

    @classmethod
    def of_source(cls, source: Source) -> Self | None:
        """Open the model that a tokenizer was loaded from. Return None for a single file or a Python object."""
        if source.repository is None:
            return None
        entry = catalog.by_hash(source.sha256)
        if entry and entry.companions and source.path and source.path.name == entry.file:
            return cls.of_alias(entry)
        if Path(source.repository).is_dir():
            return cls(source.name, Path(source.repository))
        return cls.on_hub(source.repository, source.revision, source.name)

    @property
    def is_unlisted(self) -> bool:
        """Whether the Hub may have more files than `names` finds."""
        return self.repository is not None and self.listing is None

    @property
    def public_name(self) -> str:
        """The Hub id, or the folder's name without its path."""
        return self.repository or self.folder.resolve().name

    def source(self) -> Source:
        """Return the `Source` to pass to `load_file` with one of the model's tokenizer files."""
        return Source(self.name, "", repository=self.repository or str(self.folder), revision=self.revision)

    def names(self, *patterns: str) -> list[str]:
        """Return the names that match, in the order of the patterns. Nothing is downloaded."""
        return list(dict.fromkeys(name for pattern in patterns for name in sorted(self._matches(pattern))))

    def _matches(self, pattern: str) -> Iterable[str]:
        if self.listing is not None:
            return [name for name in self.listing if PurePosixPath("/", name).match(f"/{pattern}") and ".." not in name]
        # A broken link, as in a cache that was copied without its blobs, is an unreadable file and not a missing one.
        found = self.folder.glob(pattern) if {"*", "["} & set(pattern) else [self.folder / pattern]
        return [path.relative_to(self.folder).as_posix() for path in found if path.is_file() or path.is_symlink()]

    def file(self, name: str, fresh: bool = False) -> Path | None:
        """Return a file's path, or None if the model has no such file. `fresh` downloads a cached file again."""
        path = self.pinned.get(name, self.folder / name)
        if self.listing is None:
            if path.is_symlink() and not path.exists():
                raise TokstatError(f"{path} is a link to a file that does not exist. Get the file again.")
            return path if path.is_file() else None
        if name not in self.listing:
            return None
        if self.pinned or (path.is_file() and not fresh):
            return path
        if found := hub.hub_file(str(self.repository), name, self.revision, fresh):
            return found
        raise TokstatError(f"the Hub lists {name} in {self.repository}, and does not serve it. Try again later.")

    def files(self, *patterns: str) -> dict[str, Path]:
        """Return {name: path} for the files that match, downloading them if necessary."""
        return {name: path for name in self.names(*patterns) if (path := self.file(name))}

    def settings(self, name: str) -> dict[str, Any]:
        """Read a JSON file, or return {} if the model has none. A damaged download is fetched again."""
        if not (path := self.file(name)):
            return {}
        try:
            return read_json(path)
        except TokstatError:
            if self.listing is None:
                raise
            return read_json(self.file(name, fresh=True) or path)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.settings("config.json")

    @property
    def vocab_size(self) -> int | None:
        """The number of embedding rows, if the config states it."""
        size = text_config(self.config).get("vocab_size") or self.config.get("vocab_size")
        return size if type(size) is int else None

    def reserved_ids(self) -> dict[int, str]:
        """Return each id that the model's configs use, with the key that uses it. The tokenizer may lack some."""
        reserved: dict[int, str] = {}
        for file in MODEL_SETTINGS:
            for key, value in nested_items(self.settings(file)):
                if key.endswith(ID_KEYS):
                    ids = value if isinstance(value, list) else [value]
                    reserved |= {id: f"{key} in {file}" for id in ids if type(id) is int}
        return reserved

    def check_can_grow(self) -> None:
        """Refuse a model that gives a meaning to every id past its vocabulary, so that no id can be added or moved."""
        if (
            self.settings("generation_config.json").get("no_timestamps_token_id") is not None
            or self.config.get("model_type") == "whisper"
            or self.settings(TOKENIZER_CONFIG).get("tokenizer_class") in ("WhisperTokenizer", "WhisperTokenizerFast")
        ):
            raise TokstatError(
                f"{self.name} cannot take new ids: Whisper reads every id after its special tokens as a timestamp, so "
                "it would read the new tokens as timestamps. Fine-tune it with the tokenizer that it has."
            )

    def copy(self, patterns: Iterable[str], target: Path) -> None:
        """Copy the files that match into `target`, byte for byte, but remove local paths from configs."""
        for name, path in self.files(*patterns).items():
            (target / name).parent.mkdir(exist_ok=True)
            config = self.settings(name) if name.endswith("config.json") else {}
            if without_local_paths(config) != config:
                write_json(target / name, without_local_paths(config))
            else:
                shutil.copyfile(path, target / name)


def _references(auto_map: object) -> list[str]:
    """Return each `module.Class` in an `auto_map`, which may nest them in lists and mappings."""
    if isinstance(auto_map, dict | list):
        items = auto_map.values() if isinstance(auto_map, dict) else auto_map
        return [reference for item in items for reference in _references(item)]
    return [auto_map] if isinstance(auto_map, str) else []


def code_files(model: ModelFolder, configs: Iterable[str] = _CONFIGS_WITH_CODE) -> list[str]:
    """Return the model's Python files that these configs name, and the files that those import."""
    names = model.names(*configs)
    references = [found for name in names for found in _references(model.settings(name).get("auto_map"))]
    waiting, found = [reference.partition(".")[0] for reference in references], []
    while waiting:
        # `isidentifier` skips `owner/name--module.Class`, which is in another repository.
        name = f"{waiting.pop()}.py"
        if name[:-3].isidentifier() and name not in found and (path := model.file(name)):
            found.append(name)
            for module, imported in _RELATIVE_IMPORT.findall(path.read_bytes()):
                waiting += [word.decode() for word in re.findall(rb"\w+", module or imported)]
    return found


def files_named_in(model: ModelFolder, modules: Iterable[str]) -> list[str]:
    """Return the model's files whose names appear in quotes in these Python files."""
    code = b"".join(path.read_bytes() for path in model.files(*modules).values())
    return [name for name in model.names("*") if re.search(b"[\"']%b[\"']" % re.escape(name.encode()), code)]
