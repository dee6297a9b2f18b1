"""Files of a Hugging Face repository. A file is absent only if the Hub has said so; all other failures are errors."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.files import write_file

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
LISTING_VERSION = 1


@dataclass(frozen=True)
class Listing:
    """The names of all the files of one commit."""

    commit: str
    files: list[str]

    def write(self, path: Path) -> None:
        write_file(path, json.dumps({"version": LISTING_VERSION, **asdict(self)}).encode())


def read_listing(path: Path) -> Listing | None:
    """None if there is no such file, or it is damaged or of another version."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if stored["version"] == LISTING_VERSION and _COMMIT.fullmatch(stored["commit"]):
            return Listing(stored["commit"], list(map(str, stored["files"])))
    return None


def parse_hub_id(text: str) -> tuple[str, str | None] | None:
    """`owner/name[@revision]` as (repository, revision); None for anything else."""
    found = _HUB_ID.fullmatch(text)
    return (found[1], found[2]) if found else None


def _offline_switch() -> str | None:
    from huggingface_hub import constants

    return "TOKSTAT_OFFLINE" if store.offline() else "HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else None


@contextmanager
def hub_errors(repository: str, what: str = "the list of files") -> Iterator[None]:
    """Turn what huggingface_hub raises about `what` of `repository` into one message."""
    from huggingface_hub import constants, errors

    address = f"{constants.ENDPOINT}/{repository}"
    elsewhere = "or download its files elsewhere and give their folder"
    try:
        yield
    except errors.GatedRepoError as error:
        raise TokstatError(
            f"{repository} is gated. Accept its terms at {address} and run `hf auth login`, {elsewhere}."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise TokstatError(f"{repository} has no such revision. See {address}/commits.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise TokstatError(
            f"{repository} is neither a local path nor a public repository at {address}. "
            "Check the spelling; for a private one, run `hf auth login`."
        ) from error
    except Exception as error:  # the HTTP client and Xet have exceptions of their own, which vary with the version
        fix = "Check the name and try again"
        if _offline_switch():
            fix = (
                f"With internet, run `tokstat fetch {repository}` for its tokenizer, and `hf download {repository}` "
                "for the whole model"
            )
        raise TokstatError(
            f"could not download {what} of {address}: {failure_cause(error)}. {fix}, {elsewhere}."
        ) from error


def failure_cause(error: BaseException) -> str:
    """Why huggingface_hub failed, in a few words."""
    if switch := _offline_switch():
        return f"it is not in the cache, and {switch} forbids downloads"
    if status := getattr(getattr(error.__cause__ or error, "response", None), "status_code", None):
        return f"the server answered {status}"
    if isinstance(error, RuntimeError):
        return f"{' '.join(str(error).split()).rstrip('.')} (HF_HUB_DISABLE_XET=1 downloads without Xet)"
    return getattr(error, "strerror", None) or "the connection to the server failed"


def hub_file(repository: str, filename: str, revision: str | None = None, fresh: bool = False) -> Path | None:
    """A file in huggingface_hub's cache, downloaded if need be; None if the Hub has said that there is no such file."""
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    offline = bool(_offline_switch())
    with hub_errors(repository, filename):
        try:
            return Path(
                hf_hub_download(
                    repository,
                    filename,
                    revision=revision,
                    local_files_only=offline,
                    force_download=fresh and not offline,
                )
            )
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError:
            if try_to_load_from_cache(repository, filename, revision=revision) is _CACHED_NO_EXIST:
                return None
            raise


def snapshot_folder(repository: str, commit: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", commit)


def _listing_path(repository: str, revision: str | None) -> Path:
    return store.home() / "listings" / (quote(f"{repository}@{revision or 'main'}", safe="@") + ".json")


def list_files(repository: str, revision: str | None = None) -> Listing:
    """What the Hub lists now or, if it does not answer, what it listed last time."""
    from huggingface_hub import HfApi, constants

    stored = read_listing(_listing_path(repository, revision))
    if stored and stored.commit == revision:
        return stored
    try:
        with hub_errors(repository):
            if _offline_switch():
                raise OSError
            info = HfApi(constants.ENDPOINT).model_info(repository, revision=revision, timeout=store.TIMEOUT_SECONDS)
            if not _COMMIT.fullmatch(info.sha or "") or info.siblings is None:
                raise OSError(None, "the reply lists no files")
    except TokstatError:
        if earlier := stored or _listing_of_hf_download(repository, revision):
            return earlier
        raise
    listing = Listing(str(info.sha), [file.rfilename for file in info.siblings])
    with suppress(TokstatError, OSError):  # a cache that cannot be written only costs the use offline
        for known_as in {revision, listing.commit}:
            listing.write(_listing_path(repository, known_as))
    return listing


def cached_commit(repository: str, revision: str | None) -> str | None:
    """The commit that huggingface_hub's cache holds for a revision."""
    if _COMMIT.fullmatch(revision or ""):
        return revision
    with suppress(OSError, ValueError):
        return (snapshot_folder(repository, "").parent / "refs" / (revision or "main")).read_text().strip()
    return None


def _listing_of_hf_download(repository: str, revision: str | None) -> Listing | None:
    """Recent versions of huggingface_hub keep the list of a repository that `hf download` fetched."""
    import huggingface_hub

    read_tree, commit = getattr(huggingface_hub, "get_cached_repo_tree", None), cached_commit(repository, revision)
    if read_tree and commit:
        with suppress(huggingface_hub.errors.CachedRepoTreeNotFoundError):
            return Listing(commit, [file.path for file in read_tree(repository, revision=commit)])
    return None
