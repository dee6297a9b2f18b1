import shutil

import pytest

import tokstat


def test_the_command_lines_name_for_an_argument_gets_the_functions():
    with pytest.raises(tokstat.TokstatError, match="Did you mean languages"):
        tokstat.compare(lang="ukr")


@pytest.mark.parametrize(("parallel", "fix"), [(False, "--parallel"), (True, "--baseline")])
def test_a_table_without_premiums_says_how_to_get_them(parallel, fix, load):
    assert fix in tokstat.compare(None, load("mistral"), {"ukr": ["Так."], "swe": ["Ja."]}, parallel=parallel).render()


def test_a_baseline_that_scripts_cannot_find_is_refused_before_the_text_is_read(load):
    with pytest.raises(tokstat.TokstatError, match="--baseline fra is neither"):
        tokstat.scripts(None, load("mistral"), {"ukr": ["\ud800"]}, baseline="fra")


@pytest.mark.parametrize("command", [tokstat.compare, tokstat.scripts, tokstat.words])
def test_saving_a_result_does_not_replace_its_corpus(command, load, tmp_path):
    (path := tmp_path / "text.txt").write_text("Some text.\n")
    with pytest.raises(tokstat.TokstatError, match="destroy the input"):
        command("eng", load("mistral"), path).save(path)
    assert path.read_text() == "Some text.\n"


def test_nor_a_corpus_that_was_given_as_an_open_file(load, tmp_path):
    (path := tmp_path / "text.txt").write_text("Some text.\n")
    with path.open() as file, pytest.raises(tokstat.TokstatError, match="destroy the input"):
        tokstat.compare("eng", load("mistral"), file).save(path)


def test_nor_a_file_of_a_named_corpus_in_the_mirror(load, sample, tmp_path, monkeypatch):
    tokenizer, path = load("mistral"), tmp_path / "flores200_dataset" / "devtest" / "eng_Latn.devtest"
    path.parent.mkdir(parents=True)
    path.write_text("\n".join((sample("eng_Latn") * 16)[:1012]), encoding="utf-8")
    monkeypatch.setenv("TOKSTAT_MIRROR", str(tmp_path))
    with pytest.raises(tokstat.TokstatError, match="destroy a file of the input"):
        tokstat.compare("eng", tokenizer, "flores").save(path, "csv")


def test_nor_the_tokenizer_that_show_read(load, tmp_path):
    path = shutil.copy(load("gpt2").source.path, tmp_path / "mine.json")
    with pytest.raises(tokstat.TokstatError, match="destroy the input"):
        tokstat.show("Some text.", path).save(path)
