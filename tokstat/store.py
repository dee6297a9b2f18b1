"""The mirror, the cache, and the data that ships with tokstat.

A file is looked for in the mirror (TOKSTAT_MIRROR), then in the cache (TOKSTAT_HOME), and is downloaded only if
neither has it and TOKSTAT_OFFLINE is not set.

A mirror holds:

    FILE                       a file whose hash a catalog pins
    FOLDER/                    a corpus, in the layout that its authors publish
    OWNER--NAME[@REVISION]/    a Hub repository's tokenizer files, listed in .files.json

The cache holds:

    files/HASH/FILE            a pinned file, under the first 16 digits of its SHA-256
    bases/KEY                  the path of a base model in a folder, which published files name only by KEY
    listings/                  the file lists of Hub repositories, whose files are in huggingface_hub's cache
"""

import filecmp
import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Self
from urllib.parse import quote

from tokstat.errors import TokstatError
from tokstat.files import expand_home, write_file
from tokstat.progress import notice, progress

TIMEOUT_SECONDS = 30
COMMIT = re.compile(r"[0-9a-f]{40}")
_LISTING_FILE = ".files.json"
_LISTING_VERSION = 1


@dataclass(frozen=True)
class Listing:
    """The names of a Hub repository's files at one commit."""

    commit: str
    files: list[str]

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return None if the file is missing, damaged or of another version."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            if stored["version"] == _LISTING_VERSION and COMMIT.fullmatch(stored["commit"]):
                return cls(stored["commit"], list(map(str, stored["files"])))
        return None

    def write(self, path: Path) -> None:
        write_file(path, json.dumps({"version": _LISTING_VERSION, **asdict(self)}).encode())


MirrorFiles = Mapping[str, Path | Listing]
"""Files to copy into a mirror, by the names that they get there."""


def home() -> Path:
    """Return the cache folder."""
    if folder := os.environ.get("TOKSTAT_HOME"):
        return expand_home(folder).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("tokstat")


def offline() -> bool:
    return os.environ.get("TOKSTAT_OFFLINE", "").lower() not in ("", "0", "false", "no")


def corpora_folder() -> Path:
    """Return `corpora/`, which is inside the package in a wheel and next to it in a checkout."""
    package = Path(__file__).parent
    return package / "corpora" if (package / "corpora").is_dir() else package.parent / "corpora"


def sample_lines(language: str = "*") -> list[str]:
    """Return the lines of the built-in sample in one language, or by default in all of them."""
    files = sorted((corpora_folder() / "sample").glob(f"{language}.txt"))
    return [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]


def remember_path(path: Path) -> str:
    """Keep a base's local path in the cache, and return a key to it, which a published file may hold in its place."""
    encoded = os.fsencode(path.absolute())
    key = hashlib.sha256(encoded).hexdigest()[:16]
    with suppress(TokstatError):  # without it, the commands ask for --base
        write_file(home() / "bases" / key, encoded)
    return key


def recall_path(key: str | None) -> str | None:
    """Return the path that `remember_path` kept, if it was on this machine."""
    try:
        return os.fsdecode((home() / "bases" / key).read_bytes()) if key else None
    except OSError:
        return None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_path(sha256: str, filename: str) -> Path:
    return home() / "files" / sha256[:16] / filename


def listing_path(repository: str, revision: str | None) -> Path:
    return home() / "listings" / (quote(f"{repository}@{revision or 'main'}", safe="@") + ".json")


def _mirror() -> Path | None:
    if not (folder := os.environ.get("TOKSTAT_MIRROR")):
        return None
    if not expand_home(folder).is_dir():
        raise TokstatError(f"TOKSTAT_MIRROR names {folder}, which is not a folder. Correct it or unset it.")
    return expand_home(folder).absolute()


def mirrored_file(name: str) -> Path | None:
    """Return the mirror's file of this name, if there is one. Use `obtain` for a file whose hash is known."""
    mirror = _mirror()
    return mirror / name if mirror and (mirror / name).is_file() else None


def mirrored_folder(name: str) -> Path | None:
    """Return the mirror's folder of this name, if there is one."""
    mirror = _mirror()
    return mirror / name if mirror and (mirror / name).is_dir() else None


def mirrored_repository(repository: str, revision: str | None) -> Path | None:
    """Return the mirror's copy of a Hub repository, if it still has every file that `fetch` put there."""
    folder = mirrored_folder(_repository_folder(repository, revision))
    if not folder or not (listing := Listing.read(folder / _LISTING_FILE)):
        return None
    return folder if all((folder / file).is_file() for file in listing.files) else None


def _repository_folder(repository: str, revision: str | None) -> str:
    return (f"{repository}@{revision}" if revision else repository).replace("/", "--")


def found_in(
    sha256: str | None, filename: str, repository: str | None, revision: str | None
) -> Literal["mirror", "cache"] | None:
    """Say where this machine has a file, or the repository that it comes from. Hashes are not checked."""
    if mirrored_file(filename) or (repository and mirrored_repository(repository, revision)):
        return "mirror"
    return "cache" if sha256 and cache_path(sha256, filename).is_file() else None


def obtain(sha256: str, filename: str, address: str, fetch: Callable[[Path], object], folder: str = "") -> Path:
    """Return the file with this hash from the mirror, the cache or `fetch`. The hash is checked on every call.

    Args:
        sha256: The file's hash.
        filename: Its name in the mirror and in the cache.
        address: Where it comes from, for messages.
        fetch: Downloads it to the path that it is given, and raises OSError or ValueError if that fails.
        folder: A folder of the mirror to look in first.
    """
    for name in [f"{folder}/{filename}", filename] if folder else [filename]:
        if copy := mirrored_file(name):
            if _intact(copy, sha256):
                return copy
            notice(f"{copy} is not the file from {address} (its SHA-256 differs), so it is not used.")
    path = cache_path(sha256, filename)
    if _intact(path, sha256):
        return path
    fix = f"Get it on another machine and save it as {path}, or as {filename} in a folder that TOKSTAT_MIRROR names."
    if offline():
        state = "is damaged in" if path.exists() else "is not in"
        raise TokstatError(f"{address} {state} the cache, and TOKSTAT_OFFLINE forbids downloads. {fix}")
    try:
        _add_to_cache(path, sha256, fetch)
    except (OSError, ValueError) as error:
        raise TokstatError(f"could not download {address}: {_reason(error)}. {fix}") from error
    return path


def download(url: str, sha256: str, filename: str, folder: str = "") -> Path:
    """Call `obtain` for a file at a web address."""

    def fetch(target: Path) -> None:
        import requests

        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as reply, target.open("wb") as file:
            reply.raise_for_status()
            with progress(filename, int(reply.headers.get("Content-Length", 0)) or None) as advance:
                for chunk in reply.iter_content(1 << 16):
                    advance(file.write(chunk))

    return obtain(sha256, filename, url, fetch, folder)


def _intact(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_of(path) == sha256


def _add_to_cache(path: Path, sha256: str, fetch: Callable[[Path], object]) -> None:
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"), TemporaryDirectory(dir=path.parent) as staging:
        if _intact(path, sha256):  # another run fetched it while this one waited
            return
        if path.exists():
            notice(f"{path} is damaged; downloading it again.")
        fetched = Path(staging) / path.name
        fetch(fetched)
        if not _intact(fetched, sha256):
            raise ValueError(f"the reply's SHA-256 is not {sha256}")
        fetched.replace(path)


def _reason(error: Exception) -> str:
    """Say in a few words why a download failed. The messages of requests are paragraphs of nested exceptions."""
    import requests

    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate could not be verified"
    if isinstance(error, requests.RequestException) and "timed out" in str(error):
        return "the server did not answer in time"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the reply was cut off"
    if isinstance(error, requests.ConnectionError):
        return "the server could not be reached"
    return str(error).rstrip(".")


def repository_files(repository: str, revision: str | None, commit: str, files: Mapping[str, Path]) -> MirrorFiles:
    """Lay out a Hub repository's files for a mirror. The listing comes last, so that it marks a complete copy."""
    folder = _repository_folder(repository, revision)
    contents: MirrorFiles = {**files, _LISTING_FILE: Listing(commit, list(files))}
    return {f"{folder}/{name}": content for name, content in contents.items()}


def add_to_mirror(mirror: Path, files: MirrorFiles) -> None:
    """Copy files into a mirror. A file that is already there may be the user's own, so it is never replaced."""
    for name, content in files.items():
        there = mirror / name
        if isinstance(content, Path) and there.exists() and not filecmp.cmp(content, there, shallow=False):
            raise TokstatError(f"{there} exists with other content. Move it away, or choose another -o.")
    for name, content in files.items():
        if isinstance(content, Listing):
            content.write(mirror / name)
        elif not (mirror / name).exists():
            write_file(mirror / name, content.read_bytes())
