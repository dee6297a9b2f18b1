"""A model's files, in a folder, on the Hub or pinned in the catalog. Nothing in them is run or unpickled."""

import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.tokenizer import catalog, hub
from tokstat.tokenizer.base import Source
from tokstat.tokenizer.configs import nested_items, read_json, without_local_paths, write_json

TOKENIZERS = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tiktoken.model",
)
OTHER_TOKENIZERS = ("*.tiktoken", "tokenizer.model.v*")
"""Names that vary: Qwen's qwen.tiktoken, Mistral's tokenizer.model.v3."""
VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt")
TOKENIZER_CONFIG = "tokenizer_config.json"
TOKENIZER_SETTINGS = (TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json")
MODEL_SETTINGS = ("config.json", "generation_config.json")
TEMPLATES = ("chat_template.jinja", "additional_chat_templates/*.jinja")
TOKENIZER_FILES = (*TOKENIZERS, *VOCABULARIES, *TOKENIZER_SETTINGS, *MODEL_SETTINGS, *TEMPLATES)
"""All that `extend` and `AutoTokenizer` read."""
CLASS_FILES = ("*.model", "*.spm", "*.codes", "*.tokenizer", "*.json", "dict.txt")
"""What transformers' classes build a tokenizer from, where there is no file that stands alone."""
MIRROR_LISTING = ".files.json"
"""`fetch` writes it last into a repository's folder in a mirror."""


@dataclass(frozen=True)
class ModelFolder:
    """A file is either there or known not to exist: when it is not known which, asking for it is an error."""

    name: str
    """As the user typed it."""
    folder: Path
    """Where the files lie once `file` or `files` has been asked for them."""
    repository: str | None = None
    revision: str | None = None
    """The commit, for a model on the Hub."""
    listing: list[str] | None = None
    """The names of all the files, unless they are those in `folder`."""
    pinned: Mapping[str, Path] = field(default_factory=dict)
    """An alias's files, which lie in the cache or the mirror under other names."""

    @classmethod
    def on_hub(cls, repository: str, revision: str | None = None, name: str | None = None) -> Self:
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
    def of_alias(cls, entry: catalog.Entry) -> Self:
        pinned = {entry.member: catalog.fetch(entry), **catalog.fetch_companions(entry)}
        return cls(entry.alias, pinned[entry.member].parent, entry.hub, entry.revision, list(pinned), pinned)

    @classmethod
    def of_source(cls, source: Source) -> Self | None:
        """The model that a tokenizer was loaded from; None for a lone file or an object."""
        if source.repository is None:
            return None
        entry = catalog.by_hash(source.sha256)
        if entry and entry.companions and source.path and source.path.name == entry.file:
            return cls.of_alias(entry)
        if Path(source.repository).is_dir():
            return cls(source.name, Path(source.repository))
        return cls.on_hub(source.repository, source.revision, source.name)

    def source(self) -> Source:
        """For `load_file`, on one of the model's tokenizer files."""
        return Source(self.name, "", repository=self.repository or str(self.folder), revision=self.revision)

    def names(self, *patterns: str) -> list[str]:
        """The files that match, in the order of the patterns. Nothing is downloaded."""
        return list(dict.fromkeys(name for pattern in patterns for name in sorted(self._matches(pattern))))

    def _matches(self, pattern: str) -> Iterable[str]:
        if self.listing is not None:
            return [name for name in self.listing if PurePosixPath("/", name).match(f"/{pattern}") and ".." not in name]
        # A link to nothing, as in a copy of a cache without its blobs, is a file that cannot be read.
        found = self.folder.glob(pattern) if {"*", "["} & set(pattern) else [self.folder / pattern]
        return [path.relative_to(self.folder).as_posix() for path in found if path.is_file() or path.is_symlink()]

    def file(self, name: str, fresh: bool = False) -> Path | None:
        """The file, downloaded if need be, and again if `fresh`; None if the model has no such file."""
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
        """The files that match, by name, downloaded if need be."""
        return {name: path for name in self.names(*patterns) if (path := self.file(name))}

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON file; empty if the model has none."""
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
        """The number of embedding rows, where the config states it."""
        text = self.config.get("text_config")
        size = (text.get("vocab_size") if isinstance(text, dict) else None) or self.config.get("vocab_size")
        return size if type(size) is int else None

    def reserved_ids(self) -> dict[int, str]:
        """The ids that the model's configs give a meaning, whether or not its tokenizer file has them."""
        reserved: dict[int, str] = {}
        for file in MODEL_SETTINGS:
            for key, value in nested_items(self.settings(file)):
                if key.endswith(("_token_id", "_token_ids", "_token_index")):
                    ids = value if isinstance(value, list) else [value]
                    reserved |= {id: f"{key} in {file}" for id in ids if type(id) is int}
        return reserved

    def check_can_grow(self) -> None:
        """Refuse a model that gives a meaning to every id past its vocabulary."""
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
        """Copy files for publication: byte for byte, except that a config loses the local paths in it."""
        for name, path in self.files(*patterns).items():
            (target / name).parent.mkdir(exist_ok=True)
            config = self.settings(name) if name.endswith("config.json") else {}
            if without_local_paths(config) != config:
                write_json(target / name, without_local_paths(config))
            else:
                shutil.copyfile(path, target / name)


def mirror_name(repository: str, revision: str | None) -> str:
    """A repository's folder in a mirror."""
    return (f"{repository}@{revision}" if revision else repository).replace("/", "--")


def mirrored(repository: str, revision: str | None, name: str) -> ModelFolder | None:
    """A repository's tokenizer files in the mirror, if `fetch` copied them and all are still there."""
    if not (mirror := store.mirror()):
        return None
    folder = mirror / mirror_name(repository, revision)
    listing = hub.read_listing(folder / MIRROR_LISTING)
    if listing and all((folder / file).is_file() for file in listing.files):
        return ModelFolder(name, folder)
    return None


_CONFIGS = ("config.json", "tokenizer_config.json", "*processor_config.json")

_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.(\w*)\s+import\s+(\([^)]*|.*)", re.MULTILINE)


def _references(auto_map: object) -> list[str]:
    """An `auto_map` holds `module.Class`, a list of those with nulls, or a mapping to either."""
    if isinstance(auto_map, dict | list):
        items = auto_map.values() if isinstance(auto_map, dict) else auto_map
        return [reference for item in items for reference in _references(item)]
    return [auto_map] if isinstance(auto_map, str) else []


def code_files(model: ModelFolder, configs: Iterable[str] = _CONFIGS) -> list[str]:
    """The model's own modules that these configs name, with those that the modules import."""
    names = model.names(*configs)
    references = [found for name in names for found in _references(model.settings(name).get("auto_map"))]
    waiting, found = [reference.partition(".")[0] for reference in references], []
    while waiting:
        # `owner/name--module.Class` lies in another repository.
        name = f"{waiting.pop()}.py"
        if name[:-3].isidentifier() and name not in found and (path := model.file(name)):
            found.append(name)
            for module, imported in _RELATIVE_IMPORT.findall(path.read_bytes()):
                waiting += [word.decode() for word in re.findall(rb"\w+", module or imported)]
    return found


def files_named_in(model: ModelFolder, modules: Iterable[str]) -> list[str]:
    """The model's files whose names these modules hold in quotes."""
    code = b"".join(path.read_bytes() for path in model.files(*modules).values())
    return [name for name in model.names("*") if re.search(b"[\"']%b[\"']" % re.escape(name.encode()), code)]


# Only what is known to say nothing of the vocabulary's size: ONNX copies, params.json and the like would be stale.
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
