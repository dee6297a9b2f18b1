import copy
import pickle

import pytest

import tokstat
from tokstat.commands.list import list_names

FORMATS = ("table", "json", "csv", "markdown", "latex")
COMMANDS = {
    "compare": lambda some: tokstat.compare("ukr,amh", some, "sample", metrics="all", context=64, price=1),
    "scripts": lambda some: tokstat.scripts("ukr,amh", some, "sample"),
    "words": lambda some: tokstat.words("ukr,amh", some, "sample"),
    "show": lambda some: tokstat.show("Їжак 🦔", some),
    "vocab": lambda some: tokstat.vocab("ukr,amh", some, "sample", only="usage"),
    "list": lambda some: list_names(),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_pickled_or_copied_result_renders_the_same(command, load):
    result = COMMANDS[command]([load("mistral"), load("mbert")])
    pickled = pickle.loads(pickle.dumps(result))
    for other in (pickled, copy.deepcopy(result), pickle.loads(pickle.dumps(pickled))):
        assert other == result
        assert [other.render(format) for format in FORMATS] == [result.render(format) for format in FORMATS]
        assert other._repr_html_() == result._repr_html_()


def test_the_results_of_extend_and_train_can_be_pickled(load, sample, tmp_path):
    lines = sample("ukr_Cyrl")
    extended = tokstat.extend_tokenizer(
        base="mistral", corpus=lines[9:], tokens=20, held_out=lines[:9], output=tmp_path / "a"
    )
    trained = tokstat.train_tokenizer(corpus={"ukr": lines}, vocab_size=400, output=tmp_path / "b")
    for result in (extended, trained):
        assert result.views and pickle.loads(pickle.dumps(result)).render() == result.render()
