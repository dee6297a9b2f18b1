"""--require and --exclude."""

import unicodedata

import pytest
from tokenizers import Tokenizer

from tokstat.corpus import Reading
from tokstat.errors import TokstatError
from tokstat.extend.plan import read_plan
from tokstat.extend.word_lists import read_word_lists

BASES = ["mistral", "byte-level", "qwen", "ranks", "small-tekken", "unigram", "wordpiece"]
WORDS = ["Запоріжжя", "ґудзик", "їжачок", "для"]
"""The sample has only the last."""


def tokens(folder, text):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return len(tokenizer.encode(text, add_special_tokens=False))


def is_one_token(folder, word):
    return tokens(folder, word) == 1 and tokens(folder, f"a {word} a") == tokens(folder, "a a") + 1


def texts_in(folder):
    return [token.text for token in read_plan(folder).tokens]


@pytest.mark.parametrize("name", BASES)
def test_required_words_become_single_tokens_within_the_size(extend, name):
    extension = extend(name, tokens=100, require=tuple(WORDS))
    assert all(is_one_token(extension.folder, word) for word in WORDS)
    assert len(extension.plan.tokens) == 100
    if name != "wordpiece":  # there the required words are matched whole
        assert not any(is_one_token(extend(name, tokens=100).folder, word) for word in WORDS[:3])


@pytest.mark.parametrize("name", ["mistral", "ranks"])
def test_a_required_word_gets_the_characters_that_the_base_lacks(extend, name):
    words = ("ጿፗጿ", "ሰላምታ")
    assert all(is_one_token(extend(name, "amh_Ethi", require=words).folder, word) for word in words)


def test_a_cut_keeps_the_required_words_and_its_curve_is_true(extend, run, sample, tmp_path):
    extension, lines = extend("byte-level", tokens=100, require=tuple(WORDS)), sample("rus_Cyrl")
    options = {"corpus": None, "plan": extension.folder, "held_out": lines, "force": True}
    (row,) = (row for row in run(**options).rows if row["added_tokens"] == 64)
    run(**options, tokens=64)
    assert [token.id for token in read_plan(tmp_path / "out").tokens] == list(range(3001, 3065))
    assert all(is_one_token(tmp_path / "out", word) for word in WORDS)
    assert row["tokens"] == sum(tokens(tmp_path / "out", line) for line in lines)
    with pytest.raises(TokstatError, match="the plan's required words take"):
        run(**options, tokens=5)


def test_with_whole_words_and_phrases_more_can_be_required(run, tmp_path):
    run(require=["п'ятниця", "будь ласка"], phrases=True)
    assert is_one_token(tmp_path / "out", "п'ятниця") and is_one_token(tmp_path / "out", "будь ласка")


@pytest.mark.parametrize("name", ["mistral", "byte-level", "small-tekken"])
def test_no_phrase_takes_a_part_of_a_required_word(run, small, tmp_path, name):
    """Learned first, the phrase "він на" would take the start of the required word."""
    run(base=small(name), corpus=[f"{n} він на" for n in range(9)], phrases=True, require=["наґрудник"])
    assert " він на" in texts_in(tmp_path / "out")
    assert tokens(tmp_path / "out", "a він наґрудник") == tokens(tmp_path / "out", "a він") + 1


REFUSALS = {
    "splits these words, so they cannot be single tokens: \"п'ять\", 'будь-що'.*--whole-words": {
        "require": ["п'ять", "слово", "будь-що"]
    },
    "these words are not: 'Kyiv', '12'": {"require": ["Kyiv", "Київ", "12"]},
    "several words: 'будь ласка'. Add --phrases": {"require": ["будь ласка"]},
    "there is room for 5. Raise --tokens": {"require": WORDS, "tokens": 5},
    "both list 'для'": {"require": WORDS, "exclude": ["для"]},
    "over 100 characters": {"exclude": ["слово " * 30]},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_list_that_cannot_be_met_is_refused_and_nothing_is_written(run, tmp_path, message):
    with pytest.raises(TokstatError, match=message):
        run(**REFUSALS[message])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", BASES)
def test_excluded_words_never_become_tokens(extend, name):
    words = tuple(text.strip() for text in texts_in(extend(name).folder) if text.strip().isalpha() and len(text) > 3)[
        :8
    ]
    extension = extend(name, exclude=words)
    assert len(words) == 8 and len(extension.plan.tokens) == 200
    assert not set(words) & {text.strip() for text in texts_in(extension.folder)}


def test_an_excluded_word_is_in_no_phrase(run, small, tmp_path):
    corpus = [f"{number} пан Ґжеґож, каже" for number in range(9)]
    run(base=small("mistral"), corpus=corpus, phrases=True)
    assert any("Ґжеґож" in text for text in texts_in(tmp_path / "out"))
    run(base=small("mistral"), corpus=corpus, phrases=True, exclude=["Ґжеґож"], force=True)
    assert not any("Ґжеґож" in text for text in texts_in(tmp_path / "out"))


def test_a_required_word_is_reached_around_an_excluded_one(run, tmp_path):
    run(require=["ґудзик"], exclude=["ґуд", "ґудз"])
    assert is_one_token(tmp_path / "out", "ґудзик")
    assert not {"ґуд", "ґудз"} & {text.strip() for text in texts_in(tmp_path / "out")}


def test_exclusions_that_change_nothing_are_named(run, small, caplog):
    run(base=small("mistral"), exclude=["на", "word", "слово\t12"])
    assert "already has tokens for 'на'" in caplog.text
    assert "would not become tokens anyway: 'word', 'слово 12'" in caplog.text


def test_a_word_copied_with_its_formula_guard_or_a_direction_mark_is_the_word():
    lists = read_word_lists(["\u200fשלום\u200e"], ["'-t-il", "'tis"], Reading())
    assert (lists.required, lists.excluded) == (["שלום"], ["-t-il", "'tis"])


def test_a_list_is_utf8_whatever_the_corpus_is(tmp_path):
    path, reading = tmp_path / "words.txt", Reading(encoding="cp1251")
    path.write_text("ґудзик", "utf-8")
    assert read_word_lists(path, None, reading).required == ["ґудзик"]
    path.write_text("ґудзик", "cp1251")
    with pytest.raises(TokstatError, match=r"words\.txt is not UTF-8\. Save it as UTF-8\.$"):
        read_word_lists(path, None, reading)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_as_people_save_it_gives_the_same_plan(run, tmp_path, encoding):
    run(require=WORDS, output=tmp_path / "clean")
    typed = unicodedata.normalize("NFD", "\r\n\r\n".join([f" {word}\t" for word in WORDS] + [f"▁{WORDS[0]}"]))
    (tmp_path / "words.csv").write_bytes(typed.encode(encoding))
    run(require=tmp_path / "words.csv")
    assert read_plan(tmp_path / "out") == read_plan(tmp_path / "clean")
