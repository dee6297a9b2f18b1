"""An added token for whole words only stays that, or the base is refused."""

import pytest
from tokenizers import AddedToken, Tokenizer

import tokstat

COMMANDS = [(tokstat.extend_tokenizer, {"tokens": 20}), (tokstat.trim_tokenizer, {})]


def with_single_word(tokenizer, word):
    library = Tokenizer.from_file(str(tokenizer.source.path))
    library.add_tokens([AddedToken(word, single_word=True)])
    return library


@pytest.mark.parametrize(("command", "options"), COMMANDS)
@pytest.mark.parametrize("name", ["t5", "bert-base-uncased"])
def test_a_model_that_would_find_it_inside_words_is_refused(name, command, options, load, sample, tmp_path):
    with pytest.raises(tokstat.TokstatError, match=r"'zqfoo' for whole words only.*single_word"):
        command(with_single_word(load(name), "zqfoo"), {"ukr": sample("ukr_Cyrl")}, output=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("command", "options"), COMMANDS)
@pytest.mark.parametrize(("name", "word"), [("gpt2", "zqfoo"), ("bert-base-uncased", "[zq]")])
def test_any_other_model_splits_text_as_before(name, word, command, options, load, sample, tmp_path):
    base, text = with_single_word(load(name), word), f"a {word} {word}s un{word}"
    command(base, {"ukr": [*sample("ukr_Cyrl"), text]}, output=tmp_path / "out", **options)
    assert Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).encode(text).tokens == base.encode(text).tokens
