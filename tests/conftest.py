import gc
import io
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "tokstat", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tokstat")

# As the command line does: the collector would otherwise scan the cached vocabularies again and again.
gc.set_threshold(500_000)

# pytest-xdist's workers share the cores. Each library reads its variable when it is first used.
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    share = max(1, (os.cpu_count() or 1) // int(workers))
    os.environ.setdefault("OMP_NUM_THREADS", str(share))  # torch and numpy, whose idle threads spin
    for name in ("RAYON_NUM_THREADS", "POLARS_MAX_THREADS"):  # at least two, so that a race can still show
        os.environ.setdefault(name, str(max(2, share)))


@pytest.fixture(scope="session")
def data():
    """The folder of public corpora that docs/development.md describes. Tests that need it are skipped without it."""
    if not os.environ.get("TOKSTAT_TEST_DATA"):
        pytest.skip("TOKSTAT_TEST_DATA is not set")
    return Path(os.environ["TOKSTAT_TEST_DATA"])


@pytest.fixture
def mirror(data, monkeypatch):
    """FLORES, NTREX and OpenAI's rank files, served from the test data."""
    monkeypatch.setenv("TOKSTAT_MIRROR", str(data / "mirror"))
    return data / "mirror"


@pytest.fixture(scope="session")
def sample():
    """sample("ukr_Cyrl") is the model-written sample's lines in that language."""
    folder = Path(__file__).parent.parent / "corpora" / "sample"
    return lambda code: (folder / f"{code}.txt").read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="session")
def load():
    """tokstat.load_tokenizer, each name loaded once for all tests."""
    from tokstat.tokenizer.loading import load_tokenizer

    return cache(load_tokenizer)


@pytest.fixture
def cli_process():
    """Like `cli`, but always in a new process: for imports, signals and what libraries print themselves."""

    def run(*arguments, stdin=None, env=None, cwd=None):
        done = subprocess.run(
            [sys.executable, "-m", "tokstat", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "COLUMNS": "80", **(env or {})},
            cwd=cwd,
            check=False,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def cli(cli_process):
    """cli("compare", ...) runs the command at 80 columns, and returns its returncode, stdout and stderr.

    It runs in this process, unless `stdin` or `env` is given. An unexpected exception fails the test.
    """

    def run(*arguments, stdin=None, env=None, cwd=None):
        if stdin is not None or env is not None:
            return cli_process(*arguments, stdin=stdin, env=env, cwd=cwd)
        with chdir(cwd or "."):
            return run_in_this_process([str(argument) for argument in arguments])

    return run


def run_in_this_process(arguments):
    """Run a command line with the streams and the logger that a new process would have, and then restore them."""
    from tokstat.cli import run
    from tokstat.progress import NoticeHandler, log

    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="backslashreplace") for _ in range(2))
    level = log.level
    with (
        pytest.MonkeyPatch.context() as patch,
        Path(os.devnull).open(encoding="utf-8") as no_input,
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        patch.setenv("COLUMNS", "80")
        patch.setattr(sys, "stdin", no_input)
        patch.setattr(log, "handlers", [NoticeHandler()])
        patch.setattr(log, "propagate", False)
        try:
            status = run(arguments)
        finally:
            log.setLevel(level)
    out.seek(0)
    err.seek(0)
    return subprocess.CompletedProcess(arguments, status, out.read(), err.read())
