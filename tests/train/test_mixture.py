from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat import TokstatError
from tokstat.corpus import open_corpus
from tokstat.corpus.shares import Sampling, allot, language_sizes, parse_sampling
from tokstat.train.mixture import draw_mixture

SIZES = st.dictionaries(st.text("abcdef", min_size=1), st.integers(1, 10**9), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def texts(sample):
    """Numbered lines, so that each is unlike the others: 16 parts English to one part Ukrainian, by lines."""
    return {
        code: [f"{copy} {line}" for copy in range(copies) for line in sample(code)]
        for code, copies in (("eng_Latn", 160), ("ukr_Cyrl", 10))
    }


def draw(texts, sampling="proportional", budget=10**8, seed=0, steering=frozenset()):
    corpus = open_corpus(texts)
    return draw_mixture(corpus, language_sizes(corpus), parse_sampling(sampling), budget, seed, steering)


def size(lines):
    return len("".join(lines).encode())


def test_under_the_budget_every_segment_is_trained_on_once_or_held_out(texts):
    for language, portion in draw(texts).items():
        assert sorted(portion.training + portion.held_out) == sorted(texts[language])
        assert 0.02 < len(portion.held_out) / len(texts[language]) < 0.08


def test_a_repeated_segment_is_never_on_both_sides(texts):
    (portion,) = draw({"eng_Latn": texts["eng_Latn"][:2000] * 3}).values()
    assert portion.held_out
    assert set(portion.training).isdisjoint(portion.held_out)


@pytest.mark.parametrize("sampling", ["proportional", "alpha:0.3", "unimax", "parity"])
def test_the_budget_bounds_the_text_and_the_reported_bytes_are_the_drawn_ones(texts, sampling):
    portions = draw(texts, sampling, budget=200_000).values()
    assert 190_000 < sum(size(portion.training) for portion in portions) <= 200_000
    assert all(portion.training_bytes == size(portion.training) for portion in portions)


def test_a_small_budget_draws_from_the_whole_corpus(texts):
    copies = [int(line.split()[0]) for line in draw(texts, budget=200_000)["eng_Latn"].training]
    assert sum(copy >= 80 for copy in copies) / len(copies) == pytest.approx(0.5, abs=0.06)


def test_alpha_gives_the_shares_of_its_formula(texts):
    portions = draw(texts, "alpha:0.3")
    expected = (size(texts["ukr_Cyrl"]) / size(texts["eng_Latn"])) ** 0.3
    assert size(portions["ukr_Cyrl"].training) / size(portions["eng_Latn"].training) == pytest.approx(expected, 0.03)


def test_unimax_repeats_no_segment_more_often_than_its_cap(texts):
    assert set(Counter(draw(texts, "unimax:3")["ukr_Cyrl"].training).values()) == {3}


def test_steering_text_is_not_reported_on(texts):
    held_out = draw(texts)["eng_Latn"].held_out
    assert draw(texts, steering=set(held_out[::2]))["eng_Latn"].held_out == held_out[1::2]


def test_the_seed_decides_the_draw(texts):
    assert draw(texts, budget=10**5) == draw(texts, budget=10**5) != draw(texts, budget=10**5, seed=1)


def test_a_book_on_one_line_is_sampled_and_held_out_in_parts(texts):
    (portion,) = draw({"eng_Latn": [" ".join(texts["eng_Latn"])]}, budget=100_000).values()
    assert portion.held_out
    assert 80_000 < portion.training_bytes <= 100_000


def test_a_long_run_of_spaces_is_not_held_out_as_a_blank_segment():
    (portion,) = draw({"eng_Latn": [f"a{' ' * 9000}b"] + [f"c{chr(9) * n}{' ' * 9000}d" for n in range(200)]}).values()
    assert portion.held_out and all(map(str.strip, portion.held_out))


@pytest.mark.parametrize(
    ("typed", "budget", "expected"),
    [
        ("proportional", 10**6, [900, 100, 25]),
        ("proportional", 205, [180, 20, 5]),
        ("alpha:0.5", 450, [300, 100, 50]),  # the square roots are 30, 10 and 5
        ("alpha:0", 300, [100, 100, 100]),
        ("alpha:1", 205, [180, 20, 5]),
        ("unimax:2", 600, [350, 200, 50]),
        ("unimax:2", 60, [20, 20, 20]),
        ("unimax", 600, [250, 250, 100]),
        ("parity", 600, [475, 100, 25]),
    ],
)
def test_allotments_follow_the_formulas(typed, budget, expected):
    allotted = allot({"big": 900, "middle": 100, "small": 25}, parse_sampling(typed), budget)
    assert list(allotted.values()) == pytest.approx(expected)


@given(SIZES, st.integers(1, 10**10), st.sampled_from(["proportional", "alpha", "unimax", "unimax:1", "parity"]))
def test_allotments_fill_the_budget_or_the_corpus(sizes, budget, typed):
    assert sum(allot(sizes, parse_sampling(typed), budget).values()) == pytest.approx(min(budget, sum(sizes.values())))


@given(SIZES, st.integers(1, 10**10), st.floats(1, 10))
def test_unimax_gives_a_language_less_than_the_most_only_at_its_cap(sizes, budget, cap):
    allotted = allot(sizes, Sampling("unimax", cap), budget)
    for language, size in sizes.items():
        assert allotted[language] == pytest.approx(min(size * cap, max(allotted.values())))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("unimx", "Did you mean unimax"),
        ("parity:2", "is not proportional"),
        ("alpha:", "from 0 .even. to 1"),
        ("alpha:0,3", "as in alpha:0.3"),
        ("alpha:3", "from 0 .even. to 1"),
        ("alpha:nan", "from 0 .even. to 1"),
        ("unimax:0.5", "from 1 up"),
    ],
)
def test_a_mistyped_sampling_is_explained(typed, message):
    with pytest.raises(TokstatError, match=message):
        parse_sampling(typed)
