"""Where named things are kept: the mirror, the hash-checked cache, and the data that ships with tokstat."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from tokstat.errors import TokstatError
from tokstat.progress import notice, progress

TIMEOUT_SECONDS = 30


def home() -> Path:
    if folder := os.environ.get("TOKSTAT_HOME"):
        return Path(folder).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("tokstat")


def mirror() -> Path | None:
    folder = os.environ.get("TOKSTAT_MIRROR")
    if folder and not Path(folder).expanduser().is_dir():
        raise TokstatError(f"TOKSTAT_MIRROR names {folder}, which is not a folder. Correct it or unset it.")
    return Path(folder).expanduser().absolute() if folder else None


def offline() -> bool:
    return os.environ.get("TOKSTAT_OFFLINE", "").lower() not in ("", "0", "false", "no")


def corpora_folder() -> Path:
    """`corpora/` lies inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / "corpora" if (package / "corpora").is_dir() else package.parent / "corpora"


def sample_lines(language: str = "*") -> list[str]:
    files = sorted((corpora_folder() / "sample").glob(f"{language}.txt"))
    return [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_path(sha256: str, filename: str) -> Path:
    return home() / "files" / sha256[:16] / filename


def _intact(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_of(path) == sha256


def obtain(sha256: str, filename: str, address: str, fetch: Callable[[Path], object]) -> Path:
    """The file with this hash: from the mirror, else the cache, else from `fetch`, which writes it to a given path.

    The hash is checked on every call. `fetch` raises OSError or ValueError when it fails.
    """
    folder = mirror()
    if folder and (folder / filename).exists():
        if _intact(folder / filename, sha256):
            return folder / filename
        notice(f"{folder / filename} is not the file from {address} (its SHA-256 differs), so it is not used.")
    path = cache_path(sha256, filename)
    if _intact(path, sha256):
        return path
    fix = f"Get it on another machine and save it as {path}, or as {filename} in a folder that TOKSTAT_MIRROR names."
    if offline():
        state = "is damaged in" if path.exists() else "is not in"
        raise TokstatError(f"{address} {state} the cache, and TOKSTAT_OFFLINE forbids downloads. {fix}")
    try:
        _fill(path, sha256, fetch)
    except (OSError, ValueError) as error:
        raise TokstatError(f"could not download {address}: {_reason(error)}. {fix}") from error
    return path


def _fill(path: Path, sha256: str, fetch: Callable[[Path], object]) -> None:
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
    """The HTTP libraries' messages are paragraphs of nested exceptions; a user needs the kind."""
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


def download(url: str, sha256: str, filename: str) -> Path:
    """`obtain` for a file at a web address."""

    def fetch(target: Path) -> None:
        import requests

        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as reply, target.open("wb") as file:
            reply.raise_for_status()
            with progress(filename, int(reply.headers.get("Content-Length", 0)) or None) as advance:
                for chunk in reply.iter_content(1 << 16):
                    advance(file.write(chunk))

    return obtain(sha256, filename, url, fetch)
