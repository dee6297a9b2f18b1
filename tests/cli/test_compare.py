"""The command line from end to end, mostly through `compare`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIELDS = """tokenizer language segments bytes characters words word_unit tokens tokens_per_word tokens_per_character
unk_tokens unk_rate lost_character_rate lossy partial_character_rate split_word_rate premium premium_low premium_high"""


def test_the_main_job_prints_a_table_and_a_verdict(cli):
    done = cli("compare", "--lang", "ukr", "--tokenizers", "gemma,mistral", "--corpus", "sample")
    assert (done.returncode, done.stderr) == (0, "")
    text = " ".join(done.stdout.split())
    assert "model-written sample" in done.stdout.splitlines()[0]
    assert "gemma is cheapest for Ukrainian" in text and "the lead is significant" in text


def test_the_extension_of_the_output_file_implies_its_format(cli, tmp_path):
    done = cli("compare", "-l", "Swedish", "-t", "mistral", "-c", "sample", "-o", tmp_path / "out.JSON")
    assert (done.returncode, done.stdout) == (0, "")
    assert set(json.loads((tmp_path / "out.JSON").read_text())["results"][0]) >= set(FIELDS.split())
    assert "implies no format" in cli("compare", "-o", tmp_path / "out.xyz").stderr


@pytest.mark.parametrize("corpus", ["text.txt", "ukr=text.txt", "*.txt", "."])
def test_the_output_never_replaces_the_corpus(corpus, cli, tmp_path):
    (tmp_path / "text.txt").write_text("мій текст\n", encoding="utf-8")
    done = cli("compare", "-t", "mistral", "-c", corpus, "-o", "text.txt", cwd=tmp_path)
    assert done.returncode == 1 and "would destroy the input" in done.stderr
    assert (tmp_path / "text.txt").read_text(encoding="utf-8") == "мій текст\n"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.txt": b""}, ["-c", "a.txt"], "a.txt is empty"),
        ({"a.txt": "ok\nтак\n".encode("cp1251")}, ["-c", "a.txt"], "line 2"),
        ({"a": b"1\n2\n3\n", "b": b"1\n2\n"}, ["-c", "eng=a", "-c", "ukr=b", "--parallel"], "3"),
        ({}, ["-c", "sample", "-l", "Ukranian"], "Did you mean Ukrainian"),
    ],
)
def test_bad_input_gets_one_message(files, options, message, cli, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    done = cli("compare", "-t", "mistral", *options, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_heavy_libraries_are_imported_only_when_used():
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "tokstat", *arguments]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in report.splitlines()}

    for arguments in (["--help"], ["--version"], ["tune", "--help"]):
        assert not imported(*arguments) & {"numpy", "rich", "polars", "tokstat.commands", "tokstat.corpus"}
    heavy = {"torch", "transformers", "altair", "vl_convert", "distributed", "polars", "pyarrow"}
    assert imported("compare", "-l", "ukr", "-t", "mistral", "-c", "sample") & {"numpy", *heavy} == {"numpy"}


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_on_the_sample_outside_the_checkout(origin, tmp_path):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"], check=True)

    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    if origin == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
    pip("install", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"), "--target", tmp_path / "site")
    program = "import tokstat; print(tokstat.__file__, tokstat.compare('mri', 'mistral', 'sample').rows[0]['segments'])"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == f"{tmp_path / 'site' / 'tokstat' / '__init__.py'} 64\n", done.stderr
    assert (tmp_path / "site" / "tokstat" / "corpora" / "sample" / "mri_Latn.txt").is_file()


def test_twins_tie_in_the_verdict_over_many_languages(cli):
    done = cli("compare", "-c", "sample", "-l", "all", "-t", "mistral,mistral-v3")
    assert "Of 24 languages, mistral and mistral-v3 tie for 24." in done.stdout


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_by_name_is_appended_to_and_not_replaced(name, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        command = [sys.executable, "-m", "tokstat", "list", "sample", "-f", "csv", "-o", name]
        subprocess.run(command, stdout=log, cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text().startswith("earlier\nlanguage,name\n")


@pytest.mark.parametrize(("output", "message"), [(".", "is a folder"), ("file/out.csv", "cannot be written")])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(output, message, cli, tmp_path):
    (tmp_path / "file").touch()
    assert message in cli("compare", "-c", "missing.txt", "-f", "csv", "-o", output, cwd=tmp_path).stderr


def test_an_empty_option_does_not_name_the_working_folder(cli, tmp_path):
    (tmp_path / "out.json").write_text("{}")
    done = cli("show", "hi", "-t", "", "-t", "mistral", "-o", "out.json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "mistral" in (tmp_path / "out.json").read_text()
