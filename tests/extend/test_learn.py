from collections import Counter

import numpy as np
import pytest

from tokstat.errors import TokstatError
from tokstat.extend.learn import learn
from tokstat.extend.merges import FEED_BUDGET, rescale
from tokstat.extend.plan import Plan, describe_base
from tokstat.extend.target import choose_scripts, count_characters, letters_by_script
from tokstat.extend.units import count_chunks


def learned(base, lines, script, tokens=100, phrases=False):
    passages = Counter(map(str.encode, lines))
    empty = Plan(describe_base(base), (), None, (script,), phrases)
    chunks = count_chunks(passages, base, phrases, 10**6)
    return learn(empty, base, chunks, count_characters(passages), tokens, len(base.vocabulary.pieces)).plan


def test_the_commonest_pair_merges_first_and_a_pair_seen_once_never(small):
    plan = learned(small("byte-level"), ["xq", "xq", "zq", "zq", "zq", "jq"], "Latin")
    assert [(token.text, token.count) for token in plan.tokens] == [("zq", 3), ("xq", 2)]


def test_a_character_seen_once_makes_no_token(small):
    for name in ("mistral", "byte-level"):
        plan = learned(small(name), ["ጿ", "ጿ", "ፗ"], "Ethiopic")
        assert {token.text.strip() for token in plan.tokens if not token.partial} == {"ጿ"}


def test_a_word_keeps_its_apostrophe_where_the_base_does_not_split_there(small):
    lines = ["ось п'ять, п'ять"] * 3
    assert " п'ять" in [token.text for token in learned(small("mistral"), lines, "Cyrillic").tokens]
    assert not any("'" in token.text for token in learned(small("byte-level"), lines, "Cyrillic").tokens)


def test_phrases_span_words_and_commas_but_no_digit_or_other_script(small):
    plan = learned(small("mistral"), ["тому, що 12 so так. Ні"] * 3, "Cyrillic", phrases=True)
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
    passages = Counter(f"речення номер {number}".encode() for number in range(5000))
    chunks = count_chunks(passages, small("mistral"), True, 20_000)
    assert 20_000 <= chunks.size < 23_000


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
        learned(base, ["xq", "xq"], "Latin")


def test_what_python_prints_at_start_up_does_not_disturb_the_trainer(small, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('welcome', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert [token.text for token in learned(small("byte-level"), ["xq", "xq"], "Latin").tokens] == ["xq"]
