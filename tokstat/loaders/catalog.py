"""Tokenizers by alias, each fetched from its maker."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.feedback import notice
from tokstat.loaders.hub import hub_file

DEFAULT_TOKENIZERS = ("gemma3", "llama4", "llama3", "tekken", "mistral")
PIP_TIMEOUT_SECONDS = 600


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


def by_hash(sha256: str) -> Entry | None:
    return next((entry for entry in entries() if entry.sha256 == sha256), None)


def fetch(entry: Entry) -> Path:
    """The entry's file, from the mirror, the cache or its maker."""
    if entry.sha256 is None:
        folder = store.mirror()
        return folder / entry.file if folder and (folder / entry.file).is_file() else _hub_member(entry)
    if entry.url:
        return store.download(entry.url, entry.sha256, entry.file)
    copy = _copy_from_hub if entry.hub else _copy_from_wheel
    return store.obtain(entry.sha256, entry.file, entry.address, lambda target: copy(entry, target))


def _hub_member(entry: Entry, fresh: bool = False) -> Path:
    if path := hub_file(str(entry.hub), entry.member, entry.revision, fresh):
        return path
    raise TokstatError(f"could not download {entry.address}. Save it as {entry.file} in the folder TOKSTAT_MIRROR.")


def _copy_from_hub(entry: Entry, target: Path) -> None:
    try:
        path = _hub_member(entry)
        if store.sha256_of(path) != entry.sha256:  # damaged in huggingface_hub's own cache
            path = _hub_member(entry, fresh=True)
    except TokstatError as error:
        raise OSError("the Hub could not be reached, or refused") from error
    shutil.copyfile(path, target)


def _copy_from_wheel(entry: Entry, target: Path) -> None:
    """pip knows the user's index, proxy and certificates. The wheel is only an archive: nothing is installed or run."""
    notice(f"downloading {entry.alias} from its maker's wheel, {entry.wheel}")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--python-version", "3.12"]
    command += ["--no-input", "--retries", "1", "--dest", str(target.parent), str(entry.wheel)]
    try:
        # Not in the user's folder, where `-m` would run any pip.py that lies there.
        done = subprocess.run(command, capture_output=True, text=True, timeout=PIP_TIMEOUT_SECONDS, cwd=target.parent)
        if done.returncode:
            raise OSError(f"pip says: {(done.stderr.strip().splitlines() or ['nothing'])[-1]}")
        with zipfile.ZipFile(next(target.parent.glob("*.whl"))) as wheel:
            target.write_bytes(wheel.read(entry.member))
    except (subprocess.TimeoutExpired, zipfile.BadZipFile, KeyError) as error:
        raise OSError("pip did not deliver the wheel whole") from error
