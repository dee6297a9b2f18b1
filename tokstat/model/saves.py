"""The folder `OUTPUT.partial`, where `tune` saves its progress. A run locks it, and deletes only its own files."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tokstat.errors import TokstatError
from tokstat.files import write_file
from tokstat.progress import notice

RUN_FILE = "tune.json"
KEPT_SAVES = 2
_LOCK = ".tokstat-lock"
_STATE_FILE = "trainer_state.json"
_SAVED_FILES = re.compile(
    r"model\.safetensors|training_args\.bin|(optimizer|scheduler|scaler)\.pt|rng_state(_\d+)?\.pth"
)


def is_first_process() -> bool:
    """Tell whether this process has rank 0 or runs alone, by the environment variables that accelerate reads."""
    ranks = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK")
    return next((os.environ[name] for name in ranks if name in os.environ), "0") == "0"


@dataclass(frozen=True)
class Saves:
    """The folder holds the run's signature in `tune.json`, and a `checkpoint-STEP` folder for each save."""

    folder: Path

    @classmethod
    def beside(cls, output: Path) -> "Saves":
        target = output.resolve()
        return cls(target.parent / f"{target.name}.partial")

    @property
    def staging(self) -> Path:
        """The folder that Trainer writes to. A save is moved out of it once it is complete."""
        return self.folder / ".tokstat-saving"

    def of_step(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    @contextmanager
    def locked(self, output: Path) -> Iterator[None]:
        """Create and lock the folder for one run. The operating system frees the lock even if the process is killed."""
        if self.folder.is_file() or (self.folder.is_symlink() and not self.folder.exists()):
            raise self._in_the_way()
        lock = FileLock(self.folder / _LOCK)
        created = [folder for folder in (self.folder, *self.folder.parents) if not folder.exists()]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout as error:
            raise TokstatError(
                f"{output}: another `tokstat tune` is writing there. Wait for it, stop it, or choose another -o."
            ) from error
        except NotImplementedError:  # as on some network disks
            notice(f"{self.folder.parent} has no file locks, so take care to start only one run with this -o.")
        except OSError as error:
            instead = f"Name a folder inside it: -o {output / 'model'}" if output.is_dir() else "Choose another -o."
            raise TokstatError(
                f"{output}: tune keeps its progress beside it, and {self.folder} cannot be written: "
                f"{error.strerror or error}. {instead}"
            ) from error
        try:
            with self._checked_and_cleaned():
                yield
        finally:
            # Delete the lock file before another run can take it. Windows refuses, and deletes it on release instead.
            with suppress(OSError):
                (self.folder / _LOCK).unlink()
            lock.release()
            for folder in created or [self.folder]:
                with suppress(OSError):
                    folder.rmdir()

    @contextmanager
    def _checked_and_cleaned(self) -> Iterator[None]:
        """Refuse a folder that tune did not create. On exit, remove whatever a later run cannot resume from."""
        # A run that was killed while it wrote its first file may have left hidden ones.
        if self._saved_run() is None and any(not path.name.startswith(".") for path in self.folder.iterdir()):
            raise self._in_the_way()
        try:
            yield
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
            if self._is_empty():
                (self.folder / RUN_FILE).unlink(missing_ok=True)

    def _is_empty(self) -> bool:
        return all(path.name in (RUN_FILE, _LOCK) for path in self.folder.iterdir())

    def _in_the_way(self) -> TokstatError:
        return TokstatError(
            f"{self.folder} is in the way: tune keeps its progress there. Move it, or choose another -o."
        )

    def _saved_run(self) -> dict[str, Any] | None:
        """Return the signature of the run that created the folder. A finished model's tune.json does not count."""
        try:
            run = json.loads((self.folder / RUN_FILE).read_bytes())
        except (OSError, ValueError, RecursionError):
            return None
        return run if isinstance(run, dict) and {"tokstat", "corpus_hash"} <= run.keys() else None

    def _found(self) -> dict[int, bool]:
        """Map each saved step to whether its save is complete. A user's copies under other names are ignored."""
        found = {}
        for path in self.folder.glob(f"checkpoint-*/{_STATE_FILE}"):
            if not (number := re.fullmatch(r"checkpoint-([1-9][0-9]*)", path.parent.name)) or path.parent.is_symlink():
                continue
            try:
                state = json.loads(path.read_bytes())
            except ValueError:
                found[int(number[1])] = False
            else:
                if isinstance(state, dict) and state.get("global_step") == int(number[1]):
                    found[int(number[1])] = True
        return found

    def steps(self) -> list[int]:
        """Return the steps that have a complete save, in order."""
        return sorted(step for step, complete in self._found().items() if complete)

    def resume_from(self, run: dict[str, Any], force: bool) -> int:
        """Return the last step that a run with the same signature saved, or 0. Another run's saves need `force`."""
        saved, steps = self._saved_run(), self.steps()
        if saved and steps and saved != run and not force:
            changed = ", ".join(name for name in run | saved if run.get(name) != saved.get(name))
            raise TokstatError(
                f"{self.folder} holds an interrupted run that differs in {changed}. Repeat that run's command to "
                "resume it, or add --force to discard it."
            )
        return steps[-1] if steps and saved == run else 0

    def resume_hint(self) -> str:
        """Return a sentence to add to an error, with a leading space, or nothing if there is no save to resume from."""
        steps = self.steps()
        return f" The same command then resumes from step {steps[-1]:,}." if steps else ""

    def begin(self, run: dict[str, Any], resuming: bool) -> None:
        """Record the run's signature, and remove the saves that it will not use."""
        shutil.rmtree(self.staging, ignore_errors=True)
        self._remove_all_but(self.steps() if resuming else [])
        if self._saved_run() != run:
            write_file(self.folder / RUN_FILE, json.dumps(run, indent=2).encode())

    def keep(self, step: int) -> None:
        """Move Trainer's save of `step` into place, and only then remove older ones."""
        target = self.of_step(step)
        target.mkdir(exist_ok=True)
        for path in sorted((self.staging / target.name).iterdir(), key=lambda path: path.name == _STATE_FILE):
            path.replace(target / path.name)
        (self.staging / target.name).rmdir()
        self._remove_all_but(self.steps()[-KEPT_SAVES:])

    def end(self) -> None:
        """Remove the saves, once the output is complete."""
        shutil.rmtree(self.staging, ignore_errors=True)
        self._remove_all_but([])
        (self.folder / RUN_FILE).unlink(missing_ok=True)
        if not self._is_empty():
            notice(f"{self.folder} stays, since it holds files that tune did not write.")

    def _remove_all_but(self, kept: list[int]) -> None:
        for step in self._found().keys() - kept:
            # An empty state file marks the save as incomplete, so that the next run removes what a kill leaves of it.
            state = self.of_step(step) / _STATE_FILE
            state.unlink()
            state.touch()
            for path in list(self.of_step(step).iterdir()):
                if _SAVED_FILES.fullmatch(path.name):
                    path.unlink()
            state.unlink()
            with suppress(OSError):
                self.of_step(step).rmdir()
