"""A measuring command imports only what it needs, and its quick exit loses nothing."""

import json
import os
import subprocess
import sys

import pytest

COMPARE = ["compare", "--corpus", "sample", "--lang", "ukr", "--format", "json", "--tokenizers"]
# As the installed command does, but with a line to run once tokstat has set up the process.
PROGRAM = """
import atexit, sys, tempfile, tokstat.cli as cli
def run(arguments, run=cli.run):
    status = run(arguments)
    {}
    return status
cli.run = run
cli.main()
"""


def compare(tokenizers, line, **environment):
    command = [sys.executable, "-c", PROGRAM.format(line), *COMPARE, tokenizers]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    ("tokenizer", "library"), [("mistral", "sentencepiece"), ("gpt2", "tokenizers"), ("llama3", "tiktoken")]
)
def test_only_the_tokenizers_own_library_is_imported(tokenizer, library, load):
    load(tokenizer)  # so that there is nothing to download
    done = compare(tokenizer, "print(*sys.modules, file=sys.stderr)")
    costly = {"sentencepiece", "tokenizers", "tiktoken", "iso639", "langcodes", "rich", "polars", "huggingface_hub"}
    assert costly & set(done.stderr.split()) == {library}


def test_exit_flushes_the_output_runs_clean_up_and_keeps_the_status(tmp_path):
    line = "cli.folder = tempfile.TemporaryDirectory(); atexit.register(print, cli.folder.name, end='')"
    done = compare("mistral,nonesuch", line, PYTHONUNBUFFERED="", TMPDIR=str(tmp_path))
    result, _, folder = done.stdout.rpartition("\n")
    assert done.returncode == 1 and "nonesuch" in done.stderr
    assert json.loads(result)["results"][0]["tokenizer"] == "mistral"
    assert folder.startswith(str(tmp_path)) and not os.listdir(tmp_path)  # noqa: PTH208
