"""Standard input and output, as shells set them up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tokstat import TokstatError
from tokstat.cli.output import check_output

TOKSTAT = [sys.executable, "-m", "tokstat"]


@pytest.mark.parametrize("corpus", ["-", "ukr=text:-"])
def test_the_output_never_replaces_standard_input(corpus, tmp_path):
    (tmp_path / "in.txt").write_text("Добрий день\n", encoding="utf-8")
    with (tmp_path / "in.txt").open() as stdin:
        command = [*TOKSTAT, "compare", "-t", "mistral", "-c", corpus, "-o", "in.txt", "-f", "json"]
        done = subprocess.run(command, stdin=stdin, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "would destroy the input" in done.stderr
    assert (tmp_path / "in.txt").read_text(encoding="utf-8") == "Добрий день\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["--version"], ["list"], ["list", "flores", "-f", "json"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_behind_standard_output_is_one_message(arguments, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*TOKSTAT, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: standard output cannot be written: No space left on device.\n"


def test_closed_standard_output_is_one_message():
    done = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *TOKSTAT, "list"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "standard output is closed" in done.stderr


def test_a_reader_that_has_gone_gets_no_message():
    """As under `| head`."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([*TOKSTAT, "list", "-f", "csv"], stdout=write_end, stderr=subprocess.PIPE, text=True)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (1, "")


def test_ctrl_c_exits_quietly_with_130(cli, monkeypatch):
    def interrupt(**_options):
        raise KeyboardInterrupt

    monkeypatch.setattr("tokstat.commands.compare.compare", interrupt)
    done = cli("compare")
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_the_output_never_replaces_a_config_beside_a_named_tokenizer_file(tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json", "results.json"):
        (tmp_path / name).write_text("{}")
    check_output(tmp_path / "results.json", None, [tmp_path / "tokenizer.json"])
    with pytest.raises(TokstatError, match="would destroy the input"):
        check_output(tmp_path / "tokenizer_config.json", None, [tmp_path / "tokenizer.json"])
