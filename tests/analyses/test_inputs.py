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
