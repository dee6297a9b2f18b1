import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat import TokstatError
from tokstat.train.sampling import Sampling, allot, parse_sampling

SIZES = st.dictionaries(st.text("abcdef", min_size=1), st.integers(1, 10**9), min_size=1, max_size=8)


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
