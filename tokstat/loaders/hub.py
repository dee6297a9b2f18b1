"""Files of a Hugging Face repository, with errors that say what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokstat import store
from tokstat.errors import TokstatError

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", re.ASCII)


def parse_hub_id(text: str) -> tuple[str, str | None] | None:
    """`owner/name[@revision]` as (repository, revision); None for anything else."""
    found = _HUB_ID.fullmatch(text)
    return (found[1], found[2]) if found else None


@contextmanager
def hub_errors(repository: str) -> Iterator[None]:
    """Turn what huggingface_hub raises about `repository` into one message."""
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
    except (OSError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        if store.offline():
            cause = "it is not in the cache, and TOKSTAT_OFFLINE forbids downloads"
        elif status:
            cause = f"the server answered {status}"
        else:
            cause = getattr(error, "strerror", None) or "the server could not be reached"
        raise TokstatError(f"could not download {address}: {cause}. Check the spelling, {elsewhere}.") from error


def hub_file(repository: str, filename: str, revision: str | None = None, fresh: bool = False) -> Path | None:
    """A file in huggingface_hub's cache, downloaded if need be; None if the repository has no such file."""
    from huggingface_hub import errors, hf_hub_download

    with hub_errors(repository):
        try:
            return Path(
                hf_hub_download(
                    repository,
                    filename,
                    revision=revision,
                    local_files_only=store.offline(),
                    force_download=fresh and not store.offline(),
                )
            )
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError:
            # Without a connection, a repository that is in the cache is taken to have only its cached files.
            if _is_cached(repository):
                return None
            raise


def _is_cached(repository: str) -> bool:
    from huggingface_hub import constants

    return any(Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}").glob("snapshots/*/*"))
