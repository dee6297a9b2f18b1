"""One file out of a wheel. The wheel is only an archive: nothing is installed or run."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

PIP_TIMEOUT_SECONDS = 600

# These say what may be installed. Nothing is, and the caller checks the file against its own hash.
_NOT_INSTALLING = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIREMENT": os.devnull,
    "PIP_REQUIRE_HASHES": "0",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_REQUIRE_VENV": "0",
}


def read_from_wheel(requirement: str, member: str, target: Path) -> None:
    """Write `member` of the wheel `requirement` to `target`, or raise OSError with the cause.

    pip downloads it, since pip knows the user's index, proxy and certificates.
    """
    with TemporaryDirectory(dir=target.parent) as folder:
        # Without -P, `-m` would run any pip.py that lies in the user's folder.
        command = [sys.executable, "-P", "-m", "pip", "download", requirement, "--dest", folder, "--no-deps"]
        command += ["--only-binary=:all:", "--python-version", "3.12", "--retries", "1"]
        command += ["--no-input", "--no-color", "--disable-pip-version-check"]
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=PIP_TIMEOUT_SECONDS,
                env=os.environ | _NOT_INSTALLING,
            )
            if done.returncode:
                raise OSError(f"pip says: {_cause(done.stdout)}")
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                target.write_bytes(wheel.read(member))
        except subprocess.TimeoutExpired as error:
            raise OSError(f"pip did not finish in {PIP_TIMEOUT_SECONDS} seconds") from error
        except (StopIteration, zipfile.BadZipFile, KeyError) as error:
            raise OSError("pip did not deliver the whole wheel") from error


def _cause(output: str) -> str:
    """pip ends with "No matching distribution" even if it never reached the index, which only a warning tells."""
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["nothing"]
    if retried := [line for line in lines if "Retrying" in line]:
        return f"the package index could not be reached ({retried[-1].rpartition('broken by ')[2]})"
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
    return lines[-1] if not errors or errors[-1] == "Exception:" else errors[-1]
