"""Tokenizers by alias, each fetched from its maker."""

import re
import shutil
import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.progress import notice
from tokstat.tokenizer.hub import failure_cause, hub_file
from tokstat.tokenizer.wheel import read_from_wheel

DEFAULT_TOKENIZERS = ("gemma3", "llama4", "llama3", "tekken", "mistral")


@dataclass(frozen=True)
class Entry:
    """One table of catalog.toml, which explains the fields."""

    alias: str
    models: str
    file: str
    also: list[str] = field(default_factory=list)
    sha256: str | None = None
    url: str | None = None
    hub: str | None = None
    revision: str | None = None
    wheel: str | None = None
    member: str = ""
    pattern: str | None = None
    next_id: int | None = None
    reserved_from: int | None = None
    special_tokens: dict[str, int] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    companions: dict[str, str] = field(default_factory=dict)

    @property
    def all_special_tokens(self) -> dict[str, int]:
        reserved = range(self.reserved_from, self.next_id) if self.reserved_from and self.next_id else ()
        named = set(self.special_tokens.values())
        return self.special_tokens | {f"<|reserved_{id_}|>": id_ for id_ in reserved if id_ not in named}

    @property
    def address(self) -> str:
        if self.hub:
            return f"https://huggingface.co/{self.hub}/resolve/{self.revision or 'main'}/{self.member}"
        return self.url or f"{self.member} from the wheel {self.wheel}"


@cache
def entries() -> tuple[Entry, ...]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return tuple(Entry(alias, **table) for alias, table in tables.items())


def by_alias(name: str) -> Entry | None:
    """`GPT-4` and `gpt4` are one alias."""
    wanted = name.lower().replace("-", "")
    return next((e for e in entries() if wanted in [alias.replace("-", "") for alias in (e.alias, *e.also)]), None)


def _is_slip(typed: str, alias: str) -> bool:
    """Whether `typed` is `alias` with a slip of the fingers. A near name with another digit or consonant, or with a
    letter in front, is usually another model's: llama2, xlm-v, mt5. So is a short one with another vowel: mbart."""
    typed, alias = (re.sub(r"[-_\s]", "", name.lower()) for name in (typed, alias))
    if re.sub(r"\D", "", typed) != re.sub(r"\D", "", alias) or typed[:1] != alias[:1]:
        return False
    ignored = r"([a-z])(?=\1)" + (r"|[aeiou]" if len(alias) > 5 else "")
    return sorted(typed) == sorted(alias) or re.sub(ignored, "", typed) == re.sub(ignored, "", alias)


def misspelt(typed: str) -> str | None:
    """The alias that `typed` is a misspelling of."""
    return next((alias for entry in entries() for alias in (entry.alias, *entry.also) if _is_slip(typed, alias)), None)


def by_hash(sha256: str) -> Entry | None:
    return next((entry for entry in entries() if entry.sha256 == sha256), None)


def fetch(entry: Entry) -> Path:
    """A pinned entry's file, from the mirror, the cache or its maker."""
    assert entry.sha256
    if entry.url:
        return store.download(entry.url, entry.sha256, entry.file)
    if entry.hub:
        return _from_hub(entry, entry.member, entry.sha256, entry.file)

    def from_wheel(target: Path) -> None:
        notice(f"downloading {entry.alias} from its maker's wheel, {entry.wheel}")
        read_from_wheel(str(entry.wheel), entry.member, target)

    return store.obtain(entry.sha256, entry.file, entry.address, from_wheel)


def fetch_companions(entry: Entry) -> dict[str, Path]:
    """The configs that lie beside the entry's file in its repository, by their names there."""
    return {name: _from_hub(entry, name, sha256, f"{entry.alias}-{name}") for name, sha256 in entry.companions.items()}


def _from_hub(entry: Entry, member: str, sha256: str, filename: str) -> Path:
    def copy(target: Path) -> None:
        try:
            path = hub_file(str(entry.hub), member, entry.revision)
            if path and store.sha256_of(path) != sha256:  # damaged in huggingface_hub's own cache
                path = hub_file(str(entry.hub), member, entry.revision, fresh=True)
        except TokstatError as error:
            raise OSError(failure_cause(error.__cause__ or error)) from error
        if not path:
            raise OSError("the Hub has no such file")
        shutil.copyfile(path, target)

    return store.obtain(sha256, filename, replace(entry, member=member).address, copy)
