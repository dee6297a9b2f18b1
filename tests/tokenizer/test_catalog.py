"""Reading a file from a wheel. pip runs against a folder of wheels and a closed port on loopback."""

import os
import socket
import zipfile

import pytest

from tokstat import store
from tokstat.tokenizer.catalog import read_from_wheel


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A wheel in a folder that is named relative to the working one, beside a pip.py that must not run."""
    (tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(tmp_path / "wheels" / "vocabulary-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("vocabulary/tokenizer.model", "content")
        wheel.writestr("vocabulary-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: vocabulary\nVersion: 1.0\n")
        wheel.writestr("vocabulary-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    (tmp_path / "pip.py").write_text("raise SystemExit('the wrong pip')")
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    for name, value in {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}.items():
        monkeypatch.setenv(name, value)


def read(target, requirement="vocabulary==1.0"):
    read_from_wheel(requirement, "vocabulary/tokenizer.model", target)


@pytest.mark.parametrize("where", ["environment", "config file"])
def test_rules_for_installing_and_a_relative_home_do_not_stop_the_download(where, wheels, tmp_path, monkeypatch):
    (tmp_path / "pins.txt").write_text("vocabulary==0.1\n")
    if where == "environment":
        monkeypatch.setenv("PIP_CONSTRAINT", "pins.txt")
        monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")
    else:
        (tmp_path / "pip.conf").write_text("[global]\nconstraint = pins.txt\nrequire-hashes = true\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setenv("TOKSTAT_HOME", "cache")
    sha256 = "ed7002b439e9ac845f22357d822bac1444730fbdb6016d3ec9432297b9ec9f73"  # of "content", by sha256sum
    path = store.obtain(sha256, "tokenizer.model", "the wheel", read)
    assert path.read_text() == "content" and path.is_relative_to(tmp_path / "cache")


def test_a_missing_wheel_is_named_as_the_cause(wheels, tmp_path):
    with pytest.raises(OSError, match="No matching distribution found for vocabulary==2"):
        read(tmp_path / "file", "vocabulary==2")


def test_an_index_that_cannot_be_reached_is_named_as_the_cause(wheels, tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_NO_INDEX")
    with socket.socket() as closed, pytest.raises(OSError, match="the package index could not be reached"):
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        read(tmp_path / "file", "vocabulary==2")
