import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import regex

from tokstat.corpus import Batch
from tokstat.errors import TokstatError
from tokstat.extend.chunks import count_chunks, within_budget
from tokstat.extend.merges import FEED_BUDGET, rescale
from tokstat.extend.plan import Plan, describe_base
from tokstat.extend.planning import HeldOutText, Wishes, learn_plan
from tokstat.extend.sample import RUN_CHARACTERS, Passage, Sample, draw_sample
from tokstat.extend.target import choose_scripts, letters_by_script
from tokstat.extend.trainer_script import _strings
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

LANGUAGES = {"Latin": "eng_Latn", "Cyrillic": "ukr_Cyrl", "Ethiopic": "amh_Ethi", "both": "eng_Latn,ukr_Cyrl"}


def learned(base, lines, script, tokens=100, phrases=False, documents=None):
    """Learn from all the lines."""
    empty = Plan(describe_base(base), (), LANGUAGES[script], phrases=phrases)
    drawn = draw_sample([Batch("und", lines, documents=documents)], Sample(10**7, 0))
    wishes = Wishes(tokens=tokens, first_id=len(base.vocabulary.pieces))
    return learn_plan(empty, base, drawn, "text", HeldOutText("none", {}), wishes).plan


def numbered(lines):
    """Make repeated lines differ, so that each counts."""
    return [f"{line}\t{number}" for number, line in enumerate(lines)]


def texts_of(plan):
    return [token.text for token in plan.tokens]


def test_the_commonest_pair_merges_first_and_a_pair_seen_once_never(small):
    plan = learned(small("byte-level"), numbered(["xq", "xq", "zq", "zq", "zq", "jq"]), "Latin", documents=range(6))
    assert [(token.text, token.count) for token in plan.tokens] == [("zq", 3), ("xq", 2)]


def test_a_character_seen_once_makes_no_token(small):
    for name in ("mistral", "byte-level"):
        plan = learned(small(name), numbered(["ጿ", "ጿ", "ፗ"]), "Ethiopic")
        assert {token.text.strip() for token in plan.tokens if not token.partial} == {"ጿ"}


def test_a_word_keeps_its_apostrophe_where_the_base_does_not_split_there(small):
    lines = numbered(["ось п'ять, п'ять"] * 3)
    assert " п'ять" in [token.text for token in learned(small("mistral"), lines, "Cyrillic").tokens]
    assert not any("'" in token.text for token in learned(small("byte-level"), lines, "Cyrillic").tokens)


def test_phrases_span_words_and_commas_but_no_digit_or_other_script(small):
    plan = learned(small("mistral"), numbered(["тому, що 12 so так. Ні"] * 3), "Cyrillic", phrases=True)
    texts = [token.text for token in plan.tokens]
    assert " тому, що" in texts
    assert not any(set(text) & set("12so") or ". " in text for text in texts)


def test_chinese_tokens_leave_sinhala_alone(extend):
    extension = extend("byte-level", "zho_Hans")
    sinhala = ["".join(map(chr, range(start, start + 16))) for start in range(0xD80, 0xE00, 16)]
    assert extension.tokenizer.ids(sinhala).tolist() == extension.base.ids(sinhala).tolist()


@pytest.mark.parametrize(
    ("name", "script"), [("mistral", "Ethiopic"), ("byte-level", "Ethiopic"), ("unigram", "Ethiopic")]
)
def test_counts_are_those_of_the_extended_tokenizer_also_in_a_cut(small, sample, name, script):

    whole = learned(small(name), sample("amh_Ethi"), script, 400)
    for plan in (whole, whole.cut(150)) if name != "unigram" else (whole,):
        counts = Counter(plan.apply(small(name)).ids(sample("amh_Ethi")).flat.tolist())
        assert [token.count for token in plan.tokens] == [counts[token.id] for token in plan.tokens]


def test_counts_past_32_bits_are_rescaled_into_the_budget():
    counts, lengths = np.array([10**13, 10**12, 2, 1]), np.array([3, 5, 4, 4])
    weights = rescale(counts, lengths)
    assert weights @ lengths <= FEED_BUDGET + lengths.sum()
    assert weights[0] > weights[1] > weights[2] >= weights[3] == 1


def test_counting_stops_at_the_budget_of_distinct_text(small):
    passages = [Passage(f"речення номер {number}".encode(), ("und", ""), 0) for number in range(5000)]
    assert 20_000 <= sum(len(one.text) for one in within_budget(passages, small("mistral"), True, 20_000)) < 23_000


@pytest.mark.parametrize("separator", ["\0", "\n"], ids=["segments", "lines of a segment"])
def test_a_repeated_line_teaches_nothing(small, sample, separator):
    lines, byline = sample("ukr_Cyrl"), "Підпишіться на розсилку"
    once = learned(small("mistral"), [*lines, byline], "Cyrillic")
    often = [part for line in lines for part in f"{line}{separator}{byline}".split("\0")]
    assert learned(small("mistral"), often, "Cyrillic").tokens == once.tokens


@pytest.mark.parametrize("marked", [True, False], ids=["documents", "runs"])
def test_a_word_of_many_documents_beats_a_commoner_word_of_one(small, marked):
    filler = [] if marked else ["0123456789" * (RUN_CHARACTERS // 10)]
    books = [["xq"] * 40, *[["zq"] * 2] * 5]
    lines = numbered(line for book in books for line in [*book, *filler])
    documents = [number for number, book in enumerate(books) for _ in book] if marked else None
    plan = learned(small("byte-level"), lines, "Latin", documents=documents)
    assert [(token.text, token.count, token.documents) for token in plan.tokens] == [("zq", 10, 5), ("xq", 40, 1)]


def test_with_phrases_too_one_documents_name_comes_late(small, sample):
    lines, story = sample("ukr_Cyrl"), [f"Ґжеґож {number}" for number in range(30)]

    def place(documents):
        texts = texts_of(learned(small("mistral"), lines + story, "Cyrillic", 400, True, documents))
        return texts.index(" Ґжеґож")

    assert place([0] * 94) * 2 < place([*range(64), *[64] * 30])


@pytest.mark.parametrize("phrases", [False, True])
def test_a_token_is_of_one_script_also_with_two_targets(small, phrases):
    lines = numbered(["xq-жф xqжф жф'xq, жф xq"] * 3)
    texts = texts_of(learned(small("mistral"), lines, "both", phrases=phrases))
    assert {"xq", "жф"} <= {text.strip() for text in texts}
    assert not any(set(text) & set("xq") and set(text) & set("жф") for text in texts)


@pytest.mark.parametrize("name", ["mistral", "byte-level"])
def test_phrases_cross_a_space_that_the_base_leaves_bare(small, sample, name):
    lines = sample("amh_Ethi") + numbered(["ሰላም ነው ወዳጄ"] * 9)
    plan = learned(small(name), lines, "Ethiopic", 600, phrases=True, documents=range(len(lines)))
    assert any("ነው ወዳጄ" in text for text in texts_of(plan))
    assert not any(text.endswith(" ") for text in texts_of(plan))


@pytest.mark.slow
def test_a_token_that_tiktoken_would_build_from_other_parts_is_dropped(load):
    """No merge of Llama 3 makes its token " анализ". Once "нализ" is a token, it is made before "нализатор" can be."""
    base, lines = load("llama3"), numbered(["нализ"] * 9 + ["нализатор"] * 6 + ["в анализатор"] * 3)
    plan = learned(base, lines, "Cyrillic", documents=range(len(lines)))
    as_json = plan.apply(JsonTokenizer(base.source, base.to_json()))
    assert "нализатор" in texts_of(plan)
    assert as_json.encode_pieces([token.piece for token in plan.tokens]) == [[token.id] for token in plan.tokens]


def test_japanese_tokens_may_mix_han_and_kana(extend):
    texts = texts_of(extend("mistral", "jpn_Jpan").plan)
    assert any(regex.search(r"\p{Han}\p{Hiragana}", text) for text in texts)


@pytest.mark.parametrize("name", ["mistral", "byte-level", "unigram", "wordpiece"])
def test_no_run_of_one_letter_becomes_a_token_but_a_doubled_letter_may(small, name):
    lines = numbered(f"ось її {'ж' * length} да{'а' * length}" for length in [*range(3, 12)] * 2)
    texts = texts_of(learned(small(name), lines, "Cyrillic"))
    assert any(text.endswith("її") for text in texts)
    assert not [text for text in texts if regex.search(r"^( |##)?(\w)\2\2$|(\w)\3{3}", text)]


@pytest.mark.parametrize(
    ("language", "scripts"),
    [("ukr_Cyrl", {"Cyrillic"}), ("mri_Latn", {"Latin"}), ("jpn_Jpan", {"Han", "Hiragana", "Katakana"})],
)
def test_without_a_language_the_script_comes_from_the_corpus(sample, language, scripts):
    assert choose_scripts([], letters_by_script(Counter("".join(sample(language)))), {}, "text") == scripts


def test_a_corpus_without_letters_is_refused():
    with pytest.raises(TokstatError, match="no letters"):
        choose_scripts([], letters_by_script(Counter("12 34!")), {}, "text")


def test_a_trainer_that_is_killed_gives_one_error(small, tmp_path, monkeypatch):
    base = small("byte-level")
    (tmp_path / "tokenizers.py").write_text("import os; os._exit(137)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TokstatError, match=r"the BPE trainer failed: it was killed.*--budget"):
        learned(base, numbered(["xq", "xq"]), "Latin")


def test_what_python_prints_at_start_up_does_not_disturb_the_trainer(small, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('welcome', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert [token.text for token in learned(small("byte-level"), numbered(["xq", "xq"]), "Latin").tokens] == ["xq"]


@pytest.mark.parametrize("phrases", [False, True])
def test_chunks_are_listed_as_they_first_occur_and_counted_in_each_document(small, phrases):
    numbers = random.Random(0)
    lines = [" ".join(numbers.choices(["", "a", "b", "ґа", "a,b", "\0"], k=3)) for _ in range(300)]
    passages = [Passage(line.encode(), ("und", ""), at // 2 * RUN_CHARACTERS) for at, line in enumerate(lines)]
    uses = [(at // 2, text) for at, line in enumerate(lines) for text in ([line] if phrases else line.split(" "))]
    chunks = count_chunks(passages, small("mistral"), phrases)
    texts, found = [text.decode() for text in chunks.texts], chunks.occurrences
    assert texts == list(dict.fromkeys(text for _, text in uses))
    rows = zip(found.documents, found.items, found.counts, strict=True)
    assert {(document, texts[item]): count for document, item, count in rows} == Counter(uses)


def test_the_trainer_reads_each_unit_as_often_as_it_is_counted():
    numbers = random.Random(0)
    counts = {f"unit{at}": numbers.choice([1, 1, 1, 2, 7, 499, 500, 501, 1700]) for at in range(300)} | {"last": 1}
    strings = _strings(("\n".join(counts), list(counts.values())))
    assert Counter(unit for text in strings for unit in text.split()) == counts


def test_the_counted_share_leaves_out_held_out_text_and_takes_in_repeats(small):
    base, lines = small("mistral"), [f"xqzx {number:05}" for number in range(1000)]
    drawn = draw_sample([Batch("und", lines * 3)], Sample(10**6, 0))
    empty, held_out = Plan(describe_base(base), (), "eng_Latn", phrases=True), HeldOutText("some", {"und": lines[:200]})
    planned = learn_plan(empty, base, replace(drawn, budget=3600), "text", held_out, Wishes(tokens=1, first_id=32000))
    # 35% of the budget is 126 lines, and lines are taken 64 at a time.
    assert (planned.learning["counted_bytes"], planned.learning["repeated_bytes"]) == (1280, 2560)
    assert planned.plan.counted_share == 128 / 800
