"""Listing and downloading the files of a Hugging Face repository.

A file counts as absent only if the Hub has said so. Any other failure is an error.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.store import COMMIT, Listing

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", re.ASCII)


def parse_hub_id(text: str) -> tuple[str, str | None] | None:
    """Split `owner/name[@revision]` into (repository, revision). Return None for any other text."""
    found = _HUB_ID.fullmatch(text)
    return (found[1], found[2]) if found else None


def _offline_switch() -> str | None:
    """Return the name of the environment variable that forbids downloads, if one is set."""
    from huggingface_hub import constants

    if store.offline():
        return "TOKSTAT_OFFLINE"
    return "HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else None


@contextmanager
def _explain_errors(repository: str, what: str = "the list of files") -> Iterator[None]:
    """Turn any exception from downloading `what` into a TokstatError."""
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
    """Say in a few words why huggingface_hub failed."""
    if switch := _offline_switch():
        return f"it is not in the cache, and {switch} forbids downloads"
    if status := getattr(getattr(error.__cause__ or error, "response", None), "status_code", None):
        return f"the server answered {status}"
    if isinstance(error, RuntimeError):
        return f"{' '.join(str(error).split()).rstrip('.')} (HF_HUB_DISABLE_XET=1 downloads without Xet)"
    return getattr(error, "strerror", None) or "the connection to the server failed"


def hub_file(repository: str, filename: str, revision: str | None = None, fresh: bool = False) -> Path | None:
    """Return a file from huggingface_hub's cache, or None if the Hub has said that there is no such file.

    The file is downloaded if it is not cached, or if `fresh` is set.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    offline = bool(_offline_switch())
    with _explain_errors(repository, filename):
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
            # The answer is a path, None for "unknown", or a marker for "the Hub has no such file".
            if not isinstance(try_to_load_from_cache(repository, filename, revision=revision), str | None):
                return None
            raise


def snapshot_folder(repository: str, commit: str) -> Path:
    """Return the folder in huggingface_hub's cache that holds the files of a commit."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", commit)


def list_files(repository: str, revision: str | None = None) -> Listing:
    """Ask the Hub for a repository's list of files. If it does not answer, return the last list that it gave."""
    from huggingface_hub import HfApi, constants

    stored = Listing.read(store.listing_path(repository, revision))
    if stored and stored.commit == revision:
        return stored
    try:
        with _explain_errors(repository):
            if _offline_switch():
                raise OSError
            info = HfApi(constants.ENDPOINT).model_info(repository, revision=revision, timeout=store.TIMEOUT_SECONDS)
            if not COMMIT.fullmatch(info.sha or "") or info.siblings is None:
                raise OSError(None, "the reply lists no files")
    except TokstatError:
        if earlier := stored or _listing_of_hf_download(repository, revision):
            return earlier
        raise
    listing = Listing(str(info.sha), [file.rfilename for file in info.siblings])
    with suppress(TokstatError, OSError):  # the cached listing is needed only offline
        for known_as in {revision, listing.commit}:
            listing.write(store.listing_path(repository, known_as))
    return listing


def cached_commit(repository: str, revision: str | None) -> str | None:
    """Return the commit that huggingface_hub's cache has recorded for a revision, if any."""
    if COMMIT.fullmatch(revision or ""):
        return revision
    with suppress(OSError, ValueError):
        return (snapshot_folder(repository, "").parent / "refs" / (revision or "main")).read_text().strip()
    return None


def _listing_of_hf_download(repository: str, revision: str | None) -> Listing | None:
    """Return the list of files that `hf download` saved, as recent versions of huggingface_hub do."""
    import huggingface_hub

    read_tree, commit = getattr(huggingface_hub, "get_cached_repo_tree", None), cached_commit(repository, revision)
    if read_tree and commit:
        with suppress(huggingface_hub.errors.CachedRepoTreeNotFoundError):
            return Listing(commit, [file.path for file in read_tree(repository, revision=commit)])
    return None
