import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "tokstat", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tokstat")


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
def cli():
    """cli("compare", ...) runs the command in a process of its own, at 80 columns, and never shows a traceback."""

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
